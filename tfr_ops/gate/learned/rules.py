"""Applying the learned rules to a build, and turning their alarms into findings."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from tfr_ops.findings import UNKNOWN_VALUES, Finding, Severity, quoted
from tfr_ops.gate.inputs import BuildProfile, History, Policy
from tfr_ops.gate.judgement import Judgement
from tfr_ops.gate.learned import (
    audio,
    categories,
    constant,
    cycles,
    duplicates,
    images,
    presence,
    relations,
    shift,
    spelling,
    swaps,
    timestamps,
    units,
    unknown,
    volume,
)
from tfr_ops.gate.learned.alarms import Alarm
from tfr_ops.gate.learned.causes import Cause, causes
from tfr_ops.gate.learned.feature import FeaturePast
from tfr_ops.gate.learned.limits import learned_limits
from tfr_ops.gate.learned.new_normal import at_one_level
from tfr_ops.gate.learned.past import MIN_VALUES, Past, subject
from tfr_ops.gate.learned.permissions import Permissions
from tfr_ops.profiles.metrics import short
from tfr_ops.wording import listed

_GROWTH = 2.2

FeatureRule = Callable[[FeaturePast], Iterable[Alarm]]

_ON_PRESENCE: list[FeatureRule] = [presence.missing, presence.sentinel, presence.not_finite]
# Of a feature's alarms of one severity, the first is reported.
_ON_VALUES: list[FeatureRule] = [
    units.scale,
    units.sign,
    timestamps.timestamps,
    unknown.unknown_ids,
    categories.categories,
    constant.constant,
    timestamps.counter,
    spelling.traits,
    spelling.truncated,
    spelling.pattern,
    shift.values,
    shift.bounds,
    shift.shares,
    shift.lengths,
    audio.sound,
]


def judge(profile: BuildProfile, history: History, policy: Policy) -> Judgement:
    """A blocked build may have waited for a new normal near it, and so is also judged at that level."""
    with np.errstate(all="ignore"):
        judgement = _judge_in_era(profile, history, policy, history.era)
        for era in () if judgement.passed else history.other_eras:
            second = _judge_in_era(profile, history, policy, era)
            if second.passed and second.metrics:
                second.metrics = second.metrics.model_copy(update={"joined": era})
                return second
    return judgement


def _judge_in_era(profile: BuildProfile, history: History, policy: Policy, era: str | None) -> Judgement:
    assert profile.metrics is not None
    name = history.name or profile.partition
    past = Past(profile.metrics, name, at_one_level(history.rows, history.eras, era, name), history.season)
    found = list(_about_records(past, profile))
    # Labels that are still coming in are neither judged nor learned from.
    waiting = {name for join in profile.joins if not join.is_complete for name in join.features}
    past.now = past.now.without(waiting)
    features = {name: FeaturePast(past, name) for name in past.now.features}
    pairs = relations.RelationsPast(past)
    permissions = Permissions(policy.validation, profile, history)
    found += _about_features(features, pairs, profile.absent_columns, permissions)
    found += [
        alarm
        for name, own in profile.pictures.items()
        if features[name].count >= MIN_VALUES
        for alarm in images.looks(features[name], own)
    ]
    found += _about_slices(past, found, permissions)
    softened = [cycles.softened(alarm, past, history.recurring) for alarm in found]
    alarms = list(filter(None, map(permissions.applied_to, softened)))

    examples = {own.feature: own.values for own in profile.source_findings if own.check == UNKNOWN_VALUES}
    alarms = [unknown.with_examples(alarm, examples.get(alarm.feature, ())) for alarm in alarms]

    judgement = Judgement(limits=learned_limits(past, features, policy))
    judgement.identifiers = {name for name, own in features.items() if own.is_identifier or own.is_mostly_constant}
    for cause in causes([alarm for alarm in alarms if not _is_familiar(alarm)], pairs.usual_strength):
        finding = _finding(cause)
        judgement.findings.append(finding)
        judgement.evidence[finding] = [cause.alarm, *cause.effects]
    for cause in causes(list(filter(_is_familiar, alarms)), pairs.usual_strength):
        judgement.notes.append(f"{cause.message} This has been seen before, so it is no longer a warning.")
    if waiting:
        judgement.notes.append(
            f"The window of a join is still open, so {listed(sorted(waiting))} may change. When it closes, that is "
            "judged and training sees this partition."
        )
    unusual = {subject(alarm.aspect, name, alarm.place) for alarm in found for name in (alarm.feature, *alarm.others)}
    judgement.metrics = past.now.trimmed().model_copy(
        update={"unusual": sorted(unusual), "compared_with": len(past.rows)}
    )
    return judgement


def _about_records(past: Past, profile: BuildProfile) -> Iterator[Alarm]:
    """Also adds to `past.now` the figures that only a comparison gives."""
    # Without partitions, each version is expected to hold most of the one before.
    others = past if profile.partition else Past(past.now, past.partition, {}, {})
    stats, overlaps = duplicates.record_stats(others, profile.hashes) if profile.hashes else ({}, {})
    groups = {}
    for name, pictures in profile.pictures.items():
        own, groups[name] = images.picture_stats(others, name, pictures)
        stats |= own
    stats |= {
        f"unmatched in {join.step}": join.unmatched / join.records
        for join in profile.joins
        if join.is_complete and join.records
    }
    past.now = others.now = past.now.model_copy(update={"stats": past.now.stats | short(stats)})
    for name, pictures in profile.pictures.items():
        yield from images.counted(past, name, pictures, groups[name])
    if profile.hashes:
        yield from duplicates.repeats(others, overlaps)
        yield from duplicates.leakage(past, profile.hashes)
        yield from duplicates.within(past)
    yield from (alarm for join in profile.joins for alarm in unknown.unmatched(past, join))
    last = next(reversed(past.rows.values()), None)
    # Without partitions, a table may grow from one version to the next.
    if profile.partition or not (last and last.records <= past.now.records <= _GROWTH * last.records):
        yield from volume.volume(past)


def _about_features(
    features: Mapping[str, FeaturePast], pairs: relations.RelationsPast, absent: set[str], permissions: Permissions
) -> list[Alarm]:
    """An absent column has a rule of its own."""
    alarms = [
        alarm for name, own in features.items() if name not in absent for rule in _ON_PRESENCE for alarm in rule(own)
    ]
    measured = {
        name: own
        for name, own in features.items()
        if own.count >= MIN_VALUES and own.earlier and not own.names_the_partition
    }
    alarms += swaps.swaps(measured, pairs)
    alarms += [alarm for own in measured.values() for rule in _ON_VALUES for alarm in rule(own)]
    # An alarm that the spec turns off explains nothing.
    explained = {name for alarm in filter(permissions.allows, alarms) for name in (alarm.feature, *alarm.others)}
    return [*alarms, *relations.broken(pairs, explained.union(permissions.validation.relations.ignore))]


def _about_slices(past: Past, of_whole: list[Alarm], permissions: Permissions) -> list[Alarm]:
    """What the whole partition shows is not said again of its slices."""
    explained = {alarm.feature for alarm in filter(permissions.allows, of_whole)} | permissions.profile.absent_columns
    found = []
    for feature, slices in past.now.slices.items():
        for value in slices:
            part = past.slice(feature, value, f" where {feature} is {quoted(value)}")
            features = {name: FeaturePast(part, name) for name in part.now.features if name not in explained}
            alarms = _about_features(features, relations.RelationsPast(part), set(), permissions)
            if explained.isdisjoint([None, feature]):
                alarms += (replace(alarm, is_gross=False) for alarm in volume.volume(part))
            found += [replace(alarm, place=part.place) for alarm in alarms]
    turned_off = {(alarm.check, alarm.feature) for alarm in of_whole if not permissions.allows(alarm)}
    return [alarm for alarm in found if (alarm.check, alarm.feature) not in turned_off]


def _is_familiar(alarm: Alarm) -> bool:
    return bool(alarm.chart and alarm.chart.change.familiar and not alarm.is_gross)


def _finding(cause: Cause) -> Finding:
    first = cause.alarm
    severity: Severity = "error" if cause.is_gross else "warning"
    return Finding(
        check=first.check, feature=first.feature, severity=severity, message=cause.message, values=first.values
    )
