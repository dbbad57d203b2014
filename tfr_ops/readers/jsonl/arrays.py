"""What a path gives where it leads through a JSON array: the same array, with each object replaced by its field."""

# ruff: noqa: SIM109 (Numba compiles `in` to a loop.)

import numpy as np
import pyarrow as pa

from tfr_ops.compiled import inline, kernel
from tfr_ops.records.arrays import Spans, as_bytes, binary_array, copy_bytes, spans_of

_QUOTE, _BACKSLASH, _COMMA, _BRACE, _BRACKET, _END_BRACKET, _SPACE, _N = b'"\\,{[] n'
_NULL = as_bytes(b"null")


@inline
def _scalar_end(data: np.ndarray, at: int) -> int:
    if data[at] == _QUOTE:
        at += 1
        while data[at] != _QUOTE:
            at += 2 if data[at] == _BACKSLASH else 1
    while data[at] != _COMMA and data[at] != _END_BRACKET:
        at += 1
    return at


@kernel
def _replace(arrays: Spans, objects: Spans, fields: Spans, out: np.ndarray, offsets: np.ndarray) -> int:
    """Writes the arrays to `out`, and returns how many plain values other than null they had. They are valid JSON."""
    data = arrays.data
    to = 0
    number = 0
    scalars = 0
    for row in range(len(arrays.starts)):
        at = arrays.starts[row]
        while at < arrays.ends[row]:
            byte = data[at]
            if byte == _BRACE:
                size = fields.ends[number] - fields.starts[number]
                copy_bytes(fields.data, fields.starts[number], out, to, size)
                to += size
                at = objects.ends[number]
                number += 1
            elif byte == _BRACKET or byte == _END_BRACKET or byte == _COMMA:
                out[to] = byte
                to += 1
                at += 1
            elif byte <= _SPACE:
                at += 1
            else:
                scalars += byte != _N
                copy_bytes(_NULL, 0, out, to, len(_NULL))
                to += len(_NULL)
                at = _scalar_end(data, at)
        offsets[row + 1] = to
    return scalars


def with_fields(arrays: Spans, objects: Spans, fields: pa.Array) -> tuple[pa.Array, int]:
    """Each array with its objects replaced by `fields` and its plain values by null, and how many those values were.

    `objects` are all those in the arrays and in their inner arrays, in order. An empty span of `arrays` gives null.
    """
    texts = spans_of(fields.fill_null(b"null"))
    between_objects = (arrays.ends - arrays.starts).sum() - (objects.ends - objects.starts).sum()
    out = np.empty(len(_NULL) * between_objects + (texts.ends - texts.starts).sum(), np.uint8)
    offsets = np.zeros(len(arrays.starts) + 1, np.int64)
    scalars = _replace(arrays, objects, texts, out, offsets)
    return binary_array(out, offsets, arrays.ends > arrays.starts).cast(pa.binary()), scalars
