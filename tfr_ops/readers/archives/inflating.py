"""Reads any range of a gzip or deflate stream, by keeping the decompressor's state at intervals."""

import threading
import zlib
from bisect import bisect_right
from typing import Any, NamedTuple

from cachetools import LRUCache

from tfr_ops.errors import DataError
from tfr_ops.limits import PastLimit, check_expansion
from tfr_ops.storage.object_file import ReadRange

GZIP = 31
DEFLATE = -15
"""zlib's `wbits` for a gzip file, and for the bare stream of a zip member."""
_BLOCK_SIZE = 2**20
_MAX_CHECKPOINTS = 512  # Each takes about 50 kB.
_BLOCKS_KEPT = 16
_STEP = 2**14


class ArchiveFault(DataError):
    """The rest of an archive cannot be read. The message is written to follow its name."""


class _Checkpoint(NamedTuple):
    produced: int
    consumed: int
    state: Any


class Inflater:
    def __init__(self, read: ReadRange, window_bits: int) -> None:
        self._read = read
        self._bits = window_bits
        self._lock = threading.Lock()
        self._checkpoints = [_Checkpoint(0, 0, zlib.decompressobj(window_bits))]
        self._interval = _BLOCK_SIZE
        self._last = self._checkpoints[0]
        self._block = (0, b"")
        self._blocks: LRUCache[int, bytes] = LRUCache(_BLOCKS_KEPT)

    def read(self, start: int, end: int) -> bytes:
        """Raises ArchiveFault if nothing of the range lies before the damage."""
        with self._lock:
            first = start // _BLOCK_SIZE
            parts = list[bytes]()
            for number in range(first, -(-end // _BLOCK_SIZE)):
                try:
                    parts.append(self._output(number))
                except ArchiveFault:
                    break
                if len(parts[-1]) < _BLOCK_SIZE:
                    break
            data = b"".join(parts)[start - first * _BLOCK_SIZE : end - first * _BLOCK_SIZE]
            return data or self._inflate(start, end)

    def _output(self, number: int) -> bytes:
        """The last blocks are kept, since members that are fetched in parallel are asked for out of order."""
        if number not in self._blocks:
            self._blocks[number] = self._inflate(number * _BLOCK_SIZE, (number + 1) * _BLOCK_SIZE)
        return self._blocks[number]

    def _inflate(self, start: int, end: int) -> bytes:
        nearest = self._checkpoints[bisect_right(self._checkpoints, start, key=lambda point: point.produced) - 1]
        produced, consumed, state = self._last if nearest.produced <= self._last.produced <= start else nearest
        state = state.copy()
        parts = list[bytes]()
        try:
            while produced < end and (step := self._step(state, consumed, end - produced)):
                data, state, consumed = step
                check_expansion(produced + len(data), consumed)
                if produced + len(data) > start:
                    parts.append(data[max(0, start - produced) :])
                produced += len(data)
                self._remember(produced, consumed, state)
            self._last = _Checkpoint(produced, consumed, state)
        except (ArchiveFault, PastLimit) as fault:
            if not any(parts):
                raise ArchiveFault(str(fault)) from None
        return b"".join(parts)

    def _step(self, state: Any, consumed: int, most: int) -> tuple[bytes, Any, int] | None:
        """Some more bytes, or None at the end. A gzip file may be several streams, and may end in padding."""
        data = self._input(consumed)
        if state.eof:
            if self._bits != GZIP or not data.strip(b"\0"):
                return None
            state = zlib.decompressobj(GZIP)
        try:
            out = state.decompress(data, min(most, _BLOCK_SIZE))
        except zlib.error as error:
            raise ArchiveFault(f"is damaged ({error}). Copy it again.") from None
        if not (data or out or state.eof):
            raise ArchiveFault(f"is cut short, at byte {consumed:,}. Copy it again.")
        return out, state, consumed + len(data) - len(state.unused_data if state.eof else state.unconsumed_tail)

    def _input(self, at: int) -> bytes:
        start, data = self._block
        if not start <= at < start + len(data):
            start = at
            data = self._read(at, at + _BLOCK_SIZE)
            self._block = start, data
        return data[at - start : at - start + _STEP]

    def _remember(self, produced: int, consumed: int, state: Any) -> None:
        if produced >= self._checkpoints[-1].produced + self._interval:
            self._checkpoints.append(_Checkpoint(produced, consumed, state.copy()))
            if len(self._checkpoints) > _MAX_CHECKPOINTS:
                self._checkpoints = self._checkpoints[::2]
                self._interval = 2 * self._interval
