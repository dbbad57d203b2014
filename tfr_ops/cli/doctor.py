"""`tfr-ops doctor`."""

import shlex
from typing import TYPE_CHECKING

import click

from tfr_ops.cli.common import json_option, print_findings, print_json, print_table, size_text
from tfr_ops.errors import DataError
from tfr_ops.wording import plural, printable, span

if TYPE_CHECKING:
    from tfr_ops.doctor import Diagnosis
    from tfr_ops.doctor.report import FeatureReport

_MAX_FAULTS = 50


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--spec", metavar="SPEC", help="What the reader expects: a spec, or YAML with `features` alone.")
@click.option("--repair", metavar="DIR", help="Write the valid records to new files in this folder.")
@json_option
def doctor(files: tuple[str, ...], spec: str | None, repair: str | None, as_json: bool) -> None:
    """Diagnose any TFRecord files, and print code that parses them.

    FILE is a file, a folder or a glob, on disk or in a bucket. The exit code is 3 if there is a fault.
    """
    from tfr_ops.doctor import diagnose

    diagnosis = diagnose(files, spec, repair=repair)
    if as_json:
        print_json(diagnosis)
    else:
        _print_contents(diagnosis)
        _print_faults(diagnosis)
        _print_repairs(diagnosis, files)
    if not diagnosis.ok:
        raise click.exceptions.Exit(DataError.exit_code)


def _print_contents(diagnosis: "Diagnosis") -> None:
    files = [[file.file, file.compression, size_text(file.size), file.records, file.sound] for file in diagnosis.files]
    print_table(["file", "compression", "size", "records", "valid"], files)
    if diagnosis.features:
        click.echo(f"\n{plural(diagnosis.records, diagnosis.message)}:\n")
        print_table(["feature", "kind", "values", "present", "bytes"], map(_row, diagnosis.features))
        which = "those that TensorFlow can" if "ignore_errors" in diagnosis.code else "them"
        click.secho(f"\nThis code parses {which}:\n", bold=True)
        click.echo(diagnosis.code, nl=False)
    click.echo()


def _print_faults(diagnosis: "Diagnosis") -> None:
    from tfr_ops.findings import Finding

    shown = diagnosis.faults[:_MAX_FAULTS]
    print_findings(Finding(check=fault.check, severity=fault.severity, message=str(fault)) for fault in shown)
    if hidden := len(diagnosis.faults) - len(shown):
        click.echo(f"  ... and {hidden:,} more, which --json lists.")
    errors = sum(fault.severity == "error" for fault in diagnosis.faults)
    if errors:
        click.secho(f"{plural(errors, 'fault')}.", bold=True, fg="red")
    else:
        click.secho("No fault.", bold=True, fg="green")


def _print_repairs(diagnosis: "Diagnosis", given: tuple[str, ...]) -> None:
    for file in diagnosis.files:
        if file.repaired:
            click.echo(f"Wrote {plural(file.sound, 'record')} to {printable(file.repaired)}")
            if left := file.records - file.sound:
                click.secho(f"  and left out {left:,} of {file.records:,} for the faults above", fg="yellow")
    if any(file.sound < file.records for file in diagnosis.files):
        source = printable(shlex.quote(given[0])) if len(given) == 1 else "FOLDER"
        click.echo(f"To publish, use the original files: `tfr-ops init {source}`. A run may keep more than a repair.")


def _row(feature: "FeatureReport") -> list[object]:
    values = span(*feature.lengths)
    if feature.steps:
        values += f" in each of {span(*feature.steps)} steps"
    contents = _counted(feature.contents)
    if feature.sizes:
        contents += f"; {span(*feature.sizes)} B"
    name = feature.name if feature.name == feature.name.strip() else f'"{feature.name}"'
    return [name, _counted(feature.kinds), values, feature.present, contents]


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(name if len(counts) == 1 else f"{name} ({count:,})" for name, count in counts.items())
