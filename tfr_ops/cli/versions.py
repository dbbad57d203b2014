"""`tfr-ops versions`."""

import click

from tfr_ops.cli.common import dataset_argument, json_option, open_catalog, print_json, print_table


@click.command()
@dataset_argument
@json_option
def versions(dataset: str, as_json: bool) -> None:
    """List a dataset's versions."""
    catalog = open_catalog(dataset)
    rows = [
        {
            "version": version.version,
            "created": version.created,
            "action": version.action,
            "partition": version.partition or None,
            "partitions": len(version.partitions),
            "records": version.records,
        }
        for version in catalog.history()
    ]
    if not rows and not catalog.last_runs():
        catalog.require_version()
    if as_json:
        print_json(rows)
        return
    texts = (
        row | {"created": f"{row['created']:%Y-%m-%d %H:%M:%S}", "partition": row["partition"] or ""} for row in rows
    )
    print_table(
        ["version", "created (UTC)", "action", "partition", "partitions", "records"],
        (list(row.values()) for row in texts),
    )
