"""64-bit hashes of whole columns. Shuffles and splits depend on them, so they must never change."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from tfr_ops.compiled import inline, kernel
from tfr_ops.records.arrays import Spans, is_valid, offsets_of, read_only, spans_of, to_numpy, value_offsets, whole

_NULL = np.uint64(0x8F0F1A1F38FBC112)
"""The bits that stand for a missing value."""
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FNV_OFFSET_BASIS = np.uint64(0xCBF29CE484222325)
_FNV_PRIME = np.uint64(0x100000001B3)
_FLOAT64_PRECISION = 53
_LONG_STRING = 256  # In bytes.


def mix(values: np.ndarray, seed: int | np.ndarray = 0) -> np.ndarray:
    """Apply SplitMix64's finaliser. For a given seed, different values give different results."""
    seeds = np.array(seed, np.uint64, ndmin=1)
    seeds = _scramble(seeds.ravel()).reshape(seeds.shape)
    bits = np.bitwise_xor(values, seeds, dtype=np.uint64, casting="unsafe", order="C")
    return _scramble(bits.ravel()).reshape(bits.shape)


@inline
def _scrambled(value: np.uint64) -> np.uint64:
    bits = value + GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def _scramble(values: np.ndarray) -> np.ndarray:
    """Scramble the bits of each value in place, and return the array."""
    for at in range(len(values)):
        values[at] = _scrambled(values[at])
    return values


@kernel
def _sum_by_place(bits: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """For each list, the sum of its elements' hashes, each mixed with its place in the list."""
    sums = np.zeros(len(offsets) - 1, np.uint64)
    longest = np.diff(offsets).max() if len(sums) else 0
    places = _scramble(np.arange(longest).astype(np.uint64))
    seed = _scrambled(np.uint64(0))
    for row in range(len(sums)):
        elements = bits[offsets[row] : offsets[row + 1]]
        total = np.uint64(0)
        for place in range(len(elements)):
            element_hash = _scrambled(elements[place] ^ seed)  # As `mix` gives it, without an array of all.
            total += _scrambled(element_hash ^ places[place])
        sums[row] = total
    return sums


def to_fraction(hashes: np.ndarray) -> np.ndarray:
    """Map hashes uniformly to [0, 1)."""
    return (hashes >> np.uint64(64 - _FLOAT64_PRECISION)).astype(np.float64) / 2**_FLOAT64_PRECISION


@inline
def _with_byte(state: np.uint64, data: np.ndarray, at: int) -> np.uint64:
    return (state ^ np.uint64(data[np.uint64(at)])) * _FNV_PRIME


@kernel
def _fnv1a(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Each byte has to wait for the one before it, so four strings go side by side for as long as all last."""
    out = np.empty(len(starts), np.uint64)
    for row in range(0, len(starts), 4):
        shared = 0
        out[row : row + 4] = _FNV_OFFSET_BASIS
        if row + 4 <= len(starts):
            a, b, c, d = starts[row], starts[row + 1], starts[row + 2], starts[row + 3]
            shared = min(ends[row] - a, ends[row + 1] - b, ends[row + 2] - c, ends[row + 3] - d)
            of_a = of_b = of_c = of_d = _FNV_OFFSET_BASIS
            for i in range(shared):
                of_a = _with_byte(of_a, data, a + i)
                of_b = _with_byte(of_b, data, b + i)
                of_c = _with_byte(of_c, data, c + i)
                of_d = _with_byte(of_d, data, d + i)
            out[row], out[row + 1], out[row + 2], out[row + 3] = of_a, of_b, of_c, of_d
        for rest in range(row, min(row + 4, len(starts))):
            state = out[rest]
            for at in range(starts[rest] + shared, ends[rest]):
                state = _with_byte(state, data, at)
            out[rest] = state
    return out


def _bits_of_strings(strings: Spans) -> np.ndarray:
    """Long ones are taken by length, so that those which go side by side end together."""
    data, starts, ends = strings
    if len(starts) == 0 or ends[-1] - starts[0] < _LONG_STRING * len(starts):
        return _fnv1a(data, starts, ends)
    by_length = np.argsort(ends - starts)
    bits = np.empty(len(starts), np.uint64)
    bits[by_length] = _fnv1a(data, starts[by_length], ends[by_length])
    return bits


@kernel
def _float_bits(numbers: np.ndarray) -> np.ndarray:
    """Those of each as a float64. -0.0 hashes as 0.0, and all NaNs hash alike."""
    out = np.empty(len(numbers), np.float64)
    for at in range(len(numbers)):
        out[at] = np.nan if np.isnan(numbers[at]) else np.float64(numbers[at]) + 0.0
    return out.view(np.uint64)


def hash_column(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return mix(_bits_of(whole(column)))


def _bits_of(array: pa.Array) -> np.ndarray:
    """64 bits for each value, which are equal where the values are."""
    if pa.types.is_dictionary(array.type):
        bits = np.append(_bits_of(array.dictionary), _NULL)
        indices = array.indices.cast(pa.int64()).fill_null(-1) if array.null_count else array.indices
        return bits[to_numpy(indices)]
    if pa.types.is_list(array.type) or pa.types.is_large_list(array.type):
        offsets = offsets_of(np.diff(value_offsets(array)) * is_valid(array))
        bits = _sum_by_place(read_only(_bits_of(array.flatten())), offsets)
    elif array.type in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary()):
        bits = _bits_of_strings(spans_of(array))
    elif pa.types.is_floating(array.type):
        numbers = to_numpy(array)
        bits = _float_bits(read_only(numbers.astype(np.float32) if numbers.dtype == np.float16 else numbers))
    else:
        integers = array.cast(pa.int64(), safe=False)
        bits = to_numpy(integers.fill_null(0) if array.null_count else integers).view(np.uint64)
    return np.where(is_valid(array), bits, _NULL) if array.null_count else bits


def hash_rows(columns: Iterable[pa.Array | pa.ChunkedArray], seed: int = 0) -> np.ndarray:
    hashes = np.array([seed], np.uint64)
    for column in columns:
        hashes = mix(hash_column(column), hashes)
    return hashes
