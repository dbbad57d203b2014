"""A rebuild. A share is some whole partitions, which publish to a draft, and the last step commits them all at once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import dropwhile
from typing import Any

from tfr_ops.catalog import WHOLE, Acceptance
from tfr_ops.catalog.holds import key_of, release
from tfr_ops.runner.base import Run
from tfr_ops.runner.steps import Outcome, Planned, Share, StageName, Started
from tfr_ops.spec import digest
from tfr_ops.stages import rebuild, transform
from tfr_ops.stages.accept import accept
from tfr_ops.stages.builds import find_build
from tfr_ops.stages.inputs import pin_inputs
from tfr_ops.stages.job import Job
from tfr_ops.stages.result import RunResult
from tfr_ops.stages.transform_units import fitted_step
from tfr_ops.storage import fetch_ahead

_UNTIL_ONE_PASSES = Share(label="first")


class RebuildRun(Run):
    @property
    def draft(self) -> str:
        assert self.state.draft is not None
        return self.state.draft

    def ingest(self, partition: str | None) -> Started:
        for name in self._partitions() if self.state.force else ():  # The draft depends on these new keys.
            pin_inputs(self.context, name or WHOLE, force=True)
        draft = rebuild.draft_key(self.context, refit=self.state.refit, added=self.state.added)
        while inputs := self._changed_first_inputs(draft):
            draft = f"{key_of(draft)}-{digest(draft, inputs)}"
        return Started(state=self.state.model_copy(update={"draft": draft}), shares=self._shares(self._partitions()))

    def plan(self, stage: StageName, number: int) -> Planned:
        """The first partition that passes fixes the constants and the schema, so until then they go one by one."""
        if stage == "transform" and number == 1:
            return Planned(shares=[_UNTIL_ONE_PASSES], last=False)
        draft = self.context.catalog(self.draft).latest()
        if stage == "transform" and number == 2 and draft:
            from_first = dropwhile(lambda name: (name or WHOLE) not in draft.partitions, self._partitions())
            return Planned(shares=self._shares(list(from_first)[1:]))
        return Planned()

    def work(self, stage: StageName, share: Share) -> None:
        if share == _UNTIL_ONE_PASSES and (self.state.refit or self.context.spec.fit):
            self._refit()
        for partition in share.partitions or self._partitions():
            with self._job(partition) as job:
                if stage == "convert":
                    self.runner.run_stage(job, stage)
                    continue
                verdict = self.runner.judge(job)
                if (
                    verdict
                    and self.state.refit
                    and (acceptance := rebuild.standing_acceptance(self.context, job, verdict))
                ):
                    result = accept(self.context.dataset, verdict, acceptance, self.state.run_id)
                else:
                    result = self.runner.publish(job, verdict)
            if result.status == "blocked":  # The others have no result until the commit.
                self.runner.on_result(result)
            # The next pass starts after the first partition that the draft has, so this one must end there too.
            if share == _UNTIL_ONE_PASSES and self._is_in_draft(job.partition):
                return

    def validate(self) -> Outcome:
        """Each partition was judged as it joined the draft. A published one that is blocked stops the rebuild."""
        rebuild.finished_partitions(self.context, self.draft, self.state.added)
        return Outcome(status="passed")

    def publish(self, verdict: str | None, acceptance: Acceptance | None) -> Outcome:
        commit = rebuild.commit_rebuild(self.context, self.draft, self.state.added, self.state.run_id)
        dataset, version = self.context.dataset, commit.version
        for result in fetch_ahead(lambda name: RunResult.of_commit(dataset, commit, name), version.partitions):
            self.runner.on_result(result)
        published = commit.is_new or self.is_own(version.made_by.get("airflow_run"))
        return Outcome(status="published" if published else "unchanged", version=version.version)

    def _changed_first_inputs(self, draft: str) -> str | None:
        """The inputs of the partition that fixed the draft's constants and schema, if they now give other records."""
        catalog = self.context.catalog(draft)
        first = catalog.version(1) if catalog.latest_number() else None
        if first is None or not (first.contract.constants or first.tfdv_schema):
            return None
        [(name, entry)] = first.partitions.items()
        with self._job(name or None, draft) as job:
            if job.unchanged:
                stored = catalog.version().partitions[name].stored
            else:
                for stage in ("convert", "transform"):
                    self.runner.run_stage(job, stage)
                stored = manifest.stored if (manifest := find_build(self.context, job)) else None
        return None if stored == entry.stored else job.conversion

    def _refit(self) -> None:
        """Fit the draft's constants on the newest partitions together."""
        context, key = self.context, rebuild.FirstConstants.key(self.draft)
        if context.store.stat(key):
            return
        newest = rebuild.partitions_to_fit_on(context, self.state.added)
        constants = rebuild.first_constants(context, self.draft)
        while any(map((pipeline := context.recipe.fitted(constants)).unfitted, range(len(pipeline.steps)))):
            merged: dict[int, Any] = {}
            for partition in newest:
                with self._job(partition) as job:
                    job = job.model_copy(update={"constants": constants, "keeps_parts": True})
                    self.runner.run_stage(job, "convert")
                    for at, summary in transform.next_summaries(context, job).items():
                        merged[at] = fitted_step(pipeline, at).merge(merged[at], summary) if at in merged else summary
            if not merged:
                break
            constants = transform.with_fitted(context, constants, merged)
        rebuild.FirstConstants(path=constants).create_or_load(context.store, key)

    @contextmanager
    def _job(self, partition: str | None, draft: str | None = None) -> Iterator[Job]:
        """No later step knows this job, so its lease ends here, however the step ends."""
        job = self.runner.ingest(
            partition, rebuild=draft or self.draft, run_id=self.state.run_id, goes_on=self.state.is_local
        )
        try:
            yield job
        finally:
            if job.lease:
                release(self.context.store, job.lease)

    def _is_in_draft(self, partition: str) -> bool:
        draft = self.context.catalog(self.draft).latest()
        return draft is not None and partition in draft.partitions

    def _partitions(self) -> list[str | None]:
        return rebuild.partitions_to_rebuild(self.context, self.state.added)

    def _shares(self, partitions: Sequence[str | None]) -> list[Share]:
        return [
            Share(label=" to ".join(dict.fromkeys([names[0] or "all", names[-1] or "all"])), partitions=tuple(names))
            for names in self.groups(partitions)
        ]
