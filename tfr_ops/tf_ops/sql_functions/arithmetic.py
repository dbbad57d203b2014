"""SQL's arithmetic operators, on numbers and on times."""

import operator
from collections.abc import Callable
from typing import Any

from tfr_ops.tf_ops import decimals, sql_types
from tfr_ops.tf_ops.decimals import scale_of
from tfr_ops.tf_ops.sql_functions.calls import Function, Typed, on_first, special_case
from tfr_ops.tf_ops.sql_functions.dates import time_arithmetic
from tfr_ops.tf_ops.sql_types import is_integer, is_time, smallest, with_overflow
from tfr_ops.tf_ops.values import Value, both, combined, divide, either, tf

_WRAP_DISTANCE = 2.0**62
"""An int64 that has wrapped round is further than this from the same result in floats."""


def _arithmetic(operation: Callable[[Any, Any], Any]) -> Function:
    def apply(arguments: list[Typed], kind: str) -> Value:
        if any(is_time(argument.kind) for argument in arguments):
            return time_arithmetic(operation, arguments, kind)
        if len(arguments) == 1:
            value = arguments[0].value
            return _signed(value, operator.neg, kind) if operation is operator.sub else value
        if (scale := scale_of(kind)) is not None:
            return _decimal_arithmetic(operation, arguments, kind, scale)
        left, right = (argument.to(kind) for argument in arguments)
        result = combined(operation(left.data, right.data), [left, right])
        if not is_integer(kind):
            return result
        rough = operation(tf.cast(left.data, tf.float64), tf.cast(right.data, tf.float64))
        if kind in ("BIGINT", "HUGEINT"):
            # Near the limit a float cannot tell, but a result that has wrapped round is far from it.
            has_wrapped = tf.abs(rough - tf.cast(result.data, tf.float64)) > _WRAP_DISTANCE
            return with_overflow(result, has_wrapped, kind)
        return with_overflow(result, sql_types.out_of_range(rough, kind), kind)

    return apply


def _signed(value: Value, operation: Callable[[Any], Any], kind: str) -> Value:
    """Negation or `abs`, which overflow for the smallest integer."""
    result = value.with_data(operation(value.data))
    return with_overflow(result, value.data == smallest(kind), kind) if is_integer(kind) else result


def _decimal_arithmetic(operation: Callable[[Any, Any], Any], arguments: list[Typed], kind: str, scale: int) -> Value:
    """The terms of a sum are cast to its type first, which may overflow."""
    is_product = operation is operator.mul
    left, right = (argument.to("DOUBLE" if is_product else kind) for argument in arguments)
    data = decimals.at_scale(operation(left.data, right.data), scale)
    loses_digits = False if is_product else decimals.loses_digits(left.data, right.data, data, kind)
    unsure = either(decimals.is_at_limit(data, kind), loses_digits)
    return combined(data, [left, right], fails=decimals.overflows(data, kind), unsure=unsure)


def _division(symbol: str) -> Function:
    """The operator /, // or %."""
    is_remainder = symbol == "%"

    def apply(arguments: list[Typed], kind: str) -> Value:
        is_decimal = scale_of(kind) is not None
        dividend, divisor = (argument.to("DOUBLE" if is_decimal else kind) for argument in arguments)
        divided = _integer_division if is_integer(kind) else _float_division
        result = divided(dividend, divisor, kind, is_remainder=is_remainder)
        return special_case(result, divisor.data == 0, f"1::{kind} {symbol} zero::{kind}")

    return apply


def _integer_division(dividend: Value, divisor: Value, kind: str, *, is_remainder: bool) -> Value:
    """The division of integers. It divides by 1 in place of 0 and -1, on which TensorFlow could fail the batch."""
    is_minus_one = divisor.data == -1
    safe_divisor = tf.where(either(divisor.data == 0, is_minus_one), tf.ones_like(divisor.data), divisor.data)
    overflows = both(dividend.data == smallest(kind), is_minus_one)
    if is_remainder:
        # Whether a remainder fails where the quotient overflows depends on DuckDB's optimiser.
        return combined(tf.truncatemod(dividend.data, safe_divisor), [dividend, divisor], unsure=overflows)
    quotient = tf.truncatediv(dividend.data, safe_divisor) * tf.where(is_minus_one, divisor.data, 1)
    return with_overflow(combined(quotient, [dividend, divisor]), overflows, kind)


def _float_division(dividend: Value, divisor: Value, kind: str, *, is_remainder: bool) -> Value:
    """The division of floats, or of DECIMALs that are held as floats."""
    scale = scale_of(kind)
    if not is_remainder:
        data = divide(dividend.data, divisor.data)
    elif scale is None:
        data = tf.truncatemod(dividend.data, divisor.data)
    else:
        factor = 10.0**scale
        data = divide(tf.truncatemod(tf.round(dividend.data * factor), tf.round(divisor.data * factor)), factor)
    unsure = False
    if scale is not None:
        unsure = either(decimals.is_inexact(dividend.data, kind), decimals.is_inexact(divisor.data, kind))
    return combined(data, [dividend, divisor], unsure=unsure)


def _abs(arguments: list[Typed], kind: str) -> Value:
    return _signed(arguments[0].value, tf.abs, kind)


FUNCTIONS: dict[str, Function] = {
    "+": _arithmetic(operator.add),
    "-": _arithmetic(operator.sub),
    "*": _arithmetic(operator.mul),
    **{symbol: _division(symbol) for symbol in ("/", "//", "%")},
    "mod": _division("%"),
    "abs": _abs,
    "sign": on_first(lambda x: tf.cast(x > 0, tf.int64) - tf.cast(x < 0, tf.int64)),
}
