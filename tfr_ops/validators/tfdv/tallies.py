"""What a team's schema may ask, and no profile keeps: the number of distinct values, and whether lengths agree."""

from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.document import Document
from tfr_ops.records.arrays import is_valid, to_numpy, whole
from tfr_ops.records.hashing import hash_rows
from tfr_ops.validators.tfdv.protos import is_in_use

_HASHES_KEPT = 2**14
"""Fewer distinct values are counted exactly, and more to about 1%, as by TFDV's own sketch."""
_ALL_HASHES = 2**64


def groups_of(schema: Any) -> dict[str, list[str]]:
    """Each sparse or weighted feature, with the features that must have as many values as each other in a record."""
    groups = {}
    for sparse in filter(is_in_use, schema.sparse_feature):
        groups[sparse.name] = [*(index.name for index in sparse.index_feature), sparse.value_feature.name]
    for weighted in filter(is_in_use, schema.weighted_feature):
        groups[weighted.name] = [
            name for path in (weighted.feature, weighted.weight_feature) for name in path.step[-1:]
        ]
    return groups


class Tallies(Document):
    lowest_hashes: dict[str, list[int]] = {}
    """Of the values of each feature that has `unique_constraints`."""
    unequal: dict[str, int] = {}
    """For each of `groups_of`, the number of records in which its features differ in length."""

    @classmethod
    def of(cls, table: pa.Table, schema: Any) -> Self:
        names = table.column_names
        counted = [it.name for it in schema.feature if it.HasField("unique_constraints") and it.name in names]
        unequal = {}
        for group, members in groups_of(schema).items():
            lengths = np.array([_lengths(whole(table[name])) for name in members if name in names])
            unequal[group] = int((lengths != lengths[:1]).any(axis=0).sum())
        return cls(lowest_hashes={name: _lowest_hashes(whole(table[name])) for name in counted}, unequal=unequal)

    def __add__(self, other: "Tallies") -> "Tallies":
        hashes = dict(self.lowest_hashes)
        for name, more in other.lowest_hashes.items():
            hashes[name] = sorted({*hashes.get(name, ()), *more})[:_HASHES_KEPT]
        unequal = self.unequal | {name: self.unequal.get(name, 0) + count for name, count in other.unequal.items()}
        return Tallies(lowest_hashes=hashes, unequal=unequal)

    def distinct(self) -> dict[str, int]:
        return {name: _count_distinct(hashes) for name, hashes in self.lowest_hashes.items()}


def _count_distinct(lowest: list[int]) -> int:
    if len(lowest) < _HASHES_KEPT:
        return len(lowest)
    return max(_HASHES_KEPT, (_HASHES_KEPT - 1) * _ALL_HASHES // lowest[-1])


def present_values(column: pa.Array) -> pa.Array:
    """Its values, or those of its lists, without the missing ones."""
    return (column.flatten() if pa.types.is_list(column.type) else column).drop_null()


def _lowest_hashes(column: pa.Array) -> list[int]:
    values = present_values(column)
    return np.unique(hash_rows([values]))[:_HASHES_KEPT].tolist() if len(values) else []


def _lengths(column: pa.Array) -> np.ndarray:
    if pa.types.is_list(column.type):
        return to_numpy(pc.list_value_length(column).fill_null(0))
    return is_valid(column).astype(np.int32)
