"""Arguments and output that the commands share."""

import json
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from tfr_ops.wording import listed, printable

if TYPE_CHECKING:
    from tfr_ops.catalog import Catalog
    from tfr_ops.findings import Finding

_LABEL_WIDTH = 8
_NARROWEST_TEXT = 40

dataset_argument = click.argument("dataset")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
version_option = click.option("--version", metavar="VERSION", help="A number or a tag. By default, the latest.")
reason_option = click.option("--reason", help="Why. The version records it.")
partition_option = click.option("--partition", help="Only this partition.")
partitions_option = click.option(
    "--partition", "partitions", multiple=True, help="Only this partition. May be repeated."
)
open_windows_option = click.option(
    "--open-windows", is_flag=True, help="Also the partitions whose labels are still due."
)
workers_option = click.option("--workers", type=click.IntRange(min=1), help="By default, one for each core.")


def open_catalog(dataset: str) -> "Catalog":
    """Open the argument DATASET, which is <destination>/<name> or the spec that makes it."""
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
    """Print aligned columns. Whole numbers are grouped in thousands, and their columns are aligned to the right."""
    body = [list(row) for row in rows]
    first_row = body[0] if body else header
    is_numeric = [isinstance(cell, int) for cell in first_row]
    texts = [[_cell_text(cell) for cell in row] for row in [header, *body]]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    for number, row in enumerate(texts):
        padded = [
            text.rjust(width) if to_the_right else text.ljust(width)
            for text, width, to_the_right in zip(row, widths, is_numeric, strict=True)
        ]
        click.secho("  ".join(padded).rstrip(), bold=number == 0)


def _cell_text(cell: Any) -> str:
    return f"{cell:,}" if isinstance(cell, int) else printable(str(cell))


def print_findings(findings: Iterable["Finding"], notes: Iterable[str] = ()) -> None:
    from tfr_ops.findings import heading

    for finding in findings:
        topic = heading(finding.check, finding.feature)
        _print_item(finding.severity, "red" if finding.severity == "error" else "yellow", f"{topic}: {finding.message}")
    for note in notes:
        _print_item("note", None, note)


def _print_item(label: str, colour: str | None, text: str) -> None:
    """Print a label and its text. On a terminal the text is wrapped, and stays clear of the label."""
    indent = " " * (_LABEL_WIDTH + 3)
    width = sys.maxsize
    if sys.stdout.isatty():
        width = max(shutil.get_terminal_size().columns - len(indent) - 1, _NARROWEST_TEXT)
    lines = textwrap.wrap(printable(text), width, break_long_words=False, break_on_hyphens=False)
    wrapped = f"\n{indent}".join(lines)
    click.echo(f"  {click.style(label.ljust(_LABEL_WIDTH), fg=colour)} {wrapped}")


def size_text(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} {unit}" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"


def print_outdated(catalog: "Catalog") -> None:
    """After a command that has no spec, and so cannot build the partitions that look back on what it has changed."""
    from tfr_ops.catalog.outdated import outdated_partitions

    if names := outdated_partitions(catalog, catalog.version()):
        click.echo(f"Now out of date: {printable(listed(names))}. The next run, of any partition, builds them again.")
