"""Tensors to a feature's type, by the rules for reading a source, as far as TensorFlow's ops can follow them."""

from collections.abc import Sequence
from typing import Any

from tfr_ops.features.base import MISSING_WORDS
from tfr_ops.features.text import FALSE_WORDS, TRUE_WORDS
from tfr_ops.features.times import YEAR_10000
from tfr_ops.serving.graph import times
from tfr_ops.serving.graph.sql_types import out_of_range, parse_number
from tfr_ops.serving.graph.values import NotInGraph, Value, both, choose, either, look_up, tf
from tfr_ops.spec import Feature
from tfr_ops.spec.time_format import UNITS

_DTYPES = {"timestamp": "int64", "string": "string", "class_label": "string", "bytes": "string", "image": "string"}


def dtype_for(feature: Feature) -> Any:
    return tf.as_dtype(feature.dtype or _DTYPES.get(feature.type, feature.type))


def to_feature(value: Value, feature: Feature, missing_words: Sequence[str] = ()) -> Value:
    data, dtype = value.data, dtype_for(feature)
    if data.dtype == tf.string:
        value = _null_where(value, look_up(tf.strings.strip(data), list(missing_words)) >= 0)
    elif data.dtype != tf.bool:
        numbers, invalid = parse_number(tf.constant(list(missing_words), tf.string), data.dtype)
        value = _null_where(value, tf.reduce_any(both(data[..., None] == numbers, ~invalid), axis=-1))
    if dtype == tf.string:
        if data.dtype.is_floating:
            raise NotInGraph("turning a float into text")
        value = value if data.dtype == tf.string else value.with_data(tf.strings.as_string(data))
        return _to_class(value, feature) if feature.type == "class_label" else value
    if data.dtype == tf.string:
        return _from_text(value, feature)
    if feature.type == "timestamp":
        whole = _to_timestamp(_from_number(value, tf.int64), feature.format)
        return _with_fractions(whole, value, feature.format) if data.dtype.is_floating else whole
    return _from_number(value, dtype)


def _null_where(value: Value, flags: Any) -> Value:
    return Value(value.data, either(value.null, flags), value.failed)


def _from_number(value: Value, dtype: Any) -> Value:
    data = value.data
    if data.dtype == dtype:
        return value
    if data.dtype.is_floating and not dtype.is_floating:
        value = _null_where(value, tf.math.is_nan(data))
        is_exact = both(data == tf.floor(data), ~out_of_range(tf.cast(data, tf.float64), "BIGINT"))
        value = value.with_data(tf.cast(tf.where(is_exact, data, tf.zeros_like(data)), tf.int64), fails=~is_exact)
    data = value.data
    result = tf.cast(data, dtype)
    if not dtype.is_floating:
        return value.with_data(result, fails=tf.cast(result, data.dtype) != data)
    return value.with_data(
        result, fails=data.dtype.is_floating and both(tf.math.is_finite(data), tf.math.is_inf(result))
    )


def _to_timestamp(counts: Value, unit: str | None) -> Value:
    """Without a unit, they are microseconds already."""
    if unit is None:
        return counts
    if unit not in UNITS:
        raise NotInGraph(f'a number that is read as a time in the format "{unit}"')
    if UNITS[unit] < 1000:
        return counts.with_data(counts.data // 1000, fails=counts.data % 1000 != 0)
    factor = UNITS[unit] // 1000
    fails = either(counts.data >= YEAR_10000 // factor, counts.data < -((2**63 - 1) // factor))
    return counts.with_data(counts.data * factor, fails=fails)


def _with_fractions(whole: Value, counts: Value, unit: str | None) -> Value:
    """Fractions of a second or a millisecond, as time.time() gives, are rounded to microseconds."""
    if unit is None or UNITS[unit] <= 1000:
        return whole
    micros = tf.round(tf.cast(counts.data, tf.float64) * (UNITS[unit] // 1000))
    fits = tf.abs(micros) < 2.0**53
    rounded = counts.with_data(tf.cast(tf.where(fits, micros, tf.zeros_like(micros)), tf.int64), fails=~fits)
    return choose(whole.failed, rounded, whole)


def _from_text(value: Value, feature: Feature) -> Value:
    dtype, words = dtype_for(feature), tf.strings.lower(tf.strings.strip(value.data))
    value = _null_where(value, look_up(words, [*MISSING_WORDS, *["nan"] * (not dtype.is_floating)]) >= 0)
    if feature.type == "timestamp" and feature.format not in UNITS:
        parsed, fails = times.parse_iso(value.data)
    elif dtype == tf.bool:
        places = look_up(words, [*TRUE_WORDS, *FALSE_WORDS])
        parsed, fails = places < len(TRUE_WORDS), places < 0
    else:
        parsed, fails = parse_number(value.data, tf.int64 if dtype.is_integer else tf.float64)
        result = to_feature(value.with_data(parsed, fails=fails), feature)
        if feature.type != "timestamp":
            return result
        parsed, fails = parse_number(value.data, tf.float64)
        return _with_fractions(result, value.with_data(parsed, fails=fails), feature.format)
    return value.with_data(parsed, fails=fails)


def _to_class(value: Value, feature: Feature) -> Value:
    names = list(feature.names or ())
    trimmed = tf.strings.regex_replace(value.data, r"^[\s\p{Z}]+|[\s\p{Z}]+$", "")
    trimmed = tf.strings.regex_replace(trimmed, r"^(-?\d+)\.0*$", r"\1")
    text = tf.where(look_up(value.data, names) >= 0, value.data, trimmed)
    if names and not any(name.lstrip("-").isdigit() for name in names):
        places = look_up(text, [str(number) for number in range(len(names))])
        text = tf.where(places >= 0, tf.gather(names, tf.maximum(places, 0)), text)
    value = _null_where(value, text == "")
    return value.with_data(text, fails=feature.is_numbered and look_up(text, names) < 0)
