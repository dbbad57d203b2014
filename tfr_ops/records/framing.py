"""TFRecord frames: an 8-byte length, its checksum, the payload, and its checksum.

A batch of frames is an Arrow binary array, so records can be taken, sorted and joined without being decoded.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from llvmlite import ir
from numba.extending import intrinsic

from tfr_ops.compiled import inline, kernel
from tfr_ops.errors import DataError
from tfr_ops.limits import MAX_RECORD_SIZE
from tfr_ops.records.arrays import Spans, as_bytes, binary_array, copy_bytes, offsets_of, spans_of, value_offsets
from tfr_ops.records.words import read_word

HEADER = 12
FOOTER = 4

_INCOMPLETE = 0
_BAD_LENGTH = 1
_TOO_LARGE = 2
_FAULTS = {
    _BAD_LENGTH: "the length does not match its checksum",
    _TOO_LARGE: f"the record is larger than the limit of {MAX_RECORD_SIZE >> 20} MiB",
}

_CRC32C_POLYNOMIAL = 0x82F63B78
_MASK_DELTA = 0xA282EAD8
"""TFRecord stores a checksum rotated by 15 bits, with this added."""


def _crc_tables() -> np.ndarray:
    """Build the CRC-32C lookup tables that process eight bytes at a time."""
    tables = np.empty((8, 256), np.uint32)
    crc = np.arange(256, dtype=np.uint32)
    for step in range(64):
        crc = (crc >> 1) ^ ((crc & 1) * np.uint32(_CRC32C_POLYNOMIAL))
        tables[step // 8] = crc
    return tables


_TABLES = _crc_tables()


@inline
def _stored_crc(data: np.ndarray, at: int) -> np.uint64:
    value = np.uint64(0)
    for i in range(FOOTER):
        value |= np.uint64(data[np.uint64(at + i)]) << np.uint64(8 * i)
    return value


@inline
def _write_uint(data: np.ndarray, at: int, size: int, value: int) -> None:
    for i in range(size):
        data[at + i] = (value >> (8 * i)) & 0xFF


def _add_word_by_tables(crc: np.uint64, word: np.uint64) -> np.uint64:
    word = word ^ crc
    crc = np.uint64(0)
    for i in range(8):
        crc ^= np.uint64(_TABLES[7 - i, (word >> np.uint64(8 * i)) & np.uint64(0xFF)])
    return crc


@intrinsic
def _add_word(_: Any, crc: Any, word: Any) -> Any:
    """Update the checksum with eight more bytes. x86-64 has an instruction for this, which is five times as fast."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if "+sse4.2" not in context.codegen().magic_tuple()[2]:
            return context.compile_internal(builder, _add_word_by_tables, signature, arguments)
        kind = ir.FunctionType(ir.IntType(64), [ir.IntType(64)] * 2)
        return builder.call(builder.module.declare_intrinsic("llvm.x86.sse42.crc32.64.64", fnty=kind), arguments)

    return crc(crc, word), emit


@inline
def _masked_crc(data: np.ndarray, start: int, end: int) -> int:
    crc = np.uint64(0xFFFFFFFF)
    while start + 8 <= end:
        crc = _add_word(crc, read_word(data, start))
        start += 8
    for at in range(start, end):
        crc = np.uint64(_TABLES[0, (crc ^ np.uint64(data[at])) & np.uint64(0xFF)]) ^ (crc >> np.uint64(8))
    value = np.int64(crc) ^ 0xFFFFFFFF
    return (((value >> 15) | (value << 17)) + _MASK_DELTA) & 0xFFFFFFFF  # type: ignore[return-value]


@inline
def _matches(data: np.ndarray, start: int, end: int) -> bool:
    """Return whether the checksum at `end` matches data[start:end]."""
    return _masked_crc(data, start, end) == np.int64(_stored_crc(data, end))


@kernel
def _frame(data: np.ndarray, starts: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(starts)):
        at = offsets[i]
        end = offsets[i + 1] - FOOTER
        _write_uint(out, at, 8, end - at - HEADER)
        _write_uint(out, at + 8, 4, _masked_crc(out, at, at + 8))
        copy_bytes(data, starts[i], out, at + HEADER, end - at - HEADER)
        _write_uint(out, end, 4, _masked_crc(out, at + HEADER, end))


@kernel
def _scan(data: np.ndarray, offsets: np.ndarray, valid: np.ndarray) -> tuple[int, int]:
    """Fill `offsets` and `valid`. Return the number of complete frames, and why the scan ended."""
    count = at = 0
    offsets[0] = 0
    while at + HEADER <= len(data):
        if not _matches(data, at, at + 8):
            return count, _BAD_LENGTH
        length = read_word(data, at)
        if length > MAX_RECORD_SIZE:
            return count, _TOO_LARGE
        end = at + HEADER + int(np.int64(length))
        if end + FOOTER > len(data):
            break
        valid[count] = _matches(data, at + HEADER, end)
        count += 1
        at = end + FOOTER
        offsets[count] = at
    return count, _INCOMPLETE


@kernel
def _find_header(data: np.ndarray, start: int) -> int:
    for at in range(start, len(data) - HEADER + 1):
        if read_word(data, at) <= MAX_RECORD_SIZE and _matches(data, at, at + 8):
            return at
    return -1


class FrameScan(NamedTuple):
    """The result of `scan`."""

    frames: pa.LargeBinaryArray
    """The complete frames at the start of the buffer."""
    valid: np.ndarray
    """Whether each frame's payload matches its checksum."""
    end: int
    """The offset at which the complete frames end."""
    fault: str | None
    """Why the header at `end` is invalid, or None if the buffer just ends there."""


class FrameError(DataError):
    def __init__(self, file: str, record: int, offset: int, fault: str) -> None:
        super().__init__(f"{file}, record {record} at byte {offset}: {fault}.")
        self.file = file
        self.record = record
        self.offset = offset
        self.fault = fault

    def __reduce__(self) -> tuple[type, tuple[str, int, int, str]]:
        return FrameError, (self.file, self.record, self.offset, self.fault)


def frame(records: pa.Array) -> pa.LargeBinaryArray:
    """Wrap each record in a TFRecord frame."""
    data, starts, ends = spans_of(records)
    offsets = offsets_of(ends - starts + HEADER + FOOTER)
    out = np.empty(offsets[-1], np.uint8)
    _frame(data, starts, offsets, out)
    return binary_array(out, offsets)


def payloads(frames: pa.Array) -> Spans:
    """Return the records inside the frames, without copying them."""
    data, starts, ends = spans_of(frames)
    return Spans(data, starts + HEADER, ends - FOOTER)


def checksums(frames: pa.Array) -> np.ndarray:
    """Return the masked CRC-32C that each frame holds for its record, as uint64."""
    data, _, ends = spans_of(frames)
    footers = data[ends[:, None] + np.arange(-FOOTER, 0)]
    return footers.view("<u4").ravel().astype(np.uint64)


def scan(buffer: object) -> FrameScan:
    """Split a buffer into frames and verify their checksums."""
    data = as_bytes(buffer)
    max_frames = len(data) // (HEADER + FOOTER)
    offsets = np.empty(max_frames + 1, np.int64)
    valid = np.empty(max_frames, bool)
    count, status = _scan(data, offsets, valid)
    frames = binary_array(data, offsets[: count + 1].copy())
    return FrameScan(frames, valid[:count].copy(), int(offsets[count]), _FAULTS.get(status))


def find_header(buffer: object, start: int) -> int | None:
    """Return the offset of the next valid frame header, or None. Readers use it to resume after damage."""
    at = _find_header(as_bytes(buffer), start)
    return None if at < 0 else at


def starts_with_header(data: bytes | memoryview) -> bool:
    """Return whether the data begins with a valid frame header."""
    # A valid length ends in four zero bytes. Looking at those first spares a text file the loading of the kernels.
    return bytes(data[4:8]) == bytes(4) and find_header(data[:HEADER], 0) is not None


def read_frames(blocks: Iterable[bytes], file: str) -> Iterator[pa.LargeBinaryArray]:
    """Yield the frames of a stream in batches. At the first fault, yield those before it and raise a FrameError."""
    rest = b""
    records = 0
    offset = 0
    for block in blocks:
        buffer = rest + block if rest else block
        frames, valid, end, fault = scan(buffer)
        if not valid.all():
            frames = frames[: int(valid.argmin())]
            end = int(value_offsets(frames)[-1])
            fault = "the data does not match its checksum"
        if len(frames):
            yield frames
        rest = buffer[end:]
        records += len(frames)
        offset += end
        if fault:
            raise FrameError(file, records, offset, fault)
    if rest:
        raise FrameError(file, records, offset, "the file ends in the middle of this record")
