"""Detects what quotes and backslashes mean in a CSV, by reading its head in each way that is plausible.

Doubled quotes and plain backslashes are the default. Another reading is taken only where the file shows it.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import cast

import numpy as np

from tfr_ops.findings import Finding
from tfr_ops.readers.text.csv_dialect import Sniffer
from tfr_ops.readers.text.csv_ending import shape_of
from tfr_ops.readers.text.csv_tokens import ONE_WORD, REPEATED_HEADER, ROWS_IN_QUOTES, CsvScanner, Dialect
from tfr_ops.readers.text.scanner import DETAIL, END, START, STATE, VALID, Layout
from tfr_ops.readers.text.stream import HEAD_SIZE, Text, Unreadable
from tfr_ops.records.arrays import as_bytes
from tfr_ops.spec import Source

RARELY_QUOTED = "\t|"
"""Text seldom holds these delimiters, so many programs that write them never quote a cell."""

_TITLE = re.compile(rb'"[^"]+"[^"]*[^" ]')
_WINDOWS_PATH = re.compile(rb"\b[A-Za-z]:\\[^\\]")


class _Interpretation:
    """The head of a file as one layout cuts it."""

    def __init__(self, text: Text, layout: Layout) -> None:
        self.text = text
        self.layout = layout
        self.dialect = cast(Dialect, layout.dialect)
        scanner = CsvScanner(self.dialect)
        head = text.head
        self.end = scanner.scan(as_bytes(head), layout.body, len(head), len(head) < HEAD_SIZE).end
        self.records = scanner.records[: scanner.count]
        self.valid = self.records[:, STATE] == VALID

    def faults(self, end: int = HEAD_SIZE) -> int:
        """The lines up to `end` that are not whole records. Under a wrong reading, the header may be found too low."""
        odd = np.where(self.valid, self.records[:, DETAIL] == ONE_WORD, self.records[:, STATE] != REPEATED_HEADER)
        return int((odd & (self.records[:, START] < end)).sum()) + self.layout.lines

    def changed(self, **changes: object) -> "_Interpretation":
        return _Interpretation(self.text, self.layout._replace(dialect=self.dialect._replace(**changes)))  # type: ignore[arg-type]

    @cached_property
    def cells_with_quotes(self) -> list[bytes]:
        cells = re.split(b"[\r\n%b]" % re.escape(self.dialect.delimiter.encode()), self.text.head[: self.end])
        return [cell.strip(b" ") for cell in cells if b'"' in cell]

    @cached_property
    def joined(self) -> np.ndarray:
        """The records that look like several rows, joined by a stray quote in the first and another in the last."""
        suspects = self.records[self.valid & (self.records[:, DETAIL] == ROWS_IN_QUOTES)]
        return suspects[[_looks_like_rows(self.text.head[at:end], self.dialect) for at, end in suspects[:, : END + 1]]]

    @cached_property
    def needs_quotes(self) -> bool:
        """Whether some other record shows that the file's writer quotes cells."""
        bare = self.changed(quoting="none")
        whole = bare.records[bare.valid & (bare.records[:, DETAIL] != ONE_WORD)]
        own = self.records[self.valid & (self.records[:, DETAIL] != ONE_WORD), END]
        if len(np.setdiff1d(own[own <= bare.end], np.concatenate([whole[:, END], self.joined[:, END]]))):
            return True
        return any(_is_wrapped(cell) and b'""' in cell[1:-1] for cell in self.cells_with_quotes)


def detect_layout(key: str, text: Text, source: Source, wanted: frozenset[str]) -> Layout:
    layout = Sniffer(text, source, wanted).layout(key)
    may_quote = source.quoting is None and b'"' in text.head
    may_escape = source.escape is None and b"\\" in text.head
    if not (may_quote or may_escape):
        return layout

    def read_as(quoting: str, escape: bool | None) -> _Interpretation:
        with suppress(Unreadable):
            options = source.model_copy(update={"quoting": quoting, "escape": escape})
            other = _Interpretation(text, Sniffer(text, options, wanted).layout(key))
            if len(other.dialect.names) > 1 or len(default.dialect.names) < 2:
                return other
        return default

    best = default = _Interpretation(text, layout)
    if may_quote and b'\\"' in text.head:
        best = min(best, read_as("backslash", source.escape), key=_Interpretation.faults)
    if may_escape:
        wrapped = source.quoting is None and 2 * sum(map(_is_wrapped, best.cells_with_quotes)) > len(
            best.cells_with_quotes
        )
        escaped = read_as(source.quoting or (best.dialect.quoting if wrapped else "none"), True)
        if escaped.dialect.escape and _is_escaped(escaped, best):
            return escaped.layout
    if not may_quote or best is not default:
        return best.layout
    if (not best.valid.all() or len(best.joined) or layout.lines > 1) and not best.needs_quotes:
        return _without_quoting(key, best, read_as("none", source.escape))
    return layout


def _without_quoting(key: str, default: _Interpretation, bare: _Interpretation) -> Layout:
    """The layout in which quotes are text, if that reads more rows and the quotes look like text."""
    gained = default.faults() - bare.faults(default.end)
    header = default.dialect.header.split(default.dialect.delimiter.encode())
    if all(map(_is_wrapped, header)) or not quotes_are_text(bare.cells_with_quotes, bare.dialect.delimiter):
        return default.layout
    if gained > 0:
        return bare.layout
    if gained < 0 or not len(default.joined):
        return default.layout
    start, end = default.joined[0, : END + 1]
    first, last = (len(default.text.head[: at + 1].splitlines()) for at in (start, end - 1))
    message = (
        f"{key} has a quote that opens in line {first} and one that closes in line {last}. Each of those lines was "
        "read as a row, with its quotes as text: confirm that with `quoting: none` in the source. If they are one "
        "cell, write `quoting: double`."
    )
    finding = Finding(check="quoting", severity="warning", message=message)
    return bare.layout._replace(findings=(*bare.layout.findings, finding))


def quotes_are_text(cells: Iterable[bytes], delimiter: str) -> bool:
    """Judges by the cells that have a quote. Between commas, one that is never closed is damage, and shows nothing."""
    wrapped = titles = others = 0
    for cell in cells:
        wrapped = wrapped + _is_wrapped(cell)
        others = others + (not _is_wrapped(cell))
        titles += not _is_wrapped(cell) and _TITLE.match(cell) is not None
    return (others > wrapped or 10 * titles > wrapped) if delimiter in RARELY_QUOTED else titles > wrapped


def _is_wrapped(cell: bytes) -> bool:
    return len(cell) > 1 and cell.startswith(b'"') and cell.endswith(b'"')


def escapes_in(text: bytes, delimiter: str) -> set[bytes]:
    """The bytes that follow a backslash. Empty if no database would have written one of them, as in C:\\dir."""
    found = {bytes([byte]) for byte in b"".join(re.findall(rb"(?s)\\(.)", text))}
    known = {bytes([byte]) for byte in b"\\\r\n\"'0bfnrtvNZ." + delimiter.encode()}
    return found if found <= known and not _WINDOWS_PATH.search(text) else set()


def _is_escaped(escaped: _Interpretation, plain: _Interpretation) -> bool:
    delimiter = escaped.dialect.delimiter.encode()
    head = escaped.text.head
    found = escapes_in(head, escaped.dialect.delimiter)
    end = min(escaped.end, plain.end)
    if not found - {b'"'}:  # That alone is a matter of `quoting`.
        return False
    if escaped.faults(end) != plain.faults(end):
        return escaped.faults(end) < plain.faults(end)
    if escaped.dialect.quoting == "backslash":
        return bool(found & {delimiter, b"\n"})
    if escaped.dialect.quoting == "double" or plain.needs_quotes:
        return False
    # Postgres writes a tab as \t, so both readings fit. Its \N tells it from text that only mentions \t.
    has_null = re.search(rb"(?m)(?:^|%b)\\N(?:\r?$|%b)" % ((re.escape(delimiter),) * 2), head) is not None
    return delimiter in found or (has_null and bool(found - {b"N", b"."}))


def _looks_like_rows(record: bytes, dialect: Dialect) -> bool:
    """Whether the record's later lines have their ids and numbers where its first line has them."""
    first, *rest = (line.split(dialect.delimiter.encode()) for line in record.splitlines() if line)
    if dialect.escape or b'""' in record:
        return False
    shapes = {at: shape_of(cell) for at, cell in enumerate(first) if b'"' not in cell}
    numbers = {at: shape for at, shape in shapes.items() if shape == b"9"}
    if not numbers and dialect.delimiter not in RARELY_QUOTED:
        return False
    compared = (numbers or shapes).items()
    same = [shape_of(row[at]) == shape for row in rest if len(row) == len(first) for at, shape in compared]
    return 2 * sum(same) > len(same)


def rows_in_quotes(text: Text, layout: Layout, place: str, record: bytes, *, confirmed: bool) -> list[Finding]:
    """A finding, if a record that was read as one cell of several lines may be as many rows."""
    dialect = cast(Dialect, layout.dialect)
    if not _looks_like_rows(record, dialect) or _Interpretation(text, layout).needs_quotes:
        return []
    lines = record.splitlines()
    message = (
        f"{place}: a quote opens there and closes {len(lines) - 1:,} "
        f"line{'s' * (len(lines) > 2)} later. They were read as one record, but each line looks like a row. If quotes "
        "are ordinary characters, set source.quoting to none." + " If not, set it to double." * (not confirmed)
    )
    return [Finding(check="quoting", severity="warning" if confirmed else "error", message=message)]
