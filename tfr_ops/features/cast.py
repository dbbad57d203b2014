"""Source values to the declared type of a feature. A value that cannot be stored exactly is a fault.

Floats are the exception: a float feature holds the nearest value that it can.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.features.base import (
    Cast,
    Problem,
    choose,
    filled,
    is_binary,
    is_list,
    is_text,
    matches,
    only,
    plain,
    problem,
    tidied,
)
from tfr_ops.features.lists import NOT_A_LIST, VALID, WRONG_SHAPE, FlatLists, flatten, split_cells
from tfr_ops.features.numbers import NUMBER, to_float, to_integer
from tfr_ops.features.tensors import from_bytes
from tfr_ops.features.text import to_bool, to_bytes, to_class, to_json, to_python, to_string
from tfr_ops.features.times import to_timestamp
from tfr_ops.findings import quoted
from tfr_ops.records.arrays import from_numpy, is_valid, joined, list_array, offsets_of, whole
from tfr_ops.records.codec import arrow_type, element_type
from tfr_ops.spec import Feature

_NUMERIC_TYPES = ("int64", "float32", "float64", "tensor", "bool")
_MISSING = "the value is missing. If that may happen, declare the feature `optional: true`."


class Fault(NamedTuple):
    row: int
    reason: str
    """The reason contains no values, so that faults can be counted by it."""
    message: str


def cast_column(column: pa.Array | pa.ChunkedArray, feature: Feature) -> tuple[pa.Array, list[Fault]]:
    """Return the column in the feature's Arrow type, with null for invalid values, and at most one fault per row."""
    values = plain(whole(column))
    faults: list[Fault]
    if values.null_count == len(values):
        array = pa.nulls(len(values), arrow_type(feature))
        faults = []
    elif feature.shape:
        array, faults = _cast_lists(values, feature)
    else:
        array, faults = _cast_scalars(to_json(values) if feature.format == "json" else values, feature)
    if not feature.optional and array.null_count > len(faults):
        faults += faults_where(~is_valid(array), "missing", _MISSING)
    return array, first_of_each_row(faults)


def faults_where(flags: np.ndarray, reason: str, message: str) -> list[Fault]:
    return [Fault(row, reason, message) for row in np.flatnonzero(flags).tolist()]


def first_of_each_row(faults: list[Fault]) -> list[Fault]:
    first_by_row = {fault.row: fault for fault in reversed(faults)}
    return sorted(first_by_row.values())


def describe(values: pa.Array, problems: Iterable[Problem], rows: np.ndarray | None = None) -> list[Fault]:
    """Turn problems into faults that quote the values. If those are elements of lists, `rows` gives each one's row."""
    faults = []
    for positions, reason, fix in problems:
        bad_rows = positions
        if rows is not None:
            bad_rows, first_in_row = np.unique(rows[positions], return_index=True)
            positions = positions[first_in_row]
        bad_values = to_python(values.take(from_numpy(positions)))
        for row, value in zip(bad_rows.tolist(), bad_values, strict=True):
            faults.append(Fault(row, reason, f"{quoted(value)} is {reason}. {fix}".rstrip()))
    return first_of_each_row(faults)


def _cast_scalars(values: pa.Array, feature: Feature) -> tuple[pa.Array, list[Fault]]:
    faults = []
    if is_list(values.type):  # An Example holds a scalar as a list of one.
        elements, counts, _ = flatten(values, ())
        faults = describe(values, problem(counts > 1, "a list", "Give the feature a `shape`, such as [null]."))
        values = elements.take(from_numpy(offsets_of(counts)[:-1], counts == 1))
    array, problems = _cast_elements(values, feature)
    return array, faults + describe(values, problems)


def _cast_lists(values: pa.Array, feature: Feature) -> tuple[pa.Array, list[Fault]]:
    flat, present = _elements_of(values, feature)
    shape_errors: dict[int, str] = {}
    if feature.dtype is not None and is_binary(flat.elements.type):
        present = present & (flat.counts > 0)
        flat, shape_errors = from_bytes(flat, feature)
    elements, counts, states = flat
    if not feature.variable:
        present = present & ((counts > 0) | (states != VALID))
    wrong_count = counts % feature.size > 0 if feature.variable else counts != feature.size
    wrong_size = (states == WRONG_SHAPE) | wrong_count
    shape = feature.describe_shape()
    problems = problem(present & (states == NOT_A_LIST), "not a list", 'Write it like [1, 2] or ["a", "b"].')
    problems += problem(present & wrong_size, f"not of the shape {shape}")
    array, element_problems = _cast_elements(elements, feature)
    faults = [Fault(row, f"not of the shape {shape}", message) for row, message in shape_errors.items()]
    faults += describe(values, problems)
    if array.null_count:
        rows = np.repeat(np.arange(len(values)), counts)
        has_null = np.zeros(len(values), bool)
        has_null[rows[~is_valid(array)]] = True
        faults += describe(elements, element_problems, rows)
        faults += describe(values, problem(has_null, "a list with a missing element"))
    faults = first_of_each_row(faults)
    valid = present.copy()
    valid[[fault.row for fault in faults]] = False
    if counts[~valid].any():
        array = array.filter(from_numpy(np.repeat(valid, counts)))
    return list_array(array, offsets_of(counts * valid), valid), faults


def _elements_of(values: pa.Array, feature: Feature) -> tuple[FlatLists, np.ndarray]:
    """Return the elements, and which rows have a value."""
    if is_text(values.type):
        text = tidied(values)
        flat = split_cells(text, feature.shape, numeric=feature.type in _NUMERIC_TYPES)
        elements, _ = to_string(flat.elements)  # As binary, the text would be read as a tensor's raw bytes.
        return flat._replace(elements=elements), is_valid(text)
    present = is_valid(values)
    if is_list(values.type):
        flat = flatten(values, feature.shape)
    else:
        flat = FlatLists(values.drop_null(), present.astype(np.int64), np.zeros(len(values), np.int8))
    return flat, present


def _cast_elements(values: pa.Array, feature: Feature) -> Cast:
    kind = feature.element
    if values.null_count == len(values):
        return pa.nulls(len(values), element_type(feature)), []
    match kind:
        case "string":
            return to_string(values)
        case "bytes" | "image" | "mask" | "audio":
            return to_bytes(values)
        case "bool":
            return to_bool(values)
        case "class_label":
            return to_class(values, feature.names, grow=feature.grow)
        case "timestamp":
            return to_timestamp(values, feature.format)
        case "float64" if is_binary(values.type):
            return _stored_floats(values)
        case "float16" | "float32" | "float64":
            return to_float(values, np.dtype(kind))
    return to_integer(values, np.dtype(kind))


def _stored_floats(values: pa.Array) -> Cast:
    """Read float64 values from bytes: the 8 raw ones that shards hold, or the digits that other writers store."""
    raw = (filled(pc.binary_length(values)) == 8) & ~matches(values, NUMBER)
    numbers = np.zeros(len(values))
    numbers[raw] = joined(values.filter(from_numpy(raw))).view("<f8")
    parsed, problems = to_float(only(values, ~raw), np.dtype(np.float64))
    return choose(raw, from_numpy(numbers), parsed), problems
