"""Stage 3: apply the transforms, and write shuffled, evenly sized shards for each split."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain
from typing import Any

from tfr_ops.catalog.holds import current_generation, mark_for_deletion
from tfr_ops.errors import StoreError
from tfr_ops.scratch import scratch_folder
from tfr_ops.spill import Spilled
from tfr_ops.stages import convert, exchange
from tfr_ops.stages.builds import find_build, planned_key, record_build
from tfr_ops.stages.context import Context
from tfr_ops.stages.conversion import ConvertedPart
from tfr_ops.stages.fusion import fusion_of
from tfr_ops.stages.job import Job
from tfr_ops.stages.manifest import write_manifest
from tfr_ops.stages.passes import Pass, PendingUnits
from tfr_ops.stages.run_index import RunIndex, all_of
from tfr_ops.stages.transform_units import GROUPS, TransformUnit, fitted_step, merged, run_transform_unit
from tfr_ops.stages.unit_result import Observed, UnitResult
from tfr_ops.storage import NotFound, Store, open_store
from tfr_ops.transforms.join import SPREAD

_AT_ONCE = "at-once"
_MERGE_LEVELS = 3  # Enough for 2 * 64**4 units, which is a petabyte.


Fit = Callable[[Sequence[TransformUnit], int, int], Iterator[PendingUnits]]


def plan(context: Context, job: Job) -> PendingUnits | None:
    if job.unchanged or find_build(context, job):
        return None
    if not (job.is_small and fusion_of(context, job)):
        with _watching_work_files(context, job):
            planner = _Planner(context, job, context.store)
            if sum(part.size for unit in planner.conversion.units for part in unit.parts) > exchange.UNIT_SIZE:
                return next(planner.passes(), None)
    return None if find_build(context, job) else PendingUnits(folder=_AT_ONCE, units=[0])


def run_unit(context: Context, job: Job, folder: str, number: int) -> None:
    with _watching_work_files(context, job):
        if folder != _AT_ONCE:
            _run_planned(context, context.store, folder, number)
        elif not find_build(context, job):
            with _private_scratch(context, job) as scratch:
                for work in _Planner(context, job, scratch).passes():
                    for unit in work.units:
                        _run_planned(context, scratch, work.folder, unit)


def next_summaries(context: Context, job: Job) -> dict[int, Observed]:
    """What the job's records say about the first steps that its constants lack. Its units run in this process."""
    found: dict[int, Observed] = {}
    with _temporary_store() as scratch:
        planner = _Planner(context, job, scratch)

        def observe(inputs: Sequence[TransformUnit], start: int, stop: int) -> Iterator[PendingUnits]:
            found.update((yield from planner.summaries(inputs, start, stop, grow=False)))
            yield PendingUnits(folder="", units=[])

        for work in planner.sorted_runs(observe):
            if found:
                break
            for unit in work.units:
                _run_planned(context, scratch, work.folder, unit)
    return found


def with_fitted(context: Context, constants: str | None, summaries: dict[int, Any]) -> str:
    """Store these constants together with those that the summaries give, and return the path."""
    pipeline = context.recipe.fitted(constants)
    fitted = {pipeline.label(at): fitted_step(pipeline, at).fit(summary) for at, summary in summaries.items()}
    return context.dataset.put_constants(pipeline.constants | fitted)


def is_single_unit(pending: PendingUnits) -> bool:
    """Whether this one unit does the whole stage, as it does for a small partition."""
    return pending.folder == _AT_ONCE


@contextmanager
def _watching_work_files(context: Context, job: Job) -> Iterator[None]:
    """A run that finishes a build clears its work away, perhaps while another reads it. Any other loss is damage."""
    try:
        yield
    except (NotFound, exchange.DamagedWork) as error:
        if not find_build(context, job):
            mark_for_deletion(context.store, job.folder.removeprefix("conversions/"))
            raise StoreError(f"{error} Run again from the first stage, to convert the source anew.") from None


def _private_scratch(context: Context, job: Job) -> AbstractContextManager[Store]:
    """For a unit that does the whole stage. Where convert has left its runs on the store, the work goes on there."""
    return nullcontext(context.store) if fusion_of(context, job) and not job.is_small else _temporary_store()


@contextmanager
def _temporary_store() -> Iterator[Store]:
    with scratch_folder() as folder:
        yield open_store(str(folder))


def _run_planned(context: Context, scratch: Store, folder: str, number: int) -> None:
    Pass(scratch, folder, TransformUnit, UnitResult).run(
        number, lambda unit: run_transform_unit(context, scratch, folder, unit)
    )


class _Planner:
    """Walks through the passes of a build, and yields each that has unfinished units.

    The plan follows from what is stored, so it can be dropped at any yield and walked again on another machine.
    """

    def __init__(self, context: Context, job: Job, scratch: Store) -> None:
        self.context, self.job, self.scratch = context, job, scratch
        self.fusion, self.conversion = fusion_of(context, job), convert.finish(context, job, scratch)
        self.folder = self.fusion.folder if self.fusion else f"{job.folder}/work/{planned_key(context, job)}"
        self.constants = job.constants
        self.counted: list[Pass[TransformUnit, UnitResult]] = []
        self._number = 0
        self._grown: set[int] = set()

    def passes(self) -> Iterator[PendingUnits]:
        runs = yield from self.sorted_runs(self._fit)
        key = self.context.recipe.build_key(self.job.conversion, self.constants)
        build = current_generation(self.context.store, key)
        self.counted.append((yield from self._pass(lambda: self._writes(build, runs), name=build)))
        outcomes = chain(
            self.conversion.sorted, (outcome for finished in self.counted for outcome in finished.results())
        )
        converted_in = self.scratch if self.fusion else self.context.store
        write_manifest(
            self.context, self.job, build, self.constants, self.conversion, converted_in, self.scratch, outcomes
        )
        record_build(self.context, self.job, key)
        # The manifest is there, and any run that misses a work file looks for it.
        self.scratch.delete([info.key for info in self.scratch.list(f"{self.folder}/")])

    def sorted_runs(self, fit: Fit) -> Generator[PendingUnits, None, dict[str, RunIndex]]:
        """Takes the records through all steps. `fit` is called before each stretch between two exchanges."""
        pipeline = self.context.recipe.pipeline
        sort = TransformUnit(action="sort", recipe=pipeline.recipe, partition=self.job.partition)
        end = len(pipeline.steps)
        start, stop = self.fusion.stop if self.fusion else 0, pipeline.next_exchange(0)
        runs = _by_split(self.conversion.sorted)
        if self.fusion is None:
            inputs = _spilled(sort.model_copy(update={"parts": [part]}) for part in self.conversion.parts)
            runs = yield from self._stretch(fit, inputs, start, stop)
        elif start < stop:  # One unit for each part, as above, so that the shards are cut at the same records.
            inputs = _spilled(sort.model_copy(update={"range": all_of(run)}) for run in runs.get(GROUPS, ()))
            runs = yield from self._stretch(fit, inputs, start, stop)
        else:
            runs = yield from self._merged(runs)
        while stop < end:
            inputs = yield from self._ranges(runs.get(GROUPS, RunIndex()), stop)
            start, stop = stop, pipeline.next_exchange(stop + 1)
            runs = yield from self._stretch(fit, inputs, start, stop)
        return runs

    def _stretch(
        self, fit: Fit, inputs: Sequence[TransformUnit], start: int, stop: int
    ) -> Generator[PendingUnits, None, dict[str, RunIndex]]:
        yield from fit(inputs, start, stop)
        update = {"constants": self.constants, "start": start, "stops": [stop]}
        return (yield from self._sort(unit.model_copy(update=update) for unit in inputs))

    def _ranges(self, groups: RunIndex, step: int) -> Generator[PendingUnits, None, Spilled[TransformUnit]]:
        """The units that the grouped step starts. For a join, a range is cut by the size of both sides together."""
        pipeline, side = self.context.recipe.pipeline, RunIndex()
        if is_join := pipeline.label(step) in self.context.sides:
            parts = _units_of(self.conversion.parts_of(pipeline.label(step)))
            runs = yield from self._sort(TransformUnit(action="sort side", start=step, parts=own) for own in parts)
            side = runs.get(GROUPS, side)
        both, units = RunIndex(chain(groups, side)) if side else groups, _spilled(())
        for _, wanted in both.cut([1] * math.ceil(both.size / exchange.UNIT_SIZE)) if groups else ():
            matching = side.within(wanted.low & ~SPREAD, wanted.high) if is_join else None
            own = groups.within(wanted.low, wanted.high) if is_join else wanted
            unit = TransformUnit(action="sort", recipe=pipeline.recipe, range=own, side=matching)
            units.append(self._with_earlier_rows(unit, pipeline.label(step), wanted))
        return units

    def _with_earlier_rows(self, unit: TransformUnit, label: str, wanted: exchange.KeyRange) -> TransformUnit:
        """With the files in which the published build has recorded the keys of this range."""
        if (earlier := self.job.earlier.get(label)) is None:
            return unit
        low, high = wanted.low & ~SPREAD, wanted.high | SPREAD
        paths = [file.path for file in earlier.rows or () if file.low <= high and file.high >= low]
        return unit.model_copy(update={"earlier": paths, "earlier_names": earlier.names})

    def _pass(
        self, units: Callable[[], Iterable[TransformUnit]], name: str = ""
    ) -> Generator[PendingUnits, None, Pass[TransformUnit, UnitResult]]:
        """Returns it finished. Its results are read as a stream, since they grow with the input."""
        self._number += 1
        current = Pass(self.scratch, f"{self.folder}/{name or self._number}", TransformUnit, UnitResult)
        current.plan(units)
        if work := current.pending():
            yield work
        return current

    def _fit(self, inputs: Sequence[TransformUnit], start: int, stop: int) -> Iterator[PendingUnits]:
        while observed := (yield from self.summaries(inputs, start, stop)):
            summaries = {at: seen.summary for at, seen in observed.items()}
            self.constants = with_fitted(self.context, self.constants, summaries)
            self._grown |= summaries.keys()

    def summaries(
        self, inputs: Sequence[TransformUnit], start: int, stop: int, *, grow: bool = True
    ) -> Generator[PendingUnits, None, dict[int, Observed]]:
        """Of the next steps to fit. Steps that do not depend on one another's constants are observed in one pass."""
        pipeline = self.context.recipe.fitted(self.constants)
        due = [
            at
            for at in range(start, stop)
            if pipeline.unfitted(at) or (grow and pipeline.growing(at) and at not in self._grown)
        ]
        ready = [at for at in due if not set(pipeline.needed_for(at, start)) & set(due)]
        if not (ready and inputs):
            return {}
        update = {"action": "fit", "constants": self.constants, "start": start, "stops": ready}
        fits = yield from self._pass(lambda: (unit.model_copy(update=update) for unit in inputs))
        return {
            at: merged(fitted_step(pipeline, at), (outcome.observed[place] for outcome in fits.results()))
            for place, at in enumerate(ready)
        }

    def _sort(self, units: Iterable[TransformUnit]) -> Generator[PendingUnits, None, dict[str, RunIndex]]:
        self.counted.append((yield from self._pass(lambda: units)))
        return (yield from self._merged(_by_split(self.counted[-1].results())))

    def _merged(self, runs: dict[str, RunIndex]) -> Generator[PendingUnits, None, dict[str, RunIndex]]:
        for _ in range(_MERGE_LEVELS):
            crowded = {split: split_runs for split, split_runs in runs.items() if split_runs.is_crowded()}
            if not crowded:
                break
            merges = (
                TransformUnit(action="merge", split=split, range=wanted)
                for split, split_runs in crowded.items()
                for wanted in split_runs.merges()
            )
            runs |= _by_split((yield from self._pass(lambda: merges)).results())  # noqa: B023
        return runs

    def _writes(self, build: str, runs: dict[str, RunIndex]) -> Iterator[TransformUnit]:
        """Small shards share a unit, which cuts them evenly."""
        target = self.context.spec.shards.target_size
        write = TransformUnit(action="write", build=build, constants=self.constants)
        for split, split_runs in sorted(runs.items()):
            count = math.ceil(split_runs.size / target)
            units = math.ceil(count / max(1, exchange.UNIT_SIZE // target))
            numbers = [range(count * unit // units, count * (unit + 1) // units) for unit in range(units)]
            for unit, wanted in split_runs.cut([len(unit_numbers) for unit_numbers in numbers]):
                yield write.model_copy(update={"range": wanted, "split": split, "shards": list(numbers[unit])})


def _by_split(outcomes: Iterable[UnitResult]) -> dict[str, RunIndex]:
    runs: dict[str, RunIndex] = {}
    for outcome in outcomes:
        for split, run in outcome.runs.items():
            runs.setdefault(split, RunIndex()).append(run)
    return runs


def _spilled(units: Iterable[TransformUnit]) -> Spilled[TransformUnit]:
    return Spilled(units, page_size=8)


def _units_of(parts: Iterable[ConvertedPart]) -> Iterator[list[ConvertedPart]]:
    group: list[ConvertedPart] = []
    for part in parts:
        if group and sum(held.size for held in group) + part.size > exchange.UNIT_SIZE:
            yield group
            group = []
        group.append(part)
    if group:
        yield group
