"""Cutting text into CSV records and cells.

Arrow's reader is not used: it gives no line numbers, an unclosed quote swallows the rows after it, and it cannot
start in the middle of a file. Here a record that is not well formed costs exactly its first line.
"""

import string
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfr_ops.compiled import inline, kernel
from tfr_ops.limits import MAX_TEXT_RECORD_SIZE
from tfr_ops.readers.csv.ending import ROWS_COMPARED, count_footers, ends_inside_a_number, is_totals_row
from tfr_ops.readers.text.scanner import (
    DETAIL,
    END,
    LINE,
    START,
    STATE,
    TOO_LONG,
    VALID,
    Scanned,
    Scanner,
)
from tfr_ops.records.arrays import as_bytes, copy_bytes

WRONG_WIDTH, BAD_QUOTE, REPEATED_HEADER, TOTALS, FOOTER, _BLANK = range(2, 8)
ONE_WORD, ROWS_IN_QUOTES, CUT_NUMBER = range(1, 4)
"""The DETAIL of a valid record that may not be what it seems."""

HIVE_DELIMITER = "\x01"

_CELLS_PER_CHUNK = 600_000
_LF, _CR, _QUOTE, _SPACE, _TAB, _BACKSLASH, _N = b'\n\r" \t\\N'
_NO_BYTE = -1
_QUOTE_AND_ESCAPE = {"double": (_QUOTE, _QUOTE), "backslash": (_QUOTE, _BACKSLASH), "none": (_NO_BYTE, _NO_BYTE)}
_IN_ID = np.isin(np.arange(256), list(f'{string.ascii_letters}{string.digits}"_-./'.encode()))
_UNESCAPED = np.arange(256, dtype=np.uint8)
_UNESCAPED[list(b"0bfnrtvZ")] = list(b"\0\b\f\n\r\t\v\x1a")


class Dialect(NamedTuple):
    names: tuple[str, ...]
    """The name of each column, which is empty where the header gives none."""
    header: bytes
    delimiter: str
    quoting: str
    trim: bool
    escape: bool = False
    ends_in_lf: bool = False
    """Whether the file's lines end in LF or CRLF, so that a lone CR may be a character of a cell."""

    @property
    def is_hive(self) -> bool:
        return self.delimiter == HIVE_DELIMITER and not self.header


class _Rules(NamedTuple):
    """A dialect as the kernels take it. Each field is a byte, or _NO_BYTE where the dialect has no such thing."""

    delimiter: int
    quote: int
    escape: int
    padding: int
    backslash: int
    """It escapes any byte, in any cell. `escape` does so only for a quote and for itself, in quotes."""


@inline
def _line_end(data: np.ndarray, at: int) -> int:
    while at < len(data) and data[at] != _LF and data[at] != _CR:
        at += 1
    return at


@inline
def _past_line_break(data: np.ndarray, at: int) -> int:
    is_crlf = at + 1 < len(data) and data[at] == _CR and data[at + 1] == _LF
    return min(len(data), at + (2 if is_crlf else 1))


@inline
def _is_escape(data: np.ndarray, at: int, end: int, rules: _Rules) -> bool:
    if at + 1 >= end:
        return False
    return data[at] == rules.backslash or (
        data[at] == rules.escape and (data[at + 1] == rules.quote or data[at + 1] == rules.escape)
    )


@inline
def _escaped_cell_end(data: np.ndarray, at: int, rules: _Rules) -> tuple[int, int]:
    """Returns the end and the line breaks passed. Of a CRLF in a cell, MySQL escapes the LF only."""
    size = len(data)
    breaks = 0
    while at < size and data[at] != rules.delimiter and data[at] != _LF:
        if data[at] == _CR and not (
            at + 1 < size and data[at + 1] == _BACKSLASH and (at + 2 == size or data[at + 2] == _LF)
        ):
            break
        at += data[at] == _BACKSLASH and at + 1 < size
        breaks += data[at] == _LF
        at += 1
    return at, breaks


@inline
def _is_lone_cr(data: np.ndarray, at: int) -> bool:
    return at + 1 < len(data) and data[at] == _CR and data[at + 1] != _LF


@inline
def _ends_cell(data: np.ndarray, at: int, rules: _Rules) -> bool:
    return data[at] == rules.delimiter or data[at] == _LF or (data[at] == _CR and not _is_lone_cr(data, at))


@inline
def _record(
    data: np.ndarray, at: int, rules: _Rules, cells: np.ndarray, row: int, keeps_cr: bool
) -> tuple[int, int, int, int]:
    """Stores a record's cell bounds, with quotes. Returns its state, end, number of cells and inner line breaks.

    With `keeps_cr`, a lone CR does not end a cell that has no quotes.
    """
    size = len(data)
    width = 0
    breaks = 0
    blank = True
    while True:
        while at < size and data[np.uint64(at)] == rules.padding:
            at += 1
        start = at
        if at < size and data[np.uint64(at)] == rules.quote:
            at += 1
            while at < size and (data[at] != rules.quote or _is_escape(data, at, size, rules)):
                at += _is_escape(data, at, size, rules)
                breaks += data[at] == _LF or (data[at] == _CR and (at + 1 == size or data[at + 1] != _LF))
                at += 1
            if at == size:
                return BAD_QUOTE, at, width, breaks
            at += 1
            end = at
            while at < size and data[at] == _SPACE and rules.delimiter != _SPACE:
                at += 1
            if at < size and data[at] != rules.delimiter and data[at] != _LF and data[at] != _CR:
                return BAD_QUOTE, at, width, breaks
            blank = blank and end - start == 2 and len(cells) > 1
        else:
            if rules.backslash >= 0:
                at, passed = _escaped_cell_end(data, at, rules)
                breaks += passed
            while at < size:
                byte = data[np.uint64(at)]
                if byte == rules.delimiter or byte == _LF or byte == _CR:  # noqa: SIM109
                    break
                at += 1
            while keeps_cr and at < size and not _ends_cell(data, at, rules):
                at += 1
            end = at
            while end > start and data[np.uint64(end - 1)] == rules.padding:
                end -= 1
            for i in range(start, end if blank else start):
                blank = blank and (data[i] == _SPACE or data[i] == _TAB or data[i] == _CR)
            if end - start == 2 and data[start] == rules.backslash and data[start + 1] == _N:
                end = start
        if width < len(cells):
            cells[width, row, 0] = start
            cells[width, row, 1] = end
        width += 1
        # A record of several lines that is too wide has an unclosed quote, so the rest of it does not matter.
        is_hopeless = width > len(cells) and (keeps_cr or (breaks > 0 and rules.quote >= 0))
        if at == size or data[np.uint64(at)] != rules.delimiter or is_hopeless:
            if blank:
                return _BLANK, at, width, breaks
            return (VALID if width == len(cells) else WRONG_WIDTH), at, width, breaks
        at += 1


@inline
def _is_id(data: np.ndarray, at: int, end: int) -> bool:
    """Whether a row is one word, unlike a footer. Never true of an unterminated last line, which may be truncated."""
    for i in range(at, end):
        if not _IN_ID[data[i]]:
            return False
    return end < len(data)


@inline
def _lines_are_rows(data: np.ndarray, at: int, end: int, rules: _Rules, width: int) -> bool:
    """Whether a record's first line, and three in four of all, would each be a whole row if quotes were text."""
    lines = 0
    whole = 0
    cells = 1
    start = at
    for i in range(at, end + 1):
        if i < end and data[i] != _LF and data[i] != _CR:
            cells += data[i] == rules.delimiter
            continue
        if lines == 0 and cells != width:
            return False
        lines += i > start
        whole += cells == width
        cells = 1
        start = i + 1
    return width > 1 and lines > 1 and 4 * whole >= 3 * lines


@inline
def _equals(data: np.ndarray, at: int, end: int, other: np.ndarray) -> bool:
    same = 0
    while end - at == len(other) and same < len(other) and data[at + same] == other[same]:
        same += 1
    return same == end - at


@kernel
def _tokenize(
    data: np.ndarray,
    at: int,
    stop: int,
    final: bool,
    rules: _Rules,
    ends_in_lf: bool,
    header: np.ndarray,
    cells: np.ndarray,
    records: np.ndarray,
    used: np.ndarray,
) -> tuple[int, int]:
    """Stores the records that begin before `stop`. Returns where it stopped, and how many lines it passed."""
    lines = 0
    keeps_cr = False
    cr_ends_lines_until = -1 if ends_in_lf else len(data)
    while at < stop and used[0] < len(records):
        row = used[0]
        state, end, width, breaks = _record(data, at, rules, cells, row, keeps_cr)
        # A record that a lone CR ends is read again with that as a character, and a third time if it is then not valid.
        if keeps_cr:
            keeps_cr = False
            if state != VALID and (final or end + 1 < len(data)):
                cr_ends_lines_until = max(end, cr_ends_lines_until)
                continue
        elif end > cr_ends_lines_until and _is_lone_cr(data, end):
            keeps_cr = True
            cr_ends_lines_until = end
            continue
        if end - at > MAX_TEXT_RECORD_SIZE:
            state = TOO_LONG
        elif end + 1 >= len(data) and not final:
            break
        detail = ROWS_IN_QUOTES if state == VALID and breaks and _lines_are_rows(data, at, end, rules, width) else 0
        if state == WRONG_WIDTH and width == 1 and _is_id(data, at, end):
            state = VALID
            detail = ONE_WORD
            for column in range(1, len(cells)):
                cells[column, row, 0] = cells[column, row, 1] = end
        # Where files were joined, a repeated header may have its byte order mark.
        has_mark = end - at > 3 and data[at] == 0xEF and data[at + 1] == 0xBB and data[at + 2] == 0xBF
        if (state == VALID or has_mark) and _equals(data, at + 3 * has_mark, end, header):
            state = REPEATED_HEADER
        elif state != VALID and (rules.quote >= 0 or state == TOO_LONG):
            state = BAD_QUOTE if breaks else state
            end = _line_end(data, at)
            breaks = 0
            if end + 1 >= len(data) and not final:
                break
        if state != _BLANK:
            records[row, START] = at
            records[row, END] = end
            records[row, LINE] = lines
            records[row, STATE] = state
            records[row, DETAIL] = detail if state == VALID else width
            used[0] += 1
        at = _past_line_break(data, end)
        lines += breaks + 1
    return at, lines


@inline
def _unquote(data: np.ndarray, cells: np.ndarray, rules: _Rules, out: np.ndarray, offsets: np.ndarray) -> None:
    """Copies the cells to `out` without their quotes and escapes, and stores where each ends in `offsets`."""
    to = 0
    offsets[0] = 0
    for row in range(len(cells)):
        at = np.int64(cells[row, 0])
        end = np.int64(cells[row, 1])
        in_quotes = at < end and data[np.uint64(at)] == rules.quote
        if in_quotes or rules.backslash >= 0:
            at += in_quotes
            end -= in_quotes
            while at < end:
                escaped = _is_escape(data, at, end, rules) and (in_quotes or data[at] == _BACKSLASH)
                at += escaped
                out[to] = _UNESCAPED[data[at]] if escaped else data[at]
                at += 1
                to += 1
        else:
            copy_bytes(data, at, out, to, end - at)
            to += int(end - at)
        offsets[row + 1] = to


@kernel
def _cell_bytes(data: np.ndarray, cells: np.ndarray, rules: _Rules) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The buffers of an Arrow array. An empty cell is null, unless it is in quotes."""
    present = np.zeros((len(cells) + 7) // 8, np.uint8)
    size = 0
    for row in range(len(cells)):
        size += cells[row, 1] - cells[row, 0]
        present[row >> 3] |= np.uint8(cells[row, 1] > cells[row, 0]) << (row & 7)
    offsets = np.empty(len(cells) + 1, np.int32)
    out = np.empty(size, np.uint8)
    _unquote(data, cells, rules, out, offsets)
    return present, offsets, out


class CsvScanner(Scanner):
    def __init__(self, dialect: Dialect) -> None:
        width = max(1, len(dialect.names))
        # Each chunk costs some time for each column, so a wide table gets up to eight times as many cells.
        usual_rows = _CELLS_PER_CHUNK // max(4, width)
        rows_if_wide = min(1024, 8 * _CELLS_PER_CHUNK // width)
        super().__init__(max(2, usual_rows, rows_if_wide))
        self.dialect = dialect
        self.cells = np.empty((width, len(self.records), 2), np.int32)
        self.header = as_bytes(dialect.header if width > 1 else b"")
        quote, escape = _QUOTE_AND_ESCAPE[dialect.quoting]
        padding = _SPACE if dialect.trim else _NO_BYTE
        backslash = _BACKSLASH if dialect.escape else _NO_BYTE
        self.rules = _Rules(ord(dialect.delimiter), quote, escape, padding, backslash)

    def scan(self, data: np.ndarray, at: int, stop: int, final: bool) -> Scanned:
        first = self.count
        end, lines = _tokenize(
            data, at, stop, final, self.rules, self.dialect.ends_in_lf, self.header, self.cells, self.records, self.used
        )
        is_at_end = final and not data[end : end + 64].tobytes().strip()
        if is_at_end and self.count > first:
            self._check_ending(data, first)
        return Scanned(end, lines, end < stop and self.count == len(self.records))

    def _check_ending(self, data: np.ndarray, first: int) -> None:
        """Marks footers, and a last number that is cut. The records of this file and scan begin at `first`."""
        first = max(first, self.count - ROWS_COMPARED)
        records = self.records[first : self.count]
        text = data.data
        rows = [text[begin:until] for begin, until in records[:, :LINE].tolist()]
        for at in range(len(rows) - count_footers(rows, self.dialect.delimiter, len(self.cells)), len(rows)):
            records[at, STATE] = TOTALS if is_totals_row(rows[at]) else FOOTER
        if records[-1, END] == len(data) and records[-1, STATE] == VALID and not records[-1, DETAIL]:
            cells = self.cells[-1, first : self.count][records[:, STATE] == VALID]
            if ends_inside_a_number([bytes(text[begin:until]) for begin, until in cells.tolist()]):
                records[-1, DETAIL] = CUT_NUMBER

    def doubtful(self, rows: np.ndarray) -> np.ndarray:
        return rows[self.records[rows, DETAIL] > ONE_WORD]

    def table(self, data: np.ndarray, rows: np.ndarray) -> pa.Table:
        chosen = slice(0, self.count) if len(rows) == self.count else rows
        names = self.dialect.names
        return pa.table([self._column(data, self.cells[at, chosen]) for at in range(len(names))], names=list(names))

    def _column(self, data: np.ndarray, cells: np.ndarray) -> pa.Array:
        buffers = _cell_bytes(data, np.ascontiguousarray(cells), self.rules)
        return pa.Array.from_buffers(pa.binary(), len(cells), list(map(pa.py_buffer, buffers)))

    def fault(self, state: int, detail: int) -> tuple[str, str]:
        if state == WRONG_WIDTH:
            width = len(self.dialect.names)
            way = "have a backslash before it" if self.dialect.escape else "be in quotes"
            fix = f" A cell that holds {self.dialect.delimiter!r} must {way}." if detail > width else ""
            cells = "1 cell" if detail == 1 else f"{detail} cells"
            return "wrong number of cells", f"it has {cells} and the header {width}.{fix}"
        if state == REPEATED_HEADER:
            return "repeated header", "it repeats the header."
        if state == TOTALS:
            return "totals row", "this last row holds totals, and is not a record. Delete it."
        if state == FOOTER:
            return "footer", "this line at the end of the file is a footer, and not a record. Delete it."
        written, quoting = ('""', "double") if self.dialect.quoting == "backslash" else ('\\"', "backslash")
        fix = (
            f"If a quote inside a cell is written {written}, set source.quoting to {quoting}. "
            "If quotes are ordinary characters, set it to none."
        )
        return "unclosed quote", f"a quote is not closed where its cell ends. {fix}"
