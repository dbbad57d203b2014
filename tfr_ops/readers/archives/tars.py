"""Walks a tar, plain or gzipped. tarfile takes damage between two members for the end, so that is checked here."""

import re
import tarfile
from collections.abc import Iterator
from typing import IO, Any

from tfr_ops.readers.archives.inflating import GZIP, ArchiveFault, Inflater
from tfr_ops.storage import ObjectInfo, Store
from tfr_ops.storage.object_file import open_ranges, ranges_of

TAR_NAME = re.compile(r"\.(tar(\.(gz|bz2|xz|zst))?|tgz|tbz2|txz)$", re.I)
_OTHER_COMPRESSIONS = re.compile(rb"BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd")
_MAX_HEADER = 2**20


class _BoundedHeader(tarfile.TarInfo):
    def _proc_member(self, tar: tarfile.TarFile) -> Any:
        """tarfile reads a long name or extended header whole, whatever size it states."""
        if self.size < 0 or (self.type in b"LKxgX" and self.size > _MAX_HEADER):
            raise tarfile.ReadError("a header states an impossible size")
        return super()._proc_member(tar)  # type: ignore[misc]


class TarStream:
    """The members of a tar, in their order. Each method may raise ArchiveFault."""

    def __init__(self, store: Store, info: ObjectInfo) -> None:
        read = ranges_of(store, info.key, info.etag)
        head = read(0, 10)
        if _OTHER_COMPRESSIONS.match(head):
            raise ArchiveFault("is compressed with bzip2, xz or zstd. Decompress it to a .tar, or use gzip.")
        self.gzipped = head.startswith(b"\x1f\x8b")
        self.file: IO[bytes] = (
            open_ranges(Inflater(read, GZIP).read, 2**62) if self.gzipped else open_ranges(read, info.size)
        )

    def members(self, errors: str = "backslashreplace") -> Iterator[tarfile.TarInfo]:
        """All members but folders. Tars that were concatenated are read as one. `errors` is for names not in UTF-8."""
        start: int | None = 0
        while start is not None:
            at = start
            self.file.seek(at)
            try:
                with tarfile.TarFile(fileobj=self.file, tarinfo=_BoundedHeader, encoding="utf-8", errors=errors) as tar:
                    while member := tar.next():
                        at = member.offset
                        tar.members.clear()  # type: ignore[attr-defined]
                        if not member.isdir():
                            yield member
                    at = tar.offset
            except (tarfile.TarError, ValueError, RecursionError) as error:
                raise _cut(at, str(error)) from None
            start = self._after_padding(at)

    def content(self, member: tarfile.TarInfo) -> bytes:
        self.file.seek(member.offset_data)
        data = self.file.read(member.size)
        if len(data) < member.size:
            raise _cut(member.offset_data + len(data), "it ends inside a member")
        return data

    def is_complete(self, member: tarfile.TarInfo) -> bool:
        self.file.seek(member.offset_data + member.size - 1)
        return bool(self.file.read(1))

    def _after_padding(self, at: int) -> int | None:
        """Where another tar begins after the end marker at `at`, if one does."""
        self.file.seek(at)
        if self.file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise _cut(at, "neither a member nor the end marker follows")
        while block := self.file.read(tarfile.BLOCKSIZE):
            if any(block):
                return self.file.tell() - len(block)
        return None


def is_plain_file(member: tarfile.TarInfo) -> bool:
    return member.isreg() and not member.issparse()


def _cut(at: int, cause: str) -> ArchiveFault:
    return ArchiveFault(f"is cut short or damaged near byte {at:,} of the tar ({cause}). Copy it again.")
