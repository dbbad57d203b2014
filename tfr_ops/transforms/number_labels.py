"""Numbers the classes of each class_label that grows or has no `names`, in sort order. It runs after all others."""

from collections.abc import Set
from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.features.cast import Fault
from tfr_ops.findings import Finding, quoted
from tfr_ops.records.arrays import to_numpy, whole
from tfr_ops.transforms.base import Fitted
from tfr_ops.transforms.batches import BadRecord, elements_of, quarantine_rows
from tfr_ops.transforms.context import TransformContext
from tfr_ops.transforms.lineage import in_place

if TYPE_CHECKING:
    from tfr_ops.tf_ops.columns import Column, Columns

Classes = dict[str, list[str]]


class NumberLabels(Fitted):
    train_only = False  # A class that occurs only outside the train split still needs a number.
    filters = False

    def __init__(self, context: TransformContext) -> None:
        super().__init__(context)
        self.labels: list[str] = context.options
        self.reads = frozenset(self.labels)
        self.lineage = in_place("adjusted", self.labels)
        self.growing = tuple(name for name in self.labels if context.features[name].grow)
        for name, constants in (context.constants or {}).items():
            if name in self.labels:
                self.features[name] = self.features[name].changed(names=constants["names"], grow=False)

    @property
    def has_constants(self) -> bool:
        """Whether all labels that do not grow have their classes. A rebuild starts with only those that grow."""
        constants = self.context.constants
        return constants is not None and all(name in constants or name in self.growing for name in self.labels)

    @property
    def freezes(self) -> bool:
        return len(self.growing) < len(self.labels)

    def observe(self, table: pa.Table) -> Classes:
        return {name: pc.unique(self._values(table, name)).drop_null().to_pylist() for name in self.labels}

    def merge(self, first: Classes, second: Classes) -> Classes:
        return {name: list({*first[name], *second[name]}) for name in self.labels}

    def fit(self, summary: Classes) -> dict[str, Any]:
        constants = {}
        for name in self.labels:
            defaults = np.ravel(np.array(self.features[name].default, object))  # A default needs a number too.
            classes = sorted({*summary[name], *(default for default in defaults if isinstance(default, str))})
            if all(map(str.isdigit, classes)):
                classes.sort(key=len)  # So 10 comes after 9.
            known = self.features[name].names
            if known is not None and name not in self.growing:
                classes = []
            declared = self.context.features[name].names or ()
            constants[name] = {"names": list(dict.fromkeys([*(known or ()), *declared, *classes]))}
        return constants

    def apply(self, table: pa.Table, bad: list[BadRecord]) -> pa.Table:
        for name in self.labels:
            values = self._values(table, name)
            known = pc.or_(pc.is_in(values, pa.array(self.features[name].names or (), pa.string())), values.is_null())
            unknown = np.flatnonzero(~to_numpy(known))
            rows = unknown
            if self.features[name].shape:
                rows = to_numpy(pc.list_parent_indices(whole(table[name])))[unknown]
            fix = "is a new class. To number new classes as they come, "
            fix += f"declare `{name}: {{type: class_label, grow: true}}`."
            faults = [
                Fault(int(row), "unknown class", f"{quoted(values[int(element)].as_py())} {fix}")
                for row, element in zip(rows, unknown, strict=True)
            ]
            table = quarantine_rows(table, name, faults, bad)
        return table

    def apply_to_requests(self, table: pa.Table, bad: list[BadRecord], needed: Set[str], useful: Set[str]) -> pa.Table:
        """A label that only goes into other features is not checked."""
        narrowed = copy(self)
        narrowed.labels = [name for name in self.labels if name in needed]
        return narrowed.apply(table, bad)

    def column_in_graph(self, name: str, columns: "Columns") -> "Column":
        from tfr_ops.tf_ops.columns import checked
        from tfr_ops.tf_ops.values import look_up

        column = columns[name]
        is_unknown = look_up(column.data, list(self.features[name].names or ())) < 0
        return checked(name, column, column.elements.with_data(column.data, fails=is_unknown), self.features[name])

    def findings(self) -> list[Finding]:
        findings = []
        for name in self.labels:
            spellings: dict[str, list[str]] = {}
            for label in self.features[name].names or ():
                spellings.setdefault(label.casefold(), []).append(quoted(label))
            # Single letters are exempt: "a" and "A" can be different classes.
            duplicates = [variants for label, variants in spellings.items() if len(variants) > 1 and len(label) > 1]
            if duplicates:
                example = " and ".join(duplicates[0])
                message = (
                    f"The classes {example} differ only in case. If they are one class, fix the source "
                    "and run with --rebuild; if not, list the classes under `names`."
                )
                findings.append(Finding(check="classes", feature=name, severity="warning", message=message))
        return findings

    def _values(self, table: pa.Table, name: str) -> pa.Array:
        return elements_of(table, name, self.features[name])
