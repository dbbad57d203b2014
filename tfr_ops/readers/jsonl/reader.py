"""JSON Lines, and JSON files that hold an array of objects or one object after another."""

import codecs
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from tfr_ops.limits import MAX_DEPTH
from tfr_ops.readers.base import Chunk, Extent, Piece
from tfr_ops.readers.columns import folded, list_columns, parents_of, wanted
from tfr_ops.readers.files import Unreadable, first_data_file, without_readmes
from tfr_ops.readers.jsonl import tokens as json_tokens
from tfr_ops.readers.jsonl.columns import JsonColumns
from tfr_ops.readers.jsonl.records import RecordRewriter
from tfr_ops.readers.jsonl.shapes import find_shape
from tfr_ops.readers.jsonl.tokens import MAX_KEYS, tokenize
from tfr_ops.readers.jsonl.typed import DYNAMODB_TYPES, MONGO_TYPES, without_dynamodb_types, without_mongo_types
from tfr_ops.readers.text.reader import TextReader
from tfr_ops.readers.text.scanner import END, START, STATE, Layout, Scanned, Scanner
from tfr_ops.readers.text.stream import HEAD_SIZE, Text, decompress, with_blocks
from tfr_ops.records.arrays import as_bytes
from tfr_ops.spec import Features, Source
from tfr_ops.storage import ObjectInfo, Store

_NAME = re.compile(r"\.(jsonl?|ndjson)(\.\w+)?$", re.IGNORECASE)
_BEGINNING = re.compile(rb'(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*(\[\s*){0,2}\{\s*"[^\n]*?"\s*:')
_MULTILINE = re.compile(rb'\s*(\[\s*[{\]]|\[\s*$|\{[^\r\n]*?(?<=[,{\[])[ \t]*[\r\n]+([ \t]+\S|"))')
_LINES_NAME = re.compile(r"\.(jsonl|ndjson)(\.\w+)?$", re.IGNORECASE)
_OBJECT = re.compile(rb"\s*\{")
_ARRAY_IN_ONE_LINE = re.compile(rb"\s*\[[^\r\n]*\][ \t,]*([\r\n]+\s*\[|\s*$)")
_RECORDS_PER_CHUNK = 100_000
_MAX_NAMES = 1000


class _JsonDialect(NamedTuple):
    multiline: bool
    is_rewritten: bool = False


def is_alone(uri: str, files: Sequence[ObjectInfo]) -> bool:
    """Whether a source is one file for good, whose name does not say that each line is a record."""
    return len(files) == 1 and "{partition" not in uri and not _LINES_NAME.search(files[0].key)


class JsonReader(TextReader):
    priority = 20

    def __init__(self, store: Store, source: Source, features: Features) -> None:
        super().__init__(store, source, features)
        self._found: dict[str, None] = {}
        """The wanted columns that some record of the unit has."""
        self._others: dict[str, None] = {}
        """The unit's keys that no feature reads."""
        self._is_alone = False

    @classmethod
    def recognises(cls, store: Store, objects: Sequence[ObjectInfo]) -> bool:
        first = first_data_file(objects)
        if _NAME.search(first.key):
            return True
        try:
            head, _, _ = decompress(store.stream(first.key, etag=first.etag, block_size=HEAD_SIZE))
        except Unreadable:
            return False
        return _BEGINNING.match(head.replace(b"\0", b"")) is not None  # UTF-16 has a NUL beside each ASCII letter.

    @cached_property
    def _lists(self) -> frozenset[str]:
        return frozenset(map(folded, list_columns(self.features)))

    def plan(self, objects: Sequence[ObjectInfo]) -> Iterator[Piece]:
        self._is_alone = is_alone(self.source.uri, without_readmes(objects))
        for piece in super().plan(objects):
            yield piece.model_copy(update={"details": piece.details | {"is_alone": True}}) if self._is_alone else piece

    def layout(self, key: str, text: Text) -> Layout:
        source = self.source
        body = len(codecs.BOM_UTF8) if text.head.startswith(codecs.BOM_UTF8) else 0
        if source.records is None and source.orient is None:
            shape = find_shape(text.head, is_alone=self._is_alone, wanted=self._wanted, lists=self._lists)
            if shape and shape.is_certain:
                raise Unreadable(shape.advice())
        elif source.records or source.orient not in ("records", "documents") or not _OBJECT.match(text.head, body):
            are_lines = source.orient == "documents" and not source.records
            multiline = not (are_lines and _ARRAY_IN_ONE_LINE.match(text.head, body))
            return Layout(_JsonDialect(multiline, is_rewritten=True), 0, 0, line_by_line=not multiline)
        multiline = _MULTILINE.match(text.head, body) is not None
        return Layout(_JsonDialect(multiline), body, 0, line_by_line=not multiline)

    def rewritten(self, text: Text, layout: Layout) -> Text:
        if not cast(_JsonDialect, layout.dialect).is_rewritten:
            return text
        blocks = chain([text.head.removeprefix(codecs.BOM_UTF8)], text.rest)
        return with_blocks(text, RecordRewriter(blocks, self.source, line_by_line=layout.line_by_line).blocks())

    def scanner(self, dialect: _JsonDialect) -> Scanner:
        return _JsonScanner(self, multiline=dialect.multiline)

    def finish(self, chunk: Chunk, dialect: _JsonDialect) -> Chunk:
        chunk.sparse = True
        return chunk

    def read(self, pieces: Sequence[Piece]) -> Iterator[Chunk | Extent]:
        """A record may lack any key, so the unit's columns come last. What another unit has is not absent."""
        self._found = {}
        self._others = {}
        self._is_alone = any("is_alone" in piece.details for piece in pieces)
        extent = []
        for item in super().read(pieces):
            if isinstance(item, Extent):
                extent.append(item)
            else:
                yield item
        if self.features and (self._found or self._others):
            table = pa.table(dict.fromkeys(self._found, pa.nulls(0)))
            yield Chunk(table, pieces[0].key, np.zeros(0, np.int64), unread=list(self._others), keys_may_be_data=True)
        yield from extent

    def columns(self, parsed: JsonColumns, rows: np.ndarray) -> pa.Table:
        if not self.features:
            return parsed.table(parsed.leaves(), rows, typed=True)
        names = list(dict.fromkeys(wanted(self.features)))
        table = self._table(parsed, names, rows)
        self._note_unread(parsed, names)
        return table

    def untyped_columns(
        self, plain: JsonColumns, typed: JsonColumns, rows: np.ndarray, *, keeps_json: bool
    ) -> pa.Table:
        """The columns of records that name their values' types. `plain` has these `rows` of them without the types.

        A column such as _id.$oid is read as it is written, and with `keeps_json` so is one with `format: json`.
        """
        all_rows = np.arange(plain.count)
        names = list(dict.fromkeys(wanted(self.features)))
        with_types = self._wanted & (typed.folded_names() - plain.folded_names())
        as_json = wanted({name: feature for name, feature in self.features.items() if feature.format == "json"})
        as_written = [name for name in names if folded(name) in with_types or (keeps_json and name in as_json)]
        if not as_written:
            return self.columns(plain, all_rows)
        tables = (
            self._table(typed, as_written, rows),
            self._table(plain, [name for name in names if name not in as_written], all_rows),
        )
        self._note_unread(typed if with_types else plain, names)
        return pa.table({name: table[name] for table in tables for name in table.column_names})

    def _table(self, parsed: JsonColumns, names: list[str], rows: np.ndarray) -> pa.Table:
        table = parsed.table(names, rows, lists=set(list_columns(self.features)))
        self._found |= dict.fromkeys(table.column_names)
        return table

    def _note_unread(self, parsed: JsonColumns, names: list[str]) -> None:
        asked = set(map(folded, names))
        parents = set(map(folded, parents_of(names))) - asked
        leaves = parsed.leaves()
        used = asked | parents
        unread = parsed.lookalikes | parsed.with_scalars({name for name in leaves if folded(name) in parents})
        others = [name for name in leaves if folded(name) not in used or name in unread]
        self._others |= dict.fromkeys(others[: _MAX_NAMES - len(self._others)])


class _JsonScanner(Scanner):
    def __init__(self, reader: JsonReader, *, multiline: bool) -> None:
        super().__init__(_RECORDS_PER_CHUNK)
        self.reader = reader
        self.multiline = multiline
        self.values = np.empty((MAX_KEYS, 7), np.int64, order="F")
        self.begin_file()

    def begin_file(self) -> None:
        self.in_array = False
        self.lines = 0

    def scan(self, data: np.ndarray, at: int, stop: int, final: bool) -> Scanned:
        end, lines, full, bracket = tokenize(
            data, at, stop, final, self.multiline, self.records, self.values, self.used
        )
        self.lines += lines
        if bracket == json_tokens.LOST:
            self.used[0] -= 1
            _, message = self.fault(int(self.records[self.count, STATE]), -1)
            return Scanned(end, lines, False, f"cannot be read from line {self.lines + 1} on: {message}")
        if bracket:
            self.in_array = bracket == ord("[")
        cut_short = final and not full and self.in_array
        return Scanned(end, lines, full, "is truncated: its array is not closed. Copy it again." if cut_short else None)

    def table(self, data: np.ndarray, rows: np.ndarray) -> pa.Table:
        parsed = JsonColumns(data, self.values[: self.used[1]], self.count)
        keys = parsed.keys()
        if keys & MONGO_TYPES:
            unwrap = without_mongo_types
        elif keys & DYNAMODB_TYPES and parsed.has_record_of_objects():
            unwrap = without_dynamodb_types
        else:
            return self.reader.columns(parsed, rows)
        records = (data[start:end].tobytes() for start, end in self.records[rows][:, [START, END]].tolist())
        plain = self._parsed(b"\n".join(map(unwrap, records)))
        return self.reader.untyped_columns(plain, parsed, rows, keeps_json=unwrap is without_mongo_types)

    def _parsed(self, records: bytes) -> JsonColumns:
        """Valid records, which are no more and have no more keys than a scanner has held before."""
        scanner = _JsonScanner(self.reader, multiline=True)
        data = as_bytes(records)
        scanner.scan(data, 0, len(data), final=True)
        return JsonColumns(data, scanner.values[: scanner.used[1]], scanner.count)

    def fault(self, state: int, detail: int) -> tuple[str, str]:
        place = f" at byte {detail + 1} of the record" if detail >= 0 else ""
        return {
            json_tokens.NOT_AN_OBJECT: ("not an object", 'a record is a JSON object, such as {"id": 1}.'),
            json_tokens.TOO_DEEP: ("too deep", f"it is nested deeper than the limit of {MAX_DEPTH}."),
            json_tokens.TOO_MANY_KEYS: ("too many keys", f"it has more keys than the limit of {MAX_KEYS:,}."),
            json_tokens.CUT_SHORT: ("not JSON", "it ends before its object is closed."),
        }.get(state, ("not JSON", f"it is not valid JSON{place}."))
