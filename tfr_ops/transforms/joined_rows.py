"""What each key was joined with. A build keeps that, so that a later one knows what has changed in the side since.

The table has a row for each key that was looked up. It holds the key, and any feature that the spec goes on to drop or
replace, only as a hash.
"""

from collections.abc import Mapping, Set
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.records.arrays import from_numpy, is_valid, to_numpy, whole
from tfr_ops.records.hashing import hash_column
from tfr_ops.spec import Features
from tfr_ops.transforms.batches import recast

KEY_HASH = "__key_hash"
MATCHED = "__matched"
_HASH_OF = "__hash_of_"


class RowChanges(NamedTuple):
    rows: pa.Table
    """The rows, with the earlier values wherever there are any."""
    changed: np.ndarray
    """For each row, whether the side now gives other values than it did."""
    lost: np.ndarray
    """For each row, whether a value has changed and the earlier one cannot be had."""


def to_store(rows: pa.Table, hidden: Set[str]) -> pa.Table:
    """One row for each key, with the `hidden` features hashed. `rows` has KEY_HASH, MATCHED and the joined features."""
    _, firsts = np.unique(to_numpy(rows[KEY_HASH]), return_index=True)
    distinct = rows.take(from_numpy(firsts))
    columns = {name: distinct[name] for name in distinct.column_names if name not in hidden}
    hashes = {
        _HASH_OF + name: from_numpy(hash_column(distinct[name])) for name in sorted(hidden & {*rows.column_names})
    }
    return pa.table(columns | hashes)


def renamed(stored: pa.Table, names: Mapping[str, str]) -> pa.Table:
    """The rows with just these features, under their names of today. `names` gives those they were stored under."""
    columns = {name: stored[name] for name in (KEY_HASH, MATCHED)}
    for name, earlier in names.items():
        prefix = "" if earlier in stored.column_names else _HASH_OF
        columns[prefix + name] = stored[prefix + earlier]
    return pa.table(columns)


def compare(rows: pa.Table, earlier: pa.Table, features: Features) -> RowChanges:
    """Compare the rows with the earlier build's. Keys and features that it did not look up take the side as it is."""
    places = pc.index_in(rows[KEY_HASH], whole(earlier[KEY_HASH]))
    before = earlier.take(places)
    is_known = is_valid(whole(places))
    changed = np.zeros(len(rows), bool)
    lost = np.zeros(len(rows), bool)
    columns = {name: whole(rows[name]) for name in rows.column_names}
    columns[MATCHED] = _chosen(is_known, whole(before[MATCHED]), columns[MATCHED])
    for name, feature in features.items():
        if name in before.column_names:
            values, unfit = recast(before[name], feature)  # The spec may have changed it since.
            differs = is_known & (hash_column(values) != hash_column(_as_precise_as(before[name].type, columns[name])))
            changed |= differs
            lost |= unfit
            columns[name] = _chosen(differs & ~unfit, values, columns[name])
        elif _HASH_OF + name in before.column_names:
            lost |= is_known & (to_numpy(before[_HASH_OF + name].fill_null(0)) != hash_column(columns[name]))
    return RowChanges(pa.table(columns), changed | lost, lost)


def _as_precise_as(earlier: pa.DataType, values: pa.Array) -> pa.Array:
    """The values at the earlier precision, since more digits of the same number are no change."""
    return values.cast(earlier) if (earlier, values.type) == (pa.float32(), pa.float64()) else values


def _chosen(takes_first: np.ndarray, first: pa.Array, second: pa.Array) -> pa.Array:
    rows = np.arange(len(first))
    return pa.concat_arrays([first, second]).take(from_numpy(np.where(takes_first, rows, rows + len(first))))
