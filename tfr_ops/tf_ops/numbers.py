"""Text to numbers. Each function also gives the flags of the texts that it could not read."""

from typing import Any

from tfr_ops.tf_ops.values import both, either, matches, tf

NUMBER = r"\s*[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:inf|infinity|nan))\s*"
_LOW_DIGITS = 9
_LARGEST_HIGH, _LARGEST_LOW = divmod(2**63 - 1, 10**_LOW_DIGITS)


def parse_number(text: Any, dtype: Any) -> tuple[Any, Any]:
    """The numbers, and which texts are invalid. An integer may end in .0, and is read as an int64."""
    if dtype.is_integer:
        numbers, invalid = _parse_integer(text)
        return tf.cast(numbers, dtype), invalid
    is_valid = matches(text, NUMBER)
    text = tf.strings.regex_replace(tf.where(is_valid, text, "0"), r"^\s*\+?|\s+$", "")
    # Through a float64, a float32 would be rounded twice.
    numbers = tf.strings.to_number(text, tf.float32 if dtype == tf.float32 else tf.float64)
    return tf.cast(numbers, dtype), tf.logical_not(is_valid)


def _parse_integer(text: Any) -> tuple[Any, Any]:
    """Its high and low digits are read apart, since TensorFlow fails the whole batch on a number out of range."""
    is_valid = matches(text, r"\s*[-+]?0*\d{1,19}(\.0*)?\s*")
    is_negative = matches(text, r"\s*-.*")
    bare_digits = tf.strings.regex_replace(tf.where(is_valid, text, ""), r"^\s*[-+]?0*|\.0*|\s", "")
    digits = "0" * (_LOW_DIGITS + 1) + bare_digits  # So that both parts have some.
    parts = rf"^(\d+)(\d{{{_LOW_DIGITS}}})$"
    high = tf.strings.to_number(tf.strings.regex_replace(digits, parts, r"\1"), tf.int64)
    low = tf.strings.to_number(tf.strings.regex_replace(digits, parts, r"\2"), tf.int64)
    largest_low = _LARGEST_LOW + tf.cast(is_negative, tf.int64)
    fits = either(high < _LARGEST_HIGH, both(high == _LARGEST_HIGH, low <= largest_low))
    sign = tf.cast(fits, tf.int64) * (1 - 2 * tf.cast(is_negative, tf.int64))
    return sign * high * 10**_LOW_DIGITS + sign * low, ~both(is_valid, fits)
