"""`tfr-ops skew`."""

import sys

import click

from tfr_ops.cli.common import (
    dataset_argument,
    json_option,
    open_catalog,
    print_findings,
    print_json,
    version_option,
)
from tfr_ops.errors import DataError
from tfr_ops.wording import plural


@click.command()
@dataset_argument
@click.argument("logs")
@version_option
@click.option(
    "--feature", "features", multiple=True, help="An input of the model, which the logs must give. May be repeated."
)
@click.option("--code", type=click.Path(exists=True, file_okay=False), help="The folder of the spec's Python modules.")
@json_option
def skew(
    dataset: str, logs: str, version: str | None, features: tuple[str, ...], code: str | None, as_json: bool
) -> None:
    """Compare raw serving logs with the data that a version was trained on.

    LOGS is a file, a folder or a glob in any format that a source can have, with the source's columns.
    """
    from tfr_ops.operations.skew import find_skew

    catalog = open_catalog(dataset)
    result = find_skew(catalog, catalog.version(version), logs, code, features)
    if as_json:
        print_json(result)
    else:
        outcome = plural(len(result.findings), "finding") if result.findings else "no skew"
        if result.absent:
            outcome += f" in {len(result.compared):,} of {len(result.compared) + len(result.absent):,} features"
        click.echo(f"{plural(result.records, 'logged record')} against version {result.version}: {outcome}")
        print_findings(result.findings, result.notes)
    sys.exit(DataError.exit_code if any(finding.severity == "error" for finding in result.findings) else 0)
