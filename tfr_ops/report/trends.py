"""The figures behind the chart of an alarmed metric: its history, its band, and the build's value."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfr_ops.gate.learned.alarms import Alarm, MetricChart

WIDTH, HEIGHT = 320, 90
_MARGIN = 6
_MOST = 6


class TrendPoint(NamedTuple):
    x: float
    y: float
    label: str
    is_usual: bool


@dataclass(frozen=True)
class Trend:
    title: str
    points: list[TrendPoint]
    build: TrendPoint
    band: tuple[float, float, float, float]
    """Its left edge, top, width and height."""
    limits: str
    first: str
    last: str


def trends(alarms: list[Alarm]) -> list[Trend]:
    """Several alarms may rest on one metric, which is drawn once."""
    by_title: dict[str, Trend] = {}
    for trend in (_trend(alarm, alarm.chart) for alarm in alarms if alarm.chart):
        by_title.setdefault(trend.title, trend)
    return list(by_title.values())[:_MOST]


def _trend(alarm: Alarm, chart: MetricChart) -> Trend:
    change, band, track = chart.change, chart.change.band, chart.change.track
    past, known = track.past, np.flatnonzero(~np.isnan(track.every))
    names = list(past.rows)
    values = np.append(track.every[known], change.value)
    positions = np.append(past.positions[known], past.position)
    # A band may be far wider than the values on the side that is of no interest.
    edge = band.high if change.value > band.centre else band.low
    low, high = min(values.min(), edge), max(values.max(), edge)

    def y_of(value: float) -> float:
        share = (min(max(value, low), high) - low) / ((high - low) or 1)
        return round(float(HEIGHT - _MARGIN - share * (HEIGHT - 2 * _MARGIN)), 1)

    xs = _MARGIN + (positions - positions.min()) / (np.ptp(positions) or 1) * (WIDTH - 2 * _MARGIN)
    labels = [*(names[at] for at in known), past.partition]
    usual = [*track.usual[known].tolist(), False]
    *points, build = (
        TrendPoint(round(float(x), 1), y_of(value), f"{label}: {chart.text(float(value))}", is_usual)
        for x, value, label, is_usual in zip(xs, values, labels, usual, strict=True)
    )
    # A band that follows a trend or a cycle holds for the build's own time alone.
    is_level = band.low <= track.values.min() and track.values.max() <= band.high
    left, width = (0, WIDTH) if is_level else (build.x - 2 * _MARGIN, 4 * _MARGIN)
    top, bottom = (0 if band.high > high else y_of(band.high)), (HEIGHT if band.low < low else y_of(band.low))
    limit = float(f"{edge:.3g}") if abs(edge) < 1e6 else edge
    return Trend(
        title=": ".join(filter(None, [alarm.feature, chart.title])) + alarm.place,
        points=points,
        build=build,
        band=(left, top, width, round(max(bottom - top, 1), 1)),
        limits=f"{chart.text(change.value)}; the limit is {chart.text(limit)}",
        first=labels[int(positions.argmin())],
        last=labels[int(positions.argmax())],
    )
