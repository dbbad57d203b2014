"""Whether a rebuild applies appended steps to the published shards, or reads the source.

The shards serve only where the source would give the same records, under the same constants. The conditions for that
are here, and those on the steps themselves in plan/appending.py.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from tfr_ops.catalog import WHOLE, Manifest, Version
from tfr_ops.catalog.holds import is_erased_copy, is_marked_for_deletion
from tfr_ops.catalog.outdated import is_outdated
from tfr_ops.engine.context import Context
from tfr_ops.engine.job import Appended
from tfr_ops.engine.reaches import Surroundings
from tfr_ops.errors import DataError, UsageError
from tfr_ops.operations.run.tasks import RunState
from tfr_ops.plan.appending import AppendedSteps, NeedsSource, without_appended_steps
from tfr_ops.plan.contract import FittedOn
from tfr_ops.plan.keys import fit_key
from tfr_ops.stages.ingest.inputs import pin_inputs
from tfr_ops.storage import NotFound
from tfr_ops.timeline import natural_key, time_of
from tfr_ops.wording import listed_as_ranges


class Way(NamedTuple):
    appended: Appended | None = None
    """None if every partition is read from the source."""
    from_source: tuple[str, ...] = ()
    """The exceptions otherwise."""
    note: str = ""
    """Which way it is and why, in words."""


def choose_way(context: Context, partitions: Sequence[str | None], state: RunState) -> Way:
    """Raises a DataError if a published partition needs its source, and that is gone."""
    version = context.dataset.latest()
    if version is None or not version.partitions:
        return Way()
    names = sorted((name or WHOLE for name in partitions), key=natural_key)
    try:
        if state.force or state.refit:
            raise NeedsSource(f"{'--force' if state.force else '--refit'} asks for that")
        appended, reasons = _Appending(context, version).for_partitions(names)
    except NeedsSource as reason:
        appended = None
        reasons = dict.fromkeys(names, str(reason))
    _require_source(context, names, {name: reasons[name] for name in reasons if name in version.partitions})
    if len(reasons) == len(names):
        return Way(note=f"The source is read, since {reasons[names[0]]}.")
    note = "The appended steps are applied to the published shards."
    if appended and appended.keeps_older_fit:
        note += " The earlier steps keep their constants, since a new fit needs raw data that is gone."
    if reasons:
        note += f" The source is read for {_listed(reasons, names)}, since {_first(reasons)}."
    return Way(appended, tuple(reasons), note)


def _require_source(context: Context, names: Sequence[str], reasons: dict[str, str]) -> None:
    gone = {name: reason for name, reason in reasons.items() if not context.source.listing.delivered(name)}
    if gone:
        fix = "Restore the raw data, or only append steps that the published shards suffice for"
        if WHOLE not in gone:
            fix += ", or take those partitions out with `tfr-ops drop`"
        raise DataError(
            f"Nothing was rebuilt: {context.spec.source.uri} no longer holds {_listed(gone, names)}. "
            f"The source is needed, since {_first(gone)}. {fix}."
        )


def _listed(reasons: dict[str, str], names: Sequence[str]) -> str:
    return listed_as_ranges(reasons.keys(), names) or "the data"


def _first(reasons: dict[str, str]) -> str:
    name, reason = next(iter(reasons.items()))
    return reason if len(set(reasons.values())) == 1 else f"{reason} (for {name}; others have other reasons)"


class _Appending:
    """A spec beside the same one without the steps that the version lacks. Any method may raise NeedsSource."""

    def __init__(self, context: Context, version: Version) -> None:
        self.context = context
        self.version = version
        self.before = _before_appending(context, version)
        self.steps = AppendedSteps(self.before.plan, context.plan)

    def for_partitions(self, names: Sequence[str]) -> tuple[Appended, dict[str, str]]:
        """It also returns why each of those that need their source does."""
        start, keeps_splits = self.steps.start()
        self.steps.require_nothing_lost(start)
        fingerprinted = self.steps.new_fingerprints(self.version.contract)
        reasons = {}
        conversions = []
        for name in names:
            try:
                conversions.append(self._usable_build(name).conversion)
            except NeedsSource as reason:
                reasons[name] = str(reason)
        frozen = self.steps.frozen
        spanning = [*frozen, *self.before.plan.trail_steps.values()]
        if reasons and spanning:
            name, cause = next(iter(reasons.items()))
            raise NeedsSource(f"{spanning[0].label} depends on other partitions, and for {name or 'the data'} {cause}")
        appended = Appended(
            version=self.version.version,
            start=start,
            keeps_splits=keeps_splits,
            fingerprinted=fingerprinted,
            hides_more=self.steps.hides_more,
            fitted_on=self._kept_fit(names, conversions) if frozen else None,
        )
        return appended, reasons

    def _usable_build(self, name: str) -> Manifest:
        before = self.before
        if name not in self.version.partitions:
            raise NeedsSource("it is not published yet")
        build = self._intact_build(name)
        if not all(shard.orders and build.places for shard in build.shards):
            raise NeedsSource("it was built by a release that kept no origins")
        if build.contract.plan.growing != before.plan.growing:
            raise NeedsSource("`grow` has changed")
        if build.has_unknown_classes:
            raise NeedsSource("records were set aside for a class that would now get a number")
        # `erase` mends histories, but brings back no record that another has displaced.
        if self.steps.displaces and is_erased_copy(build.build):
            raise NeedsSource("records were erased that the steps have compared with others")
        inputs = pin_inputs(before, name, if_gone=build)
        is_same = (inputs.unforced or inputs.key) == (build.unforced or build.conversion)
        if not (is_same or inputs.published_as == build.conversion):
            raise NeedsSource("its files, those of a join's side, or the way that they are read have changed")
        if self.context.source_rules.key and (inputs.key != build.conversion or self.steps.hides_more):
            raise NeedsSource("`validation.source` has to see the raw records again")
        surroundings = Surroundings(before, self.version.past, inputs.whole_sides)
        if is_outdated(before.dataset, self.version, name, surroundings.renewed):
            raise NeedsSource("what it looks back on has changed")
        self._require_same_windows(name)
        return build

    def _require_same_windows(self, name: str) -> None:
        """Which partitions the source has may decide where the window of an appended join ends, and if it is closed."""
        for label, side in self.context.sides.items():
            is_new = label not in self.before.sides
            if is_new and side.source.options.partitioned and not self.context.source.listing.delivered(name):
                counts_names = time_of(name) is None and side.step.options.window != (0, 0)
                _, is_complete = side.pin(name)
                if counts_names or not is_complete:
                    raise NeedsSource(f"the side of {label} alone does not show where its window ends")

    def _intact_build(self, name: str) -> Manifest:
        dataset = self.context.dataset
        with suppress(DataError, NotFound):
            if not is_marked_for_deletion(dataset.store, self.version.partitions[name].build):
                return dataset.manifest_of(self.version, name)
        raise NeedsSource("its published build is damaged")

    def _kept_fit(self, names: Sequence[str], conversions: Sequence[str]) -> FittedOn:
        """The frozen constants are kept if a rebuild would fit the same, or cannot fit any since raw data is gone."""
        context = self.context
        contract = self.version.contract
        published = context.dataset.constants(contract.constants)
        if all(step.label in published for step in self.steps.frozen):
            fitted_on = contract.fitted_on or FittedOn()
            inputs = self._same_inputs(fitted_on, names, conversions)
            if inputs or not all(map(context.source.listing.delivered, names)):
                return fitted_on.model_copy(update={"inputs": inputs})
        label = self.steps.frozen[0].label
        raise NeedsSource(f"a rebuild fits {label} anew, and its constants are from other data than today's")

    def _same_inputs(self, fitted_on: FittedOn, names: Sequence[str], conversions: Sequence[str]) -> str | None:
        """What the constants were fitted on, in the keys of the new spec, if a rebuild would fit them on the same."""
        newest = self.context.spec.newest_to_fit_on(refit=False)
        if fitted_on.inputs != fit_key(conversions, newest):
            return None
        renewed = []
        for name in names:
            build = self._intact_build(name)
            inputs = pin_inputs(self.context, name, if_gone=build)
            if (build.erasures or 0) != inputs.erasures:
                return None
            renewed.append(inputs.key)
        return fit_key(renewed, newest)


def _before_appending(context: Context, version: Version) -> Context:
    """The context of the spec without its appended steps, if that has made the version."""
    contract = version.contract
    spec = without_appended_steps(context.spec, context.plan, contract)
    with suppress(UsageError):  # As when the splits name a feature that only an appended step makes.
        before = Context(spec, context.store)
        if before.plan.key == contract.plan.key and before.plan.identity == context.plan.identity:
            return before
    raise NeedsSource("the earlier steps, their code or the splits have changed")
