"""A steady relation between two features that has broken, as when one column is shuffled or joined wrongly."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from tfr_ops.gate.learned.alarms import Alarm, MetricChart, usually
from tfr_ops.gate.learned.bands import Scale
from tfr_ops.gate.learned.past import LONG_HISTORY, MetricChange, Past, Track
from tfr_ops.profiles.metrics import Metrics
from tfr_ops.profiles.relations import Kind
from tfr_ops.wording import listed

_FISHER = Scale(lambda values: np.arctanh(np.clip(values, -0.9, 0.9)), np.tanh)
_MIN_STRENGTH = 0.15
_MIN_PARTITIONS = 3
_MEASURES: dict[Kind, str] = {"correlation": "rank correlation", "agreement": "agreement"}


class RelationsPast:
    def __init__(self, past: Past) -> None:
        self.past, self.names = past, past.now.relations.names if past.now.relations else []
        self._earlier: dict[Kind, np.ndarray] = {}

    def now(self, kind: Kind) -> np.ndarray:
        return self._matrix(self.past.now, kind)

    def _matrix(self, row: Metrics, kind: Kind) -> np.ndarray:
        size = len(self.names)
        return row.relations.matrix(kind, self.names) if row.relations else np.full((size, size), np.nan)

    def earlier(self, kind: Kind) -> np.ndarray:
        """A matrix for each row, with NaN where either feature was unusual."""
        if kind not in self._earlier:
            size = len(self.names)
            matrices = np.array([self._matrix(row, kind) for row in self.past.rows.values()])
            matrices = matrices.reshape(len(self.past.rows), size, size)
            self._earlier[kind] = np.where(self._usual[:, :, None] & self._usual[:, None, :], matrices, np.nan)
        return self._earlier[kind]

    @cached_property
    def _usual(self) -> np.ndarray:
        usual = [self.past.usual("relations", name) & self.past.usual("values", name) for name in self.names]
        return np.array(usual, bool).reshape(len(self.names), len(self.past.rows)).T

    def track(self, kind: Kind, first: str, second: str) -> Track:
        def read(row: Metrics) -> float:
            return row.relations.matrix(kind, [first, second])[0, 1] if row.relations else math.nan

        usual = ~np.isnan(self.earlier(kind)[:, self.names.index(first), self.names.index(second)])
        every = np.array([read(row) for row in self.past.rows.values()])
        return Track(self.past, read, lambda row: row.relations.records if row.relations else 0, every, usual)

    def usual_strength(self, first: str, second: str) -> float:
        """How closely two features usually go together, from 0 to 1."""
        if first not in self.names or second not in self.names:
            return 0
        pair = self.names.index(first), self.names.index(second)
        series = [self.earlier(kind)[:, a, b] for kind in _MEASURES for a, b in (pair, pair[::-1])]
        return max((abs(float(np.nanmedian(values))) for values in series if not np.isnan(values).all()), default=0)


def broken(relations: RelationsPast, explained: set[str | None]) -> Iterator[Alarm]:
    """Features that are ignored, or have an alarm already, are left out.

    Of the rest, the one in most broken relations is blamed.
    """
    changes = {key: change for key, change in _changes(relations) if not explained.intersection(key[1:])}
    while changes:
        partners = Counter(name for pair in {frozenset(key[1:]) for key in changes} for name in pair)
        name = min(partners, key=lambda name: (-partners[name], -relations.names.index(name)))
        own = {key: change for key, change in changes.items() if name in key[1:]}
        changes = {key: change for key, change in changes.items() if key not in own}
        key = max(own, key=lambda key: (key[0] == "correlation", abs(own[key].band.centre)))
        others = list(dict.fromkeys(other for _, *pair in [key, *own] for other in pair if other != name))
        message = (
            f"{name} no longer goes with {others[0]}: their {_MEASURES[key[0]]} is {own[key].value:.2f}, and it is "
            f"usually {usually(own[key], _decimal)}.{f' Nor does it with {listed(others[1:])}.' * (len(others) > 1)} "
            "Was a column shuffled, reversed or joined wrongly?"
        )
        yield Alarm("relation", name, message, MetricChart(own[key], f"{_MEASURES[key[0]]} with {others[0]}", _decimal))


def _changes(relations: RelationsPast) -> Iterator[tuple[tuple[Kind, str, str], MetricChange]]:
    for kind in _MEASURES if relations.names and len(relations.past.rows) >= _MIN_PARTITIONS else ():
        now, past = relations.now(kind), relations.earlier(kind)
        counts = (~np.isnan(past)).sum(axis=0)
        mean = np.nansum(past, axis=0) / np.maximum(counts, 1)
        weakest = np.where(np.isnan(past), 1, past * np.sign(mean)).min(axis=0)
        is_steady = (counts >= max(_MIN_PARTITIONS, len(past) / 2)) & (weakest > 0.3 * np.abs(mean))
        is_strong = (mean if kind == "agreement" else np.triu(np.abs(mean))) >= _MIN_STRENGTH
        has_broken = is_steady & is_strong & (now * np.sign(mean) < 0.4 * np.abs(mean))
        for row, column in zip(*np.nonzero(has_broken), strict=True):
            first, second = relations.names[row], relations.names[column]
            track = relations.track(kind, first, second)
            pairs = min(relations.past.now.features[name].stats["present"] for name in (first, second))
            noise = 1 / math.sqrt(min(pairs, track.count(relations.past.now)))
            band, value = track.band(_FISHER, noise=noise, guess=0.06), now[row, column]
            # However much a relation varies, nothing left of it is unusual if it has always been clear.
            if len(track) >= 2 * LONG_HISTORY and abs(value) < 2.5 * noise and weakest[row, column] > 8 * noise:
                edge = np.sign(band.centre) * weakest[row, column] / 2
                band = replace(band, low=edge) if edge > 0 else replace(band, high=edge)
            if change := track.change(value, band, min(0.3 * abs(band.centre), weakest[row, column] / 2)):
                yield (kind, first, second), change


def _decimal(value: float) -> str:
    return f"{value:.2f}"
