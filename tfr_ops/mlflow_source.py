"""The source that `mlflow.data.get_source` gives for a logged version. MLflow imports this, by its entry point."""

from typing import TYPE_CHECKING, Any, Self

from mlflow.data.dataset_source import DatasetSource

from tfr_ops.errors import UsageError

if TYPE_CHECKING:
    from tfr_ops.loaders import Dataset


class VersionSource(DatasetSource):
    """A version of a dataset, and the partitions of it that a run has used."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields
        self.uri: str = fields["uri"]
        self.version: int = fields["version"]

    def load(self, **options: Any) -> "Dataset":
        """Open those partitions of that version. `options` are for `open_dataset`, such as `cache_dir`."""
        from tfr_ops.loaders import open_dataset
        from tfr_ops.loaders.for_mlflow import logged_partitions

        partitions = logged_partitions(self._fields, options.get("storage_options"))
        return open_dataset(self.uri, self.version, partitions, **options)

    def to_dict(self) -> dict[str, Any]:
        return dict(self._fields)

    @classmethod
    def from_dict(cls, source_dict: dict[str, Any]) -> Self:
        return cls(source_dict)

    @staticmethod
    def _get_source_type() -> str:
        return "tfr-ops"

    @staticmethod
    def _can_resolve(raw_source: Any) -> bool:
        """A path or a URI alone names no version, and belongs to MLflow's own sources."""
        return False

    @classmethod
    def _resolve(cls, raw_source: Any) -> Self:
        raise UsageError("Log a version with `tfr_ops.open_dataset(uri).log_to_mlflow()`.")
