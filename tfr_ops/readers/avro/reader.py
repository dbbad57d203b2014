"""Avro's container files, through fastavro. The fields of a record are columns with dotted names."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

import numpy as np
import pyarrow as pa

from tfr_ops.errors import TfrOpsError
from tfr_ops.findings import Reject
from tfr_ops.limits import PastLimit, in_chunks, within_ratio
from tfr_ops.readers.avro.blocks import MAGIC, Container
from tfr_ops.readers.avro.values import AvroRecord, Decoder
from tfr_ops.readers.base import Chunk, Piece, Reader
from tfr_ops.readers.columns import folded, match_columns, parents_of, wanted
from tfr_ops.readers.files import Unreadable, first_data_file, is_readme, unreadable
from tfr_ops.readers.python_rows import columns_of
from tfr_ops.storage import ObjectInfo, Store
from tfr_ops.storage.object_file import open_ranges, ranges_of

_CHUNK_RECORDS = 20_000


class AvroReader(Reader):
    priority = 35

    @classmethod
    def recognises(cls, store: Store, objects: Sequence[ObjectInfo]) -> bool:
        key = first_data_file(objects).key
        has_ending = "." in key.rpartition("/")[2]
        return key.lower().endswith(".avro") or (not has_ending and store.read(key, 0, 4) == MAGIC)

    def read(self, pieces: Sequence[Piece]) -> Iterator[Chunk]:
        for piece in pieces:
            if piece.size and not (is_readme(piece.key) or piece.key.endswith(".avsc")):
                yield from self._read_file(piece)

    def _read_file(self, piece: Piece) -> Iterator[Chunk]:
        faults: list[str] = []
        first = 0
        for records in in_chunks(self._records(piece, faults), attrgetter("size"), _CHUNK_RECORDS):
            yield self._chunk(piece.key, records, first)
            first += len(records)
        for fault in faults:
            yield unreadable(piece.key, fault)

    def _records(self, piece: Piece, faults: list[str]) -> Iterator[AvroRecord]:
        """The records up to the first fault, which is added to `faults`."""
        count = 0
        try:
            container = Container(open_ranges(ranges_of(self.store, piece.key, piece.etag), piece.size), piece.size)
            decoder = Decoder(container.schema)
            for block in within_ratio(container.blocks(), lambda block: len(block.data), attrgetter("end")):
                for record in decoder.records(block):
                    yield record
                    count += 1
        except PastLimit as error:
            faults.append(f"cannot be read after {count:,} records: it {error}")
        except Unreadable as error:
            faults.append(str(error))
        except TfrOpsError:
            raise
        except Exception as error:  # fastavro and the codecs report bad bytes with exceptions of many classes.
            cause = type(error).__name__  # Its text may quote a value.
            faults.append(f"cannot be read as Avro after {count:,} records ({cause}). Copy it again.")

    def _first_read(self, columns: Sequence[str]) -> str | None:
        """The first of these columns, or of the nested values that hold them, that a feature reads."""
        if not self.features:
            return columns[0]
        matched = match_columns(self.features, [*columns, *parents_of(columns)])
        return next((names[0] for names in matched.values()), None)

    def _chunk(self, key: str, decoded: list[AvroRecord], first: int) -> Chunk:
        records = []
        positions = []
        rejects = []
        for position, record in enumerate(decoded, start=first):
            if record.invalid and (column := self._first_read(record.invalid)):
                rejects.append(_invalid_value(key, position, column))
            else:
                records.append(record.values)
                positions.append(position)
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
        for name, matched in match_columns(self.features, columns).items():
            for column in matched:  # A count of nanoseconds may also be read as the number that it is stored as.
                if self.features[name].type == "int64" and columns[column].type == pa.timestamp("ns"):
                    columns[column] = columns[column].cast(pa.int64())
        table = pa.table(columns)
        return Chunk(
            table, key, np.array(positions, np.int64), rejects=rejects, sparse=not records, keys_may_be_data=True
        )


def _invalid_value(file: str, index: int, column: str) -> Reject:
    message = "it is a date outside the years 1 to 9999, a time or a UUID that is not valid, or a huge decimal."
    return Reject(file=file, index=index, feature=column, reason="not of its Avro type", message=message)


def _has_scalars(values: pa.Array) -> bool:
    """Whether a union of a record or a map has any value that is neither."""
    return not pa.types.is_nested(values.type) and not set(values.unique().to_pylist()) <= {None, "{}"}
