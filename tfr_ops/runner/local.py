"""Running the steps one after another in this process, as the command does."""

from itertools import count

from tfr_ops.profiles.timeline import natural_key
from tfr_ops.runner.jobs import Runner
from tfr_ops.runner.steps import IngestStep, Outcome, PlanStep, PublishStep, RunState, Started, ValidateStep, WorkStep
from tfr_ops.spec.load import SpecLike, load_spec
from tfr_ops.stages.context import Context
from tfr_ops.stages.result import RunResult


def run(
    spec: SpecLike,
    partition: str | None = None,
    *,
    workers: int | None = None,
    dry_run: bool = False,
    force: bool = False,
) -> RunResult:
    """Take one partition through all five stages. Bad data is a result with the status "blocked", not an error.

    A dry run commits nothing and alerts nobody. Its status is "passed" or "blocked". `force` does the work again
    although its keys are unchanged.
    """
    with Runner(Context(load_spec(spec)), workers) as runner:
        result = (
            runner.dry_run(partition, force=force)
            if dry_run
            else run_steps(runner, IngestStep(state=RunState(force=force), partition=partition)).result
        )
    assert result is not None
    return result


def run_steps(runner: Runner, ingest: IngestStep) -> Outcome:
    """The DAG's steps in the DAG's order. A pass is one share here, since the workers spread its units."""
    started = ingest.run(runner)
    with runner.ending_on_error(started.state.job):
        return _run_later_steps(runner, started)


def _run_later_steps(runner: Runner, started: Started) -> Outcome:
    state, verdict = started.state, None
    if not state.unchanged:
        for share in started.shares:
            WorkStep(state=state, stage="convert", share=share).run(runner)
        for number in count(1):
            planned = PlanStep(state=state, stage="transform", number=number).run(runner)
            for share in planned.shares:
                WorkStep(state=state, stage="transform", share=share).run(runner)
            if planned.last:
                break
        outcome = ValidateStep(state=state).run(runner)
        if outcome.status == "blocked":
            return outcome
        verdict = outcome.verdict
    return PublishStep(state=state, verdict=verdict).run(runner)


def run_late_sides(runner: Runner, state: RunState) -> Outcome:
    """The outcome is that of the first partition that is newly blocked, or else of the last that training gains."""
    context, latest = runner.context, runner.context.dataset.latest()
    if state.job is None:
        return Outcome(status="unchanged")
    partition = state.job.partition
    names = {name for side in context.sides.values() for name in side.readers_of(partition)}
    # After a gap in the side, a window may have stayed open for longer than it reaches.
    names.update(name for name in (latest.open_windows if latest else ()) if natural_key(name) < natural_key(partition))
    waiting = {run.partition for run in map(context.dataset.last_run, names) if run and not run.passed}
    due = sorted(name for name in names if name in waiting or (latest and name in latest.partitions))
    outcomes = {
        name: run_steps(runner, IngestStep(state=RunState(run_id=state.run_id), partition=name)) for name in due
    }
    blocked = [outcome for name, outcome in outcomes.items() if outcome.status == "blocked" and name not in waiting]
    published = [outcome for outcome in outcomes.values() if outcome.status == "published"]
    closed = [outcome for outcome in published if not outcome.awaits_window]
    return next(iter(blocked + closed[::-1] + published[::-1]), Outcome(status="unchanged"))
