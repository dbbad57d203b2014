"""A rebuild. A share is some whole partitions, which publish to a draft, and the last task commits them all at once.

convert            each share converts its partitions
transform, pass 1  one share fits the constants, and runs partitions one by one until one has fixed the schema
transform, pass 2  each share takes some of the later partitions through all stages
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager

from tfr_ops.catalog import WHOLE
from tfr_ops.catalog.documents import FirstConstants
from tfr_ops.catalog.holds import key_of
from tfr_ops.engine.builds import find_build
from tfr_ops.engine.job import Job
from tfr_ops.operations.run import drafts
from tfr_ops.operations.run.acceptances import leading_to_new_normals, publish_or_accept_again
from tfr_ops.operations.run.ahead import in_turn
from tfr_ops.operations.run.appending import choose_way
from tfr_ops.operations.run.base import Run
from tfr_ops.operations.run.dependents import due_partitions, in_order_of_runs
from tfr_ops.operations.run.fitting import Fitting
from tfr_ops.operations.run.overtaken import overtaken_drafts, take_over
from tfr_ops.operations.run.preparations import Preparation, building, converting
from tfr_ops.operations.run.tasks import Outcome, Planned, Share, StageName, Started
from tfr_ops.report.result import RunResult
from tfr_ops.spec import digest
from tfr_ops.stages.ingest.inputs import pin_inputs
from tfr_ops.storage import fetch_ahead


class RebuildRun(Run):
    @property
    def draft(self) -> str:
        assert self.state.draft is not None
        return self.state.draft

    def ingest(self, partition: str | None) -> Started:
        way = choose_way(self.context, self._partitions(), self.state)
        if way.note:
            self.runner.on_note(way.note)
        self.state = self.state.model_copy(update={"appended": way.appended, "from_source": way.from_source})
        if self.state.force:  # It gives the inputs new keys, which the draft's key depends on.
            for name in self._partitions():
                pin_inputs(self.context, name or WHOLE, force=True)
        draft = self._usable(drafts.draft_key(self.context, refit=self.state.refit, added=self.state.added))
        if not self.context.catalog(draft).latest_number():
            for earlier in overtaken_drafts(self.context, refit=self.state.refit, added=self.state.added):
                if take_over(self.context, self._usable(earlier), draft):
                    break
        return Started(state=self.state.model_copy(update={"draft": draft}), shares=self._shares(self._partitions()))

    def _usable(self, draft: str) -> str:
        """A draft that cannot go on is passed over for another, whose key follows from its key and the cause."""
        while cause := drafts.is_spoilt(self.context, draft) or self._changed_first_inputs(draft):
            draft = f"{key_of(draft)}-{digest(draft, cause)}"
        return draft

    def plan(self, stage: StageName, number: int, *, is_final: bool) -> Planned:
        """The first partition that passes fixes the schema, so until then they go one by one, in this task."""
        if (stage, number) != ("transform", 1):
            return Planned()
        self._fit()
        waiting = self._partitions()
        while waiting and not self._transform(waiting.pop(0)):
            pass
        if self.context.plan.trail_steps:  # Each partition needs those before it.
            return Planned(shares=[_share(waiting)] if waiting else [])
        # Shares run in any order, and the partitions after a new normal pass only once that is in the draft.
        early = [] if self.state.is_local else leading_to_new_normals(self.context, waiting)
        for partition in early:
            self._transform(partition)
        return Planned(shares=self._shares([partition for partition in waiting if partition not in early]))

    def work(self, stage: StageName, share: Share) -> None:
        if stage == "convert":
            self._convert(share.partitions)
            return
        for partition in self._in_turn(share.partitions, building):
            self._transform(partition)

    def _transform(self, partition: str | None) -> bool:
        """Take the partition into the draft, and return whether it is there now."""
        with self._job(partition) as job:
            result = publish_or_accept_again(self.runner, job, self.runner.judge(job))
        if result.status == "blocked":  # The others have no result until the commit.
            self.runner.on_result(result)
        return self._is_in_draft(job.partition)

    def validate(self) -> Outcome:
        """Each partition was judged as it joined the draft. A published one that is blocked stops the rebuild."""
        is_in_airflow = self.state.run_id is not None
        if is_in_airflow and (blocking := drafts.blocking_partitions(self.context, self.draft)):
            verdicts = (self.context.dataset.verdict(standing.verdict or "") for standing in blocking)
            is_acceptable = all(finding.acceptable for verdict in verdicts for finding in verdict.findings)
            cause = drafts.describe_block(self.context, blocking)
            return Outcome(status="blocked", cause=cause, is_acceptable=is_acceptable)
        drafts.finished_partitions(self.context, self.draft, self.state.added)
        return Outcome(status="passed")

    def judge_again(self) -> None:
        for standing in drafts.blocking_partitions(self.context, self.draft):
            self._transform(standing.partition or None)

    def publish(self, verdict: str | None) -> Outcome:
        # A partition that was accepted into the draft is new to those after it.
        for partition in due_partitions(self.context, self.context.catalog(self.draft)):
            self._transform(partition)
        commit = drafts.commit_rebuild(self.context, self.draft, self.state.added, self.state.run_id)
        dataset = self.context.dataset
        version = commit.version
        for result in fetch_ahead(lambda name: RunResult.of_commit(dataset, commit, name), version.partitions):
            self.runner.on_result(result)
        published = commit.is_new or self.is_own(version.made_by.get("airflow_run"))
        awaits_window = len(version.open_windows) == len(version.partitions)
        return Outcome(
            status="published" if published else "unchanged", version=version.version, awaits_window=awaits_window
        )

    def _changed_first_inputs(self, draft: str) -> str | None:
        """The inputs of the partition that fixed the draft's constants and schema, if they now give other records."""
        catalog = self.context.catalog(draft)
        first = catalog.version(1) if catalog.latest_number() else None
        if first is None or not (first.contract.constants or first.tfdv_schema):
            return None
        name = first.partition or WHOLE
        entry = first.partitions[name]
        with self._job(name or None, draft) as job:
            if job.unchanged:
                stored = catalog.version().partitions[name].stored
            else:
                for stage in ("convert", "transform"):
                    self.runner.run_stage(job, stage)
                manifest = find_build(self.context, job)
                stored = manifest.stored if manifest else None
        return None if stored == entry.stored else job.conversion

    def _fitting(self) -> Fitting:
        return Fitting(self.runner, int(key_of(self.draft)), self.state)

    def _fit(self) -> None:
        """Give the draft its constants, unless an earlier try has."""
        if self.context.plan.has_constants_to_freeze and not self._has_constants():
            partitions = self._partitions()
            required = drafts.partitions_to_rebuild(self.context)
            with self._fitting() as fitting:
                constants = fitting.on_those_that_pass(partitions, optional=set(partitions) - set(required))
                constants.create_or_load(self.context.store, FirstConstants.key(self.draft))

    def _has_constants(self) -> bool:
        return self.context.store.stat(FirstConstants.key(self.draft)) is not None

    def _convert(self, partitions: Sequence[str | None]) -> None:
        is_fitted_beforehand = self.context.plan.has_constants_to_freeze and self.context.spec.source.partitioned
        if is_fitted_beforehand:
            if not self._has_constants():
                with self._fitting() as fitting:
                    fitting.prepare(partitions)
            return
        for partition in self._in_turn(partitions, converting):
            with self._job(partition) as job:
                self.runner.run_stage(job, "convert")

    def _in_turn(self, partitions: Sequence[str | None], preparation: Preparation) -> Iterator[str | None]:
        def ingest(partition: str | None) -> Job:
            appended = self.state.appended_for(partition)
            return self.runner.ingest(partition, rebuild=self.draft, run_id=self.state.run_id, appended=appended)

        return in_turn(self.runner, partitions, ingest, preparation)

    def _job(self, partition: str | None, draft: str | None = None) -> AbstractContextManager[Job]:
        appended = self.state.appended_for(partition)
        return self.runner.leased_job(
            partition, rebuild=draft or self.draft, run_id=self.state.run_id, appended=appended
        )

    def _is_in_draft(self, partition: str) -> bool:
        draft = self.context.catalog(self.draft).latest()
        return draft is not None and partition in draft.partitions

    def _partitions(self) -> list[str | None]:
        return in_order_of_runs(self.context, drafts.partitions_to_rebuild(self.context, self.state.added))

    def _shares(self, partitions: Sequence[str | None]) -> list[Share]:
        return list(map(_share, self.groups(partitions)))


def _share(partitions: Sequence[str | None]) -> Share:
    first = partitions[0] or "all"
    last = partitions[-1] or "all"
    return Share(label=first if first == last else f"{first} to {last}", partitions=tuple(partitions))
