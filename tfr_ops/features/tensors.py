"""A tensor's values from its bytes: raw and little-endian, or as `tf.io.serialize_tensor` wrote them."""

import json
import math
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from tfr_ops.features.base import filled, plain
from tfr_ops.features.lists import WRONG_SHAPE, FlatLists
from tfr_ops.records.arrays import Spans, from_numpy, is_valid, joined, offsets_of, spans_of
from tfr_ops.records.tensor_proto import FIRST_BYTE, LONGEST_HEADER, TensorHeader, read_tensor_header
from tfr_ops.spec import Feature

_BY_ITEM_SIZE = {1: "uint8", 2: "float16 or int16", 4: "float32 or int32", 8: "float64 or int64"}
_SHORTEST_SERIALISED = 4
"""The bytes of a dtype and an empty shape."""


def from_bytes(flat: FlatLists, feature: Feature) -> tuple[FlatLists, dict[int, str]]:
    """Return the values, and a message for each row whose size or type is wrong."""
    data, starts, ends = spans_of(flat.elements)
    rows = np.repeat(np.arange(len(flat.counts)), flat.counts)
    values_start = starts.copy()
    dtype = np.dtype(feature.dtype)
    shape_errors = {}
    candidates = np.flatnonzero(ends - starts >= _SHORTEST_SERIALISED)
    for at in candidates[data[starts[candidates]] == FIRST_BYTE].tolist():
        header = read_tensor_header(data[starts[at] : min(ends[at], starts[at] + LONGEST_HEADER)].tobytes())
        if header and header.end == ends[at] - starts[at]:
            values_start[at] += header.start
            if not _fits(header, feature):
                has = f"`dtype: {header.dtype}` and `shape: {list(header.shape)}`"
                shape_errors[int(rows[at])] = (
                    f"it is a serialised tensor that has {has}, which is not what is declared."
                )
    if (values_start != starts).any():
        flat = flat._replace(elements=Spans(data, values_start, ends).gather(is_valid(flat.elements)))
    sizes = np.diff(offsets_of(ends - values_start)[offsets_of(flat.counts)])
    step = feature.size * dtype.itemsize
    wrong_size = sizes % step > 0 if feature.variable else sizes != step
    for row in np.flatnonzero(wrong_size & (flat.counts > 0)).tolist():
        shape_errors.setdefault(row, raw_misfit(dtype.name, feature.shape, int(sizes[row])))
    return _from_raw(flat, rows, dtype), shape_errors


def raw_misfit(dtype: str, shape: Sequence[int | None], size: int) -> str:
    """Return the message for `size` raw bytes that do not fit the dtype and shape, with a likely fix."""
    item = np.dtype(dtype).itemsize
    count = math.prod(1 if side is None else side for side in shape)
    variable = None in shape
    needs = f"a multiple of {count * item:,}" if variable else f"{count * item:,}"
    text = f"it has {size:,} bytes, and {dtype} values of the shape {json.dumps(shape)} take {needs}."
    if not variable and size % count == 0 and size // count in _BY_ITEM_SIZE:
        return f"{text} That size fits {_BY_ITEM_SIZE[size // count]}: change the dtype."
    if size % item == 0:
        return f"{text} That is {size // item:,} values: change the shape."
    return text


def _fits(header: TensorHeader, feature: Feature) -> bool:
    """Return whether the dtype and the inner dimensions fit. Flat values fill any shape; the caller counts them."""
    same_inside = header.shape[1:] == feature.shape[1:]
    return header.dtype == feature.dtype and (same_inside or len(header.shape) < 2)


def _from_raw(flat: FlatLists, rows: np.ndarray, dtype: np.dtype) -> FlatLists:
    sizes = filled(pc.binary_length(flat.elements))
    states = flat.states.copy()
    uneven = sizes % dtype.itemsize > 0
    states[rows[uneven]] = WRONG_SHAPE
    raw = joined(flat.elements.filter(from_numpy(~uneven & (sizes > 0))))
    numbers = raw.view(np.uint8 if dtype == np.bool_ else dtype.newbyteorder("<"))
    values_per_element = np.where(uneven, 0, sizes // dtype.itemsize)
    counts = np.diff(offsets_of(values_per_element)[offsets_of(flat.counts)])
    return FlatLists(plain(from_numpy(numbers)), counts, states)
