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
    for row in rows:
        row["created"] = f"{row['created']:%Y-%m-%d %H:%M:%S}"
        row["partition"] = row["partition"] or ""
    header = ["version", "created (UTC)", "action", "partition", "partitions", "records"]
    print_table(header, [list(row.values()) for row in rows])
