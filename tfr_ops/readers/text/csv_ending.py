"""Judges the last rows of a CSV by the rows before them: footers, and a number that was cut short."""

import re
from collections.abc import Sequence

from tfr_ops.findings import SKIPPED, Finding

ROWS_COMPARED = 60
_MAX_FOOTERS = 6
_MAX_FOOTER_SIZE = 500
_MIN_ROWS_FOR_SHAPE = 3
_MIN_ROWS_FOR_LENGTH = 10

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
    """What ids, numbers and dates have in common with their like: 9 for one word with a digit, a for other text."""
    cell = cell.strip(b' "')
    return cell and (b"9" if re.fullmatch(rb"(?=\D*\d)\S*(?: \d\S*)?", cell) else b"a")


def count_footers(rows: Sequence[memoryview], delimiter: str, width: int) -> int:
    """How many of a file's last rows are not records."""
    count = 0
    while count < min(_MAX_FOOTERS, len(rows)) and _is_footer(rows[: len(rows) - count], delimiter.encode(), width):
        count += 1
    return count


def _is_footer(rows: Sequence[memoryview], delimiter: bytes, width: int) -> bool:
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
    stands_out = len(ids) >= _MIN_ROWS_FOR_SHAPE and shape_of(first) == b"a" and set(map(shape_of, ids)) == {b"9"}
    if alone and _FOOTER_WORD.fullmatch(first):  # In a list of words, "end" is one of them.
        return width > 1 or stands_out or (first.isupper() and bool(ids) and not any(map(bytes.isupper, ids)))
    return width > 1 and stands_out and (not others or not alone or b" " in first)


def ends_inside_a_number(cells: Sequence[bytes]) -> bool:
    """Whether the last of a column's cells, which no line break follows, is shorter than its like ever are."""
    *before, last = cells
    numbers = [cell for cell in before if _NUMERIC.fullmatch(cell)]
    if len(numbers) < max(2, 0.8 * len(before)):
        return False
    if not _NUMERIC.fullmatch(last):
        return last in (b"", b"-") and last not in before and len(numbers) == len(before) >= _MIN_ROWS_FOR_LENGTH
    *decimals, own = (len(found[1] or b"") if (found := _DECIMALS.fullmatch(cell)) else 0 for cell in (*numbers, last))
    if own == 1 and 1 not in decimals:  # It ends in its decimal mark.
        return True
    if own < min(decimals) and (not own or len(set(decimals)) == 1):
        return True
    # Floats that are written in full vary in length, and any of them may be the shortest.
    return not own and len(numbers) >= _MIN_ROWS_FOR_LENGTH and len(last) < min(map(len, numbers))


def cut_number_note(place: str) -> Finding:
    message = (
        f"{place}: the file may be truncated. It ends with no line break, and its last "
        "value is shorter than those above it. Copy the file again, or if it is whole, end it with a line break."
    )
    return Finding(check=SKIPPED, feature="last line", severity="warning", message=message)
