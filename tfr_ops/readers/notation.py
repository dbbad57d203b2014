"""How a file writes numbers and dates: its decimal mark, and whether the day or the month comes first.

Values that can be read one way only, as 12,5 or 31/01/2024, vote. The outcome holds for the whole file. Where there is
none, a value that can be read both ways, as 1,234 or 03/04/2020, makes a bad record.
"""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.features.base import Cast, bytes_of, choose, is_text, matches, only, plain, problem
from tfr_ops.features.numbers import MARKS_FIX
from tfr_ops.features.times import YEAR_LAST
from tfr_ops.records.arrays import whole
from tfr_ops.spec import Feature

UNKNOWN, POINT, COMMA, LIKELY_POINT = range(4)
DAY_FIRST = 1
MONTH_FIRST = 2

_BY_POINT, _BY_COMMA, _AMBIGUOUS_POINT, _AMBIGUOUS_COMMA, _BY_DAY, _BY_MONTH, _AMBIGUOUS_DATE = range(7)
_STRAY_FACTOR = 20
"""Votes decide only if they are at least one for this many values that they would decide, or that oppose them."""
_COMMA_LEAD = 4
"""How many times more numbers must show a decimal comma than a point, which ids and versions have too."""
_MIN_SHARE_OF_NUMBERS = 0.95
_GAP = r" '\x{A0}\x{2009}\x{202F}\x{2019}"
_SIGN = r"[-+\x{2212}]?"
_DAY_ONLY = r"(?:1[3-9]|2\d|3[01])"
_DAY_OR_MONTH = r"(?:0?[1-9]|1[0-2])"
_REST = r"[-/.]\d{4}(?:[ T,].*)?"
_SAME_DAY_AND_MONTH = "(?:" + "|".join(f"0?{n}[-/.]0?{n}" for n in range(1, 13)) + ")" + _REST


class Notation(NamedTuple):
    """The decimal mark and the order of day and month: of one file, or as arrays with a value for each row."""

    decimal: int | np.ndarray
    order: int | np.ndarray


class Habit(StrEnum):
    """Something that a file has shown of how it writes values. A version records those of its files, for serving."""

    DECIMAL_POINT = "decimal point"
    DECIMAL_COMMA = "decimal comma"
    DAY_FIRST = "day first"
    MONTH_FIRST = "month first"
    PADDED = "padded"
    NOT_PADDED = "not padded"


class Marks(NamedTuple):
    """What is known of a file's numbers before any is seen."""

    decimal: int = LIKELY_POINT
    thousands: str | None = None


def _number(decimal: str, thousands: str | None = None) -> str:
    """A pattern for numbers with these marks. It also takes Indian grouping, as in 12,34,567."""
    if thousands is None:
        other_mark = "." if decimal == "," else ","
        gap = f"[{_GAP}{other_mark}]"
    else:
        code = ord(thousands) if thousands else 0  # No number has a NUL, so that stands for no mark.
        gap = rf"\x{{{code:X}}}"
    digits = rf"(?:\d*|[1-9]\d{{0,2}}(?:{gap}\d{{3}})+|[1-9]\d?(?:{gap}\d\d)+{gap}\d{{3}})"
    return rf"{_SIGN}{digits}(?:[{decimal}]\d*)?(?:[eE][-+]?\d+)?"


_ANY_NUMBER = f"{_number('.')}|{_number(',')}"


def _ambiguous(mark: str) -> str:
    return rf"{_SIGN}[1-9]\d{{0,2}}[{mark}]\d{{3}}"


def _has(text: pa.Array, mark: str) -> bool:
    return mark.encode() in bytes_of(text).tobytes()


def _is_number(feature: Feature) -> bool:
    return feature.type in ("int64", "float32", "float64") and not feature.shape


def _is_date(feature: Feature) -> bool:
    return feature.type == "timestamp" and not feature.shape and feature.format is None


def is_number_text(text: pa.Array) -> bool:
    """Whether nearly all values are numbers, in one notation or the other."""
    return len(text) > 0 and matches(text, _ANY_NUMBER).mean() > _MIN_SHARE_OF_NUMBERS


def thousands_marks(text: pa.Array, decimal: str) -> set[str]:
    """The marks between thousands that the numbers among these values use."""
    if not bytes_of(text).tobytes().translate(None, f"0123456789-NA{decimal}".encode()):
        return set()
    text = pc.utf8_trim_whitespace(text)
    marks = pc.replace_substring_regex(only(text, matches(text, _number(decimal))), rf"[-+\x{{2212}}\deE{decimal}]", "")
    return set("".join(pc.unique(marks).drop_null().to_pylist()))


def needs_votes(column: pa.ChunkedArray, feature: Feature) -> bool:
    """Whether the column has numbers or dates as text, whose reading depends on the file's notation."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return (_is_number(feature) or _is_date(feature)) and is_text(kind)


class Votes:
    """Counts the unambiguous and the ambiguous values of each file."""

    def __init__(self, marks: Marks | None, files: int = 1) -> None:
        self.marks = marks
        self.counts = np.zeros((7, files), np.int64)

    def add(self, columns: Iterable[tuple[pa.ChunkedArray, Feature]], files: np.ndarray | None = None) -> None:
        """`files` numbers the file of each row."""
        numbers = []
        for column, feature in columns:
            if needs_votes(column, feature):
                text = plain(whole(column))
                if _is_number(feature):
                    numbers.append(text)
                elif (dated := matches(text, rf"\s*{YEAR_LAST}")).any():
                    self._add_dates(pc.utf8_trim_whitespace(only(text, dated)), files)
        if self.marks is None or self.marks.decimal in (POINT, COMMA):
            return
        if self.marks.decimal == LIKELY_POINT and not any(_has(text, ",") for text in numbers):
            # The usual case, which is cheap: any point is a decimal point.
            self.counts[_BY_POINT] += any(_has(text, ".") for text in numbers)
            return
        for text in numbers:
            if _has(text, ",") or _has(text, "."):
                self._add_numbers(pc.utf8_trim_whitespace(text), files)

    def _add_numbers(self, text: pa.Array, files: np.ndarray | None) -> None:
        point = matches(text, _number("."))
        comma = matches(text, _number(","))
        self._count(_BY_POINT, point & ~comma, files)
        self._count(_BY_COMMA, comma & ~point, files)
        self._count(_AMBIGUOUS_POINT, matches(text, _ambiguous(".")), files)
        self._count(_AMBIGUOUS_COMMA, matches(text, _ambiguous(",")), files)

    def _add_dates(self, text: pa.Array, files: np.ndarray | None) -> None:
        self._count(_BY_DAY, matches(text, f"{_DAY_ONLY}[-/.]{_DAY_OR_MONTH}{_REST}"), files)
        self._count(_BY_MONTH, matches(text, f"{_DAY_OR_MONTH}[-/.]{_DAY_ONLY}{_REST}"), files)
        self._count(_AMBIGUOUS_DATE, matches(text, f"{_DAY_OR_MONTH}[-/.]{_DAY_OR_MONTH}{_REST}"), files)

    def _count(self, kind: int, flags: np.ndarray, files: np.ndarray | None) -> None:
        self.counts[kind] += flags.sum() if files is None else np.bincount(files[flags], minlength=self.counts.shape[1])

    def outcome(self) -> tuple[np.ndarray, np.ndarray]:
        """The decimal mark and the order of each file. A stray value does not decide how many others are read."""
        point, comma, ambiguous_point, ambiguous_comma, day, month, _ = self.counts
        expected = self.marks.decimal if self.marks else POINT
        is_given = np.full(len(point), expected in (POINT, COMMA))
        comma_wins = (comma > _COMMA_LEAD * point) & (comma * _STRAY_FACTOR >= ambiguous_point)
        point_wins = (point > comma) & ((point * _STRAY_FACTOR >= ambiguous_comma) | (expected == LIKELY_POINT))
        is_disputed = comma > 0
        decimal = np.select(
            [is_given, comma_wins, point_wins, is_disputed], [expected, COMMA, POINT, UNKNOWN], expected
        )
        day_wins = day > _STRAY_FACTOR * month
        month_wins = month > _STRAY_FACTOR * day
        return decimal, np.select([day_wins, month_wins], [DAY_FIRST, MONTH_FIRST], UNKNOWN)

    def notation(self) -> Notation:
        """The outcome for the first file."""
        decimals, orders = self.outcome()
        return Notation(int(decimals[0]), int(orders[0]))

    @property
    def is_ambiguous(self) -> bool:
        """Whether there are ambiguous values, which more of the file might resolve."""
        (decimal, order) = self.notation()
        counts = self.counts[:, 0]
        has_open_commas = counts[_AMBIGUOUS_COMMA] > 0 and decimal not in (POINT, COMMA)
        has_open_points = counts[_AMBIGUOUS_POINT] > 0 and decimal == UNKNOWN
        has_open_dates = counts[_AMBIGUOUS_DATE] > 0 and order == UNKNOWN
        return bool(has_open_commas or has_open_points or has_open_dates)


def respell(text: pa.Array, feature: Feature, notation: Notation, marks: Marks | None) -> Cast:
    """Numbers with a decimal point and dates with the year first, as `cast_column` reads them."""
    if _is_date(feature):
        return _respell_dates(text, np.broadcast_to(notation.order, len(text))), []
    if not _is_number(feature) or marks is None:
        return text, []
    decimal = np.asarray(notation.decimal)
    usual = ((decimal == POINT) | (decimal == LIKELY_POINT)).all()
    if not _has(text, ",") and not marks.thousands and (usual or not _has(text, ".")):
        return text, []
    if (decimal == COMMA).all() and not bytes_of(text).tobytes().translate(None, b"0123456789,-NA"):
        return pc.replace_substring(text, ",", "."), []
    text = pc.utf8_trim_whitespace(text)
    point, comma = (matches(text, _number(mark, marks.thousands)) for mark in ".,")
    ambiguous = np.zeros(len(text), bool)
    known_mark = (decimal == POINT) | (decimal == COMMA)
    if not known_mark.all():
        ambiguous = ~known_mark & (
            matches(text, _ambiguous(",")) | (matches(text, _ambiguous(".")) & (decimal == UNKNOWN))
        )
    by_comma = comma & ((decimal == COMMA) | (~known_mark & ~point))
    by_point = point & (decimal != COMMA)
    mismatched = (point | comma) & ~by_comma & ~by_point
    bare = text
    for rows, mark in ((by_point, "."), (by_comma, ",")):
        if rows.any():
            digits = pc.replace_substring_regex(only(text, rows), rf"[^-+\x{{2212}}\deE{mark}]", "")
            bare = choose(rows & matches(digits, r".*\d.*"), pc.replace_substring(digits, ",", "."), bare)
    problems = problem(ambiguous, "a number whose mark may be for decimals or for thousands", MARKS_FIX)
    if marks.decimal in (POINT, COMMA):
        fix = "If the files differ, remove source.decimal and source.thousands to detect each file's own."
        problems += problem(mismatched, "a number with another decimal mark than the spec gives", fix)
    else:
        problems += problem(mismatched, "a number with another decimal mark than its file has", MARKS_FIX)
    if marks.thousands is not None and not (point | comma).all():
        # Spaces and ' between thousands are left to the cast, which always reads them.
        regrouped = ~point & ~comma & matches(text, r".*(?:,|\..*\.).*") & matches(text, _ANY_NUMBER)
        fix = "Correct source.thousands, or remove it and source.decimal if the files differ."
        problems += problem(regrouped, "a number with another thousands mark than the spec gives", fix)
        mismatched |= regrouped
    return only(bare, ~ambiguous & ~mismatched), problems


def _respell_dates(text: pa.Array, order: np.ndarray) -> pa.Array:
    if not matches(text, rf"\s*{YEAR_LAST}").any():
        return text
    text = pc.utf8_trim_whitespace(text)
    by_day = matches(text, f"{_DAY_ONLY}[-/.]{_DAY_OR_MONTH}{_REST}|{_SAME_DAY_AND_MONTH}")
    by_month = matches(text, f"{_DAY_OR_MONTH}[-/.]{_DAY_ONLY}{_REST}")
    for known, unambiguous, spelling in ((DAY_FIRST, by_day, r"\3-\2-\1\4"), (MONTH_FIRST, by_month, r"\3-\1-\2\4")):
        rows = (order == known) | ((order == UNKNOWN) & unambiguous)
        text = choose(rows, pc.replace_substring_regex(only(text, rows), f"^{YEAR_LAST}$", spelling), text)
    return text
