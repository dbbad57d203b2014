"""What the translations of SQL's functions are given, and the parts that they share."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from tfr_ops.errors import NotInGraph
from tfr_ops.expressions.expression import query
from tfr_ops.tf_ops.sql_types import cast, dtype_of
from tfr_ops.tf_ops.values import Value, tf

_NOT_CONSTANT = object()


class Typed(NamedTuple):
    value: Value
    kind: str
    """Its DuckDB type."""
    constant: Any = _NOT_CONSTANT

    def to(self, kind: str) -> Value:
        return cast(self.value, self.kind, kind)

    @property
    def literal(self) -> Any:
        if self.constant is _NOT_CONSTANT or self.constant is None:
            raise NotInGraph("a pattern, a position or a unit that is not a constant")
        return self.constant


Function = Callable[[list[Typed], str], Value]
"""Takes the arguments and the type of the result."""


@cache
def _outcome(expression: str) -> str:
    """Whether the expression "fails", is "null" or has a "value". Releases of DuckDB differ in such cases as ln(0)."""
    [(result,)] = query(f"SELECT TRY(struct_pack(value := {expression})) FROM (SELECT unnest([0]) AS zero)")
    if result is None:
        return "fails"
    return "null" if result["value"] is None else "value"


def special_case(value: Value, where: Any, example: str) -> Value:
    """Makes the value NULL or failed at `where`, if that is what DuckDB does with the `example`."""
    if _outcome(example) == "null":
        return value.null_where(where)
    return value.with_data(value.data, fails=where) if _outcome(example) == "fails" else value


def on_first(operation: Callable[..., Any]) -> Function:
    """A function of its first argument, whose other arguments must be constants."""

    def apply(arguments: list[Typed], kind: str) -> Value:
        first = arguments[0].value
        constants = [argument.literal for argument in arguments[1:]]
        return first.with_data(tf.cast(operation(first.data, *constants), dtype_of(kind)))

    return apply
