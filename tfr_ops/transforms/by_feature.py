"""The base class of transforms that fit constants for each feature and then replace its values."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from tfr_ops.findings import Finding
from tfr_ops.spec import Feature
from tfr_ops.transforms.base import Fitted
from tfr_ops.transforms.batches import BadRecord, changed_default, elements_of, with_elements
from tfr_ops.transforms.context import TransformContext
from tfr_ops.transforms.lineage import in_place


class ByFeature(Fitted):
    """Fits and applies separate constants for each feature.

    All elements of a feature with a shape share its constants, and a missing value stays missing. If the train split
    has no value of a feature, its summary and its constants are None.
    """

    accepted_types: ClassVar[tuple[str, ...]]
    """The feature types that the transform accepts."""
    filters = False

    def __init__(self, context: TransformContext, names: Sequence[str]) -> None:
        super().__init__(context)
        context.require_types(names, self.accepted_types)
        self.names = list(dict.fromkeys(names))
        self.reads = frozenset(names)
        self.lineage = in_place("adjusted", self.names)
        self.constants: dict[str, Any] = dict.fromkeys(names) | (context.constants or {})
        for name in self.names:
            old = context.features[name]
            self.features[name] = self.output_feature(old)
            if old.default is not None and self.constants[name]:
                self.features[name] = self.features[name].changed(default=changed_default(old, self._change(name)))

    @abstractmethod
    def output_feature(self, feature: Feature) -> Feature:
        """Return the output feature for this input feature."""

    @abstractmethod
    def summarise(self, values: pa.Array) -> Any:
        """Summarise one feature's values, which contain no nulls."""

    @abstractmethod
    def combine(self, first: Any, second: Any) -> Any:
        """Combine two summaries of one feature."""

    @abstractmethod
    def constants_of(self, summary: Any) -> dict[str, Any]:
        """Compute one feature's constants from its summary."""

    @abstractmethod
    def replace(self, values: pa.Array, constants: dict[str, Any] | None, feature: Feature) -> pa.Array:
        """Return the transformed elements. Without constants the result is arbitrary, since it is never published."""

    def misfit(self, name: str, values: np.ndarray, weights: np.ndarray) -> str | None:
        """Say how these transformed values show that the constants no longer fit, to follow the feature's name."""
        return None

    def observe(self, table: pa.Table) -> dict[str, Any]:
        columns = {name: self._elements(table, name).drop_null() for name in self.names}
        return {name: self.summarise(values) if len(values) else None for name, values in columns.items()}

    def merge(self, first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
        merged = {}
        for name in self.names:
            if first.get(name) and second.get(name):
                merged[name] = self.combine(first[name], second[name])
            else:
                merged[name] = first.get(name) or second.get(name)
        return merged

    def fit(self, summary: dict[str, Any]) -> dict[str, Any]:
        return {name: self.constants_of(summary[name]) if summary.get(name) else None for name in self.names}

    def apply(self, table: pa.Table, bad: list[BadRecord]) -> pa.Table:
        for name in self.names:
            table = with_elements(table, name, self.features[name], self._change(name))
        return table

    def findings(self) -> list[Finding]:
        message = (
            '`{}` fits its constants on the train split, which has no value of "{}" in this partition. '
            "Publish a partition that has some first, or change the splits or the transform."
        )
        return [
            Finding(
                check="constants",
                feature=name,
                severity="error",
                message=message.format(self.context.keys[-1], name),
                acceptable=False,
            )
            for name in self.names
            if not self.constants[name]
        ]

    def _elements(self, table: pa.Table, name: str) -> pa.Array:
        return elements_of(table, name, self.context.features[name])

    def _change(self, name: str) -> Callable[[pa.Array], pa.Array]:
        return lambda values: self.replace(values, self.constants[name], self.features[name])
