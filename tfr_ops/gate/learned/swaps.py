"""Two features that have each other's values."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np

from tfr_ops.gate.learned import followed
from tfr_ops.gate.learned.alarms import Alarm, MetricChart, share_chart
from tfr_ops.gate.learned.feature import FeaturePast
from tfr_ops.gate.learned.followed import Role
from tfr_ops.gate.learned.relations import RelationsPast
from tfr_ops.gate.learned.shift import distance, largest_shift, quantiles_of
from tfr_ops.gate.thresholds.learning import FULL_HISTORY, LONG_HISTORY
from tfr_ops.gate.thresholds.numbers import Swaps
from tfr_ops.wording import percent


def swaps(features: Mapping[str, FeaturePast], relations: RelationsPast) -> Iterator[Alarm]:
    numbers = {name: feature for name, feature in features.items() if feature.has(Role.NUMBER) and feature.track("p50")}
    # A pair that is found in both ways is described by its values.
    by_pair = {frozenset(alarm.features): alarm for alarm in (*_by_order(numbers, relations), *_by_values(numbers))}
    yield from by_pair.values()
    yield from _by_categories([feature for feature in features.values() if feature.has(Role.TEXT)])


def _misfit(history: FeaturePast, values: FeaturePast) -> float:
    """How many deviations the values of one feature are from the history of another, or from its own."""
    return distance(history, quantiles_of(values))


def _by_values(numbers: Mapping[str, FeaturePast]) -> Iterator[Alarm]:
    """One is far from its own usual values, and both are nearer to the other's."""
    misfits = {name: _misfit(feature, feature) for name, feature in numbers.items()}
    suspects = [feature for name, feature in numbers.items() if _is_suspect(feature, misfits[name])]
    suspects.sort(key=lambda feature: -misfits[feature.name])
    taken: set[str] = set()
    for first in suspects[: Swaps.MAX_SUSPECTS]:
        if first.name in taken:
            continue
        gains = {}
        for second in numbers.values():
            both_constant = first.has(Role.MOSTLY_CONSTANT) and second.has(Role.MOSTLY_CONSTANT)
            if second is first or second.name in taken or both_constant:
                continue
            first_swapped = _misfit(first, second)
            second_swapped = _misfit(second, first)
            if (
                first_swapped <= misfits[first.name] / Swaps.GAIN
                and second_swapped <= misfits[second.name] + Swaps.PARTNER_SLACK
                and max(first_swapped, second_swapped) < Swaps.MIN_DISTANCE
            ):
                gains[second.name] = (misfits[first.name] + misfits[second.name]) - (first_swapped + second_swapped)
        if gains:
            partner = max(gains, key=lambda name: gains[name])
            taken |= {first.name, partner}
            yield largest_shift(first).alarm("swap", _question(first.name, partner), is_gross=True, others=(partner,))


def _is_suspect(feature: FeaturePast, misfit: float) -> bool:
    tops = feature.track("top")
    least = Swaps.MIN_DISTANCE if len(tops) >= FULL_HISTORY else Swaps.EARLY_MIN_DISTANCE
    return misfit >= least and tops.median < Swaps.MAX_TOP


def _by_order(numbers: Mapping[str, FeaturePast], relations: RelationsPast) -> Iterator[Alarm]:
    """Their values are alike, as with a start and an end, but the one that is always greater is now the smaller."""
    now = relations.now("above")
    earlier = relations.earlier("above")
    if len(earlier) < LONG_HISTORY:
        return
    is_known = (~np.isnan(earlier)).sum(axis=0) >= max(LONG_HISTORY, len(earlier) / 2)
    lowest = np.where(np.isnan(earlier), 1, earlier).min(axis=0)
    highest = np.nan_to_num(earlier).max(axis=0)
    is_reversed = (lowest > Swaps.ORDERED) & (now < Swaps.REVERSED)
    is_mirrored = 1 - now > lowest - Swaps.ORDER_SLACK
    is_far = lowest - now > Swaps.ORDER_RANGES * (highest - lowest) + Swaps.ORDER_SLACK
    for row, column in zip(*np.nonzero(is_known & is_reversed & is_mirrored & is_far), strict=True):
        first = numbers.get(relations.names[row])
        second = numbers.get(relations.names[column])
        if not (first and second) or first.has(Role.MOSTLY_CONSTANT) or second.has(Role.MOSTLY_CONSTANT):
            continue
        as_they_are = _misfit(first, first) + _misfit(second, second)
        swapped = _misfit(first, second) + _misfit(second, first)
        is_linked = relations.usual_strength(first.name, second.name) >= Swaps.LINKED
        is_total = lowest[row, column] == 1 and now[row, column] == 0
        if swapped < as_they_are + Swaps.PAIR_SLACK and (is_linked or is_total):
            track = relations.track(followed.ORDER, "above", first.name, second.name)
            change = track.forced_change(now[row, column])
            seen = (
                f"Where they differ, {first.name} is greater than {second.name} in {percent(change.value)} of records. "
                f"It usually is in {percent(track.median)}."
            )
            yield _alarm(first, second, seen, share_chart(change, f"{track.metric.words} {second.name}"))


def _by_categories(texts: list[FeaturePast]) -> Iterator[Alarm]:
    def fit(values: FeaturePast, history: FeaturePast) -> float:
        return values.now.share_of(history.usual_categories)

    suspects = [text for text in texts if text.usual_categories and fit(text, text) < Swaps.OWN_CATEGORIES]
    for first, second in combinations(suspects[: Swaps.MAX_SUSPECTS], 2):
        share = fit(first, second)
        if share > Swaps.SOME_CATEGORIES and max(share, fit(second, first)) > Swaps.OTHERS_CATEGORIES:
            yield _alarm(first, second, f"{percent(share)} of the values of {first.name} are usual for {second.name}.")


def _alarm(first: FeaturePast, second: FeaturePast, seen: str, chart: MetricChart | None = None) -> Alarm:
    message = f"{seen} {_question(first.name, second.name)}"
    return Alarm("swap", first.name, message, chart, is_gross=True, others=(second.name,))


def _question(first: str, second: str) -> str:
    return f"Were {first} and {second} swapped?"
