"""`tfr-ops tag`."""

import click

from tfr_ops.cli.common import dataset_argument, json_option, open_catalog, print_json, print_table, version_option
from tfr_ops.errors import UsageError


@click.command()
@dataset_argument
@click.argument("name", required=False)
@version_option
@click.option("--delete", is_flag=True, help="Remove the tag. Its version stays until gc.")
@json_option
def tag(dataset: str, name: str | None, version: str | None, delete: bool, as_json: bool) -> None:
    """Pin a version by name, or list the tags."""
    from tfr_ops.catalog import history

    catalog = open_catalog(dataset)
    if name is None and (delete or version):
        raise UsageError("Name the tag, as in `tfr-ops tag DATASET NAME`.")
    if name is None:
        catalog.require_version()
    elif delete:
        history.remove_tag(catalog, name)
    else:
        history.add_tag(catalog, name, version)
    if as_json:
        print_json(catalog.tags())
    else:
        print_table(["tag", "version"], catalog.tags().items())
