"""`tfr-ops compile-kernels`."""

import click

from tfr_ops.cli.common import json_option, print_json


@click.command("compile-kernels")
@json_option
def compile_kernels(as_json: bool) -> None:
    """Compile the loops that read and write records, so that the first run does not have to.

    It takes about half a minute, once for each installation.
    """
    from tfr_ops.operations.kernels import fill_cache

    fill_cache()
    if as_json:
        print_json({"compiled": True})
    else:
        click.echo("The kernels are compiled.")
