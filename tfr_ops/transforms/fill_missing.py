"""`fill_missing: {a: 0}` stores a value where a feature is missing, and makes the feature required."""

from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import Field, RootModel

from tfr_ops.records.arrays import from_numpy, is_valid, whole
from tfr_ops.records.codec import arrow_type
from tfr_ops.spec import Feature
from tfr_ops.transforms.base import BadRecord, Transform, TransformContext, with_column


class FillMissingOptions(RootModel[Annotated[dict[str, Any], Field(min_length=1)]]):
    """The value to store for each feature, written like a `default`."""


class FillMissing(Transform):
    Options = FillMissingOptions
    is_by_feature = True

    def __init__(self, context: TransformContext) -> None:
        super().__init__(context)
        given = context.parse(FillMissingOptions).root
        context.require(given)
        self.reads = self.changes = frozenset(given)
        self.values = {name: _value(self.features[name], value, context.at(name)) for name, value in given.items()}
        for name in given:
            self.features[name] = self.features[name].changed(optional=False, default=None)

    def apply(self, table: pa.Table, bad: list[BadRecord]) -> pa.Table:
        for name, value in self.values.items():
            column = whole(table[name])
            if column.null_count:
                # Unlike fill_null, this also works for lists.
                choices = pa.concat_arrays([column, pa.array([value], arrow_type(self.features[name]))])
                rows = np.where(is_valid(column), np.arange(len(column)), len(column))
                table = with_column(table, name, choices.take(from_numpy(rows)))
        return table


def _value(feature: Feature, given: Any, context: TransformContext) -> Any:
    """Validate the fill value, and convert it to the form that Arrow accepts for this feature."""
    if given is None or (feature.variable and not isinstance(given, list)):
        raise context.error("give the value to store" + (", as a list such as []" if feature.variable else ""))
    try:
        stored = feature.changed(optional=True, default=given).fill_value()
        labels = np.ravel(np.array(given, object)).tolist() if feature.type == "class_label" else None
        values = [_element(feature, item) for item in labels or (stored if isinstance(stored, list) else [stored])]
    except ValueError:
        kind = f"{feature.dtype or feature.type}{f' and shape {feature.describe_shape()}' if feature.shape else ''}"
        fix = " Put it in quotes." if feature.type in ("string", "class_label") and not isinstance(given, str) else ""
        fix += f" Its classes are {', '.join(feature.names[:20])}." if feature.names else ""
        raise context.error(f"{given!r} is not a value of type {kind}.{fix}") from None
    if not feature.shape:
        return values[0]
    return values if isinstance(given, list) else values * feature.size


def _element(feature: Feature, value: Any) -> Any:
    element = feature.dtype or feature.type
    if element == "class_label" and not isinstance(value, str):
        raise ValueError
    return bool(value) if element == "bool" else value
