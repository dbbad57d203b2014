"""Which run `accept` and `reject` decide on."""

import re
import shlex
from typing import TYPE_CHECKING

import click

from tfr_ops.cli.subject import choose_run
from tfr_ops.errors import UsageError

if TYPE_CHECKING:
    from tfr_ops.catalog import Catalog, LastRun

_KEY = re.compile(r"\w[\w.-]*")

verdict_option = click.option(
    "--verdict",
    metavar="KEY",
    help="That of the report that you read. If a later run has other data or findings, nothing is decided.",
)


def run_to_decide(catalog: "Catalog", partition: str | None, verdict: str | None) -> "LastRun":
    """The partition's last run. Given the verdict that was read, it is an error unless that run says the same."""
    from tfr_ops.catalog.shown import shown_key

    if verdict is None:
        return choose_run(catalog, partition)
    reported = catalog.find_verdict(verdict) if _KEY.fullmatch(verdict) else None
    if reported is None:
        raise UsageError(f'{catalog.uri} has no verdict "{verdict}". It is misspelt, or gc has removed it.')
    if partition not in (None, reported.partition):
        subject = reported.partition or "the whole dataset"
        raise UsageError(f"The verdict {verdict} is of {subject}, not of {partition}.")
    run = choose_run(catalog, reported.partition)
    last = catalog.find_verdict(run.verdict)
    if last is None or shown_key(last.key, last.findings) != shown_key(reported.key, reported.findings):
        options = ["--partition", reported.partition] if reported.partition else []
        report = shlex.join(["tfr-ops", "report", catalog.uri, *options])
        raise UsageError(
            f"A later run has replaced the report that you read, so nothing was decided. See the new one: `{report}`."
        )
    return run
