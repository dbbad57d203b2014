"""Stored bytes as a file, for the libraries that read one."""

import io
from collections.abc import Callable
from functools import partial
from typing import IO, Any

from tfr_ops.storage.base import Store

ReadRange = Callable[[int, int], bytes]
"""Returns the bytes from a start up to an end, as far as they exist."""


def ranges_of(store: Store, key: str, etag: str) -> ReadRange:
    return partial(store.read, key, etag=etag)


def open_ranges(read: ReadRange, size: int, buffer_size: int = 2**20) -> IO[bytes]:
    return io.BufferedReader(RangeFile(read, size), buffer_size)


class RangeFile(io.RawIOBase):
    """Without a buffer: each read asks for just its range."""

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

    def read(self, size: int = -1) -> bytes:
        end = self._size if size < 0 else min(self._at + size, self._size)
        data = self._read(self._at, end) if self._at < end else b""
        self._at += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
