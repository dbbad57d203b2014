"""Taking jobs through the stages, with their units on workers."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Protocol, Self

from tfr_ops.catalog.documents import FirstConstants
from tfr_ops.catalog.holds import CommitConflict, release
from tfr_ops.engine.context import Context
from tfr_ops.engine.job import Appended, Job
from tfr_ops.engine.passes import PendingUnits
from tfr_ops.engine.workers import Workers
from tfr_ops.errors import DataError, UsageError
from tfr_ops.operations.run.tasks import StageName
from tfr_ops.report.result import RunResult
from tfr_ops.scratch import sweep
from tfr_ops.stages import convert, ingest, publish, transform, validate
from tfr_ops.stages.validate.early import EarlyAudit

log = logging.getLogger(__name__)

_MAX_REBASES = 100  # Each conflict is another run's commit, and with growing ids a whole backfill may come first.


class Stage(Protocol):
    def next_pass(self, context: Context, job: Job) -> PendingUnits | None: ...

    def run_unit(self, context: Context, job: Job, folder: str, number: int) -> None: ...


STAGES: dict[StageName, Stage] = {"convert": convert, "transform": transform, "validate": validate}


class Runner:
    def __init__(self, context: Context, workers: int | None = None, executor: Executor | None = None) -> None:
        sweep()
        self.context = context
        self.workers = Workers(context, workers, executor)
        self.does_all_stages = True
        """False where other processes go on with the jobs that this one ingests."""
        self.on_progress: Callable[[str, str, int, int], None] = lambda partition, stage, done, total: None
        """Called with how many units of a stage's current pass are done, and how many there are."""
        self.on_result: Callable[[RunResult], None] = lambda result: None
        """Called once for each partition, when it is published, unchanged or blocked."""
        self.on_note: Callable[[str], None] = partial(log.info, "%s")
        """Called with what a rebuild has to say of the way that it takes."""
        self.next_job: Job | None = None
        """A job that was ingested before its turn. It stands in for the next ingest of its partition."""
        self.early_audits: Sequence[EarlyAudit] = ()
        """Those of that job."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.workers.close()

    def ingest(
        self,
        partition: str | None,
        *,
        rebuild: str | None = None,
        run_id: str | None = None,
        force: bool = False,
        constants: FirstConstants | None = None,
        appended: Appended | None = None,
    ) -> Job:
        self.on_progress(partition or "", "ingest", 0, 1)
        return self._take_next_job(partition) or ingest.ingest(
            self.context,
            partition,
            rebuild=rebuild,
            run_id=run_id,
            force=force,
            constants=constants,
            appended=appended,
            on_new_data=self._get_ready,
        )

    def _take_next_job(self, partition: str | None) -> Job | None:
        if self.next_job is None or self.next_job.partition != self.context.source.partition_name(partition):
            return None
        job = ingest.rebase(self.context, self.next_job)
        self.next_job = None
        has_its_work_planned = job.lease is not None
        return job if job.unchanged or has_its_work_planned else None

    def _get_ready(self, job: Job) -> None:
        if self.does_all_stages:
            self.workers.get_ready(job.is_small)

    @contextmanager
    def leased_job(
        self,
        partition: str | None,
        *,
        rebuild: str,
        run_id: str | None = None,
        constants: FirstConstants | None = None,
        appended: Appended | None = None,
    ) -> Iterator[Job]:
        """For a job that no later task knows. Its lease ends with the block, however that ends."""
        job = self.ingest(partition, rebuild=rebuild, run_id=run_id, constants=constants, appended=appended)
        try:
            yield job
        finally:
            if job.lease:
                release(self.context.store, job.lease)

    def run_stage(self, job: Job, stage: StageName) -> None:
        """Run whatever is left of the stage."""
        while pending := STAGES[stage].next_pass(self.context, job):
            self.run_units(job, stage, pending.folder, pending.units)

    def run_units(self, job: Job, stage: StageName, folder: str, units: Sequence[int]) -> None:
        self.on_progress(job.partition, stage, 0, len(units))
        work = partial(STAGES[stage].run_unit, self.context, job, folder)
        if stage == "validate":
            size = len(units) * validate.bytes_per_unit(self.context, job, folder)
            finished = self.workers.run_audits(work, units, size)
        else:
            finished = self.workers.run(work, units)
        for done, _ in enumerate(finished, 1):
            self.on_progress(job.partition, stage, done, len(units))

    def judge(self, job: Job) -> str | None:
        """Run whatever is left of convert, transform and validate. Returns the verdict's key."""
        with suppress(CommitConflict):  # The build was marked for deletion, so it is written again under a new name.
            return self._judge(job)
        return self._judge(job)

    def _judge(self, job: Job) -> str | None:
        self.run_stage(job, "convert")
        self.run_stage(job, "transform")
        if self.early_audits:
            validate.store_early_audits(self.context, job, self.early_audits)
            self.early_audits = ()
        elif not self.workers.is_remote and validate.is_tiny(self.context, job):
            self.on_progress(job.partition, "validate", 0, 1)
            return validate.judge_in_one_go(self.context, job)
        self.run_stage(job, "validate")
        return validate.judge(self.context, job)

    @contextmanager
    def ending_on_error(self, job: Job | None) -> Iterator[None]:
        """Give up the lease after an error that trying again would not fix, so that it does not hold back `gc`."""
        try:
            yield
        except (UsageError, DataError):
            if job:
                publish.end_job(self.context, job)
            raise

    def dry_run(self, partition: str | None, *, force: bool = False) -> RunResult:
        """Everything but the commit and the alerts."""
        job = self.ingest(partition, force=force).model_copy(update={"dry_run": True})
        with self.ending_on_error(job):
            result = publish.end_dry_run(self.context, job, self.judge(job))
        self.on_result(result)
        return result

    def publish(self, job: Job, verdict: str | None) -> RunResult:
        """After a conflict with another commit, the job is transformed and validated again on top of that."""
        for _ in range(_MAX_REBASES):
            self.on_progress(job.partition, "publish", 0, 1)
            try:
                return publish.publish(self.context, job, verdict)
            except CommitConflict:
                job = ingest.rebase(self.context, job)
                verdict = self.judge(job)
        return publish.publish(self.context, job, verdict)
