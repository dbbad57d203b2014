"""One value in all records, or in far more of them than usual."""

from collections import Counter
from collections.abc import Iterator
from statistics import median

from tfr_ops.findings import quoted
from tfr_ops.gate.learned import followed
from tfr_ops.gate.learned.alarms import Alarm, share_chart, usual_share
from tfr_ops.gate.learned.feature import FeaturePast
from tfr_ops.gate.learned.followed import Role
from tfr_ops.gate.learned.past import Track
from tfr_ops.gate.thresholds.learning import LONG_HISTORY
from tfr_ops.gate.thresholds.numbers import Constants
from tfr_ops.wording import OUT_OF_VOCABULARY, moment, number, percent


def constant(feature: FeaturePast) -> Iterator[Alarm]:
    track = feature.track(followed.COMMONEST)
    share = feature.stats.get("top", 0)
    if not feature.follows(followed.COMMONEST) or not len(track) or share < followed.COMMONEST.matters:
        return
    if next(iter(feature.now.counts), None) == OUT_OF_VOCABULARY and not feature.has(Role.CATEGORY):
        return  # Those are many values, and ids may all be new.
    change = track.share_change()
    track = track.vetted(Constants.VETTING)
    is_gross = (
        share == 1
        and _has_always_varied(feature, track, is_outside_band=change is not None)
        and not _has_few_passing_values(feature)
        and _has_enough_values(feature)
    )
    if is_gross:
        change = track.forced_change(share)
    if change is None or change.value <= change.band.centre:
        return
    may_cluster = (not feature.has(Role.NUMBER) or feature.has(Role.IDENTIFIER)) and not feature.has(Role.CATEGORY)
    if may_cluster and share < Constants.CLUSTER:
        return
    message = (
        f"{feature.name} is {_commonest_text(feature)} in {percent(share)} of its {feature.count:,} values. "
        f"Its commonest value usually makes up {usual_share(change)}. Is a default stuck?"
    )
    yield Alarm("constant" if share == 1 else "stuck", feature.name, message, share_chart(change), is_gross=is_gross)


def _has_always_varied(feature: FeaturePast, tops: Track, *, is_outside_band: bool) -> bool:
    """Whether the commonest value has always been so far from filling a partition that chance cannot do it."""
    highest = tops.values.max()
    if len(tops) < LONG_HISTORY:
        allowed = Constants.EARLY_TOP if feature.count >= Constants.ENOUGH_VALUES else Constants.EARLY_TOP_OF_FEW
        return bool(highest <= allowed)
    if is_outside_band and highest < Constants.HIGHEST_OUTSIDE_BAND:
        return True
    allowed = Constants.HIGHEST_WITH_LOW_TOP if tops.median <= Constants.LOW_TOP else Constants.HIGHEST_TOP
    return bool(highest <= allowed)


def _has_enough_values(feature: FeaturePast) -> bool:
    return feature.count >= min(Constants.ENOUGH_VALUES, Constants.ENOUGH_OF_USUAL * feature.track("count").median)


def _has_few_passing_values(feature: FeaturePast) -> bool:
    """As the days of a survey are, of which a month may honestly have just one."""
    lists = [figures.counts for figures in feature.earlier]
    partitions = Counter(value for counts in lists for value in counts)
    are_few = all(lists) and median(map(len, lists)) <= Constants.FEW_VALUES
    return are_few and max(partitions.values()) < Constants.PASSING * len(lists)


def _commonest_text(feature: FeaturePast) -> str:
    if feature.has(Role.TEXT):
        return quoted(next(iter(feature.now.counts))) if feature.now.counts else "one long text"
    value = feature.stats["top value"]
    return moment(value * 1e6) if feature.has(Role.TIME) else number(value)
