"""Avro's container files, through fastavro. The fields of a record are columns with dotted names."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfr_ops.errors import TfrOpsError
from tfr_ops.extras import require
from tfr_ops.readers.base import Chunk, Piece, Reader
from tfr_ops.readers.columns import folded, parents_of, wanted
from tfr_ops.readers.files import first_data_file, is_readme, unreadable
from tfr_ops.readers.object_file import open_ranges, ranges_of
from tfr_ops.readers.python_rows import columns_of
from tfr_ops.storage import ObjectInfo, Store

_CHUNK_SIZE, _CHUNK_RECORDS = 4 * 2**20, 20_000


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
        fastavro, file = require("fastavro"), open_ranges(ranges_of(self.store, piece.key, piece.etag), piece.size)
        records: list[Any] = []
        first = start = 0
        fault = None
        try:
            for record in fastavro.reader(file):
                records.append(record if isinstance(record, dict) else {"value": record})
                if len(records) >= _CHUNK_RECORDS or file.tell() - start >= _CHUNK_SIZE:
                    yield self._chunk(piece.key, first, records)
                    first, start, records = first + len(records), file.tell(), []
        except TfrOpsError:
            raise
        except Exception as error:  # fastavro and its codecs report bad bytes with exceptions of many classes.
            cause = type(error).__name__  # Its text may quote a value.
            fix = "Copy it again. If the next record has a date after 9999 or an invalid UUID, correct that instead."
            fault = f"cannot be read as Avro after {first + len(records):,} records ({cause}). {fix}"
        if records:
            yield self._chunk(piece.key, first, records)
        if fault:
            yield unreadable(piece.key, fault)

    def _chunk(self, key: str, first: int, records: list[dict[str, Any]]) -> Chunk:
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
        return Chunk(pa.table(columns), key, np.arange(first, first + len(records)), keys_may_be_data=True)


def _has_scalars(values: pa.Array) -> bool:
    """Whether a union of a record or a map has any value that is neither."""
    return not pa.types.is_nested(values.type) and any(own not in (None, "{}") for own in values.unique().to_pylist())
