"""A dataset's history as the rules see it: one track for each metric, with the values that count as usual."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from statistics import median_high

import numpy as np

from tfr_ops.gate.learned.bands import SHARE, Band, Scale, band_of, root_mean_square, sampling_error
from tfr_ops.gate.learned.followed import Aspect, Metric
from tfr_ops.gate.learned.spacing import Spacing
from tfr_ops.gate.thresholds.learning import Bands, Routine, Vetting
from tfr_ops.profiles.metrics import Metrics
from tfr_ops.timeline import Timeline


def subject(aspect: Aspect, feature: str | None = None, place: str = "") -> str:
    """What a partition was unusual in, as its row stores that."""
    return " of ".join(filter(None, [aspect, feature])) + place


def _records(row: Metrics) -> float:
    return row.records


@dataclass(frozen=True)
class MetricChange:
    """A value outside its band."""

    track: "Track"
    value: float
    band: Band
    familiar: bool = False
    """It has been warned of already: it lasts, or comes back every week or year."""

    @property
    def rose(self) -> bool:
        return self.value > self.band.high


class Past:
    """The build's figures, `now`, among the `rows` of the other partitions."""

    def __init__(
        self, now: Metrics, partition: str, rows: Mapping[str, Metrics], season: Mapping[str, Metrics], place: str = ""
    ) -> None:
        """`place` says which slice this is about, as a message would."""
        self.now = now
        self.partition = partition
        self.season = season
        self.place = place
        self.timeline = Timeline({*rows, partition})
        self.rows = {name: rows[name] for name in self.timeline.names if name in rows}
        self.positions = np.array([self.timeline.position(name) for name in self.rows])
        self.phases = [self.timeline.phase(name) for name in self.rows]
        self.position = self.timeline.position(partition)
        self.phase = self.timeline.phase(partition)
        self.distances = np.abs(self.position - self.positions)
        self.by_distance = np.argsort(self.distances, kind="stable")
        """The places of the rows, the nearest in time first."""
        self.is_vetted = np.array([row.compared_with >= Vetting.MIN_COMPARED for row in self.rows.values()], bool)
        slices = sum(map(len, now.slices.values()))
        self.tests = Bands.METRICS_PER_FEATURE * max(len(now.features), Bands.MIN_FEATURES) * (1 + slices)
        """The number of metrics that share the false alarms."""
        self.unusual = {name: set(row.unusual) for name, row in self.rows.items()}
        self._ever_unusual = set[str]().union(*self.unusual.values())
        self._usual: dict[tuple[Aspect, str | None], np.ndarray] = {}
        self._spacings: dict[bytes, Spacing] = {}
        self._usual_counts: dict[tuple[Callable[[Metrics], float], bytes], float] = {}

    def slice(self, feature: str, value: str, place: str) -> "Past":
        """The past of the records in which the feature has this value."""

        def sliced(rows: Mapping[str, Metrics]) -> dict[str, Metrics]:
            return {
                name: row.slices[feature][value].model_copy(
                    update={"unusual": row.unusual, "compared_with": row.compared_with}
                )
                for name, row in rows.items()
                if value in row.slices.get(feature, ())
            }

        past = Past(self.now.slices[feature][value], self.partition, sliced(self.rows), sliced(self.season), place)
        past.tests = self.tests
        return past

    def marked(self, aspect: Aspect, feature: str | None = None) -> np.ndarray:
        """For each row, whether the gate found it unusual."""
        subjects = {subject(aspect, feature), subject(aspect, feature, self.place)}
        if subjects.isdisjoint(self._ever_unusual):
            return np.zeros(len(self.rows), bool)
        return np.array([not subjects.isdisjoint(unusual) for unusual in self.unusual.values()], bool)

    def usual(self, aspect: Aspect, feature: str | None = None) -> np.ndarray:
        """For each row, whether it counts. One that was found unusual does not, until that has become routine."""
        key = aspect, feature
        if key not in self._usual:
            marked = self.marked(aspect, feature)
            self._usual[key] = ~marked | self._routine(marked, aspect) if marked.any() else ~marked
        return self._usual[key]

    def spacing(self, usual: np.ndarray) -> Spacing:
        """Where the rows of this mask lie in time."""
        key = usual.tobytes()
        if key not in self._spacings:
            phases = list(compress(self.phases, usual))
            self._spacings[key] = Spacing(self.positions[usual], phases, self.position, self.phase)
        return self._spacings[key]

    def usual_count(self, count: Callable[[Metrics], float], usual: np.ndarray) -> float:
        """The median of what `count` gives for the rows of this mask."""
        key = count, usual.tobytes()
        if key not in self._usual_counts:
            self._usual_counts[key] = median_high(map(count, compress(self.rows.values(), usual.tolist())))
        return self._usual_counts[key]

    def _routine(self, marked: np.ndarray, aspect: Aspect) -> np.ndarray:
        """Which rows count although they were marked: all if that is frequent or lasts, else those of a cycle."""
        is_outage = aspect == "presence"
        one_in = Routine.OUTAGE_ONE_IN if is_outage else Routine.ONE_IN
        is_frequent = marked.all() or marked.sum() >= max(Routine.MIN_PARTITIONS, len(marked) / one_in)
        occasions = np.sum(np.diff(marked, prepend=False) & marked)
        is_unsteady_relation = aspect == "relations" and occasions >= Routine.RELATION_BREAKS
        lasts = not is_outage and marked[self.by_distance[: Routine.IN_A_ROW]].sum() == Routine.IN_A_ROW
        if is_frequent or is_unsteady_relation or lasts:
            return marked
        partitions = Counter(self.phases)
        unusual = Counter(phase for phase, is_marked in zip(self.phases, marked, strict=True) if phase and is_marked)
        min_cycles = Routine.MIN_OUTAGE_CYCLES if is_outage else Routine.MIN_CYCLES
        cyclic = {
            phase
            for phase, count in unusual.items()
            if count >= max(min_cycles, Routine.SHARE_OF_PHASE * partitions[phase])
        }
        return np.array([phase in cyclic for phase in self.phases])

    def track(
        self,
        metric: Metric,
        feature: str | None,
        read: Callable[[Metrics], float | None],
        count: Callable[[Metrics], float] = _records,
    ) -> "Track":
        """`read` gives a row's value, if it has one, and `count` the number of values that it was measured on."""
        return self.track_of([read(row) for row in self.rows.values()], metric, feature, read, count)

    def track_of(
        self,
        values: Sequence[float | None],
        metric: Metric,
        feature: str | None,
        read: Callable[[Metrics], float | None],
        count: Callable[[Metrics], float] = _records,
    ) -> "Track":
        """The same, where what `read` gives for the rows is at hand."""
        every = np.array(values, np.float64)
        return Track(self, metric, read, count, every, self.usual(metric.aspect, feature) & ~np.isnan(every))


@dataclass(eq=False)  # Not frozen, which would double the time to make one. A build has hundreds.
class Track:
    """One metric over time. Its length is the number of its usual values."""

    past: Past
    metric: Metric
    read: Callable[[Metrics], float | None]
    count: Callable[[Metrics], float]
    every: np.ndarray
    """One value for each row, or NaN."""
    usual: np.ndarray
    """For each row, whether its value counts."""

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def values(self) -> np.ndarray:
        return self.every[self.usual]

    @property
    def rows(self) -> list[Metrics]:
        return [row for row, usual in zip(self.past.rows.values(), self.usual.tolist(), strict=True) if usual]

    @cached_property
    def median(self) -> float:
        return float(sorted(self.values.tolist())[len(self) // 2])

    @cached_property
    def deviation(self) -> float:
        return root_mean_square(self.values - self.values.sum() / len(self), len(self)) if len(self) > 1 else 0

    @cached_property
    def step(self) -> float:
        """The typical change from one partition to the next."""
        return root_mean_square(self.values[1:] - self.values[:-1], len(self) - 1) if len(self) > 1 else 0

    @cached_property
    def nearest(self) -> np.ndarray:
        """All values, usual or not, the nearest in time first."""
        values = self.every[self.past.by_distance]
        return values[~np.isnan(values)]

    @property
    def in_phase(self) -> np.ndarray:
        """The values of the same weekday, hour or month, usual or not, the nearest in time first."""
        past = self.past
        return self.every[[place for place in past.by_distance if past.phase and past.phases[place] == past.phase]]

    def is_near(self, value: float, distance: float) -> bool:
        """Whether the value is near both the median and the nearest partition, so that it needs no band."""
        return abs(value - self.median) <= distance and abs(value - self.nearest[0]) <= distance

    def latest(self, count: int) -> "Track":
        """With only this many usual values, the nearest in time."""
        distances = np.where(self.usual, self.past.distances, np.inf)
        ranks = np.argsort(np.argsort(distances, kind="stable"))
        return replace(self, usual=self.usual & (ranks < count))

    def vetted(self, least: float | None = None) -> "Track":
        """Without the first few partitions, if they lie far from all later ones.

        They must be at least `least` away, or by default twice the change that matters.
        """
        later = self.every[self.usual & self.past.is_vetted]
        if len(later) < Vetting.MIN_LATER or len(later) == len(self):
            return self
        lowest = later.min()
        highest = later.max()
        margin = max(Vetting.RANGES * (highest - lowest), 2 * self.metric.matters if least is None else least)
        is_near = (self.every >= lowest - margin) & (self.every <= highest + margin)
        return replace(self, usual=self.usual & is_near)

    def band(
        self, *, scale: Scale | None = None, noise: float = 0, guess: float | None = None, tests: int | None = None
    ) -> Band:
        """On the metric's own scale and with its guess, unless others are given. A share has its sampling error."""
        past = self.past
        scale = scale or self.metric.scale
        count = self.count(past.now)
        usual_count = past.usual_count(self.count, self.usual)
        return band_of(
            self.values,
            past.spacing(self.usual),
            scale,
            tests=tests or past.tests,
            noise=sampling_error(count) if scale is SHARE else noise,
            guess=self.metric.guess if guess is None else guess,
            stretch=math.sqrt(max(1, usual_count / max(count, 1))),
        )

    def change(self, value: float, band: Band, matters: float | None = None) -> MetricChange | None:
        """The change, if the value is outside the band and differs from what is usual by an amount that matters."""
        least = self.metric.matters if matters is None else matters
        if band.low <= value <= band.high or band.usual[0] - least < value < band.usual[1] + least:
            return None
        direction = 1 if value > band.high else -1
        edge = band.high if value > band.high else band.low

        def is_alike(earlier: float | None) -> bool:
            if earlier is None:
                return False
            if direction * (earlier - band.centre) < Routine.ALIKE * direction * (edge - band.centre):
                return False
            return direction * (value - earlier) <= max(least, Routine.ALIKE * abs(earlier - band.centre))

        runs = self.nearest[: Routine.WARNINGS], self.in_phase[: Routine.WARNINGS]
        lasts = any(len(run) == Routine.WARNINGS and all(map(is_alike, run)) for run in runs)
        is_seasonal = any(is_alike(self.read(row)) for row in self.past.season.values())
        return MetricChange(self, value, band, familiar=lasts or is_seasonal)

    def share_change(self) -> MetricChange | None:
        """The change in the build's own value of a share, if it is one that the metric cares about."""
        value = self.read(self.past.now)
        if value is None or not len(self) or self.is_near(value, self.metric.matters / 2):
            return None
        track = self.vetted()
        change = track.change(value, track.band())
        return change if change and (change.rose or not self.metric.only_rises) else None

    def forced_change(self, value: float) -> MetricChange:
        """The value against its band, to describe a fault that was found in another way."""
        return MetricChange(self, value, self.band())
