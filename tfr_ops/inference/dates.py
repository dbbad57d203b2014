"""Telling day from month by the dates in the files' paths, where no value tells."""

import re
from collections import Counter
from contextlib import suppress
from datetime import date

import pyarrow as pa

from tfr_ops.inference.sample import spread
from tfr_ops.readers.notation import DAY_FIRST, MONTH_FIRST, UNKNOWN
from tfr_ops.readers.values.times import YEAR_LAST

_IN_A_PATH = re.compile(r"(?<!\d)((?:19|20)\d\d)(?:[-_]?|/(?:\w+=)?)(\d\d)(?:[-_]?|/(?:\w+=)?)(\d\d)(?!\d)")
_TRIED = 500
_SLACK = 1  # Days. A file often holds the day before the one that it is named for.


def order_by_paths(columns: list[pa.Array], files: pa.Array) -> int:
    """The one reading under which nearly all of some column's dates are those of their files."""
    rows = spread(range(len(files)), _TRIED)
    days = [_IN_A_PATH.search(files[row].as_py()) for row in rows]
    found = set()
    for values in columns:
        votes = Counter[int]()
        for row, day in zip(rows, days, strict=True):
            if day and (value := re.fullmatch(YEAR_LAST, (values[row].as_py() or "").strip())):
                first, second, year = map(int, value.groups()[:3])
                votes[UNKNOWN] += 1
                for order, fields in ((DAY_FIRST, (year, second, first)), (MONTH_FIRST, (year, first, second))):
                    with suppress(ValueError):
                        votes[order] += abs(date(*fields) - date(*map(int, day.groups()))).days <= _SLACK
        found |= {order for order in (DAY_FIRST, MONTH_FIRST) if votes[order] > 0.95 * votes[UNKNOWN]}
    return found.pop() if len(found) == 1 else UNKNOWN
