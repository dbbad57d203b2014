"""Zero-copy conversions between Arrow arrays and the NumPy buffers that kernels work on."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfr_ops.compiled import inline, kernel

_LONG_RUN = 100
"""Keys that rise for this long on average are in order enough for NumPy's stable sort, which merges such runs."""


class Spans(NamedTuple):
    """Byte strings in one buffer. String i is data[starts[i] : ends[i]]."""

    data: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    def gather(self, valid: np.ndarray | None = None) -> pa.LargeBinaryArray:
        """Copy the strings into an Arrow array, with nulls where `valid` is false."""
        offsets = offsets_of(self.ends - self.starts)
        data = np.empty(offsets[-1], np.uint8)
        _copy_spans(self.data, np.ascontiguousarray(self.starts), data, offsets[:-1], offsets[1:])
        return binary_array(data, offsets, valid)


class ChunkedSpans:
    """The strings of a chunked array. Arrow's `take` would first copy all chunks into one."""

    def __init__(self, column: pa.ChunkedArray) -> None:
        chunks = [spans_of(chunk) for chunk in column.chunks]
        self._data = [chunk.data for chunk in chunks]
        self._first_rows = offsets_of(np.array([len(chunk.starts) for chunk in chunks], np.int64))
        self._starts = np.concatenate([np.zeros(0, np.int64), *(chunk.starts for chunk in chunks)])
        self.sizes = np.concatenate([np.zeros(0, np.int64), *(chunk.ends - chunk.starts for chunk in chunks)])

    def take(self, rows: np.ndarray) -> pa.LargeBinaryArray:
        offsets = offsets_of(self.sizes[rows])
        by_row = np.argsort(rows)
        out = np.empty(offsets[-1], np.uint8)
        rows = rows[by_row]
        starts = self._starts[rows]
        targets = offsets[by_row]
        target_ends = offsets[by_row + 1]
        edges = np.searchsorted(rows, self._first_rows)
        for chunk in np.flatnonzero(np.diff(edges)).tolist():
            in_chunk = slice(edges[chunk], edges[chunk + 1])
            _copy_spans(self._data[chunk], starts[in_chunk], out, targets[in_chunk], target_ends[in_chunk])
        return binary_array(out, offsets)


@inline
def copy_bytes(source: np.ndarray, start: int, target: np.ndarray, at: int, size: int) -> None:
    # Unsigned indexes let the compiler drop the checks for negative ones, and vectorise.
    begin = np.uint64(start)
    to = np.uint64(at)
    for i in range(np.uint64(size)):
        target[to + i] = source[begin + i]


@kernel
def _copy_spans(data: np.ndarray, starts: np.ndarray, out: np.ndarray, targets: np.ndarray, ends: np.ndarray) -> None:
    for i in range(len(starts)):
        copy_bytes(data, starts[i], out, targets[i], ends[i] - targets[i])


def as_bytes(buffer: object) -> np.ndarray:
    """View a buffer as uint8."""
    return read_only(np.frombuffer(buffer if buffer is not None else b"", np.uint8))  # type: ignore[call-overload]


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that cannot be written to, or Numba would compile a kernel for both kinds of array."""
    view = array.view()
    view.flags.writeable = False
    return view


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Return the n + 1 offsets of consecutive items with these n lengths."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the numbers of these ranges, end to end."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


def stable_order(keys: np.ndarray) -> np.ndarray:
    """As a stable `np.argsort` of uint64, which is quick only where most keys are in order already.

    So others are first put almost in order, by NumPy's vectorised sort of their high bits with their places below.
    """
    descents = np.count_nonzero(keys[1:] < keys[:-1])
    if descents <= len(keys) // _LONG_RUN:
        return np.argsort(keys, kind="stable")
    low_bits = np.uint64(2 ** len(keys).bit_length() - 1)
    places = np.arange(len(keys), dtype=np.uint64)
    high_bits = keys.astype(np.uint64, copy=False) << np.uint64(64 - int(keys.max()).bit_length())
    almost = (np.sort(high_bits & ~low_bits | places) & low_bits).view(np.int64)
    return almost[np.argsort(keys[almost], kind="stable")]


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return the column as one array, concatenating its chunks if it has several."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    if column.num_chunks == 1:
        return column.chunk(0)
    return pa.concat_arrays(column.chunks) if column.num_chunks else pa.nulls(0, column.type)


def to_numpy(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return whole(column).to_numpy(zero_copy_only=False)


def is_valid(column: pa.Array) -> np.ndarray:
    return to_numpy(column.is_valid()) if column.null_count else np.ones(len(column), bool)


def value_offsets(array: pa.Array) -> np.ndarray:
    """Return the n + 1 offsets of a binary, string or list array."""
    if not len(array):
        return np.zeros(1, np.int64)
    large = array.type in (pa.large_binary(), pa.large_string()) or pa.types.is_large_list(array.type)
    offsets = np.frombuffer(array.buffers()[1], np.int64 if large else np.int32, array.offset + len(array) + 1)
    return offsets[array.offset :].astype(np.int64)


def spans_of(array: pa.Array) -> Spans:
    offsets = value_offsets(array)
    return Spans(as_bytes(array.buffers()[2]), offsets[:-1], offsets[1:])


def joined(array: pa.Array) -> np.ndarray:
    """Return the concatenated bytes of a binary array."""
    offsets = value_offsets(array)
    return as_bytes(array.buffers()[2])[offsets[0] : offsets[-1]]


def binary_array(data: np.ndarray, offsets: np.ndarray, valid: np.ndarray | None = None) -> pa.LargeBinaryArray:
    buffers = [_bitmap(valid), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def list_array(values: pa.Array, offsets: np.ndarray, valid: np.ndarray | None = None) -> pa.ListArray:
    buffers = [_bitmap(valid), pa.py_buffer(offsets.astype(np.int32))]
    return pa.Array.from_buffers(pa.list_(values.type), len(offsets) - 1, buffers, children=[values])


def from_numpy(values: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    """Wrap a NumPy array as an Arrow array. Unlike `pa.array`, this does not import pandas."""
    data = _bitmap(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [_bitmap(valid), data])


def _bitmap(flags: np.ndarray | None) -> pa.Buffer | None:
    return None if flags is None else pa.py_buffer(np.packbits(flags, bitorder="little"))
