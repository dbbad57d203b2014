"""`tfr-ops status`."""

import sys
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from tfr_ops.cli.common import dataset_argument, json_option, open_catalog, print_json
from tfr_ops.errors import DataError, UsageError
from tfr_ops.wording import duration, listed, plural, printable

if TYPE_CHECKING:
    from tfr_ops.report.health import Health

_REJECTIONS_SHOWN = 5


@click.command()
@dataset_argument
@click.option("--max-age", metavar="TIME", help="Stale if no data was published for this long, such as 26h.")
@json_option
@click.option("--prometheus", is_flag=True, help="Print Prometheus' text format.")
def status(dataset: str, max_age: str | None, as_json: bool, prometheus: bool) -> None:
    """Show freshness, and blocked and missing partitions. Exits with 3 if stale or undecided."""
    from tfr_ops.report.health import health
    from tfr_ops.report.prometheus import exposition

    if as_json and prometheus:
        raise UsageError("--json and --prometheus are two formats. Choose one.")
    limit = _limit(max_age)
    state = health(open_catalog(dataset), limit)
    if prometheus:
        click.echo(exposition(state), nl=False)
    elif as_json:
        print_json(state)
    else:
        _print(state)
    sys.exit(0 if state.ok else DataError.exit_code)


def _limit(text: str | None) -> timedelta | None:
    from tfr_ops.spec.airflow import parse_duration

    try:
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise UsageError(f"--max-age: {error}.") from None


def _print(state: "Health") -> None:
    problems = []
    if state.stale:
        problems.append("stale")
    if state.blocked:
        problems.append("undecided")
    if state.unfinished_erasures:
        problems.append("not fully erased")
    outcome = click.style(" and ".join(problems) or "ok", fg="red" if problems else "green", bold=True)
    click.echo(f"{printable(state.dataset)}: {outcome}")
    lines = [("version", "none is published")]
    if state.version:
        lines = [("version", f"{state.version}, {plural(state.records, 'record')}")]
    if state.newest_partition:
        lines.append(("newest", f"{state.newest_partition}, of {plural(state.partitions, 'partition')}"))
    if state.age_seconds is not None:
        limit = "" if state.max_age_seconds is None else f"; the limit is {duration(state.max_age_seconds)}"
        lines.append(("age", f"data was last published {duration(state.age_seconds)} ago{limit}"))
    if state.blocked:
        lines.append(("blocked", f"{listed(name or 'the data' for name in state.blocked)}. Accept, reject or fix."))
    for rejection in state.rejected[-_REJECTIONS_SHOWN:]:
        lines.append(("rejected", f"{rejection.partition or 'the data'} by {rejection.who}: {rejection.why}"))
    if gaps := [name for name in state.missing if name not in state.withdrawn]:
        lines.append(("missing", listed(gaps)))
    if state.withdrawn:
        lines.append(("withdrawn", listed(state.withdrawn)))
    if state.outdated:
        lines.append(("outdated", f"{listed(state.outdated)}. The next run builds them again."))
    if state.unfinished_erasures:
        lines.append(("erasure", "one has not finished. Run that `tfr-ops erase` again."))
    lines += [("alerts", failure) for failure in state.undelivered]
    for label, text in lines:
        click.echo(f"  {label:<9} {printable(text)}")
