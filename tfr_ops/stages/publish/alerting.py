"""Sending a run's findings to the spec's alerts."""

from contextlib import suppress

from tfr_ops.alerts.delivery import destinations, send_alert
from tfr_ops.alerts.digest import HeldAlert, delivery_mark, hold
from tfr_ops.engine.context import Context
from tfr_ops.engine.job import Job
from tfr_ops.errors import StoreError
from tfr_ops.findings import Finding
from tfr_ops.report.result import RunResult, alert_text
from tfr_ops.spec import digest


def announce(context: Context, job: Job, result: RunResult) -> RunResult:
    """Alert on the findings, once however often the run is retried. A failed delivery joins them as a warning."""
    is_wanted = any(context.spec.alerts) or context.digest_sender is not None
    if not result.findings or not is_wanted or _already_announced(context, job, result):
        return result
    blocked = result.status == "blocked"
    blocked_run = [job.run_id] if blocked else False  # Each run that is blocked alerts anew.
    event = digest(job.partition, job.conversion, blocked_run, result.findings)
    title, body = alert_text(context.spec.name, result)
    if context.digest_sender:
        outcome = "blocked" if blocked else "published with warnings"
        texts = {"title": title, "body": body, "outcome": outcome, "cause": result.findings[0].message}
        with suppress(StoreError):  # Then it is sent now.
            alert = HeldAlert(event=event, partition=job.partition, failure=blocked, **texts)
            hold(context.store, context.digest_sender, alert)
            return result

    def mark(number: int) -> None:
        with suppress(StoreError):  # At worst the alert is repeated.
            context.store.create(delivery_mark(event, number), b"")

    failures = send_alert(
        context.spec,
        title,
        body,
        failure=blocked,
        only=[number for number in destinations(context.spec) if not context.store.stat(delivery_mark(event, number))],
        delivered=mark,
    )
    undelivered = [Finding(check="alerts", severity="warning", message=failure) for failure in failures]
    return result.model_copy(update={"findings": result.findings + undelivered})


def _already_announced(context: Context, job: Job, result: RunResult) -> bool:
    """Unchanged data was announced before, unless this is a retry of the Airflow run that committed it."""
    if result.status != "unchanged":
        return False
    entry = context.catalog(job.rebuild).version(result.version).partitions[job.partition]
    is_retry = job.run_id is not None and entry.run_id == job.run_id and entry.accepted is None
    return not is_retry
