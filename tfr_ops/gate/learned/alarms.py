"""What a learned rule returns."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

from tfr_ops.gate.learned.past import Aspect, MetricChange
from tfr_ops.spec.validation import Check, Measure
from tfr_ops.wording import number, percent

Text = Callable[[float], str]

Reported = Measure | Check

_FAULTS: dict[tuple[Reported, Aspect], str] = {
    ("presence", "presence"): "missing",
    ("sentinel", "presence"): "sentinel",
    ("drift", "presence"): "nan",
    ("drift", "values"): "scale sign swap constant stuck bounds shift share length spelling counter sound",
    ("domain", "values"): "respelt vanished new",
    ("vocabulary", "values"): "unknown",
    ("join", "presence"): "unmatched",
    ("timestamps", "values"): "stale",
    ("relations", "relations"): "relation",
    ("volume", "volume"): "volume",
    ("duplicates", "duplicates"): "copies",
    ("duplicates", "repeats"): "repeat",
    ("leakage", "leakage"): "leakage",
    ("image", "values"): "blank looks",
    ("image", "duplicates"): "labels",
}
"""The kinds of fault, by the check that reports them and the aspect of a partition that they make unusual."""
FILED_UNDER = {fault: place for place, faults in _FAULTS.items() for fault in faults.split()}


class MetricChart(NamedTuple):
    change: MetricChange
    title: str
    text: Text = number
    """Writes a value of the metric."""


@dataclass(frozen=True)
class Alarm:
    fault: str
    feature: str | None
    message: str
    chart: MetricChart | None = None
    _: KW_ONLY
    is_gross: bool = False
    """Whether honest data cannot be like this."""
    size: float = 0
    """Alarms of one kind and of like size are taken to have one cause."""
    others: tuple[str, ...] = ()
    """Further features that it is about."""
    values: tuple[str, ...] = ()
    pictures: tuple[tuple[int, ...], ...] = ()
    """Groups of the feature's images that show the fault."""
    place: str = ""
    """The slice that it is about."""
    runner_up: "Alarm | None" = None
    """An alarm of another check, which this one stands in for unless the spec turns this one off."""

    @property
    def check(self) -> Reported:
        return FILED_UNDER[self.fault][0]

    @property
    def aspect(self) -> Aspect:
        return FILED_UNDER[self.fault][1]


def share_chart(change: MetricChange | None, what: str) -> MetricChart | None:
    return MetricChart(change, f"share {what}", percent) if change else None


def usually(change: MetricChange, text: Text = number) -> str:
    """As in "9 to 14" or "650 to 700 on Saturdays"."""
    ends = " to ".join(dict.fromkeys(text(float(end)) for end in change.band.usual))
    return f"{ends} {change.band.when}".strip()


def usual_share(change: MetricChange) -> str:
    """An end that is itself a range takes the other one in, as with "over 99.9%" and "100%"."""
    return usually(change, percent).replace("over 99.9% to 100%", "over 99.9%").replace("0% to under", "under")
