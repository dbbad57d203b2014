"""Recognising a number that stands for "no value", such as -999."""

import re

import numpy as np
import pyarrow as pa

from tfr_ops.records.arrays import from_numpy, is_valid, to_numpy

_NINES = re.compile(r"-9+|9{3,}")
_LIMITS = {-(2**15), 2**15 - 1, 2**16 - 1, -(2**31), 2**31 - 1, 2**32 - 1, -(2**63), 2**63}
_MIN_SHARE = 0.004  # About the weight of one point of a sketch, which may stand for different values.
_SURELY_NEGATIVE = -99  # From here down, a value among positive ones needs no further distance.
_ORDINARY = np.array([0.02, 0.98])  # The quantiles between which the other values lie.
_APART = 2  # A sentinel lies this many times their range away, and this far at least.


def find_sentinel(points: np.ndarray, weights: np.ndarray) -> int | None:
    """The place, among sorted distinct values, of one that looks like a sentinel, repeats, and lies apart."""
    repeated = np.flatnonzero(weights >= max(2, _MIN_SHARE * weights.sum()))
    for place in repeated[np.argsort(-weights[repeated], kind="stable")].tolist():
        value = float(points[place])
        if not _looks_like_one(value):
            continue
        if len(points) == 1:
            return place if value <= _SURELY_NEGATIVE else None
        others = np.delete(points, place)
        ranks = np.cumsum(np.delete(weights, place))
        low, high = others[np.searchsorted(ranks, _ORDINARY * ranks[-1])]
        is_apart = max(low - value, value - high) > _APART * max(high - low, 1)
        if is_apart or (value <= _SURELY_NEGATIVE and low > 0):
            return place
    return None


def without_sentinel(column: pa.Array) -> pa.Array:
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        return column
    values = to_numpy(column).astype(np.float64)
    points, weights = np.unique(values[np.isfinite(values)], return_counts=True)
    place = find_sentinel(points, weights) if len(points) else None
    return column if place is None else from_numpy(values, is_valid(column) & (values != points[place]))


def _looks_like_one(value: float) -> bool:
    if value != int(value):
        return bool(re.fullmatch(r"-?9{2,}\.9+", f"{value:.6g}"))
    return value == -1 or value in _LIMITS or (value < 0 and value % 100 == 0) or bool(_NINES.fullmatch(f"{value:.0f}"))
