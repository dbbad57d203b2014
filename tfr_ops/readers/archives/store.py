"""A store in which the members of archives are objects too.

A member's ETag says where its bytes lie and in which archive, so a worker reads it without the archive's index.
"""

import json
import struct
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import IO

from cachetools import LRUCache

from tfr_ops.errors import DataError
from tfr_ops.readers.archives.index import Member
from tfr_ops.readers.archives.inflating import DEFLATE, GZIP, ArchiveFault, Inflater
from tfr_ops.spill import SpilledDict
from tfr_ops.storage import ObjectInfo, Store
from tfr_ops.storage.content_encoding import StoredBytes
from tfr_ops.storage.object_file import ReadRange, ranges_of

_MEMBER = "member "
_ZIP_HEADER = struct.Struct("<4s22xHH")
_BLOCK_SIZE = 4 * 2**20
_USUAL_HEADER_SIZE = 1024
_SMALL_MEMBER = 2**20
_MAX_INFLATERS = 8
_inflaters: LRUCache[tuple[str, str, int], Inflater] = LRUCache(_MAX_INFLATERS)
"""The inflaters that were used last. They are kept between units, since a new one starts at the stream's start."""
_lock = threading.Lock()


class DamagedMember(DataError):
    pass


def member_info(key: str, archive: ObjectInfo, member: Member) -> ObjectInfo:
    return ObjectInfo(key, member.size, _MEMBER + json.dumps([archive.key, archive.etag, *member]), archive.modified)


def is_member(info: ObjectInfo) -> bool:
    return info.etag.startswith(_MEMBER)


def growth_in_archive(etag: str) -> float:
    """How many times larger an object is than the bytes that it takes in its archive. It is 1 for a loose one."""
    if not etag.startswith(_MEMBER):
        return 1
    member = Member(*json.loads(etag.removeprefix(_MEMBER))[2:])
    return max(1, member.size / member.compressed_size) if member.compressed_size else 1


class ArchiveStore(Store):
    def __init__(self, base: Store) -> None:
        self.base = base
        self.how_to_restore = base.how_to_restore
        self.members = SpilledDict[ObjectInfo]()
        """The members of the archives that have been listed."""
        self._verified: set[tuple[str, str, Member]] = set()

    def uri(self, key: str = "") -> str:
        return self.base.uri(key)

    def read(self, key: str, start: int = 0, end: int | None = None, *, etag: str | None = None) -> bytes:
        if etag is None and key in self.members:
            etag = self.members[key].etag
        if not (etag and etag.startswith(_MEMBER)):
            return self.base.read(key, start, end, etag=etag)
        archive, archive_etag, *fields = json.loads(etag.removeprefix(_MEMBER))
        member = Member(*fields)
        end = member.size if end is None else min(end, member.size)
        try:
            return self._read_member(archive, archive_etag, member, start, end) if start < end else b""
        except ArchiveFault as fault:
            raise DamagedMember(f"{key} in {archive} {fault}") from None

    def _read_member(self, archive: str, etag: str, member: Member, start: int, end: int) -> bytes:
        read = ranges_of(self.base, archive, etag)
        first = member.offset
        if member.method == "tar.gz":
            read = _inflater((self.uri(archive), etag, -1), read, GZIP).read
        elif member.method != "tar":
            read = _zip_content(read, member)
            first = 0
            if member.method == "deflated":
                is_whole = end - start == member.size
                name = self.uri(archive), etag, member.offset
                read = (Inflater(read, DEFLATE) if is_whole else _inflater(name, read, DEFLATE)).read
        data = read(first + start, first + end)
        if len(data) < end - start:
            raise ArchiveFault("is damaged or cut short. Copy the archive again.")
        # The read that reaches a member's end checks all of it. Parquet reads the end often, so that is remembered.
        if member.crc is not None and end == member.size and (archive, etag, member) not in self._verified:
            crc = 0
            for at in range(0, start, _BLOCK_SIZE):
                crc = zlib.crc32(read(at, min(at + _BLOCK_SIZE, start)), crc)
            if zlib.crc32(data, crc) != member.crc:
                raise ArchiveFault("does not match its checksum. Copy the archive again.")
            if start:
                self._verified.add((archive, etag, member))
        return data

    def read_stored(self, key: str, *, etag: str | None = None) -> StoredBytes:
        if self._is_member(key, etag):
            return super().read_stored(key, etag=etag)
        return self.base.read_stored(key, etag=etag)

    def stream(
        self, key: str, start: int = 0, *, etag: str | None = None, block_size: int = _BLOCK_SIZE
    ) -> Iterator[bytes]:
        if self._is_member(key, etag):
            return super().stream(key, start, etag=etag, block_size=block_size)
        return self.base.stream(key, start, etag=etag, block_size=block_size)

    def as_content(self, info: ObjectInfo) -> ObjectInfo:
        return info if is_member(info) else self.base.as_content(info)

    def _is_member(self, key: str, etag: str | None) -> bool:
        return key in self.members if etag is None else etag.startswith(_MEMBER)

    def stat(self, key: str) -> ObjectInfo | None:
        return self.members.get(key) or self.base.stat(key)

    def list(self, prefix: str = "") -> Iterator[ObjectInfo]:
        yield from (info for key, info in self.members.items() if key.startswith(prefix))
        yield from self.base.list(prefix)

    def write(self, key: str, data: bytes) -> None:
        self.base.write(key, data)

    def create(self, key: str, data: bytes | memoryview) -> bool:
        return self.base.create(key, data)

    def spool(self, *, durable: bool = True) -> AbstractContextManager[IO[bytes]]:
        return self.base.spool(durable=durable)

    def create_from(self, key: str, spool: IO[bytes]) -> bool:
        return self.base.create_from(key, spool)

    def delete(self, keys: Iterable[str]) -> None:
        self.base.delete(keys)


def _inflater(name: tuple[str, str, int], read: ReadRange, window_bits: int) -> Inflater:
    with _lock:
        if name not in _inflaters:
            _inflaters[name] = Inflater(read, window_bits)
        return _inflaters[name]


def _zip_content(read: ReadRange, member: Member) -> ReadRange:
    """The member's stored bytes. A small member comes in the same request as its header."""
    size = member.compressed_size
    wanted = _USUAL_HEADER_SIZE + (size if size < _SMALL_MEMBER else 0)
    head = read(member.offset, member.offset + wanted) if member.offset >= 0 else b""
    magic, name_size, extra_size = _ZIP_HEADER.unpack_from(head.ljust(_ZIP_HEADER.size))
    if magic != b"PK\3\4":
        raise ArchiveFault("has a damaged header. Copy the archive again.")
    first = _ZIP_HEADER.size + name_size + extra_size
    if len(head) >= first + size:
        return lambda start, end: head[first + start : first + min(end, size)]
    return lambda start, end: read(member.offset + first + start, member.offset + first + min(end, size))
