"""Numbers, values and commands as findings and reports write them."""

import shlex
from collections.abc import Iterable
from datetime import datetime, timedelta

SHOWN = 5
OUT_OF_VOCABULARY = "(not in the vocabulary)"


def number(value: float) -> str:
    if isinstance(value, int) or (abs(value) < 1e15 and (value == int(value) or abs(value) >= 1e5)):
        return f"{round(value):,}"
    return f"{value:,.5g}"


def percent(share: float) -> str:
    """Never 0% or 100% for a share that is only near it."""
    if 0 < share < 0.001:
        return "under 0.1%"
    return "over 99.9%" if 0.999 < share < 1 else f"{100 * share:.1f}".removesuffix(".0") + "%"


def printable(text: str) -> str:
    """Data must not reach a terminal or a log as control codes."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def listed(names: Iterable[str]) -> str:
    every = list(names)
    return ", ".join(every[:SHOWN]) + (f" and {len(every) - SHOWN:,} more" if len(every) > SHOWN else "")


def moment(microseconds: float) -> str:
    try:
        return (datetime(1970, 1, 1) + timedelta(microseconds=microseconds)).isoformat(" ", "minutes")
    except OverflowError:
        return number(microseconds)


def duration(seconds: float) -> str:
    unit, length = next((own for own in (("d", 86400), ("h", 3600), ("m", 60)) if seconds >= 2 * own[1]), ("s", 1))
    return f"{seconds / length:,.1f}".removesuffix(".0") + unit


def accept_command(dataset: str, partition: str | None, verdict: str) -> str:
    """It names the verdict, so that it is refused once a later run has found something else."""
    command = shlex.join(["tfr-ops", "accept", dataset, *(["--partition", partition] if partition else [])])
    return f'{command} --reason "..." --verdict {verdict}'
