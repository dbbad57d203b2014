"""The same record twice: in one partition, in two splits, or in two deliveries."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from tfr_ops.gate.learned.alarms import Alarm, share_chart, usual_share
from tfr_ops.gate.learned.past import MIN_VALUES, Aspect, MetricChange, Past
from tfr_ops.profiles.metrics import STORED_HASHES, FeatureMetrics, Metrics
from tfr_ops.profiles.row_hashes import RowHashes
from tfr_ops.spec.splits import ranked_splits
from tfr_ops.wording import listed, percent

_MIN_CLEAN_PARTITIONS = 3
"""It takes this many partitions without copies to make copies an error."""
_MATTERS = 0.03
_MATTERS_AT_FIRST = 0.1
_MOST = 0.9
_QUESTION = "Was a delivery repeated?"


def excess(
    past: Past, aspect: Aspect, feature: str | None, stat: str, matters: float, at_first: float
) -> tuple[bool, MetricChange | None]:
    """Whether a share that should be near 0 is too high, and its change if there is a history of it."""
    track = past.track(aspect, feature, lambda row: row.stats.get(stat) if row.records >= MIN_VALUES else None)
    share = past.now.stats.get(stat, 0)
    if share < matters or not len(track):
        return share >= at_first, None
    track = track.vetted(2 * matters)
    band = track.share_band(guess=0.02)
    # Copies do not come by chance, so the size of a sample is no reason to allow many more than there have been.
    band = replace(band, high=min(band.high, 3 * track.values.max() + matters / 2))
    change = track.change(share, band, matters)
    return (True, change) if change and change.rose else (False, None)


def was_rare(change: MetricChange | None, below: float = 0.2) -> bool:
    return change is not None and len(change.track) >= _MIN_CLEAN_PARTITIONS and change.band.usual[1] < below


def usual_text(change: MetricChange | None) -> str:
    return f" Usually {usual_share(change)} are." if change else ""


def within(past: Past) -> Iterator[Alarm]:
    now, times, share = past.now, round(past.now.stats["times"]), past.now.stats["duplicates"]
    is_high, change = excess(past, "duplicates", None, "duplicates", _MATTERS, _MATTERS_AT_FIRST)
    track, chart = past.track("duplicates", None, lambda row: row.stats.get("times")), share_chart(change, "of copies")
    if times > 1 and not (track.values > 1).any():
        how_often = "twice" if times == 2 else f"{times} times"
        message = f"Every record occurs {how_often}. Was the delivery loaded more than once?"
        yield Alarm("copies", None, message, chart, is_gross=len(track) > 0)
    elif is_high and now.records >= MIN_VALUES and (change or is_distinctive(now)):
        advice = usual_text(change) or " If they should be dropped, add the `deduplicate` transform."
        message = f"{percent(share)} of {now.records:,} records are copies of others.{advice}"
        yield Alarm("copies", None, message, chart, is_gross=share >= 0.4 and was_rare(change, 0.1))


def leakage(past: Past, splits: Mapping[str, RowHashes]) -> Iterator[Alarm]:
    if not (leak := largest_leak(splits)):
        return
    share, count, split, main = leak
    is_high, change = excess(past, "leakage", None, "leakage", 0.01, 0.01)
    # Records that are much alike are in two splits as often as they are twice in one.
    by_chance = float(splits[main].counts[splits[main].counts > 1].sum() / splits[main].records)
    is_chance = share <= 2 * by_chance + 2 * math.sqrt(by_chance * share / count)
    if is_high and count >= 2 and (not is_chance or (share > _MATTERS_AT_FIRST and is_distinctive(past.now))):
        message = (
            f"{percent(share)} of the records in {split} are also in {main}.{usual_text(change)} "
            f"Scores on {split} will be too good. Remove the copies, or split with `by_content`."
        )
        chart = share_chart(change, "in two splits")
        yield Alarm("leakage", None, message, chart, is_gross=share >= 0.5 and was_rare(change))


def largest_leak(splits: Mapping[str, RowHashes]) -> tuple[float, int, str, str] | None:
    """The share and the number of a split's sampled records that a larger split has too, and the names of both."""
    names = ranked_splits({name: own.records for name, own in splits.items()})
    leaks = []
    for at, split in enumerate(names):
        for main in names[:at]:
            found, compared = splits[split].found_in(splits[main])
            leaks += [(found / compared, found, split, main)] if found else []
    return max(leaks, default=None)


def repeats(past: Past, overlaps: Mapping[str, float]) -> Iterator[Alarm]:
    """`overlaps` has the share of the build's records that each other partition has too."""
    now = past.now
    if now.records < MIN_VALUES or not past.rows:
        return
    copied = [name for name, row in past.rows.items() if name != past.partition and _is_copy(now, row)]
    is_high, change = excess(past, "repeats", None, "repeated", _MATTERS_AT_FIRST, 0.5)
    copies = past.track("repeats", None, lambda row: row.stats.get("copied"))
    others = sorted((name for name in overlaps if overlaps[name] >= _MATTERS), key=lambda name: -overlaps[name])
    is_first_copy = bool(copied) and not copies.values.any()
    is_gross = is_first_copy and len(copies) >= _MIN_CLEAN_PARTITIONS
    if is_high and others and (change or is_distinctive(now) or copied):
        share, chart = now.stats["repeated"], share_chart(change, "already published")
        message = f"{percent(share)} of the records are already in {listed(others)}.{usual_text(change)} {_QUESTION}"
        yield Alarm("repeat", None, message, chart, is_gross=is_gross or (share >= _MOST and was_rare(change, 0.5)))
    elif is_first_copy:
        row = past.rows[copied[-1]]
        changed = [name for name, own in now.features.items() if own.checksum != row.features[name].checksum]
        message = (
            f"The records are those of {copied[-1]}{f', apart from {listed(changed)}' * bool(changed)}. {_QUESTION}"
        )
        yield Alarm("repeat", None, message, is_gross=is_gross)


def record_stats(past: Past, splits: Mapping[str, RowHashes]) -> tuple[dict[str, float], dict[str, float]]:
    """The figures that the rules above follow over time, and the overlap with each other partition."""
    every, overlaps = RowHashes.merge(list(splits.values())), {}
    others = {name: row for name, row in past.rows.items() if name != past.partition and row.hashes}
    seen = np.zeros(len(every.hashes), bool)
    reach = len(every.hashes)
    for name, row in others.items():
        theirs = RowHashes.from_text(row.hashes or "", STORED_HASHES, counts=False)
        found, compared = every.found_in(theirs)
        if found and compared >= min(MIN_VALUES, every.records):
            overlaps[name] = found / compared
            seen |= np.isin(every.hashes, theirs.hashes)
            reach = (
                reach
                if theirs.is_complete
                else min(reach, int(np.searchsorted(every.hashes, theirs.hashes[-1], "right")))
            )
    leak = largest_leak(splits)
    stats = {"leakage": leak[0] if leak else 0} if len(splits) > 1 else {}
    if others:
        stats["repeated"] = float(every.counts[:reach][seen[:reach]].sum() / max(every.counts[:reach].sum(), 1))
        stats["copied"] = float(any(_is_copy(past.now, row) for row in others.values()))
    return stats, overlaps


def is_distinctive(metrics: Metrics) -> bool:
    """Whether two records are unlikely to be equal by chance."""
    surprise = sum(-math.log(max(own.stats.get("top", 1), 1e-9)) for own in metrics.features.values())
    has_content = any(own.kind == "other" or own.stats.get("distinct", 0) > 0.4 for own in metrics.features.values())
    return surprise > 2 * math.log(metrics.records) or (has_content and surprise > math.log(metrics.records))


def _is_copy(now: Metrics, other: Metrics) -> bool:
    """Whether all that varies within the partition is the same, but for dates and serial numbers."""

    def is_stamp(own: FeatureMetrics) -> bool:
        is_serial = own.stats.get("distinct") == 1 and (own.kind == "text" or own.stats.get("whole") == 1)
        return own.kind == "timestamp" or own.stats.get("top") == 1 or not own.stats["present"] or is_serial

    if now.records != other.records or not now.features.keys() <= other.features.keys():
        return False
    is_same = {
        name: own.checksum is not None and own.checksum == other.features[name].checksum
        for name, own in now.features.items()
    }
    content = [name for name, own in now.features.items() if not is_stamp(own)]
    is_rich = any(now.features[name].stats.get("top", 0) < 0.3 for name in content)
    return all(is_same.values()) or (is_rich and all(is_same[name] for name in content))
