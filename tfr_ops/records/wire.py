"""Compiled kernels that read protobuf's wire format. They do their own bounds checks, which the fuzzer tests.

They share one file because Numba's cache would not notice a change to a helper in another.
"""

import numpy as np

from tfr_ops.compiled import inline, kernel
from tfr_ops.records.arrays import Spans
from tfr_ops.records.writing import BYTES, FLOAT, INT64, NO_KIND

INVALID = -1
MALFORMED = -2
MIXED = -3

_VARINT = 0
_FIXED64 = 1
_DELIMITED = 2
_FIXED32 = 5


@inline
def _byte(data: np.ndarray, at: int) -> int:
    return np.int64(data[np.uint64(at)])  # type: ignore[return-value]


@inline
def _float_bits(data: np.ndarray, at: int) -> int:
    return _byte(data, at) | _byte(data, at + 1) << 8 | _byte(data, at + 2) << 16 | _byte(data, at + 3) << 24


@inline
def _varint(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """Return the value of the varint at `at` and its end offset, which is INVALID if it is not terminated."""
    value = shift = 0
    while at < end and shift < 70:
        byte = _byte(data, at)
        value |= (byte & 0x7F) << shift
        at += 1
        if byte < 0x80:
            return value, at
        shift += 7
    return 0, INVALID


@inline
def _field(data: np.ndarray, at: int, end: int) -> tuple[int, int, int]:
    """Return the tag of the field at `at`, and the start and end of its value. The end is INVALID if malformed."""
    tag, start = _varint(data, at, end)
    if start == INVALID or not 8 <= tag < 2**32:
        return 0, 0, INVALID
    wire_type = tag & 7
    size = -1
    if wire_type == _DELIMITED:
        size, start = _varint(data, start, end)
    elif wire_type == _VARINT:
        size = _varint(data, start, end)[1] - start
    elif wire_type == _FIXED32:
        size = 4
    elif wire_type == _FIXED64:
        size = 8
    if start == INVALID or size < 0 or size > end - start:
        return 0, 0, INVALID
    return tag, start, start + size


@inline
def _compare(data: np.ndarray, start: int, end: int, names: np.ndarray, offsets: np.ndarray, slot: int) -> int:
    """Compare a name with the one in `slot`, by length and then by bytes."""
    at = offsets[slot]
    if end - start != offsets[slot + 1] - at:
        return end - start - (offsets[slot + 1] - at)
    for i in range(end - start):
        if data[np.uint64(start + i)] != names[np.uint64(at + i)]:
            return 1 if data[start + i] > names[at + i] else -1
    return 0


@inline
def _slot(data: np.ndarray, start: int, end: int, names: np.ndarray, offsets: np.ndarray, guess: int) -> int:
    low = 0
    high = len(offsets) - 1
    while low < high:
        middle = guess if low <= guess < high else (low + high) // 2
        order = _compare(data, start, end, names, offsets, middle)
        if order == 0:
            return middle
        low, high = (middle + 1, high) if order > 0 else (low, middle)
    return INVALID


@inline
def _entry(data: np.ndarray, at: int, end: int) -> tuple[int, int, int, int]:
    """Return the start and end of a map entry's key and of its value. The last is INVALID if it is malformed."""
    key_start = key_end = value_start = value_end = 0
    while at < end:
        tag, start, at = _field(data, at, end)
        # protobuf would merge two values in one entry. No writer produces them, and TensorFlow rejects them too.
        if at == INVALID or (tag == 2 << 3 | _DELIMITED and value_end):
            return 0, 0, 0, INVALID
        if tag == 1 << 3 | _DELIMITED:
            key_start = start
            key_end = at
        elif tag == 2 << 3 | _DELIMITED:
            value_start = start
            value_end = at
    return key_start, key_end, value_start, value_end


@inline
def _word(data: np.ndarray, at: int) -> int:
    value = 0
    for i in range(8):
        value |= _byte(data, at + i) << 8 * i
    return value


@inline
def _expected_entry(data: np.ndarray, at: int, end: int, names: np.ndarray, first: int, size: int) -> int:
    """Fast path: return the end of the map entry at `at` if it is short, canonically encoded and has this name."""
    if end - at < size + 6:
        return INVALID
    length = _byte(data, at + 1)
    mismatch = _byte(data, at) ^ 0x0A | _byte(data, at + 2) ^ 0x0A | _byte(data, at + 3) ^ size | length & 0x80
    mismatch |= _byte(data, at + size + 4) ^ 0x12 | _byte(data, at + size + 5) ^ (length - size - 4)
    if size < 8:
        for i in range(size):
            mismatch |= _byte(data, at + 4 + i) ^ _byte(names, first + i)
    else:
        i = size - 8
        while i > 0:
            mismatch |= _word(data, at + 4 + i) ^ _word(names, first + i)
            i -= 8
        mismatch |= _word(data, at + 4) ^ _word(names, first)
    return INVALID if mismatch or length + 2 > end - at else at + length + 2


@kernel
def locate_features(
    records: Spans,
    map_field: int,
    names: np.ndarray,
    name_offsets: np.ndarray,
    locations: np.ndarray,
    malformed: np.ndarray,
    unknown: np.ndarray,
) -> int:
    """Fill in `locations` and `malformed`. Store the spans of other names in `unknown`, and return their count."""
    data = records.data
    unknown_count = 0
    map_tag = map_field << 3 | _DELIMITED
    successor = np.zeros(len(name_offsets), np.int64)  # Most writers repeat one order of keys.
    for row in range(len(records.starts)):
        at = records.starts[row]
        end = records.ends[row]
        previous = len(name_offsets) - 1
        while 0 <= at < end:
            tag, inner, at = _field(data, at, end)
            while tag == map_tag and inner < at:
                guess = successor[previous]
                if guess < len(locations):
                    size = name_offsets[guess + 1] - name_offsets[guess]
                    entry_end = _expected_entry(data, inner, at, names, name_offsets[guess], size)
                    if entry_end != INVALID:
                        locations[guess, row, 0] = inner + size + 6
                        locations[guess, row, 1] = entry_end
                        inner = entry_end
                        previous = guess
                        continue
                entry_tag, entry_start, inner = _field(data, inner, at)
                key_start, key_end, value_start, value_end = _entry(data, entry_start, inner)
                if inner == INVALID or (entry_tag == 1 << 3 | _DELIMITED and value_end == INVALID):
                    at = INVALID
                    break
                if entry_tag != 1 << 3 | _DELIMITED:
                    continue
                slot = _slot(data, key_start, key_end, names, name_offsets, guess)
                if slot != INVALID:
                    locations[slot, row, 0] = value_start
                    locations[slot, row, 1] = value_end
                    successor[previous] = previous = slot
                elif unknown_count < len(unknown):
                    unknown[unknown_count, 0] = key_start
                    unknown[unknown_count, 1] = key_end
                    unknown_count += 1
        malformed[row] = at == INVALID
    return unknown_count


@inline
def _read_list(data: np.ndarray, at: int, end: int, kind: int, out: np.ndarray, capacity: int, count: int) -> int:
    """Add a list's values, packed or not, to `count` and return it. Store the values that fit within `capacity`."""
    while at < end:
        tag, start, at = _field(data, at, end)
        if at == INVALID:
            return INVALID
        packed = tag == 1 << 3 | _DELIMITED
        if kind == BYTES and packed:
            if count < capacity:
                out[2 * count] = start
                out[2 * count + 1] = at
            count += 1
        elif kind == FLOAT and (packed or tag == 1 << 3 | _FIXED32):
            if (at - start) % 4:
                return INVALID
            for i in range(start, at, 4):
                if count < capacity:
                    out[count] = _float_bits(data, i)
                count += 1
        elif kind == INT64 and (packed or tag == 1 << 3 | _VARINT):
            while start < at:
                value, start = _varint(data, start, at)
                if start == INVALID:
                    return INVALID
                if count < capacity:
                    out[count] = value
                count += 1
    return count


@inline
def _read_feature(data: np.ndarray, at: int, end: int, wanted: int, out: np.ndarray, first: int) -> tuple[int, int]:
    """Return a Feature's kind and the updated count. As in protobuf, a later kind replaces an earlier one."""
    kind = NO_KIND
    count = first
    while at < end:
        tag, start, at = _field(data, at, end)
        if at != INVALID and tag & 7 == _DELIMITED and tag >> 3 <= INT64:
            # A kind that is replaced must store nothing: `out` is laid out for the wanted one.
            capacity = 0 if tag >> 3 != wanted else len(out) // 2 if wanted == BYTES else len(out)
            count = _read_list(data, start, at, tag >> 3, out, capacity, count if kind == tag >> 3 else first)
            kind = tag >> 3
        if at == INVALID or count == INVALID:
            return MALFORMED, first
    return kind, count


@inline
def _read_steps(data: np.ndarray, at: int, end: int, wanted: int, out: np.ndarray, first: int) -> tuple[int, int]:
    """Like `_read_feature`, for a SequenceExample's FeatureList. The values of its steps are concatenated."""
    kind = NO_KIND
    count = first
    while at < end:
        tag, start, at = _field(data, at, end)
        if at == INVALID:
            return MALFORMED, first
        if tag == 1 << 3 | _DELIMITED:
            step_kind, count = _read_feature(data, start, at, wanted, out, count)
            if step_kind == MALFORMED or (kind != NO_KIND and step_kind != NO_KIND and step_kind != kind):
                return (MALFORMED if step_kind == MALFORMED else MIXED), first
            kind = max(kind, step_kind)
    return kind, count


@inline
def _single(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """Fast path for a canonical Feature with one short value.

    Return its kind or INVALID, and the value or its start.
    """
    size = end - at
    if not 4 <= size < 130 or _byte(data, at + 1) != size - 2 or _byte(data, at + 3) != size - 4:
        return INVALID, 0
    tags = _byte(data, at) << 8 | _byte(data, at + 2)
    if tags == 0x0A0A:
        return BYTES, at + 4
    if tags == 0x120A and size == 8:
        return FLOAT, _float_bits(data, at + 4)
    value, after = _varint(data, at + 4, end)
    return (INT64 if tags == 0x1A0A and after == end else INVALID), value


@kernel
def read_singles(data: np.ndarray, locations: np.ndarray, kind: int, out: np.ndarray) -> bool:
    for row in range(len(out)):
        out[row] = 0
        if locations[row, 0] != INVALID:
            found, out[row] = _single(data, locations[row, 0], locations[row, 1])
            if found != kind:
                return False
    return True


@kernel
def read_values(
    data: np.ndarray,
    locations: np.ndarray,
    steps: bool,
    rows: np.ndarray,
    wanted: int,
    out: np.ndarray,
    kinds: np.ndarray,
    counts: np.ndarray,
) -> None:
    total = 0
    for row in range(len(rows)):
        if rows[row]:
            start = locations[row, 0]
            end = locations[row, 1]
            kind, value = _single(data, start, end)
            if kind != INVALID and not steps:
                kinds[row] = kind
                after = total + 1
                if wanted == BYTES and 2 * total < len(out):
                    out[2 * total] = value
                    out[2 * total + 1] = end
                elif wanted != BYTES and total < len(out):
                    out[total] = value
            elif steps:
                kinds[row], after = _read_steps(data, start, end, wanted, out, total)
            else:
                kinds[row], after = _read_feature(data, start, end, wanted, out, total)
            counts[row] = after - total
            total = after


@kernel
def measure_steps(data: np.ndarray, locations: np.ndarray, out: np.ndarray) -> None:
    no_output = np.empty(0, np.int64)
    for row in range(len(locations)):
        at = locations[row, 0]
        end = locations[row, 1]
        while 0 <= at < end:
            tag, start, at = _field(data, at, end)
            if tag == 1 << 3 | _DELIMITED:
                width = _read_feature(data, start, at, NO_KIND, no_output, 0)[1]
                out[1, row] = min(out[1, row], width) if out[0, row] else width
                out[2, row] = max(out[2, row], width)
                out[0, row] += 1
