"""Fitting constants on many partitions, before the first of them is published: in a first run, and in a rebuild."""

import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from tfr_ops.catalog import Catalog
from tfr_ops.catalog.commit import incompatibilities
from tfr_ops.catalog.documents import FirstConstants
from tfr_ops.catalog.holds import Lease, release, take_lease
from tfr_ops.catalog.trails import Trail, Trails
from tfr_ops.engine.context import Context
from tfr_ops.engine.job import Job
from tfr_ops.engine.reaches import Surroundings
from tfr_ops.engine.schedule import with_fitted
from tfr_ops.errors import DataError
from tfr_ops.operations.run.ahead import in_turn
from tfr_ops.operations.run.preparations import Preparation, building, converting, summarising
from tfr_ops.operations.run.runner import Runner
from tfr_ops.operations.run.summaries import Scales, Summaries, merge_summaries, stored_summaries, summarise
from tfr_ops.operations.run.tasks import RunState
from tfr_ops.plan.keys import fit_key
from tfr_ops.readers.listing.files import PartitionNameError
from tfr_ops.spill import Spilled
from tfr_ops.stages import publish, transform
from tfr_ops.stages.ingest.constants import known_constants
from tfr_ops.timeline import oldest_first

_MAX_REHEARSALS = 3
"""Other constants can change a verdict, as when a value leaves the vocabulary."""


@contextmanager
def constants_of_first_run(runner: Runner, partitions: Sequence[str | None]) -> Iterator[FirstConstants | None]:
    """The constants that the partitions are to be run with. None where the dataset has some, or needs none."""
    context = runner.context
    fits_on_several = len(partitions) > 1 and context.plan.has_constants_to_freeze
    if not (fits_on_several and _starts_afresh(context, partitions)):
        yield None
        return
    with Fitting(runner, context.dataset.latest_number()) as fitting:
        yield fitting.on_those_that_pass(partitions, optional=partitions)


def _starts_afresh(context: Context, partitions: Sequence[str | None]) -> bool:
    """Whether nothing is published, or only the first of these, which a changed spec is about to replace."""
    latest = context.dataset.latest()
    if latest is None:
        return True
    with suppress(PartitionNameError):
        first = context.source.partition_name(partitions[0])
        has_only_the_first = len(latest.partitions) == 1 and first in latest.partitions
        if has_only_the_first or not latest.partitions:
            return bool(incompatibilities(latest, context.contract(), first))
    return False


class Fitting:
    """Fits the constants on several partitions, and rehearses their runs to learn which of them the gate blocks.

    While it is open, `gc` leaves the constants alone, although nothing names them yet.
    """

    def __init__(self, runner: Runner, base: int, rebuild: RunState | None = None) -> None:
        """`base` is the version whose grown ids stay."""
        self.runner = runner
        self.context = runner.context
        self.base = base
        self._state = rebuild or RunState()
        self.newest = self.context.spec.newest_to_fit_on(refit=self._state.refit)
        self._scales = Scales()
        self._names: dict[str | None, str] = {}
        """Each partition's name, by the way in which the caller has spelt it."""
        self._conversions: dict[str | None, str] = {}
        self._rehearsal = self._new_draft()

    def __enter__(self) -> "Fitting":
        self._lease = take_lease(self.context.store, Lease(conversion="", base=self.base))
        return self

    def __exit__(self, *_: object) -> None:
        release(self.context.store, self._lease)

    def prepare(self, partitions: Sequence[str | None]) -> None:
        """Convert the partitions, and summarise them if all are fitted on, so that many tasks can share that work."""
        summarises = self.newest is None and not self.context.plan.trail_steps
        for partition in self._in_turn(partitions, FirstConstants(), summarising if summarises else converting):
            with self._job(partition, FirstConstants()) as job:
                self.runner.run_stage(job, "convert")
                if summarises:
                    self._summaries_of(job)

    def on_those_that_pass(self, partitions: Sequence[str | None], optional: Collection[str | None]) -> FirstConstants:
        """The constants of these partitions, without the `optional` ones that the gate blocks.

        A faulty day would spoil the constants. So would a partition whose values are wild: it is judged under the
        constants of the others, and is left out too if it is blocked.
        """
        fitted_on = list(partitions)
        constants = self._fit(fitted_on)
        wild_names = self._scales.wild_partitions()
        wild = [name for name in partitions if self._names.get(name) in wild_names]
        if wild and len(wild) < len(partitions):
            fitted_on = [name for name in partitions if name not in wild]
            constants = self._fit(fitted_on)
        doubtful = {*optional, *wild}
        if not doubtful:
            return constants
        for _ in range(_MAX_REHEARSALS):
            passed = self._rehearse(partitions, constants)
            kept = [name for name in partitions if name in passed or name not in doubtful]
            if not kept or kept == fitted_on:
                break
            fitted_on = kept
            constants = self._fit(kept)
        return constants

    def _with_inputs(self, constants: FirstConstants, partitions: Sequence[str | None]) -> FirstConstants:
        """They stay unknown where the newest partitions have sufficed, and the others were never listed."""
        if constants.fitted_on is None or not all(name in self._conversions for name in partitions):
            return constants
        if self._state.appended and self._state.appended.keeps_older_fit:
            return constants
        inputs = fit_key([self._conversions[name] for name in partitions], self.newest)
        return constants.model_copy(update={"fitted_on": constants.fitted_on.model_copy(update={"inputs": inputs})})

    def _fit(self, partitions: Sequence[str | None]) -> FirstConstants:
        """The constants of these partitions. A lone partition is left to fit its own, as it is transformed.

        A step may need the constants of an earlier one, so each round fits the first steps that have none yet.
        """
        constants = known_constants(self.context, self.base, self._state.appended)
        if len(partitions) <= 1:
            return constants
        while (plan := self.context.fitted(constants.path)).unfitted_steps:
            merged, fitted_on = merge_summaries(plan, self._newest_first(partitions, constants), self.newest)
            if not merged:
                break
            if constants.fitted_on and constants.fitted_on.partition is not None:
                fitted_on = constants.fitted_on  # An earlier step rests on one partition, and that stays on record.
            path = with_fitted(self.context, constants.path, merged)
            constants = FirstConstants(path=path, fitted_on=fitted_on)
        return self._with_inputs(constants, partitions)

    def _newest_first(self, partitions: Sequence[str | None], constants: FirstConstants) -> Iterable[Summaries]:
        """Where a step looks back, they have to be made in the other order, and all of them."""
        ordered = oldest_first(partitions)
        if self.context.plan.trail_steps:
            return reversed(Spilled(self._summaries(ordered, constants), page_size=1))
        return self._summaries(ordered[::-1], constants)

    def _summaries(self, partitions: Sequence[str | None], constants: FirstConstants) -> Iterator[Summaries]:
        """The summaries of each partition that can be read. The others are skipped, and their own runs say why."""
        trails: dict[str, dict[str, Trail]] = {}
        preparation = converting if self.context.plan.trail_steps else summarising
        for partition in self._in_turn(partitions, constants, preparation):
            summaries = None
            with suppress(PartitionNameError, DataError), self._job(partition, constants) as job:
                past = Surroundings(self.context, Trails(trails), {}).key(job.partition)
                summaries = self._summaries_of(job.model_copy(update={"past": past, "earlier_trails": trails}))
            if summaries:
                trails |= {summaries.partition: summaries.trails} if summaries.trails else {}
                self._names[partition] = summaries.partition
                self._scales.add(self.context.fitted(constants.path), summaries)
                yield summaries

    def _summaries_of(self, job: Job) -> Summaries:
        if stored := stored_summaries(self.context, job):
            return stored
        self.runner.run_stage(job, "convert")
        while pending := transform.next_summary_pass(self.context, job):
            self.runner.run_units(job, "transform", pending.folder, pending.units)
        return self.runner.workers.call(partial(summarise, self.context, job))

    def _rehearse(self, partitions: Sequence[str | None], constants: FirstConstants) -> set[str | None]:
        """The partitions that pass, in a draft that is thrown away. The real run finds their work again."""
        passed = set()
        store = self.context.store
        for partition in self._in_turn(partitions, constants, building):
            with suppress(PartitionNameError, DataError), self._job(partition, constants) as job:
                if publish.rehearse(self.context, job, self.runner.judge(job)):
                    passed.add(partition)
        store.delete_under(f"rebuilds/{self._rehearsal}/")
        self._rehearsal = self._new_draft()
        return passed

    def _new_draft(self) -> str:
        return f"{self.base}-{Catalog.REHEARSAL}-{uuid.uuid4().hex}"

    def _in_turn(
        self, partitions: Sequence[str | None], constants: FirstConstants, preparation: Preparation
    ) -> Iterator[str | None]:
        def ingest(partition: str | None) -> Job:
            appended = self._state.appended_for(partition)
            job = self.runner.ingest(partition, rebuild=self._rehearsal, constants=constants, appended=appended)
            return job.model_copy(update={"keeps_parts": True})

        return in_turn(self.runner, partitions, ingest, preparation)

    @contextmanager
    def _job(self, partition: str | None, constants: FirstConstants) -> Iterator[Job]:
        appended = self._state.appended_for(partition)
        with self.runner.leased_job(partition, rebuild=self._rehearsal, constants=constants, appended=appended) as job:
            self._conversions[partition] = job.conversion
            yield job.model_copy(update={"keeps_parts": True})
