"""Replaying a source through the gate into a temporary dataset, and planting faults in its own records."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from tfr_ops.engine.context import Context
from tfr_ops.errors import DataError
from tfr_ops.findings import Finding
from tfr_ops.gate.advice import Advice, advise
from tfr_ops.gate.faults import FAULTS
from tfr_ops.operations.run.runner import Runner
from tfr_ops.operations.trial import Trial, converted_records, try_faults
from tfr_ops.scratch import scratch_folder
from tfr_ops.spec import Spec

LEARNING = 14
"""Faults are planted after this many partitions, or in the later half of a shorter source."""


class Replayed(BaseModel):
    partition: str | None
    status: Literal["passed", "blocked"]
    findings: list[Finding]


class Tally(BaseModel):
    tried: int = 0
    noticed: int = 0
    """The trials that gave a finding, including those that were blocked."""
    blocked: int = 0

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> "Tally":
        noticed = sum(trial.noticed for trial in trials)
        blocked = sum(trial.blocked for trial in trials)
        return cls(tried=len(trials), noticed=noticed, blocked=blocked)


class Backtest(BaseModel):
    partitions: list[Replayed]
    planted: Tally
    faults: dict[str, Tally]
    """A tally for each kind of fault."""
    missed: list[Trial]
    advice: list[Advice]


@contextmanager
def scratch_runner(spec: Spec, workers: int | None = None) -> Iterator[Runner]:
    """A runner on a temporary dataset that alerts nobody. TensorFlow's read-back is off, as it judges no values."""
    with scratch_folder() as folder:
        validation = spec.validation.model_copy(update={"tensorflow": False})
        changes = {"destination": str(folder), "storage_options": {}, "alerts": (), "validation": validation}
        with Runner(Context(spec.model_copy(update=changes)), workers) as runner:
            yield runner


def backtest(runner: Runner, *, last: int | None = None, trials: int = 5) -> Backtest:
    """`runner` is a scratch_runner. Nobody accepts anything. Each kind of fault is planted in `trials` partitions."""
    context = runner.context
    names = context.source.partitions()
    if last:
        names = names[-last:]
    due = _trial_places(len(names), trials)
    replayed = list[Replayed]()
    tried = list[Trial]()
    previous: pa.Table | None = None
    for place, name in enumerate(names):
        try:
            job = runner.ingest(name).model_copy(update={"keeps_parts": True})  # Faults are planted in those.
            key = runner.judge(job)
        except DataError as error:
            finding = Finding(check="source", severity="error", message=str(error), acceptable=False)
            replayed.append(Replayed(partition=name, status="blocked", findings=[finding]))
            continue
        assert key is not None
        verdict = context.dataset.verdict(key)
        replayed.append(
            Replayed(partition=name, status="passed" if verdict.passed else "blocked", findings=verdict.findings)
        )
        if verdict.passed and due and place >= due[0] - 1:  # A trial needs the records of the partition before, too.
            records = converted_records(context, job)
            if records is not None and place >= due[0]:
                tried += try_faults(context, job, records, previous, seed=place)
                due.pop(0)
            previous = records
        runner.publish(job, key)
        _remove_records(Path(context.spec.dataset), verdict.build)
    return Backtest(
        partitions=replayed,
        planted=Tally.of(tried),
        faults={fault.name: Tally.of([trial for trial in tried if trial.fault == fault.name]) for fault in FAULTS},
        missed=[trial for trial in tried if not trial.noticed],
        advice=advise({replay.partition or "": replay.findings for replay in replayed}),
    )


def _trial_places(partitions: int, trials: int) -> list[float]:
    """The places of the partitions to plant faults in, spread evenly over those after the gate has learnt."""
    start = LEARNING if partitions > LEARNING + 1 else max(1, partitions // 2)
    if start >= partitions:
        return []
    return np.unique(np.linspace(start, partitions - 1, trials).round()).tolist()


def _remove_records(dataset: Path, build: str) -> None:
    """Later partitions need only the verdict, so the disk holds one partition at a time."""
    shutil.rmtree(dataset / "conversions", ignore_errors=True)
    for shard in (dataset / "builds" / build).glob("*.tfrecord*"):
        shard.unlink()
