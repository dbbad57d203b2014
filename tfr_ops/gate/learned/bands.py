"""The range in which a metric stays by chance, given its level, trend and cycle so far."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from tfr_ops.gate.thresholds.learning import FULL_HISTORY, LONG_HISTORY, SHORT_HISTORY, Bands
from tfr_ops.gate.thresholds.numbers import BrokenRelations

_LARGEST_EXPONENT = 700  # Beyond it, exp overflows.
_LARGEST_ARCSINH = 300  # Leaves room to multiply by a unit.
_SMALLEST_GAP = 1e-3  # In periods. Steps are divided by their gaps.


class Scale(NamedTuple):
    """A scale on which a metric varies about as much at every level."""

    forward: Callable[[np.ndarray], np.ndarray]
    back: Callable[[np.ndarray], np.ndarray]


LINEAR = Scale(lambda values: values, lambda values: values)
LOG = Scale(np.log, lambda logs: np.exp(np.minimum(logs, _LARGEST_EXPONENT)))
SHARE = Scale(
    lambda shares: np.arcsin(np.sqrt(np.clip(shares, 0, 1))), lambda arcs: np.sin(np.clip(arcs, 0, np.pi / 2)) ** 2
)
FISHER = Scale(
    lambda values: np.arctanh(np.clip(values, -BrokenRelations.STRONGEST, BrokenRelations.STRONGEST)), np.tanh
)


def signed_log(unit: float) -> Scale:
    """Linear within `unit` of zero, and a logarithm beyond."""
    return Scale(
        lambda values: np.arcsinh(values / unit),
        lambda values: unit * np.sinh(np.clip(values, -_LARGEST_ARCSINH, _LARGEST_ARCSINH)),
    )


def sampling_error(count: float) -> float:
    """The standard error of a share of this many values, on the scale SHARE. It is the same for every share."""
    return 0.5 / math.sqrt(max(count, 1))


@dataclass(frozen=True)
class Series:
    """A metric's usual values in the order of time, and the place of the build among them."""

    values: np.ndarray
    positions: np.ndarray
    phases: Sequence[str | None]
    position: float
    phase: str | None


@dataclass(frozen=True)
class Band:
    low: float
    high: float
    centre: float
    usual: tuple[float, float]
    """The range of most of the values that the band follows."""
    when: str = ""
    """The phase, if the band follows a cycle."""

    def widened(self, other: "Band") -> "Band":
        return replace(self, low=min(self.low, other.low), high=max(self.high, other.high))


class _Forecast(NamedTuple):
    centre: float
    errors: np.ndarray
    """What it would have been off by in the past."""
    followed: np.ndarray
    """The places of the values that it follows."""
    deviation: float
    when: str = ""


def band_of(
    series: Series, scale: Scale, *, tests: int, noise: float = 0, guess: float = 0, stretch: float = 1
) -> Band:
    """On the scale, `noise` is the sampling error, and `guess` how much the metric may vary while that is unknown.

    `tests` is the number of metrics that share the false alarms, and `stretch` widens the band of a small sample.
    """
    count = len(series.values)
    unsettled = max(0, 1 - (count - 1) / Bands.SETTLED)
    least_deviation = math.hypot(noise, guess * unsettled)
    deviations = critical_t(tests, max(count - 1, Bands.SETTLED))
    bands = []
    for forecast in _forecasts(series, scale.forward(series.values)):
        deviation = math.hypot(stretch * forecast.deviation, least_deviation)
        half_width = max(deviations * deviation, Bands.BEYOND_WORST_ERROR * np.abs(forecast.errors).max())
        low, centre, high = scale.back(forecast.centre + np.array([-half_width, 0, half_width])).tolist()
        followed = np.sort(series.values[forecast.followed])
        outermost = len(followed) // Bands.OUTERMOST_ONE_IN
        bands.append(Band(low, high, centre, (followed[outermost], followed[-1 - outermost]), forecast.when))
    return bands[0].widened(bands[-1])


@cache
def critical_t(tests: int, freedom: int) -> float:
    """Student's t for both tails, by Wallace's approximation."""
    z = NormalDist().inv_cdf(1 - Bands.FALSE_ALARMS / (2 * tests))
    return math.sqrt(freedom * math.expm1(z**2 * (freedom - 1.5) / (freedom - 1) ** 2))


def _forecasts(series: Series, values: np.ndarray) -> list[_Forecast]:
    """The forecast that has been far better than the level. Or else the level, and the walk if the values wander."""
    count = len(values)
    mean = values.mean()
    errors = (values - mean) * math.sqrt((count + 1) / max(count - 1, 1))
    level = _Forecast(mean, errors, np.arange(count), _root_mean_square(errors))
    if count < SHORT_HISTORY or not level.deviation:
        return [level]
    walk, step = _walk(series, values)
    cycle = _cycle(series, values)
    if cycle and cycle.deviation < Bands.BETTER_FORECAST * min(level.deviation, walk.deviation):
        return [cycle]
    better = Bands.BETTER_FORECAST if count >= FULL_HISTORY else Bands.BETTER_FORECAST_EARLY
    if count >= LONG_HISTORY and walk.deviation < better * level.deviation:
        return [walk]
    return [level, walk] if step < level.deviation else [level]


def _walk(series: Series, values: np.ndarray) -> tuple[_Forecast, float]:
    """From the nearest partition, along the trend if there is one. Also returns the deviation of a single step."""
    steps = values[1:] - values[:-1]
    gaps = np.maximum(series.positions[1:] - series.positions[:-1], _SMALLEST_GAP)
    has_trend = abs(np.sign(steps).sum()) >= Bands.TREND_AGREEMENT * len(steps)
    trend = steps.sum() / gaps.sum() if has_trend else 0.0
    step_errors = (steps - trend * gaps) / np.sqrt(gaps)
    by_distance = np.argsort(np.abs(series.position - series.positions), kind="stable")
    nearest = by_distance[0]
    gap = series.position - series.positions[nearest]
    # Far from all known partitions, the trend itself is uncertain.
    errors = step_errors * math.sqrt(max(abs(gap), 1) + gap**2 / gaps.sum())
    forecast = _Forecast(values[nearest] + trend * gap, errors, by_distance[:LONG_HISTORY], _root_mean_square(errors))
    return forecast, _root_mean_square(step_errors)


def _cycle(series: Series, values: np.ndarray) -> _Forecast | None:
    """From the latest partitions of the same phase, such as the last four Mondays."""
    if series.phase is None:
        return None
    numbers: dict[str | None, int] = {}
    phases = np.array([numbers.setdefault(phase, len(numbers)) for phase in series.phases])
    in_phase = np.flatnonzero(phases == numbers.get(series.phase, -1))
    if len(in_phase) < 2 or len(values) < 2 * len(numbers):
        return None
    # For each value, the size and the mean of its phase. One that is alone in its phase shows no error.
    sizes = np.bincount(phases)[phases]
    means = np.bincount(phases, values)[phases] / sizes
    is_shared = sizes > 1
    errors = (values - means)[is_shared] * np.sqrt((sizes[is_shared] + 1) / (sizes[is_shared] - 1))
    latest = in_phase[np.argsort(np.abs(series.position - series.positions[in_phase]))[: Bands.CYCLES_FOLLOWED]]
    return _Forecast(values[latest].mean(), errors, latest, _root_mean_square(errors), series.phase)


def _root_mean_square(errors: np.ndarray) -> float:
    return math.sqrt((errors**2).sum() / len(errors))
