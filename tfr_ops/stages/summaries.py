"""What one partition's records say about the constants that are still to be fitted, and fitting on many partitions."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median_low
from typing import Any

from tfr_ops.catalog.contract import FittedOn
from tfr_ops.document import Document
from tfr_ops.stages import transform
from tfr_ops.stages.builds import planned_key
from tfr_ops.stages.context import Context
from tfr_ops.stages.job import Job
from tfr_ops.stages.transform_units import fitted_step, merged
from tfr_ops.stages.unit_result import Observed
from tfr_ops.transforms.pipeline import Pipeline
from tfr_ops.transforms.scaling import Scaling

_MAX_SQUEEZE = 100
"""The gate sees scaled values to five digits, so this leaves it three."""


class Summaries(Document):
    """Of the first steps that a job's constants lack, by their places."""

    partition: str
    steps: dict[int, Observed]
    open_joins: list[str]


def stored_summaries(context: Context, job: Job) -> Summaries | None:
    return Summaries.find(context.store, _key(context, job))


def summarise(context: Context, job: Job) -> Summaries:
    """The job's parts must be converted. The result is stored beside them."""
    found = Summaries(partition=job.partition, steps=transform.next_summaries(context, job), open_joins=job.incomplete)
    return found.create_or_load(context.store, _key(context, job))


def _key(context: Context, job: Job) -> str:
    return f"{job.folder}/summaries/{planned_key(context, job)}.json"


@dataclass
class _Merged:
    observed: Observed
    partitions: list[str]


def merge_summaries(
    pipeline: Pipeline, newest_first: Iterable[Summaries], newest: int | None
) -> tuple[dict[int, Any], FittedOn]:
    """For each step, one summary of the partitions that have records for it, or of the `newest` of those.

    Classes and ids that grow come from all partitions, since each record needs its number.
    """
    closed: dict[int, _Merged] = {}
    still_open: dict[int, _Merged] = {}  # They lack some of their joined values, and serve only if no other can.
    empty: dict[int, Any] = {}

    def has_enough(at: int) -> bool:
        if newest is None or at not in closed or not pipeline.is_frozen_on_train(at):
            return False
        has_every_feature = all(fitted_step(pipeline, at).fit(closed[at].observed.summary).values())
        return len(closed[at].partitions) >= newest and has_every_feature

    finished: set[int] = set()
    for summaries in newest_first:
        for at, observed in summaries.steps.items():
            empty.setdefault(at, observed.summary)
            if at in finished or not observed.records:
                continue
            group = still_open if _reads_open_join(pipeline, at, summaries.open_joins) else closed
            if at in group:
                group[at].observed = merged(fitted_step(pipeline, at), [group[at].observed, observed])
                group[at].partitions.append(summaries.partition)
            else:
                group[at] = _Merged(observed, [summaries.partition])
            if has_enough(at):
                finished.add(at)
        if empty and finished == empty.keys():
            break
    chosen = still_open | closed
    fitted_on = FittedOn()
    for at, found in chosen.items():
        had_to_serve = at not in closed or (len(found.partitions) == 1 and newest != 1)
        if had_to_serve and pipeline.is_frozen_on_train(at):
            fitted_on = FittedOn(partition=found.partitions[0], records=found.observed.records)
    return empty | {at: found.observed.summary for at, found in chosen.items()}, fitted_on


class Scales:
    """How each partition alone would scale each feature."""

    def __init__(self) -> None:
        self._found: dict[tuple[int, str], dict[str, tuple[float, float]]] = defaultdict(dict)

    def add(self, pipeline: Pipeline, summaries: Summaries) -> None:
        for at, observed in summaries.steps.items():
            if isinstance(step := pipeline.steps[at], Scaling):
                for name, constants in step.fit(observed.summary).items():
                    if constants:
                        self._found[at, name][summaries.partition] = step.offset_and_spread(constants)

    def wild_partitions(self) -> set[str]:
        """Those that would squeeze the others' values together, so that the gate could no longer judge any."""
        wild = set()
        for scales in self._found.values():
            if spreads := [spread for _, spread in scales.values() if spread]:
                limit = _MAX_SQUEEZE * median_low(spreads)
                usual = median_low(offset for offset, _ in scales.values())
                wild |= {name for name, (offset, spread) in scales.items() if max(abs(offset - usual), spread) > limit}
        return wild


def _reads_open_join(pipeline: Pipeline, at: int, open_joins: list[str]) -> bool:
    earlier = map(pipeline.label, pipeline.feeding(at))
    return pipeline.is_frozen_on_train(at) and any(label in open_joins for label in earlier)
