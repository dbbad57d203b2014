"""A request's tensors to a feature's type, by the way in which its source writes values."""

import re
from collections.abc import Sequence
from typing import Any

from tfr_ops.features.numbers import NUMBER
from tfr_ops.readers.notation import COMMA, POINT, UNKNOWN, Marks
from tfr_ops.serving.spelling import Spelling
from tfr_ops.spec import Feature
from tfr_ops.spec.time_format import UNITS
from tfr_ops.tf_ops.casts import stripped, to_feature
from tfr_ops.tf_ops.numbers import parse_number
from tfr_ops.tf_ops.values import Value, both, choose, either, look_up, matches, tf

_PLAIN_NUMBERS = ("int64", "float32", "float64")
_GAPS = r" '\x{A0}\x{2009}\x{202F}\x{2019}"


def from_request(value: Value, feature: Feature, spelling: Spelling) -> Value:
    """An input, by the words and marks of its source. Those do not apply inside a list."""
    if not feature.shape:
        value = _respelt(value, feature, spelling)
    is_text = value.data.dtype == tf.string
    result = to_feature(value, feature)
    if is_text and feature.type in _PLAIN_NUMBERS and not feature.shape:
        return _without_missing_numbers(result, spelling.missing)
    if is_text and feature.format in UNITS:  # A request may have ISO 8601, whatever the source had.
        iso = to_feature(value, feature.changed(format=None))
        return choose(iso.failed, result, iso)
    return result


def _respelt(value: Value, feature: Feature, spelling: Spelling) -> Value:
    if value.data.dtype != tf.string:
        return _without_missing_numbers(value, spelling.missing)
    if spelling.trim and feature.type != "bytes":
        value = value.null_where(matches(value.data, " +"))
        value = value.with_data(tf.strings.regex_replace(value.data, "^ +| +$", ""))
    if spelling.missing:
        value = value.null_where(look_up(stripped(value.data), list(spelling.missing)) >= 0)
    if spelling.marks and feature.type in _PLAIN_NUMBERS:
        text, misfits = _without_marks(stripped(value.data), spelling.marks)
        value = value.with_data(text, fails=misfits)
    return value


def _without_missing_numbers(value: Value, words: Sequence[str]) -> Value:
    """They match by value, so that -999 covers -999.0."""
    candidates = [word for word in words if re.fullmatch(NUMBER, word)]
    if not candidates or value.data.dtype == tf.bool:
        return value
    numbers, invalid = parse_number(tf.constant(candidates), value.data.dtype)
    is_missing = tf.reduce_any(both(value.data[..., None] == numbers, ~invalid), axis=-1)
    return value.null_where(both(is_missing, tf.logical_not(value.failed)))


def _without_marks(text: Any, marks: Marks) -> tuple[Any, Any]:
    """The text with a decimal point and no thousands marks. It is flagged if its marks do not fit, or are ambiguous."""
    decimal = "," if marks.decimal == COMMA else "."
    if marks.thousands is not None:
        gap = rf"\x{{{ord(marks.thousands or chr(0)):X}}}"
    else:
        gap = {COMMA: f"[{_GAPS}.]", POINT: f"[{_GAPS},]"}.get(marks.decimal, f"[{_GAPS}]")
    grouped = rf"[1-9]\d{{0,2}}({gap}\d{{3}})+|[1-9]\d?({gap}\d\d)+{gap}\d{{3}}"
    fits = matches(text, rf"[-+]?(\d*|{grouped})([{decimal}]\d*)?([eE][-+]?\d+)?")
    bare = tf.strings.regex_replace(tf.strings.regex_replace(text, gap, ""), ",", ".")
    misfits = both(~fits, matches(text, ".*[.,].*"))
    is_ambiguous = marks.decimal == UNKNOWN and matches(text, r"[-+]?[1-9]\d{0,2}\.\d{3}")
    return tf.where(fits, bare, text), either(misfits, is_ambiguous)
