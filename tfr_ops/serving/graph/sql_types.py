"""DuckDB's types as TensorFlow's, and its casts between them.

A DECIMAL is a float64 that is rounded to its scale after each operation, which is exact up to 15 digits.
"""

import re
from typing import Any

from tfr_ops.serving.graph import times
from tfr_ops.serving.graph.values import NotInGraph, Value, both, divide, matches, tf

_BITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 64}
_DTYPES = {"BOOLEAN": tf.bool, "FLOAT": tf.float32, "DOUBLE": tf.float64, "VARCHAR": tf.string, "BLOB": tf.string}
_DTYPES |= dict.fromkeys([*_BITS, "TIMESTAMP", "TIMESTAMP WITH TIME ZONE", "DATE", "INTERVAL", '"NULL"'], tf.int64)
NUMBER = r"\s*[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:inf|infinity|nan))\s*"


def dtype_of(kind: str) -> Any:
    if scale_of(kind) is None and kind not in _DTYPES:
        raise NotInGraph(f"the SQL type {kind}")
    return _DTYPES.get(kind, tf.float64)


def scale_of(kind: str) -> int | None:
    found = re.fullmatch(r"DECIMAL\(\d+, ?(\d+)\)", kind)
    return int(found[1]) if found else None


def is_integer(kind: str) -> bool:
    return kind in _BITS


def is_time(kind: str) -> bool:
    return kind == "DATE" or kind.startswith("TIMESTAMP")


def out_of_range(values: Any, kind: str) -> Any:
    """Of floats that stand for integers of this type."""
    limit = 2.0 ** (_BITS[kind] - 1)
    return tf.logical_not(both(values >= -limit, values < limit))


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


def cast(value: Value, old: str, new: str) -> Value:
    data, dtype, scale = value.data, dtype_of(new), scale_of(old)
    if old == new or (is_time(old) and is_time(new) and new != "DATE"):
        return value
    if old == '"NULL"':
        return Value(tf.zeros([], dtype), null=True)
    if is_time(old) and new == "DATE":
        return value.with_data(times.truncated("day", data))
    if old == "VARCHAR":
        return _from_text(value, new)
    if new == "VARCHAR" and (is_integer(old) or old == "BOOLEAN"):
        return value.with_data(tf.strings.as_string(data))
    if any(is_time(kind) or kind in ("INTERVAL", "BLOB", "VARCHAR") for kind in (old, new)):
        raise NotInGraph(f"a cast from {old} to {new}")
    if is_integer(new) and data.dtype.is_floating:
        whole = tf.cast(tf.round(data) if scale is None else round_half_away(data), tf.float64)
        fails = out_of_range(whole, new)
        return value.with_data(tf.cast(tf.where(fails, tf.zeros_like(whole), whole), dtype), fails=fails)
    if is_integer(new) and _BITS[new] < _BITS.get(old, 0):
        return value.with_data(data, fails=out_of_range(tf.cast(data, tf.float64), new))
    result = tf.cast(data, dtype)
    if (new_scale := scale_of(new)) is not None and not is_integer(old):
        result = (
            divide(round_half_away(result * 10.0**new_scale), 10.0**new_scale)
            if scale is None
            else round_decimal(result, scale, new_scale)
        )
    overflows = data.dtype.is_floating and new == "FLOAT" and both(tf.math.is_finite(data), tf.math.is_inf(result))
    return value.with_data(result, fails=overflows)


def parse_number(text: Any, dtype: Any) -> tuple[Any, Any]:
    """The numbers, and which texts are not numbers. An integer may end in .0, and has up to 18 digits."""
    is_valid = matches(text, r"\s*[-+]?\d{1,18}(\.0*)?\s*" if dtype.is_integer else NUMBER)
    text = tf.strings.regex_replace(tf.where(is_valid, text, "0"), r"^\s*\+?|\s+$", "")
    text = tf.strings.regex_replace(text, r"\.0*$", "") if dtype.is_integer else text
    numbers = tf.strings.to_number(text, tf.int64 if dtype.is_integer else tf.float64)
    return tf.cast(numbers, dtype), tf.logical_not(is_valid)


def _from_text(value: Value, new: str) -> Value:
    if is_time(new):
        parsed, fails = times.parse_iso(value.data)
        return cast(value.with_data(parsed, fails=fails), "TIMESTAMP", new)
    if new in ("FLOAT", "DOUBLE"):
        parsed, fails = parse_number(value.data, dtype_of(new))
        return value.with_data(parsed, fails=fails)
    if not is_integer(new):
        raise NotInGraph(f"a cast from VARCHAR to {new}")
    (exact, not_whole), (rough, no_number) = (parse_number(value.data, dtype) for dtype in (tf.int64, tf.float64))
    rounded = cast(value.with_data(round_half_away(rough), fails=no_number), "DOUBLE", new)
    return Value(tf.where(not_whole, rounded.data, exact), value.null, rounded.failed)
