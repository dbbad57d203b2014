"""The rows of one file of an Iceberg table. PyIceberg scans each batch as if it were the file."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from tfr_ops.errors import DataError, TfrOpsError
from tfr_ops.extras import require
from tfr_ops.limits import check_size
from tfr_ops.readers.files import Unreadable
from tfr_ops.readers.tables.data_file import TableFile, as_parquet
from tfr_ops.readers.tables.iceberg.file_io import EXPORT, ReadingIO, key_in_table
from tfr_ops.readers.tables.iceberg.missing_lists import with_missing_lists
from tfr_ops.records.arrays import from_numpy, to_numpy, whole
from tfr_ops.storage import NotFound, Store

_FIELD_ID = b"PARQUET:field_id"
_POSITION_ID = 2147483645
"""Iceberg keeps this id for a row's position, so no column has it."""
_POSITIONS = pa.schema([pa.field("_pos", pa.int64(), metadata={_FIELD_ID: str(_POSITION_ID)})])
_FIRST_PARTITION_ID = 1000


class IcebergFile(TableFile):
    def __init__(self, store: Store, layout: dict[str, Any], schema: pa.Schema) -> None:
        super().__init__(store, layout, schema)
        self._metadata = _metadata(layout["definition"], tuple(layout["identities"]))
        self._schema = self._metadata.schema()
        self.names = [field.name for field in self._schema.fields]
        with _as_fault_of_the_file():
            self._by_id = {field.field_id: field for field in self._with_ids(schema).fields}
        for field in self._schema.fields:
            if found := self._by_id.get(field.field_id):
                self.stored[field.name] = found.name
                if _outline(found.field_type) == _outline(field.field_type):
                    self.plain.add(field.name)

    def _with_ids(self, schema: pa.Schema) -> Any:
        """The file's schema in Iceberg's terms. A file that was added as it was may have further columns."""
        mapping = self._metadata.name_mapping()
        if mapping is not None:
            mapped = {name for field in mapping for name in field.names}
            schema = pa.schema(field for field in schema if _FIELD_ID in (field.metadata or {}) or field.name in mapped)
        version = self._metadata.format_version
        return require("pyiceberg.io.pyarrow").pyarrow_to_schema(
            schema, mapping, downcast_ns_timestamp_to_us=version < 3, format_version=version
        )

    def deleted(self, rows: int) -> np.ndarray:
        """The deletes are applied to a file that holds only the position of each row."""
        if "deletes" not in self._layout:
            return np.zeros(0, np.int64)
        check_size(rows)
        types = require("pyiceberg.types")
        position = require("pyiceberg.schema").Schema(types.NestedField(_POSITION_ID, "_pos", types.LongType()))
        is_deleted = np.ones(rows, bool)
        for batch in self._scan(as_parquet(_positions(rows)), position, self._layout["deletes"]):
            is_deleted[to_numpy(batch.column(0))] = False
        return np.flatnonzero(is_deleted)

    def converted(self, batch: pa.Table, names: Sequence[str]) -> pa.Table:
        schema = require("pyiceberg.schema").Schema(*map(self._to_project, names))
        if not len(batch):
            return require("pyiceberg.io.pyarrow").schema_to_pyarrow(schema).empty_table()
        stored = self.stored_names(names)
        file = as_parquet(batch.select(stored) if stored else _positions(len(batch)))
        scanned = pa.Table.from_batches(self._scan(file, schema, {}))
        columns = {name: whole(scanned[name]) for name in names}
        for field in schema.fields:
            if in_file := self._by_id.get(field.field_id):
                stored_values = whole(batch[in_file.name])
                columns[field.name] = with_missing_lists(
                    columns[field.name], field.field_type, stored_values, in_file.field_type
                )
        return pa.table(columns)

    def _to_project(self, name: str) -> Any:
        """PyIceberg takes a column from the file's partition values only if it is optional."""
        field = self._schema.as_struct().field_by_name(name)
        is_constant = str(field.field_id) in self._layout["identities"]
        return field.model_copy(update={"required": False}) if is_constant else field

    def _scan(self, file: pa.Buffer, schema: Any, deletes: dict[str, str]) -> list[pa.RecordBatch]:
        """The rows of `file` in place of the data file. `deletes` has the format of each delete file, by its path."""
        path = self._layout.get("path", "data.parquet")
        data_file = _described(path, "PARQUET", partition=self._partition())
        data_file.spec_id = 0
        task = require("pyiceberg.table").FileScanTask(data_file, {_described(*delete) for delete in deletes.items()})
        files = ReadingIO(lambda asked: file if asked == path else self._read_deletes(asked))
        everything = require("pyiceberg.expressions").AlwaysTrue()
        with _as_fault_of_the_file():
            scan = require("pyiceberg.io.pyarrow").ArrowScan(self._metadata, files, schema, everything)
            return list(scan.to_record_batches([task]))

    def _partition(self) -> Any:
        from_bytes = require("pyiceberg.conversions").from_bytes
        identities = self._layout["identities"].items()
        values = (from_bytes(self._schema.find_type(int(source)), bytes.fromhex(text)) for source, text in identities)
        return require("pyiceberg.typedef").Record(*values)

    def _read_deletes(self, path: str) -> bytes:
        key = key_in_table(self._metadata.location, path)
        try:
            return self._store.read(key)
        except NotFound:
            raise DataError(f"The deletes in {self._store.uri(key)} do not exist. Restore the file.") from None


@lru_cache(maxsize=4)
def _metadata(definition: str, identities: tuple[str, ...]) -> Any:
    """The metadata of a table that is partitioned by the columns with these ids."""
    fields = [
        {"source-id": int(source), "field-id": number, "name": f"partition_{source}", "transform": "identity"}
        for number, source in enumerate(identities, _FIRST_PARTITION_ID)
    ]
    content = json.loads(definition) | {"partition-specs": [{"spec-id": 0, "fields": fields}]}
    return require("pyiceberg.table.metadata").TableMetadataUtil.parse_raw(json.dumps(content))


def _outline(kind: Any) -> Any:
    """A type without what changes no value, such as comments, defaults and the order of fields."""
    if kind.is_primitive:
        return kind
    fields = require("pyiceberg.schema").index_by_id(kind).values()
    return {(field.field_id, field.name, field.field_type.is_primitive and field.field_type) for field in fields}


def _described(path: str, file_format: str, **fields: Any) -> Any:
    manifest = require("pyiceberg.manifest")
    return manifest.DataFile.from_args(file_path=path, file_format=manifest.FileFormat[file_format], **fields)


def _positions(rows: int) -> pa.Table:
    return pa.table([from_numpy(np.arange(rows))], schema=_POSITIONS)


@contextmanager
def _as_fault_of_the_file() -> Iterator[None]:
    try:
        yield
    except (TfrOpsError, MemoryError):
        raise
    except Exception as error:  # PyIceberg has no base class for its errors.
        cause = " ".join(str(error).split()).rstrip(".")[:300]
        raise Unreadable(f"or its deletes cannot be read as its Iceberg table says: {cause}. {EXPORT}") from None
