"""JSON Lines, and JSON files that hold an array of objects or one object after another."""

import codecs
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from tfr_ops.limits import MAX_DEPTH
from tfr_ops.readers.base import Chunk, Extent, Piece
from tfr_ops.readers.columns import folded, list_columns, parents_of, wanted
from tfr_ops.readers.files import Unreadable, first_data_file
from tfr_ops.readers.jsonl import tokens as json_tokens
from tfr_ops.readers.jsonl.columns import JsonColumns
from tfr_ops.readers.jsonl.tokens import MAX_KEYS, tokenize
from tfr_ops.readers.text.reader import TextReader
from tfr_ops.readers.text.scanner import STATE, Layout, Scanned, Scanner
from tfr_ops.readers.text.stream import HEAD_SIZE, Text, decompress
from tfr_ops.spec import Features, Source
from tfr_ops.storage import ObjectInfo, Store

_NAME = re.compile(r"\.(jsonl?|ndjson)(\.\w+)?$", re.IGNORECASE)
_BEGINNING = re.compile(rb'(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*(\[\s*)?\{\s*"[^\n]*?"\s*:')
_MULTILINE = re.compile(rb'\s*(\[\s*[{\]]|\[\s*$|\{[^\r\n]*?(?<=[,{\[])[ \t]*[\r\n]+([ \t]+\S|"))')
_RECORDS_PER_CHUNK = 100_000
_MAX_NAMES = 1000


class JsonReader(TextReader):
    priority = 20

    def __init__(self, store: Store, source: Source, features: Features) -> None:
        super().__init__(store, source, features)
        self._found: dict[str, None] = {}
        """The wanted columns that some record of the unit has."""
        self._others: dict[str, None] = {}
        """The unit's keys that no feature reads."""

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

    def layout(self, key: str, text: Text) -> Layout:
        body = len(codecs.BOM_UTF8) if text.head.startswith(codecs.BOM_UTF8) else 0
        multiline = _MULTILINE.match(text.head, body) is not None
        return Layout(multiline, body, 0, line_by_line=not multiline)

    def scanner(self, dialect: bool) -> Scanner:
        return _JsonScanner(self, multiline=dialect)

    def finish(self, chunk: Chunk, dialect: bool) -> Chunk:
        chunk.sparse = True
        return chunk

    def read(self, pieces: Sequence[Piece]) -> Iterator[Chunk | Extent]:
        """A record may lack any key, so the unit's columns come last. What another unit has is not absent."""
        self._found = {}
        self._others = {}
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
        table = parsed.table(names, rows, lists=set(list_columns(self.features)))
        self._found |= dict.fromkeys(table.column_names)
        asked = set(map(folded, names))
        parents = set(map(folded, parents_of(names))) - asked
        leaves = parsed.leaves()
        used = asked | parents
        unread = parsed.lookalikes | parsed.with_scalars({name for name in leaves if folded(name) in parents})
        others = [name for name in leaves if folded(name) not in used or name in unread]
        self._others |= dict.fromkeys(others[: _MAX_NAMES - len(self._others)])
        return table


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
        return self.reader.columns(JsonColumns(data, self.values[: self.used[1]], self.count), rows)

    def fault(self, state: int, detail: int) -> tuple[str, str]:
        place = f" at byte {detail + 1} of the record" if detail >= 0 else ""
        return {
            json_tokens.NOT_AN_OBJECT: ("not an object", 'a record is a JSON object, such as {"id": 1}.'),
            json_tokens.TOO_DEEP: ("too deep", f"it is nested deeper than the limit of {MAX_DEPTH}."),
            json_tokens.TOO_MANY_KEYS: ("too many keys", f"it has more keys than the limit of {MAX_KEYS:,}."),
            json_tokens.CUT_SHORT: ("not JSON", "it ends before its object is closed."),
        }.get(state, ("not JSON", f"it is not valid JSON{place}."))
