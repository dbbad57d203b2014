"""The loops of `one_pass`. They check every bound, and give up on any layout but the one that we write."""

from typing import NamedTuple

import numpy as np

from tfr_ops.compiled import inline, kernel
from tfr_ops.records.arrays import Spans
from tfr_ops.records.wire import INVALID, float_bits, read_varint
from tfr_ops.records.words import read_word
from tfr_ops.records.writing import BYTES, DELIMITED, FLOAT, INT64

SKIP = 0
FLOAT64 = 4
LOCATION = 5
"""A list of variable length is only located in the pass, since the room for its values is not yet known."""


class Destinations(NamedTuple):
    """The features that a record may have, in the order in which it has them: its context, then its feature lists."""

    keys: np.ndarray
    key_offsets: np.ndarray
    encodings: np.ndarray
    offsets: np.ndarray
    """Where each one's numbers begin, among those that the pass gives for a record."""
    first_list: int


@inline
def _enter(data: np.ndarray, at: int, end: int, field: int) -> tuple[int, int]:
    """Return the start and end of the field at `at`. Both are INVALID if it is another field or `at` is INVALID."""
    if at < 0 or at + 2 > end or data[np.uint64(at)] != (field << 3 | DELIMITED):
        return INVALID, INVALID
    size = int(np.int64(data[np.uint64(at + 1)]))
    start = at + 2
    if size >= 0x80:
        size, start = read_varint(data, at + 1, end)
    if start < 0 or size < 0 or size > end - start:
        return INVALID, INVALID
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
def _enter_values(data: np.ndarray, at: int, end: int, encoding: int) -> tuple[int, int]:
    """Return the start and end of a Feature's packed numbers, or of its strings."""
    at, stop = _enter(data, at, end, BYTES if encoding == FLOAT64 else encoding)
    is_packed = encoding in (INT64, FLOAT) and at < stop  # An empty list may have no packed field.
    if is_packed and stop == end:
        at, stop = _enter(data, at, end, 1)
    return (at, end) if stop == end else (INVALID, INVALID)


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
            out[np.uint64(first)], at = read_varint(data, at, end)
        elif encoding == FLOAT:
            out[np.uint64(first)] = float_bits(data, at)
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


@inline
def _read_map(
    data: np.ndarray,
    at: int,
    end: int,
    slots: Destinations,
    slot: int,
    stop: int,
    row: int,
    out: np.ndarray,
    present: np.ndarray,
) -> bool:
    """Read one record's entries for the slots from `slot` to `stop`. Return False if it has any other."""
    keys, key_offsets, encodings, offsets, _ = slots
    while at < end:
        entry, at = _enter(data, at, end, 1)
        key, key_end = _enter(data, entry, at, 1)
        value, value_end = _enter(data, key_end, at, 2)
        while slot < stop and not _equal(data, key, key_end, keys, key_offsets[slot], key_offsets[slot + 1]):
            slot += 1
        if value < 0 or value_end != at or slot == stop:
            return False
        if encodings[slot] != SKIP:
            width = offsets[slot + 1] - offsets[slot]
            first = offsets[slot] * present.shape[1] + row * width
            if encodings[slot] == LOCATION:
                out[first] = value
                out[first + 1] = at
            elif not _read_values(data, value, at, encodings[slot], out, first, first + width):
                return False
            present[slot, row] = True
        slot += 1
    return True


@kernel
def read_records(records: Spans, slots: Destinations, out: np.ndarray, present: np.ndarray) -> bool:
    """Fill `out`, feature by feature, and `present`. Return False if a record does not have our own layout."""
    data = records.data
    count = len(slots.encodings)
    for row in range(len(records.starts)):
        at, end = _enter(data, records.starts[row], records.ends[row], 1)
        lists, lists_end = _enter(data, end, records.ends[row], 2)
        if end != records.ends[row] and lists_end != records.ends[row]:
            return False
        if not _read_map(data, at, end, slots, 0, slots.first_list, row, out, present):
            return False
        reads_lists = slots.first_list < count
        if reads_lists and not _read_map(data, lists, lists_end, slots, slots.first_list, count, row, out, present):
            return False
    return True


@kernel
def count_lists(
    data: np.ndarray, locations: np.ndarray, encoding: int, has_steps: bool, size: int, counts: np.ndarray
) -> int:
    """Fill `counts` and return their sum, or INVALID unless each is a multiple of `size`."""
    for row in range(len(counts)):
        at = locations[2 * row]
        end = locations[2 * row + 1]
        count = 0
        while 0 <= at < end:
            start, at = _enter(data, at, end, 1) if has_steps else (at, end)
            count += _count_values(data, start, at, encoding)
        if count % size:
            return INVALID
        counts[row] = count
    return counts.sum()


@kernel
def read_lists(
    data: np.ndarray, locations: np.ndarray, encoding: int, has_steps: bool, counts: np.ndarray, out: np.ndarray
) -> bool:
    """Fill `out` with the values that `count_lists` has counted. Return False if one is not valid."""
    first = 0
    for row in range(len(counts)):
        at = locations[2 * row]
        end = locations[2 * row + 1]
        while at < end:
            start, at = _enter(data, at, end, 1) if has_steps else (at, end)
            count = _count_values(data, start, at, encoding) if has_steps else counts[row]
            last = first + count * (2 if encoding == BYTES else 1)
            if not _read_values(data, start, at, encoding, out, first, last):
                return False
            first = last
    return True
