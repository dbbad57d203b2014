"""How closely features go together, in a sample of records."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, Self, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.document import Document
from tfr_ops.records.arrays import is_valid, to_numpy

Kind = Literal["correlation", "agreement", "above"]

MAX_FEATURES = 32
_MIN_PAIRS = 12  # Fewer records with both features say nothing about their relation.
_MIN_OTHER_VALUES = 3  # A feature varies if this many records differ from its commonest value.
_MATRICES_KEPT = 256  # Those of a whole history, which each partition of a backfill is compared with.
_NO_VARIANCE = 1e-9  # What rounding leaves.


class Relations(Document):
    """Each kind is a matrix over `names`, row by row, in percent. None where too few records have both features."""

    names: list[str]
    correlation: list[int | None]
    """The correlation of the ranks. A string takes part if it has two values."""
    agreement: list[int | None]
    """How alike the column's feature is in records that share the row's feature: 0 by chance, 100 always the same."""
    above: list[int | None]
    """The share of records in which the row's feature is the greater, of those in which the two differ."""
    records: int

    @classmethod
    def of(cls, columns: Mapping[str, pa.Array]) -> Self | None:
        """The records must be in random order. Features that do not vary are left out."""
        ranked: dict[str, np.ndarray] = {}
        for name, column in columns.items():
            if len(ranked) < MAX_FEATURES and (ranks := _ranks(column)) is not None:
                ranked[name] = ranks
        if len(ranked) < 2:
            return None
        ranks = np.array(list(ranked.values()))
        is_text = np.array([pa.types.is_string(columns[name].type) for name in ranked])
        has_order = ~is_text | [len(np.unique(row[~np.isnan(row)])) == 2 for row in ranks]
        numbers = np.array([_numbers(columns[name]) for name in ranked])
        with np.errstate(all="ignore"):
            return cls(
                names=list(ranked),
                correlation=_in_percent(_correlation(np.where(has_order[:, None], ranks, np.nan))),
                agreement=_in_percent(np.array([_agreement(key, ranks, is_text) for key in ranks])),
                above=_in_percent(np.array([_above(row, numbers) for row in numbers])),
                records=ranks.shape[1],
            )

    def without(self, names: set[str]) -> Self:
        kept = [name for name in self.names if name not in names]
        matrices = {kind: _in_percent(self.matrix(kind, kept)) for kind in get_args(Kind)} if kept != self.names else {}
        return self.model_copy(update={"names": kept, **matrices})

    def matrix(self, kind: Kind, names: list[str]) -> np.ndarray:
        """Over these names, from -1 to 1, with NaN for what was not measured."""
        size = len(self.names)
        whole = _from_percent(tuple(getattr(self, kind))).reshape(size, size)
        if names == self.names:
            return whole
        place = {name: index for index, name in enumerate(self.names)}
        padded = np.full((size + 1, size + 1), np.nan)
        padded[:size, :size] = whole
        places = [place.get(name, size) for name in names]
        return padded[np.ix_(places, places)]


def _ranks(column: pa.Array) -> np.ndarray | None:
    """Equal values share their middle rank, and a missing one has NaN."""
    valid = is_valid(column)
    if pa.types.is_floating(column.type):
        valid = valid & np.isfinite(to_numpy(column))
    dense = to_numpy(pc.rank(column, tiebreaker="dense")).astype(np.int64)
    counts = np.bincount(dense[valid], minlength=len(dense) + 1)
    if valid.sum() < _MIN_PAIRS or valid.sum() - counts.max() < _MIN_OTHER_VALUES:
        return None
    return np.where(valid, (np.cumsum(counts) - counts / 2)[dense] / valid.sum() - 0.5, np.nan)


def _numbers(column: pa.Array) -> np.ndarray:
    if pa.types.is_string(column.type):
        return np.full(len(column), np.nan)
    plain = column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column
    return to_numpy(plain.cast(pa.float64(), safe=False))


def _correlation(ranks: np.ndarray) -> np.ndarray:
    valid = (~np.isnan(ranks)).astype(np.float64)
    values = np.nan_to_num(ranks)
    pairs = valid @ valid.T
    sums = values @ valid.T
    squares = values**2 @ valid.T
    variances = squares - sums**2 / pairs
    correlation = (values @ values.T - sums * sums.T / pairs) / np.sqrt(variances * variances.T)
    return np.where(
        (pairs >= _MIN_PAIRS) & (variances > _NO_VARIANCE) & (variances.T > _NO_VARIANCE), correlation, np.nan
    )


def _agreement(key: np.ndarray, ranks: np.ndarray, is_text: np.ndarray) -> np.ndarray:
    """One less the ratio of how much records with the same key differ to how much any two do."""
    order = np.argsort(key, kind="stable")
    same = np.flatnonzero(key[order[1:]] == key[order[:-1]])

    def difference(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gaps = ranks[:, first] - ranks[:, second]
        counts = (~np.isnan(gaps)).sum(axis=1)
        return np.nansum(np.where(is_text[:, None], np.abs(np.sign(gaps)), gaps**2), axis=1) / counts, counts

    members = np.union1d(order[same], order[same + 1])
    within, counts = difference(order[same], order[same + 1])
    overall, _ = difference(members[1:], members[:-1])
    is_grouping = 2 * len(members) >= np.count_nonzero(~np.isnan(key))  # Or they are a few that are equal by chance.
    return np.where(is_grouping & (counts >= 2 * _MIN_PAIRS), 1 - within / overall, np.nan)


def _above(row: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    greater = (row > numbers).sum(axis=1)
    less = (row < numbers).sum(axis=1)
    return np.where(greater + less >= _MIN_PAIRS, greater / (greater + less), np.nan)


@lru_cache(_MATRICES_KEPT)
def _from_percent(percents: tuple[int | None, ...]) -> np.ndarray:
    matrix = np.array(percents, np.float64) / 100
    matrix.flags.writeable = False
    return matrix


def _in_percent(matrix: np.ndarray) -> list[int | None]:
    return [round(100 * max(value, -1)) if math.isfinite(value) else None for value in matrix.ravel().tolist()]
