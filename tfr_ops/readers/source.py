"""A spec's source: its partitions, the objects of each, and the key of their conversion."""

import posixpath
from collections.abc import Sequence
from functools import cached_property
from heapq import nlargest
from itertools import chain
from typing import Self

from tfr_ops.catalog import WHOLE
from tfr_ops.errors import DataError, UsageError
from tfr_ops.findings import Finding, errors_among
from tfr_ops.media import named_as_media
from tfr_ops.plan.keys import conversion_key
from tfr_ops.readers import READERS, detect_format, reader_class
from tfr_ops.readers.base import Reader
from tfr_ops.readers.files import is_readme
from tfr_ops.readers.linked import names_files, with_links
from tfr_ops.readers.listing.companions import companion_notes, split_companions, table_files, tables_beside_files
from tfr_ops.readers.listing.dataset_card import CARD, with_card
from tfr_ops.readers.listing.files import Listing, reading_order
from tfr_ops.readers.listing.splits import SourceSplits, source_splits
from tfr_ops.readers.opening import open_listing
from tfr_ops.readers.pictures.list_files import is_text_list
from tfr_ops.readers.tables.listing import TABLE_FORMATS
from tfr_ops.registry import STORES
from tfr_ops.spec import Features, Spec
from tfr_ops.spec.base import BUCKET_SCHEMES
from tfr_ops.spill import Spilled, SpilledDict, spilled_set
from tfr_ops.storage import ObjectInfo, StoreAccess, fetch_ahead
from tfr_ops.storage.remembered import RememberedListings

_WITH_LISTS = ("audio_folder", "coco", "image_folder", "voc", "yolo")


def source_listing(spec: Spec, access: StoreAccess) -> Listing:
    """The listing of a spec's source, with all that the spec says about it."""
    source = spec.source
    choice = None
    if source.format in TABLE_FORMATS:
        choice = spec.origin.parse(reader_class(source.format).Options, source.options, ("source", "options"))
    return open_listing(source.uri, source.format, access, source.storage_options, choice, encoding=source.encoding)


class SourceFiles:
    def __init__(self, spec: Spec, features: Features, hidden: frozenset[str] = frozenset()) -> None:
        self.spec = spec
        self.options = spec.source
        self.features = features
        self.hidden = hidden
        self.remembers_listings = False
        """Whether it lists no folder twice, and so misses later changes. Set it before the first use."""

    @cached_property
    def listing(self) -> Listing:
        listing = source_listing(self.spec, StoreAccess.from_environment("source"))
        if self.remembers_listings:
            listing.remembered = RememberedListings(listing.store)
        return listing

    def partitions(self) -> list[str | None]:
        """Every partition that the source has. A source without partitions has one, None."""
        if not self.options.partitioned:
            return [None]
        if names := self.listing.partitions():
            return [*names]
        raise DataError(f"{self.options.uri} holds no partition. Check the source's uri.")

    def partition_name(self, partition: str | None) -> str:
        if self.options.partitioned and not partition:
            raise UsageError(f"{self.options.uri} is partitioned. Name the partition to run.")
        if partition and not self.options.partitioned:
            raise UsageError(f"{self.options.uri} has no {{partition}} in it. Add one, or leave the partition out.")
        return self.listing.partition_name(partition) if partition else WHOLE

    def pin(self, partition: str) -> "PinnedInputs":
        """List the partition as it is now."""
        objects, notes, archives = self.listing.files(partition)
        if self.options.newest_only:
            files = (info for info in table_files(self.listing.store, objects) if not is_readme(info.key))
            objects = nlargest(1, files, lambda info: (info.modified, reading_order(info.key)))
        if objects and not archives and self.options.splits is not False:
            lists = [info for info in self.listing.beside_media(partition) if is_text_list(info.key)]
            objects = Spilled(chain(objects, lists)) if lists else objects
        return PinnedInputs(self, partition, objects, notes, archives)

    def reader(self, format: str) -> Reader:
        kind = reader_class(format)
        self.spec.origin.parse(kind.Options, self.options.options, ("source", "options"))  # Its errors name the line.
        reader = kind(self.listing.store, self.options, self.features)
        reader.hidden = self.hidden
        return reader

    def conversion_key(self, partition: str, pinned: Sequence[ObjectInfo], format: str | None = None) -> str:
        scheme = self.options.uri.partition("://")[0]
        format = format or self.options.format
        releases = [READERS.version(format)] if format else []
        if scheme.isalnum() and scheme not in BUCKET_SCHEMES:
            releases.append(STORES.version(scheme))
        objects = ((info.key, info.size, info.etag) for info in pinned)
        return conversion_key(self.options, self.features, self.hidden, partition, objects, filter(None, releases))


class PinnedInputs:
    """A partition's objects, and the images that they name. For a table, its key needs no object to be read."""

    def __init__(
        self,
        source: SourceFiles,
        partition: str,
        objects: Sequence[ObjectInfo],
        notes: list[Finding],
        archives: Sequence[ObjectInfo] = (),
    ) -> None:
        self.source = source
        self.objects = objects
        self._listing_notes = notes
        self.pinned = Spilled(chain(objects, archives))
        if any(feature.file for feature in source.features.values()) and source.options.format != "webdataset":
            self.objects = tables_beside_files(objects)
        self._card = self._find_card()
        may_have_lists = source.options.format in _WITH_LISTS or (
            source.options.format is None and any(named_as_media(info.key) for info in objects)
        )
        if objects and (names_files(source.features) or may_have_lists):
            images = self.reader.pin(self.data, partition)
            listed = SpilledDict((info.key, info.etag) for info in (objects if images else ()))
            for info in images:
                if listed.get(info.key) != info.etag:
                    self.pinned.append(info)
        if len(self.objects) < len(objects):
            used = spilled_set(info.key for info in chain(self.objects, images))
            unused = Spilled(info.key for info in objects if info.key not in used and not is_readme(info.key))
            self._listing_notes = notes + Finding.skipped("Files that no record names", unused)
        # A plug-in's release enters the key, so where one may be the reader, the format has to be detected now.
        format = self.format if objects and not source.options.format and READERS.plugins() else None
        self.key = source.conversion_key(partition, self.pinned, format)

    def _find_card(self) -> ObjectInfo | None:
        """The outermost README.md, which may give splits. One that a glob of tables leaves out is pinned here."""
        options = self.source.options
        if options.splits is False or len(self.pinned) < 2 or options.format in (*_WITH_LISTS, *TABLE_FORMATS):
            return None
        cards = (info for info in self.pinned if posixpath.basename(info.key) == CARD)
        card = min(cards, key=lambda info: len(info.key), default=None)
        if card is None and "*" in options.uri and not options.partitioned:
            card = self.source.listing.store.stat(CARD)
            self.pinned.extend([card] if card else [])
        return card

    @cached_property
    def format(self) -> str:
        return self.source.options.format or detect_format(
            self.source.listing.store, self.objects, self.source.features
        )

    @cached_property
    def reader(self) -> Reader:
        return with_links(self.source.reader(self.format))

    @property
    def data(self) -> Sequence[ObjectInfo]:
        """The objects that the reader is given."""
        return self._data_and_companions[0]

    @cached_property
    def splits(self) -> SourceSplits:
        """The splits that the files' names or a README give. Image folders, COCO and datasets assign their own."""
        if not self.objects or self.reader.loads_images or self.format in ("dataset", "audio_folder"):
            return SourceSplits({}, [])
        spec = self.source.spec
        files = Spilled(info.key for info in self.data if not is_readme(info.key))
        redivided = bool(spec.splits and spec.splits.fractions)
        named = source_splits(files, spec.source.splits, redivided=redivided)
        return with_card(self.source.listing.store, self._card, files, named) if self._card and not redivided else named

    def require_intact(self) -> Self:
        """Raise a DataError if the listing has found a fault. It is for inputs whose findings no gate sees."""
        if faults := [note.message for note in errors_among(self._listing_notes)]:
            raise DataError(faults[0])
        return self

    def require_restored(self) -> None:
        """Refuse archived objects before any work. Only those that the listing marks are asked about."""
        store = self.source.listing.store
        asked = fetch_ahead(store.stat, (info.key for info in self.pinned if info.archived))
        if archived := [info.key for info in asked if info and info.archived]:
            message = f"{store.uri(archived[0])} is archived, and cannot be read. {store.how_to_restore}"
            if len(archived) > 1:
                message += f" The partition has {len(archived):,} archived objects."
            raise DataError(message)

    def notes(self) -> list[Finding]:
        """What was left out. Raises a UsageError if the objects are only a part of a table that has a log."""
        around = self.source.listing.check_surroundings(self.objects)
        return [*self._listing_notes, *companion_notes(self._data_and_companions[1]), *around, *self.splits.findings]

    @cached_property
    def _data_and_companions(self) -> tuple[Sequence[ObjectInfo], list[ObjectInfo]]:
        if not self.objects or self.reader.loads_images or self.reader.holds_files:
            return self.objects, []
        return split_companions(self.source.listing.store, self.objects)
