"""`bucketize: {features: [price], quantiles: 20}` replaces a number by how many boundaries it has reached."""

from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, FiniteFloat, model_validator

from tfr_ops.records.arrays import from_numpy, is_valid, to_numpy
from tfr_ops.spec import Feature
from tfr_ops.spec.base import Section
from tfr_ops.transforms.base import TransformContext
from tfr_ops.transforms.by_feature import ByFeature
from tfr_ops.transforms.options import SomeNames
from tfr_ops.wording import percent

_MAX_EXCESS = 0.25
_MAX_POINTS = 2**15  # Up to this many distinct values, the quantiles are exact.

Summary = list[list[float]]
"""Distinct values in order, and their weights."""


class BucketizeOptions(Section):
    features: SomeNames
    quantiles: Annotated[int, Field(ge=2, le=1000)] | None = None
    """The number of buckets of equal share in the train split. There are fewer where a value fills several."""
    boundaries: Annotated[tuple[FiniteFloat, ...], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.quantiles is None) == (self.boundaries is None):
            raise ValueError("give either `quantiles`, such as 20, or `boundaries`, such as [0, 10, 100]")
        if any(low >= high for low, high in pairwise(self.boundaries or ())):
            raise ValueError("the boundaries must increase")
        return self


class Bucketize(ByFeature):
    Options = BucketizeOptions
    accepted_types = ("int64", "float32", "float64")

    def __init__(self, context: TransformContext) -> None:
        self.options = context.parse(BucketizeOptions)
        if given := self.options.boundaries:
            self.train_only = False
            context = context.with_constants(dict.fromkeys(self.options.features, _constants(list(given))))
        super().__init__(context, self.options.features)

    def output_feature(self, feature: Feature) -> Feature:
        return feature.changed(type="int64", format=None, default=None)

    def summarise(self, values: pa.Array) -> Summary | None:
        numbers = to_numpy(values).astype(np.float64)
        points, weights = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
        return _thinned(points, weights) if len(points) else None

    def combine(self, first: Summary, second: Summary) -> Summary:
        points, places = np.unique(first[0] + second[0], return_inverse=True)
        return _thinned(points, np.bincount(places, first[1] + second[1]))

    def constants_of(self, summary: Summary) -> dict[str, Any]:
        points, ranks, count = np.array(summary[0]), np.cumsum(summary[1]), self.options.quantiles or 1
        places = np.unique(np.searchsorted(ranks, np.arange(1, count) * ranks[-1] / count, side="right"))
        return _constants(points[places[places > 0]].tolist())

    def misfit(self, name: str, values: np.ndarray, weights: np.ndarray) -> str | None:
        """Only the highest bucket is looked at. The lowest is as full where one value is common."""
        highest = len(self.constants[name]["boundaries"])
        if highest + 1 != self.options.quantiles:
            return None
        share = float(np.average(values == highest, weights=weights))
        is_crowded = share > 1 / (highest + 1) + _MAX_EXCESS
        return f"has {percent(share)} of its values in its highest bucket" if is_crowded else None

    def replace(self, values: pa.Array, constants: dict[str, Any] | None, feature: Feature) -> pa.Array:
        boundaries = boundaries_for(constants["boundaries"] if constants else [], pa.types.is_float32(values.type))
        buckets = np.searchsorted(boundaries, to_numpy(values).astype(np.float64), side="right")
        return from_numpy(buckets.astype(np.int64), is_valid(values))


def boundaries_for(boundaries: list[float], is_float32: bool) -> np.ndarray:
    """A float32 is compared at its own precision, so that 0.7 reaches the boundary 0.7."""
    with np.errstate(over="ignore"):
        return np.array(boundaries, np.float32 if is_float32 else np.float64).astype(np.float64)


def _constants(boundaries: list[float]) -> dict[str, Any]:
    return {"boundaries": boundaries, "num_buckets": len(boundaries) + 1}


def _thinned(points: np.ndarray, weights: np.ndarray) -> Summary:
    if len(points) > _MAX_POINTS:
        ranks = np.cumsum(weights)
        step = ranks[-1] / _MAX_POINTS
        kept, times = np.unique(np.searchsorted(ranks, (np.arange(_MAX_POINTS) + 0.5) * step), return_counts=True)
        points, weights = points[kept], times * step
    return [points.tolist(), weights.tolist()]
