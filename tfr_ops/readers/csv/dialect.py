"""Detects a CSV's delimiter and header from its first lines, and from the columns that the spec expects."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, takewhile
from typing import Any, NamedTuple

from tfr_ops.findings import SKIPPED, Finding, quoted
from tfr_ops.readers.columns import distinct, folded
from tfr_ops.readers.csv.ending import shape_of
from tfr_ops.readers.csv.preamble import find_preamble
from tfr_ops.readers.csv.tokens import HIVE_DELIMITER, Dialect
from tfr_ops.readers.encodings import codec_of
from tfr_ops.readers.files import Unreadable
from tfr_ops.readers.text.scanner import Layout
from tfr_ops.readers.text.stream import HEAD_SIZE, Text
from tfr_ops.spec import Source

_DELIMITERS = ",;\t|"
_ROWS_SEARCHED = 100
_ROWS_SAMPLED = 5
_WEIGHT_OF_ONE_CELL = 0.3
"""Any line is one cell under the wrong delimiter, so such rows say less about a table's width."""
_MIN_SHARE_FILLED = 0.6
"""A header names at least about this share of the columns, and a title that is padded with delimiters does not."""
_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")
_LF_LINE = re.compile(rb"[^\n]*+\n|[^\n]+")
_FIRST_LINE_ENDS_IN_LF = re.compile(rb"[^\r\n]*+\r?\n(?!\r[^\n])")
_LONE_CR = re.compile(rb"\r(?!\n)")
_NUMBER_OR_DATE = re.compile(r"^[-+]?[.,]?\d(?!/[a-z]+$)|\d{4}")  # 1/s is a unit.
_BACKSLASH_PAIR = re.compile(r'\\(["\\])')
_BLANK_LINE_AT_END = re.compile(rb"\n[ \t,;]*\r?\n\Z")
"""Rows above a blank line are a preamble, however much they look like records."""
_SEP_LINE = re.compile(rb'"?sep=([^"\r\n])"?[\r\n]', re.IGNORECASE)


class _Row(NamedTuple):
    cells: list[str]
    start: int
    end: int
    lines: int
    """How many lines the file has up to the row's end."""

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


class _Header(NamedTuple):
    delimiter: str
    above: list[_Row]
    row: _Row


class Sniffer:
    """Finds the layout of one file. `wanted` has the folded names of the columns that the spec expects."""

    def __init__(self, text: Text, source: Source, wanted: frozenset[str]) -> None:
        self.text = text
        self.head = text.head
        self.source = source
        self.wanted = wanted
        self.start = len(codecs.BOM_UTF8) if self.head.startswith(codecs.BOM_UTF8) else 0
        self.lines = 0
        self.delimiters = source.delimiter or _DELIMITERS
        if source.delimiter is None and HIVE_DELIMITER.encode() in self.head:
            self.delimiters += HIVE_DELIMITER
        self.ends_in_lf = _ends_in_lf(self.head, has_header=not isinstance(source.header, tuple))
        if hint := _SEP_LINE.match(self.head, self.start):
            self.delimiters = source.delimiter or chr(hint[1][0] & 127)
        skipped = source.header - 1 if isinstance(source.header, int) else int(bool(hint))
        for line in islice(_LINE.finditer(self.head, self.start), skipped):
            self.start = line.end()
            self.lines += 1

    def layout(self, key: str) -> Layout:
        delimiter, above, header = self._by_names() or self._by_widths()
        if isinstance(self.source.header, tuple):
            header = _Row(list(self.source.header), self.start, self.start, self.lines)
            above = []
        elif not header.cells and self.source.header and self.head[: self.start].strip(codecs.BOM_UTF8 + b" \r\n"):
            raise Unreadable(f"ends before its header, which source.header puts in line {self.source.header}.")
        self._check_options(delimiter, header)
        if header.end >= HEAD_SIZE:
            raise Unreadable(f"has no header that ends within its first {HEAD_SIZE >> 10} KiB, which is the limit.")
        line = self.head[header.start : header.end].rstrip(b"\r\n")
        under = self._rows(delimiter, header.end, header.lines)
        skipped = list(takewhile(self._may_be_skipped, islice(under, self.source.skip_after_header)))
        last, on_preamble = self._past_preamble(key, delimiter, skipped[-1] if skipped else header)
        rows = self._rows(delimiter, last.end, 0)
        sample = list(islice(rows, 1))
        if sample and len(sample[0].cells) != len(header.cells):
            sample += islice(rows, _ROWS_SAMPLED)
        names = _fit_names_to_rows([cell.strip() for cell in header.cells], sample)
        is_all_padded = self._is_padded(delimiter, header, 1) if line else self._are_padded(delimiter, last.end)
        trim = self.source.trim
        if trim is None:
            is_first_padded = bool(sample) and self._is_padded(delimiter, sample[0], 2 if line else 1)
            trim = delimiter == " " or is_all_padded or is_first_padded
        quoting = self._quoting(delimiter)
        dialect = Dialect(tuple(names), line, delimiter, quoting, trim, bool(self.source.escape), self.ends_in_lf)
        is_set_off = bool(_BLANK_LINE_AT_END.search(self.head, 0, header.start))
        records = self._rows(delimiter, last.end, 0) if above and not is_set_off else ()
        findings = _rows_above(key, above, header, list(islice(records, _ROWS_SEARCHED))) + on_preamble
        if self.source.trim is False and is_all_padded:
            where = "header" if line else "first rows"
            message = (
                f"{key} has a space after every delimiter of its {where}, and source.trim is false, so strings keep "
                "their spaces. Set source.trim to true, or remove it if the files differ."
            )
            findings += (Finding(check="trim", severity="warning", message=message),)
        if skipped:
            what = (
                f"{key}, line {skipped[0].lines} is taken for no record. If it is the header, under a title, give its "
                "line as source.header and remove source.skip_after_header. Rows skipped under the header"
            )
            findings += tuple(Finding.counted(SKIPPED, what, len(skipped), feature="header"))
        return Layout(dialect, last.end, last.lines, findings=findings, lines_under_header=last.lines - header.lines)

    def _may_be_skipped(self, row: _Row) -> bool:
        """A title above a file without a header may have numbers too."""
        names = self.source.header
        is_short = isinstance(names, tuple) and len(names) > 1 and row.filled == 1
        return is_short or _is_words(row)

    def _past_preamble(self, key: str, delimiter: str, last: _Row) -> tuple[_Row, tuple[Finding, ...]]:
        """The row under which the records begin, which is `last` or a later one, and the findings on those between."""
        if not isinstance(self.source.header, tuple):
            return last, ()
        cells = (row.cells for row in self._rows(delimiter, last.end, last.lines))
        count, findings = find_preamble(key, self.source.header, cells)
        rows = [last, *islice(self._rows(delimiter, last.end, last.lines), count)]
        return rows[-1], findings

    def _check_options(self, delimiter: str, header: _Row) -> None:
        """Raises Unreadable if the file plainly has another delimiter or header line than the spec gives."""
        source = self.source
        if isinstance(source.header, tuple):
            first = self._first_rows(delimiter, 1) if source.delimiter else []
            if first and len(first[0].cells) == 1 and len(source.header) > 1:
                other = self._without("delimiter")._by_widths()
                if other.delimiter != delimiter and len(other.row.cells) == len(source.header):
                    raise _mismatch({"delimiter": _other_delimiter(other.delimiter, delimiter)})
            return
        if not (source.delimiter or source.header) or 2 * self._matches(header) > len(self.wanted):
            return
        detected = self._without("delimiter", "header")._by_names()
        if detected is None or self._matches(detected.row) <= 2 * self._matches(header):
            return
        row = detected.row
        differences = {}
        if source.delimiter not in (None, detected.delimiter) and len(row.cells) > 1:
            differences["delimiter"] = _other_delimiter(detected.delimiter, delimiter)
        if source.header and row.start != header.start:
            differences["header"] = f"its header in line {row.lines}, but source.header is {source.header}"
        if differences:
            raise _mismatch(differences)

    def _without(self, *options: str) -> "Sniffer":
        """A sniffer of the same file that detects these options, whatever the spec says."""
        return Sniffer(self.text, self.source.model_copy(update=dict.fromkeys(options)), self.wanted)

    def _matches(self, row: _Row) -> int:
        """How many of the expected columns the row names."""
        return len(self.wanted.intersection(map(folded, row.cells)))

    def _rows(self, delimiter: str, start: int, lines: int) -> Iterator[_Row]:
        """The rows that are not blank."""
        end = start
        escape = "\\" if self.source.escape else None

        def decoded() -> Iterator[str]:
            nonlocal end
            for line in self._lines(delimiter, start):
                end = line.end()
                text = self._decode(_LONE_CR.sub(b" ", line[0]) if line.re is _LF_LINE else line[0])
                yield _BACKSLASH_PAIR.sub(r"\1\1", text) if self.source.quoting == "backslash" and not escape else text

        quoting: Any = csv.QUOTE_NONE if self._quoting(delimiter) == "none" else csv.QUOTE_MINIMAL
        reader = csv.reader(decoded(), delimiter=delimiter, skipinitialspace=True, quoting=quoting, escapechar=escape)
        begin = start
        with suppress(csv.Error):  # A cell beyond the module's limit, which no header has.
            for cells in reader:
                if "".join(cells).strip():
                    yield _Row(cells, begin, end, lines + reader.line_num)
                begin = end

    def _lines(self, delimiter: str, start: int) -> Iterator[re.Match[bytes]]:
        """Among lines that end in LF, a lone CR ends one only where the line would be wider than the first."""
        if not self.ends_in_lf:
            yield from _LINE.finditer(self.head, start)
            return
        mark = delimiter.encode()
        gaps = self.head.count(mark, self.start, self.head.find(b"\n", self.start))
        for line in _LF_LINE.finditer(self.head, start):
            if line[0].count(mark) > gaps:
                yield from _LINE.finditer(self.head, line.start(), line.end())
            else:
                yield line

    def _quoting(self, delimiter: str) -> str:
        """Hive writes no header, and quotes no cell."""
        is_hive = delimiter == HIVE_DELIMITER and isinstance(self.source.header, tuple)
        return self.source.quoting or ("none" if is_hive else "double")

    def first_rows(self, delimiter: str, start: int, count: int) -> list[list[str]]:
        return [row.cells for row in islice(self._rows(delimiter, start, 0), count)]

    def _decode(self, line: bytes) -> str:
        try:
            return line.decode(*codec_of(self.text.encoding))
        except UnicodeDecodeError:  # The reader refuses the line. Here only its delimiters matter.
            return line.decode("ascii", "replace")

    def _first_rows(self, delimiter: str, count: int) -> list[_Row]:
        return list(islice(self._rows(delimiter, self.start, self.lines), count))

    def _by_names(self) -> _Header | None:
        """The row with most of the expected columns. If the first row has most of them, no other is parsed."""
        if isinstance(self.source.header, tuple) or not self.wanted:
            return None
        for count in (1,) if self.source.header else (1, _ROWS_SEARCHED):
            most_names = 0
            its_width = 0
            best = None
            for delimiter in self.delimiters:
                rows = self._first_rows(delimiter, count)
                for number, row in enumerate(rows):
                    names = self._matches(row)
                    if names and (names, len(row.cells)) > (most_names, its_width):
                        most_names = names
                        its_width = len(row.cells)
                        best = _Header(delimiter, rows[:number], row)
                if most_names > 1 and most_names == len(self.wanted):
                    break
            if 2 * most_names > len(self.wanted):
                break
        return best

    def _by_widths(self) -> _Header:
        """The delimiter under which most rows are equally wide, and the first such row that is mostly filled in."""
        best_score = (0.0, 0, 0)
        best = None
        for delimiter in self.delimiters:
            rows = self._first_rows(delimiter, _ROWS_SEARCHED)
            widths = Counter(len(row.cells) for row in rows)
            width = _usual_width(widths)
            number = self._first_of_table(rows, width)
            share_fitting = (widths[width] + (number == 0)) / (len(rows) + 1)
            if width == 1 or len(rows[number].cells) == 1:
                continue
            score = share_fitting, self._rank(delimiter, rows[number]), width
            if score > best_score:
                best_score = score
                best = _Header(delimiter, rows[:number], rows[number])
        if best:
            return best
        first = self._first_rows(self.delimiters[0], 1) or [_Row([], self.start, self.start, self.lines)]
        return _Header(self.delimiters[0], [], first[0])

    def _first_of_table(self, rows: list[_Row], width: int) -> int:
        """The number of the header's row or, where there is no header, of the first that has several cells."""
        if isinstance(self.source.header, tuple):
            return next((number for number, row in enumerate(rows) if len(row.cells) > 1), 0)
        return 0 if self.source.header else _past_title(rows, _first_full_row(rows, width))

    def _rank(self, delimiter: str, row: _Row) -> int:
        """Of delimiters that fit alike, Hive's is never text, and a comma with a space after it often is."""
        if delimiter == HIVE_DELIMITER:
            return 1
        return -1 if delimiter in ",;" and f"{delimiter} ".encode() in self.head[row.start : row.end] else 0

    def _is_padded(self, delimiter: str, row: _Row, min_gaps: int) -> bool:
        """One space may be part of a value. A space after every delimiter of the header, or of a wide row, is not."""
        gaps = len(row.cells) - 1
        padded = f"{delimiter} ".encode()
        if gaps < min_gaps or self.head.count(padded, row.start, row.end) < gaps:
            return False
        bare = re.sub(rb'"[^"]*"', b"", self.head[row.start : row.end])
        return bare.count(padded) == bare.count(delimiter.encode())

    def _are_padded(self, delimiter: str, start: int) -> bool:
        """Whether each of the first few rows has a space after every delimiter."""
        rows = islice(self._rows(delimiter, start, 0), _ROWS_SAMPLED)
        padded = takewhile(lambda row: self._is_padded(delimiter, row, 1), rows)
        return len(list(padded)) == _ROWS_SAMPLED


def _ends_in_lf(head: bytes, *, has_header: bool) -> bool:
    """A header shows how the lines end. A first record may itself have a lone CR, so there most lines decide."""
    if _FIRST_LINE_ENDS_IN_LF.match(head):
        return True
    return not has_header and head.count(b"\n") > len(_LONE_CR.findall(head))


def _is_words(row: _Row) -> bool:
    """Whether the row has no number and no date."""
    return not any(_NUMBER_OR_DATE.search(cell.strip()) for cell in row.cells)


def _usual_width(widths: Counter[int]) -> int:
    def support(width: int) -> tuple[float, int]:
        return widths[width] * (1 if width > 1 else _WEIGHT_OF_ONE_CELL), width

    return max(widths, key=support, default=1)


def _first_full_row(rows: list[_Row], width: int) -> int:
    """The number of the first row that has this width and is mostly filled in, or else 0."""
    # A delimiter at the end of the header alone, or of the rows alone, changes nothing.
    slack = int(width > 2 and not rows[-1].cells[-1].strip())
    for number, row in enumerate(rows):
        if width in (len(row.cells), row.filled, row.filled + slack) and row.filled > width * _MIN_SHARE_FILLED - 0.5:
            return number
    return 0


def _past_title(rows: list[_Row], number: int) -> int:
    """The header's number: this one, or the next if this row is a title and a full row of words follows it."""
    if number + 2 >= len(rows):
        return number
    title, words, record = rows[number : number + 3]
    if words.filled < len(words.cells):
        return number

    def has_number(row: _Row) -> bool:
        return any(cell.strip()[:1].isdigit() for cell in row.cells[: title.filled])

    is_padded = title.filled < words.filled and not "".join(title.cells[title.filled :]).strip()
    is_subtitle = is_padded and not has_number(words) and has_number(record)  # Such as `Exported,today,,`.
    is_one_cell = is_padded and title.filled == 1
    is_set_off = title.end < words.start and words.end == record.start
    return number + 1 if is_subtitle or (_is_words(words) and (is_one_cell or is_set_off)) else number


def _other_delimiter(detected: str, given: str) -> str:
    return f"the delimiter {quoted(detected)}, but source.delimiter is {quoted(given)}"


def _mismatch(differences: dict[str, str]) -> Unreadable:
    options = " and ".join(f"source.{option}" for option in differences)
    return Unreadable(
        f"has {', and '.join(differences.values())}. Correct the spec, or remove {options} to detect each file's own."
    )


def _fit_names_to_rows(names: list[str], sample: list[_Row]) -> list[str]:
    """A delimiter may end the header and not the rows, or the rows and not the header."""
    widths = {len(row.cells) for row in sample}
    if widths == {len(names) + 1} and not any(row.cells[-1].strip() for row in sample):
        names = [*names, ""]
    elif widths == {len(names) - 1} and not names[-1]:
        names = names[:-1]
    if len(set(names)) == len(names):
        return names
    return [new if old else "" for old, new in zip(names, distinct(names), strict=True)]


def _rows_above(key: str, above: list[_Row], header: _Row, records: list[_Row]) -> tuple[Finding, ...]:
    """Titles are skipped. A row as full as the header is an error if it looks like a record, as in a sorted file.

    Above records of words, a title cannot be told from one of them, so only `header` can say which it is.
    """
    full = [row for row in above if len(row.cells) == len(header.cells) and row.filled >= header.filled]
    if not full:
        return ()
    is_a_table = len(full) > 1 and header.filled > 2  # Pairs such as `Exported,today` often come several at a time.
    may_be_records = is_a_table or any(_fits_columns(row, records) for row in full)
    message = (
        f"{key} has its header in line {header.lines}, and the rows above it were skipped, though {len(full)} of those "
        f"may be records. If none is, confirm that with `header: {header.lines}` in the source."
    )
    return (Finding(check="header", severity="error" if may_be_records else "warning", message=message),)


def _fits_columns(row: _Row, records: list[_Row]) -> bool:
    """Whether each of the row's cells has a shape that its column has, as far as these records fill that column."""
    records = [record for record in records if len(record.cells) == len(row.cells)]
    for at, cell in enumerate(row.cells):
        shapes = {shape_of(record.cells[at].encode()) for record in records} - {b""}
        if shapes and cell.strip() and shape_of(cell.encode()) not in shapes:
            return False
    return bool(records)
