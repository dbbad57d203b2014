"""One finding for each cause, however many features and metrics it has moved."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tfr_ops.gate.learned.alarms import Alarm
from tfr_ops.wording import listed

_OF_WHOLE_RECORDS = "copies", "repeat", "volume"
_VAGUE = "shift", "share", "length", "stuck", "relation", "vanished", "stale", "bounds", "counter"
"""Faults that often only follow from another."""
_ALIKE_WITHIN = {"missing": 0.12, "sentinel": 0.12, "nan": 0.12, "scale": 0.35, "sign": 1, "constant": 1, "stale": 1}
_STRONG_RELATION = 0.5
_MANY = 4


@dataclass
class Cause:
    alarm: Alarm
    effects: list[Alarm] = field(default_factory=list)

    @property
    def features(self) -> list[str]:
        names = (name for alarm in (self.alarm, *self.effects) for name in (alarm.feature, *alarm.others))
        return list(dict.fromkeys(filter(None, names)))

    @property
    def is_gross(self) -> bool:
        return any(alarm.is_gross for alarm in (self.alarm, *self.effects))

    @property
    def message(self) -> str:
        first, named = self.alarm, {self.alarm.feature, *self.alarm.others}
        alike = [
            alarm for alarm in self.effects if alarm.fault == first.fault not in _VAGUE and alarm.feature not in named
        ]
        same = list(dict.fromkeys(alarm.feature for alarm in alike if alarm.feature))
        others = [name for name in self.features if name not in named and name not in same]
        places = list(
            dict.fromkeys(alarm.place.strip() for alarm in self.effects if first.place and alarm.place != first.place)
        )
        opening = f"{first.place.strip().capitalize()[:5]}{first.place.strip()[5:]}: " if first.place else ""
        return (
            f"{opening}{first.message}"
            + f" The same goes for {listed(same)}." * bool(same)
            + f" Also changed: {listed(others)}." * bool(others)
            + f" Likewise {listed(places)}." * bool(places)
        )


def causes(alarms: list[Alarm], strength: Callable[[str, str], float]) -> list[Cause]:
    """The alarms come with the most specific first. `strength` says how closely two features usually go together."""
    vague = {alarm.feature for alarm in alarms if alarm.fault in _VAGUE and not alarm.place}
    gross = {alarm.feature for alarm in alarms if alarm.is_gross and alarm.feature}
    found: list[Cause] = []
    for alarm in sorted(alarms, key=lambda alarm: (bool(alarm.place), _rank(alarm, alarm.feature in gross))):
        cause = next((cause for cause in found if _explains(cause, alarm, strength, len(vague) >= _MANY)), None)
        if cause:
            cause.effects.append(alarm)
        else:
            found.append(Cause(alarm))
    return found


def _rank(alarm: Alarm, has_gross_fault: bool) -> float:
    if alarm.fault == "unknown":
        return -1
    if alarm.fault in ("copies", "repeat", "swap") or (_has_lost_records(alarm) and not has_gross_fault):
        return 0
    if alarm.is_gross:  # In another unit, all values fall into one bucket.
        return 1.5 if alarm.fault == "constant" else 1
    return 3 if alarm.fault in _VAGUE else 2


def _has_lost_records(alarm: Alarm) -> bool:
    return alarm.fault == "vanished" and alarm.size >= 0.15


def _explains(cause: Cause, alarm: Alarm, strength: Callable[[str, str], float], many_moved: bool) -> bool:
    first, features = cause.alarm, cause.features
    if first.fault == "unknown" and alarm.fault == "copies":  # Unknown values all get one id.
        return not alarm.is_gross
    if alarm.check in ("leakage", "duplicates") or first.check == "leakage":
        return alarm.fault == first.fault
    if first.fault == "repeat":
        return alarm.fault in ("stale", "volume") or not alarm.is_gross
    if alarm.fault == "volume":
        return first.fault == "copies" or _has_lost_records(first)
    if alarm.feature in features and (first.is_gross or not alarm.is_gross) and alarm.fault != "labels" != first.fault:
        return True
    is_related = any(strength(name, alarm.feature or "") >= _STRONG_RELATION for name in features)
    if alarm.fault == first.fault and abs(alarm.size - first.size) <= _ALIKE_WITHIN.get(alarm.fault, -1):
        return True
    if alarm.fault == first.fault == "missing" and first.is_gross and len(features) > 1 and 0 < alarm.size < first.size:
        return True  # Records that lack several features often lack more.
    if alarm.is_gross:
        return first.is_gross and is_related and alarm.fault in (first.fault, "constant" * (first.fault == "scale"))
    changes_records = first.fault in (*_OF_WHOLE_RECORDS, "vanished") or (
        first.fault == "missing" and len(features) > 1
    )
    return alarm.fault in _VAGUE and (is_related or changes_records or (many_moved and first.fault in _VAGUE))
