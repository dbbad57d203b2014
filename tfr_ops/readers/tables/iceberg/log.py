"""The live files of an Iceberg table."""

import json
from typing import Any

from tfr_ops.errors import DataError, TfrOpsError, UsageError
from tfr_ops.extras import require
from tfr_ops.readers.listing.table_history import iceberg_metadata
from tfr_ops.readers.tables.iceberg.file_io import EXPORT, ReadingIO, key_in_table
from tfr_ops.readers.tables.iceberg.metadata import USE_THE_CATALOG
from tfr_ops.readers.tables.snapshot import LiveFile, Snapshot, live_file
from tfr_ops.storage import NotFound, Store


def load_snapshot(store: Store, key: str, snapshot_id: int | None) -> Snapshot:
    """`key` is that of the file of metadata."""
    tables = require("pyiceberg.table")
    try:
        text = iceberg_metadata(store, key).decode()
        metadata = require("pyiceberg.table.metadata").TableMetadataUtil.parse_raw(text)
        files = ReadingIO(lambda path: store.read(key_in_table(metadata.location, path)))
        table = tables.StaticTable(("source",), metadata, store.uri(key), files, None)
        snapshot = table.current_snapshot() if snapshot_id is None else table.snapshot_by_id(snapshot_id)
        if snapshot is None and snapshot_id is not None:
            raise UsageError(f"{store.uri()} has no snapshot {snapshot_id}. It may have expired.")
        scan = table.scan(snapshot_id=snapshot_id)
        schema = scan.projection()
        definition = _definition(metadata, schema)
        live = [_live_file(metadata, schema, definition, task) for task in scan.plan_files()]
    except NotFound as error:
        raise DataError(f"{error} Restore it, unless {key} is left by a failed commit. {USE_THE_CATALOG}") from None
    except TfrOpsError:
        raise
    except Exception as error:  # PyIceberg has no base class for its errors.
        if "equality" in str(error).lower():
            raise UsageError(f"{store.uri()} has equality deletes, which PyIceberg does not apply. {EXPORT}") from None
        raise DataError(f"{store.uri(key)} cannot be read as an Iceberg table: {str(error)[:300]}") from None
    return Snapshot(f"snapshot {snapshot.snapshot_id if snapshot else 'none'} of the Iceberg table", live)


def _definition(metadata: Any, schema: Any) -> str:
    """As much of the metadata as a scan of one file needs, in the same form."""
    mapping = metadata.name_mapping()
    if mapping is None and len(metadata.schemas) == 1:  # No name has changed, so a file without ids is in no doubt.
        mapping = schema.name_mapping
    fields = json.loads(schema.model_dump_json())["fields"]
    definition = {
        "format-version": max(2, metadata.format_version),
        "location": metadata.location,
        "last-column-id": schema.highest_field_id,
        "schemas": [{"type": "struct", "schema-id": 0, "fields": fields}],
        "properties": {} if mapping is None else {"schema.name-mapping.default": mapping.model_dump_json()},
    }
    return json.dumps(definition)


def _live_file(metadata: Any, schema: Any, definition: str, task: Any) -> LiveFile:
    file = task.file
    if file.file_format.name != "PARQUET":
        raise UsageError(f"{file.file_path} is {file.file_format.name}, and only Parquet is read. {EXPORT}")
    partition = dict[str, str | None]()
    identities = {}
    for at, field in enumerate(metadata.specs()[file.spec_id].fields):
        transform = str(field.transform)
        # Format 1 cannot drop a partition field, and makes it void.
        if transform == "void" or schema.find_column_name(field.source_id) is None:
            continue
        value = file.partition[at]
        kind = schema.find_type(field.source_id)
        partition[field.name] = None if value is None else field.transform.to_human_string(kind, value)
        if transform == "identity" and value is not None:
            identities[str(field.source_id)] = require("pyiceberg.conversions").to_bytes(kind, value).hex()
    layout: dict[str, Any] = {"definition": definition, "identities": identities}
    if deletes := {delete.file_path: delete.file_format.name for delete in task.delete_files if delete.record_count}:
        layout |= {"deletes": deletes, "path": file.file_path}
    return live_file(key_in_table(metadata.location, file.file_path), file.file_size_in_bytes, partition, layout)
