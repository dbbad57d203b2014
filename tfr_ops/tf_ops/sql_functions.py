"""SQL's functions and operators that are NULL if an argument is."""

import math
import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from tfr_ops.errors import NotInGraph
from tfr_ops.expressions.expression import query
from tfr_ops.tf_ops import decimals, sql_types, times
from tfr_ops.tf_ops.decimals import round_half_away, scale_of
from tfr_ops.tf_ops.sql_types import cast, dtype_of, is_integer, is_time, smallest, with_overflow
from tfr_ops.tf_ops.values import Value, both, combined, divide, either, look_up, matches, tf

_NOT_CONSTANT = object()
_FARTHEST_TIME = 2.0**62
"""In microseconds. A DATE reaches much further than an int64 of them does."""
_WRAP_DISTANCE = 2.0**62
"""An int64 that has wrapped round is further than this from the same result in floats."""


class Typed(NamedTuple):
    value: Value
    kind: str
    """Its DuckDB type."""
    constant: Any = _NOT_CONSTANT

    def to(self, kind: str) -> Value:
        return cast(self.value, self.kind, kind)

    @property
    def literal(self) -> Any:
        if self.constant is _NOT_CONSTANT or self.constant is None:
            raise NotInGraph("a pattern, a position or a unit that is not a constant")
        return self.constant


Function = Callable[[list[Typed], str], Value]
"""Takes the arguments and the type of the result."""


@cache
def _outcome(expression: str) -> str:
    """Whether the expression "fails", is "null" or has a "value". Releases of DuckDB differ in such cases as ln(0)."""
    [(result,)] = query(f"SELECT TRY(struct_pack(value := {expression})) FROM (SELECT unnest([0]) AS zero)")
    if result is None:
        return "fails"
    return "null" if result["value"] is None else "value"


def _special(value: Value, where: Any, example: str) -> Value:
    """Makes the value NULL or failed at `where`, if that is what DuckDB does with the `example`."""
    if _outcome(example) == "null":
        return value.null_where(where)
    return value.with_data(value.data, fails=where) if _outcome(example) == "fails" else value


def _arithmetic(operation: Callable[[Any, Any], Any]) -> Function:
    def apply(arguments: list[Typed], kind: str) -> Value:
        if any(is_time(argument.kind) for argument in arguments):
            return _time_arithmetic(operation, arguments, kind)
        if len(arguments) == 1:
            return _negated(arguments[0].value, kind) if operation is operator.sub else arguments[0].value
        if (scale := scale_of(kind)) is not None:
            return _decimal_arithmetic(operation, arguments, kind, scale)
        left, right = (argument.to(kind) for argument in arguments)
        result = combined(operation(left.data, right.data), [left, right])
        if not is_integer(kind):
            return result
        rough = operation(tf.cast(left.data, tf.float64), tf.cast(right.data, tf.float64))
        if kind in ("BIGINT", "HUGEINT"):
            # Near the limit a float cannot tell, but a result that has wrapped round is far from it.
            has_wrapped = tf.abs(rough - tf.cast(result.data, tf.float64)) > _WRAP_DISTANCE
            return with_overflow(result, has_wrapped, kind)
        return with_overflow(result, sql_types.out_of_range(rough, kind), kind)

    return apply


def _negated(value: Value, kind: str) -> Value:
    result = value.with_data(-value.data)
    return with_overflow(result, value.data == smallest(kind), kind) if is_integer(kind) else result


def _decimal_arithmetic(operation: Callable[[Any, Any], Any], arguments: list[Typed], kind: str, scale: int) -> Value:
    """The terms of a sum are cast to its type first, which may overflow."""
    is_product = operation is operator.mul
    left, right = (argument.to("DOUBLE" if is_product else kind) for argument in arguments)
    data = decimals.at_scale(operation(left.data, right.data), scale)
    loses_digits = False if is_product else decimals.loses_digits(left.data, right.data, data, kind)
    unsure = either(decimals.is_at_limit(data, kind), loses_digits)
    return combined(data, [left, right], fails=decimals.overflows(data, kind), unsure=unsure)


def _time_arithmetic(operation: Callable[[Any, Any], Any], arguments: list[Typed], kind: str) -> Value:
    """Days that are added to a date, or lie between two, are plain numbers."""
    counts = [argument.value.data for argument in arguments]
    units = [times.DAY if is_integer(argument.kind) else 1 for argument in arguments]
    data = operation(*(count * unit for count, unit in zip(counts, units, strict=True)))
    unsure = either(*map(_is_too_far, counts, units))
    values = [argument.value for argument in arguments]
    return combined(data // times.DAY if is_integer(kind) else data, values, unsure=unsure)


def _is_too_far(counts: Any, unit: int) -> Any:
    return tf.abs(tf.cast(counts, tf.float64)) * unit >= _FARTHEST_TIME


def _division(symbol: str) -> Function:
    """The operator /, // or %."""
    is_remainder = symbol == "%"

    def apply(arguments: list[Typed], kind: str) -> Value:
        is_decimal = scale_of(kind) is not None
        dividend, divisor = (argument.to("DOUBLE" if is_decimal else kind) for argument in arguments)
        divided = _integer_division if is_integer(kind) else _float_division
        result = divided(dividend, divisor, kind, is_remainder=is_remainder)
        return _special(result, divisor.data == 0, f"1::{kind} {symbol} zero::{kind}")

    return apply


def _integer_division(dividend: Value, divisor: Value, kind: str, *, is_remainder: bool) -> Value:
    """The division of integers. It divides by 1 in place of 0 and -1, on which TensorFlow could fail the batch."""
    is_minus_one = divisor.data == -1
    safe_divisor = tf.where(either(divisor.data == 0, is_minus_one), tf.ones_like(divisor.data), divisor.data)
    overflows = both(dividend.data == smallest(kind), is_minus_one)
    if is_remainder:
        # Whether a remainder fails where the quotient overflows depends on DuckDB's optimiser.
        return combined(tf.truncatemod(dividend.data, safe_divisor), [dividend, divisor], unsure=overflows)
    quotient = tf.truncatediv(dividend.data, safe_divisor) * tf.where(is_minus_one, divisor.data, 1)
    return with_overflow(combined(quotient, [dividend, divisor]), overflows, kind)


def _float_division(dividend: Value, divisor: Value, kind: str, *, is_remainder: bool) -> Value:
    """The division of floats, or of DECIMALs that are held as floats."""
    scale = scale_of(kind)
    if not is_remainder:
        data = divide(dividend.data, divisor.data)
    elif scale is None:
        data = tf.truncatemod(dividend.data, divisor.data)
    else:
        factor = 10.0**scale
        data = divide(tf.truncatemod(tf.round(dividend.data * factor), tf.round(divisor.data * factor)), factor)
    unsure = False
    if scale is not None:
        unsure = either(decimals.is_inexact(dividend.data, kind), decimals.is_inexact(divisor.data, kind))
    return combined(data, [dividend, divisor], unsure=unsure)


def _math(operation: Callable[..., Any], *special: tuple[Callable[[Any], Any], str]) -> Function:
    """A function of DOUBLEs. Each `special` case is a test of the first argument, and an example of it in SQL."""

    def apply(arguments: list[Typed], kind: str) -> Value:
        values = [argument.to("DOUBLE") for argument in arguments]
        result = combined(operation(*(value.data for value in values)), values)
        for where, example in special:
            result = _special(result, where(values[0].data), example)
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


def _on_first(operation: Callable[..., Any]) -> Function:
    """A function of its first argument, whose other arguments must be constants."""

    def apply(arguments: list[Typed], kind: str) -> Value:
        first = arguments[0].value
        constants = [argument.literal for argument in arguments[1:]]
        return first.with_data(tf.cast(operation(first.data, *constants), dtype_of(kind)))

    return apply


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

    return _on_first(trim)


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

    return _on_first(like)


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
    return _on_first(lambda text, part: matches(text, f".*{_escaped(part)}.*"))(arguments, kind)


def _unit(name: str) -> str:
    """The usual name of a unit of time, which may be a synonym or a plural."""
    name = name.lower()
    if name in _PARTS:
        return name
    return _SYNONYMS.get(name, name.removesuffix("s"))


def _time_function(operation: Callable[..., Any], unit: str | None = None) -> Function:
    """A function of a unit of time and of some times. Without a `unit`, the first argument names it."""

    def apply(arguments: list[Typed], kind: str) -> Value:
        name = _unit(unit or arguments[0].literal)
        values = arguments if unit else arguments[1:]
        data = None
        if all(is_time(argument.kind) for argument in values):
            data = operation(name, *(argument.value.data for argument in values))
        if data is None:
            raise NotInGraph(f"the {name} of {values[0].kind}")
        return combined(tf.cast(data, dtype_of(kind)), [argument.value for argument in values])

    return apply


def _between(name: str, start: Any, end: Any) -> Any | None:
    """The number of boundaries of the unit that are crossed."""
    if name in times.MICROSECONDS:
        return end // times.MICROSECONDS[name] - start // times.MICROSECONDS[name]
    years, months = (times.part(unit, end) - times.part(unit, start) for unit in ("year", "month"))  # type: ignore[operator]
    return {"year": years, "month": 12 * years + months}.get(name)


def _epoch(per_unit: int) -> Function:
    """From a time to a count since 1970, or back. `per_unit` is the number of microseconds in what is counted."""

    def apply(arguments: list[Typed], kind: str) -> Value:
        [(value, given, _)] = arguments
        if is_time(kind):
            return value.with_data(value.data * per_unit, unsure=_is_too_far(value.data, per_unit))
        if not (is_time(given) or given == "INTERVAL"):
            raise NotInGraph(f"the epoch of {given}")
        if not is_integer(kind):
            return value.with_data(divide(tf.cast(value.data, tf.float64), per_unit))
        half = per_unit // 2 if sql_types.holds("epoch_ms(TIMESTAMP '1970-01-01 00:00:00.0009') = 1") else 0
        return value.with_data(tf.truncatediv(value.data + half * tf.sign(value.data), per_unit))

    return apply


def _abs(arguments: list[Typed], kind: str) -> Value:
    value = arguments[0].value
    result = value.with_data(tf.abs(value.data))
    return with_overflow(result, value.data == smallest(kind), kind) if is_integer(kind) else result


_PARTS = "year", "quarter", "month", "week", "day", "dayofyear", "dayofweek", "isodow", "hour", "minute", "second"
_SYNONYMS = {"dow": "dayofweek", "weekday": "dayofweek", "doy": "dayofyear", "dayofmonth": "day", "weekofyear": "week"}
_INFINITE = (tf.math.is_inf, "sin('inf'::DOUBLE + zero)")
_FUNCTIONS: dict[str, Function] = {
    "+": _arithmetic(operator.add),
    "-": _arithmetic(operator.sub),
    "*": _arithmetic(operator.mul),
    **{symbol: _division(symbol) for symbol in ("/", "//", "%")},
    "mod": _division("%"),
    "abs": _abs,
    "sign": _on_first(lambda x: tf.cast(x > 0, tf.int64) - tf.cast(x < 0, tf.int64)),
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
    "lower lcase": _on_first(_in_case("lower")),
    "upper ucase": _on_first(_in_case("upper")),
    "length len char_length": _on_first(lambda text: tf.strings.length(text, unit="UTF8_CHAR")),
    "strlen": _on_first(tf.strings.length),
    "trim": _trim("^{0}|{0}$"),
    "ltrim": _trim("^{0}"),
    "rtrim": _trim("{0}$"),
    "substr substring": _on_first(_substring),
    "left": _on_first(lambda text, length: _substring(text, 1, length)),
    "right": _on_first(_right),
    "||": _concatenated,
    "contains": _contains,
    "starts_with prefix ^@": _on_first(lambda text, part: matches(text, f"{_escaped(part)}.*")),
    "ends_with suffix": _on_first(lambda text, part: matches(text, f".*{_escaped(part)}")),
    "replace": _on_first(_replace),
    "~~": _like(),
    "!~~": _like(negated=True),
    "~~*": _like(any_case=True),
    "!~~*": _like(negated=True, any_case=True),
    "regexp_matches": _on_first(lambda text, pattern: matches(text, f".*(?-s:{pattern}).*")),
    "regexp_full_match": _on_first(lambda text, pattern: tf.strings.regex_full_match(text, pattern)),
    "regexp_replace": _on_first(_regexp_replace),
    **{name: _time_function(times.part, name) for name in (*_PARTS, *_SYNONYMS)},
    "date_part datepart": _time_function(times.part),
    "date_trunc datetrunc": _time_function(times.truncated),
    "date_diff datediff": _time_function(_between),
    "epoch": _epoch(10**6),
    "epoch_ms": _epoch(10**3),
    "epoch_us": _epoch(1),
}
"""Each key holds all names of one function, with spaces between them."""
FUNCTIONS = {name: function for names, function in _FUNCTIONS.items() for name in names.split()}
