"""The forms in which raw records are given (dicts, a DataFrame or a table), as columns."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfr_ops.errors import UsageError
from tfr_ops.readers.columns import first_value
from tfr_ops.readers.python_rows import as_text
from tfr_ops.spec import Feature


class GivenColumns(NamedTuple):
    names: tuple[str, ...]
    column: Callable[[str, Feature], pa.Array]
    """Makes one column for a feature."""
    records: int
    nested: Callable[[str], list[Any] | pa.Array | pa.ChunkedArray]
    """One column as it was given."""
    take: Callable[[list[int]], "GivenColumns"] | None = None
    """Selects records by their numbers. None for a table, whose columns each have one type."""
    objects: tuple[str, ...] = ()
    """The columns of Python objects, which may be of several types."""
    dicts: Sequence[Mapping[Any, Any]] = ()
    """The records, if they were given as dicts, whose keys may differ."""


def given_columns(rows: Any) -> GivenColumns:
    if isinstance(rows, pa.Table | pa.RecordBatch):
        return GivenColumns(
            tuple(rows.schema.names),
            lambda name, _: first_value(pa.table({name: rows[name]}), [name]),
            len(rows),
            rows.column,
        )
    if hasattr(rows, "iloc") and hasattr(rows, "columns"):
        return _from_frame(rows)
    if hasattr(rows, "to_arrow"):
        return given_columns(rows.to_arrow())
    rows = [rows] if isinstance(rows, Mapping) else list(rows)
    if not all(isinstance(row, Mapping) for row in rows):
        raise UsageError("`rows` must be a dict, a list of dicts, a DataFrame or an Arrow table.")
    keys = {str(key): key for row in rows for key in row}

    def values(name: str) -> list[Any]:
        return [row.get(keys[name]) for row in rows]

    return GivenColumns(
        tuple(keys),
        lambda name, feature: _from_values(values(name), feature),
        len(rows),
        values,
        take=lambda numbers: given_columns([rows[number] for number in numbers]),
        objects=tuple(keys),
        dicts=rows,
    )


def _from_frame(frame: Any) -> GivenColumns:
    """As pandas would save it: a named index is a column, and each name is text."""
    names = list(frame.index.names)
    if levels := [name for name in names if name is not None and name not in frame.columns and names.count(name) == 1]:
        frame = frame.reset_index(levels)
    keys = {str(key): key for key in frame.columns}
    return GivenColumns(
        tuple(keys),
        lambda name, feature: _from_series(frame[keys[name]], feature),
        len(frame),
        lambda name: _objects(frame[keys[name]]),
        take=lambda numbers: _from_frame(frame.iloc[numbers]),
        objects=tuple(str(key) for key, dtype in frame.dtypes.items() if dtype == np.dtype(object)),
    )


def _objects(series: Any) -> list[Any]:
    """The values of a column, with None for a missing one, which pandas writes as NaN."""
    return [None if is_missing else value for value, is_missing in zip(series, series.isna(), strict=True)]


def _from_series(series: Any, feature: Feature) -> pa.Array:
    if series.dtype == object:
        return _from_values(_objects(series), feature)
    return first_value(pa.table({"": pa.array(series, from_pandas=True)}), [""])


def _from_values(values: Sequence[Any], feature: Feature) -> pa.Array:
    if feature.format == "json":  # Arrow would give each object the keys of all.
        return pa.array([_as_cell(_plain_value(value), feature) for value in values], pa.string())
    if feature.shape or feature.is_media or feature.file:
        values = [_plain_value(value) for value in values]
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, TypeError):  # Of several types, so each is read as a source's text is.
        return pa.array([_as_cell(value, feature) for value in values], pa.string())


def _as_cell(value: Any, feature: Feature) -> str | bytes | None:
    if value is None or isinstance(value, str | bytes):
        return value
    if isinstance(value, float | np.floating | Decimal) and feature.is_numeric and math.isfinite(value):
        if value == int(value):
            return str(int(value))
        is_negative, digits, exponent = Decimal(str(value)).as_tuple()
        sign = "-" if is_negative else ""
        return f"{sign}{''.join(map(str, digits))}e{exponent}"  # With no mark, it reads alike in any notation.
    return as_text(value)


def _plain_value(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return Path(value).read_bytes()
    if isinstance(value, list) and any(isinstance(item, os.PathLike) for item in value[:1]):
        return list(map(_plain_value, value))
    return value.tolist() if isinstance(value, np.ndarray) else value
