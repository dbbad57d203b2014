"""FarmHash's Fingerprint64, which TensorFlow hashes strings with. Its Python bindings take one string at a time.

The one-letter names and the numbers are those of farmhashna::Hash64, so that the two can be read side by side.
"""

import numpy as np
import pyarrow as pa

from tfr_ops.compiled import inline, kernel
from tfr_ops.records.arrays import from_numpy, is_valid, spans_of

_K0 = np.uint64(0xC3A5C85C97CB3127)
_K1 = np.uint64(0xB492B66FBE98F273)
_K2 = np.uint64(0x9AE16A3B2F90404F)
_U = np.uint64


def hash_buckets(values: pa.Array, buckets: int) -> pa.Array:
    """Hash as `tf.strings.to_hash_bucket_fast` does. An integer is hashed as its decimal text. Nulls stay null."""
    text = values.cast(pa.string()) if pa.types.is_integer(values.type) else values
    return from_numpy((_fingerprints(*spans_of(text)) % _U(buckets)).astype(np.int64), is_valid(values))


@inline
def _word(data: np.ndarray, at: int, size: int) -> np.uint64:
    word = _U(0)
    for byte in range(size):
        word |= _U(data[at + byte]) << _U(8 * byte)
    return word


@inline
def _rotate(word: np.uint64, bits: int) -> np.uint64:
    return (word >> _U(bits)) | (word << _U(64 - bits))


@inline
def _fold(word: np.uint64) -> np.uint64:
    return word ^ (word >> _U(47))


@inline
def _pair(first: np.uint64, second: np.uint64, factor: np.uint64) -> np.uint64:
    return _fold((second ^ _fold((first ^ second) * factor)) * factor) * factor


@inline
def _up_to_16(data: np.ndarray, at: int, size: int) -> np.uint64:
    factor = _K2 + _U(2 * size)
    if size >= 8:
        a = _word(data, at, 8) + _K2
        b = _word(data, at + size - 8, 8)
        return _pair(_rotate(b, 37) * factor + a, (_rotate(a, 25) + b) * factor, factor)
    if size >= 4:
        return _pair(_U(size) + (_word(data, at, 4) << _U(3)), _word(data, at + size - 4, 4), factor)
    if size == 0:
        return _K2
    y = _U(data[at]) + (_U(data[at + size // 2]) << _U(8))
    z = _U(size) + (_U(data[at + size - 1]) << _U(2))
    return _fold(y * _K2 ^ z * _K0) * _K2


@inline
def _up_to_64(data: np.ndarray, at: int, size: int) -> np.uint64:
    factor = _K2 + _U(2 * size)
    end = at + size
    a = _word(data, at, 8) * (_K1 if size <= 32 else _K2)
    b = _word(data, at + 8, 8)
    c = _word(data, end - 8, 8) * factor
    d = _word(data, end - 16, 8) * _K2
    y = _rotate(a + b, 43) + _rotate(c, 30) + d
    z = _pair(y, a + _rotate(b + _K2, 18) + c, factor)
    if size <= 32:
        return z
    e = _word(data, at + 16, 8) * factor
    f = _word(data, at + 24, 8)
    g = (y + _word(data, end - 32, 8)) * factor
    h = (z + _word(data, end - 24, 8)) * factor
    return _pair(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, factor)


@inline
def _of_32(data: np.ndarray, at: int, a: np.uint64, b: np.uint64) -> tuple[np.uint64, np.uint64]:
    last = _word(data, at + 24, 8)
    start = a + _word(data, at, 8)
    total = start + _word(data, at + 8, 8) + _word(data, at + 16, 8)
    return total + last, _rotate(b + start + last, 21) + _rotate(total, 44) + start


@inline
def _longer(data: np.ndarray, start: int, size: int) -> np.uint64:
    """Hash in blocks of 64 bytes. The last block overlaps the one before it, and is mixed with other factors."""
    y = _U(81) * _K1 + _U(113)
    x = _U(81) * _K2 + _word(data, start, 8)
    z = _fold(y * _K2 + _U(113)) * _K2
    v0 = v1 = w0 = w1 = _U(0)
    blocks = (size - 1) // 64
    factor = _K1
    weight = _U(1)
    for block in range(blocks + 1):
        at = start + 64 * block
        if block == blocks:
            at = start + size - 64
            factor = _K1 + ((z & _U(0xFF)) << _U(1))
            weight = _U(9)
            w0 += _U((size - 1) & 63)
            v0 += w0
            w0 += v0
        x = (_rotate(x + y + v0 + _word(data, at + 8, 8), 37) * factor) ^ (w1 * weight)
        y = _rotate(y + v1 + _word(data, at + 48, 8), 42) * factor + v0 * weight + _word(data, at + 40, 8)
        z = _rotate(z + w0, 33) * factor
        v0, v1 = _of_32(data, at, v1 * factor, x + w0)
        w0, w1 = _of_32(data, at + 32, z + w1, y + _word(data, at + 16, 8))
        z, x = x, z
    return _pair(_pair(v0, w0, factor) + _fold(y) * _K0 + z, _pair(v1, w1, factor) + x, factor)


@kernel
def _fingerprints(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    out = np.empty(len(starts), np.uint64)
    for row in range(len(starts)):
        at = starts[row]
        size = ends[row] - starts[row]
        if size <= 16:
            out[row] = _up_to_16(data, at, size)
        elif size <= 64:
            out[row] = _up_to_64(data, at, size)
        else:
            out[row] = _longer(data, at, size)
    return out
