"""`tfr-ops export`."""

import click

from tfr_ops.cli.common import (
    dataset_argument,
    json_option,
    open_catalog,
    open_windows_option,
    partitions_option,
    print_findings,
    print_json,
    size_text,
    version_option,
)
from tfr_ops.wording import plural


@click.command()
@dataset_argument
@click.argument("folder")
@version_option
@partitions_option
@open_windows_option
@json_option
def export(
    dataset: str, folder: str, version: str | None, partitions: tuple[str, ...], open_windows: bool, as_json: bool
) -> None:
    """Copy a version to a new FOLDER, local or in a bucket, that TensorFlow Datasets opens."""
    from tfr_ops.loaders import Dataset
    from tfr_ops.loaders.export import export as write_folder
    from tfr_ops.storage import StoreAccess, open_store

    catalog = open_catalog(dataset)
    target = open_store(folder, StoreAccess.from_environment("destination"))
    chosen = catalog.version(version)
    opened = Dataset(catalog, chosen, partitions or None, open_windows=open_windows)
    originals = [shard for split in opened.splits for shard in opened.shards(split)]
    shards, notes = write_folder(catalog, chosen, originals, target)
    if as_json:
        files = [
            {
                "uri": target.uri(shard.path),
                "index": target.uri(shard.index),
                "split": shard.split,
                "records": shard.records,
            }
            for shard in shards
        ]
        print_json({"folder": target.uri(), "version": chosen.version, "shards": files, "notes": notes})
        return
    amount = f"{plural(opened.num_records(), 'record')} in {plural(len(shards), 'shard')}"
    size = size_text(sum(shard.size for shard in shards))
    click.echo(f"Exported version {chosen.version} to {target.uri()}: {amount}, {size}.")
    print_findings([], notes)
    if not folder.startswith(("s3://", "az://")):
        click.echo(f"Open it with tfds.builder_from_directory({target.uri()!r}).")
