"""Refuses Parquet whose rows are too large or too many, before any is decoded.

A run of equal values takes a few bytes however long it is, and a list may name one long value many times.
"""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.parquet as pq

from tfr_ops.limits import MAX_RATIO, MAX_RATIO_FROM, MAX_RECORD_SIZE, PastLimit
from tfr_ops.readers.parquet.pages import most_values_in_a_row

_LEAST_VALUE_SIZE = 8
_MEASURED_FROM_RATIO = 20
"""Measuring reads a column twice. Tokens and embeddings grow less than this, so their stored size is a fair bound."""


def check_row_count(file: pq.ParquetFile, stored: int) -> None:
    """A row counts as one byte, so constant columns may grow at any ratio beside one that varies."""
    rows = sum(file.metadata.row_group(number).num_rows for number in range(file.num_row_groups))
    if rows > max(MAX_RATIO * stored, MAX_RATIO_FROM):
        raise PastLimit(
            f"has {rows:,} rows in {stored:,} bytes, and the limit is {MAX_RATIO} rows to a byte. "
            "Write it in smaller parts."
        )


def check_row_size(size: int) -> None:
    if size > MAX_RECORD_SIZE:
        raise PastLimit(f"has records beyond the limit of {MAX_RECORD_SIZE >> 20} MiB. Write it with smaller ones.")


def value_size(leaf: pq.ColumnSchema) -> int:
    """What a value takes once it is decoded, without the bytes of a string."""
    return max(_LEAST_VALUE_SIZE, leaf.length or 0)


class LargestRow:
    """Bounds the rows of a group. It opens pages only of a large group, and of its columns that grow very much.

    Args:
        file: The file.
        number: The row group.
        source: The file's bytes.
    """

    def __init__(self, file: pq.ParquetFile, number: int, source: pa.NativeFile) -> None:
        self._schema = file.schema
        self._group = file.metadata.row_group(number)
        self._source = source
        self._measured: dict[int, int] = {}

    def at_most(self, longest: Mapping[int, int]) -> int:
        """The size of a row that had the longest list of each leaf. `longest` gives the bytes of each one's strings."""
        sizes = {at: value_size(self._schema.column(at)) + length for at, length in longest.items()}
        decoded = {at: self._decoded_size(at, size) for at, size in sizes.items()}
        is_large = sum(decoded.values()) > MAX_RECORD_SIZE
        total = 0
        for at, size in sizes.items():
            chunk = self._group.column(at)
            grows = decoded[at] > _MEASURED_FROM_RATIO * chunk.total_compressed_size
            is_in_list = self._schema.column(at).max_repetition_level > 0
            may_have_huge_page = chunk.total_uncompressed_size > MAX_RECORD_SIZE
            if is_large and grows and (is_in_list or may_have_huge_page):
                total += size * self._most_values(at)
            else:
                total += size * chunk.num_values // max(1, self._group.num_rows)
        return total

    def _decoded_size(self, at: int, size: int) -> int:
        chunk = self._group.column(at)
        return int(max(chunk.total_uncompressed_size, chunk.num_values * size))

    def _most_values(self, at: int) -> int:
        if at not in self._measured:
            self._measured[at] = most_values_in_a_row(self._source, self._group.column(at), self._schema.column(at))
        return self._measured[at]
