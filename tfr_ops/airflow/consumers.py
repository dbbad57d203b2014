"""For DAGs that read a dataset: which version to take, and asset events for versions that Airflow did not make."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.sdk import DAG, Asset, BaseSensorOperator

from tfr_ops.airflow.connections import dataset_catalog
from tfr_ops.catalog import Catalog, Version
from tfr_ops.spec import Spec
from tfr_ops.spec.airflow import Watch
from tfr_ops.spec.load import SpecLike, load_spec

_EVENTS_READ = 50
"""How many of the newest asset events are searched for a version."""
_FOR_EVER = timedelta(days=3650)


def version_to_train_on(spec: SpecLike, events: Iterable[Any] = ()) -> int:
    """The newest version among a run's asset events, unless data has been rolled back or dropped since.

    Then, and in a run without events, it is the dataset's latest.

    Args:
        spec: The dataset's spec: its path, a mapping or a `Spec`.
        events: The events that started the run, from Airflow's `triggering_asset_events`.
    """
    catalog = dataset_catalog(load_spec(spec))
    latest = catalog.version().version
    announced = max((event.extra["version"] for event in events if "version" in event.extra), default=latest)
    actions = [version.action for version in catalog.history(start=announced)]
    all_are_kept = len(actions) == latest - announced + 1
    was_undone = any(action in ("rollback", "drop") for action in actions[1:])
    return announced if all_are_kept and not was_undone else latest


class WaitForVersion(BaseSensorOperator):
    """Succeeds, and so emits its event, once the latest version is one that no Airflow run has announced.

    Args:
        spec: The dataset's spec.
        **operator_arguments: For Airflow's sensor, such as `task_id` and `poke_interval`.
    """

    def __init__(self, *, spec: Spec, **operator_arguments: Any) -> None:
        super().__init__(inlets=[Asset(spec.dataset)], outlets=[Asset(spec.dataset)], **operator_arguments)
        self._spec = spec

    def poke(self, context: Any) -> bool:
        latest = _last_change_for_training(dataset_catalog(self._spec))
        if latest is None or latest.made_by.get("airflow_run"):
            return False
        events = context["inlet_events"][self.inlets[0]].ascending(False).limit(_EVENTS_READ)
        if any(event.extra.get("version") == latest.version for event in events):
            return False
        event = {"dataset": self._spec.dataset, "version": latest.version, "partition": latest.partition or None}
        context["outlet_events"][self.outlets[0]].extra = event
        return True


def _last_change_for_training(catalog: Catalog) -> Version | None:
    """The latest version that did more than add a partition whose window is open."""
    version = catalog.latest()
    while version and version.awaits_window:
        if version.version == 1:
            return None
        earlier = next(catalog.history(version.version - 1, version.version), None)
        if earlier is None:  # `gc` has removed it, so there is no telling.
            return version
        version = earlier
    return version


def watch_dag(spec: SpecLike, **dag_arguments: Any) -> DAG:
    """The DAG `<name>_watch`, which emits the dataset's asset event for what the command commits: a rollback, say.

    Args:
        spec: The dataset's spec: its path, a mapping or a `Spec`.
        **dag_arguments: Any arguments of Airflow's `DAG`, such as `tags`. Each replaces what the spec gives.
    """
    spec = load_spec(spec)
    settings = spec.airflow
    defaults = {
        "description": f"Announces the versions of {spec.dataset} that are made outside Airflow",
        "schedule": "@continuous",
        "start_date": datetime(2020, 1, 1, tzinfo=UTC),
        "catchup": False,
        "max_active_runs": 1,
        "tags": list(settings.tags),
        "default_args": settings.model_dump(include={"retry_delay", "pool", "queue", "owner"}, exclude_none=True),
    }
    with DAG(f"{spec.name}_watch", **(defaults | dag_arguments)) as dag:
        WaitForVersion(
            task_id="announce",
            spec=spec,
            mode="reschedule",
            poke_interval=(settings.watch or Watch()).every,
            timeout=_FOR_EVER,
            retries=max(settings.retries, 1),  # Or a store that is down would be asked without a pause.
        )
    return dag
