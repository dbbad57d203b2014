"""`fill_missing: {a: 0}` stores a value where a feature is missing, and makes the feature required."""

from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import Field, RootModel

from tfr_ops.records.arrays import from_numpy, is_valid, whole
from tfr_ops.records.codec import arrow_type
from tfr_ops.spec import Feature
from tfr_ops.transforms.base import Transform
from tfr_ops.transforms.batches import BadRecord, with_column
from tfr_ops.transforms.context import TransformContext
from tfr_ops.transforms.lineage import in_place
from tfr_ops.transforms.source_units import SourceUnits

if TYPE_CHECKING:
    from tfr_ops.tf_ops.columns import Column, Columns

_MAX_LISTED_CLASSES = 20


class FillMissingOptions(RootModel[Annotated[dict[str, Any], Field(min_length=1)]]):
    """The value to store for each feature, written like a `default`."""


class FillMissing(Transform):
    Options = FillMissingOptions
    filters = False

    def __init__(self, context: TransformContext) -> None:
        super().__init__(context)
        given = context.parse(FillMissingOptions).root
        context.require(given)
        self.reads = frozenset(given)
        self.lineage = in_place("adjusted", given)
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

    def column_in_graph(self, name: str, columns: "Columns") -> "Column":
        return columns[name].filled(self.values[name], self.features[name])

    def source_units(self, name: str, before: SourceUnits | None) -> SourceUnits | None:
        return before


def _value(feature: Feature, given: Any, context: TransformContext) -> Any:
    """Validate the fill value, and convert it to the form that Arrow accepts for this feature."""
    if feature.variable and not isinstance(given, list):
        raise context.error("give the value to store, as a list such as []")
    if given is None:
        raise context.error("give the value to store")
    try:
        stored = feature.changed(optional=True, default=given).fill_value()
        items = stored if isinstance(stored, list) else [stored]
        if feature.type == "class_label":  # Transforms see a class by its name.
            items = np.ravel(np.array(given, object)).tolist() or items
        values = [_element(feature, item) for item in items]
    except ValueError:
        raise context.error(_misfit_message(feature, given)) from None
    if not feature.shape:
        return values[0]
    return values if isinstance(given, list) else values * feature.size


def _misfit_message(feature: Feature, given: Any) -> str:
    kind = feature.element
    if feature.shape:
        kind += f" and shape {feature.describe_shape()}"
    message = f"{given!r} is not a value of type {kind}."
    if feature.type in ("string", "class_label") and not isinstance(given, str):
        message += " Put it in quotes."
    if feature.names:
        message += f" Its classes are {', '.join(feature.names[:_MAX_LISTED_CLASSES])}."
    return message


def _element(feature: Feature, value: Any) -> Any:
    if feature.element == "class_label" and not isinstance(value, str):
        raise ValueError
    return bool(value) if feature.element == "bool" else value
