"""`tfr_ops.run`."""

from concurrent.futures import Executor

from tfr_ops.engine.context import Context
from tfr_ops.operations.run.performing import run_tasks
from tfr_ops.operations.run.runner import Runner
from tfr_ops.operations.run.tasks import IngestTask, RunState
from tfr_ops.report.result import RunResult
from tfr_ops.spec.load import SpecLike, load_spec


def run(
    spec: SpecLike,
    partition: str | None = None,
    *,
    workers: int | None = None,
    executor: Executor | None = None,
    dry_run: bool = False,
    force: bool = False,
) -> RunResult:
    """Take one partition through all five stages. Bad data is a result with the status "blocked", not an error.

    Args:
        spec: The path of a YAML file, a dict with the same content, or a loaded spec.
        partition: Its name, such as "2024-01-31". None for a source without partitions.
        workers: How many processes to use, this one included. By default, one for each core.
        executor: Runs the units in place of those processes. Its workers must reach the source, the dataset, and
            the spec's folder if a transform runs code from there.
        dry_run: Commit nothing and alert nobody. The status is then "passed" or "blocked".
        force: Do the work again, although its keys are unchanged.
    """
    with Runner(Context(load_spec(spec)), workers, executor) as runner:
        if dry_run:
            return runner.dry_run(partition, force=force)
        outcome = run_tasks(runner, IngestTask(state=RunState(force=force), partition=partition))
    assert outcome.result is not None
    return outcome.result
