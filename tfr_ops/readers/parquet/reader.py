"""Parquet. The fields of a struct are columns with dotted names, and a large file is cut between row groups."""

from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import partial
from itertools import chain, groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tfr_ops.errors import TfrOpsError
from tfr_ops.features.base import filled
from tfr_ops.limits import CHUNK_SIZE, PastLimit
from tfr_ops.readers.base import Chunk, Piece, Reader, piece_of
from tfr_ops.readers.columns import declared_columns, folded, parents_of, wanted
from tfr_ops.readers.files import SMALL_FILE, Unreadable, first_data_file, survey, unreadable, without_readmes
from tfr_ops.readers.notation import UNKNOWN, Notation, needs_votes
from tfr_ops.readers.parquet.batches import read_batches
from tfr_ops.readers.parquet.columns import ParquetColumns
from tfr_ops.readers.parquet.row_limits import check_row_count, check_row_size
from tfr_ops.readers.parquet.types import range_index
from tfr_ops.records.arrays import from_numpy, is_valid, offsets_of, whole
from tfr_ops.storage import ObjectInfo, Store, fetch_ahead
from tfr_ops.storage.object_file import RangeFile, ranges_of

_DAY = 86_400 * 10**6
_READ_ERRORS = (pa.ArrowException, OSError, UnicodeError)


class ParquetReader(Reader):
    priority = 30

    @classmethod
    def recognises(cls, store: Store, objects: Sequence[ObjectInfo]) -> bool:
        key = first_data_file(objects).key
        return key.lower().endswith((".parquet", ".pq")) or store.read(key, 0, 5) == b"PAR1\x15"

    def plan(self, objects: Sequence[ObjectInfo]) -> Iterator[Piece]:
        objects = without_readmes(objects)
        cuts = fetch_ahead(self._cut, (info for info in objects if info.size > self.source.unit_size), ahead=8)
        for info in objects:
            yield from next(cuts) if info.size > self.source.unit_size else [self._entire(info)]

    def _entire(self, info: ObjectInfo) -> Piece:
        return piece_of(info)

    def _empty_table(self, piece: Piece, file: pq.ParquetFile) -> pa.Table:
        """The columns that the file gives, before they are flattened."""
        return file.schema_arrow.empty_table()

    def _cut(self, info: ObjectInfo) -> list[Piece]:
        """A piece for each run of row groups. Its `start` and `end` are their share of the file."""
        entire = self._entire(info)
        with suppress(Unreadable, *_READ_ERRORS):
            file = self._open(entire, None)
            groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
            edges = offsets_of(np.array([group.total_byte_size + 1 for group in groups]))
            edges = (edges / edges[-1] * info.size).astype(int) if groups else edges
            runs = [list(run) for _, run in groupby(range(len(groups)), lambda at: edges[at] // self.source.unit_size)]
            if len(runs) > 1:
                notation = Notation(UNKNOWN, UNKNOWN)
                columns = ParquetColumns(file.schema_arrow, {}).flattened(self._empty_table(entire, file))
                if any(needs_votes(*pair) for pair in declared_columns(columns, self.features)):
                    notation, _ = survey(self._chunks(entire, None), self.features)
                pieces = []
                for run in runs:
                    first = run[0]
                    stop = run[-1] + 1
                    details = entire.details | {"groups": [first, stop], "notation": list(notation)}
                    span = {"start": int(edges[first]), "end": int(edges[stop])}
                    pieces.append(entire.model_copy(update={**span, "details": details}))
                return pieces
        return [entire]

    def read(self, pieces: Sequence[Piece]) -> Iterator[Chunk]:
        pending: list[Chunk] = []
        size = 0
        for piece, data in zip(pieces, fetch_ahead(self._fetch_small, pieces), strict=True):
            chunks = self._chunks(piece, data)
            if "notation" in piece.details:
                for chunk in chunks:
                    chunk.notation = Notation(*piece.details["notation"])
                    yield chunk
                continue
            first = [chunk for chunk in (next(chunks, None), next(chunks, None)) if chunk]
            small = len(first) == 1 and not first[0].findings and first[0].table.num_columns > 0
            joins_pending = small and pending and size < CHUNK_SIZE and _same_columns(pending[0], first[0])
            if pending and first and not joins_pending:
                yield _merged(pending)
                pending = []
                size = 0
            if small:
                pending += first
                size += first[0].table.nbytes
            else:
                _, surveyed = survey(chain(first, chunks), self.features)
                yield from surveyed
        if pending:
            yield _merged(pending)

    def schema(self, info: ObjectInfo) -> pa.Schema | None:
        """The file's schema, or None if it cannot be read."""
        try:
            return self._open(piece_of(info), None).schema_arrow
        except _READ_ERRORS:
            return None

    def _fetch_small(self, piece: Piece) -> bytes | None:
        return self.store.read(piece.key, etag=piece.etag) if piece.size <= SMALL_FILE else None

    def _source(self, piece: Piece, data: bytes | None) -> pa.NativeFile:
        if data is not None:
            return pa.BufferReader(data)
        return pa.PythonFile(RangeFile(ranges_of(self.store, piece.key, piece.etag), piece.size), "r")

    def _open(self, piece: Piece, data: bytes | None, **options: Any) -> pq.ParquetFile:
        # Spark's int96 dates overflow as nanoseconds. With a buffer, a row group is streamed page by page.
        return pq.ParquetFile(
            self._source(piece, data),
            coerce_int96_timestamp_unit="us",
            buffer_size=SMALL_FILE,
            pre_buffer=False,
            page_checksum_verification=True,
            **options,
        )

    def _chunks(self, piece: Piece, data: bytes | None) -> Iterator[Chunk]:
        if not piece.size:
            return
        try:
            yield from self._read_groups(piece, data)
        except (Unreadable, PastLimit) as error:
            yield unreadable(piece.key, str(error))
        except TfrOpsError:
            raise
        except _READ_ERRORS as error:
            yield unreadable(piece.key, _read_fault(error))

    def _read_groups(self, piece: Piece, data: bytes | None) -> Iterator[Chunk]:
        file = self._open(piece, data)
        columns = ParquetColumns(file.schema_arrow, self.features)
        asked = frozenset(map(folded, wanted(self.features)))
        names = file.schema_arrow.names
        needed = self._needed(names)
        unread = [name for name in names if name not in needed and not name.startswith("__index_level_")]
        int96 = int96_columns(file, {})
        index = {
            name: numbers
            for name, numbers in range_index(file.schema_arrow, file.metadata.num_rows)
            if not asked or folded(name) in asked
        }
        for position, batch in self._batches(piece, data, file, needed, columns):
            table = with_int96_fixed(columns.flattened(batch), int96)
            for name, numbers in index.items():
                table = table.append_column(name, pa.array(numbers[position : position + len(batch)], pa.int64()))
            yield Chunk(table, piece.key, np.arange(position, position + len(batch)), unread=unread)

    def _needed(self, names: list[str]) -> list[str]:
        """The columns that hold what the features read. If none does, the first gives the number of rows."""
        asked = frozenset(map(folded, wanted(self.features)))
        roots = asked | parents_of(asked)
        return [name for name in names if not asked or folded(name) in roots] or names[:1]

    def _batches(
        self, piece: Piece, data: bytes | None, file: pq.ParquetFile, names: Sequence[str], columns: ParquetColumns
    ) -> Iterator[tuple[int, pa.Table]]:
        """The piece's rows as they are stored, each batch with the position of its first."""
        check_row_count(file, piece.size)
        source = self._source(piece, data)
        reopen = partial(self._open, piece, data)
        metadata = file.metadata
        first, last = piece.details.get("groups", (0, file.num_row_groups))
        position = sum(metadata.row_group(number).num_rows for number in range(first))
        for number in range(first, last):
            group = metadata.row_group(number)
            check_row_size(group.total_byte_size // max(1, group.num_rows))
            for batch in read_batches(file, number, names, source, reopen, columns.row_sizes):
                yield position, batch
                position += len(batch)


def int96_columns(file: pq.ParquetFile, renamed: Mapping[str, str]) -> set[str]:
    """The dotted names of the times that are stored as int96. `renamed` has other names for the file's columns."""
    paths = (
        path for at, path in enumerate(file.reader.column_paths) if file.schema.column(at).physical_type == "INT96"
    )
    return {".".join([renamed.get(root, root), *fields]) for root, *fields in paths}


def with_int96_fixed(table: pa.Table, int96: Set[str]) -> pa.Table:
    for at, name in enumerate(table.column_names if int96 else ()):
        if name in int96 and table[name].type == pa.timestamp("us"):
            table = table.set_column(at, name, _fix_int96_overflow(whole(table[name])))
    return table


def _read_fault(error: Exception) -> str:
    cause = str(error).strip().rstrip(".")
    if "CRC checksum" in cause:
        return "is damaged: a page does not match its checksum. Copy the file again, or write it again."
    return f"cannot be read as Parquet: {cause}."


def _fix_int96_overflow(times: pa.Array) -> pa.Array:
    """Spark's last 6,700 years overflow on their way to int96, into a negative day and negative nanoseconds. Spark
    reads them back by overflowing again, whereas Arrow takes both parts for unsigned."""
    micros = filled(times.cast(pa.int64())).copy()
    for row in np.flatnonzero((micros > -7.3e18) & (micros < -7.0e18)).tolist():
        value = (int(micros[row]) - 2**32 * _DAY) % 2**64
        at_midnight = (value - 2**64) % _DAY == 0 and 9e18 < value < 2**63
        value = value if at_midnight else (value - 2**64 // 1000) % 2**64
        micros[row] = value if value < 2**63 else micros[row]
    return from_numpy(micros, is_valid(times)).cast(times.type)


def _same_columns(first: Chunk, second: Chunk) -> bool:
    return first.table.schema == second.table.schema and first.unread == second.unread


def _merged(chunks: list[Chunk]) -> Chunk:
    """Small files are cast together."""
    owners = np.repeat(np.arange(len(chunks)), [len(chunk.table) for chunk in chunks])
    files = pa.array([chunk.files for chunk in chunks]).take(owners)
    table = pa.concat_tables([chunk.table.replace_schema_metadata() for chunk in chunks])
    return Chunk(table, files, np.concatenate([chunk.positions for chunk in chunks]), unread=chunks[0].unread)
