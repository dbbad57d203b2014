"""SQL's functions of dates, times and intervals."""

from collections.abc import Callable
from typing import Any

from tfr_ops.errors import NotInGraph
from tfr_ops.tf_ops import sql_types, times
from tfr_ops.tf_ops.sql_functions.calls import Function, Typed
from tfr_ops.tf_ops.sql_types import dtype_of, is_integer, is_time
from tfr_ops.tf_ops.values import Value, combined, divide, either, tf

_FARTHEST_TIME = 2.0**62
"""In microseconds. A DATE reaches much further than an int64 of them does."""
_PARTS = "year", "quarter", "month", "week", "day", "dayofyear", "dayofweek", "isodow", "hour", "minute", "second"
_SYNONYMS = {"dow": "dayofweek", "weekday": "dayofweek", "doy": "dayofyear", "dayofmonth": "day", "weekofyear": "week"}


def time_arithmetic(operation: Callable[[Any, Any], Any], arguments: list[Typed], kind: str) -> Value:
    """Days that are added to a date, or lie between two, are plain numbers."""
    counts = [argument.value.data for argument in arguments]
    units = [times.DAY if is_integer(argument.kind) else 1 for argument in arguments]
    data = operation(*(count * unit for count, unit in zip(counts, units, strict=True)))
    unsure = either(*map(_is_too_far, counts, units))
    values = [argument.value for argument in arguments]
    return combined(data // times.DAY if is_integer(kind) else data, values, unsure=unsure)


def _is_too_far(counts: Any, unit: int) -> Any:
    return tf.abs(tf.cast(counts, tf.float64)) * unit >= _FARTHEST_TIME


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


FUNCTIONS: dict[str, Function] = {
    **{name: _time_function(times.part, name) for name in (*_PARTS, *_SYNONYMS)},
    "date_part datepart": _time_function(times.part),
    "date_trunc datetrunc": _time_function(times.truncated),
    "date_diff datediff": _time_function(_between),
    "epoch": _epoch(10**6),
    "epoch_ms": _epoch(10**3),
    "epoch_us": _epoch(1),
}
