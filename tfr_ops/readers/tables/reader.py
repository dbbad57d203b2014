"""Reads a table's live files as Parquet, under the table's column names and without the deleted rows."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tfr_ops.errors import DataError
from tfr_ops.readers.base import Chunk, Piece, Reader
from tfr_ops.readers.columns import wanted
from tfr_ops.readers.object_file import open_ranges
from tfr_ops.readers.parquet.reader import ParquetReader
from tfr_ops.readers.tables.listing import DeltaOptions, IcebergOptions
from tfr_ops.readers.tables.snapshot import LiveFile
from tfr_ops.records.arrays import from_numpy, to_numpy
from tfr_ops.storage import NotFound, ObjectInfo, Store, fetch_ahead


class SnapshotReader(Reader):
    priority = -1

    @classmethod
    def recognises(cls, store: Store, objects: Sequence[ObjectInfo]) -> bool:
        """The spec has to name the format, since that decides how the source is listed."""
        return False

    def plan(self, objects: Sequence[ObjectInfo]) -> Iterator[Piece]:
        layouts = {info.key: info.layout for info in objects if isinstance(info, LiveFile)}
        stored = list(fetch_ahead(self._stored, objects))
        for piece in ParquetReader(self.store, self.source, self.features).plan(stored):
            yield piece.model_copy(update={"details": piece.details | {"layout": layouts[piece.key]}})

    def _stored(self, file: ObjectInfo) -> ObjectInfo:
        info = self.store.stat(file.key)
        if info is None or info.size != file.size:
            state = "does not exist" if info is None else f"has {info.size:,} bytes and not {file.size:,}"
            raise DataError(f"{self.store.uri(file.key)} is in the table, but {state}. Read a newer version of it.")
        return info

    def read(self, pieces: Sequence[Piece]) -> Iterator[Chunk]:
        for piece in pieces:
            layout = piece.details["layout"]
            names = self._current_names(piece, layout)
            renamed = any(old != new for old, new in names.items())
            deleted = self._deleted(layout)
            for chunk in ParquetReader(self.store, self.source, {} if renamed else self.features).read([piece]):
                yield chunk if chunk.sparse else self._as_in_table(chunk, layout, names, deleted)

    def _current_names(self, piece: Piece, layout: dict[str, Any]) -> dict[str, str | None]:
        """Iceberg knows a column by its id. For each of the file's, its name now, or None if it was dropped."""
        info = ObjectInfo(piece.key, piece.size, piece.etag)
        schema = ParquetReader(self.store, self.source, {}).schema(info) if "ids" in layout else None
        names: dict[str, str | None] = {}

        def visit(field: pa.Field, name: str) -> None:
            number = (field.metadata or {}).get(b"PARQUET:field_id", b"").decode() or layout.get("mapped", {}).get(name)
            if number:
                current = layout["ids"].get(number)
                names[name] = current and current.replace(".element", "")
            kind = field.type
            while pa.types.is_list(kind) or pa.types.is_large_list(kind):
                kind = kind.value_type
            for child in kind if pa.types.is_struct(kind) else ():
                visit(child, f"{name}.{child.name}")

        for field in schema or ():
            visit(field, field.name)
        return names

    def _deleted(self, layout: dict[str, Any]) -> np.ndarray:
        """The positions that Iceberg's delete files name in this data file."""
        positions = [np.zeros(0, np.int64)]
        for key, size in layout.get("deletes", ()):
            try:
                file = pq.ParquetFile(open_ranges(lambda *span, key=key: self.store.read(key, *span), size))  # type: ignore[misc]
                for batch in file.iter_batches(columns=["file_path", "pos"]):
                    positions.append(to_numpy(batch["pos"].filter(pc.equal(batch["file_path"], layout["path"]))))
            except (pa.ArrowException, OSError, NotFound) as error:
                raise DataError(f"The deletes in {self.store.uri(key)} cannot be read ({error}). Restore it.") from None
        return np.concatenate(positions)

    def _as_in_table(
        self, chunk: Chunk, layout: dict[str, Any], names: dict[str, str | None], deleted: np.ndarray
    ) -> Chunk:
        rows = len(chunk.positions)
        columns = {}
        for name, values in zip(chunk.table.column_names, chunk.table.columns, strict=True):
            known = max((old for old in names if f"{name}.".startswith(f"{old}.")), key=len, default=None)
            current = name if known is None else names[known] and f"{names[known]}{name[len(known) :]}"
            if current and _is_among(current, layout["columns"]):
                columns[current] = values
        for name, value in layout["constants"].items():
            if name not in columns:
                columns[name] = pa.repeat(pa.scalar(value, pa.string()), rows)
        # An older file lacks the columns that were added after it.
        stored = [*columns, *chunk.unread]
        added = [name for name in layout["columns"] if not any(_is_among(column, [name]) for column in stored)]
        for name in wanted(self.features) if self.features else added:
            if _is_among(name, added):
                columns[name] = pa.nulls(rows)
        unread = [name for name in chunk.unread if name in layout["columns"] and name not in columns]
        table = pa.table(columns)
        live = ~np.isin(chunk.positions, deleted)
        return dataclasses.replace(
            chunk,
            table=table if live.all() else table.filter(from_numpy(live)),
            files=chunk.files if isinstance(chunk.files, str) else chunk.files.filter(from_numpy(live)),
            positions=chunk.positions[live],
            unread=unread,
        )


class DeltaReader(SnapshotReader):
    Options = DeltaOptions


class IcebergReader(SnapshotReader):
    Options = IcebergOptions


def _is_among(name: str, columns: Sequence[str]) -> bool:
    """Whether it is one of these columns, or a field of one."""
    return any(f"{name}.".startswith(f"{column}.") for column in columns)
