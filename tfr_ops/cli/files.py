"""`tfr-ops files`."""

import json

import click

from tfr_ops.cli.common import dataset_argument, open_catalog, open_windows_option, partitions_option, version_option
from tfr_ops.errors import UsageError


@click.command()
@dataset_argument
@click.option("--split", default="train", show_default=True, help="The split whose shards are listed.")
@version_option
@partitions_option
@open_windows_option
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["lines", "sagemaker"]),
    default="lines",
    show_default=True,
    help="One location a line, or SageMaker's ManifestFile.",
)
def files(
    dataset: str, split: str, version: str | None, partitions: tuple[str, ...], open_windows: bool, output_format: str
) -> None:
    """List the shards of exactly one version, for code that takes file names.

    A glob over a dataset's folder would also match older, blocked and unfinished shards.
    """
    from tfr_ops.loaders import Dataset

    catalog = open_catalog(dataset)
    if output_format == "sagemaker" and not catalog.uri.startswith("s3://"):
        raise UsageError(f"SageMaker reads a manifest's files from S3, and the dataset is at {catalog.uri}.")
    opened = Dataset(catalog, catalog.version(version), partitions or None, open_windows=open_windows)
    shards = opened.shards(split)
    if not shards:
        raise UsageError(f'These partitions have no records in the split "{split}".')
    if output_format == "sagemaker":
        click.echo(json.dumps([{"prefix": f"{catalog.uri}/"}, *(shard.path for shard in shards)], indent=1))
    else:
        click.echo("\n".join(opened.files(split)))
