"""`tfr-ops gc`."""

import click

from tfr_ops.cli.common import (
    dataset_argument,
    json_option,
    open_catalog,
    print_findings,
    print_json,
    print_table,
    size_text,
)
from tfr_ops.cli.held_back import held_back_notes


@click.command()
@dataset_argument
@click.option("--keep", type=click.IntRange(min=1), help="Keep this many versions. By default, all.")
@click.option("--keep-days", type=click.FloatRange(min=0), help="Keep the versions of this many days.")
@click.option(
    "--grace-hours",
    type=click.FloatRange(min=0),
    default=24,
    show_default=True,
    help="An unfinished run counts as abandoned this long after it began.",
)
@click.option("--delete", is_flag=True, help="Really delete. Without it, this is a dry run.")
@json_option
def gc(
    dataset: str, keep: int | None, keep_days: float | None, grace_hours: float, delete: bool, as_json: bool
) -> None:
    """Remove old versions and leftover work."""
    from tfr_ops.catalog import retention

    catalog = open_catalog(dataset)
    if catalog.store.stat(catalog.PROBE) is None:  # Never tidy up a folder that is no dataset.
        catalog.require_version()
    garbage = (retention.collect if delete else retention.find_garbage)(
        catalog, retention.RetentionPolicy(keep, keep_days, grace_hours)
    )
    folders = {"builds": garbage.builds, "conversions": garbage.conversions}
    size = sum(info.size for info in garbage.objects())
    kept = catalog.store.retention_note(catalog.PROBE) if size else None
    if as_json:
        listed = {"versions": garbage.versions, **{kind: sorted(names) for kind, names in folders.items()}}
        counts = {"by_products": len(garbage.by_products), "uploads": len(garbage.uploads), "bytes": size}
        print_json({"deleted": delete, **listed, **counts, "held_back": garbage.held_back, "kept_by_store": kept})
        return
    span = f"{garbage.versions[0]} to {garbage.versions[-1]}" if garbage.versions else ""
    rows = [("old versions", len(garbage.versions), span)]
    for label, found in zip(["unneeded builds", "converted partitions"], folders.values(), strict=True):
        rows.append((label, len(found), size_text(sum(info.size for objects in found.values() for info in objects))))
    rows.append(("reports, constants, schemas", len(garbage.by_products), ""))
    print_table(["garbage", "count", ""], [*rows, ("unfinished uploads", len(garbage.uploads), "")])
    done, planned = ("Deleted", "delete") if kept else ("Freed", "free")
    outcome = (
        f"{done} {size_text(size)}." if delete else f"This was a dry run. --delete would {planned} {size_text(size)}."
    )
    click.echo(f"{outcome} {kept}" if kept else outcome)
    print_findings(
        [], held_back_notes(catalog, garbage.held_back, asked_for_removal=bool(keep or keep_days is not None))
    )
