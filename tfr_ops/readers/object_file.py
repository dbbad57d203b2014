"""Stored bytes as a file, for the libraries that read one."""

import io
from collections.abc import Callable
from functools import partial
from typing import IO, Any

from tfr_ops.storage import Store

ReadRange = Callable[[int, int], bytes]
"""Returns the bytes from a start up to an end, as far as they exist."""


def ranges_of(store: Store, key: str, etag: str) -> ReadRange:
    return partial(store.read, key, etag=etag)


def open_ranges(read: ReadRange, size: int, buffer_size: int = 2**20) -> IO[bytes]:
    return io.BufferedReader(_RangeFile(read, size), buffer_size)


class _RangeFile(io.RawIOBase):
    def __init__(self, read: ReadRange, size: int) -> None:
        self._read = read
        self._size = size
        self._at = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = max(0, offset + (0, self._at, self._size)[whence])
        return self._at

    def readinto(self, buffer: Any) -> int:
        data = self._read(self._at, min(self._at + len(buffer), self._size)) if self._at < self._size else b""
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)
