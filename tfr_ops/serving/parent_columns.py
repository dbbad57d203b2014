"""The step between two datasets: it reads the parent's stored features as the child's declared ones."""

from pathlib import Path
from typing import TYPE_CHECKING, Self

import pyarrow as pa

from tfr_ops.errors import NotInGraph, UsageError
from tfr_ops.features.cast import Fault
from tfr_ops.features.files import checked_media
from tfr_ops.plan.contract import Contract
from tfr_ops.plan.parent import Parent
from tfr_ops.readers.columns import first_value
from tfr_ops.records.codec import arrow_type
from tfr_ops.serving.spelling import Spelling
from tfr_ops.spec import Feature, Features
from tfr_ops.spec.origin import KeyPath, Origin
from tfr_ops.transforms.base import Transform
from tfr_ops.transforms.batches import BadRecord, internal_columns, quarantine_rows
from tfr_ops.transforms.context import TransformContext
from tfr_ops.transforms.lineage import Lineage

if TYPE_CHECKING:
    from tfr_ops.tf_ops.columns import Column, Columns


class ParentColumns(Transform):
    """In a run, convert does this as it reads the parent's shards."""

    filters = False

    def __init__(
        self, context: TransformContext, declared: Features, columns: dict[str, list[str]], spelling: Spelling
    ) -> None:
        super().__init__(context)
        self.features = dict(declared)
        self.spelling = spelling
        self.lineage = {name: self._lineage_of(name, columns.get(name, [])) for name in declared}
        self.reads = frozenset(column for names in columns.values() for column in names)

    @classmethod
    def between(cls, parent: Parent, child: Contract, uri: str, prefix: KeyPath) -> Self:
        context = TransformContext(None, parent.contract.features, Origin(uri, Path.cwd()), (*prefix, "source"))
        return cls(context, child.declared, parent.columns, Spelling.of_main_source(child))

    def _lineage_of(self, name: str, columns: list[str]) -> Lineage:
        if not columns:  # An optional feature that the parent lacks.
            return Lineage(effect="computed", inputs=())
        is_as_stored = len(columns) == 1 and self.context.features[columns[0]].type == self.features[name].type
        return Lineage(effect="moved" if is_as_stored else "adjusted", inputs=columns)

    def apply(self, table: pa.Table, bad: list[BadRecord]) -> pa.Table:
        result = internal_columns(table)
        faults = {}
        for name, feature in self.features.items():
            columns = self.lineage[name].inputs
            values = first_value(table, columns) if columns else pa.nulls(len(table), arrow_type(feature))
            values, faults[name] = self._as_declared(name, values)
            result = result.append_column(name, values)
        at_fault = next(filter(faults.get, faults), None)
        return quarantine_rows(result, at_fault, [fault for found in faults.values() for fault in found], bad)

    def _as_declared(self, name: str, values: pa.Array) -> tuple[pa.Array, list[Fault]]:
        declared = self.features[name]
        stored = [self.context.features[column] for column in self.lineage[name].inputs]
        is_text = any(feature.type == "string" for feature in stored)
        if is_text and (declared.is_media or declared.file) and values.null_count < len(values):
            raise UsageError(
                f'"{name}" is read from the files that the parent dataset names, and a request is never opened as a '
                "file. Leave what is made from it out of `features`."
            )
        if not declared.is_media:
            return self.spelling.cast(values, declared)
        if values.null_count == len(values):
            return pa.nulls(len(values), arrow_type(declared)), []
        is_as_stored = all(_media_settings(feature) == _media_settings(declared) for feature in stored)
        return (values, []) if is_as_stored else checked_media(values, declared, [])

    def column_in_graph(self, name: str, columns: "Columns") -> "Column":
        from tfr_ops.serving.spelt_tensors import from_request
        from tfr_ops.tf_ops.columns import cast, checked

        inputs = self.lineage[name].inputs
        if len(inputs) != 1:
            raise NotInGraph(f"{len(inputs)} of the parent's features for {name}")
        column = columns[inputs[0]]
        stored = self.context.features[inputs[0]]
        declared = self.features[name]
        if (declared.is_media or declared.file) and declared.type != stored.type:
            raise NotInGraph(f"reading {name} from a file's bytes or its path")
        if self.spelling.missing and not (stored.shape or stored.type in ("timestamp", "image")):
            return checked(name, column, from_request(column.elements, declared, self.spelling), declared)
        return cast(name, column, stored, declared)


def _media_settings(feature: Feature) -> tuple[object, ...]:
    return feature.type, feature.sample_rate, feature.pixels, feature.channels
