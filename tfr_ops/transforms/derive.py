"""`derive: {name: expression}` adds or replaces features. An expression can use the features derived above it."""

from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import Field, RootModel

from tfr_ops.features.cast import Fault, cast_column
from tfr_ops.findings import Finding
from tfr_ops.records.arrays import is_valid, to_numpy, whole
from tfr_ops.spec import Feature
from tfr_ops.transforms import sql_tree
from tfr_ops.transforms.base import BadRecord, Transform, TransformContext, quarantine_rows, with_column
from tfr_ops.transforms.options import Declaration, NewName, ShortForm
from tfr_ops.transforms.sql import Expression, Sql

_TYPES = {
    **dict.fromkeys(("float", "double", "decimal"), ("float32", "DOUBLE")),
    **dict.fromkeys(("varchar", "enum", "uuid"), ("string", "VARCHAR")),
    "date": ("timestamp", "TIMESTAMP"),
    "boolean": ("bool", None),
    "blob": ("bytes", None),
}
"""Maps a DuckDB type to a feature type, and to the SQL type that DuckDB casts the values to first."""


class DerivedFeature(ShortForm, Declaration):
    """A derived feature. Settings that are omitted are inferred from the expression."""

    main = "expression"
    expression: Sql


class DeriveOptions(RootModel[Annotated[dict[NewName, DerivedFeature], Field(min_length=1)]]):
    """A SQL expression for each feature to add or replace."""


class Derive(Transform):
    Options = DeriveOptions
    quarantines = True

    def __init__(self, context: TransformContext) -> None:
        super().__init__(context)
        self.formulas: dict[str, Formula] = {}
        for name, options in context.parse(DeriveOptions).root.items():
            expression = Expression(options.expression, self.features, context.at(name))
            self.formulas[name] = Formula(expression, options, context.at(name))
            self.features[name] = self.formulas[name].feature
        self.changes = frozenset(self.formulas)
        self.reads = frozenset(name for formula in self.formulas.values() for name in formula.expression.reads)

    def code(self) -> Any:
        return list(self.formulas)  # The build's key ignores the order of a mapping, but here it matters.

    def findings(self) -> list[Finding]:
        return [finding for formula in self.formulas.values() for finding in formula.expression.findings()]

    def apply(self, table: pa.Table, bad: list[BadRecord]) -> pa.Table:
        for name, formula in self.formulas.items():
            values, faults = formula.evaluate(table)
            table = quarantine_rows(with_column(table, name, values), name, faults, bad)
        return table


class Formula:
    """An expression and the feature that it produces."""

    def __init__(self, expression: Expression, options: DerivedFeature, context: TransformContext) -> None:
        self.expression = expression
        element, self.depth = expression.type, 0
        while element.id in ("list", "array"):
            element, self.depth = element.children[0][1], self.depth + 1
        self.type, cast_type = _feature_type(element.id)
        self.template = f"CAST({{}} AS {cast_type}{'[]' * self.depth})" if cast_type else "{}"
        if self.type is None and not (options.type and "null" in element.id.lower()):
            raise expression.error(
                f"it returns {element}, which no feature can hold. Convert it to a number, text or a timestamp, "
                "for example with epoch(...) or CAST"
            )
        given = options.declared()
        self.feature = context.feature(self._inferred(given) | given)
        if bool(self.depth) != bool(self.feature.shape) and self.type not in ("string", "bytes", None):
            raise expression.error(f"it returns {expression.type}, which does not fit {self.feature.describe_shape()}")
        if self.feature.is_media and not self._copy_of(self.feature.type):
            raise expression.error("an expression cannot make an image, a mask or audio. Declare the feature as one")

    @property
    def copies_a_feature(self) -> bool:
        return self._copy_of(None) is not None

    def _copy_of(self, kind: str | None) -> Feature | None:
        """Return the input feature, if the expression is just its name and its type is `kind` (None matches any)."""
        feature = sql_tree.plain_feature(self.expression.tree, self.expression.inputs)
        return feature if feature and kind in (None, feature.type) else None

    def _inferred(self, given: dict[str, Any]) -> dict[str, Any]:
        tree, inputs = self.expression.tree, self.expression.inputs
        if original := self._copy_of(given.get("type")):
            left_out = {"column", "format", *(["default"] if given.get("optional") is False else [])}
            return {key: value for key, value in original.settings().items() if key not in left_out}
        precise = any("float64" in (feature.type, feature.dtype) for feature in inputs.values())
        precise |= sql_tree.converts_time_to_number(tree)
        shape = sql_tree.shape(tree, inputs) if self.depth else ()
        if len(shape) < self.depth and "shape" not in given:
            raise self.expression.error("it returns lists of lists. Give their `shape`, such as [null, 4]")
        optional = frozenset(name.lower() for name, feature in inputs.items() if feature.optional)
        return {
            "type": "float64" if self.type == "float32" and precise else self.type,
            "shape": shape,
            "optional": "default" in given or sql_tree.can_be_missing(tree, optional),
        }

    def evaluate(self, table: pa.Table) -> tuple[pa.Array, list[Fault]]:
        """Return the values and the faults. If a row has several faults, the first is the cause."""
        text = self.expression.written
        values, faults = self.expression.evaluate(table, self.template)
        if not self.feature.optional and values.null_count:
            fix = "If that is expected, use coalesce, or write {expression: ..., optional: true}."
            faults += _faults(~is_valid(values), "missing", f"`{text}` is NULL. {fix}")
        if (not_finite := _not_finite(values)).any():
            for name in self.expression.reads:
                not_finite &= ~_not_finite(whole(table[name]))
            faults += _faults(
                not_finite,
                "not finite",
                f"`{text}` is infinite or NaN, as from dividing by 0 or from ln(-1). Guard it with CASE.",
            )
        values, cast_faults = cast_column(values, self.feature)
        return values, faults + cast_faults


def _feature_type(sql_type: str) -> tuple[str | None, str | None]:
    if sql_type.endswith(("int", "integer")):
        return "int64", None
    return _TYPES.get("date" if sql_type.startswith("timestamp") else sql_type, (None, None))


def _not_finite(values: pa.Array) -> np.ndarray:
    """Return a mask of the rows that contain an infinity or a NaN."""
    flags = np.zeros(len(values), bool)
    if pa.types.is_list(values.type):
        if (inner := _not_finite(values.flatten())).any():
            lengths = to_numpy(values.value_lengths().fill_null(0))
            flags[np.repeat(np.arange(len(values)), lengths)[inner]] = True
    elif pa.types.is_floating(values.type):
        flags = ~np.isfinite(to_numpy(values)) & is_valid(values)
    return flags


def _faults(rows: np.ndarray, reason: str, message: str) -> list[Fault]:
    return [Fault(row, reason, message) for row in np.flatnonzero(rows).tolist()]
