"""Summaries of many values that merge, and whose size does not grow with the data."""

import base64
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.document import Document
from tfr_ops.records.arrays import from_numpy, to_numpy, value_offsets
from tfr_ops.transforms.weighted_points import summed, thinned

MAX_POINTS = 256
MAX_EXACT_POINTS = 5000
"""Up to this many distinct values are counted beside the sketch, for what people are shown."""
MAX_CATEGORIES = 1000
_LARGEST_EXACT_INTEGER = 2**53  # In a float64.
LONGEST_CATEGORY = 256  # In bytes. Anything longer is free text.
_MIN_COUNTED = 4096  # More small integers than this, such as ids, are counted in an array.
_PEEK = 128
_MOSTLY_DISTINCT = 120  # Of the first values that are peeked at.
_SAMPLE_SIZE = 2**15  # The rank of its median is off by 0.3%, which is less than the step between two points.
_SAMPLED_FROM = 8 * _SAMPLE_SIZE
_SAMPLE_PLACES = np.random.RandomState(0).randint(2**62, size=_SAMPLE_SIZE)  # NumPy keeps this generator as it is.
_BLOCK = 2**15


class Numbers(Document):
    """All is exact but the distribution, which is exact up to MAX_POINTS distinct values and then their quantiles."""

    points: list[float]
    weights: list[float]
    count: int = 0
    """The number of finite values. The points, the range and the moments are about these alone."""
    zeros: int = 0
    min: int | float = 0
    max: int | float = 0
    mean: float = 0
    deviation: float = 0
    nan: int = 0
    minus_infinity: int = 0
    plus_infinity: int = 0
    is_exact: bool = False
    """Whether the points are known to be all the distinct values. Earlier releases did not say."""
    tally: str | None = None
    """If they are not: all distinct values and then their counts, as float64 in Base64. The gate never judges by it."""

    @classmethod
    def of(cls, values: np.ndarray, max_tally: int = 0) -> Self:
        """With more than MAX_POINTS distinct values and at most `max_tally`, it has a tally."""
        if len(values) >= _SAMPLED_FROM:
            distinct, counts = _tally_of_finite(values[_SAMPLE_PLACES % len(values)])[:2]
            if len(distinct) > MAX_EXACT_POINTS:
                return cls._sampled(values, distinct, counts)
        distinct, counts, tallies = _tally_of_finite(values)
        points = distinct.astype(np.float64)
        is_rounded = distinct.dtype.kind in "iu" and np.abs(points).max(initial=0) > _LARGEST_EXACT_INTEGER
        return cls.model_validate(
            _distribution(points, counts)
            | ({} if is_rounded else _exactness(points, counts, max_tally))
            | _moments(points, counts, 0)
            | tallies
            | ({"min": distinct[0].item(), "max": distinct[-1].item()} if len(distinct) else {})
            | {"count": int(counts.sum()), "zeros": int(counts[distinct == 0].sum())}
        )

    @classmethod
    def _sampled(cls, values: np.ndarray, distinct: np.ndarray, counts: np.ndarray) -> Self:
        """For very many values, such as the elements of embeddings. The quantiles are those of a sample's tally."""
        tallies = {}
        ends = np.array([values.min(), values.max()])
        if not np.isfinite(ends).all():
            is_finite = np.isfinite(values)
            tallies = _tally_of_finite(values[~is_finite])[2]
            values = values[is_finite]
            ends = np.array([values.min(), values.max()])
        return cls.model_validate(
            _distribution(distinct.astype(np.float64), counts * (len(values) / counts.sum()))
            | _moments_of_values(values, float(np.abs(ends.astype(np.float64)).max()))
            | tallies
            | {"min": ends[0].item(), "max": ends[1].item()}
            | {"count": len(values), "zeros": int(np.count_nonzero(values == 0))}
        )

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        points, weights = summed([(part.points, part.weights) for part in parts])
        exactness = {}
        if all(part.is_exact for part in parts):
            exactness = _exactness(points, weights, MAX_EXACT_POINTS)
        elif all(part.is_exact or part.tally for part in parts):
            exactness = _exactness(*summed([part.finest() for part in parts]), MAX_EXACT_POINTS)
        means, counts, deviations = np.array([(part.mean, part.count, part.deviation) for part in parts], np.float64).T
        tallies = "count", "zeros", "nan", "minus_infinity", "plus_infinity"
        return cls.model_validate(
            _distribution(points, weights)
            | exactness
            | _moments(means, counts, deviations)
            | {name: sum(getattr(part, name) for part in parts) for name in tallies}
            | {"min": min((part.min for part in parts if part.count), default=0)}
            | {"max": max((part.max for part in parts if part.count), default=0)}
        )

    @property
    def not_finite(self) -> int:
        return self.nan + self.minus_infinity + self.plus_infinity

    @property
    def total(self) -> int:
        return self.count + self.not_finite

    def quantiles(self, shares: Sequence[float] | np.ndarray) -> np.ndarray:
        """Each is a value that occurs. There must be a finite one."""
        ranks = list(accumulate(self.weights))
        return np.array([self.points[bisect_left(ranks, share * ranks[-1])] for share in map(float, shares)])

    @property
    def median(self) -> float:
        return float(self.quantiles([0.5])[0])

    def finest(self) -> tuple[np.ndarray, np.ndarray]:
        """The points and weights of the tally, or else of the sketch."""
        if self.tally is None:
            return np.array(self.points), np.array(self.weights)
        points, weights = np.frombuffer(base64.b64decode(self.tally), "<f8").reshape(2, -1)
        return points, weights

    def refined(self) -> Self:
        """With the tally in place of the sketch, if there is one."""
        if self.tally is None:
            return self
        points, weights = self.finest()
        exact = {"points": points.tolist(), "weights": weights.tolist(), "is_exact": True, "tally": None}
        return self.model_copy(update=exact)


def packed_tally(points: np.ndarray, weights: np.ndarray) -> str:
    return base64.b64encode(np.array([points, weights], "<f8").tobytes()).decode()


def _exactness(points: np.ndarray, weights: np.ndarray, max_tally: int) -> dict[str, object]:
    if len(points) <= MAX_POINTS:
        return {"is_exact": True}
    return {"tally": packed_tally(points, weights)} if len(points) <= max_tally else {}


def _tally_of_finite(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, dict[str, int]]:
    """The finite values in order with their counts, and the counts of the others by their field of `Numbers`."""
    distinct, counts = _tally(values.view(np.uint8) if values.dtype == bool else values)
    odd: dict[str, Any] = {"nan": np.isnan, "minus_infinity": np.isneginf, "plus_infinity": np.isposinf}
    finite = np.isfinite(distinct)
    others = {} if finite.all() else {name: int(counts[test(distinct)].sum()) for name, test in odd.items()}
    return distinct[finite], counts[finite], others


def _tally(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in order, with their counts. Where values repeat, hashing is several times faster."""
    if values.dtype == np.int64 and len(values) > _MIN_COUNTED:
        highest = values.view(np.uint64).max()  # A negative value looks huge.
        if highest < len(values):
            counts = np.bincount(values)
            distinct = np.flatnonzero(counts)
            return distinct, counts[distinct]
    if len(set(values[:_PEEK].tolist())) > _MOSTLY_DISTINCT:
        return np.unique(values, return_counts=True)
    tally = pc.value_counts(from_numpy(values + 0))  # -0.0 + 0 is 0.0.
    distinct = to_numpy(tally.field("values"))
    order = np.argsort(distinct)
    return distinct[order], to_numpy(tally.field("counts"))[order]


def _distribution(points: np.ndarray, weights: np.ndarray) -> dict[str, object]:
    kept_points, kept_weights = thinned(points, weights, MAX_POINTS)
    return {"points": kept_points, "weights": kept_weights}


def _moments(means: np.ndarray, counts: np.ndarray, deviations: np.ndarray | float) -> dict[str, object]:
    """The mean and the deviation of groups together. They are scaled first, as large squares would overflow."""
    if not counts.any():
        return {}
    scale = _power_of_two_below(max(np.abs(means).max(), np.max(deviations)))
    means = means / scale
    deviations = deviations / scale
    total = counts.sum()
    mean = (means * counts).sum() / total
    variance = (((means - mean) ** 2 + deviations**2) * counts).sum() / total
    return {"mean": float(mean * scale), "deviation": float(np.sqrt(variance) * scale)}


def _moments_of_values(values: np.ndarray, largest: float) -> dict[str, object]:
    """They are taken block by block, so that each step finds its numbers in the CPU's cache."""
    scale = _power_of_two_below(largest) if values.dtype == np.float64 else 1  # No other type's squares overflow.
    blocks = []
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK].astype(np.float64)
        if scale != 1:
            block /= scale
        mean = block.mean()
        block -= mean
        blocks.append((mean, len(block), np.sqrt(np.einsum("i,i", block, block) / len(block))))
    means, counts, deviations = np.array(blocks).T
    return _moments(means * scale, counts, deviations * scale)


def _power_of_two_below(value: float) -> float:
    return 2.0 ** (int(np.frexp(value)[1]) - 1)


class Categories(Document):
    """Exact up to MAX_CATEGORIES distinct values. Beyond that, the commonest, whose counts may be too low."""

    counts: dict[str, int]
    """The commonest first."""
    other: int = 0
    """How many values are not among those counts."""

    @classmethod
    def of(cls, values: pa.Array) -> Self:
        is_short = np.diff(value_offsets(values)) <= LONGEST_CATEGORY
        tally = pc.value_counts(values if is_short.all() else values.filter(from_numpy(is_short)))
        names = tally.field("values")
        counts = to_numpy(tally.field("counts"))
        kept = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
        by_name = dict(zip(names.take(from_numpy(kept)).to_pylist(), counts[kept].tolist(), strict=True))
        return cls.commonest(by_name, len(values))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        counts: Counter[str] = Counter()
        for part in parts:
            counts.update(part.counts)
        return cls.commonest(counts, sum(part.total for part in parts))

    @classmethod
    def commonest(cls, counts: Mapping[str, int], total: int) -> Self:
        kept = dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:MAX_CATEGORIES])
        return cls(counts=kept, other=total - sum(kept.values()))

    @property
    def total(self) -> int:
        return sum(self.counts.values()) + self.other


Sketch = Numbers | Categories
