"""Reads a table's live files, with the table's columns and without the deleted rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tfr_ops.errors import DataError
from tfr_ops.readers.base import Chunk, Piece, Reader, piece_of
from tfr_ops.readers.parquet.columns import ParquetColumns
from tfr_ops.readers.parquet.reader import ParquetReader, int96_columns, with_int96_fixed
from tfr_ops.readers.tables.data_file import TableFile
from tfr_ops.readers.tables.delta.data_file import DeltaFile
from tfr_ops.readers.tables.iceberg.data_file import IcebergFile
from tfr_ops.readers.tables.options import DeltaOptions, IcebergOptions
from tfr_ops.readers.tables.snapshot import LiveFile
from tfr_ops.records.arrays import from_numpy
from tfr_ops.spec import Features, Source
from tfr_ops.storage import ObjectInfo, Store, fetch_ahead


class SnapshotReader(Reader):
    priority = -1
    File: ClassVar[type[TableFile]]

    @classmethod
    def recognises(cls, store: Store, objects: Sequence[ObjectInfo]) -> bool:
        """The spec has to name the format, since that decides how the source is listed."""
        return False

    def plan(self, objects: Sequence[ObjectInfo]) -> Iterator[Piece]:
        return self._files().plan(list(fetch_ahead(self._pinned, objects)))

    def read(self, pieces: Sequence[Piece]) -> Iterator[Chunk]:
        for chunk in self._files().read(pieces):
            # A folder such as id_bucket=3/ is no column of the table, though a spec may ask for it.
            chunk.has_folder_columns = bool(self.features)
            yield chunk

    def _files(self) -> "_LiveFilesReader":
        return _LiveFilesReader(self.store, self.source, self.features, self.File)

    def _pinned(self, file: ObjectInfo) -> ObjectInfo:
        """The live file with the ETag that the store has for it."""
        info = self.store.stat(file.key)
        if info is None or info.size != file.size:
            state = "does not exist" if info is None else f"has {info.size:,} bytes and not {file.size:,}"
            raise DataError(f"{self.store.uri(file.key)} is in the table, but {state}. Read a newer version of it.")
        return replace(file, etag=info.etag)


class DeltaReader(SnapshotReader):
    Options = DeltaOptions
    File = DeltaFile


class IcebergReader(SnapshotReader):
    Options = IcebergOptions
    File = IcebergFile


class _LiveFilesReader(ParquetReader):
    def __init__(self, store: Store, source: Source, features: Features, file_class: type[TableFile]) -> None:
        super().__init__(store, source, features)
        self._open_file = partial(file_class, store)

    def _entire(self, info: ObjectInfo) -> Piece:
        assert isinstance(info, LiveFile)
        return piece_of(info, {"layout": info.layout})

    def _empty_table(self, piece: Piece, file: pq.ParquetFile) -> pa.Table:
        in_table = self._open_file(piece.details["layout"], file.schema_arrow)
        return in_table.columns(file.schema_arrow.empty_table(), self._needed(in_table.names))

    def _read_groups(self, piece: Piece, data: bytes | None) -> Iterator[Chunk]:
        file = self._open(piece, data)
        schema = file.schema_arrow
        columns = ParquetColumns(schema, self.features)
        in_table = self._open_file(piece.details["layout"], schema)
        needed = self._needed(in_table.names)
        unread = [name for name in in_table.names if name not in needed]
        stored = in_table.stored_names(needed) or schema.names[:1]
        int96 = int96_columns(file, {stored: name for name, stored in in_table.stored.items()})
        deleted = in_table.deleted(file.metadata.num_rows)
        for start, batch in self._batches(piece, data, file, stored, columns):
            table = with_int96_fixed(columns.flattened(in_table.columns(batch, needed)), int96)
            positions = np.arange(start, start + len(batch))
            first, stop = np.searchsorted(deleted, [start, start + len(batch)])
            if first < stop:
                live = np.delete(np.arange(len(batch)), deleted[first:stop] - start)
                table = table.take(from_numpy(live))
                positions = positions[live]
            yield Chunk(table, piece.key, positions, unread=unread)
