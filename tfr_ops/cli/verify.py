"""`tfr-ops verify`."""

import sys

import click

from tfr_ops.cli.common import (
    dataset_argument,
    json_option,
    open_catalog,
    print_json,
    size_text,
    version_option,
)
from tfr_ops.errors import DataError
from tfr_ops.wording import plural


@click.command()
@dataset_argument
@version_option
@click.option(
    "--repair",
    is_flag=True,
    help="Mark damaged builds, so that the next run writes them again, and remake derived files.",
)
@json_option
def verify(dataset: str, version: str | None, repair: bool, as_json: bool) -> None:
    """Check every hash, frame, index and count of a version."""
    from tfr_ops.catalog.holds import mark_for_deletion
    from tfr_ops.catalog.verification import verify_version
    from tfr_ops.operations.verify import verify_derived

    catalog = open_catalog(dataset)
    chosen = catalog.version(version)
    damage = [*verify_version(catalog, chosen), *verify_derived(catalog, chosen, repair=repair)]
    if repair:
        for build in {place.build for place in damage if place.build}:
            mark_for_deletion(catalog.store, build)
    left = [place for place in damage if not place.repaired]
    if as_json:
        print_json({"version": chosen.version, "sound": not left, "records": chosen.records, "damage": damage})
    elif not damage:
        size = sum(entry.size for entry in chosen.partitions.values())
        click.echo(f"Version {chosen.version} is intact: {plural(chosen.records, 'record')}, {size_text(size)}.")
    else:
        for place in damage:
            click.echo(f"{place.partition}: {place.message}" if place.partition else place.message)
        fix = "Run those partitions again." if repair else "To write it again, verify with --repair and then run."
        state = f"is damaged in {plural(len(left), 'place')}. {fix}" if left else "is intact now."
        click.echo(f"Version {chosen.version} {state}")
    sys.exit(DataError.exit_code if left else 0)
