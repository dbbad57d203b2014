"""SQL's rounding, logarithms, powers and trigonometry."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from tfr_ops.errors import NotInGraph
from tfr_ops.tf_ops import decimals, sql_types
from tfr_ops.tf_ops.decimals import round_half_away, scale_of
from tfr_ops.tf_ops.sql_functions.calls import Function, Typed, special_case
from tfr_ops.tf_ops.sql_types import dtype_of, is_integer
from tfr_ops.tf_ops.values import Value, both, combined, divide, tf


def _math(operation: Callable[..., Any], *special: tuple[Callable[[Any], Any], str]) -> Function:
    """A function of DOUBLEs. Each `special` case is a test of the first argument, and an example of it in SQL."""

    def apply(arguments: list[Typed], kind: str) -> Value:
        values = [argument.to("DOUBLE") for argument in arguments]
        result = combined(operation(*(value.data for value in values)), values)
        for where, example in special:
            result = special_case(result, where(values[0].data), example)
        return result

    return apply


def _logarithm(base: float) -> Function:
    def operation(*values: Any) -> Any:
        if len(values) > 1:
            raise NotInGraph("log() with a base. Write ln(x) / ln(base)")
        result = tf.math.log(values[0]) / math.log(base)
        if base == math.e:
            return result
        # So that floor(log10(1000)) is 3.
        exponent = tf.round(result)
        if base == 10:  # Beyond 1e22, `pow` may be a bit off.
            whole = tf.cast(tf.where(tf.math.is_finite(exponent), exponent, tf.zeros_like(exponent)), tf.int64)
            power = tf.strings.to_number("1e" + tf.strings.as_string(whole), tf.float64)
        else:
            power = tf.pow(tf.constant(base, tf.float64), exponent)
        return tf.where(both(power == values[0], tf.math.is_finite(exponent)), exponent, result)

    return _math(operation, (lambda x: x == 0, "ln(zero)"), (lambda x: x < 0, "ln(zero - 1)"))


def _rounding(operation: Callable[[Any], Any]) -> Function:
    def apply(arguments: list[Typed], kind: str) -> Value:
        value = arguments[0].value
        digits = arguments[1].literal if len(arguments) > 1 else 0
        if digits and (operation is not round_half_away or digits < 0):
            raise NotInGraph("rounding to tens, or a number of digits in another function than round()")
        if is_integer(arguments[0].kind):
            return arguments[0].to(kind)
        if (scale := scale_of(arguments[0].kind)) is not None:
            if digits >= scale:
                return value
            rounding = partial(decimals.round_decimal, scale=scale, digits=digits) if digits else operation
            return decimals.rounded(value, arguments[0].kind, kind, rounding)
        numbers = tf.cast(value.data, tf.float64)
        whole = _scaled_and_rounded(numbers, digits) if digits else operation(numbers)
        rounded = divide(whole, 10.0**digits)
        return value.with_data(tf.where(tf.math.is_finite(rounded), tf.cast(rounded, dtype_of(kind)), value.data))

    return apply


def _scaled_and_rounded(numbers: Any, digits: int) -> Any:
    """2.675 is a little less as a float, but 100 times that is 267.5. Newer releases of DuckDB are not misled."""
    factor = 10.0**digits
    scaled = numbers * factor
    whole = round_half_away(scaled)
    if not sql_types.holds("round(2.675::DOUBLE, 2) < 2.675"):
        return whole
    # Each of the two parts has so few bits that its product is exact.
    high = tf.cast(tf.cast(tf.abs(numbers), tf.float32), tf.float64)
    low = tf.abs(numbers) - high
    was_rounded_up = low * factor < tf.abs(scaled) - high * factor
    is_false_tie = both(tf.abs(whole - scaled) == 0.5, was_rounded_up)
    return tf.where(is_false_tie, whole - tf.sign(whole), whole)


_INFINITE = (tf.math.is_inf, "sin('inf'::DOUBLE + zero)")
FUNCTIONS: dict[str, Function] = {
    "round": _rounding(round_half_away),
    "floor": _rounding(tf.floor),
    "ceil ceiling": _rounding(tf.math.ceil),
    "trunc": _rounding(lambda x: tf.sign(x) * tf.floor(tf.abs(x))),
    "sqrt": _math(tf.sqrt, (lambda x: x < 0, "sqrt(zero - 1)")),
    "exp": _math(tf.exp),
    "pow power ** ^": _math(tf.pow),
    "ln": _logarithm(math.e),
    "log log10": _logarithm(10),
    "log2": _logarithm(2),
    **{name: _math(getattr(tf, name), _INFINITE) for name in ("sin", "cos", "tan")},
    **{name: _math(getattr(tf, name)) for name in ("tanh", "atan", "atan2")},
    "radians": _math(lambda x: x * (math.pi / 180)),
    "degrees": _math(lambda x: x * (180 / math.pi)),
    **{f"is{name}": _math(getattr(tf.math, f"is_{name}")) for name in ("nan", "inf", "finite")},
}
