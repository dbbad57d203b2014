"""Serialises columns as tf.train.Examples or SequenceExamples, a batch at a time.

    Example { Features features = 1 }          Features { map<string, Feature> feature = 1 }
    Feature { oneof kind { BytesList = 1; FloatList = 2; Int64List = 3 } }        each list { repeated value = 1 }

    SequenceExample { Features context = 1; FeatureLists feature_lists = 2 }
    FeatureLists { map<string, FeatureList> feature_list = 1 }                    FeatureList { repeated Feature = 1 }

One pass over a column finds each record's size, and a second writes the column into every record.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba.cpython.unsafe.numbers import leading_zeros

from tfr_ops.compiled import inline, kernel
from tfr_ops.records.arrays import as_bytes, binary_array, copy_bytes, read_only, spans_of, to_numpy, value_offsets
from tfr_ops.records.words import WORD, read_word, write_word

NO_KIND = 0
BYTES = 1
FLOAT = 2
INT64 = 3
KINDS = {"bytes": BYTES, "float": FLOAT, "int64": INT64}

# A tag is a field's number, followed by three bits for its wire type.
DELIMITED = 2
FIELD_1 = 1 << 3 | DELIMITED
"""A map's entry, an entry's key, a feature list's step, a string, or a list's packed numbers."""
FIELD_2 = 2 << 3 | DELIMITED
"""An entry's value."""

_BLOCK_SIZE = 1024  # Records are visited once for each column, so a block should fit in the CPU cache.
_SHORT_HEADERS = 8
"""Inside a short entry, the key, the Feature, its list and the value each have one byte of tag and one of size."""
_ONE_BYTE_SIZES = 128
_THREE_BYTE_BITS = 21
_CONTINUATION_BITS = np.array([0, 0x80, 0x8080])
"""Those of a varint of one, two and three bytes."""


class StoredColumn(NamedTuple):
    """One feature of a batch, in the types that Examples store."""

    values: pa.Array
    """int64, float32 or binary, without nulls."""
    offsets: np.ndarray
    """Record i holds values[offsets[i] : offsets[i + 1]]."""
    present: np.ndarray


class StoredSteps(NamedTuple):
    """One feature list of a batch."""

    values: pa.Array
    value_offsets: np.ndarray
    """Step i holds values[value_offsets[i] : value_offsets[i + 1]]."""
    step_offsets: np.ndarray
    """Record i has the steps from step_offsets[i] up to step_offsets[i + 1]."""
    present: np.ndarray


@inline
def _varint_size(value: int) -> int:
    highest_bit = 63 - np.int64(leading_zeros(np.uint64(value) | np.uint64(1)))
    return (9 * highest_bit + 73) >> 6  # type: ignore[return-value]  # As highest_bit // 7 + 1, without a division.


@inline
def _field_size(size: int) -> int:
    return 1 + _varint_size(size) + size


@inline
def _put_varint(out: np.ndarray, at: int, value: int) -> int:
    bits = np.uint64(value)
    while bits > np.uint64(0x7F):
        out[np.uint64(at)] = (bits & np.uint64(0x7F)) | np.uint64(0x80)
        bits >>= np.uint64(7)
        at += 1
    out[np.uint64(at)] = bits
    return at + 1


@inline
def _size_of_varints(numbers: np.ndarray, first: int, last: int) -> int:
    """Comparisons compile to vector instructions, and serve if no number takes more than three bytes."""
    size = last - first
    all_bits = 0
    for i in range(np.uint64(first), np.uint64(last)):
        all_bits |= numbers[i]
        size += np.int64(numbers[i] >= 2**7) + np.int64(numbers[i] >= 2**14)  # type: ignore[assignment]
    if all_bits >> _THREE_BYTE_BITS:
        size = 0
        for i in range(np.uint64(first), np.uint64(last)):
            size += _varint_size(numbers[i])
    return size


@inline
def _put_varints(out: np.ndarray, at: int, end: int, numbers: np.ndarray, first: int, last: int) -> None:
    """Fill out[at:end]. A branch on their lengths would often be mispredicted, so most are written as a whole word."""
    if end - at == last - first:
        copy_bytes(numbers, first, out, at, end - at)
        return
    for i in range(np.uint64(first), np.uint64(last)):
        number = numbers[i]
        if number >> _THREE_BYTE_BITS or at + WORD > end:
            at = _put_varint(out, at, number)
            continue
        more = np.int64(number >= 2**7) + np.int64(number >= 2**14)
        groups = number + (number & ~0x7F) + ((number & ~0x3FFF) << 1)  # Seven bits in each byte.
        write_word(out, at, np.uint64(groups | _CONTINUATION_BITS[more]))
        at += 1 + more  # type: ignore[assignment]


@inline
def _put_header(out: np.ndarray, at: int, field: int, size: int) -> int:
    out[np.uint64(at)] = field << 3 | DELIMITED
    return _put_varint(out, at + 1, size)


@inline
def _sizes(kind: int, numbers: np.ndarray, first: int, last: int, name_size: int) -> tuple[int, int, int]:
    """Return the encoded sizes of a record's values, of their list, and of the map entry around them."""
    size = 4 * (last - first) if kind == FLOAT else 0
    if kind == INT64:
        size = _size_of_varints(numbers, first, last)
    elif kind == BYTES:
        for i in range(first, last):
            size += _field_size(numbers[np.uint64(i + 1)] - numbers[np.uint64(i)])
    packed = _field_size(size) if size and kind != BYTES else size
    return size, packed, _field_size(name_size) + _field_size(_field_size(packed))


@inline
def _short_size(kind: int, numbers: np.ndarray, first: int, last: int, name_size: int) -> int:
    """Fast path for a single value whose entry has only one-byte lengths. Return its size plus one, or else 0."""
    if last - first != 1:
        return 0
    at = np.uint64(first)
    if kind == FLOAT:
        size = 4
    elif kind == INT64:
        size = _varint_size(numbers[at])
    else:
        size = numbers[at + np.uint64(1)] - numbers[at]
    return size + 1 if name_size + size + _SHORT_HEADERS < _ONE_BYTE_SIZES else 0


@inline
def _copy_name(name: np.ndarray, out: np.ndarray, at: int) -> None:
    """Copy the name eight bytes at a time. The last eight may overlap the previous ones."""
    if len(name) < WORD:
        for i in range(len(name)):
            out[np.uint64(at + i)] = name[np.uint64(i)]
        return
    for start in range(0, len(name), WORD):
        start = min(start, len(name) - WORD)
        write_word(out, at + start, read_word(name, start))


@inline
def _put_feature(
    out: np.ndarray,
    at: int,
    kind: int,
    numbers: np.ndarray,
    raw: np.ndarray,
    first: int,
    last: int,
    size: int,
    packed: int,
) -> int:
    """Write a Feature with the values from `first` up to `last`, whose sizes `_sizes` gave. Return where it ends."""
    at = _put_header(out, at, kind, packed)
    if size and kind != BYTES:
        at = _put_header(out, at, 1, size)
    end = at + size
    if kind == FLOAT:
        copy_bytes(raw, 4 * first, out, at, size)
    elif kind == INT64:
        _put_varints(out, at, end, numbers, first, last)
    else:
        for i in range(first, last):
            length = numbers[i + 1] - numbers[i]
            at = _put_header(out, at, 1, length)
            copy_bytes(raw, numbers[i], out, at, length)
            at += length
    return end


@kernel
def _measure(
    totals: np.ndarray,
    name: np.ndarray,
    offsets: np.ndarray,
    present: np.ndarray,
    kind: int,
    numbers: np.ndarray,
) -> None:
    """Add the size of this column's entry to each record's total."""
    for row in range(len(totals)):
        if not present[row]:
            continue
        short = _short_size(kind, numbers, offsets[row], offsets[row + 1], len(name))
        if short:
            size = short - 1
            totals[row] += 2 + len(name) + size + _SHORT_HEADERS  # The entry has a tag and a size too.
        else:
            _, _, entry = _sizes(kind, numbers, offsets[row], offsets[row + 1], len(name))
            totals[row] += _field_size(entry)


@kernel
def _begin(totals: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Allocate the records and write their headers. Return the buffer, their offsets, and where each continues."""
    offsets = np.zeros(len(totals) + 1, np.int64)
    cursors = np.empty(len(totals), np.int64)
    for row in range(len(totals)):
        offsets[row + 1] = offsets[row] + _field_size(totals[row])
    out = np.empty(offsets[-1], np.uint8)
    for row in range(len(totals)):
        cursors[row] = _put_header(out, offsets[row], 1, totals[row])
    return out, offsets, cursors


@kernel
def _write(
    out: np.ndarray,
    cursors: np.ndarray,
    name: np.ndarray,
    offsets: np.ndarray,
    present: np.ndarray,
    kind: int,
    numbers: np.ndarray,
    raw: np.ndarray,
) -> None:
    """Append this column's entry to each record, and advance its cursor."""
    for row in range(len(cursors)):
        if not present[row]:
            continue
        first = offsets[row]
        last = offsets[row + 1]
        short = _short_size(kind, numbers, first, last, len(name))
        if short:
            at = cursors[row]
            size = short - 1
            # The headers of the entry and its key.
            for i, byte in enumerate((FIELD_1, len(name) + size + _SHORT_HEADERS, FIELD_1, len(name))):
                out[np.uint64(at + i)] = byte
            _copy_name(name, out, at + 4)
            at += 4 + len(name)
            # The headers of the Feature, its list and the value.
            for i, byte in enumerate((FIELD_2, size + 4, kind << 3 | DELIMITED, size + 2, FIELD_1, size)):
                out[np.uint64(at + i)] = byte
            at += 6
            cursors[row] = at + size
            if kind == FLOAT:
                copy_bytes(raw, 4 * first, out, at, 4)
            elif kind == INT64:
                _put_varint(out, at, numbers[first])
            else:
                copy_bytes(raw, numbers[first], out, at, size)
            continue
        size, packed, entry = _sizes(kind, numbers, first, last, len(name))
        at = _put_header(out, cursors[row], 1, entry)
        at = _put_header(out, at, 1, len(name))
        copy_bytes(name, 0, out, at, len(name))
        at = _put_header(out, at + len(name), 2, _field_size(packed))
        cursors[row] = _put_feature(out, at, kind, numbers, raw, first, last, size, packed)


@kernel
def _write_steps(offsets: np.ndarray, kind: int, numbers: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Write each step as a field of a FeatureList. Return the buffer, and the offsets of the steps in it."""
    ends = np.zeros(len(offsets), np.int64)
    for step in range(len(offsets) - 1):
        _, packed, _ = _sizes(kind, numbers, offsets[step], offsets[step + 1], 0)
        ends[step + 1] = ends[step] + _field_size(_field_size(packed))
    out = np.empty(ends[-1], np.uint8)
    for step in range(len(offsets) - 1):
        size, packed, _ = _sizes(kind, numbers, offsets[step], offsets[step + 1], 0)
        at = _put_header(out, ends[step], 1, _field_size(packed))
        _put_feature(out, at, kind, numbers, raw, offsets[step], offsets[step + 1], size, packed)
    return out, ends


@kernel
def _write_fields(data: np.ndarray, offsets: np.ndarray, present: np.ndarray, field: int) -> tuple[np.ndarray, ...]:
    """Write each message that is present as this field. Return the buffer, and the offsets of the fields in it."""
    ends = np.zeros(len(offsets), np.int64)
    for row in range(len(present)):
        ends[row + 1] = ends[row] + (_field_size(offsets[row + 1] - offsets[row]) if present[row] else 0)
    out = np.empty(ends[-1], np.uint8)
    for row in range(len(present)):
        if present[row]:
            size = offsets[row + 1] - offsets[row]
            copy_bytes(data, offsets[row], out, _put_header(out, ends[row], field, size), size)
    return out, ends


def _buffers(values: pa.Array) -> tuple[int, np.ndarray, np.ndarray]:
    """Return the kind, the integers or string offsets, and the raw bytes of the floats or strings."""
    if values.type == pa.int64():
        return INT64, read_only(to_numpy(values)), as_bytes(b"")
    if values.type == pa.float32():
        return FLOAT, read_only(np.zeros(1, np.int64)), as_bytes(to_numpy(values))
    return BYTES, read_only(value_offsets(values)), spans_of(values).data


def write_examples(columns: Mapping[str, StoredColumn], count: int) -> pa.LargeBinaryArray:
    """Serialise `count` Examples. Features are sorted by name, so the order of a spec's keys changes no byte."""
    arguments = [
        (as_bytes(name.encode()), column.offsets, column.present, *_buffers(column.values))
        for name, column in sorted(columns.items())
    ]
    totals = np.zeros(count, np.int64)
    for name, starts, present, kind, numbers, _ in arguments:
        _measure(totals, name, starts, present, kind, numbers)
    out, offsets, cursors = _begin(totals)
    for first in range(0, count, _BLOCK_SIZE):
        block_cursors = cursors[first : first + _BLOCK_SIZE]
        for name, starts, present, kind, numbers, raw in arguments:
            _write(out, block_cursors, name, starts[first:], present[first:], kind, numbers, raw)
    return binary_array(out, offsets)


def with_feature_lists(contexts: pa.LargeBinaryArray, lists: Mapping[str, StoredSteps]) -> pa.LargeBinaryArray:
    """Make SequenceExamples of these Examples, whose one field is the same as a context."""
    entries = []
    for name, steps in sorted(lists.items()):
        data, ends = _write_steps(steps.value_offsets, *_buffers(steps.values))
        key = _as_field(1, pa.array([name.encode()], pa.large_binary()))[0]
        value = _as_field(2, binary_array(data, ends[steps.step_offsets]))
        entries.append(_as_field(1, _concatenated(key, value), steps.present))
    return _concatenated(contexts, _as_field(2, _concatenated(*entries)))


def _as_field(field: int, messages: pa.Array, present: np.ndarray | None = None) -> pa.LargeBinaryArray:
    present = np.ones(len(messages), bool) if present is None else present
    return binary_array(*_write_fields(spans_of(messages).data, value_offsets(messages), present, field))


def _concatenated(*parts: pa.Array | pa.Scalar) -> pa.LargeBinaryArray:
    return pc.binary_join_element_wise(*parts, pa.scalar(b"", pa.large_binary()))
