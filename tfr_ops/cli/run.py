"""`tfr-ops run`."""

import logging
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import click

from tfr_ops.cli.common import json_option, print_error, print_findings, print_json, workers_option
from tfr_ops.cli.progress import progress_bar, with_progress_bar
from tfr_ops.engine.tuning import tune_process
from tfr_ops.errors import DataError, TfrOpsError, UsageError
from tfr_ops.wording import plural

if TYPE_CHECKING:
    from tfr_ops.engine.context import Context
    from tfr_ops.operations.run.quick_check import QuickCheck
    from tfr_ops.operations.run.runner import Runner
    from tfr_ops.operations.run.tasks import IngestTask
    from tfr_ops.report.result import RunResult


@click.command()
@click.argument("spec")
@click.option("--partition", "partitions", multiple=True, help="May be repeated. By default, all that the source has.")
@workers_option
@click.option("--scheduler", metavar="tcp://HOST:PORT", help="Run the units on this Dask cluster.")
@click.option(
    "--rebuild", is_flag=True, help="After a change of the spec: fit anew, and switch all partitions in one commit."
)
@click.option("--refit", is_flag=True, help="Fit the constants on the newest partitions, and rebuild. Grown ids stay.")
@click.option("--force", is_flag=True, help="Do the work again, although nothing that tfr-ops knows of has changed.")
@click.option("--blocked", is_flag=True, help="Judge again the partitions that wait, as after `accept --new-normal`.")
@click.option("--dry-run", is_flag=True, help="Judge against the published history, but publish and alert nothing.")
@click.option(
    "--base-url",
    metavar="URL",
    envvar="TFR_OPS_BASE_URL",
    help="The address of Airflow, so that alerts link to its pages. It may be set in TFR_OPS_BASE_URL.",
)
@json_option
def run(
    spec: str,
    partitions: tuple[str, ...],
    workers: int | None,
    scheduler: str | None,
    rebuild: bool,
    refit: bool,
    force: bool,
    blocked: bool,
    dry_run: bool,
    base_url: str | None,
    as_json: bool,
) -> None:
    """Ingest, convert, transform, validate and publish."""
    tune_process()
    from tfr_ops.alerts.links import Pages
    from tfr_ops.engine.context import Context
    from tfr_ops.operations.run.ahead import in_turn
    from tfr_ops.operations.run.dependents import due_partitions, in_order_of_runs
    from tfr_ops.operations.run.fitting import constants_of_first_run
    from tfr_ops.operations.run.preparations import building
    from tfr_ops.operations.run.quick_check import QuickCheck
    from tfr_ops.operations.run.runner import Runner
    from tfr_ops.operations.run.tasks import IngestTask, RunState
    from tfr_ops.spec import load_spec

    rebuild = rebuild or refit
    if rebuild and (dry_run or blocked):
        raise UsageError(
            "A rebuild takes all partitions and commits them. To try a changed spec, use `tfr-ops backtest`."
        )
    if blocked and partitions:
        raise UsageError("--blocked chooses the partitions itself. Leave out --partition.")
    if scheduler is not None and workers:
        raise UsageError("A cluster has its own number of workers. Leave out --workers or --scheduler.")
    context = Context(load_spec(spec))
    state = RunState(refit=refit, force=force, pages=Pages.at(base_url, context.spec.name) if base_url else None)
    outcomes = _Outcomes(dry_run=dry_run, as_json=as_json)
    with _cluster(scheduler) as cluster, Runner(context, workers, cluster) as runner, ExitStack() as at_the_end:
        runner.on_note = lambda note: click.echo(note, err=as_json)
        check = QuickCheck(context)
        names = [] if rebuild else in_order_of_runs(context, _to_run(context, check, partitions, blocked=blocked))
        if blocked and not names and not as_json:
            click.echo(f"Nothing is blocked in {context.dataset.uri}.")
        if any(context.spec.alerts) and not dry_run:
            context.digest_sender = "command" if rebuild or len(names) > 1 or context.plan.looks_back else None
            at_the_end.callback(_send_held_alerts, context)
        if rebuild:
            first_task = IngestTask(state=state.model_copy(update={"added": partitions}), rebuild=True)
            _perform_run(runner, first_task, outcomes, is_only_run=True)
        elif not dry_run:
            with progress_bar(runner):
                constants = at_the_end.enter_context(constants_of_first_run(runner, names))
            state = state.model_copy(update={"constants": constants})
        ingest = partial(runner.ingest, force=force, constants=state.constants)
        unchanged = {} if force or dry_run else check.unchanged(names)
        others = [name for name in names if name not in unchanged]
        turns = with_progress_bar(runner, at_the_end.enter_context(closing(in_turn(runner, others, ingest, building))))
        for name in names:
            if name in unchanged:
                outcomes.add_unchanged(unchanged[name])
            else:
                first_task = IngestTask(state=state, partition=next(turns))
                _perform_run(runner, first_task, outcomes, is_only_run=len(names) == 1)
        next(turns, None)  # It ends the last turn.
        for name in () if dry_run or rebuild else due_partitions(context, context.dataset):
            dependent = IngestTask(state=RunState(pages=state.pages), partition=name)
            _perform_run(runner, dependent, outcomes, is_only_run=False)
    outcomes.print_summary()
    sys.exit(outcomes.exit_code)


@contextmanager
def _cluster(scheduler: str | None) -> Iterator[Executor | None]:
    from tfr_ops.engine.dask import connect

    if scheduler is None:
        yield None
        return
    with connect(scheduler) as client:
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # It would log a lost scheduler as a crash.
        if not client.nthreads():
            click.echo(f"The cluster at {scheduler} has no workers yet. The units will wait for some.", err=True)
        yield client.get_executor()


@dataclass
class _Outcomes:
    """Prints how each partition has ended, and counts them for the last line and the exit code."""

    dry_run: bool
    as_json: bool
    statuses: Counter[str] = field(default_factory=Counter)
    failures: list[TfrOpsError] = field(default_factory=list)
    latest_version: int = 0

    def add_result(self, result: "RunResult") -> None:
        if self.as_json:
            print_json(result)
        else:
            print_result(result, dry_run=self.dry_run)
        self.statuses[result.status] += 1
        self.latest_version = max(self.latest_version, result.version or 0)

    def add_unchanged(self, result: "RunResult") -> None:
        """It was found before the runs of the other partitions, whose versions hold it too."""
        self.add_result(result.model_copy(update={"version": max(self.latest_version, result.version or 0)}))

    def add_failure(self, partition: str | None, error: TfrOpsError) -> None:
        print_error(f"Partition {partition!r} did not run. {error}")
        self.failures.append(error)
        self.statuses["failed"] += 1

    def print_summary(self) -> None:
        if self.statuses.total() > 1 and not self.as_json:
            click.echo(", ".join(f"{count:,} {status}" for status, count in self.statuses.items()))

    @property
    def exit_code(self) -> int:
        if self.statuses["blocked"]:
            return DataError.exit_code
        return max((error.exit_code for error in self.failures), default=0)


def _to_run(context: "Context", check: "QuickCheck", named: tuple[str, ...], *, blocked: bool) -> list[str | None]:
    """The partitions that wait for a decision, or else the named ones, or else all that the source has."""
    from tfr_ops.catalog.standing import Standings

    if blocked:
        return [name or None for name in Standings(context.dataset).to_judge_again()]
    return list(named) if named else check.partitions()


def _perform_run(runner: "Runner", first_task: "IngestTask", outcomes: _Outcomes, *, is_only_run: bool) -> None:
    """Perform all tasks of one run. Among several runs, one whose partition cannot be read stops no other."""
    from tfr_ops.operations.run.performing import run_tasks
    from tfr_ops.readers.listing.files import PartitionNameError

    results: list[RunResult] = []
    runner.on_result = results.append
    try:
        with progress_bar(runner):
            if outcomes.dry_run:
                runner.dry_run(first_task.partition, force=first_task.state.force)
            else:
                run_tasks(runner, first_task)
    except (PartitionNameError, DataError) as error:
        if is_only_run:
            raise
        outcomes.add_failure(first_task.partition, error)
    finally:  # Not while the bar is drawn, and also if a blocked rebuild ends in an error.
        for result in results:
            outcomes.add_result(result)


def _send_held_alerts(context: "Context") -> None:
    from tfr_ops.alerts.digest import send_digest

    try:
        failures = send_digest(context.spec, context.store, "command")
    except TfrOpsError as error:  # It must not hide the run's own error or exit code.
        failures = [f"The held alerts were not sent. {error}"]
    for failure in failures:
        click.echo(f"Warning: {failure} The next run tries again.", err=True)


def print_result(result: "RunResult", *, dry_run: bool = False) -> None:
    from tfr_ops.report.result import suggested_accept

    counts = result.records
    outcome, colour = {
        "published": (f"published as version {result.version}", "green"),
        "unchanged": (f"unchanged in version {result.version}", None),
        "blocked": ("would be blocked" if dry_run else "blocked; nothing was published", "red"),
        "passed": ("passed; nothing was published, as this is a dry run", "green"),
    }[result.status]
    if result.status != "blocked" and any(finding.severity == "error" for finding in result.findings):
        outcome += ", as it was accepted"
    subject = " ".join(filter(None, [result.dataset, result.partition]))
    click.echo(f"{subject}: {click.style(outcome, fg=colour, bold=True)}")
    if result.status == "unchanged":
        return
    added = f" + {counts.added:,} added" if counts.added else ""
    merged = f"{counts.merged:,} merged + " if counts.merged else ""
    click.echo(
        f"  records  {counts.read:,} read{added} = {counts.quarantined:,} quarantined + {counts.filtered:,} filtered + "
        f"{merged}{counts.published:,} in {plural(len(result.shards), 'shard')}"
    )
    print_findings(result.findings, result.notes)
    if result.rejection:
        click.echo(f"  rejected by {result.rejection.who}: {result.rejection.why}")
    click.echo(f"  report   {result.report}")
    if not dry_run and (command := suggested_accept(result)):
        click.echo(f"  accept   {command}")
