"""Numbers, values and commands as findings and reports write them."""

import shlex
from collections.abc import Iterable, Set
from datetime import datetime, timedelta
from itertools import groupby

SHOWN = 5
"""How many values or names a message lists."""
OUT_OF_VOCABULARY = "(not in the vocabulary)"
ERASED = "(erased)"

_FRACTION_IS_NOISE = 1e5
"""From here on, the five digits that are shown all lie before the point."""
_TOO_LONG_TO_WRITE_OUT = 1e15
_SECONDS_IN = {"d": 86400, "h": 3600, "m": 60}


def number(value: float) -> str:
    """A whole number in full, with its thousands marked, and any other to five digits."""
    if isinstance(value, int):
        return f"{round(value):,}"
    is_short = abs(value) < _TOO_LONG_TO_WRITE_OUT
    if is_short and (value == int(value) or abs(value) >= _FRACTION_IS_NOISE):
        return f"{round(value):,}"
    return f"{value:,.5g}"


def percent(share: float) -> str:
    """A share as a percentage. One that is only near 0% or 100% is never rounded to that."""
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.999 < share < 1:
        return "over 99.9%"
    return f"{100 * share:.1f}".removesuffix(".0") + "%"


def plural(count: int, noun: str) -> str:
    """The count with its noun, as "1 record" or "1,200 records"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def span(lowest: int, highest: int | None) -> str:
    """A range of counts, which may have no upper end."""
    if highest is None:
        return f"{lowest:,} or more"
    return f"{lowest:,}" if lowest == highest else f"{lowest:,} to {highest:,}"


def printable(text: str) -> str:
    """The text with its control codes escaped, since data must not reach a terminal or a log as those."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def listed(names: Iterable[str]) -> str:
    """The first few names, and how many more there are."""
    all_names = list(names)
    text = ", ".join(all_names[:SHOWN])
    if len(all_names) > SHOWN:
        text += f" and {len(all_names) - SHOWN:,} more"
    return text


def listed_as_ranges(names: Set[str], in_order: Iterable[str]) -> str:
    """As `listed`, with those that follow each other in this order given as "first to last"."""
    runs = (list(run) for is_named, run in groupby(in_order, names.__contains__) if is_named)
    ranges = [run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs]
    return ", ".join(ranges[:SHOWN]) + (f" and others, {len(names):,} in all" if len(ranges) > SHOWN else "")


def moment(microseconds: float) -> str:
    try:
        return (datetime(1970, 1, 1) + timedelta(microseconds=microseconds)).isoformat(" ", "minutes")
    except OverflowError:
        return number(microseconds)


def duration(seconds: float) -> str:
    """A length of time, in the largest unit of which it holds at least two."""
    for unit, length in _SECONDS_IN.items():
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f}".removesuffix(".0") + unit
    return f"{seconds:,.1f}".removesuffix(".0") + "s"


def accept_command(dataset: str, partition: str | None, verdict: str) -> str:
    """The command that accepts a build. It names the verdict, so it is refused once a later run has another."""
    words = ["tfr-ops", "accept", dataset]
    if partition:
        words += ["--partition", partition]
    return f'{shlex.join(words)} --reason "..." --verdict {verdict}'
