"""Values to microseconds since 1970. A time without a zone is UTC.

Arrow parses a column that is all ISO 8601. Other text is split into fields by a regular expression, and DuckDB parses
those. On the bare text DuckDB would read 03/04/20 as the year 20. Arrow's strptime would read 30 February as a day in
March, and has no fractions of a second.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.features.base import (
    Cast,
    Problem,
    among,
    choose,
    filled,
    is_text,
    matches,
    only,
    problem,
    reject_all,
    tidied,
)
from tfr_ops.features.numbers import NUMBER, to_float, to_integer
from tfr_ops.features.text import to_string
from tfr_ops.records.arrays import from_numpy, is_valid, whole
from tfr_ops.spec.time_format import DIRECTIVES, SERIAL_DATES, UNITS, to_regex

TIMESTAMP = pa.timestamp("us")
YEAR_LAST = r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})([ T,].*)?"
"""A date that starts with its day or its month."""
SERIAL_DATE = r"[1-7]\d{4}(?:[.,]\d*)?"
"""A number that a spreadsheet would show as a date between 1927 and 2119."""

_TIME = r"(?:(?:T|,? +)(?P<H>\d\d?)(?::(?P<M>\d\d)(?::(?P<S>\d\d)(?:[.,](?P<f>\d+))?)?)? ?(?P<p>[ap]m)? ?"
_TIME += f"{DIRECTIVES['z']}?)?"
_DEFAULT_PATTERNS = (
    r"(?P<Y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)" + _TIME,
    r"(?:[a-z]{3,9},? )?(?P<d>\d\d?)[ -](?P<b>[a-z]{3,9})\.?,?[ -](?P<Y>\d{4})" + _TIME,
    r"(?:[a-z]{3,9},? )?(?P<b>[a-z]{3,9})\.? (?P<d>\d\d?),? (?P<Y>\d{4})" + _TIME,
    r"(?P<Y>\d{4})(?P<m>\d\d)(?P<d>\d\d)(?:T(?P<H>\d\d)(?P<M>\d\d)(?P<S>\d\d)Z?)?",
)
_ALTERNATIVES = {"b": ["%b", "%B"], "p": ["%p", "0"]}
_UNIT_FIX = "If it is a Unix time, give the feature `format: seconds`, milliseconds, microseconds or nanoseconds."
_SERIAL_FIX = "If it is a spreadsheet's date, where 45322 is 2024-01-31, give the feature `format: excel`."
_TOO_FINE = "finer than a microsecond", "To keep every digit, declare the feature as a string."
YEAR_10000 = 253_402_300_800 * 10**6
"""The start of that year, in microseconds since 1970."""
_MAX_INT64 = 2**63 - 1
_INFINITE_DATE = 2**31 - 1
"""DuckDB's 'infinity' is the largest date, and likewise the largest timestamp."""
_SECONDS_A_DAY = 86_400
_MIN_BARE_MICROSECONDS = 1e13
_MAX_BARE_MICROSECONDS = 2.6e17
"""Shards hold microseconds. A count that would fall in early 1970 or after 9999 is in some other unit."""
_MARCH_1900_IN_EXCEL = 61
_TRIED_FIRST = 16
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}


def to_timestamp(values: pa.Array, pattern: str | None) -> Cast:
    if pa.types.is_timestamp(values.type):
        return _scaled(values.cast(pa.int64()), _NANOSECONDS[values.type.unit])
    if pa.types.is_date32(values.type):
        days = values.cast(pa.int32()).cast(pa.int64())
        is_infinite = np.abs(filled(days)) == _INFINITE_DATE
        times, problems = _scaled(only(days, ~is_infinite), _SECONDS_A_DAY * _NANOSECONDS["s"])
        infinite = from_numpy(np.sign(filled(days)) * _MAX_INT64, is_infinite).cast(TIMESTAMP)
        return pc.coalesce(times, infinite), problems
    if pa.types.is_date64(values.type):
        return _scaled(values.cast(pa.int64()), _NANOSECONDS["ms"])
    if pattern in UNITS:
        return _from_counts(values, UNITS[pattern])
    if pa.types.is_integer(values.type) and pattern is None:
        counts, problems = to_integer(values, np.dtype(np.int64))
        sizes = np.abs(filled(counts).astype(float))
        invalid = (sizes > 0) & ((sizes < _MIN_BARE_MICROSECONDS) | (sizes > _MAX_BARE_MICROSECONDS))
        return only(counts, ~invalid).cast(TIMESTAMP), problems + _bare_numbers(counts, invalid)
    if pa.types.is_nested(values.type):
        return reject_all(values, TIMESTAMP, "not a timestamp")
    text, problems = to_string(values)
    if pattern in SERIAL_DATES:
        times, more = _from_serial_dates(tidied(text, "nan"), pattern)
        return times, problems + more
    if pattern is None and (parsed := _cast_with_arrow(text)) is not None:
        return parsed, problems
    times, more = _from_text(tidied(text, "nan"), pattern)
    return times, problems + more


def _cast_with_arrow(text: pa.Array) -> pa.Array | None:
    """Parse ISO 8601 if all values have a zone or none has, or else return None."""
    for target in (TIMESTAMP, pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            text[:_TRIED_FIRST].cast(target)  # Failures are slow, so a few are tried first.
            return text.cast(target).cast(TIMESTAMP)
    return None


def _scaled(counts: pa.Array, nanoseconds: int) -> Cast:
    """Turn counts of a unit that is this many nanoseconds long into timestamps."""
    numbers = filled(counts)
    if nanoseconds == 1:
        bad = numbers % 1000 != 0
        return from_numpy(numbers // 1000, is_valid(counts) & ~bad).cast(TIMESTAMP), problem(bad, *_TOO_FINE)
    factor = nanoseconds // 1000
    limit = _MAX_INT64 // factor
    bad = (numbers > limit) | (numbers < -limit)
    times = from_numpy(numbers * factor, is_valid(counts) & ~bad).cast(TIMESTAMP)
    return times, problem(bad, "out of the range of timestamp")


def _from_counts(values: pa.Array, nanoseconds: int) -> Cast:
    counts, problems = to_integer(values, np.dtype(np.int64))
    times, more = _scaled(counts, nanoseconds)
    if problems and nanoseconds > 1000:  # Fractions, as time.time() gives.
        floats, _ = to_float(values, np.dtype(np.float64))
        micros = np.round(filled(floats) * (nanoseconds // 1000))
        valid = is_valid(floats) & (np.abs(micros) < 2**53)
        fractional = from_numpy(np.where(valid, micros, 0).astype(np.int64), valid).cast(TIMESTAMP)
        times = pc.coalesce(times, fractional)
    if problems and is_text(values.type):  # ISO dates are accepted beside any format, and the serving layer takes them.
        iso_times, _ = _from_text(only(values, matches(values, r"\d{4}-\d\d-\d\d.*")), None)
        times = pc.coalesce(times, iso_times)
    present = is_valid(times)
    late = filled(times.cast(pa.int64())) >= YEAR_10000
    more += problem(late, "after the year 9999", "If it is in a smaller unit, correct the feature's `format`.")
    still_invalid = [Problem(rows[~present[rows]], "not a timestamp") for rows, _, _ in problems]
    return only(times, ~late), still_invalid + more


def _from_serial_dates(text: pa.Array, pattern: str) -> Cast:
    """Read a spreadsheet's days, with the time as their fraction. Cells that it saved as dates are read too."""
    serial = matches(text, r"\d{1,7}(?:[.,]\d*)?")
    digits = pc.replace_substring(only(text, serial), ",", ".")
    days = filled(to_float(digits, np.dtype(np.float64))[0])
    decimals = filled(pc.binary_length(pc.replace_substring_regex(digits, r"^\d*\.?", "")))
    # Spreadsheets keep milliseconds, and round the fraction when they save it: 14:30 may be .604167.
    seconds = (days - SERIAL_DATES[pattern]) * _SECONDS_A_DAY
    rounding_error = _SECONDS_A_DAY // 2 * 0.1**decimals
    is_whole = np.abs(seconds - np.round(seconds)) <= rounding_error
    micros = np.round(np.where(is_whole, np.round(seconds), seconds) * 1000).astype(np.int64) * 1000
    # Excel counts a 29 February 1900 and the other spreadsheets do not, so they disagree on the days before it.
    is_disputed = (days < _MARCH_1900_IN_EXCEL) & (pattern == "excel")
    invalid = serial & ((micros >= YEAR_10000) | is_disputed)
    others, problems = _from_text(only(text, ~serial), None)
    times = pc.coalesce(from_numpy(micros, serial & ~invalid).cast(TIMESTAMP), others)
    return times, problems + problem(invalid, "not a spreadsheet's date from March 1900 to the year 9999")


def _bare_numbers(values: pa.Array, numbers: np.ndarray) -> list[Problem]:
    """Return the problems of the flagged numbers in a timestamp that has no format, each with its likely fix."""
    if not numbers.any():
        return []
    text, _ = to_string(only(values, numbers))
    serial = numbers & matches(text, SERIAL_DATE)
    return problem(serial, "not a timestamp", _SERIAL_FIX) + problem(numbers & ~serial, "not a timestamp", _UNIT_FIX)


def _regexes(pattern: str | None) -> Sequence[str]:
    """Return the regular expressions that text in this format is tried with, in order."""
    if pattern is None:
        return _DEFAULT_PATTERNS
    # ISO dates are accepted besides the format, unless it could match them too, as "%Y-%d-%m" would.
    if re.match("%Y.%-?d", pattern):
        return [to_regex(pattern)]
    return [to_regex(pattern), _DEFAULT_PATTERNS[0]]


def _from_text(text: pa.Array, pattern: str | None) -> Cast:
    micros = np.zeros(len(text), np.int64)
    unparsed = is_valid(text).copy()
    too_fine = np.zeros(len(text), bool)
    for regex in _regexes(pattern):
        if not unparsed.any():
            break
        fields = pc.extract_regex(only(text, unparsed), f"(?i)^{regex}$")
        rows = np.flatnonzero(is_valid(fields))
        if len(rows):
            names = [field.name for field in fields.type]
            parsed, valid, finer = _parse_fields(dict(zip(names, fields.drop_null().flatten(), strict=True)))
            micros[rows] = parsed
            too_fine[rows[valid & finer]] = True
            unparsed[rows[valid]] = False
    times = from_numpy(micros, is_valid(text) & ~unparsed & ~too_fine).cast(TIMESTAMP)
    problems = problem(too_fine, *_TOO_FINE)
    if pattern is not None:
        return times, problems + problem(unparsed, "not a timestamp", f'Its format is "{pattern}".')
    if unparsed.any():
        ambiguous = unparsed & matches(text, YEAR_LAST.replace("{4}", "{2,4}"))
        number = unparsed & matches(text, f"{NUMBER}|{SERIAL_DATE}")
        problems += problem(ambiguous, "a date whose day and month cannot be told apart", _order_fix(text, ambiguous))
        problems += _bare_numbers(text, number)
        fix = "Write it like 2024-01-31T14:30:00, or give the feature a `format`."
        problems += problem(unparsed & ~ambiguous & ~number, "not a timestamp", fix)
    return times, problems


def _order_fix(text: pa.Array, ambiguous: np.ndarray) -> str:
    """Return advice with the two formats that the first ambiguous date may be in."""
    example = text[int(ambiguous.argmax())].as_py() or ""
    match = re.fullmatch(r"\d+([-/.])\d+[-/.](\d+)(?: (\d+:\d+)(:\d+)?$)?.*", example)
    gap, year, clock, seconds = match.groups() if match else ("/", "0000", None, None)
    rest = gap + ("%y" if len(year) == 2 else "%Y")
    if clock:
        rest += " %H:%M"
    if seconds:
        rest += ":%S"
    return f'Give the feature `format: "%d{gap}%m{rest}"` for the day first, or "%m{gap}%d{rest}" for the month first.'


def _parse_fields(fields: dict[str, pa.Array]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the microseconds, whether each time exists, and whether it has finer digits.

    The fields are named after strptime's directives.
    """
    fields = {name: pc.utf8_lpad(values, 1, "0") for name, values in fields.items()}  # An optional one may be empty.
    sign, hours, minutes = (fields.pop(name, None) for name in ("sign", "zh", "zm"))
    too_fine = np.zeros(len(next(iter(fields.values()))), bool)
    if "f" in fields:
        too_fine = ~matches(fields["f"], r"\d{1,6}0*")
        fields["f"] = pc.utf8_slice_codeunits(fields["f"], 0, 6)
    if "p" in fields and among(fields["p"], ["0"]).all():
        del fields["p"]
    if "b" in fields:
        fields["b"] = choose(matches(fields["b"], "(?i)sept"), "sep", fields["b"])
    directives = [_ALTERNATIVES.get(name, [f"%{name}"]) for name in fields]
    formats = [" ".join(choice) for choice in product(*directives)]
    parsed = _strptime(pc.binary_join_element_wise(*fields.values(), " "), formats)
    micros = filled(parsed)
    valid = is_valid(parsed)
    if "j" in fields:  # DuckDB 1.4 reads day 366 of a common year as 1 January.
        valid &= ~among(fields["j"], ["366"]) | (filled(pc.month(parsed.cast(TIMESTAMP))) == 12)
    if sign is not None:  # With %z, the result would pass through the calendar of the machine's locale.
        hours = filled(hours.cast(pa.int64()))
        minutes = filled(minutes.cast(pa.int64()))
        valid &= (hours < 24) & (minutes < 60)
        offset_minutes = np.where(among(sign, ["-"]), -1, 1) * (hours * 60 + minutes)
        micros = micros - offset_minutes * 60 * 10**6
    return micros, valid, too_fine


def _strptime(text: pa.Array, formats: list[str]) -> pa.Array:
    """Return the microseconds by the first format that fits, or null."""
    with _database().cursor() as cursor:
        rows = cursor.from_arrow(pa.table({"text": text}))
        return whole(rows.project(f"epoch_us(try_strptime(text, {formats}))").to_arrow_table().column(0))


@cache
def _database() -> Any:
    import duckdb

    return duckdb.connect(config={"threads": 1, "enable_external_access": False, "autoload_known_extensions": False})
