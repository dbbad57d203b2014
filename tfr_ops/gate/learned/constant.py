"""One value in all records, or in far more of them than usual."""

from collections import Counter
from collections.abc import Iterator
from statistics import median

from tfr_ops.findings import quoted
from tfr_ops.gate.learned.alarms import Alarm, share_chart, usual_share
from tfr_ops.gate.learned.categories import is_categorical
from tfr_ops.gate.learned.feature import FeaturePast
from tfr_ops.gate.learned.past import LONG_HISTORY, MetricChange
from tfr_ops.wording import OUT_OF_VOCABULARY, moment, number, percent

_MATTERS = 0.15


def constant(feature: FeaturePast) -> Iterator[Alarm]:
    track, share = feature.track("top"), feature.stats.get("top", 0)
    if not len(track) or share < _MATTERS or feature.is_mostly_constant:
        return
    if next(iter(feature.now.counts), None) == OUT_OF_VOCABULARY and not is_categorical(feature):
        return  # Those are many values, and ids may all be new.
    change, track = track.share_change(_MATTERS, guess=0.08), track.vetted(0.5)
    highest = track.values.max()
    # Chance cannot explain it if the commonest value has always been far from filling a partition.
    is_far = highest <= 0.65 or (track.median <= 0.4 and highest <= 0.85) or (change is not None and highest < 0.95)
    has_varied = is_far if len(track) >= LONG_HISTORY else highest <= (0.4 if feature.count >= 30 else 0.3)
    is_gross = (
        share == 1
        and has_varied
        and not _has_few_passing_values(feature)
        and feature.count >= min(30, 0.5 * feature.track("count").median)
    )
    if is_gross:
        change = MetricChange(track, share, track.share_band(), familiar=False)
    # Records that share an order's number or its time may honestly be many.
    may_cluster = feature.now.kind != "number" or feature.is_identifier
    if change and change.value > change.band.centre and (share >= 0.9 or not may_cluster or is_categorical(feature)):
        message = (
            f"{feature.name} is {_commonest(feature)} in {percent(share)} of its {feature.count:,} values. "
            f"Its commonest value usually makes up {usual_share(change)}. Is a default stuck?"
        )
        chart = share_chart(change, "of the commonest value")
        yield Alarm("constant" if share == 1 else "stuck", feature.name, message, chart, is_gross=is_gross)


def _has_few_passing_values(feature: FeaturePast) -> bool:
    """As the days of a survey are, of which a month may honestly have just one."""
    counts = [own.counts for own in feature.earlier]
    partitions = Counter(value for own in counts for value in own)
    are_few = all(counts) and median(map(len, counts)) <= 5
    return are_few and max(partitions.values()) < 0.8 * len(counts)


def _commonest(feature: FeaturePast) -> str:
    if feature.now.kind == "text":
        return quoted(next(iter(feature.now.counts))) if feature.now.counts else "one long text"
    value = feature.stats["top value"]
    return moment(value * 1e6) if feature.now.kind == "timestamp" else number(value)
