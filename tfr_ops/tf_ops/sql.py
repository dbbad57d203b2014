"""A SQL expression as TensorFlow ops. DuckDB parses it, gives the type of each part, and works out the constants.

In the `sql*` modules, `kind` is the name of a DuckDB type, such as BIGINT or DECIMAL(18,3).
"""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import reduce
from typing import Any

from tfr_ops.errors import NotInGraph
from tfr_ops.expressions import sql_tree
from tfr_ops.expressions.expression import Expression, query
from tfr_ops.expressions.sql_tree import Node
from tfr_ops.tf_ops.decimals import are_too_close, scale_of
from tfr_ops.tf_ops.sql_functions import FUNCTIONS
from tfr_ops.tf_ops.sql_functions.calls import Typed
from tfr_ops.tf_ops.sql_types import dtype_of, is_time
from tfr_ops.tf_ops.values import Value, any_unsure, both, choose, combined, either, needing, tf

_ORDERS = {
    "COMPARE_EQUAL": lambda less, equal: equal,
    "COMPARE_NOTEQUAL": lambda less, equal: ~equal,
    "COMPARE_LESSTHAN": lambda less, equal: less(),
    "COMPARE_LESSTHANOREQUALTO": lambda less, equal: less() | equal,
    "COMPARE_GREATERTHAN": lambda less, equal: ~(less() | equal),
    "COMPARE_GREATERTHANOREQUALTO": lambda less, equal: ~less(),
}
"""Each comparison in terms of "less" and "equal". The first is a function, since texts have no order in TensorFlow."""
_DISTINCTIONS = {"COMPARE_DISTINCT_FROM", "COMPARE_NOT_DISTINCT_FROM"}
_COMPARISONS = {*_ORDERS, *_DISTINCTIONS, "COMPARE_BETWEEN", "COMPARE_IN", "COMPARE_NOT_IN", "nullif"}


class Translator:
    def __init__(self, expression: Expression, inputs: Mapping[str, Value]) -> None:
        self.expression = expression
        self.inputs = {name.lower(): value for name, value in inputs.items()}

    def translate(self, node: Node) -> Typed:
        name = sql_tree.kind_of(node)
        operands = list(sql_tree.operands_of(node))
        kind = self._type(self._sql(node))
        dtype_of(kind)  # It raises for a type that no tensor can hold.
        if not self._reads_inputs(node):
            return self._constant(self._sql(node), kind)
        if node["class"] == "COLUMN_REF":
            return Typed(self.inputs[node["column_names"][0].lower()], kind)
        if node.get("schema"):
            raise NotInGraph(f"{node['schema']}.{name}(). Write {name}({node['schema']})")
        if name not in FUNCTIONS:
            return Typed(self._special_form(name, node, operands, kind), kind)
        try:
            return Typed(FUNCTIONS[name]([self.translate(operand) for operand in operands], kind), kind)
        except (TypeError, ValueError):
            raise NotInGraph(f"{name}() with these arguments") from None

    def _special_form(self, name: str, node: Node, operands: list[Node], kind: str) -> Value:
        """The operations that do not simply give NULL for NULL, or that compare."""
        if name in _COMPARISONS:
            return self._comparison(name, operands)
        if name in ("CASE_EXPR", "if"):
            return self._case(operands, kind)
        if name in ("OPERATOR_CAST", "OPERATOR_TRY"):
            inner = self.translate(operands[0])
            value = inner.to(kind)
            if name == "OPERATOR_CAST" and not node.get("try_cast"):
                return value
            # TRY_CAST forgives only the cast itself, and TRY its operand too.
            failed = inner.value.failed if name == "OPERATOR_CAST" else False
            return replace(value.null_where(value.failed), failed=failed)
        if name in ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"):
            value = self.translate(operands[0]).value
            return needing([value], tf.equal(value.null, name == "OPERATOR_IS_NULL"))
        if name not in _FOLDS and name != "OPERATOR_NOT":
            raise NotInGraph(f"the function {name}()" if node["class"] == "FUNCTION" else f"`{self._sql(node)}`")
        values = [self._as(operand, kind) for operand in operands]
        if name == "concat":
            values.insert(0, Value(tf.constant("")))
        return _not(values[0]) if name == "OPERATOR_NOT" else reduce(_FOLDS[name], values)

    def _case(self, operands: list[Node], kind: str) -> Value:
        """The operands alternate between WHEN and THEN, and end with ELSE. The result is built up from that end."""
        branches = list(zip(operands[:-1:2], operands[1::2], strict=True))
        result = self._as(operands[-1], kind)
        for when, then in reversed(branches):
            condition = self._as(when, "BOOLEAN")
            result = choose(_is_true(condition), self._as(then, kind), result)
            result = needing([condition, result], result.data, result.null)
        return result

    def _comparison(self, name: str, operands: list[Node]) -> Value:
        kind = self._type(f"coalesce({', '.join(map(self._sql, operands))})")
        first, *others = (self._as(operand, kind) for operand in operands)
        if name in _ORDERS:
            return _compare(name, first, others[0], kind)
        if name == "COMPARE_BETWEEN":
            return _and(
                _compare("COMPARE_GREATERTHANOREQUALTO", first, others[0], kind),
                _compare("COMPARE_LESSTHANOREQUALTO", first, others[1], kind),
            )
        equal = reduce(_or, (_compare("COMPARE_EQUAL", first, other, kind) for other in others))
        is_equal = _is_true(equal)
        if name == "nullif":
            value = self.translate(operands[0]).value
            return needing([equal], value.data, either(value.null, is_equal))
        if name in _DISTINCTIONS:
            is_same = either(is_equal, both(first.null, others[0].null))
            return needing([equal], tf.equal(is_same, name == "COMPARE_NOT_DISTINCT_FROM"))
        return equal if name == "COMPARE_IN" else _not(equal)

    def _reads_inputs(self, node: Node) -> bool:
        return any(name.lower() in self.inputs for name in sql_tree.names(node))

    def _as(self, node: Node, kind: str) -> Value:
        """The node's value, cast to this type."""
        if self._reads_inputs(node):
            return self.translate(node).to(kind)
        return self._constant(f"CAST({self._sql(node)} AS {kind})", kind).value

    def _sql(self, node: Node) -> str:
        return self.expression.text_of(node)

    def _type(self, sql: str) -> str:
        return str(self.expression.type_of(sql))

    def _constant(self, sql: str, kind: str) -> Typed:
        if kind == "INTERVAL" and query(f"SELECT year({sql}) <> 0 OR month({sql}) <> 0")[0][0]:
            raise NotInGraph("an interval of months or years")
        [(constant,)] = query(f"SELECT CAST({sql} AS TIMESTAMP)" if is_time(kind) else f"SELECT {sql}")
        if constant is None:
            return Typed(Value(tf.zeros([], dtype_of(kind)), null=True), kind, constant)
        return Typed(Value(tf.constant(_tensor_data(constant, kind), dtype_of(kind))), kind, constant)


def _tensor_data(constant: Any, kind: str) -> Any:
    """A constant that DuckDB has given, as a tensor holds it: a DECIMAL as a float, and a time in microseconds."""
    if isinstance(constant, Decimal) or scale_of(kind) is not None:
        return float(constant)
    data = constant
    if isinstance(data, date):
        data = datetime.fromisoformat(str(data)).replace(tzinfo=UTC) - datetime.fromtimestamp(0, UTC)
    if isinstance(data, timedelta):
        data = data // timedelta(microseconds=1)
    if isinstance(data, int) and not -(2**63) <= data < 2**63:
        raise NotInGraph(f"the number {data}, which needs more than 64 bits")
    return data


def _is_true(value: Value) -> Any:
    return both(value.data, tf.logical_not(value.null))


def _is_false(value: Value) -> Any:
    return both(~value.data, tf.logical_not(value.null))


def _is_nan(data: Any) -> Any:
    return tf.math.is_nan(data) if data.dtype.is_floating else tf.constant(False)


def _less(left: Any, right: Any) -> Any:
    """In SQL, NaN is greater than every number."""
    if left.dtype == tf.string:
        raise NotInGraph("comparing the order of two texts")
    left, right = (tf.cast(data, tf.int64) if data.dtype == tf.bool else data for data in (left, right))
    return either(left < right, both(_is_nan(right), ~_is_nan(left)))


def _compare(name: str, left: Value, right: Value, kind: str) -> Value:
    equal = either(left.data == right.data, both(_is_nan(left.data), _is_nan(right.data)))
    outcome = _ORDERS[name](lambda: _less(left.data, right.data), equal)
    return combined(outcome, [left, right], unsure=are_too_close(left.data, right.data, kind))


def _not(value: Value) -> Value:
    return value.with_data(tf.logical_not(value.data))


def _and(left: Value, right: Value) -> Value:
    is_false = either(_is_false(left), _is_false(right))
    return needing([left, right], ~is_false, both(~is_false, either(left.null, right.null)))


def _or(left: Value, right: Value) -> Value:
    return _not(_and(_not(left), _not(right)))


def _coalesce(left: Value, right: Value) -> Value:
    result = choose(both(left.null, tf.logical_not(left.failed)), right, left)
    return replace(result, unsure=any_unsure([left, result]))


def _extreme(left: Value, right: Value, takes_right: Any) -> Value:
    """The value that `takes_right` picks, or the other where that one is NULL."""
    result = choose(either(left.null, both(tf.logical_not(right.null), takes_right)), right, left)
    return needing([left, right], result.data, result.null)


_FOLDS = {
    "CONJUNCTION_AND": _and,
    "CONJUNCTION_OR": _or,
    "OPERATOR_COALESCE": _coalesce,
    "greatest": lambda left, right: _extreme(left, right, _less(left.data, right.data)),
    "least": lambda left, right: _extreme(left, right, _less(right.data, left.data)),
    "concat": lambda left, right: needing([left, right], left.data + tf.where(right.null, "", right.data)),
}
"""The operations that take any number of operands, two at a time."""
