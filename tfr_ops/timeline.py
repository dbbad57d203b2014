"""Where partitions lie in time, as far as their names say."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from statistics import median_low

HOUR = 3600
DAY = 86400
_SHORTEST_MONTH = 28 * DAY
_LONGEST_QUARTER = 92 * DAY
_PERIOD_KEPT = 3
_NAMES_KEPT = 2**14
"""Each partition of a backfill asks about the names of the others."""
_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_/.]?)(\d\d)(?:\2(\d\d)(?:[-_/T ]?(\d\d)(?:[:-]?\d\d){0,2})?)?(?!\d)")


@lru_cache(_NAMES_KEPT)
def time_of(name: str) -> datetime | None:
    """The start of the hour, day or month that the name spells, year first."""
    if match := _DATE.search(name):
        year, _, month, day, hour = match.groups()
        with suppress(ValueError):
            return datetime(int(year), int(month), int(day or 1), int(hour or 0), tzinfo=UTC)
    return None


@lru_cache(_NAMES_KEPT)
def natural_key(name: str) -> tuple[str | int, ...]:
    """Sorts day-9 before day-10."""
    return tuple(int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]{1,30})", name)))


def oldest_first(partitions: Iterable[str | None]) -> list[str | None]:
    """None stands for a source without partitions."""
    return sorted(partitions, key=lambda name: natural_key(name or ""))


def season_of(name: str) -> list[str]:
    """The names that partitions would have a year earlier, or for hours on earlier days."""
    return _days_before(name, daily=range(361, 369), hourly=[3, 4, 5, 6, 7, 14])


def cycles_before(name: str) -> list[str]:
    """The same weekday in the last two weeks, or the same hour on the last two days."""
    return _days_before(name, daily=[7, 14], hourly=[1, 2])


def numbered_near(name: str, count: int) -> list[str]:
    """The neighbours of a name such as batch-100, which a sorted list keeps far from batch-99."""
    match = None if time_of(name) else re.fullmatch(r"(\D*)([1-9][0-9]{0,17})(\D*)", name)
    if match is None:
        return []
    start, number, end = match.groups()
    return [f"{start}{near}{end}" for near in range(max(0, int(number) - count), int(number) + count + 1)]


def _days_before(name: str, daily: Iterable[int], hourly: Iterable[int]) -> list[str]:
    time = time_of(name)
    match = _DATE.search(name)
    if not (time and match and match[4]):  # Months need none: the nearest partitions reach back for years.
        return []
    form = match[2].join(["%Y", "%m", "%d"])
    start = name[: match.start()]
    end = name[match.end(4) :]
    return [start + (time - timedelta(days=back)).strftime(form) + end for back in (hourly if match[5] else daily)]


def next_name(names: Iterable[str]) -> str:
    """A name for a partition that would follow these."""
    timeline = Timeline(names)
    last = timeline.names[-1]
    if not (timeline.times and last.startswith(f"{timeline.times[last]:%Y-%m-%d}")):
        return f"{last} and after"
    return (timeline.times[last] + timedelta(seconds=timeline.period)).strftime("%Y-%m-%dT%H")[: len(last)]


def gaps_between(names: Iterable[str]) -> list[str]:
    """The names that hours, days, weeks or months between these would have. Each prefix is a series of its own."""
    series: dict[str, list[datetime]] = {}
    for name in names:
        if time := time_of(name):
            series.setdefault(_form_of(name), []).append(time)
    return sorted(time.strftime(form) for form, times in series.items() for time in _gaps(sorted(times), "%H" in form))


@lru_cache(_NAMES_KEPT)
def _form_of(name: str) -> str:
    """The format for `strftime` of a name that spells a time."""
    match = _DATE.search(name)
    assert match is not None
    form = name.replace("%", "%%")
    shift = name.count("%", 0, match.start())
    for group, code in ((5, "%H"), (4, "%d"), (3, "%m"), (1, "%Y")):
        if match[group]:
            form = form[: match.start(group) + shift] + code + form[match.end(group) + shift :]
    return form


def _gaps(times: list[datetime], hourly: bool) -> Iterator[datetime]:
    steps = [after - before for before, after in pairwise(times)]
    if not steps:
        return
    monthly = not hourly and len({time.day for time in times}) == 1 and times[0].day <= 28
    step = min(steps)
    unit = timedelta(hours=1) if hourly else timedelta(days=1)
    # A longer period counts once it is a week, or has been kept to a few times.
    if any(other % step for other in steps) or not (step == timedelta(weeks=1) or steps.count(step) >= _PERIOD_KEPT):
        step = unit
    for before, after in pairwise(times):
        time = before
        while True:
            time = _next_month(time) if monthly else time + step
            if time >= after:
                break
            yield time


def _next_month(time: datetime) -> datetime:
    return time.replace(year=time.year + time.month // 12, month=time.month % 12 + 1)


class Timeline:
    def __init__(self, names: Iterable[str]) -> None:
        self.names = sorted(names, key=natural_key)
        times = {name: time for name in self.names if (time := time_of(name))}
        self.times = times if len(set(times.values())) == len(self.names) else {}
        """Empty unless every name spells a time of its own."""
        self.names.sort(key=lambda name: self.times[name].timestamp() if self.times else 0)
        gaps = sorted((after - before).total_seconds() for before, after in pairwise(sorted(self.times.values())))
        self.period = median_low(gaps[: (len(gaps) + 1) // 2] or [DAY])
        """The usual seconds from one partition to the next."""
        self._places = {name: place for place, name in enumerate(self.names)}

    def position(self, name: str) -> float:
        """The partition's place in time, in periods."""
        return self.times[name].timestamp() / self.period if self.times else self._places[name]

    def phase(self, name: str) -> str | None:
        """Its place in the day, week or year, in words."""
        is_months = _SHORTEST_MONTH <= self.period <= _LONGEST_QUARTER
        if not self.times or not (self.period <= DAY or is_months):
            return None
        if self.period < DAY:
            return f"at {self.times[name]:%H}:00"
        return self.times[name].strftime("on %As" if self.period == DAY else "in %B")
