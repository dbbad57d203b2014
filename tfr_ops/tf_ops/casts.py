"""Tensors to a feature's type, by the rules for reading a source, as far as TensorFlow's ops can follow them."""

import re
from typing import Any

from tfr_ops.errors import NotInGraph
from tfr_ops.features.base import MISSING_WORDS
from tfr_ops.features.numbers import NUMBER
from tfr_ops.features.text import FALSE_WORDS, TRUE_WORDS
from tfr_ops.features.times import YEAR_10000
from tfr_ops.spec import Feature
from tfr_ops.spec.time_format import SERIAL_DATES, UNITS, to_regex
from tfr_ops.tf_ops import times
from tfr_ops.tf_ops.numbers import parse_number
from tfr_ops.tf_ops.sql_types import out_of_range
from tfr_ops.tf_ops.values import Value, both, choose, either, look_up, matches, tf

_DTYPES = {"timestamp": "int64", "string": "string", "class_label": "string", "bytes": "string", "image": "string"}
_SPACE = r"[\s\v\x{1C}-\x{1F}\x{85}\p{Z}]"
_COMBINING = r"[\x{300}-\x{36F}\x{1161}-\x{11C2}\x{3099}\x{309A}]"
"""The accents of a decomposed letter, as macOS writes é. A run composes the name of a class, and TensorFlow cannot."""
_ISO_FIELDS = ["Y", "m", "d", "H", "M", "S", "f", "sign", "zh", "zm"]
_MICROSECONDS_RANGE = (1e13, 2.6e17)
"""A run takes a count outside it to be in some other unit."""
_MICROSECOND = UNITS["microseconds"]
_MAX_EXACT_FLOAT = 2.0**53


def dtype_for(feature: Feature) -> Any:
    return tf.as_dtype(feature.dtype or _DTYPES.get(feature.type, feature.type))


def stripped(text: Any) -> Any:
    return tf.strings.regex_replace(text, f"^{_SPACE}+|{_SPACE}+$", "")


def to_feature(value: Value, feature: Feature) -> Value:
    data = value.data
    dtype = dtype_for(feature)
    if dtype == tf.string:
        if data.dtype.is_floating:
            raise NotInGraph("turning a float into text")
        value = value if data.dtype == tf.string else value.with_data(tf.strings.as_string(data))
        return _to_class(value, feature) if feature.type == "class_label" else value
    if data.dtype == tf.string:
        return _from_text(value, feature)
    if feature.type == "timestamp":
        if feature.format is None and not data.dtype.is_integer:
            raise NotInGraph("a float or a bool that is read as a time with no `format`")
        whole = _to_timestamp(_from_number(value, tf.int64), feature.format)
        return _with_fractions(whole, value, feature.format) if data.dtype.is_floating else whole
    return _from_number(value, dtype)


def _from_number(value: Value, dtype: Any) -> Value:
    data = value.data
    if data.dtype == dtype:
        return value
    if data.dtype.is_floating and not dtype.is_floating:
        value = value.null_where(tf.math.is_nan(data))
        is_exact = both(data == tf.floor(data), ~out_of_range(tf.cast(data, tf.float64), "BIGINT"))
        value = value.with_data(tf.cast(tf.where(is_exact, data, tf.zeros_like(data)), tf.int64), fails=~is_exact)
    data = value.data
    result = tf.cast(data, dtype)
    if not dtype.is_floating:
        may_wrap = dtype.is_unsigned and data.dtype.is_integer and not data.dtype.is_unsigned
        has_wrapped = data < 0 if may_wrap else False
        return value.with_data(result, fails=either(has_wrapped, tf.cast(result, data.dtype) != data))
    overflows = data.dtype.is_floating and both(tf.math.is_finite(data), tf.math.is_inf(result))
    return value.with_data(result, fails=overflows)


def _to_timestamp(counts: Value, unit: str | None) -> Value:
    """The microseconds for counts of this unit. Without a unit, they are microseconds already."""
    if unit is None:
        sizes = tf.abs(tf.cast(counts.data, tf.float64))
        lowest, highest = _MICROSECONDS_RANGE
        return counts.with_data(counts.data, fails=both(sizes > 0, either(sizes < lowest, sizes > highest)))
    if unit not in UNITS:
        raise NotInGraph(f'a number that is read as a time in the format "{unit}"')
    if UNITS[unit] < _MICROSECOND:
        return counts.with_data(counts.data // _MICROSECOND, fails=counts.data % _MICROSECOND != 0)
    factor = UNITS[unit] // _MICROSECOND
    fails = either(counts.data >= YEAR_10000 // factor, counts.data < -((2**63 - 1) // factor))
    return counts.with_data(counts.data * factor, fails=fails)


def _with_fractions(whole: Value, counts: Value, unit: str | None) -> Value:
    """Fractions of a second or a millisecond, as time.time() gives, are rounded to microseconds."""
    if unit is None or UNITS[unit] <= _MICROSECOND:
        return whole
    micros = tf.round(tf.cast(counts.data, tf.float64) * (UNITS[unit] // _MICROSECOND))
    fits = tf.abs(micros) < _MAX_EXACT_FLOAT
    rounded = counts.with_data(tf.cast(tf.where(fits, micros, tf.zeros_like(micros)), tf.int64), fails=~fits)
    return choose(whole.failed, rounded, whole)


def _from_text(value: Value, feature: Feature) -> Value:
    dtype = dtype_for(feature)
    value = value.with_data(stripped(value.data))
    words = tf.strings.lower(value.data)
    missing_words = list(MISSING_WORDS) if dtype.is_floating else [*MISSING_WORDS, "nan"]
    value = value.null_where(look_up(words, missing_words) >= 0)
    if feature.type == "timestamp" and feature.format not in UNITS:
        parsed, fails = times.parse_iso(value.data)
        return value.with_data(parsed, fails=fails, unsure=_fits_another_order(value.data, feature.format))
    if dtype == tf.bool:
        places = look_up(words, [*TRUE_WORDS, *FALSE_WORDS])
        return value.with_data(places < len(TRUE_WORDS), fails=places < 0)
    if dtype.is_floating:
        parsed, fails = parse_number(value.data, dtype)
        overflows = both(tf.math.is_inf(parsed), matches(value.data, NUMBER))
        return value.with_data(parsed, fails=either(fails, overflows))
    parsed, fails = parse_number(value.data, tf.int64)
    result = to_feature(value.with_data(parsed, fails=fails), feature)
    if feature.type != "timestamp":
        return result
    parsed, fails = parse_number(value.data, tf.float64)
    return _with_fractions(result, value.with_data(parsed, fails=fails), feature.format)


def _fits_another_order(text: Any, pattern: str | None) -> Any:
    """With a format such as %Y-%d-%m, a run gives another meaning to text that looks like ISO 8601."""
    if pattern is None or pattern in SERIAL_DATES:
        return False
    regex = to_regex(pattern)
    fields = list(re.compile(regex).groupindex)
    if fields == [field for field in _ISO_FIELDS if field in fields]:
        return False
    return both(matches(text, f"(?i){regex}"), matches(text, r"\d{4}-.*"))


def _to_class(value: Value, feature: Feature) -> Value:
    names = list(feature.names or ())
    trimmed = stripped(value.data)
    text = tf.strings.regex_replace(trimmed, r"^(-?\d+)\.0*$", r"\1")
    for candidate in (trimmed, value.data):
        text = tf.where(look_up(candidate, names) >= 0, candidate, text)
    if names and not any(name.lstrip("-").isdigit() for name in names):
        places = look_up(text, [str(number) for number in range(len(names))])
        text = tf.where(places >= 0, tf.gather(names, tf.maximum(places, 0)), text)
    is_unknown = look_up(text, names) < 0
    missing_words = [*MISSING_WORDS, "nan"] if names else [""]
    value = value.null_where(both(is_unknown, look_up(tf.strings.lower(text), missing_words) >= 0))
    is_decomposed = both(is_unknown, matches(text, f".*{_COMBINING}.*"))
    return value.with_data(text, fails=feature.is_numbered and is_unknown, unsure=is_decomposed)
