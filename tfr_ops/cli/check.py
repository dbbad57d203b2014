"""`tfr-ops check`."""

import click

from tfr_ops.cli.common import json_option, print_findings, print_json
from tfr_ops.engine.tuning import tune_process
from tfr_ops.errors import DataError
from tfr_ops.wording import plural, printable


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILES...")
@click.option("--schema", metavar="FILE", help="A TFDV schema, as text.")
@click.option("--expectations", metavar="FILE", help="A Great Expectations suite, as JSON.")
@click.option("--baseline", metavar="FILES", multiple=True, help="Judge drift against these. Quote a glob.")
@click.option(
    "--allow-missing-baseline", is_flag=True, help="Only warn if the baseline has no files, as on a first day."
)
@click.option("-o", "--output", metavar="FILE", help="Write the HTML report here, or to a bucket.")
@click.option(
    "--alert",
    "alerts",
    metavar="URL",
    multiple=True,
    envvar="TFR_OPS_ALERTS",
    help="An Apprise URL to send findings to. May be repeated, or set in TFR_OPS_ALERTS.",
)
@click.option("--link", metavar="URL", help="An address for the alerts, such as that of the job which checks.")
@json_option
def check(
    files: tuple[str, ...],
    schema: str | None,
    expectations: str | None,
    baseline: tuple[str, ...],
    allow_missing_baseline: bool,
    output: str | None,
    alerts: tuple[str, ...],
    link: str | None,
    as_json: bool,
) -> None:
    """Put anyone's TFRecords through the gate, where they lie.

    FILES are files, folders or globs, on disk or in a bucket. The exit code is 3 if a finding is an error.
    """
    tune_process()
    from tfr_ops.operations.check.checking import check as check_files

    result = check_files(
        files,
        schema=schema,
        expectations=expectations,
        baseline=baseline,
        allow_missing_baseline=allow_missing_baseline,
        report=output,
        alerts=alerts,
        link=link,
    )
    if as_json:
        print_json(result)
    else:
        status = click.style(result.status, fg="red" if result.status == "blocked" else "green", bold=True)
        click.echo(f"{status}: {plural(result.records, 'valid record')} in {plural(len(result.files), 'file')}")
        print_findings(result.findings, result.notes)
        if result.report:
            click.echo(f"  report   {printable(result.report)}")
    if result.status == "blocked":
        raise click.exceptions.Exit(DataError.exit_code)
