"""A batch of records as the transforms see it: an Arrow table, with some columns besides the features."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.features.cast import Fault, cast_column
from tfr_ops.records.arrays import from_numpy, is_valid, list_array, offsets_of, to_numpy, whole
from tfr_ops.records.codec import element_type
from tfr_ops.records.hashing import hash_rows, mix
from tfr_ops.spec import Feature

# A table has these columns in addition to its features. Every transform must preserve them.
ID = "__id"
"""uint64: a hash of the record's source-relative file and position."""
ORDER = "__order"
"""uint64: increases in the order of the source."""
SOURCES = "__sources"
"""A list of uint64: the ORDER of each record that went into this one. It is present only after a step that merges."""
SPLIT = "__split"
"""string: the record's split. It is "train" unless the source or the spec's splits assign another."""
DRAW = "__draw"
"""uint64: a hash of the record's values, for `splits` and `sample`. It is present only if they need it."""
RECORD_BITS = np.uint64(2**64 - 2**16)
"""The bits of a DRAW that all copies of a record share, where a transform `expands` it."""
SPREAD = 2**16 - 1
"""The records of one key may be spread over these bits of a sort key, so that a common key cannot overfill a unit."""
FRAME = "__frame"
"""The encoded record. The column is present only while no transform `rewrites` records."""


class BadRecord(NamedTuple):
    """A record for the quarantine, identified by its value in the ORDER column."""

    order: int
    feature: str | None
    reason: str
    message: str


def as_batch(table: pa.Table) -> pa.Table:
    """Give the internal columns to records that no conversion has read. Their ORDER is their row."""
    rows = np.arange(len(table), dtype=np.uint64)
    table = table.append_column(ID, from_numpy(mix(rows))).append_column(ORDER, from_numpy(rows))
    if SPLIT in table.column_names:
        return table
    return table.append_column(SPLIT, pa.repeat("train", len(table)))


def origins_of(after: pa.Table, before: pa.Table) -> pa.ChunkedArray:
    """For each record after a step, its row before. One that was added has a new ID, and its original's ORDER."""
    return pc.coalesce(*(pc.index_in(after[column], whole(before[column])) for column in (ID, ORDER)))


def key_hashes(table: pa.Table, names: Iterable[str]) -> np.ndarray:
    """Hash these features of each record. If `names` is empty, return its DRAW, or else its ID."""
    if ordered := sorted(set(names)):
        return hash_rows(table[name] for name in ordered)
    return to_numpy(table[DRAW if DRAW in table.column_names else ID])


def without_spread(hashes: np.ndarray) -> np.ndarray:
    return hashes & ~np.uint64(SPREAD)


def spread_keys(hashes: np.ndarray, table: pa.Table) -> np.ndarray:
    """Sort keys under which the records with one hash lie together, but may be cut anywhere."""
    return without_spread(hashes) | (to_numpy(table[ID]) & np.uint64(SPREAD))


def copy_numbers(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    """For each value, how many equal ones come before it in `order`, which must sort the values."""
    ordered = values[order]
    numbers = np.empty(len(values), np.int64)
    numbers[order] = np.arange(len(values)) - np.searchsorted(ordered, ordered)
    return numbers


def recast(values: pa.Array | pa.ChunkedArray, feature: Feature) -> tuple[pa.Array, np.ndarray]:
    """Return converted values as those of another feature, and a mask of those that do not fit it and are now null."""
    cast, faults = cast_column(values, feature.changed(optional=True, format=None))
    unfit = np.zeros(len(values), bool)
    unfit[[fault.row for fault in faults]] = True
    return cast, unfit


def internal_columns(table: pa.Table) -> pa.Table:
    """Return the columns that go with a record through all steps."""
    return table.select([name for name in (ID, ORDER, SOURCES, SPLIT, DRAW) if name in table.column_names])


def with_column(table: pa.Table, name: str, values: pa.Array | pa.ChunkedArray) -> pa.Table:
    """Return the table with a column replaced or appended.

    Args:
        table: A batch of records.
        name: The column's name.
        values: One for each record.
    """
    index = table.schema.get_field_index(name)
    return table.append_column(name, values) if index < 0 else table.set_column(index, name, values)


def elements_of(table: pa.Table, name: str, feature: Feature) -> pa.Array:
    """Return the feature's values, or the elements of all its lists if it has a shape."""
    return whole(table[name]).flatten() if feature.shape else whole(table[name])


def with_elements(table: pa.Table, name: str, feature: Feature, change: Callable[[pa.Array], pa.Array]) -> pa.Table:
    """Return the table with each value of the feature changed, or with each element if it has a shape."""
    column = whole(table[name])
    if not feature.shape:
        return with_column(table, name, change(column))
    offsets = offsets_of(to_numpy(column.value_lengths().fill_null(0)))
    return with_column(table, name, list_array(change(column.flatten()), offsets, is_valid(column)))


def changed_default(old: Feature, change: Callable[[pa.Array], pa.Array]) -> Any:
    """Transform a feature's default like its values, so that it keeps its meaning."""
    if old.default is None:
        return None
    stored = old.fill_value()
    values = pa.array(stored if isinstance(stored, list) else [stored]).cast(element_type(old), safe=False)
    changed = change(values).to_pylist()
    return changed if isinstance(stored, list) else changed[0]


def quarantine_rows(table: pa.Table, feature: str | None, faults: list[Fault], bad: list[BadRecord]) -> pa.Table:
    """Add the rows that have faults to `bad`, and return the table without them."""
    if not faults:
        return table
    keep = np.ones(len(table), bool)
    for row, reason, message in faults:
        if keep[row]:
            keep[row] = False
            bad.append(BadRecord(table[ORDER][row].as_py(), feature, reason, message))
    return table.filter(from_numpy(keep))
