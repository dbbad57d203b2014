"""A plan's passes over the converted records of one job: fit, sort, exchange, and write the shards."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import cached_property, partial, reduce
from itertools import chain, pairwise, starmap
from typing import Any, TypeVar

from tfr_ops.catalog.documents import PlaceFile
from tfr_ops.catalog.trails import Period, Reaches, Trail
from tfr_ops.engine import exchange
from tfr_ops.engine.builds import earlier_build
from tfr_ops.engine.context import Context
from tfr_ops.engine.conversion import Conversion, ConvertedPart, Workspace, fused_steps, work_folder
from tfr_ops.engine.exchange import GROUPS, KeyRange
from tfr_ops.engine.job import Job
from tfr_ops.engine.passes import Pass, PendingUnits
from tfr_ops.engine.reaches import Surroundings
from tfr_ops.engine.run_index import RunIndex, all_of
from tfr_ops.engine.unit_result import Observed, UnitResult, merged
from tfr_ops.engine.units import TransformUnit, run_transform_unit
from tfr_ops.plan.passes import Stretch
from tfr_ops.spill import Spilled
from tfr_ops.transforms.base import Grouped
from tfr_ops.transforms.batches import SPREAD

T = TypeVar("T")
Walk = Generator[PendingUnits, None, T]
"""Yields each pass that has unfinished units, and returns its result once they have all run.

It follows from what is stored, so it can be dropped at any yield and walked again on another machine.
"""
Runs = dict[str, RunIndex]
"""By split, or under GROUPS."""

_MERGE_LEVELS = 3  # Enough for 2 * 64**4 units, which is a petabyte.


class Schedule:
    def __init__(
        self, context: Context, job: Job, workspace: Workspace, conversion: Conversion, folder: str | None = None
    ) -> None:
        """`folder` is that of its work files, if they are not those of the job's build."""
        self.context = context
        self.job = job
        self.workspace = workspace
        self.conversion = conversion
        self.folder = folder or work_folder(context, job)
        self.constants = job.constants
        """With those that the walk has fitted so far."""
        self.times: dict[str, Period] = {}
        self.reaches: Reaches = {}
        self.trails: dict[str, Trail] = {}
        """All three by the label of a step that looks back. The trails lie among the work files."""
        self._fused_steps = fused_steps(context, job)
        self._counted: list[Pass[TransformUnit, UnitResult]] = []
        self._passes = 0
        self._grown: set[int] = set()

    @cached_property
    def surroundings(self) -> Surroundings:
        return Surroundings.of(self.context, self.job)

    def sorted_runs(self) -> Walk[Runs]:
        """Takes the records through all steps."""
        runs, stretches = yield from self._after_convert()
        for stretch in stretches:
            inputs = yield from self._inputs(stretch, runs)
            while observed := (yield from self._observe(inputs, stretch, grow=True)):
                summaries = {place: seen.summary for place, seen in observed.items()}
                self.constants = with_fitted(self.context, self.constants, summaries)
                self._grown |= summaries.keys()
            runs = yield from self._apply(inputs, stretch)
        return runs

    def next_summaries(self) -> Walk[dict[int, Observed]]:
        """Takes the records as far as the first steps that lack constants, and gives what those see of them."""
        runs, stretches = yield from self._after_convert()
        for stretch in stretches:
            inputs = yield from self._inputs(stretch, runs)
            if observed := (yield from self._observe(inputs, stretch, grow=False)):
                return observed
            runs = yield from self._apply(inputs, stretch)
        return {}

    def write_shards(self, build: str, runs: Runs) -> Walk[None]:
        self._counted.append((yield from self._pass(lambda: self._writes(build, runs), build=build)))

    def keep_trails(self, folder: str) -> dict[str, Trail]:
        """Copy those that the walk has written to this folder of the dataset."""
        scratch = self.workspace.scratch
        return {label: trail.copied(scratch, self.context.store, folder) for label, trail in self.trails.items()}

    def results(self) -> Iterator[UnitResult]:
        """The results of all units that have transformed or written records, in which each record counts once."""
        return chain(self.conversion.sorted, chain.from_iterable(finished.results() for finished in self._counted))

    def _after_convert(self) -> Walk[tuple[Runs, list[Stretch]]]:
        """The runs that convert has left, and the stretches that are still to be applied."""
        passes = self.context.plan.passes
        first, *later = passes.stretches
        runs = _by_split(self.conversion.sorted)
        if self.job.appended:
            return (yield from self._merged(runs)), passes.stretches_from(self.job.appended.start)
        if self._fused_steps == first.stop:
            return (yield from self._merged(runs)), later
        return runs, [first._replace(start=self._fused_steps or 0), *later]

    def _inputs(self, stretch: Stretch, runs: Runs) -> Walk[Sequence[TransformUnit]]:
        """A unit for each share of the records that the stretch begins with."""
        unit = TransformUnit(
            action="sort",
            plan=self.context.plan.key,
            partition=self.job.partition,
            start=stretch.start,
            appended=self.job.appended,
        )
        groups = runs.get(GROUPS, RunIndex())
        shares: Iterable[dict[str, Any]]
        if stretch.is_grouped:
            shares = yield from self._ranges(groups, stretch.start)
        elif self.job.appended:
            shares = _by_part(groups, earlier_build(self.context, self.job.appended, self.job.partition).places or [])
        elif self._fused_steps is None:
            shares = ({"parts": [part]} for part in self.conversion.parts)
        else:  # One unit for each part, as above, so that the shards are cut at the same records.
            shares = ({"range": all_of(run)} for run in groups)
        return Spilled((unit.model_copy(update=share) for share in shares), page_size=8)

    def _ranges(self, groups: RunIndex, place: int) -> Walk[Iterable[dict[str, Any]]]:
        """For a join, a range is cut by the size of both sides together."""
        plan = self.context.plan
        if groups and place in plan.trail_steps:
            return (yield from self._ranges_with_trails(groups, place))
        if (join := plan.joins.get(place)) is None:
            added = groups.size * (plan.passes.groupers[place].growth - 1)
            return ({"range": keys} for keys in _unit_ranges(groups, added))
        if place in plan.as_of_joins:
            self._look_back(join)
        side_units = _units_of(self.conversion.parts_of(join.label))
        runs = yield from self._sort(
            TransformUnit(action="sort side", start=place, parts=parts) for parts in side_units
        )
        side = runs.get(GROUPS, RunIndex())
        ranges = _unit_ranges(RunIndex(chain(groups, side))) if groups else ()
        return (
            {"range": groups.within(keys.low, keys.high), "side": side.within(keys.low & ~SPREAD, keys.high)}
            | self._earlier_rows(join.label, keys)
            for keys in ranges
        )

    def _look_back(self, step: Grouped) -> Period | None:
        """Note what the step reaches, and return that period. None if no record has a time to look back from."""
        periods = [result.times[step.label] for result in self.results() if step.label in result.times]
        if step.time and not periods:
            return None
        self.times[step.label] = reduce(Period.joined, periods or [Period()])
        self.reaches[step.label] = self.surroundings.reach(self.job.partition, step, self.times[step.label])
        return self.reaches[step.label].period

    def _ranges_with_trails(self, groups: RunIndex, place: int) -> Walk[Iterable[dict[str, Any]]]:
        """A step that holds its keys' trails has ranges that are cut by the size of those too."""
        step = self.context.plan.trail_steps[place]
        if (period := self._look_back(step)) is None:
            return ({"range": keys, "trails": []} for keys in _unit_ranges(groups))
        trail = self.trails[step.label] = yield from self._write_trail(groups, place)
        earlier = self.surroundings.past.of(step.label).seen_from(self.job.partition, period).values()
        held = sum(other.size for other in earlier) if step.reads_own_trail else 0

        def shares() -> Iterator[dict[str, Any]]:
            opened = self.context.store.fetch_few(lambda other: other.open(self.context.store), earlier)
            own = trail.open(self.workspace.scratch)
            for keys in _unit_ranges(groups, held):
                hashes = keys.low & ~SPREAD, keys.high - 1
                slices = [where for other in opened for where in other.slices(*hashes)]
                yield {
                    "range": keys,
                    "trails": slices,
                    "own_trail": own.slices(*hashes) if step.reads_own_trail else [],
                }

        return shares()

    def _write_trail(self, groups: RunIndex, place: int) -> Walk[Trail]:
        def units() -> Iterator[TransformUnit]:
            edges = sorted({0, *(keys.low & ~SPREAD for keys in _unit_ranges(groups)), 2**64})
            for keys in starmap(groups.within, pairwise(edges)):
                yield TransformUnit(action="trail", start=place, constants=self.constants, range=keys)

        finished = yield from self._pass(units)
        results = list(finished.results())
        files = [result.trail for result in results if result.trail]
        size = sum(result.trail_size for result in results)
        times = self.times[self.context.plan.steps[place].label]
        return Trail.write(self.workspace.scratch, finished.folder, files, size, times)

    def _earlier_rows(self, label: str, keys: KeyRange) -> dict[str, Any]:
        """The files in which the published build has recorded the keys of this range."""
        if (earlier := self.job.earlier.get(label)) is None:
            return {}
        low = keys.low & ~SPREAD
        high = keys.high | SPREAD
        paths = [file.path for file in earlier.rows or () if file.low <= high and file.high >= low]
        return {"earlier": paths, "earlier_names": earlier.names}

    def _observe(self, inputs: Sequence[TransformUnit], stretch: Stretch, *, grow: bool) -> Walk[dict[int, Observed]]:
        """For the next steps to fit. Those that do not depend on one another's constants are observed in one pass."""
        plan = self.context.fitted(self.constants)
        due = [place for place in plan.passes.to_fit(stretch, grow=grow) if place not in self._grown]
        ready = [place for place in due if set(due).isdisjoint(plan.passes.needed_to_fit(place, stretch.start))]
        if not (ready and inputs):
            return {}
        update = {"action": "fit", "constants": self.constants, "stops": ready}
        fits = yield from self._pass(lambda: (unit.model_copy(update=update) for unit in inputs))
        return {
            place: merged(plan.fitted_steps[place], (result.observed[number] for result in fits.results()))
            for number, place in enumerate(ready)
        }

    def _apply(self, inputs: Sequence[TransformUnit], stretch: Stretch) -> Walk[Runs]:
        update = {"constants": self.constants, "stops": [stretch.stop]}
        return (yield from self._sort(unit.model_copy(update=update) for unit in inputs))

    def _sort(self, units: Iterable[TransformUnit]) -> Walk[Runs]:
        finished = yield from self._pass(lambda: units)
        self._counted.append(finished)
        return (yield from self._merged(_by_split(finished.results())))

    def _merged(self, runs: Runs) -> Walk[Runs]:
        for _ in range(_MERGE_LEVELS):
            crowded = {split: split_runs for split, split_runs in runs.items() if split_runs.is_crowded()}
            if not crowded:
                break
            finished = yield from self._pass(partial(_merges, crowded))
            runs |= _by_split(finished.results())
        return runs

    def _writes(self, build: str, runs: Runs) -> Iterator[TransformUnit]:
        """Small shards share a unit, which cuts them evenly."""
        target = self.context.spec.shards.target_size
        write = TransformUnit(action="write", constants=self.constants, build=build)
        for split, split_runs in sorted(runs.items()):
            count = math.ceil(split_runs.size / target)
            units = math.ceil(count / max(1, exchange.UNIT_SIZE // target))
            numbers = [range(count * unit // units, count * (unit + 1) // units) for unit in range(units)]
            for unit, keys in split_runs.cut([len(unit_numbers) for unit_numbers in numbers]):
                yield write.model_copy(update={"range": keys, "split": split, "shards": list(numbers[unit])})

    def _pass(
        self, units: Callable[[], Iterable[TransformUnit]], build: str = ""
    ) -> Walk[Pass[TransformUnit, UnitResult]]:
        """Returns it finished. `build` is the one whose shards it writes, if any."""
        self._passes += 1
        current = Pass(self.workspace.scratch, f"{self.folder}/{build or self._passes}", TransformUnit, UnitResult)
        current.plan(units)
        if pending := current.pending():
            yield pending.model_copy(update={"writes_shards": bool(build)})
        return current


def run_scheduled_unit(context: Context, workspace: Workspace, folder: str, number: int) -> None:
    units = Pass(workspace.scratch, folder, TransformUnit, UnitResult)
    units.run(number, partial(run_transform_unit, context, workspace, folder))


def walk_here(context: Context, workspace: Workspace, walk: Walk[T]) -> T:
    """Run all its units in this process."""
    while True:
        try:
            pending = next(walk)
        except StopIteration as end:
            return end.value
        for number in pending.units:
            run_scheduled_unit(context, workspace, pending.folder, number)


def with_fitted(context: Context, constants: str | None, summaries: dict[int, Any]) -> str:
    """Store these constants together with those that the summaries give, and return the path."""
    plan = context.fitted(constants)
    fitted = {plan.steps[place].label: plan.fitted_steps[place].fit(summary) for place, summary in summaries.items()}
    return context.dataset.put_constants(plan.constants | fitted)


def _by_split(results: Iterable[UnitResult]) -> Runs:
    runs: Runs = {}
    for result in results:
        for split, run in result.runs.items():
            runs.setdefault(split, RunIndex()).append(run)
    return runs


def _by_part(runs: RunIndex, places: Sequence[PlaceFile]) -> Iterator[dict[str, Any]]:
    """A share for each part that the source was converted in, so that the shards are cut at the same records."""
    ends = [*(file.first for file in places[1:]), 2**64]
    for file, end in zip(places if runs else (), ends, strict=False):
        keys = runs.within(file.first, end)
        if keys.slices:
            yield {"range": keys, "places": file}


def _unit_ranges(runs: RunIndex, other_bytes: int = 0) -> Iterator[KeyRange]:
    """`other_bytes` are held beside the runs, and are spread over the keys as those are."""
    if runs:
        yield from (keys for _, keys in runs.cut([1] * math.ceil((runs.size + other_bytes) / exchange.UNIT_SIZE)))


def _merges(runs: Runs) -> Iterator[TransformUnit]:
    for split, split_runs in runs.items():
        yield from (TransformUnit(action="merge", split=split, range=keys) for keys in split_runs.merges())


def _units_of(parts: Iterable[ConvertedPart]) -> Iterator[list[ConvertedPart]]:
    group: list[ConvertedPart] = []
    for part in parts:
        if group and sum(held.size for held in group) + part.size > exchange.UNIT_SIZE:
            yield group
            group = []
        group.append(part)
    if group:
        yield group
