"""A DAG for every spec in a folder.

Airflow drops all DAGs of a file that has an import error. So one file calls `dataset_dags`, which skips broken
specs, and another calls `check_specs`, which raises for them.
"""

import logging
import os
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, get_parsing_context

from tfr_ops.airflow.consumers import watch_dag
from tfr_ops.airflow.dag import dataset_dag, timetable
from tfr_ops.errors import UsageError
from tfr_ops.plan.outline import entries_of
from tfr_ops.spec import Spec, load_spec

log = logging.getLogger(__name__)


def dataset_dags(folder: str | os.PathLike[str], **options: Any) -> dict[str, DAG]:
    """The DAGs of the valid specs in the folder and below it, by name. The options go to `dataset_dag`."""
    specs, errors = _load(Path(folder))
    for error in errors:
        log.warning("%s", error)
    wanted = get_parsing_context().dag_id  # A task needs only its own.
    watched = {f"{spec.name}_watch": spec for spec in specs if spec.airflow.watch}
    dags = {name: watch_dag(spec) for name, spec in watched.items() if wanted in (None, name)}
    return dags | {spec.name: dataset_dag(spec, **options) for spec in specs if wanted in (None, spec.name)}


def check_specs(folder: str | os.PathLike[str]) -> None:
    """Raise an error that names every spec that `dataset_dags` skips."""
    if errors := _load(Path(folder))[1]:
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
