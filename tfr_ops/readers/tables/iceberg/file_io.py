"""The part of PyIceberg's FileIO that reading uses."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from tfr_ops.errors import UsageError
from tfr_ops.readers.tables.snapshot import key_within

EXPORT = "Compact the table with rewrite_data_files, or export it to plain Parquet."


class _InputFile(NamedTuple):
    location: str
    read: Callable[[], bytes | pa.Buffer]

    def open(self, seekable: bool = True) -> pa.BufferReader:
        return pa.BufferReader(self.read())


class ReadingIO:
    """`read` gives the content of a file, by its path in the table's metadata."""

    def __init__(self, read: Callable[[str], bytes | pa.Buffer]) -> None:
        self._read = read

    def new_input(self, location: str) -> _InputFile:
        return _InputFile(location, partial(self._read, location))


def key_in_table(location: str, path: str) -> str:
    """Paths count from the location that the table states, so it can be copied or moved."""
    key = key_within(location, path)
    if key is None:
        raise UsageError(f"The table names the file {path}, which lies outside {location}. {EXPORT}")
    return key
