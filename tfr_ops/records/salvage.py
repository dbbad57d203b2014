"""Reads a TFRecord file that may be damaged: yields its valid records, and reports every other byte as damage."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from tfr_ops.records.arrays import from_numpy, value_offsets
from tfr_ops.records.compression import StreamError, decompress, detect_compression
from tfr_ops.records.framing import FOOTER, HEADER, find_header, scan, starts_with_header


class Frames(NamedTuple):
    """Records that match their checksums."""

    frames: pa.LargeBinaryArray
    indexes: np.ndarray
    """Record numbers, from 0. A skipped range of bytes counts as one record."""
    offsets: np.ndarray
    """The byte offset of each record, after decompression."""


class FileDamage(NamedTuple):
    """A part of a file that cannot be read."""

    kind: Literal["checksum", "cut short", "unreadable"]
    """What is lost: one record, the end of the file, or a range of bytes with an unknown number of records."""
    record: int
    offset: int
    fault: str


def salvage(
    blocks: Iterable[bytes], compression: str, *, record: int = 0, offset: int = 0
) -> Iterator[Frames | FileDamage]:
    """Yield valid records and damage, and never raise for bad data. The blocks begin at `record` and `offset`."""
    source = _StreamBuffer(decompress(blocks, compression, ""), offset)
    while source.fill(HEADER):
        frames, valid, end, fault = scan(source.data)
        if len(frames):
            indexes = np.arange(record, record + len(frames))
            offsets = value_offsets(frames)[:-1] + source.offset
            yield from _separate_damage(Frames(frames, indexes, offsets), valid)
            record += len(frames)
            source.skip(end)
        elif fault:
            began = source.offset
            reached = "the next record" if source.skip_to_header() else "the end"
            skipped = f"{source.offset - began:,} bytes up to {reached}"
            yield FileDamage("unreadable", record, began, f"{fault}, so the {skipped} cannot be read")
            record += 1
        else:
            length = int.from_bytes(source.data[:8], "little")
            if not source.fill(HEADER + length + FOOTER):
                break
    if source.error is not None:
        yield FileDamage(
            "cut short" if source.error.truncated else "unreadable", record, source.offset, source.error.fault
        )
    elif source.buffered:
        yield FileDamage("cut short", record, source.offset, "the file ends in the middle of this record")


def holds_records(head: bytes) -> bool:
    """Return whether these first bytes of a file begin with a frame, compressed or not."""
    source = _StreamBuffer(decompress([head], detect_compression(head), ""), 0)
    return source.fill(HEADER) and starts_with_header(source.data)


def _separate_damage(batch: Frames, valid: np.ndarray) -> Iterator[Frames | FileDamage]:
    if valid.all():
        yield batch
        return
    if valid.any():
        yield Frames(batch.frames.filter(from_numpy(valid)), batch.indexes[valid], batch.offsets[valid])
    for index, offset in zip(batch.indexes[~valid].tolist(), batch.offsets[~valid].tolist(), strict=True):
        yield FileDamage("checksum", index, offset, "the data does not match its checksum")


class _StreamBuffer:
    """The unread bytes of a stream. It grows only as data arrives, never to the length that a header claims."""

    def __init__(self, blocks: Iterator[bytes], offset: int) -> None:
        self._blocks = blocks
        self.data = memoryview(b"")
        self.offset = offset
        self.error: StreamError | None = None

    @property
    def buffered(self) -> int:
        return len(self.data)

    def skip(self, size: int) -> None:
        self.data = self.data[size:]
        self.offset += size

    def fill(self, size: int) -> bool:
        """Read until `size` bytes are buffered. Return False if the stream ends first."""
        parts: list[bytes | memoryview] = [self.data] if self.buffered else []
        total = self.buffered
        try:
            while total < size and (block := next(self._blocks, None)) is not None:
                parts.append(block)
                total += len(block)
        except StreamError as error:
            self.error = error
        if total > self.buffered:
            self.data = memoryview(parts[0] if len(parts) == 1 else b"".join(parts))
        return total >= size

    def skip_to_header(self) -> bool:
        """Skip to the next valid frame header. Return False if there is none."""
        self.skip(1)
        while self.fill(HEADER):
            if (at := find_header(self.data, 0)) is not None:
                self.skip(at)
                return True
            self.skip(self.buffered - HEADER + 1)
        self.skip(self.buffered)
        return False
