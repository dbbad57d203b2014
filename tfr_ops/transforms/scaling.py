"""The base class of `standardize` and `min_max`, which replace a value by (value - offset) / spread."""

import math
from abc import abstractmethod
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tfr_ops.records.arrays import from_numpy, is_valid, to_numpy
from tfr_ops.spec import Feature
from tfr_ops.transforms.by_feature import ByFeature
from tfr_ops.transforms.context import TransformContext
from tfr_ops.transforms.options import ShortForm, SomeNameSet
from tfr_ops.transforms.source_units import SourceUnits

if TYPE_CHECKING:
    from tfr_ops.tf_ops.columns import Column, Columns

_FLOAT32_DIGITS = 5  # The digits of a scaled value that are beyond doubt.
_MAX_DECIMALS = 300  # Rounding to many more would overflow a float64.


class ScalingOptions(ShortForm):
    main = "features"
    features: SomeNameSet
    """The numbers or tensors to scale."""


class Scaling(ByFeature):
    Options = ScalingOptions
    accepted_types = ("int64", "float32", "float64", "tensor")

    def __init__(self, context: TransformContext) -> None:
        super().__init__(context, context.parse(ScalingOptions).features)

    @abstractmethod
    def summarise_numbers(self, numbers: np.ndarray) -> list[float]:
        """Summarise a non-empty array of finite numbers."""

    @abstractmethod
    def offset_and_spread(self, constants: dict[str, Any]) -> tuple[float, float]: ...

    def output_feature(self, feature: Feature) -> Feature:
        element = "float64" if "float64" in (feature.type, feature.dtype) else "float32"
        if feature.dtype:
            return feature.changed(default=None, dtype=element)
        return feature.changed(default=None, type=element)

    def summarise(self, values: pa.Array) -> list[float] | None:
        numbers = to_numpy(values).astype(np.float64)
        finite = numbers[np.isfinite(numbers)]  # One NaN would corrupt the constants, which are then frozen.
        return self.summarise_numbers(finite) if len(finite) else None

    def replace(self, values: pa.Array, constants: dict[str, Any] | None, feature: Feature) -> pa.Array:
        offset, spread = self.offset_and_spread(constants) if constants else (0, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (to_numpy(values).astype(np.float64) - offset) / (spread or 1)
            return from_numpy(scaled.astype(feature.element), is_valid(values))

    def scales(self, summary: Any) -> dict[str, tuple[float, float]]:
        return {name: self.offset_and_spread(constants) for name, constants in self.fit(summary).items() if constants}

    def column_in_graph(self, name: str, columns: "Columns") -> "Column":
        from tfr_ops.tf_ops.casts import dtype_for
        from tfr_ops.tf_ops.values import divide, tf

        offset, spread = map(float, self.offset_and_spread(self.constants[name]))
        scaled = divide(tf.cast(columns[name].data, tf.float64) - offset, spread or 1.0)
        return columns[name].with_data(tf.cast(scaled, dtype_for(self.features[name])))

    def source_units(self, name: str, before: SourceUnits | None) -> SourceUnits | None:
        if not self.constants[name]:
            return None
        unscaled = self.context.features[name]
        before = before or SourceUnits(unscaled)
        undo = partial(_unscale, *self.offset_and_spread(self.constants[name]), unscaled)
        return SourceUnits(before.feature, (*before.steps, undo), partial(self.misfit, name))


def _unscale(offset: float, spread: float, feature: Feature, values: pa.Array) -> pa.Array:
    """Undo the scaling. Digits beyond what a float32 holds are rounded away, so that a zero is a zero again."""
    spread = spread or 1
    is_integer = "int" in feature.element
    decimals = 0 if is_integer else min(_FLOAT32_DIGITS - math.ceil(math.log10(spread)), _MAX_DECIMALS)
    with np.errstate(all="ignore"):
        restored = (to_numpy(values).astype(np.float64) * spread + offset).round(decimals)
        restored += 0.0  # It turns -0.0 into 0.0.
    return from_numpy(restored, is_valid(values))
