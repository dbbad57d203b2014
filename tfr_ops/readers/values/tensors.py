"""A tensor's values from its bytes: raw and little-endian, or as `tf.io.serialize_tensor` wrote them."""

import numpy as np
import pyarrow.compute as pc

from tfr_ops.readers.values.base import Problem, filled, plain
from tfr_ops.readers.values.lists import MISSHAPEN, Flat
from tfr_ops.records.arrays import Spans, from_numpy, is_valid, joined, offsets_of, spans_of
from tfr_ops.records.tensor_proto import FIRST_BYTE, LONGEST_HEADER, TensorHeader, read_tensor_header
from tfr_ops.spec import Feature


def from_bytes(flat: Flat, feature: Feature) -> tuple[Flat, list[Problem]]:
    data, starts, ends = spans_of(flat.elements)
    rows, values_start = np.repeat(np.arange(len(flat.counts)), flat.counts), starts.copy()
    misfits: dict[str, list[int]] = {}
    candidates = np.flatnonzero(ends - starts >= 4)
    for at in candidates[data[starts[candidates]] == FIRST_BYTE].tolist():
        header = read_tensor_header(data[starts[at] : min(ends[at], starts[at] + LONGEST_HEADER)].tobytes())
        if header and header.end == ends[at] - starts[at]:
            values_start[at] += header.start
            if not _fits(header, feature):
                misfits.setdefault(f"`dtype: {header.dtype}` and `shape: {list(header.shape)}`", []).append(rows[at])
    if (values_start != starts).any():
        flat = flat._replace(elements=Spans(data, values_start, ends).gather(is_valid(flat.elements)))
    reason = "a serialised tensor of another dtype or shape"
    problems = [Problem(np.array(its), reason, f"It has {what}.") for what, its in misfits.items()]
    return _from_raw(flat, rows, np.dtype(feature.dtype)), problems


def _fits(header: TensorHeader, feature: Feature) -> bool:
    """As with lists, flat values fill any shape. Whether their number fits is left to the caller."""
    same_inside = header.shape[1:] == feature.shape[1:]
    return header.dtype == feature.dtype and (same_inside or len(header.shape) < 2)


def _from_raw(flat: Flat, rows: np.ndarray, dtype: np.dtype) -> Flat:
    sizes, states = filled(pc.binary_length(flat.elements)), flat.states.copy()
    uneven = sizes % dtype.itemsize > 0
    states[rows[uneven]] = MISSHAPEN
    raw = joined(flat.elements.filter(from_numpy(~uneven & (sizes > 0))))
    numbers = raw.view(np.uint8 if dtype == np.bool_ else dtype.newbyteorder("<"))
    counts = np.diff(offsets_of(sizes * ~uneven // dtype.itemsize)[offsets_of(flat.counts)])
    return Flat(plain(from_numpy(numbers)), counts, states)
