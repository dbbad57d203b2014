"""A version as a dataset input of an MLflow run."""

import json
from typing import TYPE_CHECKING, Any

from tfr_ops.catalog import Catalog, Version
from tfr_ops.errors import UsageError
from tfr_ops.extras import require
from tfr_ops.spec import digest

if TYPE_CHECKING:
    from tfr_ops.loaders.dataset import Dataset

_MAX_NAMES_LENGTH = 60_000
"""MLflow refuses a source of over 65,535 characters."""


def log_input(dataset: "Dataset", version: Version, contents: list[str], context: str, run_id: str | None) -> Any:
    """Log the dataset. `contents` identify the data of its partitions.

    To MLflow, inputs with one name and one digest are the same, so the digest covers the place and the partitions.
    """
    mlflow = require("mlflow")
    if run_id is None:
        active = mlflow.active_run()
        if active is None:
            raise UsageError("MLflow has no active run. Call this inside `with mlflow.start_run():`, or give run_id.")
        run_id = active.info.run_id
    names = dataset.partitions
    source: dict[str, Any] = {"uri": dataset.uri, "version": dataset.version, "partitions": len(names)}
    if any(names):
        source |= {"first_partition": names[0], "last_partition": names[-1]}
    if names != _partitions_of(source, version) and len(json.dumps(names)) <= _MAX_NAMES_LENGTH:
        source["partition_names"] = names
    types = {name: feature.describe_type() for name, feature in dataset.features.items()}
    entity = mlflow.entities.Dataset(
        name=dataset.uri.rstrip("/").rpartition("/")[2],
        digest=f"v{dataset.version}-{digest(dataset.uri, names, contents)[:12]}",
        source_type="tfr-ops",
        source=json.dumps(source),
        schema=json.dumps({"features": types}),
        profile=json.dumps({"num_rows": dataset.num_records(), "splits": dataset.splits}),
    )
    tags = {"mlflow.data.context": context, "tfr_ops.version": str(dataset.version)}
    logged = mlflow.entities.DatasetInput(entity, [mlflow.entities.InputTag(*tag) for tag in tags.items()])
    mlflow.MlflowClient().log_inputs(run_id, [logged])
    return entity


def logged_partitions(source: dict[str, Any], storage_options: dict[str, Any] | None) -> list[str] | None:
    """The partitions that `log_input` has described. None for a dataset that has none."""
    version = Catalog.open(source["uri"], options=storage_options).version(source["version"])
    names = _partitions_of(source, version)
    if len(names) != source["partitions"]:
        raise UsageError(
            f"The run used {source['partitions']:,} partitions of version {version.version} of {source['uri']}, and "
            "has not recorded which. Name them to `tfr_ops.open_dataset`."
        )
    return names if any(names) else None


def _partitions_of(source: dict[str, Any], version: Version) -> list[str]:
    """The partitions that a source names, or else those from its first to its last."""
    if "partition_names" in source:
        return source["partition_names"]
    first = source.get("first_partition", "")
    last = source.get("last_partition", "")
    return sorted(name for name in version.partitions if first <= name <= last)
