"""Quoted strings as JSON and Python write them."""

import numpy as np
import pyarrow as pa

from tfr_ops.compiled import inline, kernel
from tfr_ops.records.arrays import Spans, binary_array, offsets_of

_QUOTE, _APOSTROPHE, _BACKSLASH, _U, _X = b"\"'\\ux"
_ESCAPED = np.zeros(256, np.uint8)
_ESCAPED[list(b"bfnrt\"'/\\")] = list(b"\b\f\n\r\t\"'/\\")


@inline
def _hex(data: np.ndarray, at: int, size: int, end: int) -> int:
    if at + size > end:
        return -1
    value = 0
    for i in range(at, at + size):
        letter = data[i] | 32
        if 48 <= data[i] <= 57:
            value = value * 16 + data[i] - 48
        elif 97 <= letter <= 102:
            value = value * 16 + letter - 87
        else:
            return -1
    return value


@inline
def _put_utf8(code: int, out: np.ndarray, to: int) -> int:
    if code < 0x80:
        out[to] = code
        return to + 1
    more = 1 if code < 0x800 else 2 if code < 0x10000 else 3
    out[to] = (0xFF80 >> more) & 0xFF | code >> 6 * more
    for i in range(1, more + 1):
        out[to + i] = 0x80 | (code >> 6 * (more - i)) & 0x3F
    return to + more + 1


@kernel
def _unescape(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, out: np.ndarray, offsets: np.ndarray) -> None:
    to = 0
    for row in range(len(starts)):
        at = starts[row]
        end = ends[row]
        quoted = end - at >= 2 and (data[at] == _QUOTE or data[at] == _APOSTROPHE)
        if quoted:
            at = at + 1
            end = end - 1
        while at < end:
            byte = data[at]
            size = 1
            if quoted and byte == _BACKSLASH and at + 1 < end:
                letter = data[at + 1]
                digits = 4 if letter == _U else 2 if letter == _X else 8 if letter == _U - 32 else 0
                code = _hex(data, at + 2, digits, end) if digits else -1
                if 0 <= code < 0x110000:
                    at += 2 + digits
                    if 0xD800 <= code < 0xDC00 and at + 1 < end and data[at] == _BACKSLASH and data[at + 1] == _U:
                        low = _hex(data, at + 2, 4, end)
                        if 0xDC00 <= low < 0xE000:
                            code = 0x10000 + (code - 0xD800 << 10) + low - 0xDC00
                            at = at + 6
                    to = _put_utf8(code, out, to)
                    continue
                if _ESCAPED[letter]:
                    byte = _ESCAPED[letter]
                    size = 2
            out[to] = byte
            at = at + size
            to = to + 1
        offsets[row + 1] = to


def unescape(spans: Spans, valid: np.ndarray) -> pa.Array:
    """Remove each span's quotes and decode its escapes, if it has quotes. A lone surrogate is invalid UTF-8."""
    offsets = offsets_of(spans.ends - spans.starts)
    out = np.empty(offsets[-1], np.uint8)
    _unescape(spans.data, np.ascontiguousarray(spans.starts), np.ascontiguousarray(spans.ends), out, offsets)
    return binary_array(out, offsets, valid).cast(pa.binary())
