"""From the paths that a source's files name to pinned objects."""

import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property, reduce
from itertools import islice

from tfr_ops.errors import DataError
from tfr_ops.findings import errors_among
from tfr_ops.readers.archives.listing import ArchiveListing, split_uri
from tfr_ops.readers.base import Pin, Pins, Reader
from tfr_ops.readers.listing.files import Listing
from tfr_ops.spec import Source
from tfr_ops.spill import Spilled, SpilledDict, spilled_set
from tfr_ops.storage import ObjectInfo, Store, StoreAccess, fetch_ahead

ABSOLUTE_PATH = re.compile(r"/|[a-zA-Z][\w+.-]*:/")
# In bytes. Beyond these, S3 or a file system refuses the request.
_LONGEST_PATH = 1000
_LONGEST_NAME = 255
_MAX_SINGLE_LOOKUPS = 64
_LISTED_PER_WANTED = 10  # Listing an object costs far less than asking for it, but a folder may hold millions more.


def image_store(reader: Reader) -> Store:
    """The store that holds the images. No path may lead outside it."""
    return _listing(reader.source).store if reader.source.images else reader.store


def _listing(source: Source) -> Listing:
    uri = f"{source.images}".rstrip("/") + "/"
    access = StoreAccess.from_environment("source")
    if split_uri(uri)[0] != uri:
        return ArchiveListing(uri, "image_folder", access, source.storage_options, source.encoding)
    return Listing(uri, access, source.storage_options)


def images_start(source: Source, partition: str) -> str:
    """Where `source.images` lies in the `image_store`."""
    listing = _listing(source)
    return listing.inner_folder(partition) if isinstance(listing, ArchiveListing) else listing.filled(partition)


class ImageFinder:
    """Paths are looked up first, many at once, and can then be asked about. `listed` is what is known of the source."""

    def __init__(self, reader: Reader, listed: Sequence[ObjectInfo] = (), partition: str = "") -> None:
        self._source = reader.source
        self._partition = partition
        self._store = image_store(reader)
        images = reader.source.images
        self._listed = SpilledDict((info.key, info) for info in (() if images else listed))
        if images and isinstance(listing := _listing(reader.source), ArchiveListing):
            self._store = listing.store
            if errors := errors_among(listing.files(partition).notes):
                raise DataError(f"source.images: {errors[0].message}")
        self._root = self._store.uri()
        self.found = SpilledDict[ObjectInfo]()
        """The images that were found, by their keys."""

    @cached_property
    def _images_start(self) -> str:
        return images_start(self._source, self._partition)

    def start_of(self, file: str) -> str:
        """Where a file's paths start: at `source.images`, or else beside it."""
        return self._images_start if self._source.images else posixpath.dirname(file)

    def look_up(self, start: str, paths: Iterable[str]) -> None:
        unknown = spilled_set()
        for key in filter(None, (_key(self._root, start, path) for path in paths)):
            if info := self._listed.get(key):
                self.found[key] = info
            elif key not in self.found and _is_valid_key(key):
                unknown[key] = None
        if len(unknown) > _MAX_SINGLE_LOOKUPS:
            folder = reduce(lambda one, other: posixpath.commonpath([one, other]), map(posixpath.dirname, unknown))
            listing = self._store.list(posixpath.join(folder, ""))
            nearby = islice(listing, _LISTED_PER_WANTED * len(unknown))
            self.found.update((info.key, info) for info in nearby if info.key in unknown)
            if next(listing, None) is None:
                return
        rest = fetch_ahead(self._store.stat, Spilled(key for key in unknown if key not in self.found))
        self.found.update((info.key, info) for info in rest if info)

    def image(self, start: str, path: str) -> ObjectInfo | None:
        return self.found.get(_key(self._root, start, path) or "")

    def pin(self, start: str, path: str) -> Pin:
        return self.image(start, path) or _not_found_reason(self._store, start, path)


def find_images(
    reader: Reader,
    named: Mapping[str, Collection[str]],
    *,
    folders: Callable[[str], list[str]] | None = None,
    listed: Sequence[ObjectInfo] = (),
    partition: str = "",
) -> Pins:
    """`named` has each file's paths. With `folders`, they start at the first of the file's that has them."""
    finder = ImageFinder(reader, listed, partition)
    pins = Pins()
    for file, paths in named.items():
        starts = folders(file) if folders else [finder.start_of(file)]
        found = pins.setdefault(file, {})
        for start in starts:
            missing = [path for path in paths if path not in found]
            finder.look_up(start, missing)
            found |= {path: info for path in missing if (info := finder.image(start, path))}
        found |= {path: finder.pin(starts[0], path) for path in paths if path not in found}
    return pins


def _key(root: str, start: str, path: str) -> str | None:
    """The key that a path leads to from `start`, or None if it leads outside the root."""
    path = path.replace("\\", "/").removeprefix("file://")
    if ABSOLUTE_PATH.match(path):
        if "://" not in root:
            root = os.path.normpath(root)
            path = os.path.normpath(path)
        root = root.rstrip("/") + "/"
        if not path.startswith(root):
            return None
        start = ""
        path = path.removeprefix(root)
    key = posixpath.normpath(posixpath.join(start, path))
    return None if key.startswith("/") or key.partition("/")[0] == ".." else key


def _is_valid_key(key: str) -> bool:
    name = key.encode(errors="replace")
    if key == ".":
        return False
    return len(name) <= _LONGEST_PATH and max(map(len, name.split(b"/"))) <= _LONGEST_NAME and b"\0" not in name


def _not_found_reason(store: Store, start: str, path: str) -> tuple[str, str]:
    key = _key(store.uri(), start, path)
    if key is not None:
        place = f" at {store.uri(key)}" if _is_valid_key(key) else ""
        return (
            "image not found",
            f"there is no such image{place}. If the paths start somewhere else, set source.images.",
        )
    if path.lower().startswith(("http://", "https://")):
        return "image not found", "images are not fetched from the web. Download them, and name them by their paths."
    return "path outside the source", f"it leads outside {store.uri()}. Set source.images to a folder that holds it."
