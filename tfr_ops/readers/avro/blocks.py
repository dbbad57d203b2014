"""The blocks of an Avro container file. fastavro would decompress each whole, whatever size that comes to."""

import bz2
import json
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

import pyarrow as pa

from tfr_ops.extras import require
from tfr_ops.limits import MAX_RECORD_SIZE, check_size
from tfr_ops.readers.files import Unreadable

MAGIC = b"Obj\1"
_CHECKSUM_SIZE = 4
_ENOUGH = MAX_RECORD_SIZE + 1
"""As many bytes as it takes to know that a block is too large."""


class Block(NamedTuple):
    records: int
    data: bytes
    end: int
    """Where it ends in the file."""


class Container:
    """Damage raises whatever fastavro or the codec raises for it."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file = file
        self._size = size
        header = self._read(require("fastavro.read").HEADER_SCHEMA)
        if header["magic"] != MAGIC:
            raise Unreadable("is not an Avro container file. Choose the source's files with a glob, such as *.avro.")
        self.schema = json.loads(header["meta"]["avro.schema"])
        self._sync = header["sync"]
        codec = header["meta"].get("avro.codec", b"null").decode()
        if codec not in _CODECS:
            raise Unreadable(f"has a codec that cannot be read. Write it with one of {', '.join(_CODECS)}.")
        self._decompress = _CODECS[codec]

    def blocks(self) -> Iterator[Block]:
        while self._file.tell() < self._size:
            records = self._read("long")
            size = self._read("long")
            if min(records, size) < 0 or self._file.tell() + size > self._size:
                raise EOFError
            check_size(size)
            stored = self._file.read(size)
            if self._file.read(len(self._sync)) != self._sync:
                raise ValueError("The block does not end in the file's marker.")
            data = self._decompress(stored)
            check_size(len(data))
            yield Block(records, data, self._file.tell())

    def _read(self, schema: Any) -> Any:
        return require("fastavro").schemaless_reader(self._file, schema)


def _snappy(stored: bytes) -> bytes:
    snappy = require("cramjam").snappy
    body = stored[:-_CHECKSUM_SIZE]
    check_size(snappy.decompress_raw_len(body))
    data = bytes(snappy.decompress_raw(body))
    if zlib.crc32(data) != int.from_bytes(stored[-_CHECKSUM_SIZE:]):
        raise ValueError("The block does not match its checksum.")
    return data


def _zstandard(stored: bytes) -> bytes:
    return pa.CompressedInputStream(pa.BufferReader(stored), "zstd").read(_ENOUGH)


def _lz4(stored: bytes) -> bytes:
    """Only fastavro writes it, with the size before the block."""
    size = int.from_bytes(stored[:4], "little")
    check_size(size)
    return pa.decompress(stored[4:], size, "lz4_raw", asbytes=True)


_CODECS: dict[str, Callable[[bytes], bytes]] = {
    "null": bytes,
    "deflate": lambda stored: zlib.decompressobj(-zlib.MAX_WBITS).decompress(stored, _ENOUGH),
    "snappy": _snappy,
    "zstandard": _zstandard,
    "bzip2": lambda stored: bz2.BZ2Decompressor().decompress(stored, _ENOUGH),
    "xz": lambda stored: lzma.LZMADecompressor().decompress(stored, _ENOUGH),
    "lz4": _lz4,
}
