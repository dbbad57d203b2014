"""Lists a source as if its archives had been unpacked where they lie."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from tfr_ops.errors import UsageError
from tfr_ops.findings import Finding
from tfr_ops.media import named_as_image, named_as_media
from tfr_ops.readers.archives.index import ARCHIVE_NAME, ArchiveIndex, Member
from tfr_ops.readers.archives.shards import holds_samples
from tfr_ops.readers.archives.store import ArchiveStore, is_member, member_info
from tfr_ops.readers.archives.tars import TAR_NAME
from tfr_ops.readers.listing.content_sizes import with_content_sizes
from tfr_ops.readers.listing.files import ListedFiles, Listing, glob_regex, reading_order
from tfr_ops.readers.listing.folders import SPLIT_WORD
from tfr_ops.readers.listing.leftovers import is_clutter
from tfr_ops.readers.listing.manifests import Manifests
from tfr_ops.readers.listing.table_formats import table_among
from tfr_ops.spill import Spilled, SpilledDict, spilled_set, spilled_sort
from tfr_ops.storage import ObjectInfo, StoreAccess, fetch_ahead

_INSIDE = re.compile(r"(.+?/[^/]+\.(?:zip|tar|tar\.gz|tgz))/(.*)", re.I | re.S)
_BY_NAME = "", 0
"""The place in the order of all files that are not read in the order of their archive."""


class _Contents(NamedTuple):
    archive: ObjectInfo
    folder: str
    """Where its members go."""
    members: Callable[[], Iterator[tuple[str, Member]]]
    findings: list[Finding]


def split_uri(uri: str) -> tuple[str, str]:
    """The URI of the archives, and the pattern of the members that it names inside them."""
    match = _INSIDE.fullmatch(uri)
    return (match[1], match[2]) if match and not re.fullmatch(r"\w+://[^/]+", match[1]) else (uri, "")


class ArchiveListing(Listing):
    store: ArchiveStore

    def __init__(
        self,
        uri: str,
        format: str | None,
        access: StoreAccess | None = None,
        options: Mapping[str, Any] | None = None,
        encoding: str | None = None,
    ) -> None:
        outer, self._inner = split_uri(uri)
        super().__init__(outer, access, options)
        if outer != uri and not self._pattern:  # It is a folder with the name of an archive.
            self._inner = ""
            super().__init__(uri, access, options)
        if "{partition" in self._inner:
            raise UsageError(f"{uri}: partitions cannot lie inside an archive. Write one archive for each.")
        self.store = ArchiveStore(self.store)
        self._format = format
        self._encoding = encoding

    def delivered(self, partition: str) -> Sequence[ObjectInfo]:
        return super().files(partition).objects

    def files(self, partition: str) -> ListedFiles:
        listed = super().files(partition)
        listed = listed._replace(objects=with_content_sizes(self.store.base, listed.objects))
        archives = Spilled(info for info in listed.objects if ARCHIVE_NAME.search(info.key))
        # An archive beside loose images is most often the download that they came from.
        if not archives or any(named_as_image(info.key) for info in listed.objects) or self._are_shards(archives):
            return listed
        loose = SpilledDict((info.key, info) for info in listed.objects if not ARCHIVE_NAME.search(info.key))
        objects = Spilled((_BY_NAME, info) for info in loose.values() if not self._inner)
        notes = listed.notes
        pattern = self._inner.rstrip("/")
        wanted = re.compile(f"{glob_regex(pattern)}(/.+)?" if pattern else ".+", re.S)
        for archive, folder, members, findings in self._contents(archives):
            if any(folder + name in loose for name, _ in members()):
                notes += Finding.skipped("Archives that lie beside their unpacked files", [archive.key])
                continue
            for name, member in members():
                info = member_info(folder + name, archive, member)
                self.store.members[info.key] = info
                if wanted.fullmatch(name) and not _is_clutter(name):
                    in_stored_order = member.method == "tar.gz" and named_as_media(name)  # Going back in gzip is slow.
                    objects.append(((archive.key, member.offset) if in_stored_order else _BY_NAME, info))
            notes += findings
        in_order = spilled_sort(objects, lambda entry: (entry[0], reading_order(entry[1].key)))
        unpacked = Spilled(info for _, info in in_order if is_member(info))
        self._refuse_tables(unpacked)
        manifests = Manifests(self.store, lambda key: not self._inner, self._open)
        _, findings = manifests.obey(unpacked)
        data = Spilled(info for _, info in in_order if info.key not in manifests.left_out)
        return ListedFiles(data, notes + findings, archives)

    def _refuse_tables(self, members: Sequence[ObjectInfo]) -> None:
        if table := table_among(self.store, self.store.members.values(), members):
            raise UsageError(
                f"An archive of {self.uri} holds {table.kind.name}, which also keeps the files of rows that were "
                f"updated or deleted. Unpack it. {table.kind.fix}"
            )

    def inner_folder(self, partition: str) -> str:
        """Where the folder that the URI names inside one archive is found in the store."""
        archive = self.filled(partition)
        above = f"{archive}/" if self._is_named_for_partition else _folder_of(archive)
        return above + self._inner

    @property
    def _is_named_for_partition(self) -> bool:
        return "{partition" in self._pattern.rpartition("/")[2] and ARCHIVE_NAME.search(self._pattern) is not None

    def _are_shards(self, archives: Sequence[ObjectInfo]) -> bool:
        if self._inner or not all(TAR_NAME.search(info.key) for info in archives):
            return False
        return self._format == "webdataset" or (self._format is None and holds_samples(self.store.base, archives))

    def _contents(self, archives: Sequence[ObjectInfo]) -> Iterator[_Contents]:
        """An archive's name becomes a folder where it says something, or where members of two have the same path."""
        members = Spilled[tuple[str, Member]]()
        indexed = Spilled[tuple[str, int, int, list[Finding]]]()
        indexes = fetch_ahead(lambda info: ArchiveIndex(self.store.base, info), archives, ahead=4)
        keys = spilled_set()
        count = 0
        for archive, index in zip(archives, indexes, strict=True):
            index.decode_names(self._encoding)
            above = _folder_of(archive.key)
            start = len(members)
            folder = _named_folder(archive.key.removeprefix(above), index.members) if len(archives) > 1 else ""
            members.extend(index.members.items())
            if len(archives) > 1:
                names = Spilled(name for name in index.members if not _is_clutter(name))
                keys.update((above + folder + name, None) for name in names)
                count += len(names)
            indexed.append((folder, start, len(members), index.findings))
        are_apart = self._is_named_for_partition or len(keys) < count
        for archive, (folder, start, stop, findings) in zip(archives, indexed, strict=True):
            above = f"{archive.key}/" if are_apart else _folder_of(archive.key)
            yield _Contents(archive, above + folder, partial(members.between, start, stop), findings)


def _is_clutter(path: str) -> bool:
    return any(map(is_clutter, path.split("/")))


def _folder_of(key: str) -> str:
    """With its last slash, or empty at the store's root."""
    return key[: key.rfind("/") + 1]


def _named_folder(archive_name: str, paths: Collection[str]) -> str:
    """A folder for the members of one of several archives, if its name is that of a class or a split."""
    is_class = all("/" not in path and named_as_image(path) for path in paths)
    is_split = SPLIT_WORD.search(archive_name) and not all(SPLIT_WORD.search(path) for path in paths)
    return f"{ARCHIVE_NAME.sub('', archive_name)}/" if is_class or is_split else ""
