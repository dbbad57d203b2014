"""The live files of a Delta table."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from tfr_ops.errors import DataError, UsageError
from tfr_ops.extras import require
from tfr_ops.limits import PastLimit
from tfr_ops.readers.tables.delta.log_limits import check_entry
from tfr_ops.readers.tables.snapshot import LiveFile, Snapshot, key_within, live_file
from tfr_ops.scratch import scratch_folder
from tfr_ops.storage import ObjectInfo, Store, fetch_ahead

LOG = "_delta_log/"
_ENTRY = re.compile(rf"{LOG}(?:(\d{{20}})\.(json|checkpoint[\w.-]*)|_sidecars/[\w.-]+\.parquet)")
_ABSOLUTE = re.compile(r"\w+:/|/")
_VECTOR = "deletion_vector."
_READER_FEATURES = {"timestampNtz", "deletionVectors", "columnMapping", "v2Checkpoint", "vacuumProtocolCheck"}
_READER_FEATURES |= {"typeWidening", "typeWidening-preview", "variantType", "variantType-preview"}


def log_entries(store: Store) -> list[ObjectInfo]:
    return sorted((info for info in store.list(LOG) if _ENTRY.fullmatch(info.key)), key=lambda info: info.key)


def load_snapshot(store: Store, entries: Sequence[ObjectInfo], version: int | None) -> Snapshot:
    deltalake = require("deltalake")
    with scratch_folder() as folder:

        def copy(info: ObjectInfo) -> None:
            path = Path(folder, info.key)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                file.writelines(store.stream(info.key, etag=info.etag))
            try:
                check_entry(path)
            except PastLimit as error:
                raise DataError(f"{store.uri(info.key)} {error}") from None

        list(fetch_ahead(copy, _needed(entries, version), ahead=8))
        try:
            table = deltalake.DeltaTable(folder, version=version)
            _require_readable(store, table)
            actions = pa.table(table.get_add_actions(flatten=True))
        except (deltalake.exceptions.DeltaError, OSError) as error:
            cause = " ".join(str(error).replace(str(folder), store.uri()).split())
            wanted = "" if version is None else f" at version {version}"
            raise DataError(f"The Delta log of {store.uri()} cannot be read{wanted}: {cause}") from None
        return Snapshot(f"version {table.version()} of the Delta table", _live_files(store, table, actions))


def key_in_table(store: Store, path: str) -> str:
    """The key of a file that the log names."""
    decoded = unquote(path)
    key = key_within(store.uri(), decoded) if _ABSOLUTE.match(path) else decoded
    if key is None:
        raise UsageError(f"{store.uri()} names the file {decoded}, as a shallow clone does. Read the original table.")
    return key


def _live_files(store: Store, table: Any, actions: pa.Table) -> list[LiveFile]:
    if not len(actions):
        return []
    metadata = table.metadata()
    mapping = metadata.configuration.get("delta.columnMapping.mode", "none").lower()
    # The keys of a field's metadata come in any order, which must not change a file's ETag.
    schema = json.dumps(json.loads(table.schema().to_json()), sort_keys=True)
    values = {column: actions[f"partition.{column}"] for column in metadata.partition_columns}
    typed = {column: values[column].to_pylist() for column in values}
    texts = {column: values[column].cast(pa.string()).to_pylist() for column in values}
    of_vectors = [name for name in actions.column_names if name.startswith(_VECTOR)]
    files = []
    for row, action in enumerate(actions.select(["path", "size_bytes", *of_vectors]).to_pylist()):
        shown = {column: None if typed[column][row] is None else str(typed[column][row]) for column in values}
        layout = {"schema": schema, "mapping": mapping, "partition": {column: texts[column][row] for column in values}}
        if vector := {name.removeprefix(_VECTOR): action[name] for name in of_vectors if action[name] is not None}:
            layout["vector"] = vector
        files.append(live_file(key_in_table(store, action["path"]), action["size_bytes"], shown, layout))
    return files


def _needed(entries: Sequence[ObjectInfo], version: int | None) -> list[ObjectInfo]:
    """The entries from the last checkpoint but one on, since the last may still be incomplete."""
    numbers = {info.key: int(match[1]) for info in entries if (match := _ENTRY.fullmatch(info.key)) and match[1]}
    last = max(numbers.values(), default=0) if version is None else version
    checkpoints = sorted({number for key, number in numbers.items() if ".checkpoint" in key and number <= last})
    first = checkpoints[-2] if len(checkpoints) > 1 else 0
    return [info for info in entries if first <= numbers.get(info.key, first) <= last]


def _require_readable(store: Store, table: Any) -> None:
    if unknown := sorted(set(table.protocol().reader_features or ()) - _READER_FEATURES):
        raise UsageError(
            f"{store.uri()} uses Delta's {', '.join(unknown)}, which cannot be read. Export the table to plain Parquet."
        )
