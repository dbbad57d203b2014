"""A feature's metrics over time, each with the band that its verdict has stored."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tfr_ops.findings import Finding, Severity, quoted
from tfr_ops.gate.learned import followed
from tfr_ops.gate.learned.followed import QUANTILE_NAMES
from tfr_ops.gate.learned.past import subject
from tfr_ops.profiles.metrics import FeatureMetrics, Metrics, UsedBands

Unit = Literal["number", "share", "time"]

_CATEGORIES = 6
_LONGEST_CATEGORY = 200
_PRESENCE = followed.MISSING, followed.SENTINEL, followed.NOT_FINITE
_PRESENCE_CHECKS = "presence", "sentinel", "nan", "absent_column", "join"
_SHARES = followed.ZERO, followed.NEGATIVE, followed.SILENT, followed.CLIPPED
_ASPECT_TITLES = {"bytes": "length in bytes", "length": "list length", "duration": "seconds"}


@dataclass(frozen=True)
class Observation:
    """One partition, or without partitions one version."""

    name: str
    metrics: Metrics
    bands: UsedBands
    findings: Sequence[Finding] = ()


class SeriesPoint(NamedTuple):
    name: str
    value: float
    low: float | None
    high: float | None
    alarm: Severity | None = None
    message: str = ""


@dataclass
class MetricSeries:
    title: str
    unit: Unit
    points: list[SeriesPoint] = field(default_factory=list)


class _Reading(NamedTuple):
    title: str
    unit: Unit
    value: float
    band: tuple[float, float] | None
    is_presence: bool = False

    @property
    def is_outside(self) -> bool:
        return self.band is not None and not self.band[0] <= self.value <= self.band[1]


def metric_series(observations: Sequence[Observation], feature: str | None) -> list[MetricSeries]:
    """The series of a feature, or without one that of the number of records. Those that are all 0 are left out."""
    by_title: dict[str, MetricSeries] = {}
    categories = _commonest(observations, feature) if feature else []
    for observation in observations:
        metrics = observation.metrics
        if feature is None:
            readings = [_Reading("records", "number", metrics.records, observation.bands.records)]
        elif feature in metrics.features:
            bands = observation.bands.features.get(feature, {})
            readings = list(_readings(metrics.features[feature], bands, categories))
        else:
            continue
        findings = _findings_by_title(observation, feature, readings)
        for reading in readings:
            low, high = reading.band or (None, None)
            point = SeriesPoint(observation.name, reading.value, low, high)
            if finding := findings.get(reading.title):
                point = point._replace(alarm=finding.severity, message=finding.message)
            by_title.setdefault(reading.title, MetricSeries(reading.title, reading.unit)).points.append(point)
    return [
        series
        for series in by_title.values()
        if series.title == "share missing" or any(point.value for point in series.points)
    ]


def _commonest(observations: Sequence[Observation], feature: str) -> list[str]:
    """The categories with the largest shares over all observations."""
    shares = Counter[str]()
    for observation in observations:
        figures = observation.metrics.features.get(feature)
        if figures and figures.kind == "text":
            leading = list(figures.counts)[: 2 * _CATEGORIES]
            shares.update({value: figures.share(value) for value in leading if figures.counts[value] > 1})
    return [value for value, _ in shares.most_common(_CATEGORIES)]


def _readings(
    figures: FeatureMetrics, bands: dict[str, tuple[float, float]], categories: list[str]
) -> Iterator[_Reading]:
    stats = figures.stats
    is_time = figures.kind == "timestamp"
    for metric in _PRESENCE:
        if metric.stat in stats:
            yield _Reading(
                f"share {metric.words}", "share", stats[metric.stat], bands.get(metric.stat), is_presence=True
            )
    if "p50" in stats:
        for quantile in ["p50"] if is_time else QUANTILE_NAMES:
            yield _Reading(
                QUANTILE_NAMES[quantile], "time" if is_time else "number", stats[quantile], bands.get(quantile)
            )
    for stat in stats:
        if stat.endswith(" p50"):
            aspect = stat.removesuffix(" p50")
            yield _Reading(f"median {_ASPECT_TITLES.get(aspect, aspect)}", "number", stats[stat], bands.get(stat))
    for metric in _SHARES:
        if metric.stat in stats and not is_time:
            yield _Reading(f"share {metric.stat}", "share", stats[metric.stat], bands.get(metric.stat))
    for value in categories:
        band = bands.get(followed.of_category(value).stat)
        yield _Reading(f"share {quoted(value, _LONGEST_CATEGORY)}", "share", figures.share(value), band)


def _findings_by_title(observation: Observation, feature: str | None, readings: list[_Reading]) -> dict[str, Finding]:
    """A finding marks the metrics that left their bands, or else the first of its kind. Errors come first."""
    findings: dict[str, Finding] = {}
    for finding in observation.findings:
        if not _is_about(finding, feature, observation.metrics):
            continue
        of_its_kind = [reading for reading in readings if reading.is_presence == (finding.check in _PRESENCE_CHECKS)]
        outside = [reading for reading in of_its_kind if reading.is_outside]
        for reading in outside or of_its_kind[:1]:
            findings.setdefault(reading.title, finding)
    return findings


def _is_about(finding: Finding, feature: str | None, metrics: Metrics) -> bool:
    """Features that moved for one cause share a finding, which names them all."""
    if feature is None:
        return finding.check == "volume"
    was_unusual = subject("presence" if finding.check in _PRESENCE_CHECKS else "values", feature) in metrics.unusual
    return finding.feature == feature or (was_unusual and feature in finding.message)
