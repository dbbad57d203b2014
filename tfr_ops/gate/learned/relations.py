"""A steady relation between two features that has broken, as when one column is shuffled or joined wrongly."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tfr_ops.gate.learned import followed
from tfr_ops.gate.learned.alarms import Alarm, MetricChart, usually
from tfr_ops.gate.learned.followed import Metric
from tfr_ops.gate.learned.past import MetricChange, Past, Track
from tfr_ops.gate.thresholds.learning import FULL_HISTORY, SHORT_HISTORY
from tfr_ops.gate.thresholds.numbers import BrokenRelations
from tfr_ops.profiles.metrics import Metrics
from tfr_ops.profiles.relations import Kind
from tfr_ops.wording import listed

_MEASURES: dict[Kind, str] = {"correlation": "rank correlation", "agreement": "agreement"}


class RelationsPast:
    """The matrices of relations over time. Their rows and columns are those of `names`."""

    def __init__(self, past: Past) -> None:
        self.past = past
        self.names = past.now.relations.names if past.now.relations else []
        self._earlier: dict[Kind, np.ndarray] = {}

    def now(self, kind: Kind) -> np.ndarray:
        return self._matrix(self.past.now, kind)

    def earlier(self, kind: Kind) -> np.ndarray:
        """A matrix for each partition, with NaN where either feature was unusual."""
        if kind not in self._earlier:
            size = len(self.names)
            matrices = np.array([self._matrix(row, kind) for row in self.past.rows.values()])
            matrices = matrices.reshape(len(self.past.rows), size, size)
            self._earlier[kind] = np.where(self._usual[:, :, None] & self._usual[:, None, :], matrices, np.nan)
        return self._earlier[kind]

    def track(self, metric: Metric, kind: Kind, first: str, second: str) -> Track:
        def read(row: Metrics) -> float:
            return row.relations.matrix(kind, [first, second])[0, 1] if row.relations else math.nan

        def count(row: Metrics) -> int:
            return row.relations.records if row.relations else 0

        usual = ~np.isnan(self.earlier(kind)[:, self.names.index(first), self.names.index(second)])
        return Track(self.past, metric, read, count, np.array([read(row) for row in self.past.rows.values()]), usual)

    def usual_strength(self, first: str, second: str) -> float:
        """How closely two features usually go together, from 0 to 1."""
        if first not in self.names or second not in self.names:
            return 0
        pair = self.names.index(first), self.names.index(second)
        series = [self.earlier(kind)[:, row, column] for kind in _MEASURES for row, column in (pair, pair[::-1])]
        return max((abs(float(np.nanmedian(values))) for values in series if not np.isnan(values).all()), default=0)

    def _matrix(self, row: Metrics, kind: Kind) -> np.ndarray:
        size = len(self.names)
        return row.relations.matrix(kind, self.names) if row.relations else np.full((size, size), np.nan)

    @cached_property
    def _usual(self) -> np.ndarray:
        usual = [self.past.usual("relations", name) & self.past.usual("values", name) for name in self.names]
        return np.array(usual, bool).reshape(len(self.names), len(self.past.rows)).T


class _Break(NamedTuple):
    kind: Kind
    pair: tuple[str, str]
    change: MetricChange


def broken(relations: RelationsPast, explained: set[str | None]) -> Iterator[Alarm]:
    """Features that are ignored, or have an alarm already, are left out.

    Of the rest, the one in most broken relations is blamed.
    """
    if not relations.names or len(relations.past.rows) < SHORT_HISTORY:
        return
    breaks = [item for kind in _MEASURES for item in _breaks(relations, kind) if explained.isdisjoint(item.pair)]
    while breaks:
        partners = Counter(name for pair in {frozenset(item.pair) for item in breaks} for name in pair)
        blamed = max(partners, key=lambda name: (partners[name], relations.names.index(name)))
        yield _alarm(blamed, [item for item in breaks if blamed in item.pair])
        breaks = [item for item in breaks if blamed not in item.pair]


def _alarm(name: str, breaks: list[_Break]) -> Alarm:
    clearest = max(breaks, key=lambda item: (item.kind == "correlation", abs(item.change.band.centre)))
    partner, *others = dict.fromkeys(other for item in [clearest, *breaks] for other in item.pair if other != name)
    measure = _MEASURES[clearest.kind]
    message = (
        f"{name} no longer goes with {partner}: their {measure} is {_decimal(clearest.change.value)}, "
        f"and it is usually {usually(clearest.change, _decimal)}."
    )
    if others:
        message += f" Nor does it with {listed(others)}."
    message += " Was a column shuffled, reversed or joined wrongly?"
    return Alarm("relation", name, message, MetricChart(clearest.change, f"{measure} with {partner}", _decimal))


def _breaks(relations: RelationsPast, kind: Kind) -> Iterator[_Break]:
    now = relations.now(kind)
    earlier = relations.earlier(kind)
    partitions = (~np.isnan(earlier)).sum(axis=0)
    mean = np.nansum(earlier, axis=0) / np.maximum(partitions, 1)
    strength = np.abs(mean)
    weakest = np.where(np.isnan(earlier), 1, earlier * np.sign(mean)).min(axis=0)
    is_steady = (partitions >= max(SHORT_HISTORY, len(earlier) / 2)) & (weakest > BrokenRelations.STEADY * strength)
    # A correlation is the same both ways, so half of its matrix is enough.
    is_strong = (mean if kind == "agreement" else np.triu(strength)) >= BrokenRelations.MIN_STRENGTH
    has_fallen = now * np.sign(mean) < BrokenRelations.BROKEN * strength
    for row, column in zip(*np.nonzero(is_steady & is_strong & has_fallen), strict=True):
        pair = relations.names[row], relations.names[column]
        track = relations.track(followed.RELATION, kind, *pair)
        if change := _fall(track, pair, now[row, column], weakest[row, column]):
            yield _Break(kind, pair, change)


def _fall(track: Track, pair: tuple[str, str], value: float, weakest: float) -> MetricChange | None:
    now = track.past.now
    records = min(track.count(now), *(now.features[name].stats["present"] for name in pair))
    noise = 1 / math.sqrt(records)
    band = track.band(noise=noise)
    # However much a relation varies, nothing left of it is unusual if it has always been clear.
    was_always_clear = len(track) >= FULL_HISTORY and weakest > BrokenRelations.ALWAYS_CLEAR * noise
    if was_always_clear and abs(value) < BrokenRelations.NOTHING_LEFT * noise:
        edge = np.sign(band.centre) * weakest / 2
        band = replace(band, low=edge) if edge > 0 else replace(band, high=edge)
    return track.change(value, band, min(BrokenRelations.MATTERS * abs(band.centre), weakest / 2))


def _decimal(value: float) -> str:
    return f"{value:.2f}"
