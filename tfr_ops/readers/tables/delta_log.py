"""The live files of a Delta table, by deltalake.

It is given a local copy of the log, so that every request goes through our store and uses its credentials.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from tfr_ops.errors import DataError, UsageError
from tfr_ops.extras import require
from tfr_ops.readers.tables.snapshot import Snapshot, live_file
from tfr_ops.scratch import scratch_folder
from tfr_ops.storage import ObjectInfo, Store, fetch_ahead

LOG = "_delta_log/"
_ENTRY = re.compile(rf"{LOG}(?:(\d{{20}})\.(json|checkpoint[\w.-]*)|_sidecars/[\w.-]+\.parquet)")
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

        list(fetch_ahead(copy, _needed(entries, version), ahead=8))
        try:
            table = deltalake.DeltaTable(folder, version=version)
            _require_readable(store, table, deltalake)
            actions = pa.table(table.get_add_actions(flatten=True))
        except (deltalake.exceptions.DeltaError, OSError) as error:
            cause = " ".join(str(error).replace(str(folder), store.uri()).split())
            wanted = "" if version is None else f" at version {version}"
            raise DataError(f"The Delta log of {store.uri()} cannot be read{wanted}: {cause}") from None
        by = table.metadata().partition_columns
        columns = [field.name for field in table.schema().fields]
        name = f"version {table.version()} of the Delta table"
    files = []
    needed = ["path", "size_bytes", *(f"partition.{column}" for column in by)]
    for action in actions.select(needed).to_pylist() if len(actions) else ():
        key = unquote(action["path"]).removeprefix(f"{store.uri()}/")
        if re.match(r"\w+:/|/", key):
            raise UsageError(f"{store.uri()} names the file {key}, as a shallow clone does. Read the original table.")
        typed = {column: action[f"partition.{column}"] for column in by}
        values = {column: None if value is None else str(value) for column, value in typed.items()}
        files.append(live_file(key, action["size_bytes"], values, {"columns": columns, "constants": values}))
    return Snapshot(name, files)


def _needed(entries: Sequence[ObjectInfo], version: int | None) -> list[ObjectInfo]:
    """The entries from the last checkpoint but one on, since the last may still be incomplete."""
    numbers = {info.key: int(match[1]) for info in entries if (match := _ENTRY.fullmatch(info.key)) and match[1]}
    last = max(numbers.values(), default=0) if version is None else version
    checkpoints = sorted({number for key, number in numbers.items() if ".checkpoint" in key and number <= last})
    first = checkpoints[-2] if len(checkpoints) > 1 else 0
    return [info for info in entries if first <= numbers.get(info.key, first) <= last]


def _require_readable(store: Store, table: Any, deltalake: Any) -> None:
    features = set(table.protocol().reader_features or ())
    export = "Export the table to plain Parquet."
    if unknown := features - _READER_FEATURES:
        raise UsageError(f"{store.uri()} uses Delta's {', '.join(sorted(unknown))}, which cannot be read. {export}")
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        raise UsageError(f"{store.uri()} uses column mapping, which cannot be read. {export}")
    if "deletionVectors" in features:
        try:
            has_vectors = len(pa.table(table.deletion_vectors())) > 0
        except (deltalake.exceptions.DeltaError, OSError, pa.ArrowException):  # Their files were not copied.
            has_vectors = True
        if has_vectors:
            raise UsageError(
                f"{store.uri()} has deletion vectors, which are not applied, so deleted rows would be read. "
                "Remove them with `REORG TABLE ... APPLY (PURGE)`."
            )
