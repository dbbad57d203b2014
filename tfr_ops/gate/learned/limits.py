"""The limits that a build was judged by, as the verdict stores them: for TFDV's schema, and for the pages."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from tfr_ops.gate.evidence import LearnedLimits
from tfr_ops.gate.inputs import Policy
from tfr_ops.gate.learned import followed
from tfr_ops.gate.learned.alarms import Alarm
from tfr_ops.gate.learned.bands import Band
from tfr_ops.gate.learned.categories import followed_categories
from tfr_ops.gate.learned.feature import FeaturePast
from tfr_ops.gate.learned.followed import QUANTILE_NAMES, Role
from tfr_ops.gate.learned.past import Past
from tfr_ops.gate.learned.presence import missing_track
from tfr_ops.gate.learned.respellings import published_values, warned_respellings
from tfr_ops.gate.learned.shift import has_moving_values, has_steady_share, quantile_band
from tfr_ops.gate.learned.volume import volume_band
from tfr_ops.gate.thresholds.learning import MIN_VALUES
from tfr_ops.profiles.metrics import UsedBands

_MOST_RECORDS = 2**62  # The schema holds an int64.
_DIGITS = 3
_MOST_FEATURES_DRAWN = 300
"""Beyond these, only a feature that has alarmed gets bands. All of a wide table's would take a tenth of its run."""


def learned_limits(past: Past, features: Mapping[str, FeaturePast], policy: Policy) -> LearnedLimits:
    """The limits beyond which the gate warns, where TFDV has a rule for them."""
    setting = policy.validation.setting
    limits = LearnedLimits()
    if "warning" in setting("volume").learned_levels and (learned := volume_band(past)):
        _, band = learned
        limits.records = math.floor(band.low), math.ceil(min(band.high, _MOST_RECORDS))
    for name, feature in features.items():
        missing = feature.presence_track(followed.MISSING)
        if "warning" in setting("presence", name).learned_levels and len(missing):
            band = missing.band()
            most_missing = max(band.high, band.usual[1] + followed.MISSING.matters)
            limits.presence[name] = round(max(0, 1 - most_missing), _DIGITS)
        if "warning" in setting("domain", name).learned_levels and feature.has(Role.CATEGORY):
            band = feature.usual_categories_track.band()
            least_usual = min(band.low, band.usual[0] - followed.USUAL_CATEGORIES.matters)
            known = published_values(feature) - warned_respellings(feature).keys()
            limits.domains[name] = sorted(known), round(max(0, least_usual), _DIGITS)
    return limits


def used_bands(past: Past, features: Mapping[str, FeaturePast], alarms: Iterable[Alarm]) -> UsedBands:
    """The band of each metric that the pages draw. A rule that has alarmed by a band of its own has the last word."""
    alarms = list(alarms)
    drawn = {*islice(features, _MOST_FEATURES_DRAWN), *(alarm.feature for alarm in alarms)}
    bands = {name: dict(_feature_bands(feature)) for name, feature in features.items() if name in drawn}
    for alarm in reversed(alarms):
        if alarm.chart and alarm.feature in bands and not alarm.place:
            change = alarm.chart.change
            bands[alarm.feature][change.track.metric.stat] = change.band
    learned = volume_band(past)
    return UsedBands(
        records=(learned[1].low, learned[1].high) if learned else None,
        features={
            name: {stat: (band.low, band.high) for stat, band in by_stat.items() if math.isfinite(band.high - band.low)}
            for name, by_stat in bands.items()
        },
    )


def _feature_bands(feature: FeaturePast) -> Iterator[tuple[str, Band]]:
    """A share that the build has none of, and never had, is not drawn and needs no band."""
    shares = [feature.presence_track(metric) for metric in (followed.SENTINEL, followed.NOT_FINITE)]
    if feature.count >= MIN_VALUES and feature.earlier:
        shares += [feature.track(metric) for metric in (followed.SILENT, followed.CLIPPED)]
        shares += [
            feature.track(metric) for metric in (followed.ZERO, followed.NEGATIVE) if has_steady_share(feature, metric)
        ]
        if feature.has(Role.CATEGORY):
            shares += [track for _, track in followed_categories(feature)]
        yield from _quantile_bands(feature)
    drawn = [track for track in shares if track.nearest.any() or track.read(feature.past.now)]
    for track in [missing_track(feature), *drawn]:
        if len(track):
            yield track.metric.stat, track.vetted().band()


def _quantile_bands(feature: FeaturePast) -> Iterator[tuple[str, Band]]:
    aspects = followed.LIST_LENGTH, followed.TEXT_LENGTH, *followed.SOUND, *followed.LOOKS
    drawn = [(metric, "p50") for metric in aspects if feature.follows(metric)]
    if has_moving_values(feature):
        drawn += [(followed.VALUES, quantile) for quantile in QUANTILE_NAMES]
    for metric, quantile in drawn:
        stat = metric.stat + quantile
        if stat in feature.stats and len(feature.track(stat)):
            yield stat, quantile_band(feature, metric, quantile)[1]
