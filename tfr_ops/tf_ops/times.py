"""The calendar on microseconds since 1970, in UTC."""

from typing import Any

from tfr_ops.tf_ops.values import both, matches, tf

MICROSECONDS = {"microsecond": 1, "millisecond": 10**3, "second": 10**6, "minute": 60 * 10**6, "hour": 3600 * 10**6}
DAY = 24 * MICROSECONDS["hour"]
MICROSECONDS["day"] = DAY
_CLOCK = r"[T ](\d\d):(\d\d)(?::(\d\d)(?:\.(\d{1,6})0*)?)? ?(?:Z|([-+]\d\d)(?::?(\d\d))?)?"
_ISO = rf"\s*(\d{{4}})-(\d\d)-(\d\d)(?:{_CLOCK})?\s*"
_DAYS_IN_400_YEARS = 146097
_MARCH_OF_YEAR_0 = -719468
"""1 March of the year 0, in days since 1970."""
_THURSDAY = 3
"""Counted from Monday as 0. 1 January 1970 was one."""


def civil(times: Any) -> tuple[Any, Any, Any]:
    """The year, month and day, by Howard Hinnant's `civil_from_days`.

    Years are counted from March, so that the leap day comes last. An era is 400 years.
    """
    era, day_of_era = divmod_(times // DAY - _MARCH_OF_YEAR_0, _DAYS_IN_400_YEARS)
    without_leap_days = day_of_era - day_of_era // 1460 + day_of_era // 36524 - day_of_era // 146096
    year_of_era = without_leap_days // 365
    day_of_year = day_of_era - _days_before_year(year_of_era)
    from_march = (5 * day_of_year + 2) // 153
    year = 400 * era + year_of_era + from_march // 10  # January and February belong to the next.
    month = (from_march + 2) % 12 + 1
    day = day_of_year - _days_before_month(from_march) + 1
    return year, month, day


def _days_before_year(year_of_era: Any) -> Any:
    return 365 * year_of_era + year_of_era // 4 - year_of_era // 100


def _days_before_month(from_march: Any) -> Any:
    """From March on, every five months have 153 days."""
    return (153 * from_march + 2) // 5


def _weekday(times: Any) -> Any:
    """The day of the week, from 0 for Monday."""
    return (times // DAY + _THURSDAY) % 7


def divmod_(values: Any, divisor: int) -> tuple[Any, Any]:
    return values // divisor, values % divisor


def start_of(year: Any, month: Any, day: Any) -> Any:
    """The time at which this date begins. It is the inverse of `civil`."""
    from_march = (month + 9) % 12
    era, year_of_era = divmod_(year - from_march // 10, 400)
    day_of_era = _days_before_year(year_of_era) + _days_before_month(from_march) + day - 1
    return (era * _DAYS_IN_400_YEARS + day_of_era + _MARCH_OF_YEAR_0) * DAY


def part(name: str, times: Any) -> Any | None:
    """A part of each time, such as its month. None for a part that is not supported."""
    if name in ("hour", "minute", "second"):
        return times // MICROSECONDS[name] % (24 if name == "hour" else 60)
    weekday = _weekday(times)
    if name == "week":  # It belongs to the year that its Thursday is in.
        return (part("dayofyear", times + (_THURSDAY - weekday) * DAY) + 6) // 7  # type: ignore[operator]
    parts = {
        "year": lambda: civil(times)[0],
        "quarter": lambda: (civil(times)[1] + 2) // 3,
        "month": lambda: civil(times)[1],
        "day": lambda: civil(times)[2],
        "dayofyear": lambda: (times - start_of(civil(times)[0], 1, 1)) // DAY + 1,
        "dayofweek": lambda: (weekday + 1) % 7,
        "isodow": lambda: weekday + 1,
    }
    return parts[name]() if name in parts else None


def truncated(name: str, times: Any) -> Any | None:
    if name in MICROSECONDS:
        return times - times % MICROSECONDS[name]
    year, month, _ = civil(times)
    months = {"year": 1, "quarter": (month - 1) // 3 * 3 + 1, "month": month}
    if name in months:
        return start_of(year, months[name], 1)
    return (times // DAY - _weekday(times)) * DAY if name == "week" else None


def parse_iso(text: Any) -> tuple[Any, Any]:
    """The times, and which texts are invalid."""
    is_iso = matches(text, _ISO)
    text = tf.where(is_iso, text, "1970-01-01")

    def field(group: int, before: str = "0", after: str = "") -> Any:
        return tf.strings.regex_replace(text, f"^{_ISO}$", rf"{before}\{group}{after}")

    year, month, day, hour, minute, second, zone_minute = (
        tf.strings.to_number(field(group), tf.int64) for group in (1, 2, 3, 4, 5, 6, 9)
    )
    zone_hour = tf.strings.to_number(tf.strings.substr(field(8, "", "000"), 1, 2), tf.int64)
    fraction = tf.strings.to_number(tf.strings.substr(field(7, "", "000000"), 0, 6), tf.int64)
    zone = (60 * zone_hour + zone_minute) * tf.where(matches(field(8, ""), "-.*"), tf.constant(-1, tf.int64), 1)
    start = start_of(year, month, day)
    is_valid = both(is_iso, civil(start)[1] == month, civil(start)[2] == day, hour < 24, minute < 60, second < 60)
    is_valid = both(is_valid, zone_hour < 24, zone_minute < 60)
    return start + ((60 * hour + minute - zone) * 60 + second) * 10**6 + fraction, tf.logical_not(is_valid)
