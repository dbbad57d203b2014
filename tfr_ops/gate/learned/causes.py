"""One finding for each cause, however many features and metrics it has moved."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto

from tfr_ops.gate.learned.alarms import Alarm
from tfr_ops.gate.thresholds.learning import Causes
from tfr_ops.wording import listed

Strength = Callable[[str, str], float]
"""Says how closely two features usually go together, from 0 to 1."""

_CHANGE_THE_RECORDS = {"copies", "repeat", "volume", "vanished"}
_VAGUE = {"shift", "share", "length", "stuck", "relation", "vanished", "stale", "bounds", "counter"}
"""Faults that often only follow from another."""
_STATES = {"constant", "stuck", "vanished"}
_EFFECTS_OF_A_STATE = {"shift", "share", "length", "spelling", "stale", "stuck", "constant"}
"""One value that fills a feature, or one that is gone, moves its quantiles and shares too."""
_EFFECTS_OF_OTHER_RECORDS = {"shift", "share", "length", "relation"}
"""Without a large category, as on a day without a working shift, the other features are of other records."""
_SAME_SIZE = {
    "missing": Causes.SAME_SHARE,
    "sentinel": Causes.SAME_SHARE,
    "nan": Causes.SAME_SHARE,
    "scale": Causes.SAME_FACTOR,
    "sign": 0,
    "constant": 0,
    "stale": 0,
}
"""Faults that have one cause in several features if their sizes are this close. The last three have no size."""


class _Rank(IntEnum):
    """The order in which alarms get to explain the others."""

    UNKNOWN_VALUES = auto()
    WHOLE_RECORDS = auto()
    GROSS = auto()
    GROSS_CONSTANT = auto()  # In another unit, all values fall into one bucket.
    SPECIFIC = auto()
    VAGUE = auto()


@dataclass
class Cause:
    alarm: Alarm
    effects: list[Alarm] = field(default_factory=list)

    @property
    def alarms(self) -> list[Alarm]:
        return [self.alarm, *self.effects]

    @property
    def features(self) -> list[str]:
        return list(dict.fromkeys(name for alarm in self.alarms for name in alarm.features if name))

    @property
    def is_gross(self) -> bool:
        return any(alarm.is_gross for alarm in self.alarms)

    @property
    def message(self) -> str:
        first = self.alarm
        alike = [] if first.fault in _VAGUE else [alarm.feature for alarm in self.effects if alarm.fault == first.fault]
        same = list(dict.fromkeys(name for name in alike if name and name not in first.features))
        others = [name for name in self.features if name not in first.features and name not in same]
        message = first.message
        if same:
            message += f" The same goes for {listed(same)}."
        if others:
            message += f" Also changed: {listed(others)}."
        if not first.place:
            return message
        if places := dict.fromkeys(alarm.place.strip() for alarm in self.effects if alarm.place != first.place):
            message += f" Likewise {listed(places)}."
        place = first.place.strip()
        return f"{place[0].upper()}{place[1:]}: {message}"


def with_routine_effects(alarms: list[Alarm]) -> list[Alarm]:
    """Where a feature is in a state that has become routine, what follows from that is routine too."""
    states = [alarm for alarm in alarms if alarm.fault in _STATES and alarm.is_familiar]

    def follows(alarm: Alarm, state: Alarm) -> bool:
        if alarm.place != state.place:
            return False
        if alarm.feature == state.feature:
            return alarm.fault in _EFFECTS_OF_A_STATE
        return _has_lost_records(state) and alarm.fault in _EFFECTS_OF_OTHER_RECORDS

    return [
        replace(alarm, is_routine=True) if any(follows(alarm, state) for state in states) else alarm for alarm in alarms
    ]


def causes(alarms: list[Alarm], strength: Strength) -> list[Cause]:
    """The alarms come with the most specific first."""
    vaguely_moved = {alarm.feature for alarm in alarms if alarm.fault in _VAGUE and not alarm.place}
    many_moved = len(vaguely_moved) >= Causes.MANY_FEATURES
    with_gross_fault = {alarm.feature for alarm in alarms if alarm.is_gross and alarm.feature}
    known: list[Cause] = []
    for alarm in sorted(alarms, key=lambda alarm: (bool(alarm.place), _rank(alarm, alarm.feature in with_gross_fault))):
        cause = next((cause for cause in known if _explains(cause, alarm, strength, many_moved)), None)
        if cause:
            cause.effects.append(alarm)
        else:
            known.append(Cause(alarm))
    return known


def _rank(alarm: Alarm, has_gross_fault: bool) -> _Rank:
    if alarm.fault == "unknown":
        return _Rank.UNKNOWN_VALUES
    if alarm.fault in ("copies", "repeat", "swap") or (_has_lost_records(alarm) and not has_gross_fault):
        return _Rank.WHOLE_RECORDS
    if alarm.is_gross:
        return _Rank.GROSS_CONSTANT if alarm.fault == "constant" else _Rank.GROSS
    return _Rank.VAGUE if alarm.fault in _VAGUE else _Rank.SPECIFIC


def _has_lost_records(alarm: Alarm) -> bool:
    return alarm.fault == "vanished" and alarm.size >= Causes.LOST_RECORDS


def _explains(cause: Cause, alarm: Alarm, strength: Strength, many_moved: bool) -> bool:
    first = cause.alarm
    is_same_fault = alarm.fault == first.fault
    if first.fault == "unknown" and alarm.fault == "copies":  # Unknown values all get one id.
        return not alarm.is_gross
    if alarm.check in ("leakage", "duplicates") or first.check == "leakage":
        return is_same_fault
    if first.fault == "repeat":
        return alarm.fault in ("stale", "volume") or not alarm.is_gross
    if alarm.fault == "volume":
        return first.fault == "copies" or _has_lost_records(first)

    features = cause.features
    is_no_worse = first.is_gross or not alarm.is_gross
    if alarm.feature in features and is_no_worse and "labels" not in (alarm.fault, first.fault):
        return True
    if is_same_fault and alarm.fault in _SAME_SIZE and abs(alarm.size - first.size) <= _SAME_SIZE[alarm.fault]:
        return True
    lacks_several = first.fault == "missing" and len(features) > 1
    if lacks_several and is_same_fault and first.is_gross and 0 < alarm.size < first.size:
        return True  # Records that lack several features often lack more.

    is_related = any(strength(name, alarm.feature or "") >= Causes.STRONG_RELATION for name in features)
    if alarm.is_gross:
        follows_from_unit = first.fault == "scale" and alarm.fault == "constant"
        return first.is_gross and is_related and (is_same_fault or follows_from_unit)
    has_other_records = first.fault in _CHANGE_THE_RECORDS or lacks_several
    return alarm.fault in _VAGUE and (is_related or has_other_records or (many_moved and first.fault in _VAGUE))
