"""A version as a dataset input of an MLflow run."""

import json
from typing import TYPE_CHECKING, Any

from tfr_ops.errors import UsageError
from tfr_ops.extras import require
from tfr_ops.spec import digest

if TYPE_CHECKING:
    from tfr_ops.loaders.dataset import Dataset


def log_input(dataset: "Dataset", contents: list[str], context: str, run_id: str | None) -> Any:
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
    source = {"uri": dataset.uri, "version": dataset.version, "partitions": len(names)}
    if any(names):
        source |= {"first_partition": names[0], "last_partition": names[-1]}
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
