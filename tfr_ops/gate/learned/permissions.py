"""What the spec lets the learned rules report."""

from dataclasses import dataclass, replace

from tfr_ops.findings import Severity
from tfr_ops.gate.comparison import is_closed
from tfr_ops.gate.inputs import BuildProfile, History
from tfr_ops.gate.learned.alarms import Alarm
from tfr_ops.spec.validation import Validation


@dataclass(frozen=True)
class Permissions:
    validation: Validation
    profile: BuildProfile
    history: History

    def applied_to(self, alarm: Alarm) -> Alarm | None:
        """The alarm with the severity that the spec leaves it, or None if the spec turns it off."""
        levels: set[Severity] = set()
        for feature in (alarm.feature, *alarm.others):
            levels |= self._levels(alarm, feature)
        if alarm.is_gross and "error" in levels:
            return alarm
        if "warning" in levels:
            return replace(alarm, is_gross=False)
        return self.applied_to(alarm.runner_up) if alarm.runner_up else None

    def allows(self, alarm: Alarm) -> bool:
        return self.applied_to(alarm) is not None

    def _levels(self, alarm: Alarm, feature: str | None) -> set[Severity]:
        """A number replaces the learned rule only where it is applied: never to a slice, nor to every domain."""
        if alarm.place or (alarm.check == "domain" and not self._has_schema_domain(feature)):
            return self.validation.levels(alarm.check, feature)
        return self.validation.learned_levels(alarm.check, feature)

    def _has_schema_domain(self, name: str | None) -> bool:
        """Whether TFDV has a list of the feature's categories, by which to apply a fixed limit."""
        if name is None or not self.validation.tfdv or self.profile.features[name].type != "string":
            return False
        usual = self.history.statistics.features.get(name)
        categories = usual.categories() if usual else None
        return categories is not None and is_closed(categories)
