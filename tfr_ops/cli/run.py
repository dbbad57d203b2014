"""`tfr-ops run`."""

import sys
from collections import Counter
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

import click

from tfr_ops.cli.common import json_option, plural, print_error, print_findings, print_json
from tfr_ops.cli.progress import progress_bar
from tfr_ops.engine.tuning import tune_process
from tfr_ops.errors import DataError, TfrOpsError, UsageError

if TYPE_CHECKING:
    from tfr_ops.engine.context import Context
    from tfr_ops.report.result import RunResult


@click.command()
@click.argument("spec")
@click.option("--partition", "partitions", multiple=True, help="May be repeated. By default, all that the source has.")
@click.option("--workers", type=click.IntRange(min=1), help="By default, one for each core.")
@click.option(
    "--rebuild", is_flag=True, help="After a change of the spec: fit anew, and switch all partitions in one commit."
)
@click.option("--refit", is_flag=True, help="Fit the constants on the newest partitions, and rebuild. Grown ids stay.")
@click.option("--force", is_flag=True, help="Do the work again, although nothing that tfr-ops knows of has changed.")
@click.option("--blocked", is_flag=True, help="Judge again the partitions that wait, as after `accept --new-normal`.")
@click.option("--dry-run", is_flag=True, help="Judge against the published history, but publish and alert nothing.")
@json_option
def run(
    spec: str,
    partitions: tuple[str, ...],
    workers: int | None,
    rebuild: bool,
    refit: bool,
    force: bool,
    blocked: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Ingest, convert, transform, validate and publish."""
    tune_process()
    from tfr_ops.engine.context import Context
    from tfr_ops.operations.run.fitting import constants_of_first_run
    from tfr_ops.operations.run.performing import run_tasks
    from tfr_ops.operations.run.runner import Runner
    from tfr_ops.operations.run.tasks import IngestTask, RunState
    from tfr_ops.readers.listing import PartitionNameError
    from tfr_ops.spec import load_spec

    rebuild = rebuild or refit
    state = RunState(refit=refit, force=force)
    if rebuild and (dry_run or blocked):
        raise UsageError(
            "A rebuild takes all partitions and commits them. To try a changed spec, use `tfr-ops backtest`."
        )
    if blocked and partitions:
        raise UsageError("--blocked chooses the partitions itself. Leave out --partition.")
    statuses = Counter[str]()
    failures: list[TfrOpsError] = []
    with Runner(Context(load_spec(spec)), workers) as runner, ExitStack() as at_the_end:
        if rebuild:
            runs = [IngestTask(state=state.model_copy(update={"added": partitions}), rebuild=True)]
        elif blocked:
            waiting = [run for run in runner.context.dataset.undecided_runs() if not run.rebuild]
            runs = [IngestTask(state=state, partition=run.partition or None) for run in waiting]
            if not runs and not as_json:
                click.echo(f"Nothing is blocked in {runner.context.dataset.uri}.")
        else:
            runs = [
                IngestTask(state=state, partition=name) for name in partitions or runner.context.source.partitions()
            ]
        if any(runner.context.spec.alerts) and not dry_run:
            runner.context.digest_sender = "command" if rebuild or len(runs) > 1 else None
            at_the_end.callback(_send_held_alerts, runner.context)
        if not (rebuild or dry_run):
            with progress_bar(runner):
                fitting = constants_of_first_run(runner, [step.partition for step in runs])
                state = state.model_copy(update={"constants": at_the_end.enter_context(fitting)})
            runs = [step.model_copy(update={"state": state}) for step in runs]
        for first_step in runs:
            results: list[RunResult] = []
            runner.on_result = results.append
            try:
                with progress_bar(runner):
                    if dry_run:
                        runner.dry_run(first_step.partition, force=force)
                    else:
                        run_tasks(runner, first_step)
            except (PartitionNameError, DataError) as error:
                if len(runs) == 1:
                    raise
                failures.append(error)
                statuses["failed"] += 1
                print_error(f"Partition {first_step.partition!r} did not run. {error}")
            finally:  # Not while the bar is drawn, and also if a blocked rebuild ends in an error.
                for result in results:
                    (print_json if as_json else partial(print_result, dry_run=dry_run))(result)
                    statuses[result.status] += 1
    if statuses.total() > 1 and not as_json:
        click.echo(", ".join(f"{count:,} {status}" for status, count in statuses.items()))
    sys.exit(DataError.exit_code if statuses["blocked"] else max((error.exit_code for error in failures), default=0))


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
    click.echo(
        f"{' '.join(filter(None, [result.dataset, result.partition]))}: {click.style(outcome, fg=colour, bold=True)}"
    )
    if result.status == "unchanged":
        return
    click.echo(
        f"  records  {counts.read:,} read{f' + {counts.added:,} added' * bool(counts.added)} = "
        f"{counts.quarantined:,} quarantined + {counts.filtered:,} filtered + "
        f"{counts.published:,} in {plural(len(result.shards), 'shard')}"
    )
    print_findings(result.findings, result.notes)
    if result.rejection:
        click.echo(f"  rejected by {result.rejection.who}: {result.rejection.why}")
    click.echo(f"  report   {result.report}")
    if not dry_run and (command := suggested_accept(result)):
        click.echo(f"  accept   {command}")
