"""`tfr-ops init`."""

import json

import click

from tfr_ops.wording import printable


@click.command()
@click.argument("source", required=False)
@click.option("--name", help="Of the dataset. By default, that of the file or folder.")
@click.option("--destination", help="A folder, or a prefix in s3://, gs:// or az://. By default, ./datasets.")
@click.option("--json-schema", is_flag=True, help="Print the JSON Schema of all specs instead, for an editor.")
def init(source: str | None, name: str | None, destination: str | None, json_schema: bool) -> None:
    """Print a spec that is inferred from the data.

    SOURCE is a file, a folder or a glob, local or in a bucket. Save the spec, and give it to `tfr-ops run`.
    """
    has_both = json_schema and source is not None
    has_neither = not json_schema and source is None
    if has_both or has_neither:
        raise click.UsageError("Give either SOURCE or --json-schema.")
    if source is None:
        from tfr_ops.inference.json_schema import spec_schema

        click.echo(json.dumps(spec_schema(), indent=2))
        return
    from tfr_ops.inference.infer import draft_spec

    draft = draft_spec(source, name, destination)
    click.echo(draft.text().encode(), nl=False)  # A spec is UTF-8, whatever the locale.
    for note in draft.notes:
        click.echo(f"Note: {printable(note)}", err=True)
