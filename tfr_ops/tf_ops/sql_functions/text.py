"""SQL's functions of text."""

from collections.abc import Callable
from functools import cache
from typing import Any

from tfr_ops.errors import NotInGraph
from tfr_ops.expressions.expression import query
from tfr_ops.tf_ops.sql_functions.calls import Function, Typed, on_first
from tfr_ops.tf_ops.values import Value, combined, look_up, matches, tf


@cache
def _case_table(function: str) -> list[tuple[int, int]]:
    """The code points that `lower` or `upper` changes, each with its result.

    DuckDB maps one character to one, where TensorFlow would make SS of ß.
    """
    # The first two planes of Unicode, which hold all letters that have a case, without the surrogates.
    points = "SELECT range::INTEGER AS point FROM range(1, 131072) WHERE range NOT BETWEEN 55296 AND 57343"
    return query(
        f"SELECT * FROM (SELECT point, unicode({function}(chr(point))) AS other FROM ({points})) WHERE point <> other"
    )


def _in_case(function: str) -> Callable[[Any], Any]:
    def apply(text: Any) -> Any:
        points = tf.strings.unicode_decode(tf.reshape(text, [-1]), "UTF-8")
        old, new = zip(*_case_table(function), strict=True)
        places = look_up(tf.cast(points.flat_values, tf.int64), list(old))
        changed = tf.where(places < 0, points.flat_values, tf.gather(tf.constant(new), tf.maximum(places, 0)))
        return tf.reshape(tf.strings.unicode_encode(points.with_flat_values(changed), "UTF-8"), tf.shape(text))

    return apply


def _escaped(text: str) -> str:
    return "".join(f"\\x{{{ord(char):x}}}" for char in text)


def _trim(pattern: str) -> Function:
    def trim(text: Any, characters: str | None = None) -> Any:
        chosen = r"\p{Zs}" if characters is None else _escaped(characters)
        return tf.strings.regex_replace(text, pattern.format(f"[{chosen}]+"), "")

    return on_first(trim)


def _substring(text: Any, start: int, length: int = 2**30) -> Any:
    if start < 1 or length < 0:
        raise NotInGraph("a position below 1, or a negative length")
    size = tf.strings.length(text, unit="UTF8_CHAR")
    return tf.strings.substr(text, tf.minimum(size, start - 1), tf.ones_like(size) * length, unit="UTF8_CHAR")


def _right(text: Any, length: int) -> Any:
    if length < 0:
        raise NotInGraph("a negative length")
    size = tf.strings.length(text, unit="UTF8_CHAR")
    return tf.strings.substr(text, tf.maximum(size - length, 0), size, unit="UTF8_CHAR")


def _like(*, negated: bool = False, any_case: bool = False) -> Function:
    def like(text: Any, pattern: str) -> Any:
        if any_case:
            text = _in_case("lower")(text)
            pattern = pattern.translate(dict(_case_table("lower")))
        wildcards = {"%": ".*", "_": "."}
        is_like = matches(text, "".join(wildcards.get(char) or _escaped(char) for char in pattern))
        return tf.logical_not(is_like) if negated else is_like

    return on_first(like)


def _regexp_replace(text: Any, pattern: str, rewrite: str, options: str = "") -> Any:
    if options not in ("", "g"):
        raise NotInGraph(f"the options {options!r} of a regular expression")
    return tf.strings.regex_replace(text, pattern, rewrite, replace_global=bool(options))


def _replace(text: Any, old: str, new: str) -> Any:
    if not old:
        return text
    return tf.strings.regex_replace(text, _escaped(old), new.replace("\\", "\\\\"))


def _concatenated(arguments: list[Typed], kind: str) -> Value:
    left, right = (argument.to(kind).data for argument in arguments)
    return combined(tf.add(left, right), [argument.value for argument in arguments])


def _contains(arguments: list[Typed], kind: str) -> Value:
    if arguments[0].kind != "VARCHAR":
        raise NotInGraph("a list. Write IN (a, b) with round brackets")
    return on_first(lambda text, part: matches(text, f".*{_escaped(part)}.*"))(arguments, kind)


FUNCTIONS: dict[str, Function] = {
    "lower lcase": on_first(_in_case("lower")),
    "upper ucase": on_first(_in_case("upper")),
    "length len char_length": on_first(lambda text: tf.strings.length(text, unit="UTF8_CHAR")),
    "strlen": on_first(tf.strings.length),
    "trim": _trim("^{0}|{0}$"),
    "ltrim": _trim("^{0}"),
    "rtrim": _trim("{0}$"),
    "substr substring": on_first(_substring),
    "left": on_first(lambda text, length: _substring(text, 1, length)),
    "right": on_first(_right),
    "||": _concatenated,
    "contains": _contains,
    "starts_with prefix ^@": on_first(lambda text, part: matches(text, f"{_escaped(part)}.*")),
    "ends_with suffix": on_first(lambda text, part: matches(text, f".*{_escaped(part)}")),
    "replace": on_first(_replace),
    "~~": _like(),
    "!~~": _like(negated=True),
    "~~*": _like(any_case=True),
    "!~~*": _like(negated=True, any_case=True),
    "regexp_matches": on_first(lambda text, pattern: matches(text, f".*(?-s:{pattern}).*")),
    "regexp_full_match": on_first(lambda text, pattern: tf.strings.regex_full_match(text, pattern)),
    "regexp_replace": on_first(_regexp_replace),
}
