"""Infers a column's feature: the first candidate that fits, with a comment on what the user should check."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.features.base import filled, is_text, matches
from tfr_ops.features.numbers import NUMBER
from tfr_ops.features.text import to_string
from tfr_ops.features.times import SERIAL_DATE, YEAR_LAST
from tfr_ops.findings import quoted
from tfr_ops.inference.candidates import candidates
from tfr_ops.inference.guess import (
    CODE_NAME,
    MAX_BAD_FRACTION,
    QUICK_SAMPLE_SIZE,
    Guess,
    SampledColumn,
    Settings,
    try_cast,
)

_MAX_CLASSES = 1000
_LABEL = re.compile(r"(.*[ _./-])?(labels?|class|target|species)([ _]?name)?|y|category", re.IGNORECASE)
_DATE_WORDS = {"date", "datum", "fecha", "datetime", "timestamp", "dt", "day", "dob", "birthday", "created", "updated"}
_AMOUNT = re.compile(r"[-+]?[$€£¥₹]? ?-?(0|[1-9][\d,]*)([.,]\d+)? ?([$€£¥₹%]|[kcm]?[gm]|°[CF])?")
_SENTINELS = [10**digits - 1 for digits in range(3, 8)]


def words_of(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def infer_feature(column: SampledColumn, *, complete: bool) -> Guess:
    if column.values.null_count == len(column.values):
        return Guess({"type": "string", "optional": True}, "No record has a value, so the type is a guess.")
    for guess in candidates(column):
        max_bad = 0 if guess.settings["type"] == "string" else int(MAX_BAD_FRACTION * len(column.values))
        promising = try_cast(column, guess.settings, column.values[:QUICK_SAMPLE_SIZE], QUICK_SAMPLE_SIZE // 10)
        if tried := promising and try_cast(column, guess.settings, column.values, max_bad):
            array, faults = tried
            settings, comment = _labelled(column, guess.settings, array, complete), guess.comment
            if array.null_count > len(faults):
                settings["optional"] = True
            if sentinel := _sentinel(array):
                comment = f"{sentinel} is far from all other values. If it means missing, list it under source.missing."
            if serial := _has_serial_dates(column, array):
                comment = "If these are a spreadsheet's dates, such as 45322, write {type: timestamp, format: excel}."
            if numeric := not comment and settings["type"] == "string" and _mostly_numbers(column, array):
                comment = numeric
            if faults:
                comment = f"{len(faults):,} of {len(array):,} will be bad records: {faults[0]}"
            return Guess(settings, comment, guess.needs_review or bool(faults or sentinel or serial or numeric))
    return Guess({}, f"No feature type can store its type, {column.values.type}.", needs_review=True)


def _sentinel(array: pa.Array) -> int | None:
    """A number like -999 that may stand for a missing value."""
    if not (pa.types.is_integer(array.type) or pa.types.is_floating(array.type)):
        return None
    numbers = filled(array.drop_null()).astype(np.float64)
    suspect = np.isin(np.abs(numbers), _SENTINELS)
    others = numbers[~suspect & np.isfinite(numbers)]
    for value in np.unique(numbers[suspect]) if len(others) >= 30 else ():
        if value < 0 <= others.min() or abs(value) > 5 * np.abs(others).max():
            return int(value)
    return None


def _has_serial_dates(column: SampledColumn, array: pa.Array) -> bool:
    """Whether a column that is named like a date holds numbers like 45322, perhaps among dates."""
    words = words_of(column.name)
    if pa.types.is_nested(array.type) or not (_DATE_WORDS.intersection(words) or words[-1:] in (["at"], ["on"])):
        return False
    text = to_string(array.drop_null()[:QUICK_SAMPLE_SIZE])[0]
    serial = matches(text, SERIAL_DATE)
    return bool(serial.any() and (serial | matches(text, rf"\d{{4}}-\d\d-\d\d.*|{YEAR_LAST}")).mean() > 0.95)


def _mostly_numbers(column: SampledColumn, array: pa.Array) -> str:
    """A comment on text that is probably meant as numbers: with a few other cells, with a unit, or in wide digits."""
    if not is_text(array.type) or CODE_NAME.fullmatch(column.name):
        return ""
    cells = [cell.strip() for cell in array.drop_null()[:QUICK_SAMPLE_SIZE].to_pylist()]
    others = [cell for cell in cells if not re.fullmatch(NUMBER, cell, re.ASCII)]
    amounts = sum(bool(_AMOUNT.fullmatch(unicodedata.normalize("NFKC", cell))) for cell in cells)
    if not others or amounts < 0.8 * len(cells):
        return ""
    return (
        f"Most values look like numbers, but {quoted(others[0])} is none. For a number, change the type, and "
        "list such a value under source.missing or clean it with `derive`."
    )


def is_label(name: str) -> bool:
    return bool(_LABEL.fullmatch(name))


def _labelled(column: SampledColumn, settings: Settings, array: pa.Array, complete: bool) -> Settings:
    if settings["type"] != "string" or "format" in settings or not is_label(column.name):
        return dict(settings)
    values = array.flatten() if "shape" in settings else array.drop_null()
    names = sorted(pc.unique(values).to_pylist())
    plain_names = all(name == name.strip() and 0 < len(name) <= 100 and "${" not in name for name in names)
    if not plain_names or not 0 < len(names) <= min(_MAX_CLASSES, max(20, len(values) // 2)):
        return dict(settings)
    return settings | {"type": "class_label"} | ({"names": names} if complete else {})
