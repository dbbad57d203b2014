"""A fast decoder that reads numbers and strings from records directly into NumPy arrays.

The general decoder accepts any valid Example, so it reads the records twice for each feature. Our own records have
sorted keys and packed lists, and a single pass over them is several times as fast. Any other layout falls back to the
general decoder.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfr_ops.loaders.one_pass_kernels import (
    FLOAT64,
    INVALID,
    LOCATION,
    SKIP,
    Destinations,
    count_lists,
    read_lists,
    read_records,
)
from tfr_ops.records.arrays import Spans, joined, offsets_of, to_numpy
from tfr_ops.records.writing import BYTES, FLOAT, INT64
from tfr_ops.spec import Feature
from tfr_ops.spec.features import record_key

_ENCODINGS = {"float32": FLOAT, "float64": FLOAT64, "string": BYTES, "bytes": BYTES, "tensor": BYTES}
_ENCODINGS |= dict.fromkeys(("int64", "bool", "class_label", "timestamp"), INT64)
_NUMBERS_PER_VALUE = {SKIP: 0, INT64: 1, FLOAT: 1, FLOAT64: 1, BYTES: 2, LOCATION: 2}
"""A string or a location is decoded as its start and its end."""


class Decoded(NamedTuple):
    """One feature of some records."""

    values: np.ndarray
    """All its values in one dimension. If its shape is fixed, a record that lacks it has zeros or empty strings."""
    present: np.ndarray
    counts: np.ndarray | None = None
    """The number of each record's values, if that varies."""


class _Wanted(NamedTuple):
    name: str
    feature: Feature
    encoding: int
    """That of its slot."""
    slot: int
    start: int
    stop: int
    """It has the numbers from `start` to `stop` of those that the pass gives for a record."""


class OnePass:
    def __init__(self, stored: Mapping[str, Feature], wanted: Collection[str]) -> None:
        """Prepare to decode the `wanted` features. `stored` must list every feature that a record may have."""
        keys = {name: record_key(name, feature).encode() for name, feature in stored.items()}
        names = sorted(stored, key=lambda name: (stored[name].feature_list, keys[name]))
        first_list = sum(not feature.feature_list for feature in stored.values())
        if not any(name in wanted for name in names[first_list:]):
            names = names[:first_list]
        self._wanted: list[_Wanted] = []
        encodings = []
        offsets = [0]
        for slot, name in enumerate(names):
            feature = stored[name]
            encoding = _slot_encoding(feature) if name in wanted else SKIP
            values = 1 if feature.variable or feature.dtype else feature.size
            encodings.append(encoding)
            offsets.append(offsets[-1] + values * _NUMBERS_PER_VALUE[encoding])
            if encoding != SKIP:
                self._wanted.append(_Wanted(name, feature, encoding, slot, offsets[-2], offsets[-1]))
        self._slots = Destinations(
            keys=np.frombuffer(bytearray().join(keys[name] for name in names), np.uint8),
            key_offsets=offsets_of(np.array([len(keys[name]) for name in names], np.int64)),
            encodings=np.array(encodings, np.int64),
            offsets=np.array(offsets, np.int64),
            first_list=first_list,
        )

    def decode(self, records: Spans) -> dict[str, Decoded]:
        """Return the wanted features that it can read. The general decoder reads the others, or explains the fault."""
        count = len(records.starts)
        out = np.zeros(self._slots.offsets[-1] * count, np.int64)
        present = np.zeros((len(self._slots.encodings), count), bool)
        if not len(out) or not read_records(records, self._slots, out, present):
            return {}
        found = {}
        for name, feature, encoding, slot, start, stop in self._wanted:
            numbers = out[start * count : stop * count]
            if encoding == LOCATION:
                decoded = _lists(records.data, numbers, feature, present[slot])
            elif feature.dtype:
                decoded = _tensors(records.data, numbers, feature, present[slot])
            else:
                decoded = Decoded(_typed(numbers, encoding, records.data), present[slot])
            if decoded:
                found[name] = decoded
        return found


def _slot_encoding(feature: Feature) -> int:
    if feature.type not in _ENCODINGS:
        return SKIP
    if feature.variable and not feature.dtype:
        return LOCATION
    return SKIP if feature.feature_list else _ENCODINGS[feature.type]


def _lists(data: np.ndarray, locations: np.ndarray, feature: Feature, present: np.ndarray) -> Decoded | None:
    encoding = _ENCODINGS[feature.type]
    counts = np.empty(len(present), np.int64)
    total = count_lists(data, locations, encoding, feature.feature_list, feature.size, counts)
    if total == INVALID:
        return None
    out = np.empty(total * _NUMBERS_PER_VALUE[encoding], np.int64)
    if not read_lists(data, locations, encoding, feature.feature_list, counts, out):
        return None
    if feature.type != "string":
        return Decoded(_typed(out, encoding, data), present, counts)
    strings = _strings(out, data)
    try:
        strings.view(pa.large_string()).validate(full=True)
    except pa.ArrowInvalid:
        return None
    return Decoded(to_numpy(strings), present, counts)


def _tensors(data: np.ndarray, spans: np.ndarray, feature: Feature, present: np.ndarray) -> Decoded | None:
    """Each is one string of raw values. One of fixed shape that is missing is left to the general decoder."""
    dtype = np.dtype(np.uint8 if feature.dtype == "bool" else feature.dtype).newbyteorder("<")
    sizes = spans[1::2] - spans[::2]
    item_size = feature.size * dtype.itemsize
    misfits = sizes % item_size if feature.variable else sizes != item_size
    if np.count_nonzero(misfits):
        return None
    values = joined(_strings(spans, data)).view(dtype).astype(feature.dtype)
    return Decoded(values, present, sizes // dtype.itemsize if feature.variable else None)


def _typed(bits: np.ndarray, encoding: int, data: np.ndarray) -> np.ndarray:
    if encoding == BYTES:
        return to_numpy(_strings(bits, data))
    if encoding == FLOAT:
        return bits.astype(np.uint32).view(np.float32)
    return bits.view(np.float64) if encoding == FLOAT64 else bits


def _strings(spans: np.ndarray, data: np.ndarray) -> pa.Array:
    return Spans(data, spans[::2], spans[1::2]).gather()
