"""Random access to the records of a shard or of one of its blocks, through a memory-mapped local file."""

import mmap
import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from tfr_ops.catalog import Shard
from tfr_ops.compiled import kernel
from tfr_ops.errors import DataError, StoreError
from tfr_ops.loaders.block_fetcher import BlockFetcher
from tfr_ops.loaders.cache import discard
from tfr_ops.loaders.damage import raise_damaged, shard_errors
from tfr_ops.records.arrays import Spans, as_bytes, copy_bytes, offsets_of
from tfr_ops.records.framing import FOOTER, HEADER, payloads, scan
from tfr_ops.records.index import parse_index
from tfr_ops.storage import Store

_MIN_MAPPED_BYTES = 2**20
"""A smaller file is read into memory. A map holds a file descriptor, and a batch may span hundreds of small shards."""
_MAX_REFETCHES = 3
"""A copy that is damaged more often than this while it is open points to a faulty disk."""


@kernel
def _find_offsets(data: np.ndarray, offsets: np.ndarray) -> bool:
    """Fill `offsets` with the start of each frame. Return False unless that many frames fill the data exactly."""
    at = 0
    offsets[0] = 0
    for row in range(1, len(offsets)):
        if at + HEADER > len(data):
            return False
        length = 0
        for i in range(4):  # A valid length fits in 4 bytes, and `take` verifies the checksums.
            length |= int(np.int64(data[at + i])) << (8 * i)
        at += HEADER + length + FOOTER
        offsets[row] = at
    return at == len(data)


@kernel
def _total_size(offsets: np.ndarray, rows: np.ndarray) -> int:
    size = 0
    for row in rows:
        size += offsets[row + 1] - offsets[row]
    return size


@kernel
def _copy(data: np.ndarray, offsets: np.ndarray, rows: np.ndarray, out: np.ndarray, at: int) -> int:
    """Copy the frames of these rows to `at`, and return where they end."""
    for row in rows:
        size = offsets[row + 1] - offsets[row]
        copy_bytes(data, offsets[row], out, at, size)
        at += size
    return at


class _ShardContents(NamedTuple):
    data: np.ndarray
    offsets: np.ndarray
    mapped: mmap.mmap | None
    cached_at: Path | None
    status: os.stat_result

    def has_shrunk(self) -> bool:
        """Return whether the file is now shorter than its map. Reading beyond its end would kill the process."""
        return self.mapped is not None and self.mapped.size() < self.status.st_size


class ShardFile:
    def __init__(self, fetcher: BlockFetcher, rows: range | None = None, offsets: np.ndarray | None = None) -> None:
        """Open these rows, or all. With the `offsets` of the index, only the records that are taken are read."""
        self._fetcher = fetcher
        self._index_offsets = offsets
        self.rows = rows or range(fetcher.shard.records)
        self._refetches = 0
        self._lock = threading.Lock()
        self.contents = self._open()

    def take(self, rows: np.ndarray) -> Spans:
        """Return the records with these numbers in the shard, after verifying their checksums."""
        return take_in_turn([self], [rows])

    def replace(self, damaged: _ShardContents) -> None:
        """Fetch a damaged copy again. Damage in the published shard itself is an error."""
        with self._lock:
            if self.contents is damaged:  # Otherwise another thread has replaced it.
                self._discard(damaged)
                self.contents = self._open()

    def _open(self) -> _ShardContents:
        while True:
            file, span, cached_at = self._fetcher.open(self.rows)
            with file:
                status = os.fstat(file.fileno())
                span = range(status.st_size) if span is None else span
                present = range(span.start, min(span.stop, status.st_size))
                data, mapped = _read_or_map(file, present, read_ahead=self._index_offsets is None)
            if self._index_offsets is None:
                offsets = np.empty(len(self.rows) + 1, np.int64)
                is_whole = _find_offsets(data, offsets)
            else:
                offsets = self._index_offsets
                is_whole = offsets[-1] == len(data)
            contents = _ShardContents(data, offsets, mapped, cached_at, status)
            if is_whole:
                return contents
            self._discard(contents)

    def _discard(self, damaged: _ShardContents) -> None:
        if damaged.cached_at is None:
            raise_damaged(self._fetcher.store, self._fetcher.shard)
        discard(damaged.cached_at, damaged.status)
        self._refetches += 1
        if self._refetches > _MAX_REFETCHES:
            raise StoreError(
                f"{damaged.cached_at} was damaged in the cache {self._refetches} times in a row. "
                "Check that disk, or give open_dataset another cache_dir."
            )


def read_offsets(store: Store, shard: Shard) -> np.ndarray:
    """Return the start of each frame and the end of the last, from the index of an uncompressed shard."""
    with shard_errors(store, shard):
        sizes = parse_index(store.read(shard.index))
        if sizes is None or len(sizes) != shard.records or sizes.sum() != shard.size:
            raise DataError(f"{store.uri(shard.index)} does not match its shard.")
    return offsets_of(sizes)


def _read_or_map(file: IO[bytes], span: range, *, read_ahead: bool) -> tuple[np.ndarray, mmap.mmap | None]:
    """Return these bytes, and their map if they have one. A map holds the cache's lock until its arrays are freed."""
    if len(span) < _MIN_MAPPED_BYTES:
        file.seek(span.start)
        return as_bytes(file.read(len(span))), None
    before = span.start % mmap.ALLOCATIONGRANULARITY
    mapped = mmap.mmap(file.fileno(), before + len(span), access=mmap.ACCESS_READ, offset=span.start - before)
    if read_ahead:
        mapped.madvise(mmap.MADV_WILLNEED)  # The disk is then read in order, whatever the order of the records.
    return as_bytes(mapped)[before:], mapped


def take(files: Mapping[int, ShardFile], sources: np.ndarray, rows: np.ndarray) -> Spans:
    """Return the shard's record `rows[i]` from `files[sources[i]]` for each i, after verifying its checksums."""
    order = np.argsort(sources, kind="stable")
    firsts = np.flatnonzero(np.diff(sources[order])) + 1
    used = [files[source] for source in sources[order[np.append(0, firsts)]].tolist()]
    data, starts, ends = take_in_turn(used, np.split(rows[order], firsts))
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return Spans(data, starts[places], ends[places])


def take_in_turn(files: Sequence[ShardFile], rows: Sequence[np.ndarray]) -> Spans:
    """Return the shard's records `rows[i]` from `files[i]`, file after file, after verifying their checksums."""
    rows_in_file = [numbers - file.rows.start for file, numbers in zip(files, rows, strict=True)]
    while True:
        contents = [file.contents for file in files]
        damaged = next((number for number, opened in enumerate(contents) if opened.has_shrunk()), None)
        if damaged is None:
            frames, valid, _, _ = scan(_gather(contents, rows_in_file))
            damaged = first_damaged(valid, rows)
            if damaged is None:
                return payloads(frames)
        files[damaged].replace(contents[damaged])


def first_damaged(valid: np.ndarray, rows: Sequence[np.ndarray]) -> int | None:
    """Return the first file of whose `rows` one failed its checksum or was not found by the scan, if there is one."""
    counts = list(map(len, rows))
    expected = sum(counts)
    if len(valid) == np.count_nonzero(valid) == expected:
        return None
    record = np.append(valid, False)[:expected].argmin()
    return int(np.searchsorted(np.cumsum(counts), record, "right"))


def _gather(contents: Sequence[_ShardContents], rows: Sequence[np.ndarray]) -> np.ndarray:
    """Copy the frames of each file's `rows` into one buffer."""
    parts = list(zip(contents, rows, strict=True))
    out = np.empty(sum(_total_size(opened.offsets, numbers) for opened, numbers in parts), np.uint8)
    at = 0
    for opened, numbers in parts:
        at = _copy(opened.data, opened.offsets, numbers, out, at)
    return out
