"""How a source writes numbers and dates. All its files together may show what one partition does not."""

import re
from collections import Counter
from contextlib import suppress
from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.features.base import tidied
from tfr_ops.features.times import YEAR_LAST
from tfr_ops.readers.csv.inference import shared_dialect
from tfr_ops.readers.drafting.sample import SourceSample, spread
from tfr_ops.readers.notation import (
    COMMA,
    DAY_FIRST,
    MONTH_FIRST,
    POINT,
    UNKNOWN,
    Marks,
    Notation,
    Votes,
    is_number_text,
    respell,
    thousands_marks,
)
from tfr_ops.records.arrays import to_numpy
from tfr_ops.spec import Feature

_IN_A_PATH = re.compile(r"(?<!\d)((?:19|20)\d\d)(?:[-_]?|/(?:\w+=)?)(\d\d)(?:[-_]?|/(?:\w+=)?)(\d\d)(?!\d)")
_VALUES_SAMPLED = 500
_MAX_DAYS_APART = 1  # A file often holds the day before the one that it is named for.
_MIN_SHARE_MATCHING = 0.95
_NUMBER = Feature(type="float64")
_DATE = Feature(type="timestamp")


class FoundNotation(NamedTuple):
    notation: Notation
    options: dict[str, str]
    """`decimal` and `thousands` for the spec, where the numbers show them and the files agree."""
    notes: list[str]


def find_notation(sample: SourceSample) -> FoundNotation:
    """Where files differ, the sample is rewritten with decimal points, and with the year first in dates."""
    notes = _respell_dates_by_file(sample)
    texts = sample.texts
    numbers = {name: text for name, text in texts.items() if is_number_text(tidied(text[:5000], "nan").drop_null())}
    votes = Votes(sample.marks)
    votes.add([(pa.chunked_array([values]), _NUMBER) for values in numbers.values()])
    votes.add([(pa.chunked_array([values]), _DATE) for values in texts.values()])
    notation = votes.notation()
    if notes:
        notation = notation._replace(order=UNKNOWN)
    elif notation.order == UNKNOWN and sample.files is not None:
        notation = notation._replace(order=_order_by_paths(list(texts.values()), sample.files))
    if sample.marks is None:
        return FoundNotation(notation, {}, notes)
    commas = any(pc.any(pc.match_substring(values, ",")).as_py() for values in numbers.values())
    if commas and (note := _respell_numbers_by_file(sample, numbers)):
        return FoundNotation(notation._replace(decimal=POINT), {}, [*notes, note])
    decimal = {POINT: ".", COMMA: ","}.get(int(notation.decimal))
    # A point in a file with commas says nothing about 1.234 in a file with semicolons.
    if decimal is None or not (commas or sample.marks.decimal == UNKNOWN or "delimiter" in shared_dialect(sample)):
        return FoundNotation(notation, {}, notes)
    marks = {mark for values in numbers.values() for mark in thousands_marks(values, decimal)}
    thousands = {"thousands": "".join(marks)} if len(marks) < 2 else {}
    return FoundNotation(notation, {"decimal": decimal, **thousands}, notes)


def _respell_dates_by_file(sample: SourceSample) -> list[str]:
    """A note, if some files have the day first and others the month."""
    texts = sample.texts
    encoded = pc.dictionary_encode(sample.files)
    if len(encoded.dictionary) < 2:
        return []
    files = to_numpy(encoded.indices)
    votes = Votes(None, len(encoded.dictionary))
    votes.add([(pa.chunked_array([values]), _DATE) for values in texts.values()], files)
    _, orders = votes.outcome()
    if not {DAY_FIRST, MONTH_FIRST} <= set(orders.tolist()):
        return []
    for name, values in texts.items():
        sample.columns[name], _ = respell(values, _DATE, Notation(UNKNOWN, orders[files]), None)
    day, month = (encoded.dictionary[int(np.argmax(orders == order))].as_py() for order in (DAY_FIRST, MONTH_FIRST))
    return [f"{day} has the day first and {month} the month. The spec has no `format`, so each file's is detected."]


def _respell_numbers_by_file(sample: SourceSample, numbers: dict[str, pa.Array]) -> str | None:
    """A note, if some files have decimal points and others decimal commas."""
    encoded = pc.dictionary_encode(sample.files)
    files = to_numpy(encoded.indices)
    votes = Votes(Marks(UNKNOWN), len(encoded.dictionary))
    votes.add([(pa.chunked_array([values]), _NUMBER) for values in numbers.values()], files)
    decimals, _ = votes.outcome()
    if not {POINT, COMMA} <= set(decimals.tolist()):
        return None
    for name, values in numbers.items():
        bare, _ = respell(values, _NUMBER, Notation(decimals[files], UNKNOWN), Marks(UNKNOWN))
        sample.columns[name] = pc.coalesce(bare, values)
    point, comma = (encoded.dictionary[int(np.argmax(decimals == mark))].as_py() for mark in (POINT, COMMA))
    return f"{point} has decimal points and {comma} has decimal commas. Each file's mark is detected when it is read."


def _order_by_paths(columns: list[pa.Array], files: pa.Array) -> int:
    """The order under which nearly all dates of some column match the dates in their files' paths."""
    rows = spread(range(len(files)), _VALUES_SAMPLED)
    days = [_IN_A_PATH.search(files[row].as_py()) for row in rows]
    fitting = set()
    for values in columns:
        votes = Counter[int]()
        dates = 0
        for row, day in zip(rows, days, strict=True):
            if day and (value := re.fullmatch(YEAR_LAST, (values[row].as_py() or "").strip())):
                first, second, year = map(int, value.groups()[:3])
                dates += 1
                for order, fields in ((DAY_FIRST, (year, second, first)), (MONTH_FIRST, (year, first, second))):
                    with suppress(ValueError):
                        votes[order] += abs(date(*fields) - date(*map(int, day.groups()))).days <= _MAX_DAYS_APART
        fitting |= {order for order in (DAY_FIRST, MONTH_FIRST) if votes[order] > _MIN_SHARE_MATCHING * dates}
    return fitting.pop() if len(fitting) == 1 else UNKNOWN
