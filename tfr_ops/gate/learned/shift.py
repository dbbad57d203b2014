"""Numbers that have moved: a feature's values, a list's or a string's length, or how an image looks."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfr_ops.gate.learned.alarms import Alarm, MetricChart, share_chart, usual_share, usually
from tfr_ops.gate.learned.bands import LINEAR, Band, signed_log
from tfr_ops.gate.learned.categories import is_categorical
from tfr_ops.gate.learned.feature import FeaturePast
from tfr_ops.gate.learned.past import LONG_HISTORY, MetricChange, Track
from tfr_ops.profiles.metrics import QUANTILES
from tfr_ops.wording import number, percent

NAMES = {"p50": "median", "p25": "25th percentile", "p75": "75th percentile"}
NAMES |= {"p5": "5th percentile", "p95": "95th percentile"}
_DEVIATIONS_IN_SPREAD = 3.3


class Shift(NamedTuple):
    quantile: str
    change: MetricChange

    def describe(self, what: str) -> str:
        value, usual = number(self.change.value), usually(self.change)
        return f"The {NAMES[self.quantile]} of {what} is {value}. It is usually {usual}."

    def chart(self, of: str = "") -> MetricChart:
        return MetricChart(self.change, f"{NAMES[self.quantile]} of {of}" if of else NAMES[self.quantile])


def values(feature: FeaturePast) -> Iterator[Alarm]:
    varies = not feature.is_mostly_constant or (feature.stats.get("whole") != 1 and _differs_each_time(feature))
    if feature.now.kind == "number" and varies and not feature.is_identifier and (shift := find_shift(feature)):
        is_gross = _is_apart(feature, shift.change)
        yield Alarm("shift", feature.name, shift.describe(feature.name), shift.chart(), is_gross=is_gross)


def bounds(feature: FeaturePast) -> Iterator[Alarm]:
    """A limit that many partitions reach and none passes is a real one, as 100 is for a percentage."""
    lowest, highest = feature.track("min"), feature.track("max")
    if feature.now.kind != "number" or len(highest) < 2 * LONG_HISTORY or feature.stats["top"] == 1:
        return
    low, high = lowest.nearest.min(), highest.nearest.max()
    margin = max(0.1 * (high - low), feature.stats["whole"] == 1)
    for track, limit, quantile, sign, side in ((highest, high, "p95", 1, "above"), (lowest, low, "p5", -1, "below")):
        is_real = np.sum(track.values == limit) >= max(4, 0.15 * len(track)) and high > low
        if is_real and sign * (feature.stats[quantile] - limit) > margin:
            value, usual = feature.stats[quantile], feature.track(quantile)
            message = f"The {NAMES[quantile]} of {feature.name} is {number(value)}."
            message += f" No value has been {side} {number(limit)} before."
            band = Band(low, high, usual.median, (low, high))
            yield Alarm(
                "bounds", feature.name, message, MetricChart(MetricChange(usual, value, band, False), NAMES[quantile])
            )


def lengths(feature: FeaturePast) -> Iterator[Alarm]:
    """Those of categories only show how common each is."""
    is_free_text = not (feature.is_mostly_constant or feature.stats.get("top", 0) > 0.5 or is_categorical(feature))
    for aspect, what in [("length", "the length")] + [("bytes", "the length in bytes")] * is_free_text:
        if shift := find_shift(feature, f"{aspect} ", is_whole=True):
            yield Alarm("length", feature.name, shift.describe(f"{what} of {feature.name}"), shift.chart(what))


def shares(feature: FeaturePast) -> Iterator[Alarm]:
    """The shares of zeros, of negative values and of whole numbers."""
    if feature.now.kind != "number" or feature.is_identifier:
        return
    for stat, what, matters in (("negative", "negative", 0.1), ("zero", "0", 0.15), ("whole", "whole numbers", 0.3)):
        track = feature.track(stat)
        if not len(track) or (feature.is_mostly_constant and not _is_rate(track)):
            continue
        if stat == "negative" and _wanders(feature):  # What moves with the season crosses zero sooner or later.
            continue
        if (change := track.share_change(matters, guess=0.08)) and (stat != "whole" or change.value in (0, 1)):
            seen = f"{percent(change.value)} of the values of {feature.name} are {what}."
            chart = share_chart(change, f"that is {what}")
            yield Alarm("share", feature.name, f"{seen} Usually {usual_share(change)} are.", chart)
            return


def find_shift(feature: FeaturePast, prefix: str = "", guess: float = 0.5, is_whole: bool = False) -> Shift | None:
    """`guess` is how far the quantiles may move, in deviations of the values, while history is too short to show it."""
    if f"{prefix}p50" not in feature.stats or not len(feature.track(f"{prefix}p50")):
        return None
    spread, shifts = feature.spread(prefix), []
    step = is_whole or (not prefix and feature.stats["whole"] == 1)
    for quantile in NAMES:
        track, value = feature.track(prefix + quantile), feature.stats[prefix + quantile]
        matters = max(min(0.25 * spread, 0.25 * abs(track.median)), 0.05 * spread) or 0.1 * abs(track.median)
        matters = max(matters, 1.5 * step * (spread > 0 or len(track) < 3))
        if track.is_near(value, matters):
            continue
        track = track.vetted(max(spread, abs(track.median)))
        band, (low, high) = value_band(track, spread, guess), feature.now.intervals[prefix + quantile]
        # The whole of its interval must be outside, or a quantile between two common values would jump by chance.
        if (low > band.high or high < band.low) and (change := track.change(value, band, matters)):
            shifts.append(Shift(quantile, change))
    far = [
        shift
        for shift in shifts
        if _excess(shift.change) > 1 and abs(shift.change.value - shift.change.band.centre) > spread / 2
    ]
    return shifts[0] if len(shifts) > 1 or far else None


def largest_shift(feature: FeaturePast) -> Shift:
    """To describe a fault that was found in another way."""
    quantile = max(
        NAMES, key=lambda key: abs(feature.stats[key] - feature.track(key).median) * (1 + 3 * (key == "p50"))
    )
    track = feature.track(quantile)
    return Shift(quantile, MetricChange(track, feature.stats[quantile], value_band(track, feature.spread()), False))


def value_band(track: Track, spread: float, guess: float = 0.5) -> Band:
    """Values that vary by a large part of their size may do so by factors, and so reach further away from zero.

    Not so those that cross zero, as a temperature does.
    """
    deviation, size = spread / _DEVIATIONS_IN_SPREAD, abs(track.median)
    band = track.band(LINEAR, guess=guess * deviation, noise=0.01 * deviation)
    unit = max(0.5 * size, 0.05 * spread)
    if unit and band.high - band.low > size and not track.values.min() < 0 < track.values.max():
        return band.widened(track.band(signed_log(unit), guess=min(guess * deviation / math.hypot(size, unit), 0.15)))
    return band


def distance(feature: FeaturePast, quantiles: list[float]) -> float:
    """How many deviations these quantiles are from the feature's usual ones, or from the latest if those are nearer."""
    floor, distances = feature.spread() / _DEVIATIONS_IN_SPREAD, []
    for name, value in zip(QUANTILES, quantiles, strict=True):
        track = feature.track(name)
        least = floor * max(0.05, 0.7 * (1 - len(track) / 10)) or 0.05 * max(abs(track.median), abs(value)) or 1
        level = abs(value - track.median) / math.hypot(track.deviation, least)
        distances.append(min(level, abs(value - track.nearest[0]) / math.hypot(track.step, least), 1e6))
    return math.hypot(*sorted(distances)[:-1]) / 2  # One quantile alone may jump between two common values.


def _excess(change: MetricChange) -> float:
    """How far it is beyond the band, in half-widths."""
    edge = change.band.high if change.rose else change.band.low
    return abs(change.value - edge) / (abs(edge - change.band.centre) or 1e-300)


def _is_apart(feature: FeaturePast, change: MetricChange) -> bool:
    """Whether a steady feature has left behind all the values that it ever had."""
    lowest, highest = feature.track("p5").nearest.min(), feature.track("p95").nearest.max()
    gap = max(feature.stats["p5"] - highest, lowest - feature.stats["p95"])
    if len(change.track) >= LONG_HISTORY:
        return bool(gap > 0.5 * (highest - lowest) > 0 and _excess(change) > 2)
    return bool(gap > 10 * (highest - lowest) > 0 and abs(feature.stats["p50"]) > 25 * max(-lowest, highest))


def _differs_each_time(feature: FeaturePast) -> bool:
    medians = feature.track("p50").values
    return len(medians) >= LONG_HISTORY and len(set(medians)) > 0.7 * len(medians)


def _is_rate(track: Track) -> bool:
    """Whether every partition has both kinds of value, as with a rare label."""
    return bool(track.values.min() > 0 and track.values.max() < 1)


def _wanders(feature: FeaturePast) -> bool:
    return feature.track("p50").deviation > 0.25 * feature.spread() and feature.track("top").median < 0.5
