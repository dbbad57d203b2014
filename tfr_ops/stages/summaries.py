"""What one partition's records say about the constants that are still to be fitted, and fitting on many partitions."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tfr_ops.document import Document
from tfr_ops.stages import transform
from tfr_ops.stages.builds import planned_key
from tfr_ops.stages.context import Context
from tfr_ops.stages.job import Job
from tfr_ops.stages.transform_units import fitted_step
from tfr_ops.stages.unit_result import Observed
from tfr_ops.transforms.pipeline import Pipeline


class Summaries(Document):
    """Of the first steps that a job's constants lack, by their places."""

    steps: dict[int, Observed]
    open_joins: list[str]


def stored_summaries(context: Context, job: Job) -> Summaries | None:
    return Summaries.find(context.store, _key(context, job))


def summarise(context: Context, job: Job) -> Summaries:
    """The job's parts must be converted. The result is stored beside them."""
    found = Summaries(steps=transform.next_summaries(context, job), open_joins=job.incomplete)
    return found.create_or_load(context.store, _key(context, job))


def _key(context: Context, job: Job) -> str:
    return f"{job.folder}/summaries/{planned_key(context, job)}.json"


@dataclass
class _Merged:
    summary: Any
    partitions: int = 1


def merge_summaries(pipeline: Pipeline, newest_first: Iterable[Summaries], newest: int | None) -> dict[int, Any]:
    """For each step, one summary of the partitions that have records for it, or of the `newest` of those.

    Classes and ids that grow come from all partitions, since each record needs its number.
    """
    closed: dict[int, _Merged] = {}
    still_open: dict[int, _Merged] = {}  # They lack some of their joined values, and serve only if no other can.
    empty: dict[int, Any] = {}

    def has_enough(at: int) -> bool:
        if newest is None or at not in closed or not pipeline.is_frozen_on_train(at):
            return False
        has_every_feature = all(fitted_step(pipeline, at).fit(closed[at].summary).values())
        return closed[at].partitions >= newest and has_every_feature

    finished: set[int] = set()
    for summaries in newest_first:
        for at, observed in summaries.steps.items():
            empty.setdefault(at, observed.summary)
            if at in finished or not observed.records:
                continue
            merged = still_open if _reads_open_join(pipeline, at, summaries.open_joins) else closed
            if at in merged:
                merged[at].summary = fitted_step(pipeline, at).merge(merged[at].summary, observed.summary)
                merged[at].partitions += 1
            else:
                merged[at] = _Merged(observed.summary)
            if has_enough(at):
                finished.add(at)
        if empty and finished == empty.keys():
            break
    return empty | {at: found.summary for at, found in (still_open | closed).items()}


def _reads_open_join(pipeline: Pipeline, at: int, open_joins: list[str]) -> bool:
    earlier = map(pipeline.label, pipeline.needed_for(at, 0))
    return pipeline.is_frozen_on_train(at) and any(label in open_joins for label in earlier)
