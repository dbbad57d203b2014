"""Alerts under Airflow. A step alerts on its findings; a task on its failure; and the DAG on a task that could not."""

import copy
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowSensorTimeout, AirflowSkipException, AirflowTaskTimeout

from tfr_ops.airflow.backfill import BackfillAlerts, holds_alerts
from tfr_ops.airflow.dates import run_partition
from tfr_ops.airflow.failing import fail_for_good
from tfr_ops.airflow.links import pages_of, run_link
from tfr_ops.alerts.delivery import send_alert
from tfr_ops.alerts.digest import HeldAlert
from tfr_ops.alerts.links import Pages
from tfr_ops.errors import DataError, TfrOpsError, UsageError
from tfr_ops.report.result import RunResult, alert_text
from tfr_ops.spec import Spec, digest

Notifier = Callable[[Any], object]

ALERTED = "alerted"
"""The XCom of a task whose failure needs no further alert."""

log = logging.getLogger("airflow.task")


class Blocked(DataError):
    """A failure whose alert has been sent already."""


@dataclass(frozen=True, repr=False)
class TaskAlerts:
    """A spec with the DAG's notifiers. Airflow stores its repr, so that is only the name: alert URLs are secrets."""

    spec: Spec
    notifiers: Sequence[Notifier] = ()
    prefix: str = ""
    """What the ids of the dataset's tasks start with, where they are a group among the tasks of another DAG."""

    def __repr__(self) -> str:
        return self.spec.name

    def __deepcopy__(self, memo: object) -> "TaskAlerts":
        return self

    def alert(self, context: Any, what: str, message: str, *, may_wait: bool = False) -> None:
        """Alert by the spec's URLs and the notifiers. In a backfill, an alert that `may_wait` goes into the digest."""
        alert = self._alert(context, what, message)
        backfill = BackfillAlerts(self.spec, context)
        if may_wait and self.holds(context) and backfill.hold(alert):
            return
        reached: list[int] = []
        if failures := send_alert(self.spec, alert.title, alert.body, delivered=reached.append):
            log.error("%s", " ".join(failures))
            backfill.hold_for_another_try(alert, reached)
        self.notify(context, alert.title, alert.body)

    def _alert(self, context: Any, what: str, message: str) -> HeldAlert:
        run_id = context["run_id"]
        link = run_link(context)
        subject = run_id
        if "params" in context:  # The callback of a run with no task gets none.
            with suppress(TfrOpsError):
                is_rebuild = context["params"].get("rebuild")
                subject = "the rebuild" if is_rebuild else run_partition(self.spec, context) or run_id
        return HeldAlert(
            event=digest(run_id, what, message, context["ti"].try_number if "ti" in context else 0),
            title=f"{self.spec.name} {what}",
            body=f"{message}\n\nDataset: {self.spec.dataset}\nAirflow run: {link}",
            partition=subject,
            outcome="failed" if what.startswith("failed") else "late",
            cause=message,
            failure=True,
            link=link,
            pages=self.pages(context),
        )

    def pages(self, context: Any) -> Pages | None:
        return pages_of(context, self.prefix)

    def text(self, context: Any, result: RunResult) -> tuple[str, str]:
        """The title and the body of the alert on this result, with the link to its report."""
        pages = self.pages(context)
        return alert_text(self.spec.name, result, pages.report(result.verdict) if pages else None)

    def notify(self, context: Any, title: str, body: str) -> None:
        call_notifiers(self.notifiers, context, title, body)

    def holds(self, context: Any) -> bool:
        """Whether this run holds its alerts for a digest."""
        return self.has_listeners and holds_alerts(context)

    @property
    def has_listeners(self) -> bool:
        return bool(self.notifiers or any(self.spec.alerts))

    def end_run(self, context: Any, *, at_once: bool = False) -> None:
        """Send what a backfill has held, or what was not delivered, unless more runs are to come."""

        if self.has_listeners:
            notify = partial(self.notify, context) if self.notifiers else None
            BackfillAlerts(self.spec, context).end(notify, at_once=at_once)

    def notify_once(self, context: Any, title: str, body: str) -> None:
        """Tell the notifiers of findings. The step itself has sent those to the spec's URLs."""
        if self.notifiers and not self.holds(context):
            with once(context, digest(title)) as is_first_time:
                if is_first_time:
                    self.notify(context, title, body)

    @contextmanager
    def reporting(self, context: Any) -> Iterator[None]:
        """Bad data or a wrong spec fails the task at once. Anything else is retried, and alerts at the last try."""
        ti = context["ti"]
        task = context["task"]
        is_first = not any(other.startswith(self.prefix) for other in task.upstream_task_ids)
        is_last = not any(other.startswith(self.prefix) for other in task.downstream_task_ids)
        if self.holds(context) and is_first:
            BackfillAlerts(self.spec, context).begin()
        try:
            yield
        except AirflowSkipException:
            if is_last:
                self.end_run(context)
            raise
        except (TfrOpsError, AirflowTaskTimeout, AirflowSensorTimeout) as error:
            is_final = isinstance(error, DataError | UsageError | AirflowSensorTimeout)
            is_last_try = ti.try_number > ti.max_tries
            if is_final or is_last_try:
                self._report_failure(context, error)
            if is_final:
                fail_for_good(context, str(error))
            raise
        if is_last:
            self.end_run(context)

    def _report_failure(self, context: Any, error: BaseException) -> None:
        ti = context["ti"]
        was_announced = isinstance(error, Blocked) or _has_alerted(ti)
        ti.xcom_push(ALERTED, True)
        if not was_announced:
            message = str(error)
            if isinstance(error, AirflowTaskTimeout):
                message = "It took longer than airflow.execution_timeout allows."
            self.alert(context, f"failed in {ti.task_id}", message, may_wait=True)
        self.end_run(context)

    def run_failed(self, context: Any) -> None:
        """The DAG's callback for a red run, since a killed task runs none. `ti` is the last task that failed."""
        ti = context.get("ti")
        if ti is None or context["reason"] != "task_failure":
            self.alert(context, "failed", f"Airflow gives the reason {context['reason']}.")
        elif _parsed_dag(context) and not _has_alerted(ti):
            message = "It ended without a message, as when it is killed or its worker is lost. See its log in Airflow."
            self.alert(context, f"failed in {ti.task_id}", message)

    def run_succeeded(self, context: Any) -> None:
        """The DAG's callback for a green run. It alerts if that run had no task."""
        if "ti" not in context:
            message = (
                "Airflow starts no task in a run that is dated before the DAG's start_date, and shows it as green."
            )
            self.alert(context, "did not run", message)


def call_notifiers(notifiers: Sequence[Notifier], context: Any, title: str, body: str) -> None:
    alert = {"title": title, "body": body}
    for notifier in notifiers:
        try:  # On a copy, since a notifier overwrites its templates with what they gave.
            copy.deepcopy(notifier)({**context, "dag": _parsed_dag(context), "alert": alert})
        except Exception:
            log.exception("A notifier failed")


@contextmanager
def once(context: Any, key: str) -> Iterator[bool]:
    """Gives whether this task has yet to do something. Unlike XCom, the record outlasts retries and reschedules."""
    is_first_time = not context["task_state_store"].get(key)
    yield is_first_time
    if is_first_time:
        context["task_state_store"].set(key, True)


def _has_alerted(ti: Any) -> bool:
    """Whether any instance of this task has alerted. What fails one mapped task often fails hundreds."""
    return bool(ti.xcom_pull(task_ids=ti.task_id, key=ALERTED))


def _parsed_dag(context: Any) -> DAG | None:
    """The DAG as it was parsed, or None in a DAG's callback under `dag.test`.

    That has only a stored copy, which renders no template and reads no XCom. No task can have been killed there,
    since they all run in the same process.
    """
    return context["dag"] if isinstance(context["dag"], DAG) else None
