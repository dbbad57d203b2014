"""`bucketize: {features: [price], quantiles: 20}` replaces a number by how many boundaries it has reached."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, FiniteFloat, model_validator

from tfr_ops.records.arrays import from_numpy, is_valid, to_numpy
from tfr_ops.spec import Feature
from tfr_ops.spec.base import Section
from tfr_ops.transforms.by_feature import ByFeature
from tfr_ops.transforms.context import TransformContext
from tfr_ops.transforms.lineage import in_place
from tfr_ops.transforms.options import SomeNameSet
from tfr_ops.transforms.source_units import SourceUnits, ids_as_words
from tfr_ops.transforms.weighted_points import summed, thinned
from tfr_ops.wording import number, percent

if TYPE_CHECKING:
    from tfr_ops.tf_ops.columns import Column, Columns

_MAX_EXCESS = 0.25  # A bucket whose share is this much above its due has outgrown its boundary.
_MAX_POINTS = 2**15  # Up to this many distinct values, the quantiles are exact.

Summary = list[list[float]]
"""Distinct values in order, and their weights."""


class BucketizeOptions(Section):
    features: SomeNameSet
    """The numbers to replace by their buckets."""
    quantiles: Annotated[int, Field(ge=2, le=1000)] | None = None
    """The number of buckets of equal share in the train split. There are fewer where a value fills several."""
    boundaries: Annotated[tuple[FiniteFloat, ...], Field(min_length=1)] | None = None
    """In place of `quantiles`: where each bucket after the first begins."""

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
        if boundaries := list(self.options.boundaries or ()):
            context = replace(context, constants=dict.fromkeys(self.options.features, _constants(boundaries)))
        super().__init__(context, self.options.features)
        if boundaries:
            self.train_only = False
            self.lineage = in_place("adjusted", self.names, ids={"boundaries": boundaries})

    def output_feature(self, feature: Feature) -> Feature:
        return feature.changed(type="int64", format=None, default=None)

    def summarise(self, values: pa.Array) -> Summary | None:
        numbers = to_numpy(values).astype(np.float64)
        points, weights = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
        return list(thinned(points, weights, _MAX_POINTS)) if len(points) else None

    def combine(self, first: Summary, second: Summary) -> Summary:
        return list(thinned(*summed([first, second]), _MAX_POINTS))

    def constants_of(self, summary: Summary) -> dict[str, Any]:
        points, weights = summary
        ranks = np.cumsum(weights)
        count = self.options.quantiles or 1
        places = np.unique(np.searchsorted(ranks, np.arange(1, count) * ranks[-1] / count, side="right"))
        return _constants(np.array(points)[places[places > 0]].tolist())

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

    def column_in_graph(self, name: str, columns: "Columns") -> "Column":
        from tfr_ops.tf_ops.values import tf

        column = columns[name]
        boundaries = boundaries_for(self.constants[name]["boundaries"], column.data.dtype == tf.float32)
        values = tf.cast(column.data, tf.float64)
        buckets = tf.searchsorted(tf.constant(np.append(boundaries, np.inf)), values, side="right", out_type=tf.int64)
        last = tf.constant(len(boundaries), tf.int64)
        return column.with_data(tf.where(tf.math.is_nan(values), last, tf.minimum(buckets, last)))

    def source_units(self, name: str, before: SourceUnits | None) -> SourceUnits | None:
        if not self.constants[name]:
            return None
        edges = pa.array(self.constants[name]["boundaries"], pa.float64())
        ranges = _ranges_between((before.restore(edges) if before else edges).to_pylist())

        def range_of(bucket: int) -> str:
            return ranges[min(max(bucket, 0), len(ranges) - 1)]

        return ids_as_words(self.features[name], range_of, partial(self.misfit, name))


def _ranges_between(edges: list[float | str]) -> list[str]:
    """The range of each bucket, in words."""
    texts = [edge if isinstance(edge, str) else number(edge) for edge in edges]
    if not texts:
        return ["any"]
    inner = [f"from {low} to under {high}" for low, high in pairwise(texts)]
    return [f"under {texts[0]}", *inner, f"from {texts[-1]}"]


def boundaries_for(boundaries: list[float], is_float32: bool) -> np.ndarray:
    """A float32 is compared at its own precision, so that 0.7 reaches the boundary 0.7."""
    with np.errstate(over="ignore"):
        return np.array(boundaries, np.float32 if is_float32 else np.float64).astype(np.float64)


def _constants(boundaries: list[float]) -> dict[str, Any]:
    return {"boundaries": boundaries, "num_buckets": len(boundaries) + 1}
