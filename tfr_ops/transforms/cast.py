"""`cast: {a: float32}` changes a feature's type, by the rules for reading a source. Invalid values are quarantined."""

from typing import TYPE_CHECKING, Annotated, Any

import pyarrow as pa
from pydantic import Field, RootModel

from tfr_ops.features.cast import cast_column
from tfr_ops.spec import Feature
from tfr_ops.transforms.base import Transform
from tfr_ops.transforms.batches import BadRecord, quarantine_rows, with_column
from tfr_ops.transforms.context import TransformContext
from tfr_ops.transforms.lineage import in_place
from tfr_ops.transforms.options import Declaration, ShortForm

if TYPE_CHECKING:
    from tfr_ops.tf_ops.columns import Column, Columns


class CastTarget(ShortForm, Declaration):
    """The new type. The shape, `optional` and `default` are unchanged unless they are given."""

    main = "type"
    type: str
    format: str | None = None
    """The strptime pattern for parsing text as a timestamp."""


class CastOptions(RootModel[Annotated[dict[str, CastTarget], Field(min_length=1)]]):
    """The new type of each feature."""


class Cast(Transform):
    Options = CastOptions
    filters = False
    quarantines = True

    def __init__(self, context: TransformContext) -> None:
        super().__init__(context)
        self.targets = context.parse(CastOptions).root
        context.require(self.targets)
        self.reads = frozenset(self.targets)
        self.lineage = in_place("adjusted", self.targets)
        for name, target in self.targets.items():
            self.features[name] = _recast(context.features[name], target.declared(), context.at(name))

    def apply(self, table: pa.Table, bad: list[BadRecord]) -> pa.Table:
        for name in self.targets:
            values, faults = cast_column(table[name], self.features[name])
            table = quarantine_rows(with_column(table, name, values), name, faults, bad)
        return table

    def column_in_graph(self, name: str, columns: "Columns") -> "Column":
        from tfr_ops.tf_ops.columns import cast

        return cast(name, columns[name], self.context.features[name], self.features[name])


def _recast(old: Feature, given: dict[str, Any], context: TransformContext) -> Feature:
    kept = {"shape", "optional"}
    if given.get("optional") is not False:
        kept.add("default")
    if given["type"] == old.type:
        kept |= {"dtype", "names", "grow", "pixels", "channels", "of", "sample_rate"}
    settings = {key: value for key, value in old.settings().items() if key in kept}
    default = settings.get("default")
    if given["type"] == "int64" and isinstance(default, float) and default.is_integer():
        settings["default"] = int(default)
    new = context.feature(settings | given)
    if new.is_media and old.type != new.type:
        kind = {"image": "an image", "mask": "a mask"}.get(new.type, new.type)
        raise context.error(f"such files are checked as they are read. Declare it as {kind} under `features`")
    if old.is_media and new.type not in (old.type, "bytes"):
        raise context.error("audio, a mask or an image can only be cast to bytes")
    if old.type == "class_label" and new.type not in ("class_label", "string", "bytes"):
        raise context.error(
            "a class_label is stored as its number already. To convert its name to a number, use `derive`"
        )
    if old.type == "timestamp" and new.type not in ("timestamp", "string", "class_label"):
        raise context.error("a timestamp cannot be cast to this type. Use `derive`, such as epoch_ms(...) or year(...)")
    if new.shape and old.shape and not (old.variable or new.variable) and new.size != old.size:
        raise context.error(f"the shape {list(old.shape)} cannot become {list(new.shape)}")
    return new
