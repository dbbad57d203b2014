"""The rows of one file of a Delta table.

deltalake has no call for one file, so it is given a temporary table whose log names only that one.
"""

import base64
import json
import posixpath
import string
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tfr_ops.errors import DataError
from tfr_ops.extras import require
from tfr_ops.features.base import plain
from tfr_ops.readers.files import Unreadable
from tfr_ops.readers.parquet.types import is_sequence
from tfr_ops.readers.tables.data_file import TableFile, as_parquet, in_common_types
from tfr_ops.readers.tables.delta.log import LOG, key_in_table
from tfr_ops.records.arrays import from_numpy, to_numpy, whole
from tfr_ops.scratch import scratch_folder
from tfr_ops.storage import NotFound, Store

_PHYSICAL_NAME = "delta.columnMapping.physicalName"
_ID = "delta.columnMapping.id"
_FEATURES = ["columnMapping", "deletionVectors", "timestampNtz", "variantType"]
_PROTOCOL = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": _FEATURES, "writerFeatures": _FEATURES}
_DATA = "data.parquet"
_ROW = "tfr_ops_row"
"""A column that numbers the rows, since a scan gives them in any order."""
_ROW_FIELD = {"name": _ROW, "type": "long", "nullable": True, "metadata": {_PHYSICAL_NAME: _ROW, _ID: 1}}

_VECTOR_VERSION = b"\x01"
"""How a file of deletion vectors starts."""
_VECTOR_FRAME = 8
"""The bytes of a vector's length and checksum."""
_UUID_LENGTH = 20  # In Z85.
_Z85_TO_BASE85 = str.maketrans(
    string.digits + string.ascii_letters + ".-:+=^!/*?&<>()[]{}@%$#",
    string.digits + string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~",
)


class DeltaFile(TableFile):
    def __init__(self, store: Store, layout: dict[str, Any], schema: pa.Schema) -> None:
        super().__init__(store, layout, schema)
        self._fields, self._types = _parsed(layout["schema"])
        self.names = list(self._fields)
        wanted = [field for name, field in self._fields.items() if name not in layout["partition"]]
        for name, found in self._found(wanted, list(schema)).items():
            self.stored[name] = found.name
            has_mapped_fields = layout["mapping"] != "none" and pa.types.is_nested(found.type)
            if not has_mapped_fields and _are_alike(found.type, self._types[name]):
                self.plain.add(name)

    def deleted(self, rows: int) -> np.ndarray:
        vector = self._layout.get("vector")
        if vector is None:
            return np.zeros(0, np.int64)
        with _temporary_folder() as folder:
            if vector["storageType"] != "i":
                copy = folder / "vector.bin"
                copy.write_bytes(_VECTOR_VERSION + self._stored_vector(vector))
                vector = vector | {"storageType": "p", "pathOrInlineDv": copy.as_uri(), "offset": len(_VECTOR_VERSION)}
            add = {"size": 0, "deletionVector": vector, "stats": json.dumps({"numRecords": rows})}
            vectors = pa.table(_table_of_one_file(folder, [_ROW_FIELD], add).deletion_vectors())
        return np.flatnonzero(~to_numpy(whole(vectors["selection_vector"]).flatten()))

    def _stored_vector(self, vector: dict[str, Any]) -> bytes:
        path = vector["pathOrInlineDv"]
        if vector["storageType"] == "u":
            name = uuid.UUID(bytes=base64.b85decode(path[-_UUID_LENGTH:].translate(_Z85_TO_BASE85)))
            key = posixpath.join(path[:-_UUID_LENGTH], f"deletion_vector_{name}.bin")
        else:
            key = key_in_table(self._store, path)
        start = vector.get("offset") or len(_VECTOR_VERSION)
        try:
            return self._store.read(key, start, start + vector["sizeInBytes"] + _VECTOR_FRAME)
        except NotFound:
            raise DataError(f"The deletion vector {self._store.uri(key)} does not exist. Restore it.") from None

    def converted(self, batch: pa.Table, names: Sequence[str]) -> pa.Table:
        columns = {}
        for name in names:
            if name in self._layout["partition"]:
                value = pa.scalar(self._layout["partition"][name], pa.string()).cast(self._types[name])
                columns[name] = pa.repeat(value, len(batch))
            elif name not in self.stored or not len(batch):
                columns[name] = pa.nulls(len(batch), self._types[name])
        if others := [name for name in names if name not in columns]:
            scanned = self._scanned(batch.select(self.stored_names(others)), others)
            columns |= {name: scanned[name] for name in others}
        return pa.table(columns)

    def _scanned(self, batch: pa.Table, names: Sequence[str]) -> pa.Table:
        ids = count(2)  # The first is that of _ROW.
        fields = self._mapped([self._fields[name] for name in names], list(batch.schema), ids)
        numbered = batch.append_column(_ROW, from_numpy(np.arange(len(batch))))
        with _temporary_folder() as folder:
            size = (folder / _DATA).write_bytes(as_parquet(numbered))
            table = _table_of_one_file(folder, [*fields, _ROW_FIELD], {"size": size})
            scanned = pa.table(table.scan())
        return in_common_types(scanned).sort_by(_ROW)

    def _found(self, fields: Sequence[dict[str, Any]], stored: Sequence[pa.Field]) -> dict[str, pa.Field]:
        """The stored field of each of a struct's fields that has one. Delta's names are the same in any case."""
        by_name = {field.name.lower(): field for field in stored} | {field.name: field for field in stored}
        by_id = {int(number): field for field in stored if (number := (field.metadata or {}).get(b"PARQUET:field_id"))}
        mapping = self._layout["mapping"]
        found = {}
        for field in fields:
            name = field["name"] if mapping == "none" else field["metadata"][_PHYSICAL_NAME]
            if mapping == "id" and by_id:
                found[field["name"]] = by_id.get(field["metadata"][_ID])
            else:
                found[field["name"]] = by_name.get(name, by_name.get(name.lower()))
        return {name: field for name, field in found.items() if field is not None}

    def _mapped(
        self, fields: Sequence[dict[str, Any]], stored: Sequence[pa.Field], ids: Iterator[int]
    ) -> list[dict[str, Any]]:
        """The fields, mapped to their names as the file spells them. deltalake reads any other spelling as nulls."""
        found = self._found(fields, stored)
        mapped = []
        for field in fields:
            number = next(ids)
            in_file = found.get(field["name"], pa.field(f"tfr_ops_absent_{number}", pa.null()))
            kind = self._mapped_type(field["type"], in_file.type, ids)
            metadata = {_PHYSICAL_NAME: in_file.name, _ID: number}
            mapped.append({"name": field["name"], "type": kind, "nullable": True, "metadata": metadata})
        return mapped

    def _mapped_type(self, kind: Any, stored: pa.DataType, ids: Iterator[int]) -> Any:
        match kind:
            case {"fields": fields}:
                return kind | {"fields": self._mapped(fields, list(stored) if pa.types.is_struct(stored) else [], ids)}
            case {"elementType": element}:
                stored_element = stored.value_type if is_sequence(stored) else pa.null()
                return kind | {"elementType": self._mapped_type(element, stored_element, ids)}
            case {"keyType": key, "valueType": value}:
                is_map = pa.types.is_map(stored)
                key = self._mapped_type(key, stored.key_type if is_map else pa.null(), ids)
                value = self._mapped_type(value, stored.item_type if is_map else pa.null(), ids)
                return kind | {"keyType": key, "valueType": value}
        return kind


@lru_cache(maxsize=4)
def _parsed(schema: str) -> tuple[dict[str, dict[str, Any]], dict[str, pa.DataType]]:
    """Each column's field as the log has it, and its type in Arrow."""
    in_arrow = pa.schema(require("deltalake").Schema.from_json(schema).to_arrow())
    fields = {field["name"]: field for field in json.loads(schema)["fields"]}
    return fields, {field.name: field.type for field in in_arrow}


def _are_alike(stored: pa.DataType, wanted: pa.DataType) -> bool:
    """Whether they differ at most in how Arrow holds the same values."""
    if pa.types.is_struct(stored) and pa.types.is_struct(wanted):
        same_names = {field.name for field in stored} == {field.name for field in wanted}
        return same_names and all(_are_alike(field.type, wanted.field(field.name).type) for field in stored)
    if pa.types.is_map(stored) and pa.types.is_map(wanted):
        return _are_alike(stored.key_type, wanted.key_type) and _are_alike(stored.item_type, wanted.item_type)
    if is_sequence(stored) and is_sequence(wanted):
        return _are_alike(stored.value_type, wanted.value_type)
    if pa.types.is_timestamp(stored):
        return pa.types.is_timestamp(wanted)
    return stored == wanted or plain(pa.nulls(0, stored)).type == wanted


@contextmanager
def _temporary_folder() -> Iterator[Path]:
    """A folder for deltalake to work in. Its errors become faults of the data file."""
    with scratch_folder() as folder:
        try:
            yield folder
        except (require("deltalake").exceptions.DeltaError, pa.ArrowException, ValueError) as error:
            cause = " ".join(str(error).split()).rstrip(".")
            raise Unreadable(f"cannot be read as its Delta table says: {cause}. Restore it, or rewrite it.") from None


def _table_of_one_file(folder: Path, fields: list[dict[str, Any]], add: dict[str, Any]) -> Any:
    metadata = {
        "id": "temporary",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": [],
        "configuration": {"delta.columnMapping.mode": "name"},
    }
    add = add | {"path": _DATA, "partitionValues": {}, "modificationTime": 0, "dataChange": True}
    actions = [{"protocol": _PROTOCOL}, {"metaData": metadata}, {"add": add}]
    (folder / LOG).mkdir()
    (folder / LOG / f"{0:020}.json").write_text("\n".join(map(json.dumps, actions)))
    return require("deltalake").DeltaTable(folder)
