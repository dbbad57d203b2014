"""The members of an archive, and where their bytes lie."""

import re
import stat
import zipfile
from collections.abc import Sequence
from itertools import islice
from typing import Literal, NamedTuple

from tfr_ops.errors import TfrOpsError
from tfr_ops.findings import Finding, quoted, some_of
from tfr_ops.limits import PastLimit, check_expansion
from tfr_ops.media import named_as_media
from tfr_ops.readers.archives.inflating import ArchiveFault
from tfr_ops.readers.archives.tars import TAR_NAME, TarStream, is_plain_file
from tfr_ops.readers.encodings import UTF_8, codec_of, undecodable
from tfr_ops.readers.endings import COMPRESSIONS
from tfr_ops.readers.listing.leftovers import is_clutter
from tfr_ops.spill import Spilled, SpilledDict
from tfr_ops.storage import ObjectInfo, Store
from tfr_ops.storage.object_file import open_ranges, ranges_of

ARCHIVE_NAME = re.compile(rf"\.zip$|{TAR_NAME.pattern}", re.I)
_LOGS = ("_delta_log", "_spark_metadata", ".hoodie")
"""These folders hold no data, but say which files do."""
_NAMES_SAMPLED = 1000
_ENCRYPTED = 0x1
_NAME_IN_UTF8 = 0x800
"""Two of a zip entry's flags."""


class Member(NamedTuple):
    method: Literal["tar", "tar.gz", "stored", "deflated"]
    offset: int
    """Where its bytes begin in the tar, or its header in the zip."""
    size: int
    compressed_size: int = 0
    crc: int | None = None


class ArchiveIndex:
    def __init__(self, store: Store, info: ObjectInfo) -> None:
        self.members = SpilledDict[Member]()
        self.findings: list[Finding] = []
        self._left_out = Spilled[str]()
        self._uri = store.uri(info.key)
        self._is_tar = TAR_NAME.search(info.key) is not None
        self._stored_names = SpilledDict[bytes]()
        """The bytes of each name that is not UTF-8, by the path that its member has until `decode_names`."""
        try:
            if self._is_tar:
                self._add_tar(store, info)
            else:
                self._add_zip(store, info)
        except (ArchiveFault, PastLimit) as fault:
            message = f"{info.key} {fault}"
            self.findings.append(Finding(check="source", severity="error", message=message).about(info.key))
        self.findings += left_out_members(info.key, self._left_out)

    def decode_names(self, named: str | None) -> None:
        """Reads the names that are not UTF-8 in the spec's encoding. Raises WrongEncoding.

        The names of images and clips are published, as labels and file names. Those of tables are not, and may be in
        another encoding than their content, so they stay as zipfile and tarfile show them.
        """
        if not self._stored_names or not any(map(named_as_media, self.members)):
            return
        encoding = named or UTF_8
        renamed = SpilledDict[Member]()
        for path, member in self.members.items():
            if stored := self._stored_names.get(path):
                try:
                    path = self._path(stored.decode(*codec_of(encoding)))
                except UnicodeError:
                    names = islice(self._stored_names.values(), _NAMES_SAMPLED)
                    sample = b"\n".join([stored, *names]).replace(b"/", b" ")
                    raise undecodable(encoding, f"the name {quoted(stored, 200)}", sample).about(self._uri) from None
            renamed[path] = member
        self.members = renamed

    def _name(self, stored: bytes) -> str:
        """macOS and Linux write names in UTF-8, in a zip without the flag that says so."""
        try:
            return stored.decode()
        except UnicodeDecodeError:
            name = stored.decode(errors="backslashreplace") if self._is_tar else stored.decode("cp437")
            self._stored_names[self._path(name)] = stored
            return name

    def _path(self, name: str) -> str:
        """Empty for a name that leads out of the archive. Old Windows tools write backslashes into a zip."""
        parts = (name if self._is_tar else name.replace("\\", "/")).split("/")
        parts = [part for part in parts if part not in ("", ".")]
        return "" if ".." in parts else "/".join(parts)

    def _add(self, name: str, member: Member | None) -> None:
        path = self._path(name)
        if path and any(is_clutter(folder) and folder not in _LOGS for folder in path.split("/")[:-1]):
            return
        if member is None or not path or path in self.members:
            self._left_out.append(name)
        if member and path:
            self.members[path] = member  # As when it is unpacked, the last of one name counts.

    def _add_tar(self, store: Store, info: ObjectInfo) -> None:
        tar = TarStream(store, info)
        for entry in tar.members(errors="surrogateescape"):
            name = self._name(entry.name.encode(errors="surrogateescape"))
            if entry.islnk():
                target = self._name(entry.linkname.encode(errors="surrogateescape"))
                self._add(name, self.members.get(self._path(target)))
            elif not is_plain_file(entry):
                self._add(name, None)
            elif tar.is_complete(entry):
                self._add(name, Member("tar.gz" if tar.gzipped else "tar", entry.offset_data, entry.size))
        if tar.gzipped and any(path.endswith(COMPRESSIONS) for path in self.members):
            self._share_stored_size(info.size)

    def _share_stored_size(self, stored: int) -> None:
        """Gives each member of a gzipped tar its share of it, which limits how much more a compressed one may grow."""
        total = max(1, sum(member.size for member in self.members.values()))
        self.members = SpilledDict(
            (path, member._replace(compressed_size=1 + member.size * stored // total))
            for path, member in self.members.items()
        )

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
            # From Python 3.12 on, zipfile also takes a name from an extra field in UTF-8.
            is_decoded = entry.flag_bits & _NAME_IN_UTF8 or entry.filename != entry.orig_filename
            name = entry.filename if is_decoded else self._name(entry.filename.encode("cp437"))
            if not name.endswith(("/", "\\")):
                sizes = entry.header_offset, entry.file_size, entry.compress_size, entry.CRC
                member = Member("deflated" if entry.compress_type else "stored", *sizes)
                self._add(name, None if stat.S_ISLNK(entry.external_attr >> 16) else member)


def left_out_members(archive: str, names: Sequence[str]) -> list[Finding]:
    what = (
        "Members that are left out, as they are links or special files, have .. in their name, or are replaced by a "
        f"later one, such as {some_of(names[:3])} in {archive}"
    )
    return Finding.counted("archive_members", what, len(names))
