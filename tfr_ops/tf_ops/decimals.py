"""DuckDB's DECIMAL as a float64 that is rounded to its scale after each operation.

That is exact up to 15 digits. A longer one is as near as a float gets, which will do for a float feature. Where its
last digits would decide something, as in a comparison or in rounding, the value is marked as unsure.
"""

import re
from collections.abc import Callable
from typing import Any

from tfr_ops.tf_ops.values import Value, both, divide, either, tf

_EXACT_DIGITS = 15
_ERROR = 1e-13
"""The relative error that a longer one may have gathered."""
_MAX_CANCELLATION = 100
"""How much smaller than its terms a sum may be before their errors exceed `_ERROR`."""
_DECIMAL = re.compile(r"DECIMAL\((\d+), ?(\d+)\)")


def scale_of(kind: str) -> int | None:
    """The number of digits after the point, or None if the type is no DECIMAL."""
    match = _DECIMAL.fullmatch(kind)
    return int(match[2]) if match else None


def overflows(values: Any, kind: str) -> Any:
    return either(tf.math.is_nan(values), tf.abs(values) >= _limit(kind))


def is_at_limit(values: Any, kind: str) -> Any:
    """Whether it is unknown if they overflow."""
    return are_too_close(tf.abs(values), _limit(kind), kind)


def _limit(kind: str) -> float:
    width, scale = map(int, _DECIMAL.findall(kind)[0])
    return 10.0 ** (width - scale)


def is_inexact(values: Any, kind: str) -> Any:
    """Whether a DECIMAL has more digits than a float64 holds. It is a plain False for any other type."""
    scale = scale_of(kind)
    return scale is not None and tf.abs(values) >= 10.0 ** (_EXACT_DIGITS - scale)


def are_too_close(left: Any, right: Any, kind: str) -> Any:
    """Whether it is unknown which of them is greater."""
    return scale_of(kind) is not None and both(is_inexact(left, kind), tf.abs(left - right) <= tf.abs(left) * _ERROR)


def loses_digits(left: Any, right: Any, total: Any, kind: str) -> Any:
    """Whether the error of a term has come to the fore in their sum or difference."""
    has_cancelled = either(~is_inexact(total, kind), tf.abs(total) * _MAX_CANCELLATION < tf.abs(left))
    return both(either(is_inexact(left, kind), is_inexact(right, kind)), has_cancelled)


def rounded(value: Value, old: str, new: str, rounding: Callable[[Any], Any]) -> Value:
    """The value after `rounding`, as the type `new`. It is unsure where inexact digits may have decided the result.

    A result that is itself too long to be exact is not marked: whatever needs its last digits will see that.
    """
    data = value.data
    result = rounding(data)
    if scale_of(old) is None:
        return value.with_data(result)
    is_on_edge = rounding(data * (1 - _ERROR)) != rounding(data * (1 + _ERROR))
    looks_exact = tf.logical_not(is_inexact(result, new))
    return value.with_data(result, unsure=both(is_inexact(data, old), is_on_edge, looks_exact))


def round_half_away(values: Any) -> Any:
    whole = tf.floor(tf.abs(values))
    return tf.sign(values) * (whole + tf.cast(tf.abs(values) - whole >= 0.5, values.dtype))


def at_scale(values: Any, scale: int) -> Any:
    scaled = values * 10.0**scale
    has_fraction = tf.abs(scaled) < 2.0**52  # Every larger float64 is whole.
    return tf.where(has_fraction, divide(tf.round(scaled), 10.0**scale), values)


def round_decimal(values: Any, scale: int, digits: int) -> Any:
    if digits >= scale:
        return values
    unscaled = tf.round(values * 10.0**scale)
    whole = round_half_away(divide(unscaled, 10.0 ** (scale - digits)))
    return divide(whole, 10.0**digits)
