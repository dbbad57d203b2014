"""`tfr-ops run`."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from tfr_ops.cli.common import json_option, plural, print_findings, print_json
from tfr_ops.errors import DataError

if TYPE_CHECKING:
    from tfr_ops.runner import Runner
    from tfr_ops.stages.result import RunResult


@click.command()
@click.argument("spec")
@click.option("--partition", "partitions", multiple=True, help="May be repeated. By default, all that the source has.")
@click.option("--workers", type=click.IntRange(min=1), help="By default, one for each core.")
@click.option(
    "--rebuild", is_flag=True, help="After a change of the spec: refit, and switch all partitions in one commit."
)
@json_option
def run(spec: str, partitions: tuple[str, ...], workers: int | None, rebuild: bool, as_json: bool) -> None:
    """Ingest, convert, transform, validate and publish."""
    from tfr_ops.runner import Runner
    from tfr_ops.runner.tuning import tune_process
    from tfr_ops.spec import load_spec
    from tfr_ops.stages.context import Context

    tune_process()
    statuses = Counter[str]()
    with Runner(Context(load_spec(spec)), workers) as runner:
        results = _rebuild(runner, partitions) if rebuild else _each(runner, partitions or runner.partitions())
        for result in results:
            (print_json if as_json else print_result)(result)
            statuses[result.status] += 1
    if statuses.total() > 1 and not as_json:
        click.echo(", ".join(f"{count:,} {status}" for status, count in statuses.items()))
    sys.exit(DataError.exit_code if statuses["blocked"] else 0)


def _each(runner: "Runner", partitions: Sequence[str | None], draft: str | None = None) -> Iterator["RunResult"]:
    for partition in partitions:
        with _progress_bar(runner, partition):
            result = runner.run(partition, rebuild=draft)
        yield result


def _rebuild(runner: "Runner", further: Sequence[str]) -> Iterator["RunResult"]:
    """Until the one commit, only blocked partitions have a result."""
    from tfr_ops.catalog import Catalog
    from tfr_ops.stages import rebuild
    from tfr_ops.stages.result import RunResult

    catalog = Catalog(runner.context.store)
    draft, partitions = rebuild.plan_rebuild(runner.context)
    for result in _each(runner, list(dict.fromkeys([*partitions, *further])), draft):
        if result.status == "blocked":
            yield result.model_copy(update={"version": catalog.latest_number() or None})
    committed = rebuild.commit_rebuild(runner.context, draft)
    version = committed or catalog.version()
    for name in sorted(version.partitions):
        yield RunResult.of_entry("published" if committed else "unchanged", catalog, version, name)


def print_result(result: "RunResult") -> None:
    from tfr_ops.stages.announce import accept_command

    counts = result.records
    outcome, colour = {
        "published": (f"published as version {result.version}", "green"),
        "unchanged": (f"unchanged in version {result.version}", None),
        "blocked": ("blocked; nothing was published", "red"),
    }[result.status]
    if result.status != "blocked" and any(finding.severity == "error" for finding in result.findings):
        outcome += ", as it was accepted"
    click.echo(
        f"{' '.join(filter(None, [result.dataset, result.partition]))}: {click.style(outcome, fg=colour, bold=True)}"
    )
    if result.status == "unchanged":
        return
    click.echo(
        f"  records  {counts.read:,} read = {counts.quarantined:,} quarantined + {counts.filtered:,} filtered + "
        f"{counts.published:,} in {plural(len(result.shards), 'shard')}"
    )
    print_findings(result.findings, result.notes)
    click.echo(f"  report   {result.report}")
    if command := accept_command(result):
        click.echo(f"  accept   {command}")


@contextmanager
def _progress_bar(runner: "Runner", partition: str | None) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(file=sys.stderr), transient=True) as bar:
        task = bar.add_task("")
        runner.progress = lambda stage, done, total: bar.update(
            task, description=f"{partition or ''} {stage}".strip(), completed=done, total=total
        )
        yield
