"""The live files of an Iceberg table, by PyIceberg. It reads the metadata through our store, and needs no catalog."""

import gzip
import io
import posixpath
import re
from collections.abc import Sequence
from typing import Any

from tfr_ops.errors import DataError, TfrOpsError, UsageError
from tfr_ops.extras import require
from tfr_ops.readers.tables.snapshot import LiveFile, Snapshot, live_file
from tfr_ops.storage import ObjectInfo, Store

LOG = "metadata/"
_ENTRY = re.compile(rf"{LOG}v?(\d+)(-[^/]*)?(\.gz)?\.metadata\.json(\.gz)?")
_EXPORT = "Compact the table with rewrite_data_files, or export it to plain Parquet."


def log_entries(store: Store) -> list[ObjectInfo]:
    return sorted((info for info in store.list(LOG) if _ENTRY.fullmatch(info.key)), key=lambda info: info.key)


def load_snapshot(
    store: Store, entries: Sequence[ObjectInfo], snapshot_id: int | None, metadata: str | None
) -> Snapshot:
    tables = require("pyiceberg.table")
    key = LOG + posixpath.basename(metadata) if metadata else _newest(store, entries)
    try:
        data = store.read(key)
        text = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        content = require("pyiceberg.table.metadata").TableMetadataUtil.parse_raw(text.decode())
        files = _StoreFiles(store, content.location)
        table = tables.StaticTable(("source",), content, store.uri(key), files, None)
        snapshot = table.current_snapshot() if snapshot_id is None else table.snapshot_by_id(snapshot_id)
        if snapshot is None and snapshot_id is not None:
            raise UsageError(f"{store.uri()} has no snapshot {snapshot_id}. It may have expired.")
        scan = table.scan(snapshot_id=snapshot_id)
        schema = scan.projection()
        ids = {
            str(number): schema.find_column_name(number) for number in require("pyiceberg.schema").index_by_id(schema)
        }
        layout = {"columns": [field.name for field in schema.fields], "ids": ids}
        if mapping := table.name_mapping():
            layout["mapped"] = {name: str(field.field_id) for field in mapping for name in field.names}
        if any(field.initial_default is not None for field in schema.fields):
            raise UsageError(f"{store.uri()} has a column with a default for older rows, which is not read. {_EXPORT}")
        live = [_live_file(table, task, files, layout) for task in scan.plan_files()]
    except TfrOpsError:
        raise
    except Exception as error:  # PyIceberg has no base class for its errors.
        if "equality" in str(error).lower():
            raise UsageError(f"{store.uri()} has equality deletes, which are not applied. {_EXPORT}") from None
        raise DataError(f"{store.uri(key)} cannot be read as an Iceberg table: {str(error)[:300]}") from None
    return Snapshot(f"snapshot {snapshot.snapshot_id if snapshot else 'none'} of the Iceberg table", live)


def _newest(store: Store, entries: Sequence[ObjectInfo]) -> str:
    numbers = {info.key: int(match[1]) for info in entries if (match := _ENTRY.fullmatch(info.key))}
    highest = max(numbers.values())
    newest = [key for key, number in numbers.items() if number == highest]
    if len(newest) > 1:
        raise UsageError(
            f"{store.uri()} has {len(newest)} metadata files with the number {highest}, and only its catalog knows "
            f"which was committed. Name it in the source, as `options: {{metadata: {newest[0].removeprefix(LOG)}}}`."
        )
    return newest[0]


def _live_file(table: Any, task: Any, files: "_StoreFiles", layout: dict[str, Any]) -> LiveFile:
    file = task.file
    for needed in (file, *task.delete_files):
        if needed.file_format.name != "PARQUET" or needed.content.name == "EQUALITY_DELETES":
            what = "ORC, Avro, deletion vectors and equality deletes cannot be read"
            raise UsageError(f"{needed.file_path}: {what}. {_EXPORT}")
    spec = table.specs()[file.spec_id]
    schema = table.schema()
    partition = dict[str, str | None]()
    constants = dict[str, str | None]()
    for at, field in enumerate(spec.fields):
        value = file.partition[at]
        source = layout["ids"].get(str(field.source_id))
        if source is not None:
            text = field.transform.to_human_string(schema.find_type(field.source_id), value)
            partition[field.name] = None if value is None else text
            if str(field.transform) == "identity":
                constants[source] = partition[field.name]
    deletes = sorted((files.key(delete.file_path), delete.file_size_in_bytes) for delete in task.delete_files)
    layout = layout | {"constants": constants}
    if deletes:
        layout |= {"deletes": deletes, "path": file.file_path}
    return live_file(files.key(file.file_path), file.file_size_in_bytes, partition, layout)


class _StoreFiles:
    """The part of PyIceberg's FileIO that planning uses. Paths count from the table's location, so it can be moved."""

    def __init__(self, store: Store, location: str, key: str = "") -> None:
        self.store = store
        self.location = location
        self._key = key

    def key(self, path: str) -> str:
        root, file = (re.sub(r"^\w+:/*|^/+", "", uri).rstrip("/") for uri in (self.location, path))
        if not file.startswith(f"{root}/"):
            raise UsageError(f"The table names the file {path}, which lies outside {self.location}. {_EXPORT}")
        return file.removeprefix(f"{root}/")

    def new_input(self, path: str) -> "_StoreFiles":
        return _StoreFiles(self.store, self.location, self.key(path))

    def open(self, seekable: bool = True) -> io.BytesIO:
        return io.BytesIO(self.store.read(self._key))
