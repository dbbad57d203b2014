"""Values that are missing, or replaced by NaN or by a sentinel such as -999."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tfr_ops.gate.learned import followed
from tfr_ops.gate.learned.alarms import Alarm, share_alarm, share_chart, usual_share
from tfr_ops.gate.learned.bands import SHARE, Band, sampling_error
from tfr_ops.gate.learned.feature import FeaturePast
from tfr_ops.gate.learned.past import MetricChange, Track
from tfr_ops.gate.thresholds.learning import LONG_HISTORY, MIN_VALUES, SHORT_HISTORY
from tfr_ops.gate.thresholds.records import Presence
from tfr_ops.wording import number, percent

_FELL = -1  # The size of an alarm about fewer missing values. No rise is alike, and every fall is.


def missing(feature: FeaturePast) -> Iterator[Alarm]:
    records = feature.past.now.records
    share = feature.stats["missing"]
    track = missing_track(feature)
    if records < MIN_VALUES or not len(track):
        return
    change = track.share_change()
    if change and not change.rose:
        if track.values.min() == 1 and len(track) < SHORT_HISTORY:
            return  # The first partitions are from before the feature was added.
        change = replace(change, familiar=change.familiar or track.nearest[0] < change.band.low)
    elif _is_outage(track, share, may_vary=True):
        change = _outage(track, share, change)
    elif change is None and _has_first_blanks(track, share, records):
        change = MetricChange(track, share, Band(0, Presence.FIRST_BLANKS, 0, (0, 0)))
    if change:
        message = (
            f"{feature.name} is missing from {percent(share)} of {records:,} records. "
            f"It is usually missing from {usual_share(change)}."
        )
        size = share if share > track.median else _FELL
        yield Alarm("missing", feature.name, message, share_chart(change), is_gross=_is_gross(change), size=size)


def _has_first_blanks(track: Track, share: float, records: int) -> bool:
    """Whether a feature that has always been complete lacks more than a stray value."""
    was_complete = len(track) >= LONG_HISTORY and not track.nearest.any()
    return was_complete and share > Presence.FIRST_BLANKS and share * records >= MIN_VALUES


def missing_track(feature: FeaturePast) -> Track:
    """What matters depends on the side of the usual share that the build is on."""
    track = feature.presence_track(followed.MISSING)
    if len(track) and feature.stats["missing"] <= track.median:
        return replace(track, metric=replace(followed.MISSING, matters=Presence.FALL))
    if len(track) < SHORT_HISTORY:
        return replace(track, metric=replace(followed.MISSING, matters=Presence.EARLY_RISE))
    return track


def sentinel(feature: FeaturePast) -> Iterator[Alarm]:
    """A sentinel that the dataset has had before, in any feature, is its way to write a missing value."""
    share = feature.stats.get("sentinel")
    value = feature.stats.get("sentinel value")
    if not share or value is None or feature.stats["present"] < MIN_VALUES:
        return
    track = feature.presence_track(followed.SENTINEL)
    sentences = [f"{percent(share)} of the values of {feature.name} are {number(value)}."]
    change = None
    if len(track):
        is_known = _is_known_sentinel(feature, value)
        if not is_known and _is_ordinary_value(feature, value):
            return
        change = track.share_change()
        if _is_outage(track, share) or (not is_known and share >= Presence.NEW_SENTINEL):
            change = _outage(track, share, change)
        if change is None or share <= track.median:
            return
        sentences.append(f"Usually {usual_share(change)} are." if is_known else "That is new.")
    elif share < Presence.OUTAGE:
        return
    sentences.append('If it stands for "no value", the feature is missing from those records.')
    chart = share_chart(change, f"that is {number(value)}")
    is_gross = change is not None and _is_gross(change)
    yield Alarm("sentinel", feature.name, " ".join(sentences), chart, is_gross=is_gross, size=share)


def not_finite(feature: FeaturePast) -> Iterator[Alarm]:
    if change := feature.presence_track(followed.NOT_FINITE).share_change():
        yield share_alarm("nan", feature.name, change, is_gross=_is_gross(change), size=change.value)


def _is_known_sentinel(feature: FeaturePast, value: float) -> bool:
    rows = feature.past.rows.values()
    return any(figures.stats.get("sentinel value") == value for row in rows for figures in row.features.values())


def _is_ordinary_value(feature: FeaturePast, value: float) -> bool:
    """Whether it lies among the usual values, and only happens to stand apart today."""
    lowest = feature.track("p5").values
    highest = feature.track("p95").values
    return bool(len(lowest) and lowest.min() <= value <= highest.max())


def _spread_without_outages(track: Track) -> float:
    """How much the share varies, on its scale. Its highest quarter is left out, since that may be earlier outages."""
    if len(track) < LONG_HISTORY:
        return 1
    low, middle, high = SHARE.forward(np.quantile(track.values, [0.1, 0.5, 0.75]))
    return float(max(middle - low, high - middle))


def _is_outage(track: Track, share: float, *, may_vary: bool = False) -> bool:
    """Whether far more is missing than in most partitions. Unlike the band, this does not widen with small outages."""
    if share >= track.median + Presence.OUTAGE and _is_beyond_chance(track, share, may_vary=may_vary):
        return True
    return share == 1 and _has_always_had_values(track.vetted(Presence.OUTAGE))


def _is_beyond_chance(track: Track, share: float, *, may_vary: bool) -> bool:
    """`may_vary` allows for how the share has varied so far, besides its sampling error."""
    usual_arc, arc = SHARE.forward(np.array([track.median, share]))
    spread = _spread_without_outages(track) if may_vary else 0
    noise = sampling_error(track.count(track.past.now))
    return bool(arc - usual_arc > max(Presence.OUTAGE_SPREADS * spread, Presence.OUTAGE_ERRORS * noise))


def _outage(track: Track, share: float, change: MetricChange | None) -> MetricChange:
    """It stays a warning each time, unless the feature is gone for good, or has settled at this level."""
    latest = track.nearest[:SHORT_HISTORY]
    is_gone = min(share, latest[0]) >= Presence.GONE
    has_settled = len(latest) == SHORT_HISTORY and np.abs(latest - share).max() <= Presence.SETTLED_WITHIN * share
    is_familiar = bool(is_gone or has_settled)
    if change:
        return replace(change, familiar=is_familiar)
    # The share is inside the learned band, so the band is cut to show why it is an outage.
    track = track.vetted(Presence.OUTAGE)
    band = track.band()
    high = max(min(band.high, track.median + Presence.OUTAGE, Presence.GONE * share), track.median)
    return MetricChange(track, share, Band(band.low, high, track.median, band.usual), is_familiar)


def _is_gross(change: MetricChange) -> bool:
    track = change.track
    if change.value == 1 and _has_always_had_values(track):
        return True
    if len(track) < LONG_HISTORY:
        return bool(track.values.max() <= followed.MISSING.matters and change.value >= Presence.EARLY_OUTAGE)
    return change.value >= change.band.usual[1] + Presence.OUTAGE and change.value > track.band().high


def _has_always_had_values(track: Track) -> bool:
    if len(track) < SHORT_HISTORY or track.median >= Presence.MOSTLY_PRESENT:
        return False
    worst_allowed = min(Presence.NEVER_EMPTY, max(Presence.OUTAGE, Presence.ALLOWED_PER_PARTITION * len(track)))
    return bool(track.values.max() < worst_allowed)
