"""The DAG of one spec."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from airflow.sdk import DAG, Asset, CronDataIntervalTimetable, Param, TaskGroup
from croniter import croniter

from tfr_ops.airflow.alerting import Notifier, TaskAlerts
from tfr_ops.airflow.dates import date_format
from tfr_ops.airflow.sensor import WaitForData
from tfr_ops.airflow.tasks import Ingest, LateSides, PlanUnits, Publish, Units, Validate
from tfr_ops.operations.run.tasks import StageName
from tfr_ops.plan.outline import has_late_sides
from tfr_ops.spec import Spec
from tfr_ops.spec.load import SpecLike, load_spec

TAG = "tfr-ops"

# Enough to fit constants, exchange by key, sort, merge and write. `plan_validate` does any passes beyond these.
_TRANSFORM_PASSES = 6
_LONG_AGO = datetime(1970, 1, 2, tzinfo=UTC)


def dataset_asset(spec: SpecLike) -> Asset:
    """The asset that the spec's DAG updates with each new version. Its events hold `dataset`, `version`, `partition`.

    Args:
        spec: The path of a YAML file, a dict with the same content, or a loaded spec.
    """
    return Asset(load_spec(spec).dataset)


def dataset_dag(spec: SpecLike, *, notifiers: Sequence[Notifier] = (), **dag_arguments: Any) -> DAG:
    """The DAG that takes one partition through the five stages. Making it touches no store.

    Args:
        spec: The path of a YAML file, a dict with the same content, or a loaded spec.
        notifiers: Airflow notifiers. Each is called for every alert, with `alert.title` and `alert.body` in its
            context.
        **dag_arguments: Passed on to Airflow's `DAG`. `tags`, `params`, `default_args`, `on_failure_callback` and
            `on_success_callback` add to what the spec gives. Any other replaces it.
    """
    alerts = TaskAlerts(load_spec(spec), notifiers)
    with DAG(**_merged(_arguments_from_spec(alerts), dag_arguments)) as dag:
        _add_tasks(alerts)
    # Airflow gives a manual run no task that starts after the run's date, and shows that run as green. The tasks'
    # dates also bound the schedule, which matters when catching up, and until the first period has ended.
    if dag.start_date and not dag.catchup and _first_run_due(dag) <= datetime.now(UTC):
        for task in dag.tasks:
            task.start_date = _LONG_AGO
    return dag


def _first_run_due(dag: DAG) -> datetime:
    from airflow.serialization.encoders import coerce_to_core_timetable
    from airflow.timetables.base import TimeRestriction

    restriction = TimeRestriction(dag.start_date, None, catchup=True)
    first = coerce_to_core_timetable(dag.timetable).next_dagrun_info_v2(last_dagrun_info=None, restriction=restriction)
    return first.run_after if first else dag.start_date


def _arguments_from_spec(alerts: TaskAlerts) -> dict[str, Any]:
    spec = alerts.spec
    settings = spec.airflow
    start = settings.start_date
    if start and not start.tzinfo:
        start = start.replace(tzinfo=ZoneInfo(settings.timezone))
    each_task = {"retries", "retry_delay", "execution_timeout", "pool", "queue", "owner"}
    return {
        "dag_id": spec.name,
        "description": f"{spec.source.uri} to {spec.dataset}",
        "schedule": timetable(spec),
        "start_date": start,
        "catchup": False,
        "params": _params(spec),
        "tags": [TAG, *settings.tags],
        "default_args": settings.model_dump(include=each_task, exclude_none=True),
        "on_failure_callback": [alerts.run_failed],
        "on_success_callback": [alerts.run_succeeded],
        **settings.model_dump(include={"max_active_runs"}, exclude_none=True),
    }


def _merged(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
    """The caller's lists and mappings add to ours, on which the tasks and the plugin rely. Other values replace."""
    merged = ours | theirs
    for key in theirs.keys() & {"params", "default_args"}:
        merged[key] = ours[key] | dict(theirs[key] or {})
    for key in theirs.keys() & {"tags", "on_failure_callback", "on_success_callback"}:
        given = theirs[key] or ()
        merged[key] = [*ours[key], given] if callable(given) else [*ours[key], *given]
    return merged


def timetable(spec: Spec) -> Any:
    """Given a bare cron string, Airflow dates a run by the day it starts, whose data is not there yet."""
    schedule = spec.airflow.schedule
    if schedule is None:
        return None
    cron = CronDataIntervalTimetable(schedule, timezone=spec.airflow.timezone)
    if not croniter.is_valid(cron.expression):
        fix = 'Write a cron expression such as "0 6 * * *", or "@hourly", "@daily", "@weekly" or "@monthly"'
        raise spec.origin.error(("airflow", "schedule"), f"{schedule!r} is not a schedule. {fix}")
    return _named_by_partition(cron) if spec.source.partitioned else cron


def _named_by_partition(cron: Any) -> Any:
    """Airflow stores a DAG with a timetable of ours only if a plugin has registered that."""
    from airflow.plugins_manager import get_timetables_plugins

    ours = get_timetables_plugins().get("tfr_ops.airflow.timetable.PartitionTimetable")
    return ours(cron.expression, timezone=cron.timezone) if ours else cron


def _params(spec: Spec) -> dict[str, Param]:
    partition = Param(None, type=["null", "string"], description="Left empty, it is the run's logical date.")
    rebuild = Param(False, type="boolean", description="Switch all partitions to changed features or transforms.")
    return {"partition": partition, "rebuild": rebuild} if spec.source.partitioned else {"rebuild": rebuild}


def _add_tasks(alerts: TaskAlerts) -> None:
    spec = alerts.spec

    def mapped(task_id: str, stage: StageName, planner: Any) -> Any:
        units = Units.partial(task_id=task_id, alerts=alerts, stage=stage, map_index_template="{{ task.share.label }}")
        return units.expand(share=planner.output)

    def plan(task_id: str, stage: StageName, number: int, after: Any) -> Any:
        # A stage starts when the one before had nothing to do, too.
        rule = "none_failed" if number == 1 else "all_success"
        return after >> PlanUnits(task_id=task_id, alerts=alerts, stage=stage, number=number, trigger_rule=rule)

    ingest = Ingest(task_id="ingest", alerts=alerts)
    if wait := spec.airflow.waiting(spec.source.partitioned):
        WaitForData(task_id="wait", alerts=alerts, wait=wait) >> ingest
    last = mapped("convert", "convert", ingest)
    last = mapped("transform", "transform", plan("plan_transform", "transform", 1, last))
    with TaskGroup("more_passes", prefix_group_id=False, tooltip="A small partition skips these."):
        for number in range(2, _TRANSFORM_PASSES + 1):
            last = mapped(f"transform_pass{number}", "transform", plan(f"plan_pass{number}", "transform", number, last))
        last = mapped("validate_shards", "validate", plan("plan_validate", "validate", 1, last))
    validate = last >> Validate(task_id="validate", alerts=alerts, trigger_rule="none_failed")
    publish = validate >> Publish(
        task_id="publish",
        alerts=alerts,
        uri=spec.dataset,
        conn_id=spec.airflow.conn_id_for(spec.dataset),
        date_format=date_format(spec),
        time_zone=spec.airflow.timezone,
        outlets=[dataset_asset(spec)],
        trigger_rule="none_failed",
    )
    if has_late_sides(spec):
        # It does not wait for this partition's verdict, which says nothing about the others.
        ingest >> LateSides(task_id="late_sides", alerts=alerts, outlets=[dataset_asset(spec)])
    if approval := spec.airflow.approval:
        from tfr_ops.airflow.approval import approval_tasks

        ask, ask_again = approval_tasks(alerts, approval.timeout)
        validate >> ask
        [ask, ask_again] >> publish
