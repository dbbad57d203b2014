"""The calendar of a dataset whose partitions are dates."""

import calendar
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from tfr_ops.airflow.pages.overview import LABELS, Entry
from tfr_ops.profiles.timeline import gaps_between, time_of


class CalendarDay(NamedTuple):
    number: int
    """0 outside the month."""
    entry: Entry | None
    is_gap: bool = False
    """It lies between partitions that have data, and has never run."""


def months(entries: Sequence[Entry]) -> dict[str, list[list[CalendarDay]]]:
    """Empty unless the partitions are dates. A day of several partitions shows the most urgent."""
    days: dict[date, Entry] = {}
    for entry in sorted(entries, key=lambda entry: list(LABELS).index(entry.state)):
        if time := time_of(entry.name):
            days[time.date()] = entry
    skipped = gaps_between(entry.name for entry in entries if entry.verdict)
    gaps = {time.date() for time in map(time_of, skipped) if time}

    def day_of(first: date, number: int) -> CalendarDay:
        day = first.replace(day=number or 1)
        return CalendarDay(number, days.get(day), day in gaps) if number else CalendarDay(0, None)

    return {
        f"{first:%B %Y}": [
            [day_of(first, number) for number in week] for week in calendar.monthcalendar(first.year, first.month)
        ]
        for first in sorted({day.replace(day=1) for day in days})
    }
