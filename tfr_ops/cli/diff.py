"""`tfr-ops diff`."""

from collections.abc import Callable
from typing import Any

import click

from tfr_ops.cli.common import dataset_argument, json_option, open_catalog, print_json, print_table
from tfr_ops.errors import UsageError
from tfr_ops.wording import printable

_SCHEMA_LINES = 40
_PARTITIONS_SHOWN = 5


@click.command()
@dataset_argument
@click.argument("old", required=False)
@click.argument("new", required=False)
@json_option
def diff(dataset: str, old: str | None, new: str | None, as_json: bool) -> None:
    """Compare two versions: partitions, spec, schema and statistics.

    OLD and NEW are numbers or tags. By default NEW is the latest version and OLD the one before it.
    """
    from tfr_ops.report.difference import difference

    catalog = open_catalog(dataset)
    later = catalog.version(new)
    if old is None and later.version == 1:
        raise UsageError(f"{catalog.uri} has only one version, so there is nothing to compare it with.")
    earlier = catalog.version(later.version - 1 if old is None else old)
    found = difference(catalog, earlier, later)
    if as_json:
        print_json(found)
    else:
        features = earlier.contract.features | later.contract.features
        _print(found, {name for name, feature in features.items() if feature.type == "timestamp"})


def _print(found: dict[str, Any], timestamps: set[str]) -> None:
    from tfr_ops.findings import quoted
    from tfr_ops.wording import listed, moment, number, percent

    old, new = found["old"], found["new"]
    click.secho(f"{found['dataset']}, version {old['version']} -> {new['version']}", bold=True)
    click.echo(f"  records  {old['records']:,} -> {new['records']:,} ({new['records'] - old['records']:+,})")
    for change, names in found["partitions"].items():
        if names:
            click.echo(f"  {change.replace('_', ' '):<8} {printable(listed(name or 'the data' for name in names))}")
    for change in found["spec"]:
        click.echo(f"  spec     {printable(change)}")
    for name, messages in list(found["membership"].items())[:_PARTITIONS_SHOWN]:
        click.echo(f"  splits   {printable(' '.join([f'{name}:'] * bool(name) + messages))}")
    rows = []
    for name, figures in found["features"].items():
        text = moment if name in timestamps else number
        typical = _change(figures, "median", text) or _change(figures, "commonest", lambda value: quoted(value, 20))
        drift = "" if figures["drift"] is None or name in timestamps else f"{figures['drift']:.2f}"
        mean = "" if name in timestamps else _change(figures, "mean", number)
        rows.append([name, _change(figures, "missing", percent), typical, mean, drift])
    click.echo()
    print_table(["feature", "missing", "median or commonest", "mean", "drift"], rows)
    if lines := found["schema"]:
        click.secho("\nThe schema has changed:", bold=True)
        for line in lines[:_SCHEMA_LINES]:
            click.secho(printable(line), fg={"+": "green", "-": "red"}.get(line[0]))
        if len(lines) > _SCHEMA_LINES:
            click.echo(f"... and {len(lines) - _SCHEMA_LINES:,} more lines, which --json lists")


def _change(feature: dict[str, Any], figure: str, text: Callable[[Any], str]) -> str:
    old, new = (text(side[figure]) if side and figure in side else "" for side in (feature["old"], feature["new"]))
    return old if old == new else f"{old or 'none'} -> {new or 'none'}"
