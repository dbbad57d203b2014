"""Listings that are made once, and then also answer for every longer prefix."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import takewhile
from operator import attrgetter

from cachetools import LRUCache

from tfr_ops.spill import Spilled, spilled_sort
from tfr_ops.storage.base import ObjectInfo, Store

_MAX_LISTINGS = 64
"""Enough for the window of a join, which lists each of its partitions again for the next one."""

_key_of = attrgetter("key")


class RememberedListings:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._listings: LRUCache[str, Spilled[ObjectInfo]] = LRUCache(_MAX_LISTINGS)
        """By prefix. Each is sorted by key."""

    def list(self, prefix: str) -> Iterator[ObjectInfo]:
        """As `Store.list`, with the objects as they were when they were first listed."""
        listing = self._listing_that_covers(prefix)
        start = bisect_left(listing, prefix, key=_key_of)
        return takewhile(lambda info: info.key.startswith(prefix), listing.between(start, len(listing)))

    def _listing_that_covers(self, prefix: str) -> Spilled[ObjectInfo]:
        known = next(filter(prefix.startswith, self._listings), prefix)
        if known not in self._listings:
            self._listings[prefix] = spilled_sort(self._store.list(prefix), _key_of)
        return self._listings[known]
