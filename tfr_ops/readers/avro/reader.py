"""Avro's container files, through fastavro. The fields of a record are columns with dotted names."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa

from tfr_ops.errors import TfrOpsError
from tfr_ops.extras import require
from tfr_ops.findings import Reject
from tfr_ops.readers.avro.values import lenient_records
from tfr_ops.readers.base import Chunk, Piece, Reader
from tfr_ops.readers.columns import folded, match_columns, parents_of, wanted
from tfr_ops.readers.files import first_data_file, is_readme, unreadable
from tfr_ops.readers.object_file import open_ranges, ranges_of
from tfr_ops.readers.python_rows import columns_of
from tfr_ops.storage import ObjectInfo, Store

_CHUNK_SIZE = 4 * 2**20
_CHUNK_RECORDS = 20_000


@dataclass
class _AvroBatch:
    records: list[dict[str, Any]] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)


class AvroReader(Reader):
    priority = 35

    @classmethod
    def recognises(cls, store: Store, objects: Sequence[ObjectInfo]) -> bool:
        key = first_data_file(objects).key
        has_ending = "." in key.rpartition("/")[2]
        return key.lower().endswith(".avro") or (not has_ending and store.read(key, 0, 4) == b"Obj\1")

    def read(self, pieces: Sequence[Piece]) -> Iterator[Chunk]:
        for piece in pieces:
            if piece.size and not (is_readme(piece.key) or piece.key.endswith(".avsc")):
                yield from self._read_file(piece)

    def _read_file(self, piece: Piece) -> Iterator[Chunk]:
        batch = _AvroBatch()
        count = 0
        start = 0
        fault = None
        try:
            for record, invalid, offset in self._records(piece):
                if invalid and (column := self._first_read(invalid)):
                    batch.rejects.append(_invalid_value(piece.key, count, column))
                else:
                    batch.records.append(record)
                    batch.positions.append(count)
                count += 1
                if count % _CHUNK_RECORDS == 0 or offset - start >= _CHUNK_SIZE:
                    yield self._chunk(piece.key, batch)
                    batch = _AvroBatch()
                    start = offset
        except TfrOpsError:
            raise
        except Exception as error:  # fastavro and its codecs report bad bytes with exceptions of many classes.
            cause = type(error).__name__  # Its text may quote a value.
            fault = f"cannot be read as Avro after {count:,} records ({cause}). Copy it again."
        if batch.records or batch.rejects:
            yield self._chunk(piece.key, batch)
        if fault:
            yield unreadable(piece.key, fault)

    def _records(self, piece: Piece) -> Iterator[tuple[dict[str, Any], Sequence[str], int]]:
        """Each record, its columns whose values are invalid, and how far the file has been read."""
        file = self._open(piece)
        count = 0
        try:
            for record in require("fastavro").reader(file):
                yield record if isinstance(record, dict) else {"value": record}, (), file.tell()
                count += 1
        except TfrOpsError:
            raise
        except (ValueError, OverflowError):  # If it was damage, the second reading stops there too.
            file = self._open(piece)
            for record, invalid in islice(lenient_records(file), count, None):
                yield record, invalid, file.tell()

    def _open(self, piece: Piece) -> IO[bytes]:
        return open_ranges(ranges_of(self.store, piece.key, piece.etag), piece.size)

    def _first_read(self, columns: Sequence[str]) -> str | None:
        """The first of these columns, or of the nested values that hold them, that a feature reads."""
        if not self.features:
            return columns[0]
        matched = match_columns(self.features, [*columns, *parents_of(columns)])
        return next((names[0] for names in matched.values()), None)

    def _chunk(self, key: str, batch: _AvroBatch) -> Chunk:
        records = batch.records
        asked = set(map(folded, wanted(self.features)))
        columns = columns_of(records, asked)
        # A nested record that is null throughout the chunk shows none of its fields.
        parents = [name for name, values in columns.items() if pa.types.is_null(values.type)]
        for name in wanted(self.features):
            if name not in columns and any(name.startswith(f"{parent}.") for parent in parents):
                columns[name] = pa.nulls(len(records))
        nested = parents_of(columns)
        columns = {
            name: values
            for name, values in columns.items()
            if name not in nested or folded(name) in asked or _has_scalars(values)
        }
        positions = np.array(batch.positions, np.int64)
        return Chunk(
            pa.table(columns), key, positions, rejects=batch.rejects, sparse=not records, keys_may_be_data=True
        )


def _invalid_value(file: str, index: int, column: str) -> Reject:
    message = "it is a date outside the years 1 to 9999, or a time or a UUID that is not valid."
    return Reject(file=file, index=index, feature=column, reason="not of its Avro type", message=message)


def _has_scalars(values: pa.Array) -> bool:
    """Whether a union of a record or a map has any value that is neither."""
    return not pa.types.is_nested(values.type) and not set(values.unique().to_pylist()) <= {None, "{}"}
