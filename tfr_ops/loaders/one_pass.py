"""A fast decoder that reads numbers and strings from records directly into NumPy arrays.

The general decoder accepts any valid Example, so it reads the records twice for each feature. Our own records have
sorted keys and packed lists, and a single pass over them is several times as fast. Any other layout falls back to the
general decoder.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfr_ops.compiled import inline, kernel
from tfr_ops.records.arrays import Spans, offsets_of, to_numpy
from tfr_ops.records.words import read_word
from tfr_ops.records.writing import BYTES, FLOAT, INT64
from tfr_ops.spec import Feature

_SKIP = 0
_FLOAT64 = 4
_LOCATION = 5
"""A list of variable length is only located in the pass, since the room for its values is not yet known."""
_ENCODINGS = {"float32": FLOAT, "float64": _FLOAT64, "string": BYTES, "bytes": BYTES}
_ENCODINGS |= dict.fromkeys(("int64", "bool", "class_label", "timestamp"), INT64)
_NUMBERS_PER_VALUE = {_SKIP: 0, INT64: 1, FLOAT: 1, _FLOAT64: 1, BYTES: 2, _LOCATION: 2}
"""A string or a location is decoded as its start and its end."""
_INVALID = -1
_LENGTH_DELIMITED = 2
_MAX_VARINT_BITS = 70


@inline
def _varint(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    value = shift = 0
    while at < end and shift < _MAX_VARINT_BITS:
        byte = int(np.int64(data[np.uint64(at)]))
        value |= (byte & 0x7F) << shift
        at += 1
        shift += 7
        if byte < 0x80:
            return value, at
    return 0, _INVALID


@inline
def _enter(data: np.ndarray, at: int, end: int, field: int) -> tuple[int, int]:
    """Return the start and end of the field at `at`. Both are _INVALID if it is another field or `at` is _INVALID."""
    if at < 0 or at + 2 > end or data[np.uint64(at)] != (field << 3 | _LENGTH_DELIMITED):
        return _INVALID, _INVALID
    size = int(np.int64(data[np.uint64(at + 1)]))
    start = at + 2
    if size >= 0x80:
        size, start = _varint(data, at + 1, end)
    if start < 0 or size < 0 or size > end - start:
        return _INVALID, _INVALID
    return start, start + size


@inline
def _equal(data: np.ndarray, start: int, end: int, names: np.ndarray, first: int, last: int) -> bool:
    if end - start != last - first:
        return False
    difference = 0
    for i in range(end - start):
        difference |= data[np.uint64(start + i)] ^ names[np.uint64(first + i)]
    return difference == 0


@inline
def _float_bits(data: np.ndarray, at: int) -> int:
    value = 0
    for i in range(4):
        value |= int(np.int64(data[np.uint64(at + i)])) << (8 * i)
    return value


@inline
def _enter_values(data: np.ndarray, at: int, end: int, encoding: int) -> tuple[int, int]:
    """Return the start and end of a Feature's packed numbers, or of its strings."""
    at, stop = _enter(data, at, end, BYTES if encoding == _FLOAT64 else encoding)
    is_packed = encoding in (INT64, FLOAT) and at < stop  # An empty list may have no packed field.
    if is_packed and stop == end:
        at, stop = _enter(data, at, end, 1)
    return (at, end) if stop == end else (_INVALID, _INVALID)


@inline
def _count_values(data: np.ndarray, at: int, end: int, encoding: int) -> int:
    """Return the number of a Feature's values, if it is valid. Only `_read_values` checks that."""
    at, end = _enter_values(data, at, end, encoding)
    if encoding == FLOAT:
        return (end - at) // 4
    count = 0
    if encoding == INT64:
        for place in range(at, end):
            count += data[np.uint64(place)] < 0x80
        return count
    while 0 <= at < end:
        at = _enter(data, at, end, 1)[1]
        count += 1
    return count


@inline
def _read_values(data: np.ndarray, at: int, end: int, encoding: int, out: np.ndarray, first: int, last: int) -> bool:
    """Fill out[first:last] with the numbers' bits or the strings' spans. Return False if the values do not fit."""
    at, end = _enter_values(data, at, end, encoding)
    if encoding == FLOAT and end - at != 4 * (last - first):
        return False
    while first < last and at >= 0:
        if encoding == INT64:
            out[np.uint64(first)], at = _varint(data, at, end)
        elif encoding == FLOAT:
            out[np.uint64(first)] = _float_bits(data, at)
            at += 4
        else:
            start, at = _enter(data, at, end, 1)
            if encoding == BYTES:
                out[first] = start
                out[first + 1] = at
                first += 1
            elif at - start == 8:
                out[first] = read_word(data, start)
            else:
                return False
        first += 1
    return at >= 0 and at == end


@kernel
def _read(
    records: Spans,
    names: np.ndarray,
    name_offsets: np.ndarray,
    encodings: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
    present: np.ndarray,
) -> bool:
    """Fill `out`, feature by feature, and `present`. Return False if a record does not have our own layout."""
    data = records.data
    count = len(records.starts)
    for row in range(count):
        at, end = _enter(data, records.starts[row], records.ends[row], 1)
        lists_end = _enter(data, end, records.ends[row], 2)[1]  # Those of a SequenceExample are passed over.
        if end != records.ends[row] and lists_end != records.ends[row]:
            return False
        slot = 0
        while at < end:
            entry, at = _enter(data, at, end, 1)
            key, key_end = _enter(data, entry, at, 1)
            value, value_end = _enter(data, key_end, at, 2)
            while slot < len(encodings) and not _equal(
                data, key, key_end, names, name_offsets[slot], name_offsets[slot + 1]
            ):
                slot += 1
            if value < 0 or value_end != at or slot == len(encodings):
                return False
            if encodings[slot] != _SKIP:
                width = offsets[slot + 1] - offsets[slot]
                first = offsets[slot] * count + row * width
                if encodings[slot] == _LOCATION:
                    out[first] = value
                    out[first + 1] = at
                elif not _read_values(data, value, at, encodings[slot], out, first, first + width):
                    return False
                present[slot, row] = True
            slot += 1
    return True


@kernel
def _count_lists(data: np.ndarray, locations: np.ndarray, encoding: int, size: int, counts: np.ndarray) -> int:
    """Fill `counts` and return their sum, or _INVALID unless each is a multiple of `size`."""
    for row in range(len(counts)):
        counts[row] = _count_values(data, locations[2 * row], locations[2 * row + 1], encoding)
        if counts[row] % size:
            return _INVALID
    return counts.sum()


@kernel
def _read_lists(data: np.ndarray, locations: np.ndarray, encoding: int, counts: np.ndarray, out: np.ndarray) -> bool:
    """Fill `out` with the values of all lists. Return False if one is not valid."""
    first = 0
    for row in range(len(counts)):
        start = locations[2 * row]
        last = first + counts[row] * (2 if encoding == BYTES else 1)
        is_present = start > 0
        if is_present and not _read_values(data, start, locations[2 * row + 1], encoding, out, first, last):
            return False
        first = last
    return True


class Decoded(NamedTuple):
    """One feature of some records."""

    values: np.ndarray
    """All its values in one dimension. If its shape is fixed, a record that lacks it has zeros or empty strings."""
    present: np.ndarray
    counts: np.ndarray | None = None
    """The number of each record's values, if that varies."""


class _Wanted(NamedTuple):
    name: str
    slot: int
    """Its place among the stored features."""
    start: int
    stop: int
    """It has the numbers from `start` to `stop` of those that the pass gives for a record."""
    encoding: int
    feature: Feature


class OnePass:
    def __init__(self, stored: Mapping[str, Feature], wanted: Collection[str]) -> None:
        """Prepare to decode the `wanted` features. `stored` must list every feature that a record may have."""
        names = sorted(name for name, feature in stored.items() if not feature.feature_list)
        self._wanted: list[_Wanted] = []
        encodings = []
        offsets = [0]
        for slot, name in enumerate(names):
            feature = stored[name]
            encoding = _ENCODINGS.get(feature.type, _SKIP) if name in wanted else _SKIP
            is_located = feature.variable and encoding != _SKIP
            encodings.append(_LOCATION if is_located else encoding)
            offsets.append(offsets[-1] + _NUMBERS_PER_VALUE[encodings[-1]] * (1 if is_located else feature.size))
            if encoding != _SKIP:
                self._wanted.append(_Wanted(name, slot, offsets[-2], offsets[-1], encoding, feature))
        keys = [name.encode() for name in names]
        self._keys = b"".join(keys)
        self._key_offsets = offsets_of(np.array([len(key) for key in keys], np.int64))
        self._encodings = np.array(encodings, np.int64)
        self._offsets = np.array(offsets, np.int64)

    def decode(self, records: Spans) -> dict[str, Decoded]:
        """Return the wanted features that this decoder supports, or {} if any record has an unexpected layout."""
        count = len(records.starts)
        out = np.zeros(self._offsets[-1] * count, np.int64)
        present = np.zeros((len(self._encodings), count), bool)
        plan = np.frombuffer(self._keys, np.uint8), self._key_offsets, self._encodings, self._offsets
        if not len(out) or not _read(records, *plan, out, present):
            return {}
        found = {}
        for name, slot, start, stop, encoding, feature in self._wanted:
            numbers = out[start * count : stop * count]
            if self._encodings[slot] != _LOCATION:
                found[name] = Decoded(_typed(numbers, encoding, records.data), present[slot])
            elif lists := _decode_lists(records.data, numbers, encoding, feature, present[slot]):
                found[name] = lists
            else:
                return {}
        return found


def _decode_lists(
    data: np.ndarray, locations: np.ndarray, encoding: int, feature: Feature, present: np.ndarray
) -> Decoded | None:
    """Return None if any list is at fault, which the general decoder then explains."""
    counts = np.empty(len(present), np.int64)
    total = _count_lists(data, locations, encoding, feature.size, counts)
    if total == _INVALID:
        return None
    out = np.empty(total * _NUMBERS_PER_VALUE[encoding], np.int64)
    if not _read_lists(data, locations, encoding, counts, out):
        return None
    if feature.type != "string":
        return Decoded(_typed(out, encoding, data), present, counts)
    strings = _strings(out, data)
    try:
        strings.view(pa.large_string()).validate(full=True)
    except pa.ArrowInvalid:
        return None
    return Decoded(to_numpy(strings), present, counts)


def _typed(bits: np.ndarray, encoding: int, data: np.ndarray) -> np.ndarray:
    if encoding == BYTES:
        return to_numpy(_strings(bits, data))
    if encoding == FLOAT:
        return bits.astype(np.uint32).view(np.float32)
    return bits.view(np.float64) if encoding == _FLOAT64 else bits


def _strings(spans: np.ndarray, data: np.ndarray) -> pa.Array:
    return Spans(data, spans[::2], spans[1::2]).gather()
