"""What one partition's records say about the constants that are still to be fitted, and fitting on many partitions."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median_low
from typing import Any

from tfr_ops.document import Document
from tfr_ops.engine.builds import planned_key
from tfr_ops.engine.context import Context
from tfr_ops.engine.job import Job
from tfr_ops.engine.unit_result import Observed, merged
from tfr_ops.plan.contract import FittedOn
from tfr_ops.plan.plan import Plan
from tfr_ops.stages import transform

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
    plan: Plan, newest_first: Iterable[Summaries], newest: int | None
) -> tuple[dict[int, Any], FittedOn]:
    """For each step, one summary of the partitions that have records for it, or of the `newest` of those.

    Classes and ids that grow come from all partitions, since each record needs its number.
    """
    closed: dict[int, _Merged] = {}
    still_open: dict[int, _Merged] = {}  # They lack some of their joined values, and serve only if no other can.
    empty: dict[int, Any] = {}

    def has_enough(at: int) -> bool:
        if newest is None or at not in closed or not plan.fitted_steps[at].is_frozen_on_train:
            return False
        has_every_feature = all(plan.fitted_steps[at].fit(closed[at].observed.summary).values())
        return len(closed[at].partitions) >= newest and has_every_feature

    finished: set[int] = set()
    for summaries in newest_first:
        for at, observed in summaries.steps.items():
            empty.setdefault(at, observed.summary)
            if at in finished or not observed.records:
                continue
            group = still_open if _reads_open_join(plan, at, summaries.open_joins) else closed
            if at in group:
                group[at].observed = merged(plan.fitted_steps[at], [group[at].observed, observed])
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
        if had_to_serve and plan.fitted_steps[at].is_frozen_on_train:
            fitted_on = FittedOn(partition=found.partitions[0], records=found.observed.records)
    return empty | {at: found.observed.summary for at, found in chosen.items()}, fitted_on


class Scales:
    """How each partition alone would scale each feature."""

    def __init__(self) -> None:
        self._found: dict[tuple[int, str], dict[str, tuple[float, float]]] = defaultdict(dict)

    def add(self, plan: Plan, summaries: Summaries) -> None:
        for at, observed in summaries.steps.items():
            for name, scale in plan.fitted_steps[at].scales(observed.summary).items():
                self._found[at, name][summaries.partition] = scale

    def wild_partitions(self) -> set[str]:
        """Those that would squeeze the others' values together, so that the gate could no longer judge any."""
        wild = set()
        for scales in self._found.values():
            if spreads := [spread for _, spread in scales.values() if spread]:
                limit = _MAX_SQUEEZE * median_low(spreads)
                usual = median_low(offset for offset, _ in scales.values())
                wild |= {name for name, (offset, spread) in scales.items() if max(abs(offset - usual), spread) > limit}
        return wild


def _reads_open_join(plan: Plan, at: int, open_joins: list[str]) -> bool:
    earlier = (plan.steps[place].label for place in plan.passes.feeding(at))
    return plan.fitted_steps[at].is_frozen_on_train and any(label in open_joins for label in earlier)
