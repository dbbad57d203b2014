"""Lists a source as if its archives had been unpacked where they lie."""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from tfr_ops.errors import UsageError
from tfr_ops.findings import Finding
from tfr_ops.media import named_as_image, named_as_media
from tfr_ops.readers.archives.index import ARCHIVE_NAME, ArchiveIndex
from tfr_ops.readers.archives.store import ArchiveStore, member_info
from tfr_ops.readers.archives.tars import TAR_NAME
from tfr_ops.readers.image_layout import SPLIT_WORD
from tfr_ops.readers.leftovers import is_clutter
from tfr_ops.readers.listing import ListedFiles, Listing, glob_regex, reading_order
from tfr_ops.readers.samples import holds_samples
from tfr_ops.storage import ObjectInfo, StoreAccess, fetch_ahead

_INSIDE = re.compile(r"(.+?/[^/]+\.(?:zip|tar|tar\.gz|tgz))/(.*)", re.I | re.S)


def split_uri(uri: str) -> tuple[str, str]:
    """The URI of the archives, and the pattern of the members that it names inside them."""
    match = _INSIDE.fullmatch(uri)
    return (match[1], match[2]) if match and not re.fullmatch(r"\w+://[^/]+", match[1]) else (uri, "")


class ArchiveListing(Listing):
    store: ArchiveStore

    def __init__(
        self, uri: str, format: str | None, access: StoreAccess | None = None, options: Mapping[str, Any] | None = None
    ) -> None:
        outer, self._inner = split_uri(uri)
        super().__init__(outer, access, options)
        if outer != uri and not self._pattern:  # It is a folder with the name of an archive.
            self._inner = ""
            super().__init__(uri, access, options)
        if "{partition" in self._inner:
            raise UsageError(f"{uri}: partitions cannot lie inside an archive. Write one archive for each.")
        self.store, self._format = ArchiveStore(self.store), format

    def files(self, partition: str) -> ListedFiles:
        listed = super().files(partition)
        archives = [info for info in listed.objects if ARCHIVE_NAME.search(info.key)]
        # An archive beside loose images is most often the download that they came from.
        if not archives or any(named_as_image(info.key) for info in listed.objects) or self._are_shards(archives):
            return listed
        loose = {info.key: info for info in listed.objects if not ARCHIVE_NAME.search(info.key)}
        indexes = list(fetch_ahead(lambda info: ArchiveIndex(self.store.base, info), archives, ahead=4))
        objects, notes = {} if self._inner else dict(loose), listed.notes
        stored_order: dict[str, tuple[str, int]] = {}  # Going back in a gzip stream is slow.
        pattern = self._inner.rstrip("/")
        wanted = re.compile(f"{glob_regex(pattern)}(/.+)?" if pattern else ".+", re.S)
        for archive, index, folder in zip(archives, indexes, self._folders(archives, indexes), strict=True):
            members = {name: member_info(folder + name, archive, member) for name, member in index.members.items()}
            if any(info.key in loose for info in members.values()):
                notes += Finding.skipped("Archives that lie beside their unpacked files", [archive.key])
                continue
            self.store.members |= {info.key: info for info in members.values()}
            chosen = (info for name, info in members.items() if wanted.fullmatch(name))
            objects |= {info.key: info for info in chosen if not is_clutter(posixpath.basename(info.key))}
            notes += index.findings
            stored_order |= {
                folder + name: (archive.key, member.offset)
                for name, member in index.members.items()
                if member.method == "tar.gz" and named_as_media(name)
            }
        keys = sorted(objects, key=lambda key: (stored_order.get(key, ("", 0)), reading_order(key)))
        return ListedFiles([objects[key] for key in keys], notes, archives)

    def inner_folder(self, partition: str) -> str:
        """Where the folder that the URI names inside one archive is found in the store."""
        archive = self.filled(partition)
        own = f"{archive}/" if self._is_named_for_partition else archive[: archive.rfind("/") + 1]
        return own + self._inner

    @property
    def _is_named_for_partition(self) -> bool:
        return "{partition" in self._pattern.rpartition("/")[2] and ARCHIVE_NAME.search(self._pattern) is not None

    def _are_shards(self, archives: Sequence[ObjectInfo]) -> bool:
        if self._inner or not all(TAR_NAME.search(info.key) for info in archives):
            return False
        return self._format == "webdataset" or (self._format is None and holds_samples(self.store.base, archives))

    def _folders(self, archives: Sequence[ObjectInfo], indexes: Sequence[ArchiveIndex]) -> list[str]:
        """Where the members of each go. An archive's name is kept where it says something, or tells them apart."""
        folders = []
        for archive, index in zip(archives, indexes, strict=True):
            folder, name = archive.key[: archive.key.rfind("/") + 1], posixpath.basename(archive.key)
            is_flat = len(archives) > 1 and all("/" not in path and named_as_image(path) for path in index.members)
            is_split = len(archives) > 1 and SPLIT_WORD.search(name) is not None
            is_split = is_split and not all(SPLIT_WORD.search(path) for path in index.members)
            folders.append(f"{folder}{ARCHIVE_NAME.sub('', name)}/" if is_flat or is_split else folder)
        keys = Counter(folder + name for folder, index in zip(folders, indexes, strict=True) for name in index.members)
        clash = any(count > 1 and not is_clutter(posixpath.basename(key)) for key, count in keys.items())
        if clash or self._is_named_for_partition:
            own = zip(archives, folders, strict=True)
            return [f"{info.key}/{folder[info.key.rfind('/') + 1 :]}" for info, folder in own]
        return folders
