"""Judges the last rows of a CSV by the rows before them: footers, and a number that was cut short."""

import re
from collections.abc import Sequence

from tfr_ops.findings import SKIPPED, Finding

ROWS_COMPARED = 60
_MAX_FOOTERS = 6
_MAX_FOOTER_SIZE = 500
_MIN_ROWS_FOR_SHAPE = 3
_MIN_ROWS_FOR_LENGTH = 10
_MIN_SHARE_OF_NUMBERS = 0.8
"""A column of numbers may have some blanks or words."""

HAS_DIGITS = b"9"
WORDS = b"a"
"""The shapes of a cell that is not empty."""
_WORD_WITH_DIGIT = re.compile(rb"(?=\D*\d)\S*(?: \d\S*)?")

_TOTALS = re.compile(rb'[ ",;|\t]*(grand )?totals?:?[ "]*[,;|\t]', re.IGNORECASE)
_ROWS = rb"(?:rows?|row\(s\)|records?|lines?)"
_FOOTER_PHRASE = re.compile(
    rb"\(\d[\d,]* %b(?: affected)?\)|\d[\d,]* %b (?:selected|affected|returned|exported|in set)\b.*"
    rb"|(?:total|total %b|%b|(?:row|record)[ _]?count|count) ?[:=] ?\d[\d,.]*(?: %b)?"
    rb"|\W*end[ _-]of[ _-](?:file|data|report|export)\W*|completion time: .*|\\\.|\x1a" % ((_ROWS,) * 5),
    re.IGNORECASE,
)
_FOOTER_WORD = re.compile(rb"\W*(?:end|eof|eod|trailer|footer|(?:grand |sub)?totals?)\W*", re.IGNORECASE)
_FOOTER_REMARK = re.compile(
    rb"[-=_*]{3,}|\d[\d,]* %b\W*|(?:source|notes?): .*|(?:report )?(?:generated|exported|printed)\W+(?:on|at|by|\d).*"
    % _ROWS,
    re.IGNORECASE,
)
_SUMMARY_LABEL = re.compile(
    rb"(?:end|eof|trailer|trl|footer|count|sum|summe|gesamt|(?:sub)?totals?)\b.*", re.IGNORECASE
)
_NUMERIC = re.compile(rb"[-+]?\d[\d.,:/ TZ+-]*")
_DECIMALS = re.compile(rb"[-+]?[\d.,]*?([.,]\d*)?")


def is_totals_row(row: memoryview) -> bool:
    return _TOTALS.match(row) is not None


def shape_of(cell: bytes) -> bytes:
    """HAS_DIGITS for an id, a number or a date, WORDS for other text, and nothing for an empty cell."""
    cell = cell.strip(b' "')
    if not cell:
        return b""
    return HAS_DIGITS if _WORD_WITH_DIGIT.fullmatch(cell) else WORDS


def count_footers(rows: Sequence[memoryview], delimiter: str, width: int) -> int:
    """How many of a file's last rows are not records."""
    count = 0
    while count < min(_MAX_FOOTERS, len(rows)) and _is_footer(rows[: len(rows) - count], delimiter.encode(), width):
        count += 1
    return count


def _is_footer(rows: Sequence[memoryview], delimiter: bytes, width: int) -> bool:
    """Whether the last of these rows is a footer."""
    *before, row = rows
    if is_totals_row(row):
        return bool(before) and not is_totals_row(before[-1])
    if len(row) > _MAX_FOOTER_SIZE + width:
        return False
    first, *others = (cell.strip(b' "') for cell in bytes(row).split(delimiter))
    alone = not any(others)
    if not first or not (alone or _SUMMARY_LABEL.fullmatch(first)):
        return False
    if alone and (_FOOTER_PHRASE.fullmatch(first) or (width > 1 and _FOOTER_REMARK.fullmatch(first))):
        return True
    # The rows just above may be footers too, so a long file is judged by the ones above those.
    above = before[: max(_MIN_ROWS_FOR_SHAPE, len(before) - _MAX_FOOTERS)]
    ids = [bytes(other[:_MAX_FOOTER_SIZE]).partition(delimiter)[0] for other in above]
    is_under_ids = len(ids) >= _MIN_ROWS_FOR_SHAPE and set(map(shape_of, ids)) == {HAS_DIGITS}
    stands_out = is_under_ids and shape_of(first) == WORDS
    if alone and _FOOTER_WORD.fullmatch(first):  # In a list of words, "end" is one of them.
        is_only_one_in_capitals = first.isupper() and bool(ids) and not any(map(bytes.isupper, ids))
        return width > 1 or stands_out or is_only_one_in_capitals
    return width > 1 and stands_out and (not others or not alone or b" " in first)


def ends_inside_a_number(cells: Sequence[bytes]) -> bool:
    """Whether the last of a column's cells, which no line break follows, is shorter than its like ever are."""
    *before, last = cells
    numbers = [cell for cell in before if _NUMERIC.fullmatch(cell)]
    if len(numbers) < max(2, _MIN_SHARE_OF_NUMBERS * len(before)):
        return False
    are_many = len(numbers) >= _MIN_ROWS_FOR_LENGTH
    if not _NUMERIC.fullmatch(last):
        return last in (b"", b"-") and are_many and len(numbers) == len(before)
    usual = set(map(_fraction_size, numbers))
    size = _fraction_size(last)
    if size == 1 and 1 not in usual:  # It ends in its decimal mark.
        return True
    if size < min(usual) and (size == 0 or len(usual) == 1):
        return True
    # Floats that are written in full vary in length, and any of them may be the shortest.
    return size == 0 and are_many and len(last) < min(map(len, numbers))


def _fraction_size(number: bytes) -> int:
    """The length of a number's decimal mark and the digits after it."""
    match = _DECIMALS.fullmatch(number)
    return len(match[1]) if match and match[1] else 0


def cut_number_note(place: str) -> Finding:
    message = (
        f"{place}: the file may be truncated. It ends with no line break, and its last "
        "value is shorter than those above it. Copy the file again, or if it is whole, end it with a line break."
    )
    return Finding(check=SKIPPED, feature="last line", severity="warning", message=message)
