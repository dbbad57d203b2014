"""A sorted mapping that versions share, so that history grows with the number of commits and not with its square.

The latest few changes lie in the version's own file. When there are too many, they move into a B-tree of immutable
pages. That rewrites only the pages that they touch; all others stay shared with earlier versions.
"""

import math
from bisect import bisect_right
from collections.abc import ItemsView, Iterable, Iterator, Mapping, ValuesView
from functools import cached_property
from itertools import islice
from typing import Any, Generic, TypeVar

from tfr_ops.catalog.holds import read_named_by_hash
from tfr_ops.document import Document, sha256
from tfr_ops.storage import Store, fetch_ahead

V = TypeVar("V")

MAX_RECENT = 16
MAX_PAGE_SIZE = 96
"""A reader fetches every page, and a commit rewrites those that it touches. 3,000 partitions take about 60."""
_MAX_CACHED_PAGES = 1024


class Page(Document, Generic[V]):
    """Either entries, or the paths of the pages below it by the first name in each. Both are sorted."""

    entries: dict[str, V] = {}
    pages: dict[str, str] = {}


class PageIndex(Document, Generic[V]):
    """How a version's file holds the mapping."""

    count: int = 0
    recent: dict[str, V] = {}
    """These take precedence over the pages."""
    root: str | None = None


class PageReader(Generic[V]):
    """Reads pages, checks them against the hash in their names, and caches them."""

    def __init__(self, store: Store, page_type: type[Page[V]]) -> None:
        self.store = store
        self.page_type = page_type
        self._cache: dict[str, Page[V]] = {}

    def read(self, path: str) -> Page[V]:
        if (page := self._cache.get(path)) is None:
            data = read_named_by_hash(self.store, path)
            if len(self._cache) >= _MAX_CACHED_PAGES:
                self._cache.clear()
            page = self.page_type.from_bytes(data, self.store.uri(path))
            self._cache[path] = page
        return page

    def read_all(self, paths: list[str]) -> list[Page[V]]:
        cached = all(path in self._cache for path in paths)
        return list(map(self.read, paths) if cached or len(paths) == 1 else fetch_ahead(self.read, paths))


class PagedMap(Mapping[str, V]):
    """Looking up one name reads one page for each level of the tree. Iterating reads them all, in sorted order."""

    def __init__(self, index: PageIndex[V], reader: PageReader[V]) -> None:
        self.index = index
        self._reader = reader

    def __len__(self) -> int:
        return self.index.count

    def __getitem__(self, name: str) -> V:
        if name in self.index.recent or self.index.root is None:
            return self.index.recent[name]
        page = self._reader.read(self.index.root)
        while page.pages:
            page = self._reader.read(page.pages[_page_for(name, list(page.pages))])
        return page.entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def items(self) -> ItemsView[str, V]:
        return self._all.items()

    def values(self) -> ValuesView[V]:
        return self._all.values()

    @cached_property
    def _all(self) -> dict[str, V]:
        entries = dict(self.walk(set())) | self.index.recent
        return {name: entries[name] for name in sorted(entries)}

    def around(self, name: str, count: int) -> dict[str, V]:
        """At least `count` entries on each side of this name, where there are that many, in sorted order."""
        entries: dict[str, V] = {}
        for forward in (False, True):
            entries |= islice(self._starting_at(self.index.root, name, forward), count + 1)
        entries |= self.index.recent
        return {name: entries[name] for name in sorted(entries)}

    def _starting_at(self, path: str | None, name: str, forward: bool) -> Iterator[tuple[str, V]]:
        """The entries below this page: from `name` on, or else those before it, the nearest first."""
        page = self._reader.read(path) if path else self._reader.page_type()
        if forward:
            yield from ((key, value) for key, value in page.entries.items() if key >= name)
        else:
            yield from ((key, value) for key, value in reversed(page.entries.items()) if key < name)
        if not page.pages:
            return
        first_names = list(page.pages)
        start = first_names.index(_page_for(name, first_names))
        children = first_names[start:] if forward else first_names[start::-1]
        for first in children:
            yield from self._starting_at(page.pages[first], name, forward)

    def walk(self, visited: set[str]) -> Iterator[tuple[str, V]]:
        """The entries of the pages that are not in `visited`, to which each page is then added."""
        level = [self.index.root] if self.index.root else []
        while level := [path for path in level if path not in visited]:
            visited.update(level)
            pages = self._reader.read_all(level)
            yield from (item for page in pages for item in page.entries.items())
            level = [path for page in pages for path in page.pages.values()]

    def changed(self, changes: Mapping[str, V | None], prefix: str) -> tuple["PagedMap[V]", dict[str, bytes]]:
        """The mapping with these entries set, or removed where they are None, and the new pages to store for it."""
        count = len(self)
        for name, value in changes.items():
            if name in self:
                count -= 1
            if value is not None:
                count += 1
        recent: dict[str, Any] = {**self.index.recent, **changes}
        root = self.index.root
        writer = _PageWriter(self._reader, prefix)
        if count <= MAX_RECENT:
            entries = sorted({**self._all, **changes}.items(), key=lambda item: item[0])
            recent = {name: value for name, value in entries if value is not None}
            root = None
        elif len(recent) > MAX_RECENT or None in changes.values():
            root = writer.new_root(root, recent)
            recent = {}
        index = self.index.model_copy(update={"count": count, "recent": recent, "root": root})
        return PagedMap(index, self._reader), writer.written


def distinct_entries(mappings: Iterable[PagedMap[V]], visited: set[str]) -> Iterator[tuple[str, V]]:
    """The entries of all these mappings, some more than once. Each page is read once, and is added to `visited`.

    Give them in the order of their versions. An entry that `recent` replaces is then never exposed by a later one.
    """
    for mapping in mappings:
        recent = mapping.index.recent
        yield from recent.items()
        yield from ((name, value) for name, value in mapping.walk(visited) if name not in recent)


class _PageWriter(Generic[V]):
    def __init__(self, reader: PageReader[V], prefix: str) -> None:
        self.reader = reader
        self.prefix = prefix
        self.written: dict[str, bytes] = {}

    def new_root(self, root: str | None, changes: dict[str, V | None]) -> str:
        level = self._rewrite(root, changes)
        while len(level) > 1:
            level = self._write("pages", level)
        return next(iter(level.values()))

    def _rewrite(self, path: str | None, changes: dict[str, V | None]) -> dict[str, str]:
        """The pages that take this one's place: none if it became empty, several if it overflowed."""
        page = self.reader.read(path) if path else self.reader.page_type()
        if not page.pages:
            entries = page.entries | changes
            return self._write("entries", {name: value for name, value in entries.items() if value is not None})
        first_names = list(page.pages)
        by_page: dict[str, dict[str, V | None]] = {}
        for name, value in changes.items():
            by_page.setdefault(_page_for(name, first_names), {})[name] = value
        below: dict[str, str] = {}
        for first, child in page.pages.items():
            below |= self._rewrite(child, by_page[first]) if first in by_page else {first: child}
        return self._write("pages", below)

    def _write(self, field: str, content: dict[str, Any]) -> dict[str, str]:
        """Spread the content evenly over as few pages as hold it. Returns their paths by the first name in each."""
        names = sorted(content)
        paths = {}
        count = math.ceil(len(names) / MAX_PAGE_SIZE)
        for number in range(count):
            part = names[len(names) * number // count : len(names) * (number + 1) // count]
            data = self.reader.page_type.model_validate({field: {name: content[name] for name in part}}).to_bytes()
            path = page_path(self.prefix, data)
            paths[part[0]] = path
            self.written[path] = data
        return paths


def _page_for(name: str, first_names: list[str]) -> str:
    return first_names[max(bisect_right(first_names, name) - 1, 0)]


def page_path(prefix: str, data: bytes) -> str:
    return f"{prefix}{sha256(data)[:24]}.json"
