"""The tasks of one spec, as a group for any DAG."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

from airflow.sdk import Asset, TaskGroup
from airflow.sdk.definitions._internal.contextmanager import DagContext, TaskGroupContext

from tfr_ops.airflow.alerting import Notifier, TaskAlerts
from tfr_ops.airflow.dates import date_format
from tfr_ops.airflow.sensor import WaitForData
from tfr_ops.airflow.tasks import Dependents, HandOn, Ingest, LateSides, PlanUnits, Publish, Units, Validate
from tfr_ops.errors import UsageError, require_known
from tfr_ops.operations.run.tasks import StageName
from tfr_ops.plan.outline import has_dependents, has_late_sides, most_passes
from tfr_ops.spec import Spec
from tfr_ops.spec.airflow import StageOfRun
from tfr_ops.spec.load import SpecLike, load_spec

TAG = "tfr-ops"
"""By this tag the plugin finds the DAGs that make datasets."""
FOR_EACH_TASK = {"retries", "retry_delay", "execution_timeout", "pool", "queue", "owner"}

StageArguments = Mapping[str, Mapping[str, Any]]

_AFTER_SKIPS = "none_failed_min_one_success"
"""A task with this rule follows `ingest` too. It runs after skipped passes, but not after a skipped `ingest`."""
_NOT_ABOUT_THE_MACHINE = {"execution_timeout", "pool", "retries", "retry_delay", "priority_weight"}


class DatasetTasks(TaskGroup):
    """The TaskGroup that `dataset_tasks` returns.

    Attributes:
        output: An XComArg of `{"dataset": ..., "version": ..., "partition": ...}`. It takes a key too.
    """

    output: Any


def dataset_asset(spec: SpecLike) -> Asset:
    """The asset that the spec's DAG updates with each new version. Its events hold `dataset`, `version`, `partition`.

    Args:
        spec: The path of a YAML file, a dict with the same content, or a loaded spec.
    """
    return Asset(load_spec(spec).dataset)


def dataset_tasks(
    spec: SpecLike,
    *,
    group_id: str | None = None,
    partition: Any = None,
    notifiers: Sequence[Notifier] = (),
    stages: StageArguments | None = None,
) -> DatasetTasks:
    """The tasks that take one partition through the five stages, as a group in the DAG that is being defined.

    The group fails if the build is blocked. Otherwise its `output` names the version that holds the data, new or not.

    Args:
        spec: The path of a YAML file, a dict with the same content, or a loaded spec.
        group_id: By default, the spec's name.
        partition: The partition's name, as a template or an XComArg. By default, the run's logical date.
        notifiers: Airflow notifiers. Each is called for every alert, with `alert.title` and `alert.body` in its
            context.
        stages: By the name of a stage, arguments for its operators, such as `queue` or `executor_config`. They add to
            the spec's `airflow.stages`.
    """
    spec = load_spec(spec)
    dag = DagContext.get_current()
    if dag is None:
        raise UsageError(
            "Call dataset_tasks inside `with DAG(...):` or a @dag function. dataset_dag makes a whole DAG."
        )
    dag.tags.add(TAG)
    with DatasetTasks(group_id or spec.name.replace(".", "_"), default_args=_default_arguments(spec, dag)) as group:
        alerts = TaskAlerts(spec, notifiers, prefix=f"{group.group_id}.")
        tasks = TaskGraph(alerts, stages)
        validate, publishers = tasks.add(partition)
        version = HandOn(task_id="version", multiple_outputs=True, trigger_rule=_AFTER_SKIPS, **tasks.of("publish"))
        version.set_upstream([validate, *publishers])
    group.output = version.output
    return group


def _default_arguments(spec: Spec, dag: Any) -> dict[str, Any]:
    """What the spec sets, over what the DAG and its groups do, over the spec's defaults."""
    inherited = dag.default_args | TaskGroupContext.get_current(dag).default_args
    defaults = spec.airflow.model_dump(include=FOR_EACH_TASK, exclude_none=True)
    return defaults | inherited | spec.airflow.model_dump(include=FOR_EACH_TASK, exclude_none=True, exclude_unset=True)


class TaskGraph:
    """Adds a spec's tasks to the DAG or the group that is being defined."""

    def __init__(self, alerts: TaskAlerts, stages: StageArguments | None) -> None:
        self._alerts = alerts
        self._spec = alerts.spec
        for stage in stages or ():
            require_known("A run", "stage", stage, get_args(StageOfRun))
        self._placed = {
            stage: _placement(self._spec, stage) | dict((stages or {}).get(stage, {})) for stage in get_args(StageOfRun)
        }

    def of(self, stage: str) -> dict[str, Any]:
        """The arguments of each operator of this stage."""
        return {"alerts": self._alerts, **self._placed[stage]}

    def add(self, partition: Any = None) -> tuple[Any, list[Any]]:
        """Returns the task `validate`, and the tasks that publish."""
        spec = self._spec
        ingest = Ingest(
            task_id="ingest", partition=partition, keeps_stages_apart=self._are_apart(), **self.of("ingest")
        )
        if wait := spec.airflow.waiting(spec.source.partitioned):
            WaitForData(task_id="wait", wait=wait, partition=partition, **self.of("ingest")) >> ingest
        last = self._mapped("convert", "convert", ingest)
        passes = most_passes(spec) + spec.airflow.extra_passes
        for number in range(1, passes + 1):
            is_first = number == 1
            planner_id = "plan_transform" if is_first else f"plan_pass{number}"
            after = [ingest, last] if is_first else [last]
            planner = self._planner(planner_id, "transform", number, after, is_final=number == passes)
            last = self._mapped("transform" if is_first else f"transform_pass{number}", "transform", planner)
        planner = self._planner("plan_validate", "validate", 1, [ingest, last], is_final=True)
        last = self._mapped("validate_shards", "validate", planner)
        validate = [ingest, last] >> Validate(task_id="validate", trigger_rule=_AFTER_SKIPS, **self.of("validate"))
        publish = validate >> Publish(
            task_id="publish",
            uri=spec.dataset,
            conn_id=spec.airflow.conn_id_for(spec.dataset),
            date_format=date_format(spec) if partition is None else None,
            time_zone=spec.airflow.timezone,
            outlets=[dataset_asset(spec)],
            trigger_rule=_AFTER_SKIPS,
            **self.of("publish"),
        )
        if approval := spec.airflow.approval:
            from tfr_ops.airflow.approval import approval_tasks

            ask, ask_again = approval_tasks(self._alerts, approval, self._placed["publish"])
            validate >> ask
            [ask, ask_again] >> publish
        publishers = [publish]
        others = {"outlets": [dataset_asset(spec)], **self.of("transform")}
        if has_late_sides(spec):  # It does not wait for this partition's verdict, which says nothing about the others.
            publishers.append(ingest >> LateSides(task_id="late_sides", **others))
        if has_dependents(spec):
            publishers.append(
                [ingest, publish] >> Dependents(task_id="dependents", trigger_rule=_AFTER_SKIPS, **others)
            )
        return validate, publishers

    def _are_apart(self) -> bool:
        """Whether a small partition cannot be converted and transformed where it is validated."""
        places = [
            {key: value for key, value in self._placed[stage].items() if key not in _NOT_ABOUT_THE_MACHINE}
            for stage in get_args(StageName)
        ]
        return any(place != places[0] for place in places)

    def _mapped(self, task_id: str, stage: StageName, planner: Any) -> Any:
        units = Units.partial(
            task_id=task_id, stage=stage, map_index_template="{{ task.share.label }}", **self.of(stage)
        )
        return units.expand(share=planner.output)

    def _planner(self, task_id: str, stage: StageName, number: int, after: list[Any], *, is_final: bool) -> Any:
        rule = _AFTER_SKIPS if number == 1 else "all_success"
        return after >> PlanUnits(
            task_id=task_id, stage=stage, number=number, is_final=is_final, trigger_rule=rule, **self.of(stage)
        )


def _placement(spec: Spec, stage: StageOfRun) -> dict[str, Any]:
    placement = spec.airflow.stages.get(stage)
    arguments = placement.model_dump(exclude_none=True) if placement else {}
    if isinstance(pod := arguments.get("executor_config", {}).get("pod_override"), dict):
        try:
            from airflow.providers.cncf.kubernetes.pod_generator import PodGenerator
        except ImportError:
            keys = "airflow", "stages", stage, "executor_config"
            raise spec.origin.error(keys, "a pod_override needs apache-airflow-providers-cncf-kubernetes") from None
        arguments["executor_config"]["pod_override"] = PodGenerator.deserialize_model_dict(pod)
    return arguments
