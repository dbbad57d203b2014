"""`derive: {name: expression}` adds or replaces features. An expression can use the features derived above it."""

import re
from collections.abc import Set
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import Field, RootModel

from tfr_ops.expressions import sql_tree
from tfr_ops.expressions.expression import Expression, Sql, outcomes_together
from tfr_ops.features.cast import Fault, cast_column, faults_where
from tfr_ops.findings import Finding
from tfr_ops.records.arrays import is_valid, to_numpy, whole
from tfr_ops.spec import Feature
from tfr_ops.transforms.base import Transform
from tfr_ops.transforms.batches import BadRecord, quarantine_rows, with_column
from tfr_ops.transforms.context import TransformContext
from tfr_ops.transforms.lineage import Lineage, Lineages, inputs_of
from tfr_ops.transforms.options import Declaration, NewName, ShortForm

if TYPE_CHECKING:
    from tfr_ops.tf_ops.columns import Column, Columns

_TYPES = {
    **dict.fromkeys(("float", "double", "decimal"), ("float32", "DOUBLE")),
    **dict.fromkeys(("varchar", "enum", "uuid"), ("string", "VARCHAR")),
    "date": ("timestamp", "TIMESTAMP"),
    "boolean": ("bool", None),
    "blob": ("bytes", None),
}
"""Maps a DuckDB type to a feature type, and to the SQL type that DuckDB casts the values to first."""
_JSON_SYNTAX = re.compile(r"json|->", re.IGNORECASE)


class DerivedFeature(ShortForm, Declaration):
    """A derived feature. Settings that are omitted are inferred from the expression."""

    main = "expression"
    expression: Sql
    """A DuckDB SQL expression over the features of one record."""


class DeriveOptions(RootModel[Annotated[dict[NewName, DerivedFeature], Field(min_length=1)]]):
    """A SQL expression for each feature to add or replace."""


class Derive(Transform):
    Options = DeriveOptions
    filters = False
    quarantines = True

    def __init__(self, context: TransformContext) -> None:
        super().__init__(context)
        self.formulas: dict[str, Formula] = {}
        lineage: dict[str, Lineage] = {}
        for name, options in context.parse(DeriveOptions).root.items():
            expression = Expression(options.expression, self.features, context.at(name))
            self.formulas[name] = Formula(expression, options, context.at(name))
            self.features[name] = self.formulas[name].feature
            lineage[name] = self.formulas[name].lineage_after(lineage)
        self.lineage = lineage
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

    def apply_to_requests(self, table: pa.Table, bad: list[BadRecord], needed: Set[str], useful: Set[str]) -> pa.Table:
        required = self._formulas_for(needed)
        formulas = self._formulas_for(needed | useful)
        count = len(table)
        outcomes = _outcomes_of_independent(formulas, table)
        for name, formula in formulas.items():
            has_same_records = len(table) == count
            values, faults = formula.evaluate(table, outcomes.get(name) if has_same_records else None)
            table = with_column(table, name, values)
            if name in required:
                table = quarantine_rows(table, name, faults, bad)
        return table

    def in_graph(self, columns: "Columns", needed: Set[str]) -> "Columns":
        for name, formula in self._formulas_for(needed).items():
            columns = columns | {name: formula.in_graph(name, columns)}
        return columns

    def hidden_outputs(self, hidden_inputs: Set[str]) -> set[str]:
        """Text that is made from a hidden value, or from a variable, may still hold it."""
        hidden = set(hidden_inputs)
        for name, formula in self.formulas.items():
            expression = formula.expression
            has_variable = expression.written != expression.text
            is_text = formula.type in ("string", "bytes") or formula.copies_a_feature
            if is_text and (has_variable or hidden & expression.reads):
                hidden.add(name)
            else:
                hidden.discard(name)
        return hidden

    def quotable_features(self, output: str | None) -> Set[str] | None:
        return self.formulas[output].expression.reads if output else self.reads

    def text_inputs(self, outputs: Set[str]) -> Set[str]:
        inputs: set[str] = set()
        originals: dict[str, str | None] = {name: name for name in self.context.features}
        for name, formula in self._formulas_for(outputs).items():
            if not (formula.copies_a_feature or _JSON_SYNTAX.search(formula.expression.text)):
                inputs.update(filter(None, map(originals.get, formula.expression.reads)))
            originals[name] = self.lineage[name].original
        return inputs

    def _formulas_for(self, outputs: Set[str]) -> dict[str, "Formula"]:
        """The formulas that these features depend on, in the order in which they are evaluated."""
        needed = set(outputs)
        last_first = {}
        for name, formula in reversed(self.formulas.items()):
            if name in needed:
                needed = (needed - {name}) | formula.expression.reads
                last_first[name] = formula
        return dict(reversed(last_first.items()))


class Formula:
    """An expression and the feature that it produces."""

    def __init__(self, expression: Expression, options: DerivedFeature, context: TransformContext) -> None:
        self.expression = expression
        element = expression.type
        self.depth = 0
        while element.id in ("list", "array"):
            element = element.children[0][1]
            self.depth += 1
        self.type, cast_type = _feature_type(element.id)
        self.template = "{}"
        """The SQL around the expression, with {} in its place."""
        if cast_type:
            list_suffix = "[]" * self.depth
            self.template = f"CAST({{}} AS {cast_type}{list_suffix})"
        is_declared_null = bool(options.type) and "null" in element.id.lower()
        if self.type is None and not is_declared_null:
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

    def lineage_after(self, earlier: Lineages) -> Lineage:
        """The formula's lineage in terms of the step's inputs. `earlier` is that of the formulas above this one."""
        reads = self.expression.reads
        is_copy = self._copy_of(self.feature.type) is not None
        is_copy &= all(earlier[name].effect == "copied" for name in reads & earlier.keys())
        return Lineage(effect="copied" if is_copy else "computed", inputs=sorted(inputs_of(earlier, reads)))

    def _copy_of(self, kind: str | None) -> Feature | None:
        """Return the input feature, if the expression is just its name and its type is `kind` (None matches any)."""
        feature = sql_tree.plain_feature(self.expression.tree, self.expression.inputs)
        return feature if feature and kind in (None, feature.type) else None

    def _inferred(self, given: dict[str, Any]) -> dict[str, Any]:
        tree = self.expression.tree
        inputs = self.expression.inputs
        if original := self._copy_of(given.get("type")):
            left_out = {"column", "format"}
            if given.get("optional") is False:
                left_out.add("default")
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

    def evaluate(self, table: pa.Table, outcomes: pa.Array | None = None) -> tuple[pa.Array, list[Fault]]:
        """Return the values and the faults. If a row has several faults, the first is the cause."""
        text = self.expression.written
        values, faults = self.expression.evaluate(table, self.template, outcomes)
        if not self.feature.optional and values.null_count:
            fix = "If that is expected, use coalesce, or write {expression: ..., optional: true}."
            faults += faults_where(~is_valid(values), "missing", f"`{text}` is NULL. {fix}")
        if (not_finite := _not_finite(values)).any():
            for name in self.expression.reads:
                not_finite &= ~_not_finite(whole(table[name]))
            faults += faults_where(
                not_finite,
                "not finite",
                f"`{text}` is infinite or NaN, as from dividing by 0 or from ln(-1). Guard it with CASE.",
            )
        values, cast_faults = cast_column(values, self.feature)
        return values, faults + cast_faults

    def in_graph(self, name: str, columns: "Columns") -> "Column":
        from tfr_ops.tf_ops.formulas import derived

        return derived(name, self.expression, self.feature, columns, is_time=self.type == "timestamp")


def _outcomes_of_independent(formulas: dict[str, Formula], table: pa.Table) -> dict[str, pa.Array | None]:
    """Run in one query the formulas that read none above them. For a single record, each has a quicker way."""
    independent = {}
    above: set[str] = set()
    for name, formula in formulas.items():
        if above.isdisjoint(formula.expression.reads):
            independent[name] = formula.expression, formula.template
        above.add(name)
    if len(table) <= 1 or len(independent) <= 1:
        return {}
    return dict(zip(independent, outcomes_together(table, list(independent.values())), strict=True))


def _feature_type(sql_type: str) -> tuple[str | None, str | None]:
    """The feature type for a DuckDB type, and the SQL type that the values are cast to first, if any."""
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
