"""`tfr-ops erase`."""

from typing import TYPE_CHECKING, TextIO

import click

from tfr_ops.cli.common import dataset_argument, json_option, open_catalog, print_json
from tfr_ops.errors import UsageError
from tfr_ops.wording import listed, plural, printable

if TYPE_CHECKING:
    from tfr_ops.operations.erase import EraseResult


@click.command()
@dataset_argument
@click.option("--key", "pairs", metavar="FEATURE=VALUE", multiple=True, help="As in the source. May be repeated.")
@click.option(
    "--keys",
    "file",
    type=click.File(encoding="utf-8-sig"),
    help="A file with FEATURE=VALUE on each line, or with a feature's name above its values.",
)
@click.option("--reason", required=True, help="Why. The dataset records it.")
@click.option("--by", "who", help="Who asks for it. By default, your user name.")
@click.option("--dry-run", is_flag=True, help="Count the records, and change nothing.")
@json_option
def erase(
    dataset: str,
    pairs: tuple[str, ...],
    file: TextIO | None,
    reason: str,
    who: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Remove the records with some values from every version, for good."""
    from tfr_ops.catalog.history import current_user
    from tfr_ops.operations import erase as erasing

    if not reason.strip():
        raise UsageError("--reason is empty. Say why the records are erased.")
    catalog = open_catalog(dataset)
    try:
        lines = list(file or ())
    except UnicodeDecodeError:
        raise UsageError("The file of keys is not UTF-8. Save it as that.") from None
    for target in erasing.parse_targets(catalog.version().contract, pairs, lines):
        result = erasing.erase(catalog, target, who or current_user(), reason, dry_run=dry_run)
        if as_json:
            print_json(result)
        else:
            _print(result)


def _print(result: "EraseResult") -> None:
    keys = f"{plural(result.values, 'value')} of {printable(result.feature)}"
    records = plural(result.records, "record")
    if result.dry_run:
        click.echo(f"This was a dry run. Version {result.version} has {records} with {keys}.")
    else:
        click.echo(f"Erased {keys}: {records} of the latest version, which is now {result.version}.")
    if result.shards:
        names = listed(name or "the data" for name in result.partitions)
        click.echo(
            f"  In all kept versions, such records lie in {plural(result.shards, 'shard')} of {printable(names)}."
        )
    else:
        click.echo("  No kept version has such a record. Check the value, unless it was erased before.")
    if result.quarantined:
        click.echo(f"  The quarantines have lost {plural(result.quarantined, 'record')}.")
    click.echo("Not reached:")
    for sentence in result.not_reached:
        click.echo(f"  - {printable(sentence)}")
