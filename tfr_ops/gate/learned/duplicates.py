"""The same record twice: in one partition, in two splits, or in two deliveries."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tfr_ops.gate.learned import followed
from tfr_ops.gate.learned.alarms import Alarm, share_chart, usual_share
from tfr_ops.gate.learned.followed import Metric
from tfr_ops.gate.learned.past import MetricChange, Past
from tfr_ops.gate.thresholds.learning import MIN_VALUES, SHORT_HISTORY
from tfr_ops.gate.thresholds.records import Copies
from tfr_ops.profiles.metrics import STORED_HASHES, FeatureMetrics, Metrics
from tfr_ops.profiles.row_hashes import RowHashes
from tfr_ops.spec.splits import ranked_splits
from tfr_ops.wording import listed, percent

_SMALLEST_SHARE = 1e-9  # Keeps a logarithm finite.


class Excess(NamedTuple):
    """A share that should be near 0, and is too high."""

    share: float
    change: MetricChange | None
    """None if there is no history of it."""

    @property
    def usual_text(self) -> str:
        return f" Usually {usual_share(self.change)} are." if self.change else ""

    def was_under(self, share: float) -> bool:
        """Whether history shows that it is usually less than this."""
        change = self.change
        return change is not None and len(change.track) >= SHORT_HISTORY and change.band.usual[1] < share


class Leak(NamedTuple):
    """The sampled records of a split that a larger split has too."""

    share: float
    records: int
    split: str
    larger_split: str


def find_excess(past: Past, metric: Metric, feature: str | None, at_first: float) -> Excess | None:
    """`at_first` is the share that is too high without a history."""
    track = past.track(metric, feature, lambda row: row.stats.get(metric.stat) if row.records >= MIN_VALUES else None)
    share = past.now.stats.get(metric.stat, 0)
    if share < metric.matters or not len(track):
        return Excess(share, None) if share >= at_first else None
    track = track.vetted()
    band = track.band()
    band = replace(band, high=min(band.high, Copies.BEYOND_HIGHEST * track.values.max() + metric.matters / 2))
    change = track.change(share, band)
    return Excess(share, change) if change and change.rose else None


def within(past: Past) -> Iterator[Alarm]:
    now = past.now
    times = round(now.stats["times"])
    earlier_times = past.track(followed.DUPLICATES, None, lambda row: row.stats.get("times")).values
    excess = find_excess(past, followed.DUPLICATES, None, Copies.AT_FIRST)
    if times > 1 and not (earlier_times > 1).any():
        how_often = "twice" if times == 2 else f"{times} times"
        message = f"Every record occurs {how_often}. Was the delivery loaded more than once?"
        is_gross = len(earlier_times) > 0
    elif excess and now.records >= MIN_VALUES and (excess.change or _is_distinctive(now)):
        advice = excess.usual_text or " If they should be dropped, add the `deduplicate` transform."
        message = f"{percent(excess.share)} of {now.records:,} records are copies of others.{advice}"
        is_gross = excess.share >= Copies.GROSS and excess.was_under(Copies.RARE)
    else:
        return
    yield Alarm("copies", None, message, share_chart(excess.change if excess else None), is_gross=is_gross)


def leakage(past: Past, splits: Mapping[str, RowHashes]) -> Iterator[Alarm]:
    leak = _largest_leak(splits)
    if leak is None or leak.records < Copies.MIN_LEAKED:
        return
    excess = find_excess(past, followed.LEAKAGE, None, followed.LEAKAGE.matters)
    is_large = leak.share > Copies.AT_FIRST and _is_distinctive(past.now)
    if excess and (is_large or not _is_chance(leak, splits[leak.larger_split])):
        message = (
            f"{percent(leak.share)} of the records in {leak.split} are also in {leak.larger_split}.{excess.usual_text} "
            f"Scores on {leak.split} will be too good. Remove the copies, or split with `by_content`."
        )
        is_gross = leak.share >= Copies.GROSS_LEAK and excess.was_under(Copies.RARE_LEAK)
        yield Alarm("leakage", None, message, share_chart(excess.change), is_gross=is_gross)


def _is_chance(leak: Leak, larger: RowHashes) -> bool:
    """Records that are much alike are in two splits as often as they are twice in one."""
    by_chance = float(larger.counts[larger.counts > 1].sum() / larger.records)
    error = math.sqrt(by_chance * leak.share / leak.records)
    return leak.share <= Copies.LEAK_BY_CHANCE * (by_chance + error)


def _largest_leak(splits: Mapping[str, RowHashes]) -> Leak | None:
    names = ranked_splits({name: hashes.records for name, hashes in splits.items()})
    leaks = []
    for rank, split in enumerate(names):
        for larger in names[:rank]:
            shared, compared = splits[split].found_in(splits[larger])
            if shared:
                leaks.append(Leak(shared / compared, shared, split, larger))
    return max(leaks, default=None)


def repeats(past: Past, overlaps: Mapping[str, float]) -> Iterator[Alarm]:
    """`overlaps` has the share of the build's records that each other partition has too."""
    now = past.now
    if now.records < MIN_VALUES or not past.rows:
        return
    originals = [name for name, row in past.rows.items() if name != past.partition and _is_copy(now, row)]
    earlier_copies = past.track(followed.REPEATED, None, lambda row: row.stats.get("copied")).values
    is_first_copy = bool(originals) and not earlier_copies.any()
    is_gross = is_first_copy and len(earlier_copies) >= SHORT_HISTORY
    excess = find_excess(past, followed.REPEATED, None, Copies.REPEATED_AT_FIRST)
    sources = [name for name, share in overlaps.items() if share >= Copies.NAMED_OVERLAP]
    sources.sort(key=lambda name: -overlaps[name])
    chart = None
    if excess and sources and (excess.change or _is_distinctive(now) or originals):
        seen = f"{percent(excess.share)} of the records are already in {listed(sources)}.{excess.usual_text}"
        is_gross = is_gross or (excess.share >= Copies.GROSS_REPEAT and excess.was_under(Copies.RARE_REPEAT))
        chart = share_chart(excess.change)
    elif is_first_copy:
        original = past.rows[originals[-1]].features
        changed = [name for name, figures in now.features.items() if figures.checksum != original[name].checksum]
        exceptions = f", apart from {listed(changed)}" if changed else ""
        seen = f"The records are those of {originals[-1]}{exceptions}."
    else:
        return
    yield Alarm("repeat", None, f"{seen} Was a delivery repeated?", chart, is_gross=is_gross)


def record_stats(past: Past, splits: Mapping[str, RowHashes]) -> tuple[dict[str, float], dict[str, float]]:
    """The figures that the rules above follow over time, and the overlap with each other partition."""
    ours = RowHashes.merge(list(splits.values()))
    others = {name: row for name, row in past.rows.items() if name != past.partition and row.hashes}
    overlaps = {}
    is_seen = np.zeros(len(ours.hashes), bool)
    reach = len(ours.hashes)  # The samples are the smallest hashes, so only this many of ours can be in all of them.
    for name, row in others.items():
        theirs = RowHashes.from_text(row.hashes or "", STORED_HASHES, counts=False)
        shared, compared = ours.found_in(theirs)
        if shared and compared >= min(MIN_VALUES, ours.records):
            overlaps[name] = shared / compared
            is_seen |= np.isin(ours.hashes, theirs.hashes)
            if not theirs.is_complete:
                reach = min(reach, int(np.searchsorted(ours.hashes, theirs.hashes[-1], "right")))
    stats: dict[str, float] = {}
    if len(splits) > 1:
        leak = _largest_leak(splits)
        stats["leakage"] = leak.share if leak else 0
    if others:
        counts = ours.counts[:reach]
        stats["repeated"] = float(counts[is_seen[:reach]].sum() / max(counts.sum(), 1))
        stats["copied"] = float(any(_is_copy(past.now, row) for row in others.values()))
    return stats, overlaps


def _is_distinctive(metrics: Metrics) -> bool:
    """Whether two records are unlikely to be equal by chance. The number of pairs is the square of the records."""
    features = metrics.features.values()
    surprise = sum(-math.log(max(figures.stats.get("top", 1), _SMALLEST_SHARE)) for figures in features)
    has_content = any(
        figures.kind == "other" or figures.stats.get("distinct", 0) > Copies.CONTENT_DISTINCT for figures in features
    )
    return surprise > math.log(metrics.records if has_content else metrics.records**2)


def _is_copy(now: Metrics, other: Metrics) -> bool:
    """Whether all that varies within the partition is the same, but for dates and serial numbers."""
    if now.records != other.records or not now.features.keys() <= other.features.keys():
        return False
    is_same = {
        name: figures.checksum is not None and figures.checksum == other.features[name].checksum
        for name, figures in now.features.items()
    }
    content = [name for name, figures in now.features.items() if not _is_stamp(figures)]
    is_rich = any(now.features[name].stats.get("top", 0) < Copies.CONTENT_TOP for name in content)
    return all(is_same.values()) or (is_rich and all(is_same[name] for name in content))


def _is_stamp(figures: FeatureMetrics) -> bool:
    """Whether an export may write the feature anew: a time, a serial number, or the same in all records."""
    stats = figures.stats
    is_serial = stats.get("distinct") == 1 and (figures.kind == "text" or stats.get("whole") == 1)
    return figures.kind == "timestamp" or is_serial or stats.get("top") == 1 or not stats["present"]
