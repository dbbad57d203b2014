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
    """None if the type is no DECIMAL."""
    found = _DECIMAL.fullmatch(kind)
    return int(found[2]) if found else None


def overflows(values: Any, kind: str) -> Any:
    return either(tf.math.is_nan(values), tf.abs(values) >= _limit(kind))


def is_at_limit(values: Any, kind: str) -> Any:
    """Whether it is unknown if they overflow."""
    return are_too_close(tf.abs(values), _limit(kind), kind)


def _limit(kind: str) -> float:
    width, scale = map(int, _DECIMAL.findall(kind)[0])
    return 10.0 ** (width - scale)


def is_inexact(values: Any, kind: str) -> Any:
    """Plain False for any other type."""
    scale = scale_of(kind)
    return scale is not None and tf.abs(values) >= 10.0 ** (_EXACT_DIGITS - scale)


def are_too_close(a: Any, b: Any, kind: str) -> Any:
    """Whether it is unknown which of them is greater."""
    return scale_of(kind) is not None and both(is_inexact(a, kind), tf.abs(a - b) <= tf.abs(a) * _ERROR)


def loses_digits(a: Any, b: Any, total: Any, kind: str) -> Any:
    """Whether the error of a term has come to the fore in their sum or difference."""
    has_cancelled = either(~is_inexact(total, kind), tf.abs(total) * _MAX_CANCELLATION < tf.abs(a))
    return both(either(is_inexact(a, kind), is_inexact(b, kind)), has_cancelled)


def rounded(value: Value, old: str, new: str, rounding: Callable[[Any], Any]) -> Value:
    """A result that is itself too long to be exact is not marked: whatever needs its last digits will see that."""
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
    return tf.where(tf.abs(scaled) < 2.0**52, divide(tf.round(scaled), 10.0**scale), values)


def round_decimal(values: Any, scale: int, digits: int) -> Any:
    if digits >= scale:
        return values
    return divide(round_half_away(divide(tf.round(values * 10.0**scale), 10.0 ** (scale - digits))), 10.0**digits)
