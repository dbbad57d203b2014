"""A SQL expression as TensorFlow ops. DuckDB parses it, gives the type of each part, and works out the constants."""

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
from tfr_ops.tf_ops.sql_functions import FUNCTIONS, Typed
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


class Translator:
    def __init__(self, expression: Expression, inputs: Mapping[str, Value]) -> None:
        self.expression = expression
        self.inputs = {name.lower(): value for name, value in inputs.items()}

    def translate(self, node: Node) -> Typed:
        name = sql_tree.kind_of(node)
        operands = list(sql_tree.operands_of(node))
        kind = self._type(self._sql(node))
        dtype_of(kind)
        if not self.inputs.keys() & {own.lower() for own in sql_tree.names(node)}:
            return self._constant(self._sql(node), kind)
        if node["class"] == "COLUMN_REF":
            return Typed(self.inputs[node["column_names"][0].lower()], kind)
        if node.get("schema"):
            raise NotInGraph(f"{node['schema']}.{name}(). Write {name}({node['schema']})")
        if name not in FUNCTIONS:
            return Typed(self._special_form(name, node, operands, kind), kind)
        try:
            return Typed(FUNCTIONS[name]([self.translate(own) for own in operands], kind), kind)
        except (TypeError, ValueError):
            raise NotInGraph(f"{name}() with these arguments") from None

    def _special_form(self, name: str, node: Node, operands: list[Node], kind: str) -> Value:
        """Those that do not simply give NULL for NULL, or that compare."""
        if (
            name in _ORDERS
            or "DISTINCT_FROM" in name
            or name in ("COMPARE_BETWEEN", "COMPARE_IN", "COMPARE_NOT_IN", "nullif")
        ):
            return self._comparison(name, operands)
        if name in ("CASE_EXPR", "if"):
            result = self._as(operands[-1], kind)
            for when, then in list(zip(operands[:-1:2], operands[1::2], strict=True))[::-1]:
                condition = self._as(when, "BOOLEAN")
                result = choose(both(condition.data, tf.logical_not(condition.null)), self._as(then, kind), result)
                result = needing([condition, result], result.data, result.null)
            return result
        if name in ("OPERATOR_CAST", "OPERATOR_TRY"):
            inner = self.translate(operands[0])
            value = inner.to(kind)
            if name == "OPERATOR_CAST" and not node.get("try_cast"):
                return value
            return replace(value.null_where(value.failed), failed=name == "OPERATOR_CAST" and inner.value.failed)
        if name in ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"):
            value = self.translate(operands[0]).value
            return needing([value], tf.equal(value.null, name == "OPERATOR_IS_NULL"))
        if name not in _FOLDS and name != "OPERATOR_NOT":
            raise NotInGraph(f"the function {name}()" if node["class"] == "FUNCTION" else f"`{self._sql(node)}`")
        values = [self._as(own, kind) for own in operands]
        if name == "concat":
            values.insert(0, Value(tf.constant("")))
        return _not(values[0]) if name == "OPERATOR_NOT" else reduce(_FOLDS[name], values)

    def _comparison(self, name: str, operands: list[Node]) -> Value:
        kind = self._type(f"coalesce({', '.join(map(self._sql, operands))})")
        first, *others = (self._as(own, kind) for own in operands)
        if name in _ORDERS:
            return _compare(name, first, others[0], kind)
        if name == "COMPARE_BETWEEN":
            return _and(
                _compare("COMPARE_GREATERTHANOREQUALTO", first, others[0], kind),
                _compare("COMPARE_LESSTHANOREQUALTO", first, others[1], kind),
            )
        equal = reduce(_or, (_compare("COMPARE_EQUAL", first, other, kind) for other in others))
        is_equal = both(equal.data, tf.logical_not(equal.null))
        if name == "nullif":
            value = self.translate(operands[0]).value
            return needing([equal], value.data, either(value.null, is_equal))
        if "DISTINCT_FROM" in name:
            is_same = either(is_equal, both(first.null, others[0].null))
            return needing([equal], tf.equal(is_same, name == "COMPARE_NOT_DISTINCT_FROM"))
        return equal if name == "COMPARE_IN" else _not(equal)

    def _as(self, node: Node, kind: str) -> Value:
        if self.inputs.keys() & {own.lower() for own in sql_tree.names(node)}:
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
        data = (
            float(constant)
            if isinstance(constant, Decimal) or (constant is not None and scale_of(kind) is not None)
            else constant
        )
        if isinstance(constant, date):
            data = datetime.fromisoformat(str(constant)).replace(tzinfo=UTC) - datetime.fromtimestamp(0, UTC)
        data = data // timedelta(microseconds=1) if isinstance(data, timedelta) else data
        if isinstance(data, int) and not -(2**63) <= data < 2**63:
            raise NotInGraph(f"the number {data}, which needs more than 64 bits")
        tensor = tf.zeros([], dtype_of(kind)) if constant is None else tf.constant(data, dtype_of(kind))
        return Typed(Value(tensor, null=constant is None), kind, constant)


def _is_nan(data: Any) -> Any:
    return tf.math.is_nan(data) if data.dtype.is_floating else tf.constant(False)


def _less(a: Any, b: Any) -> Any:
    """In SQL, NaN is greater than every number."""
    if a.dtype == tf.string:
        raise NotInGraph("comparing the order of two texts")
    a, b = (tf.cast(own, tf.int64) if own.dtype == tf.bool else own for own in (a, b))
    return either(a < b, both(_is_nan(b), ~_is_nan(a)))


def _compare(name: str, a: Value, b: Value, kind: str) -> Value:
    equal = either(a.data == b.data, both(_is_nan(a.data), _is_nan(b.data)))
    return combined(
        _ORDERS[name](lambda: _less(a.data, b.data), equal), [a, b], unsure=are_too_close(a.data, b.data, kind)
    )


def _not(value: Value) -> Value:
    return value.with_data(tf.logical_not(value.data))


def _and(a: Value, b: Value) -> Value:
    is_false = either(*(both(~own.data, tf.logical_not(own.null)) for own in (a, b)))
    return needing([a, b], ~is_false, both(~is_false, either(a.null, b.null)))


def _or(a: Value, b: Value) -> Value:
    return _not(_and(_not(a), _not(b)))


def _coalesce(a: Value, b: Value) -> Value:
    result = choose(both(a.null, tf.logical_not(a.failed)), b, a)
    return replace(result, unsure=any_unsure([a, result]))


def _extreme(a: Value, b: Value, takes_second: Any) -> Value:
    result = choose(either(a.null, both(tf.logical_not(b.null), takes_second)), b, a)
    return needing([a, b], result.data, result.null)


_FOLDS = {
    "CONJUNCTION_AND": _and,
    "CONJUNCTION_OR": _or,
    "OPERATOR_COALESCE": _coalesce,
    "greatest": lambda a, b: _extreme(a, b, _less(a.data, b.data)),
    "least": lambda a, b: _extreme(a, b, _less(b.data, a.data)),
    "concat": lambda a, b: needing([a, b], a.data + tf.where(b.null, "", b.data)),
}
