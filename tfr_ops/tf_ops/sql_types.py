"""DuckDB's types as TensorFlow's, and its casts between them."""

from functools import cache, partial
from typing import Any

from tfr_ops.errors import NotInGraph
from tfr_ops.expressions.expression import query
from tfr_ops.tf_ops import decimals, times
from tfr_ops.tf_ops.decimals import round_half_away, scale_of
from tfr_ops.tf_ops.numbers import parse_number
from tfr_ops.tf_ops.values import Value, both, divide, either, matches, tf

_BITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 64}
"""The bits of each type that a tensor has. A HUGEINT that needs more is unsure."""
_DTYPES = {"BOOLEAN": tf.bool, "FLOAT": tf.float32, "DOUBLE": tf.float64, "VARCHAR": tf.string, "BLOB": tf.string}
_DTYPES |= dict.fromkeys([*_BITS, "TIMESTAMP", "TIMESTAMP WITH TIME ZONE", "DATE", "INTERVAL", '"NULL"'], tf.int64)

# DuckDB reads more spellings than the layer, such as 1_000, 0x1F and 2024/1/5. It reads no text outside these patterns.
_MAY_BE_NUMBER = r"[\s\v]*[-+]*(?i:0[xb][\da-f_]*|[\d._]+(e[-+\d._]*)?|inf|infinity|nan\(.*\)|nan)?[\s\v]*"
_MAY_BE_TIME = r"[\s\v]*-?(?i:\d+[-/\\ ]\d+[-/\\ ]\d.*|(inf|epoch).*)"
# All of its releases read these alike.
_PLAIN_DECIMAL = r"\s*[-+]?(\d+\.?\d*|\.\d+)\s*"
_PLAIN_EXPONENT = r"\s*[-+]?\d{1,9}(\.\d{1,6})?[eE]\+?\d{1,2}\s*"
_MINUTES = r"\d{4}-\d\d-\d\d[T ]([01]\d|2[0-3]):[0-5]\d"
_OFFSET = r"(Z|[-+]([01]\d|2[0-3])(:?[0-5]\d)?)"
_PLAIN_TIME = rf"\d{{4}}-\d\d-\d\d|{_MINUTES}(:[0-5]\d(\.\d+)?{_OFFSET}?)?"


def dtype_of(kind: str) -> Any:
    if scale_of(kind) is None and kind not in _DTYPES:
        raise NotInGraph(f"the SQL type {kind}")
    return _DTYPES.get(kind, tf.float64)


def is_integer(kind: str) -> bool:
    return kind in _BITS


def is_time(kind: str) -> bool:
    return kind == "DATE" or kind.startswith("TIMESTAMP")


def smallest(kind: str) -> int:
    """The integer of this type whose negative does not fit."""
    return -(2 ** (_BITS[kind] - 1))


def out_of_range(values: Any, kind: str) -> Any:
    """Which of these floats, which stand for integers, do not fit this type."""
    limit = 2.0 ** (_BITS[kind] - 1)
    return tf.logical_not(both(values >= -limit, values < limit))


def with_overflow(value: Value, overflows: Any, kind: str) -> Value:
    """An integer fails where it overflows, but DuckDB's HUGEINT goes on beyond 64 bits."""
    if kind == "HUGEINT":
        return value.with_data(value.data, unsure=overflows)
    return value.with_data(value.data, fails=overflows)


@cache
def holds(condition: str) -> bool:
    """Whether this release of DuckDB finds the condition true. It is asked wherever releases differ."""
    return bool(query(f"SELECT {condition}")[0][0])


def cast(value: Value, old: str, new: str) -> Value:
    """The value of the type `old` as one of the type `new`, by DuckDB's rules."""
    data = value.data
    dtype = dtype_of(new)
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
        return _float_to_integer(value, old, new)
    if is_integer(new) and _BITS[new] < _BITS.get(old, 0):
        return value.with_data(data, fails=out_of_range(tf.cast(data, tf.float64), new))
    if (scale := scale_of(new)) is not None:
        return _to_decimal(value, old, new, scale)
    result = tf.cast(data, dtype)
    overflows = data.dtype.is_floating and new == "FLOAT" and both(tf.math.is_finite(data), tf.math.is_inf(result))
    return value.with_data(result, fails=overflows)


def _float_to_integer(value: Value, old: str, new: str) -> Value:
    value = decimals.rounded(value, old, new, tf.round if scale_of(old) is None else round_half_away)
    whole = tf.cast(value.data, tf.float64)
    overflows = out_of_range(whole, new)
    integers = tf.cast(tf.where(overflows, tf.zeros_like(whole), whole), tf.int64)
    return with_overflow(value.with_data(integers), overflows, new)


def _to_decimal(value: Value, old: str, new: str, scale: int) -> Value:
    result = value.with_data(tf.cast(value.data, tf.float64))
    if (old_scale := scale_of(old)) is not None:
        if scale < old_scale:
            result = decimals.rounded(result, old, new, partial(decimals.round_decimal, scale=old_scale, digits=scale))
    elif value.data.dtype.is_floating:
        scaled = round_half_away(result.data * 10.0**scale)
        if old == "FLOAT" and holds("(1000.1::FLOAT)::DECIMAL(18, 6) = 1000.099968"):
            scaled = tf.cast(tf.cast(scaled, tf.float32), tf.float64)  # It keeps no more digits than a FLOAT has.
        result = result.with_data(divide(scaled, 10.0**scale))
    result = result.with_data(result.data, unsure=decimals.is_at_limit(result.data, new))
    return result.with_data(result.data, fails=decimals.overflows(result.data, new))


def _from_text(value: Value, new: str) -> Value:
    if is_time(new):
        return _time_from_text(value, new)
    if is_integer(new):
        return _integer_from_text(value, new)
    if new not in ("FLOAT", "DOUBLE"):
        raise NotInGraph(f"a cast from VARCHAR to {new}")
    numbers, invalid = parse_number(value.data, dtype_of(new))
    # Releases of DuckDB differ in whether a number beyond the type's range is infinite.
    overflows = both(tf.math.is_inf(numbers), matches(value.data, r".*\d.*"))
    unsure = either(overflows, both(invalid, _may_be_number(value.data)))
    return value.with_data(numbers, fails=invalid, unsure=unsure)


def _may_be_number(text: Any) -> Any:
    return both(matches(text, _MAY_BE_NUMBER), matches(text, r".*[\dnN].*|.*[-+]\s+"))


def _integer_from_text(value: Value, new: str) -> Value:
    """Read a plain decimal, or a whole number with an exponent.

    DuckDB rounds by the first digit of the fraction, away from 0.
    """
    text = value.data
    is_plain = matches(text, _PLAIN_DECIMAL)
    whole_part = tf.strings.regex_replace(text, r"^\s*([-+]?)(\d*).*$", r"\10\2")  # The sign, a 0, and the digits.
    whole, too_long = parse_number(whole_part, tf.int64)
    rounds_away = both(is_plain, matches(text, r".*\.[5-9].*"))
    sign = 1 - 2 * tf.cast(matches(text, r"\s*-.*"), tf.int64)
    rounding = tf.cast(rounds_away, tf.int64) * sign
    is_rounded_at_limit = both(rounds_away, either(whole == smallest(new), whole == -smallest(new) - 1))

    floats, _ = parse_number(text, tf.float64)
    has_exponent = both(matches(text, _PLAIN_EXPONENT), floats == tf.floor(floats), tf.abs(floats) < 2.0**53)
    has_exponent = both(has_exponent, ~out_of_range(floats, new))
    from_exponent = tf.cast(tf.where(has_exponent, floats, tf.zeros_like(floats)), tf.int64)

    is_read = either(is_plain, has_exponent)
    integers = tf.where(is_plain, whole + rounding, from_exponent)
    unsure = either(is_rounded_at_limit, both(~is_read, _may_be_number(text)))
    result = value.with_data(integers, fails=~is_read, unsure=unsure)
    return cast(with_overflow(result, both(is_plain, too_long), new), "BIGINT", new)


def _time_from_text(value: Value, new: str) -> Value:
    is_plain = matches(value.data, _PLAIN_TIME)
    if holds(f"TRY_CAST('2000-01-01 23:00-05' AS {new}) IS NOT NULL"):
        is_plain = either(is_plain, matches(value.data, _MINUTES + _OFFSET))
    text = tf.strings.regex_replace(value.data, r"(\.\d{6})\d+", r"\1")  # Digits after the microseconds are cut.
    applies_offset = holds(f"CAST('2000-01-01 23:00:00-05' AS {new}) >= CAST('2000-01-02' AS {new})")
    if not applies_offset:
        text = tf.strings.regex_replace(text, r"(:\d\d(?:\.\d+)?)[-+][\d:]+$", r"\1")
    parsed, invalid = times.parse_iso(text)
    unsure = both(~is_plain, matches(value.data, _MAY_BE_TIME))
    return cast(value.with_data(parsed, fails=either(invalid, ~is_plain), unsure=unsure), "TIMESTAMP", new)
