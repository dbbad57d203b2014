"""Compiled kernels that read protobuf's wire format. They do their own bounds checks, which the fuzzer tests."""

import numpy as np

from tfr_ops.compiled import inline, kernel
from tfr_ops.records.arrays import Spans, copy_bytes
from tfr_ops.records.words import WORD, count_marks, marks_of_low_bytes, read_word
from tfr_ops.records.writing import BYTES, DELIMITED, FIELD_1, FIELD_2, FLOAT, INT64, NO_KIND

INVALID = -1
MALFORMED = -2
MIXED = -3

_VARINT = 0
_FIXED64 = 1
_FIXED32 = 5
_MAX_VARINT_BITS = 70

_ENTRY_OVERHEAD = 6
"""In a short entry, the tags and sizes of the entry, its key and its value take one byte each."""
_UNPACKED_FLOAT = 1 << 3 | _FIXED32
_UNPACKED_INT64 = 1 << 3 | _VARINT
_BYTES_LIST = BYTES << 3 | DELIMITED
_FLOAT_LIST = FLOAT << 3 | DELIMITED
_INT64_LIST = INT64 << 3 | DELIMITED


@inline
def _byte(data: np.ndarray, at: int) -> int:
    return np.int64(data[np.uint64(at)])  # type: ignore[return-value]


@inline
def float_bits(data: np.ndarray, at: int) -> int:
    return _byte(data, at) | _byte(data, at + 1) << 8 | _byte(data, at + 2) << 16 | _byte(data, at + 3) << 24


@inline
def read_varint(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """Return the value of the varint at `at` and its end offset, which is INVALID if it is not terminated."""
    value = shift = 0
    while at < end and shift < _MAX_VARINT_BITS:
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
    tag, start = read_varint(data, at, end)
    if start == INVALID or not 8 <= tag < 2**32:
        return 0, 0, INVALID
    wire_type = tag & 7
    size = -1
    if wire_type == DELIMITED:
        size, start = read_varint(data, start, end)
    elif wire_type == _VARINT:
        size = read_varint(data, start, end)[1] - start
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
    """Return the slot of a name, or INVALID, by a binary search that tries `guess` first."""
    low = 0
    high = len(offsets) - 1
    while low < high:
        middle = guess if low <= guess < high else (low + high) // 2
        order = _compare(data, start, end, names, offsets, middle)
        if order == 0:
            return middle
        if order > 0:
            low = middle + 1
        else:
            high = middle
    return INVALID


@inline
def _entry(data: np.ndarray, at: int, end: int) -> tuple[int, int, int, int]:
    """Return the start and end of a map entry's key and of its value. The last is INVALID if it is malformed."""
    key_start = key_end = value_start = value_end = 0
    while at < end:
        tag, start, at = _field(data, at, end)
        # protobuf would merge two values in one entry. No writer produces them, and TensorFlow rejects them too.
        if at == INVALID or (tag == FIELD_2 and value_end):
            return 0, 0, 0, INVALID
        if tag == FIELD_1:
            key_start = start
            key_end = at
        elif tag == FIELD_2:
            value_start = start
            value_end = at
    return key_start, key_end, value_start, value_end


@inline
def _expected_entry(data: np.ndarray, at: int, end: int, names: np.ndarray, first: int, size: int) -> int:
    """Fast path: return the end of the map entry at `at` if it is short, canonically encoded and has this name."""
    if end - at < size + _ENTRY_OVERHEAD:
        return INVALID
    length = _byte(data, at + 1)
    # The bytes are: tag, length, the key's tag, its size, the key, the value's tag, its size. XOR avoids branches.
    mismatch = _byte(data, at) ^ FIELD_1
    mismatch |= length & 0x80
    mismatch |= _byte(data, at + 2) ^ FIELD_1
    mismatch |= _byte(data, at + 3) ^ size
    mismatch |= _byte(data, at + size + 4) ^ FIELD_2
    mismatch |= _byte(data, at + size + 5) ^ (length - size - 4)
    if size < 8:
        for i in range(size):
            mismatch |= _byte(data, at + 4 + i) ^ _byte(names, first + i)
    else:
        i = size - 8
        while i > 0:
            mismatch |= np.int64(read_word(data, at + 4 + i) ^ read_word(names, first + i))
            i -= 8
        mismatch |= np.int64(read_word(data, at + 4) ^ read_word(names, first))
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
    map_tag = map_field << 3 | DELIMITED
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
                        locations[guess, row, 0] = inner + size + _ENTRY_OVERHEAD
                        locations[guess, row, 1] = entry_end
                        inner = entry_end
                        previous = guess
                        continue
                entry_tag, entry_start, inner = _field(data, inner, at)
                key_start, key_end, value_start, value_end = _entry(data, entry_start, inner)
                if inner == INVALID or (entry_tag == FIELD_1 and value_end == INVALID):
                    at = INVALID
                    break
                if entry_tag != FIELD_1:
                    continue
                slot = _slot(data, key_start, key_end, names, name_offsets, guess)
                if slot != INVALID:
                    locations[slot, row, 0] = value_start
                    locations[slot, row, 1] = value_end
                    successor[previous] = slot
                    previous = slot
                elif unknown_count < len(unknown):
                    unknown[unknown_count, 0] = key_start
                    unknown[unknown_count, 1] = key_end
                    unknown_count += 1
        malformed[row] = at == INVALID
    return unknown_count


@inline
def _count_varints(data: np.ndarray, start: int, end: int) -> int:
    """Return how many fill this span, or INVALID as `read_varint` would."""
    count = 0
    at = start
    while at + WORD <= end:
        last_bytes = marks_of_low_bytes(read_word(data, at))
        if not (last_bytes >> np.uint64(32) and last_bytes << np.uint64(32)):  # One of them may be too long.
            break
        count += count_marks(last_bytes)
        at += WORD
    while at > start and _byte(data, at - 1) >= 0x80:
        at -= 1
    unfinished = 0
    is_too_long = False
    for rest in range(at, end):
        continues = _byte(data, rest) >> 7
        count += 1 - continues
        unfinished = (unfinished + 1) & -continues
        is_too_long |= 7 * unfinished >= _MAX_VARINT_BITS
    return INVALID if unfinished or is_too_long else count


@inline
def _store_varints(data: np.ndarray, start: int, end: int, out: np.ndarray, first: int) -> None:
    """They must be valid, and have room. A branch on their lengths would often be mispredicted, so there is none."""
    place = first
    value = 0
    shift = 0
    for at in range(start, end):
        byte = _byte(data, at)
        value |= (byte & 0x7F) << shift
        out[np.uint64(place)] = value
        continues = byte >> 7
        place += 1 - continues
        value &= -continues
        shift = (shift + 7) & -continues


@inline
def _read_list(data: np.ndarray, at: int, end: int, kind: int, out: np.ndarray, capacity: int, count: int) -> int:
    """Add a list's values, packed or not, to `count` and return it. Store the values that fit within `capacity`."""
    while at < end:
        tag, start, at = _field(data, at, end)
        if at == INVALID:
            return INVALID
        packed = tag == FIELD_1
        if kind == BYTES and packed:
            if count < capacity:
                out[2 * count] = start
                out[2 * count + 1] = at
            count += 1
        elif kind == FLOAT and (packed or tag == _UNPACKED_FLOAT):
            if (at - start) % 4:
                return INVALID
            floats = (at - start) // 4
            for i in range(min(floats, capacity - count)):
                out[np.uint64(count + i)] = float_bits(data, start + 4 * i)
            count += floats
        elif kind == INT64 and (packed or tag == _UNPACKED_INT64):
            varints = _count_varints(data, start, at)
            if varints == INVALID:
                return INVALID
            if count + varints <= capacity and varints == at - start:  # Each is one byte.
                copy_bytes(data, start, out, count, varints)
            elif count + varints <= capacity:
                _store_varints(data, start, at, out, count)
            count += varints
    return count


@inline
def _read_feature(data: np.ndarray, at: int, end: int, wanted: int, out: np.ndarray, first: int) -> tuple[int, int]:
    """Return a Feature's kind and the updated count. As in protobuf, a later kind replaces an earlier one."""
    kind = NO_KIND
    count = first
    while at < end:
        tag, start, at = _field(data, at, end)
        field = tag >> 3
        is_list = tag & 7 == DELIMITED and field <= INT64
        if at != INVALID and is_list:
            capacity = len(out) // 2 if wanted == BYTES else len(out)
            if field != wanted:  # Another kind must store nothing: `out` is laid out for the wanted one.
                capacity = 0
            if field != kind:
                count = first
            count = _read_list(data, start, at, field, out, capacity, count)
            kind = field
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
        if tag == FIELD_1:
            step_kind, count = _read_feature(data, start, at, wanted, out, count)
            if step_kind == MALFORMED:
                return MALFORMED, first
            if kind != NO_KIND and step_kind != NO_KIND and step_kind != kind:
                return MIXED, first
            kind = max(kind, step_kind)
    return kind, count


@inline
def _single(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """Fast path for a canonical Feature with one short value.

    Return its kind or INVALID, and the value or its start.
    """
    size = end - at
    # The bytes are: the list's tag, its size, the value's tag, its size, the value. A size below 128 takes one byte.
    if not 4 <= size < 2 + 128 or _byte(data, at + 1) != size - 2 or _byte(data, at + 3) != size - 4:
        return INVALID, 0
    tags = _byte(data, at) << 8 | _byte(data, at + 2)
    if tags == (_BYTES_LIST << 8 | FIELD_1):
        return BYTES, at + 4
    if tags == (_FLOAT_LIST << 8 | FIELD_1) and size == 8:
        return FLOAT, float_bits(data, at + 4)
    value, after = read_varint(data, at + 4, end)
    is_one_integer = tags == (_INT64_LIST << 8 | FIELD_1) and after == end
    return (INT64 if is_one_integer else INVALID), value


@kernel
def read_singles(data: np.ndarray, locations: np.ndarray, kind: int, out: np.ndarray) -> bool:
    """Store each record's one value, or its start, in `out`. Return False if a record has anything else."""
    for row in range(len(out)):
        out[row] = 0
        if locations[row, 0] != INVALID:
            stored_kind, out[row] = _single(data, locations[row, 0], locations[row, 1])
            if stored_kind != kind:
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
    """Fill in `kinds` and `counts` for the chosen `rows`, and store the values that `out` has room for."""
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
def count_step_values(data: np.ndarray, locations: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the number of values in each step of each record. `measure_steps` gives its length."""
    no_output = np.empty(0, np.int64)
    step = 0
    for row in range(len(locations)):
        at = locations[row, 0]
        end = locations[row, 1]
        while 0 <= at < end:
            tag, start, at = _field(data, at, end)
            if tag == FIELD_1 and step < len(out):
                out[step] = _read_feature(data, start, at, NO_KIND, no_output, 0)[1]
                step += 1


@kernel
def measure_steps(data: np.ndarray, locations: np.ndarray, out: np.ndarray) -> None:
    """Fill the three rows of `out`: each record's number of steps, and its fewest and most values in a step."""
    no_output = np.empty(0, np.int64)
    for row in range(len(locations)):
        at = locations[row, 0]
        end = locations[row, 1]
        while 0 <= at < end:
            tag, start, at = _field(data, at, end)
            if tag == FIELD_1:
                width = _read_feature(data, start, at, NO_KIND, no_output, 0)[1]
                out[1, row] = min(out[1, row], width) if out[0, row] else width
                out[2, row] = max(out[2, row], width)
                out[0, row] += 1
