"""Rewrites a file whose records lie where `source.records` and `source.orient` say as one object after another.

Each record stays in the line in which it began, and each value keeps its text.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, repeat, zip_longest

from tfr_ops.findings import quoted
from tfr_ops.limits import MAX_RECORD_SIZE, PastLimit, check_depth, check_expansion
from tfr_ops.readers.columns import distinct
from tfr_ops.readers.files import Unreadable
from tfr_ops.readers.jsonl.cursor import Cursor, name_of
from tfr_ops.readers.jsonl.tokens import MAX_KEYS
from tfr_ops.readers.text.stream import HEAD_SIZE
from tfr_ops.spec import Source

KEY = "_key"
"""The column of a record's key in an object of records, which in pandas' files is its index."""
ITEMS = "items"
"""The column of a record that is an array."""
SPLIT_NAMES = ("columns", "fields", "header", "headers")
SPLIT_ROWS = ("data", "rows", "values")
SPLIT_INDEX = "index"

_EMPTY_OBJECT = re.compile(rb"\{\s*\}")

Record = tuple[int, bytes]
"""A record's line and its text."""


class RecordRewriter:
    """Rewrites one file. With `line_by_line`, each of its lines is an array and a record."""

    def __init__(self, blocks: Iterable[bytes], source: Source, *, line_by_line: bool) -> None:
        self.cursor = Cursor(blocks)
        self.source = source
        self.line_by_line = line_by_line
        self.keys = _keys(source.header) if isinstance(source.header, tuple) else None
        """The names of a row's values, each in quotes."""
        self.rows_to_header = source.header if isinstance(source.header, int) else 0

    def blocks(self) -> Iterator[bytes]:
        """Raises Unreadable."""
        block = bytearray()
        size = 0
        line = 1
        try:
            for start, record in self._records():
                while start - line > HEAD_SIZE:
                    yield bytes(block) + b"\n" * HEAD_SIZE
                    block.clear()
                    line += HEAD_SIZE
                block += b"\n" * (start - line) or b" "
                block += record
                line = max(line, start) + record.count(b"\n")
                if len(block) >= HEAD_SIZE:
                    size += len(block)
                    check_expansion(size, self.cursor.size)  # Long names are repeated for each row.
                    yield bytes(block)
                    block.clear()
        except PastLimit as error:
            raise Unreadable(f"has a value that {error}") from None
        yield bytes(block + b"\n")

    def _records(self) -> Iterator[Record]:
        path = self.source.records.split(".") if self.source.records else []
        while self.cursor.peek():
            yield from self._line() if self.line_by_line else self._under(path, depth=0)

    def _line(self) -> Iterator[Record]:
        """A line that is not valid is passed on, so that it becomes a bad record."""
        line = self.cursor.line
        text = self.cursor.take_line().rstrip(b" \t,")
        try:
            yield from self._as_record(line, text)
        except Unreadable:
            yield line, text

    def _under(self, path: list[str], depth: int) -> Iterator[Record]:
        """The records under these keys of the next value, or of each object in it."""
        check_depth(depth)
        if not path:
            yield from self._in_value()
            return
        cursor = self.cursor
        is_found = cursor.peek() == b"["
        line = cursor.line
        for key in cursor.entries() if cursor.peek() in (b"{", b"[") else ():
            steps = [] if key is None else name_of(key).split(".")
            if steps == path[: len(steps)]:
                is_found = True
                yield from self._under(path[len(steps) :], depth + 1)
            else:
                cursor.skip()
        if not is_found:
            raise Unreadable(f"has no key {quoted(path[0])} in line {line}, where source.records expects it.")

    def _in_value(self) -> Iterator[Record]:
        cursor = self.cursor
        opener = cursor.peek()
        line = cursor.line
        orient = self.source.orient or "records"
        if opener == b"n":
            cursor.skip()
        elif orient == "records" and opener == b"[":
            for _ in cursor.entries():
                cursor.peek()
                yield from self._as_record(cursor.line, cursor.take())
        elif orient in ("records", "documents"):
            yield from self._as_record(line, cursor.take())
        elif opener != b"{":
            raise Unreadable(f"has no object in line {line}, which `orient: {orient}` reads. Correct source.orient.")
        elif orient == "index":
            for key in cursor.entries():
                cursor.peek()
                for start, record in self._as_record(cursor.line, cursor.take()):
                    yield start, _with_key(record, key)
        else:
            members = {name_of(key or b""): value for key, value in _columns_in(cursor.take(MAX_RECORD_SIZE), line)}
            yield from zip(repeat(line), _split(members, line) if orient == "split" else _columns(members, line))

    def _as_record(self, line: int, text: bytes) -> Iterator[Record]:
        """The value as an object, unless it is a header or lies above one."""
        if not text.startswith(b"["):
            yield line, text
        elif self.rows_to_header:
            self.rows_to_header -= 1
            self.keys = _keys_in(text, line)
        elif self.keys is None:
            yield line, _object(_keys([ITEMS]), [text])
        else:
            yield line, _row(self.keys, text, line)


def _keys(names: Sequence[str]) -> list[bytes]:
    return [json.dumps(name).encode() for name in distinct(names)]


def _keys_in(names: bytes, line: int) -> list[bytes]:
    return _keys([name_of(name) for _, name in _columns_in(names, line)])


def _object(keys: Iterable[bytes], values: Iterable[bytes]) -> bytes:
    return b"{%b}" % b",".join(map(b":".join, zip(keys, values, strict=True)))


def _with_key(record: bytes, key: bytes | None) -> bytes:
    if key is None or not record.startswith(b"{"):
        return record
    rest = b"}" if _EMPTY_OBJECT.fullmatch(record) else b"," + record[1:]
    return b'{"%b":%b%b' % (KEY.encode(), key, rest)


def _entries(text: bytes, line: int) -> Iterator[tuple[bytes | None, bytes]]:
    """The keys and the values of an object or an array."""
    cursor = Cursor([text], line)
    if cursor.peek() not in (b"{", b"["):
        raise Unreadable(f"has a single value in line {line}, where source.orient expects several. Correct that.")
    for key in cursor.entries():
        yield key, cursor.take(MAX_RECORD_SIZE)
    if cursor.peek():
        raise Unreadable(f"cannot be read from line {line} on: it is not valid JSON.")


def _columns_in(text: bytes, line: int) -> list[tuple[bytes | None, bytes]]:
    """The entries of a value that has one for each column."""
    entries = list(islice(_entries(text, line), MAX_KEYS + 1))
    if len(entries) > MAX_KEYS:
        raise Unreadable(f"has more columns than the limit of {MAX_KEYS:,}.")
    return entries


def _row(keys: list[bytes], text: bytes, line: int) -> bytes:
    values = []
    for key, entry in zip_longest(keys, _entries(text, line)):
        if key is None or entry is None:
            raise Unreadable(
                f"has an array from line {line} on that does not have one value for each of the {len(keys):,} names. "
                "If the arrays are lists of any length, remove source.header."
            )
        values.append(entry[1])
    return _object(keys, values)


def _split(members: dict[str, bytes], line: int) -> Iterator[bytes]:
    """The records of {"columns": ["a"], "index": [0, 1], "data": [[5], [6]]}."""
    names = next((members[key] for key in SPLIT_NAMES if key in members), None)
    rows = next((members[key] for key in SPLIT_ROWS if key in members), None)
    if names is None or rows is None:
        raise Unreadable(f'lacks "columns" or "data" in line {line}, which `orient: split` reads.')
    keys = _keys_in(names, line)
    index = chain((label for _, label in _entries(members.get(SPLIT_INDEX, b"[]"), line)), repeat(None))
    for (_, row), label in zip(_entries(rows, line), index, strict=False):
        yield _with_key(_row(keys, row, line), label)


def _columns(members: dict[str, bytes], line: int) -> Iterator[bytes]:
    """The records of {"a": {"0": 5, "1": 6}} or of {"a": [5, 6]}."""
    keys = _keys(list(members))
    for entries in zip_longest(*(_entries(column, line) for column in members.values())):
        if None in entries or len({label for label, _ in entries}) > 1:
            raise Unreadable(
                f"has columns from line {line} on that differ in their lengths or their keys, so `orient: columns` "
                "cannot read it. If each key holds a record, write `orient: index`."
            )
        labels, values = zip(*entries, strict=True)
        yield _with_key(_object(keys, values), labels[0])
