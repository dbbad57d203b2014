"""Reads a Parquet row group in batches of a bounded decoded size.

Arrow reads by rows, and the stored size says little about what they decode to: a dictionary holds a long value once,
and the large rows of a group may all lie together.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tfr_ops.features.base import filled
from tfr_ops.limits import CHUNK_SIZE, MAX_RECORD_SIZE
from tfr_ops.readers.parquet.row_limits import LargestRow, check_row_size, value_size
from tfr_ops.records.arrays import offsets_of

_READ_SIZE = 4 * CHUNK_SIZE
"""What one read may decode to, if all its values are as long as the longest."""
_CELLS_PER_CHUNK = 600_000
_UNEVEN_ROWS = 1024
"""Writers let a page grow by this many values at a time, and a page is in memory whole anyway."""
_UNKNOWN_ROWS = 128
"""The rows of one read where nothing but decoding shows how long the values are."""


def read_batches(
    file: pq.ParquetFile,
    number: int,
    columns: Sequence[str],
    source: pa.NativeFile,
    reopen: Callable[..., pq.ParquetFile],
    row_sizes: Callable[[pa.Table], np.ndarray],
) -> Iterator[pa.Table]:
    """Tables of at most CHUNK_SIZE by `row_sizes`, and one row more. Raises PastLimit for a row that is too large.

    `source` has the file's bytes, and `reopen` takes the options of a ParquetFile.
    """
    names = set(columns)
    leaves = [at for at, path in enumerate(file.reader.column_paths) if path[0] in names]
    undecoded = cache(lambda: reopen(metadata=file.metadata, read_dictionary=leaves))
    largest = LargestRow(file, number, source)
    without_strings = largest.at_most(dict.fromkeys(leaves, 0))
    check_row_size(without_strings)
    coded_step = min(_UNKNOWN_ROWS, _rows_within_limit(without_strings))
    longest = {at: _longest_repeated(file, number, at, undecoded, coded_step) for at in leaves}
    row_size = largest.at_most({at: length or 0 for at, length in longest.items()})
    if row_size > MAX_RECORD_SIZE:  # Only the indices show whether a row names the long strings so often.
        row_size = 0
        for batch in undecoded().iter_batches(coded_step, [number], columns, use_threads=False):
            row_size = int(row_sizes(pa.Table.from_batches([batch])).max(initial=row_size))
            check_row_size(row_size)
    most = max(1, _CELLS_PER_CHUNK // max(4, len(columns)))
    step = min(most, _safe_rows(file, number, longest), _rows_within_limit(row_size))
    for table in _gathered(file.iter_batches(step, [number], columns, use_threads=False), most - step):
        chunks = offsets_of(row_sizes(table))[:-1] // CHUNK_SIZE
        _, starts, lengths = np.unique(chunks, return_index=True, return_counts=True)
        yield from map(table.slice, starts.tolist(), lengths.tolist())


def _gathered(batches: Iterator[pa.RecordBatch], max_rows: int) -> Iterator[pa.Table]:
    """Short reads are joined, since each chunk has a fixed cost."""
    held = []
    rows = 0
    size = 0
    for batch in batches:
        held.append(batch)
        rows += len(batch)
        size += batch.get_total_buffer_size()
        if rows > max_rows or size > CHUNK_SIZE // 2:
            yield pa.Table.from_batches(held)
            held = []
            rows = 0
            size = 0
    if held:
        yield pa.Table.from_batches(held)


def _rows_within_limit(row_size: int) -> int:
    return max(1, MAX_RECORD_SIZE // max(1, row_size))


def _longest_repeated(
    file: pq.ParquetFile, number: int, at: int, undecoded: Callable[[], pq.ParquetFile], step: int
) -> int | None:
    """The longest string in a leaf's dictionary, or 0 where that does not matter. None if only decoding shows it."""
    chunk = file.metadata.row_group(number).column(at)
    if _may_hold_long_strings(chunk) and {"RLE_DICTIONARY", "PLAIN_DICTIONARY"} & {*chunk.encodings}:
        return _longest_in_dictionary(undecoded(), number, at, step)
    return 0


def _may_hold_long_strings(chunk: pq.ColumnChunkMetaData) -> bool:
    return bool(chunk.physical_type == "BYTE_ARRAY" and chunk.num_values * chunk.total_uncompressed_size > CHUNK_SIZE)


def _safe_rows(file: pq.ParquetFile, number: int, longest_by_leaf: Mapping[int, int | None]) -> int:
    """How many rows can be decoded at once."""
    group = file.metadata.row_group(number)
    limit = group.num_rows
    stored = 1
    expanded = 1
    uneven = 0
    for at, measured in longest_by_leaf.items():
        leaf = file.schema.column(at)
        chunk = group.column(at)
        size = chunk.total_uncompressed_size + chunk.num_values * value_size(leaf)
        longest = measured or 0
        may_repeat_last_value = "DELTA_BYTE_ARRAY" in chunk.encodings and _may_hold_long_strings(chunk)
        if measured is None or may_repeat_last_value:
            limit = min(limit, _UNKNOWN_ROWS)
        stored += size
        expanded += chunk.num_values * longest
        if leaf.max_repetition_level:
            uneven += size + chunk.num_values * longest
        elif leaf.physical_type == "BYTE_ARRAY":
            uneven += chunk.total_uncompressed_size
    if uneven > _READ_SIZE:
        limit = min(limit, _UNEVEN_ROWS)
    return max(1, min(limit, group.num_rows * CHUNK_SIZE // stored, group.num_rows * _READ_SIZE // expanded))


def _longest_in_dictionary(file: pq.ParquetFile, number: int, leaf: int, step: int) -> int | None:
    """Arrow hands over the whole dictionary with the first value. None if it decodes the column all the same."""
    try:
        for batch in file.reader.iter_batches(step, [number], column_indices=[leaf], use_threads=False):
            values = batch.column(0)
            while pa.types.is_nested(values.type):
                values = values.field(0) if pa.types.is_struct(values.type) else values.values
            if not pa.types.is_dictionary(values.type):
                return None
            if len(values.dictionary):
                return int(filled(pc.binary_length(values.dictionary)).max())
    except (pa.ArrowException, OSError):  # If the file is at fault, reading it will say so.
        return None
    return 0
