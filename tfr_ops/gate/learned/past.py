"""A dataset's history as the rules see it: one track for each metric, with the values that count as usual."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from tfr_ops.gate.learned.bands import SHARE, Band, Scale, Series, band_of
from tfr_ops.profiles.metrics import Metrics
from tfr_ops.profiles.timeline import Timeline

Aspect = Literal["presence", "values", "relations", "volume", "duplicates", "repeats", "leakage", "skew"]

MIN_VALUES = 10
"""Fewer say nothing about a distribution."""
LONG_HISTORY = 7
"""With fewer partitions, only gross faults block."""
_METRICS_PER_FEATURE = 10
_VETTED = 3  # A partition that was compared with fewer may itself have been faulty.


def subject(aspect: Aspect, feature: str | None = None, place: str = "") -> str:
    """What a partition can be unusual in."""
    return " of ".join(filter(None, [aspect, feature])) + place


@dataclass(frozen=True)
class MetricChange:
    """A value outside its band."""

    track: "Track"
    value: float
    band: Band
    familiar: bool
    """It has been warned of already: it lasts, or comes back every week or year."""

    @property
    def rose(self) -> bool:
        return self.value > self.band.high


class Past:
    def __init__(
        self, now: Metrics, partition: str, rows: Mapping[str, Metrics], season: Mapping[str, Metrics], place: str = ""
    ) -> None:
        """`place` says which slice this is about, as a message would."""
        self.now, self.partition, self.season, self.place = now, partition, season, place
        self.timeline = Timeline({*rows, partition})
        self.rows = {name: rows[name] for name in self.timeline.names if name in rows}
        self.positions = np.array([self.timeline.position(name) for name in self.rows])
        self.phases = [self.timeline.phase(name) for name in self.rows]
        self.position, self.phase = self.timeline.position(partition), self.timeline.phase(partition)
        self.by_distance = np.argsort(np.abs(self.position - self.positions), kind="stable")
        """The places of the rows, the nearest in time first."""
        slices = sum(map(len, now.slices.values()))
        self.tests = _METRICS_PER_FEATURE * max(len(now.features), 3) * (1 + slices)
        self.unusual = {name: set(row.unusual) for name, row in self.rows.items()}
        self._usual: dict[str, np.ndarray] = {}

    def slice(self, feature: str, value: str, place: str) -> "Past":
        def of(rows: Mapping[str, Metrics]) -> dict[str, Metrics]:
            own = {
                name: row.slices[feature][value] for name, row in rows.items() if value in row.slices.get(feature, ())
            }
            vetting = {name: rows[name].model_dump(include={"unusual", "compared_with"}) for name in own}
            return {name: row.model_copy(update=vetting[name]) for name, row in own.items()}

        past = Past(self.now.slices[feature][value], self.partition, of(self.rows), of(self.season), place)
        past.tests = self.tests
        return past

    def usual(self, aspect: Aspect, feature: str | None = None) -> np.ndarray:
        """For each row, whether it counts. One that was found unusual does not, until that has become routine."""
        key = subject(aspect, feature)
        if key not in self._usual:
            marked = np.array([not {key, key + self.place}.isdisjoint(own) for own in self.unusual.values()], bool)
            self._usual[key] = ~marked | self._routine(marked, aspect) if marked.any() else ~marked
        return self._usual[key]

    def _routine(self, marked: np.ndarray, aspect: Aspect) -> np.ndarray:
        """Outages come in runs, so it takes more of them."""
        is_outage = aspect == "presence"
        if marked.all() or marked.sum() >= max(3, len(marked) / (2 if is_outage else 5)):
            return marked
        runs = np.sum(np.diff(marked, prepend=False) & marked)
        if aspect == "relations" and runs >= 2:  # The relation is not steady after all.
            return marked
        nearest = marked[self.by_distance[:4]]
        if not is_outage and len(nearest) == 4 and nearest.all():
            return marked
        every = Counter(self.phases)
        unusual = Counter(phase for phase, is_marked in zip(self.phases, marked, strict=True) if is_marked)
        cyclic = {phase for phase in unusual if phase and unusual[phase] >= max(2 + is_outage, 0.7 * every[phase])}
        return np.array([phase in cyclic for phase in self.phases])

    def track(
        self,
        aspect: Aspect,
        feature: str | None,
        read: Callable[[Metrics], float | None],
        count: Callable[[Metrics], float] = lambda row: row.records,
    ) -> "Track":
        """`read` gives a row's value, if it has one, and `count` the number of values that it was measured on."""
        values = np.array([read(row) for row in self.rows.values()], np.float64)
        return Track(self, read, count, values, self.usual(aspect, feature) & ~np.isnan(values))


@dataclass(frozen=True)
class Track:
    past: Past
    read: Callable[[Metrics], float | None]
    count: Callable[[Metrics], float]
    every: np.ndarray
    """One value for each row, or NaN."""
    usual: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def values(self) -> np.ndarray:
        return self.every[self.usual]

    @property
    def rows(self) -> list[Metrics]:
        return [row for row, usual in zip(self.past.rows.values(), self.usual, strict=True) if usual]

    @cached_property
    def median(self) -> float:
        return float(sorted(self.values.tolist())[len(self) // 2])

    @cached_property
    def deviation(self) -> float:
        return float(self.values.std()) if len(self) != 1 else 0.0

    @cached_property
    def step(self) -> float:
        """The typical change from one partition to the next."""
        return math.sqrt(np.mean(np.diff(self.values) ** 2)) if len(self) > 1 else 0

    def is_near(self, value: float, distance: float) -> bool:
        """Of both the median and the nearest partition. Most values are, and then no band has to be worked out."""
        return abs(value - self.median) <= distance and abs(value - self.nearest[0]) <= distance

    @property
    def in_phase(self) -> np.ndarray:
        """The values of the same weekday, hour or month, usual or not, the nearest in time first."""
        past = self.past
        places = [at for at, phase in enumerate(past.phases) if phase and phase == past.phase]
        return self.every[sorted(places, key=lambda at: abs(past.position - past.positions[at]))]

    def latest(self, count: int) -> "Track":
        """With only this many usual values, the nearest in time."""
        distances = np.where(self.usual, np.abs(self.past.position - self.past.positions), np.inf)
        return replace(self, usual=self.usual & (np.argsort(np.argsort(distances, kind="stable")) < count))

    @cached_property
    def nearest(self) -> np.ndarray:
        """All values, usual or not, the nearest in time first."""
        values = self.every[self.past.by_distance]
        return values[~np.isnan(values)]

    def vetted(self, least: float) -> "Track":
        """Without the first few partitions, if they lie far from all later ones, and by at least this much."""
        early = np.array([row.compared_with < _VETTED for row in self.past.rows.values()], bool)
        later = self.every[self.usual & ~early]
        if len(later) < 5 or not (self.usual & early).any():
            return self
        margin = max(3 * np.ptp(later), least)
        return replace(
            self, usual=self.usual & (self.every >= later.min() - margin) & (self.every <= later.max() + margin)
        )

    def band(self, scale: Scale, *, noise: float = 0, guess: float = 0, tests: int | None = None) -> Band:
        past, places = self.past, np.flatnonzero(self.usual)
        series = Series(
            self.values, past.positions[places], [past.phases[at] for at in places], past.position, past.phase
        )
        usual_count = sorted(map(self.count, self.rows))[len(places) // 2]
        stretch = math.sqrt(max(1, usual_count / max(self.count(past.now), 1)))
        return band_of(series, scale, tests=tests or past.tests, noise=noise, guess=guess, stretch=stretch)

    def share_band(self, guess: float = 0.05) -> Band:
        return self.band(SHARE, noise=0.5 / math.sqrt(max(self.count(self.past.now), 1)), guess=guess)

    def change(self, value: float, band: Band, matters: float) -> MetricChange | None:
        """If the value is outside the band, and differs from what is usual by an amount that matters."""
        if band.low <= value <= band.high or band.usual[0] - matters < value < band.usual[1] + matters:
            return None
        sign, edge = (1, band.high) if value > band.high else (-1, band.low)

        def is_alike(earlier: float | None) -> bool:
            if earlier is None or sign * (earlier - band.centre) < 0.5 * sign * (edge - band.centre):
                return False
            return sign * (value - earlier) <= max(matters, 0.5 * abs(earlier - band.centre))

        lasts = any(len(run) == 2 and all(map(is_alike, run)) for run in (self.nearest[:2], self.in_phase[:2]))
        return MetricChange(
            self, value, band, lasts or any(is_alike(self.read(row)) for row in self.past.season.values())
        )

    def share_change(self, matters: float, guess: float = 0.05) -> MetricChange | None:
        value = self.read(self.past.now)
        if value is None or not len(self) or self.is_near(value, matters / 2):
            return None
        track = self.vetted(2 * matters)
        return track.change(value, track.share_band(guess), matters)
