"""A DAG for every spec in a folder.

Airflow drops all DAGs of a file that has an import error. So one file calls `dataset_dags`, which skips broken
specs, and another calls `check_specs`, which raises for them.
"""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, get_parsing_context

from tfr_ops.airflow.alerting import Notifier
from tfr_ops.airflow.consumers import watch_dag
from tfr_ops.airflow.dag import dataset_dag, timetable
from tfr_ops.errors import UsageError
from tfr_ops.plan.outline import entries_of
from tfr_ops.spec import Spec, load_spec

log = logging.getLogger(__name__)


def dataset_dags(
    folder: str | os.PathLike[str], *, notifiers: Sequence[Notifier] = (), **dag_arguments: Any
) -> dict[str, DAG]:
    """The DAGs of the valid specs in a folder, by name. A broken spec is logged and skipped.

    Args:
        folder: It is searched for .yaml and .yml files at any depth, apart from hidden ones.
        notifiers: Airflow notifiers, which are called for every alert, as in `dataset_dag`.
        **dag_arguments: Passed on to Airflow's `DAG` for each dataset, as in `dataset_dag`. A `<name>_watch` DAG
            does not get them.
    """
    specs, errors = _load(Path(folder))
    for error in errors:
        log.warning("%s", error)
    wanted = get_parsing_context().dag_id  # A task needs only its own.
    watched = {f"{spec.name}_watch": spec for spec in specs if spec.airflow.watch}
    dags = {name: watch_dag(spec) for name, spec in watched.items() if wanted in (None, name)}
    for spec in specs:
        if wanted in (None, spec.name):
            dags[spec.name] = dataset_dag(spec, notifiers=notifiers, **dag_arguments)
    return dags


def check_specs(folder: str | os.PathLike[str]) -> None:
    """Raise an error that names every spec that `dataset_dags` skips.

    Args:
        folder: The folder that `dataset_dags` is given.
    """
    _, errors = _load(Path(folder))
    if errors:
        raise UsageError("\n".join(errors))


def _load(folder: Path) -> tuple[list[Spec], list[str]]:
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Name the one that holds the specs.")
    specs: dict[str, Spec] = {}
    errors = []
    for path in sorted(path for path in folder.rglob("*") if _is_spec(path.relative_to(folder))):
        try:
            spec = load_spec(path)
            timetable(spec)
            entries_of(spec)  # The options are checked by `ingest`, as that is too slow for every parse.
            if spec.name in specs:
                raise spec.origin.error(("name",), f"{specs[spec.name].origin.label} has this name too. Change one")
            specs[spec.name] = spec
        except UsageError as error:
            errors.append(str(error))
    return list(specs.values()), errors


def _is_spec(path: Path) -> bool:
    """Editors leave hidden files, and Kubernetes mounts a hidden copy of each."""
    return path.suffix.lower() in (".yaml", ".yml") and not any(part.startswith(".") for part in path.parts)
