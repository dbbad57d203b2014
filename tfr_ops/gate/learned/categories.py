"""Categories that are respelt, gone, new, or far more or less common than usual."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tfr_ops.findings import quoted
from tfr_ops.gate.learned.alarms import Alarm, share_chart, usual_share
from tfr_ops.gate.learned.feature import FeaturePast
from tfr_ops.gate.learned.past import LONG_HISTORY, MetricChange, Track
from tfr_ops.profiles.metrics import FeatureMetrics
from tfr_ops.wording import OUT_OF_VOCABULARY, SHOWN, listed, percent

_SHARE_MATTERS = 0.15
_NEW_MATTERS = 0.03
_FOLLOWED = 30


def usual_categories(feature: FeaturePast) -> list[str]:
    """Those in at least half of the partitions, the commonest first."""
    partitions, records = Counter[str](), Counter[str]()
    for own in feature.earlier:
        partitions.update(own.counts.keys())
        records.update(own.counts)
    del records[OUT_OF_VOCABULARY]  # It is no value of the source, and has a rule of its own.
    return [value for value, _ in records.most_common() if 2 * partitions[value] > len(feature.earlier)]


def known_categories(feature: FeaturePast) -> set[str]:
    rows = [*feature.past.rows.values(), *feature.past.season.values()]
    return {value for row in rows if feature.name in row.features for value in row.features[feature.name].counts}


def usual_mass(feature: FeaturePast) -> Track:
    """The share of the values that are usual categories. A partition has no say in what is usual for itself."""
    partitions = Counter(value for own in feature.earlier for value in own.counts if value != OUT_OF_VOCABULARY)
    count = len(feature.earlier)
    usual = {value for value in partitions if 2 * partitions[value] > count}
    surely = {value for value in usual if 2 * (partitions[value] - 1) > count - 1} if count > 1 else usual
    return feature.follow(lambda own: min(1, sum(map(own.share, usual if own is feature.now else surely))))


def is_categorical(feature: FeaturePast) -> bool:
    """Whether most of its values come from a list that stays the same."""
    if feature.now.kind != "text" or not feature.earlier:
        return False
    if len(feature.earlier) < 3:  # Too early to see values come back, so they must repeat within a partition.
        return not feature.is_mostly_constant and all(
            own.stats["once"] < 0.02 and len(own.counts) <= 30 and own.share(OUT_OF_VOCABULARY) < _SHARE_MATTERS
            for own in feature.earlier
        )
    return usual_mass(feature).median >= 0.3


def categories(feature: FeaturePast) -> Iterator[Alarm]:
    has_codes = (
        feature.now.kind == "number" and len(feature.earlier) >= 3 and all(own.counts for own in feature.earlier)
    )
    if has_codes and feature.now.counts and not feature.is_mostly_constant:
        yield from _vanished(feature, [])
    elif is_categorical(feature):
        known = known_categories(feature)
        new = [value for value in feature.now.counts if value not in known and value != OUT_OF_VOCABULARY]
        alarms = [
            alarm for rule in (_replaced, _vanished, _dropped_out, _arrived, _moved) for alarm in rule(feature, new)
        ]
        if alarms:
            first = max(alarms, key=lambda alarm: alarm.is_gross)
            # A stray new value does not explain why the share of a usual one has moved.
            moved = next((alarm for alarm in alarms if alarm.fault == "share"), None)
            yield replace(first, values=_shown(feature, new), runner_up=moved if first.fault == "new" else None)


def _replaced(feature: FeaturePast, new: list[str]) -> Iterator[Alarm]:
    """The usual categories make up less than they should."""
    track, usual = usual_mass(feature), usual_categories(feature)
    change, share = track.share_change(0.1, guess=0.04), track.read(feature.past.now) or 0
    is_respelt = _is_respelt(feature, new, usual) and share < track.median / 2
    if change is None and is_respelt:
        change = MetricChange(track, share, track.share_band(), familiar=False)
    if change and share < change.band.centre:
        message = (
            f"{percent(share)} of the values of {feature.name} are its usual ones, such as "
            f"{listed(map(quoted, usual[:3]))}. Usually {usual_share(change)} are.{_news(feature, new)}"
            f"{' Were they respelt?' * (is_respelt or share < 0.1)}"
        )
        # A week's menu may honestly change at once, and so may what is the same in a whole partition.
        has_gone = (
            10 * share <= track.values.min() >= 0.5 and len(track) > LONG_HISTORY and not feature.is_mostly_constant
        )
        chart = share_chart(change, "of the usual categories")
        yield Alarm("respelt", feature.name, message, chart, is_gross=is_respelt or bool(has_gone))


def _vanished(feature: FeaturePast, new: list[str]) -> Iterator[Alarm]:
    """A common category with a steady share is gone."""
    now, gone = feature.now, {}
    for value in usual_categories(feature)[:_FOLLOWED]:
        track = None if value in now.counts else _share(feature, value)
        if track and not _is_steady(track, feature.count):
            track = track.latest(LONG_HISTORY) if _has_successor(track.latest(LONG_HISTORY), feature, new) else None
        if track:
            band = replace(track.share_band(guess=0.02), low=track.values.min() / 4)
            gone[value] = MetricChange(track, 0, band, familiar=len(track.nearest) > 1 and not track.nearest[:2].any())
    if gone:
        names, change = [quoted(value) if now.kind == "text" else value for value in gone], next(iter(gone.values()))
        lost, gained = sum(other.band.centre for other in gone.values()), sum(map(now.share, new))
        message = (
            f"{feature.name} is never {names[0]}. It usually is in {usual_share(change)} of records."
            f"{f' Also gone: {listed(names[1:])}.' * (len(names) > 1)}{_news(feature, new)}"
            f"{' Was it respelt?' * (gained >= 0.5 * lost)}"
        )
        is_gross = len(change.track) > LONG_HISTORY and 0.2 <= lost <= gained / 0.7 and not feature.is_mostly_constant
        yield Alarm(
            "vanished",
            feature.name,
            message,
            share_chart(change, f"that is {names[0]}"),
            is_gross=is_gross,
            size=lost - gained,
        )


def _is_steady(track: Track, count: int) -> bool:
    """Whether a share has been so steady that it cannot be 0 by chance among this many values."""
    lowest = track.values.min()
    if len(track) < (1 if lowest > 0.15 else LONG_HISTORY) or track.median < 0.02 or lowest * count < 3:
        return False
    is_likely = track.median * count >= 20 or track.share_band(guess=0.02).low > 0
    return is_likely and lowest > 0.25 * track.median and track.deviation < 0.3 * track.median


def _has_successor(track: Track, feature: FeaturePast, new: list[str]) -> bool:
    """Whether a category has been common lately, and one new category has just the share that it last had."""
    is_common = len(track) == LONG_HISTORY and track.values.min() >= max(0.05, 10 / feature.count)
    return is_common and any(abs(feature.now.share(value) / (track.nearest[0] or 1) - 1) < 0.3 for value in new)


def _dropped_out(feature: FeaturePast, new: list[str]) -> Iterator[Alarm]:
    """Several rare categories are gone at once, in a feed that lists the same ones every time."""
    lists = [row.features[feature.name] for row in feature.past.rows.values() if feature.name in row.features]
    place = int(np.searchsorted(feature.past.positions, feature.past.position))
    if len(lists) < max(len(feature.past.rows), 2 * LONG_HISTORY) or place < LONG_HISTORY:
        return
    if not all(own.is_complete for own in [*lists, feature.now]):
        return

    def gone(own: FeatureMetrics, at: int) -> set[str]:
        return set.intersection(*(set(before.counts) for before in lists[at - LONG_HISTORY : at])) - own.counts.keys()

    lost = sorted(gone(feature.now, place))
    usual = [at for at in np.flatnonzero(feature.past.usual("values", feature.name)).tolist() if at >= LONG_HISTORY]
    if len(lost) >= 3 and usual and len(lost) > 3 * max(len(gone(lists[at], at)) for at in usual):
        message = (
            f"{len(lost):,} values of {feature.name} that were in each of the last {LONG_HISTORY} partitions are gone: "
            f"{listed(map(quoted, lost))}.{_news(feature, new)}{' Were they respelt?' * bool(new)}"
        )
        yield Alarm("vanished", feature.name, message)


def _arrived(feature: FeaturePast, new: list[str]) -> Iterator[Alarm]:
    """New categories, where those have not been routine."""
    rows = [row.features[feature.name] for row in feature.past.rows.values() if feature.name in row.features]
    if not new or not all(own.is_complete for own in rows):
        return
    seen, share = Counter(value for own in rows for value in own.counts), sum(map(feature.now.share, new))
    is_closed = all(own.counts.keys() == seen.keys() and min(own.counts.values()) >= 5 for own in feature.earlier)
    # The values that came late, or only once, show how many new ones to expect.
    late = {value for value in seen if value not in rows[0].counts or (seen[value] == 1 < len(rows))}
    rare = {value for value in late if seen[value] <= max(1, len(rows) // 10)}
    largest = max(sum(map(own.share, rare)) for own in rows)
    matters = share >= max(_NEW_MATTERS, 3 * largest) and share * feature.count >= 5
    if is_closed or (matters and len(late) <= len(rows) / 5):
        count, total = sum(feature.now.counts[value] for value in new), round(feature.stats["total"])
        message = (
            f"{count:,} of {total:,} values of {feature.name} ({percent(share)}) {'is' if count == 1 else 'are'} new: "
            f"{listed(map(quoted, new))}. It rarely has a new value."
        )
        yield Alarm("new", feature.name, message)


def _moved(feature: FeaturePast, new: list[str]) -> Iterator[Alarm]:
    for value in usual_categories(feature)[:8]:
        track = _share(feature, value)
        varies = not feature.is_mostly_constant or track.values.max() < 1
        if varies and (change := track.share_change(_SHARE_MATTERS, guess=0.06)):
            seen = f"{feature.name} is {quoted(value)} in {percent(change.value)} of records."
            chart = share_chart(change, f"that is {quoted(value)}")
            yield Alarm("share", feature.name, f"{seen} It usually is in {usual_share(change)}.", chart)
            return


def _share(feature: FeaturePast, value: str) -> Track:
    return feature.follow(lambda own: own.share(value))


def _is_respelt(feature: FeaturePast, new: list[str], usual: list[str]) -> bool:
    """Whether most new values are usual ones in another case, or with other spaces or punctuation."""

    def letters(value: str) -> str:
        return "".join(filter(str.isalnum, value.casefold()))

    gone = {letters(value) for value in usual if value not in feature.now.counts}
    return sum(feature.now.share(value) for value in new if letters(value) in gone) > 0.5 * sum(
        map(feature.now.share, new)
    )


def _news(feature: FeaturePast, new: list[str]) -> str:
    return f" New: {', '.join(_shown(feature, new)[:3])}{', ...' * (len(new) > 3)}." if new else ""


def _shown(feature: FeaturePast, values: list[str]) -> tuple[str, ...]:
    return tuple(f"{quoted(value)} ({feature.now.counts[value]:,})" for value in values[:SHOWN])
