"""Strings that are written in another way: their case, padding, encoding, pattern or longest length."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from tfr_ops.findings import quoted
from tfr_ops.gate.learned.alarms import Alarm, MetricChart, share_chart, usual_share, usually
from tfr_ops.gate.learned.bands import LOG
from tfr_ops.gate.learned.feature import FeaturePast
from tfr_ops.gate.learned.past import LONG_HISTORY, MetricChange
from tfr_ops.profiles.text import TRAITS
from tfr_ops.wording import number, percent

_MATTERS = {"padded": 0.1, "garbled": 0.03, "placeholder": 0.05}
"""These are faults only where they become more common."""
_STYLE_MATTERS = 0.2
_MIXED, _WORDS_AND_NUMBERS = re.compile("a9a|9a9"), re.compile("[a9]+")


def traits(feature: FeaturePast) -> Iterator[Alarm]:
    for trait, (_, wording) in TRAITS.items():
        change = feature.track(trait).share_change(_MATTERS.get(trait, _STYLE_MATTERS))
        if change and (change.rose or trait not in _MATTERS):
            seen = f"{percent(change.value)} of the values of {feature.name} {wording}."
            yield _alarm(feature, f"{seen} Usually {usual_share(change)} do.", change, f"that {wording}")
            return


def pattern(feature: FeaturePast) -> Iterator[Alarm]:
    """Only the latest partitions say what is usual, so a pattern of long ago that comes back is noticed too."""
    rows = feature.track("upper").latest(LONG_HISTORY)
    earlier = [row.features[feature.name].patterns for row in rows.rows]
    partitions = Counter(shape for patterns in earlier for shape in patterns)
    usual = [shape for shape, count in partitions.most_common() if 2 * count > len(earlier)]
    if any(map(_MIXED.search, partitions)):  # In a hash or a random suffix, letters and digits fall by chance.
        frames = {_WORDS_AND_NUMBERS.sub("a", shape) for shape in usual}
        shapes = dict.fromkeys([*usual, *partitions, *feature.now.patterns])
        usual = [shape for shape in shapes if _WORDS_AND_NUMBERS.sub("a", shape) in frames]
    new = [shape for shape in feature.now.patterns if shape not in usual]
    if not (usual and new) or (feature.is_mostly_constant and len(earlier) < 3):
        return
    track = feature.follow(lambda own: min(1, sum(own.patterns.get(shape, 0) for shape in usual)))
    track = replace(track, usual=rows.usual & (track.every >= 0.5))
    change = track.share_change(_STYLE_MATTERS, guess=0.02) if len(track) and track.median >= 0.9 else None
    if change and not change.rose:
        message = (
            f"{percent(feature.now.patterns[new[0]])} of the values of {feature.name} have the pattern "
            f"{quoted(new[0])}, and the usual one is {quoted(usual[0])}. "
            'In these, "a" stands for words and "9" for a number.'
        )
        yield _alarm(feature, message, change, "with a usual pattern")


def truncated(feature: FeaturePast) -> Iterator[Alarm]:
    """Many values have just the greatest length, which is less than it was."""
    longest, track = feature.stats.get("bytes max"), feature.track("bytes p95")
    if not longest or not len(track) or feature.stats["bytes p75"] != longest or feature.is_mostly_constant:
        return
    has_varied = (feature.track("bytes p75").values < feature.track("bytes max").values).all()
    if (
        has_varied
        and track.values.min() > longest
        and (change := track.change(longest, track.band(LOG, guess=0.05), 1))
    ):
        message = (
            f"No value of {feature.name} is longer than {number(longest)} bytes, and many are just that long. "
            f"The 95th percentile is usually {usually(change)}. Were they cut off?"
        )
        yield Alarm("spelling", feature.name, message, MetricChart(change, "95th percentile of the length"))


def _alarm(feature: FeaturePast, message: str, change: MetricChange, what: str) -> Alarm:
    examples = tuple(map(quoted, list(feature.now.counts)[:3]))
    is_gross = _is_total(change) and not feature.is_mostly_constant
    return Alarm("spelling", feature.name, message, share_chart(change, what), is_gross=is_gross, values=examples)


def _is_total(change: MetricChange) -> bool:
    """Whether nearly all values have changed, after a history in which the share hardly moved."""
    values = change.track.values
    return (
        abs(change.value - change.band.centre) >= 0.8
        and values.max() - values.min() < 0.2
        and len(values) >= LONG_HISTORY // 2
    )
