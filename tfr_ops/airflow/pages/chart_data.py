"""What the pages' script draws."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tfr_ops.airflow.pages.overview import Entry, Overview
from tfr_ops.catalog import Partition
from tfr_ops.profiles.stored import load_metrics, load_summary
from tfr_ops.profiles.timeline import Timeline
from tfr_ops.profiles.window import WINDOW
from tfr_ops.report.series import MetricSeries, Observation, SeriesPoint, metric_series
from tfr_ops.storage import fetch_ahead

_DRIFTING = 5


def chart_data(overview: Overview, entries: Sequence[Entry], feature: str | None) -> dict[str, Any]:
    """A feature's metrics, or without one the volume and the features that drifted most."""
    entries = [entry for entry in entries if entry.verdict]
    names = overview.names_before(entries[0].name) if entries and overview.is_partitioned else []
    earlier = [(name, overview.published[name]) for name in names if name in overview.published][-WINDOW:]
    before = [Entry(name, "published", verdict=own.verdict, published=own) for name, own in earlier]
    series = metric_series(_observations(overview, entries), _observations(overview, before), feature)
    times = Timeline(entry.name for entry in entries).times
    return {
        "partitions": {
            entry.name: {"x": f"{times[entry.name]:%Y-%m-%d %H:%M}" if times else entry.name, "state": entry.label}
            | {"verdict": entry.verdict}
            for entry in entries
        },
        "dated": bool(times),
        "series": _as_json(series),
        "drift": [] if feature else _as_json(_drift(overview, entries)),
    }


def _as_json(series: list[MetricSeries]) -> list[dict[str, Any]]:
    return [vars(own) | {"points": [point._asdict() for point in own.points]} for own in series]


def _observations(overview: Overview, entries: Sequence[Entry]) -> list[Observation]:
    found = []
    rows = fetch_ahead(lambda entry: load_metrics(overview.catalog, entry.verdict or ""), entries, ahead=16)
    for entry, metrics in zip(entries, rows, strict=True):
        if metrics:
            own = Observation(entry.name, metrics, (entry.since or 0) + 0.5, False, findings=entry.findings)
            found.append(_as_published(own, entry.published) if entry.published and entry.is_served else own)
    return found


def _as_published(own: Observation, entry: Partition) -> Observation:
    mode = entry.accepted.mode if entry.accepted else None
    return replace(own, arrival=entry.version, is_history=mode != "once", new_normal=mode == "new_normal")


def _drift(overview: Overview, entries: Sequence[Entry]) -> list[MetricSeries]:
    found: dict[str, MetricSeries] = {}
    summaries = fetch_ahead(lambda entry: load_summary(overview.catalog, entry.verdict or ""), entries, ahead=16)
    for entry, summary in zip(entries, summaries, strict=True):
        for name, score in summary.drift.items() if summary else ():
            found.setdefault(name, MetricSeries(name, "number")).points.append(
                SeriesPoint(entry.name, score, None, None)
            )
    return sorted(found.values(), key=lambda own: -max(point.value for point in own.points))[:_DRIFTING]
