"""The members of an archive, and where their bytes lie."""

import re
import stat
import zipfile
from collections.abc import Sequence
from typing import Literal, NamedTuple

from tfr_ops.errors import TfrOpsError
from tfr_ops.findings import Finding, quoted, some_of
from tfr_ops.readers.archives.inflating import ArchiveFault, check_expansion
from tfr_ops.readers.archives.tars import TAR_NAME, TarStream, is_plain_file
from tfr_ops.readers.leftovers import is_clutter
from tfr_ops.readers.object_file import open_ranges, ranges_of
from tfr_ops.spill import Spilled, SpilledDict
from tfr_ops.storage import ObjectInfo, Store

ARCHIVE_NAME = re.compile(rf"\.zip$|{TAR_NAME.pattern}", re.I)
_ENCRYPTED = 1


class Member(NamedTuple):
    method: Literal["tar", "tar.gz", "stored", "deflated"]
    offset: int
    """Of its bytes in the tar, or of its header in the zip."""
    size: int
    compressed_size: int = 0
    crc: int | None = None


class ArchiveIndex:
    def __init__(self, store: Store, info: ObjectInfo) -> None:
        self.members = SpilledDict[Member]()
        self.findings: list[Finding] = []
        self._left_out = Spilled[str]()
        try:
            (self._add_tar if TAR_NAME.search(info.key) else self._add_zip)(store, info)
        except ArchiveFault as fault:
            message = f"{info.key} {fault}"
            self.findings.append(Finding(check="source", severity="error", message=message).about(info.key))
        self.findings += left_out_members(info.key, self._left_out)

    def _add(self, name: str, member: Member | None) -> None:
        path = _inner_path(name)
        if path and any(map(is_clutter, path.split("/")[:-1])):
            return
        if member is None or not path or path in self.members:
            self._left_out.append(name)
        if member and path:
            self.members[path] = member  # As when it is unpacked, the last of one name counts.

    def _add_tar(self, store: Store, info: ObjectInfo) -> None:
        tar = TarStream(store, info)
        for entry in tar.members():
            if not is_plain_file(entry):
                self._add(entry.name, self.members.get(_inner_path(entry.linkname)) if entry.islnk() else None)
            elif tar.is_complete(entry):
                self._add(entry.name, Member("tar.gz" if tar.gzipped else "tar", entry.offset_data, entry.size))

    def _add_zip(self, store: Store, info: ObjectInfo) -> None:
        try:
            entries = zipfile.ZipFile(open_ranges(ranges_of(store, info.key, info.etag), info.size)).infolist()
        except TfrOpsError:
            raise
        except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
            raise ArchiveFault(f"is cut short, damaged or not a zip ({error}). Copy it again.") from None
        check_expansion(sum(entry.file_size for entry in entries), info.size)
        for entry in entries:
            check_expansion(entry.file_size, entry.compress_size)
            if entry.flag_bits & _ENCRYPTED or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                what = f"{quoted(entry.filename)} encrypted, or compressed with another method than deflate"
                raise ArchiveFault(f"has {what}. Unpack it, or zip it again without those.")
        for entry in entries:
            if not (name := _zip_name(entry)).endswith("/"):
                sizes = entry.header_offset, entry.file_size, entry.compress_size, entry.CRC
                member = Member("deflated" if entry.compress_type else "stored", *sizes)
                self._add(name, None if stat.S_ISLNK(entry.external_attr >> 16) else member)


def left_out_members(archive: str, names: Sequence[str]) -> list[Finding]:
    what = (
        "Members that are left out, as they are links or special files, have .. in their name, or are replaced by a "
        f"later one, such as {some_of(names[:3])} in {archive}"
    )
    return Finding.counted("archive_members", what, len(names))


def _zip_name(entry: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 without the flag that says so, and old Windows tools write backslashes."""
    try:
        name = entry.filename if entry.flag_bits & 0x800 else entry.filename.encode("cp437").decode()
    except UnicodeError:
        name = entry.filename
    return name.replace("\\", "/")


def _inner_path(name: str) -> str:
    """Empty for a name that leads out of the archive."""
    parts = [part for part in name.split("/") if part not in ("", ".")]
    return "" if ".." in parts else "/".join(parts)
