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
from tfr_ops.readers.csv.dialect import Sniffer
from tfr_ops.readers.csv.ending import HAS_DIGITS, shape_of
from tfr_ops.readers.csv.tokens import HIVE_DELIMITER, ONE_WORD, REPEATED_HEADER, ROWS_IN_QUOTES, CsvScanner, Dialect
from tfr_ops.readers.files import Unreadable
from tfr_ops.readers.text.scanner import DETAIL, END, START, STATE, VALID, Layout
from tfr_ops.readers.text.stream import HEAD_SIZE, Text
from tfr_ops.records.arrays import as_bytes
from tfr_ops.spec import Source

RARELY_QUOTED = f"\t|{HIVE_DELIMITER}"
"""Text seldom holds these delimiters, so many programs that write them never quote a cell."""

_TITLE = re.compile(rb'"[^"]+"[^"]*[^" ]')
_WINDOWS_PATH = re.compile(rb"\b[A-Za-z]:\\[^\\]")
_WRAPPED_PER_TITLE = 10
"""Between tabs or bars, one quoted title outweighs this many cells that are wholly in quotes."""
_MIN_ROWS_OF_WORDS = 3
"""Lines of prose may each have as many commas as a row, but hardly this many in turn with no space after any."""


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
    def ends_of_rows(self) -> np.ndarray:
        """Where each record ends that has all its cells."""
        return self.records[self.valid & (self.records[:, DETAIL] != ONE_WORD), END]

    @property
    def has_quoted_header(self) -> bool:
        return all(map(_is_wrapped, self.dialect.header.split(self.dialect.delimiter.encode())))

    @cached_property
    def needs_quotes(self) -> bool:
        """Whether some other record shows that the file's writer quotes cells."""
        bare = _Interpretation(self.text, self.layout._replace(dialect=self.dialect._replace(quoting="none")))
        ends = self.ends_of_rows[self.ends_of_rows <= bare.end]
        whole_only_by_quotes = np.setdiff1d(ends, np.concatenate([bare.ends_of_rows, self.joined[:, END]]))
        if len(whole_only_by_quotes):
            return True
        return any(_is_wrapped(cell) and b'""' in cell[1:-1] for cell in self.cells_with_quotes)


def detect_layout(key: str, text: Text, source: Source, wanted: frozenset[str]) -> Layout:
    layout = Sniffer(text, source, wanted).layout(key)
    is_hive = cast(Dialect, layout.dialect).is_hive
    may_quote = source.quoting is None and b'"' in text.head and not is_hive
    # Hive writes \N whether or not it escapes, so only an escaped delimiter shows that it does.
    may_escape = source.escape is None and (b"\\\x01" if is_hive else b"\\") in text.head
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
        are_mostly_wrapped = 2 * sum(map(_is_wrapped, best.cells_with_quotes)) > len(best.cells_with_quotes)
        escaped = read_as(source.quoting or (best.dialect.quoting if are_mostly_wrapped else "none"), True)
        plain = best
        if may_quote and escaped.dialect.quoting == "none":  # Rows that stray quotes have cost are no sign of escapes.
            plain = min(best, read_as("none", False), key=_Interpretation.faults)
        if escaped.dialect.escape and _is_escaped(escaped, plain):
            return escaped.layout
    if not may_quote or source.multiline or best is not default:
        return best.layout
    is_suspect = not best.valid.all() or len(best.joined) > 0 or layout.lines > 1
    if is_suspect and not best.needs_quotes:
        return _without_quoting(key, best, read_as("none", source.escape))
    return layout


def _without_quoting(key: str, default: _Interpretation, bare: _Interpretation) -> Layout:
    """The layout in which quotes are text, if that reads more rows and the quotes look like text."""
    gained = default.faults() - bare.faults(default.end)
    if default.has_quoted_header or not quotes_are_text(bare.cells_with_quotes, bare.dialect.delimiter):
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
        "cell, write `multiline: true`."
    )
    finding = Finding(check="quoting", severity="warning", message=message)
    return bare.layout._replace(findings=(*bare.layout.findings, finding))


def quotes_are_text(cells: Iterable[bytes], delimiter: str) -> bool:
    """Whether quotes are ordinary characters, judged by the cells that have one.

    Between commas, a quote that is never closed is damage, and shows nothing.
    """
    wrapped = 0
    others = 0
    titles = 0  # Such as `"Hamlet" is a play`, which no writer that quotes cells would leave.
    for cell in cells:
        if _is_wrapped(cell):
            wrapped += 1
        else:
            others += 1
            titles += _TITLE.match(cell) is not None
    if delimiter in RARELY_QUOTED:
        return others > wrapped or titles > wrapped / _WRAPPED_PER_TITLE
    return titles > wrapped


def _is_wrapped(cell: bytes) -> bool:
    return len(cell) > 1 and cell.startswith(b'"') and cell.endswith(b'"')


def escapes_in(text: bytes, delimiter: str) -> set[bytes]:
    """The bytes that follow a backslash. Empty if no database would have written one of them, as in C:\\dir."""
    escapes = set(re.findall(rb"(?s)\\(.)", text))
    known = {bytes([byte]) for byte in b"\\\r\n\"'0bfnrtvNZ." + delimiter.encode()}
    return escapes if escapes <= known and not _WINDOWS_PATH.search(text) else set()


def _is_escaped(escaped: _Interpretation, plain: _Interpretation) -> bool:
    """Whether backslashes are escapes, given a reading in which they are and one in which they are text."""
    delimiter = escaped.dialect.delimiter.encode()
    head = escaped.text.head
    escapes = escapes_in(head, escaped.dialect.delimiter)
    end = min(escaped.end, plain.end)
    if not escapes - {b'"'}:  # That alone is a matter of `quoting`.
        return False
    if escaped.faults(end) != plain.faults(end):
        return escaped.faults(end) < plain.faults(end)
    if escaped.dialect.quoting == "backslash":
        return bool(escapes & {delimiter, b"\n"})
    if escaped.dialect.quoting == "double" or plain.needs_quotes:
        return False
    # Postgres writes a tab as \t, so both readings fit. Its \N tells it from text that only mentions \t.
    edge = re.escape(delimiter)
    has_null = re.search(rb"(?m)(?:^|%b)\\N(?:\r?$|%b)" % (edge, edge), head) is not None
    return delimiter in escapes or (has_null and bool(escapes - {b"N", b"."}))


def _looks_like_rows(record: bytes, dialect: Dialect) -> bool:
    """Whether the record's later lines have their ids and numbers, or else their words, where its first line has."""
    if dialect.escape or b'""' in record:
        return False
    delimiter = dialect.delimiter.encode()
    first, *rest = (line.split(delimiter) for line in record.splitlines() if line)
    shapes = {at: shape_of(cell) for at, cell in enumerate(first) if b'"' not in cell}
    numbers = {at: shape for at, shape in shapes.items() if shape == HAS_DIGITS}
    if not numbers and dialect.delimiter not in RARELY_QUOTED:
        may_be_prose = len(rest) < _MIN_ROWS_OF_WORDS or delimiter + b" " in record
        if may_be_prose:
            return False
    compared = (numbers or shapes).items()
    same = [shape_of(row[at]) == shape for row in rest if len(row) == len(first) for at, shape in compared]
    return 2 * sum(same) > len(same)


def rows_in_quotes(text: Text, layout: Layout, place: str, record: bytes) -> list[Finding]:
    """An error if a record that was read as one cell of several lines may be as many rows.

    `quoting: double` does not rule that out, since `init` writes it for files that have no quote at all.
    """
    if not _looks_like_rows(record, cast(Dialect, layout.dialect)):
        return []
    head = _Interpretation(text, layout)
    if head.has_quoted_header or head.needs_quotes:
        return []
    message = (
        f"{place}: a quote opens there and joins {len(record.splitlines()):,} lines into one record, but each of them "
        "looks like a row. If quotes are ordinary characters, set source.quoting to none. If the lines are one cell, "
        "set source.multiline to true."
    )
    return [Finding(check="quoting", severity="error", message=message)]
