"""`tfr-ops reject`."""

import click

from tfr_ops.cli.common import dataset_argument, json_option, open_catalog, print_json
from tfr_ops.cli.decision import run_to_decide, verdict_option
from tfr_ops.errors import UsageError
from tfr_ops.wording import printable


@click.command()
@dataset_argument
@click.option("--partition", help="Needed where more than one is blocked.")
@click.option("--reason", required=True, help="Why the data is not wanted. It is recorded.")
@click.option("--by", "who", help="Who decides. By default, your user name.")
@verdict_option
@json_option
def reject(
    dataset: str, partition: str | None, reason: str, who: str | None, verdict: str | None, as_json: bool
) -> None:
    """Record that a blocked build is not wanted, and who and why."""
    from tfr_ops.catalog import decisions
    from tfr_ops.catalog.history import current_user

    if not reason.strip():
        raise UsageError("--reason is empty. Say why the data is not wanted.")
    catalog = open_catalog(dataset)
    run = run_to_decide(catalog, partition, verdict)
    subject = run.partition or "The build"
    if (judged := catalog.find_verdict(run.verdict)) is None:
        raise UsageError(f"{subject} has no build left to reject in {catalog.uri}: gc has removed it.")
    rejection = decisions.reject(catalog, judged, who or current_user(), reason)
    if as_json:
        about = {"status": "rejected", "dataset": catalog.uri, "partition": run.partition or None}
        print_json(rejection.model_dump() | about)
    else:
        click.echo(printable(f"{subject} is rejected by {rejection.who}. Corrected data will be judged as usual."))
