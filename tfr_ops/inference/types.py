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
from tfr_ops.inference.evidence import is_label, words_of
from tfr_ops.readers.drafting.guess import (
    CODE_NAME,
    MAX_BAD_FRACTION,
    QUICK_SAMPLE_SIZE,
    Guess,
    SampledColumn,
    Settings,
    try_cast,
)

_MAX_CLASSES = 1000
_FEW_CLASSES = 20  # This many need not repeat to be classes.
_LONGEST_CLASS = 100
_MAX_BAD_AT_FIRST = QUICK_SAMPLE_SIZE // 10
_MIN_ORDINARY_VALUES = 30  # With fewer, any value may seem far from the others.
_SENTINEL_FACTOR = 5
_NEARLY_ALL = 0.95
_MOST = 0.8
_DATE_WORDS = {"date", "datum", "fecha", "datetime", "timestamp", "dt", "day", "dob", "birthday", "created", "updated"}
_AMOUNT = re.compile(r"[-+]?[$€£¥₹]? ?-?(0|[1-9][\d,]*)([.,]\d+)? ?([$€£¥₹%]|[kcm]?[gm]|°[CF])?")
_SENTINELS = [10**digits - 1 for digits in range(3, 8)]


def infer_feature(column: SampledColumn, *, complete: bool) -> Guess:
    if column.values.null_count == len(column.values):
        return Guess({"type": "string", "optional": True}, "No record has a value, so the type is a guess.")
    for guess in candidates(column):
        # Other words among yes and no are answers too, and no bad records.
        max_bad = 0 if guess.settings["type"] in ("string", "bool") else int(MAX_BAD_FRACTION * len(column.values))
        is_promising = try_cast(column, guess.settings, column.values[:QUICK_SAMPLE_SIZE], _MAX_BAD_AT_FIRST)
        tried = try_cast(column, guess.settings, column.values, max_bad) if is_promising else None
        if tried:
            array, faults = tried
            settings = _labelled(column, guess.settings, array, complete)
            if array.null_count > len(faults):
                settings["optional"] = True
            doubt = _doubt(column, guess._replace(settings=settings), array, faults)
            return Guess(settings, doubt or guess.comment, guess.needs_review or bool(doubt))
    return Guess({}, f"No feature type can store its type, {column.values.type}.", needs_review=True)


def _doubt(column: SampledColumn, guess: Guess, array: pa.Array, faults: list[str]) -> str:
    """The most important thing for the user to check about a type that fits, if there is one."""
    if faults:
        return f"{len(faults):,} of {len(array):,} will be bad records: {faults[0]}"
    if _has_serial_dates(column, array):
        return "If these are a spreadsheet's dates, such as 45322, write {type: timestamp, format: excel}."
    if sentinel := _sentinel(array):
        return f"{sentinel} is far from all other values. If it means missing, list it under source.missing."
    if guess.settings["type"] == "string" and not guess.comment:
        return _mostly_numbers(column, array)
    return ""


def _sentinel(array: pa.Array) -> int | None:
    """A number like -999 that may stand for a missing value."""
    if not (pa.types.is_integer(array.type) or pa.types.is_floating(array.type)):
        return None
    numbers = filled(array.drop_null()).astype(np.float64)
    suspect = np.isin(np.abs(numbers), _SENTINELS)
    others = numbers[~suspect & np.isfinite(numbers)]
    if len(others) < _MIN_ORDINARY_VALUES:
        return None
    for value in np.unique(numbers[suspect]):
        is_only_negative = value < 0 and others.min() >= 0
        if is_only_negative or abs(value) > _SENTINEL_FACTOR * np.abs(others).max():
            return int(value)
    return None


def _has_serial_dates(column: SampledColumn, array: pa.Array) -> bool:
    """Whether a column that is named like a date holds numbers like 45322, perhaps among dates."""
    words = words_of(column.name)
    if pa.types.is_nested(array.type) or not (_DATE_WORDS.intersection(words) or words[-1:] in (["at"], ["on"])):
        return False
    text = to_string(array.drop_null()[:QUICK_SAMPLE_SIZE])[0]
    serial = matches(text, SERIAL_DATE)
    return bool(serial.any() and (serial | matches(text, rf"\d{{4}}-\d\d-\d\d.*|{YEAR_LAST}")).mean() > _NEARLY_ALL)


def _mostly_numbers(column: SampledColumn, array: pa.Array) -> str:
    """A comment on text that is probably meant as numbers: with a few other cells, with a unit, or in wide digits."""
    if not is_text(array.type) or CODE_NAME.fullmatch(column.name):
        return ""
    cells = [cell.strip() for cell in array.drop_null()[:QUICK_SAMPLE_SIZE].to_pylist()]
    others = [cell for cell in cells if not re.fullmatch(NUMBER, cell, re.ASCII)]
    amounts = sum(bool(_AMOUNT.fullmatch(unicodedata.normalize("NFKC", cell))) for cell in cells)
    if not others or amounts < _MOST * len(cells):
        return ""
    return (
        f"Most values look like numbers, but {quoted(others[0])} is none. For a number, change the type, and "
        "list such a value under source.missing or clean it with `derive`."
    )


def _labelled(column: SampledColumn, settings: Settings, array: pa.Array, complete: bool) -> Settings:
    if settings["type"] != "string" or "format" in settings or not is_label(column.name):
        return dict(settings)
    values = array.flatten() if "shape" in settings else array.drop_null()
    names = sorted(pc.unique(values).to_pylist())
    plain_names = all(name == name.strip() and 0 < len(name) <= _LONGEST_CLASS and "${" not in name for name in names)
    if not plain_names or not 0 < len(names) <= min(_MAX_CLASSES, max(_FEW_CLASSES, len(values) // 2)):
        return dict(settings)
    label = settings | {"type": "class_label"}
    return label | {"names": names} if complete else label
