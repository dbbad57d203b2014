"""Arguments and output that the commands share."""

import json
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from tfr_ops.wording import printable

if TYPE_CHECKING:
    from tfr_ops.catalog import Catalog
    from tfr_ops.findings import Finding

dataset_argument = click.argument("dataset")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
version_option = click.option("--version", metavar="VERSION", help="A number or a tag. By default, the latest.")
reason_option = click.option("--reason", help="Why. The version records it.")
partition_option = click.option("--partition", help="Only this partition.")


def open_catalog(dataset: str) -> "Catalog":
    """DATASET is <destination>/<name>, or the spec that makes it."""
    from tfr_ops.catalog import Catalog
    from tfr_ops.spec import load_spec
    from tfr_ops.storage.s3 import S3Store

    if dataset.lower().endswith((".yaml", ".yml")):
        spec = load_spec(dataset)
        return Catalog.open(spec.dataset, options=spec.storage_options)
    catalog = Catalog.open(dataset)
    if isinstance(catalog.store, S3Store):
        # Only a run writes there, and a run has the spec. So those objects show which key the spec names.
        catalog.store.inherit_kms_key("runs/")
    return catalog


def print_json(value: Any) -> None:
    from pydantic_core import to_jsonable_python

    text = json.dumps(to_jsonable_python(value, bytes_mode="base64"))
    click.echo(json.dumps(json.loads(text, parse_constant=str)))  # JSON has no NaN or Infinity, so they become strings.


def print_error(message: str) -> None:
    click.echo(f"{click.style('Error:', fg='red', bold=True)} {printable(message)}", err=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Whole numbers are grouped in thousands and aligned to the right."""
    cells = [list(row) for row in rows]
    texts = [
        [f"{cell:,}" if isinstance(cell, int) else printable(str(cell)) for cell in row] for row in [header, *cells]
    ]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    for number, row in enumerate(texts):
        line = "  ".join(
            (text.rjust if cells and isinstance(cells[0][at], int) else text.ljust)(widths[at])
            for at, text in enumerate(row)
        )
        click.secho(line.rstrip(), bold=not number)


def print_findings(findings: Iterable["Finding"], notes: Iterable[str] = ()) -> None:
    for finding in findings:
        topic = f"{finding.check}, {finding.feature}" if finding.feature else finding.check
        _print_item(finding.severity, "red" if finding.severity == "error" else "yellow", f"{topic}: {finding.message}")
    for note in notes:
        _print_item("note", None, note)


def _print_item(label: str, colour: str | None, text: str) -> None:
    width = shutil.get_terminal_size().columns - 12 if sys.stdout.isatty() else 10**6
    lines = textwrap.wrap(printable(text), max(width, 40), break_long_words=False, break_on_hyphens=False)
    click.echo(f"  {click.style(label.ljust(8), fg=colour)} " + ("\n" + " " * 11).join(lines))


def size_text(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} {unit}" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
