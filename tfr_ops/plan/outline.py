"""What can be said of a spec's steps without making them, which would need Arrow and DuckDB. A DAG file asks this."""

from typing import Any, NamedTuple

from tfr_ops.errors import suggest
from tfr_ops.spec import Spec
from tfr_ops.spec.origin import KeyPath
from tfr_ops.transforms import TRANSFORMS


class StepEntry(NamedTuple):
    """One item of a spec's `transforms`."""

    number: int
    operation: str
    options: Any

    @property
    def keys(self) -> KeyPath:
        return "transforms", self.number, self.operation


def entries_of(spec: Spec) -> list[StepEntry]:
    """Raises a UsageError unless each names one known operation. Their options are not checked."""
    entries = []
    for number, item in enumerate(spec.transforms):
        if len(item) != 1:
            raise spec.origin.error(("transforms", number), "give one operation to each item, as `- filter: ...`")
        [(operation, options)] = item.items()
        if operation not in TRANSFORMS:
            message = f'unknown operation "{operation}". {suggest(operation, TRANSFORMS.names())}'
            raise spec.origin.error(("transforms", number), message)
        entries.append(StepEntry(number, operation, options))
    return entries


def side_uris(spec: Spec) -> list[str]:
    """Where the spec's joins read."""
    return [uri for uri, _ in side_places(spec)]


def side_places(spec: Spec) -> list[tuple[str, dict[str, Any]]]:
    """The URI and the storage options of each join's side."""
    places = []
    for item in spec.transforms:
        source = item["join"].get("source") if isinstance(item.get("join"), dict) else None
        uri = source.get("uri") if isinstance(source, dict) else source
        if isinstance(uri, str):
            options = source.get("storage_options") if isinstance(source, dict) else None
            places.append((uri if "://" in uri else str(spec.origin.folder / uri), options or {}))
    return places


def has_late_sides(spec: Spec) -> bool:
    """Whether a partition may get more to join after its own run."""
    return spec.source.partitioned and any("{partition" in uri for uri in side_uris(spec))
