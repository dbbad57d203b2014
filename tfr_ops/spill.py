"""Lists that may be too long for memory, such as the files of a source or the sorted runs of a build."""

import heapq
import os
import pickle
import tempfile
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import IO, Any, TypeVar, overload

from tfr_ops.errors import StoreError

T = TypeVar("T")

PAGES_IN_MEMORY = 32
_SORTED_AT_ONCE = 2**14


class Spilled(Sequence[T]):
    """A list that only grows. Past its first pages it lies in a nameless temporary file, which only it can read."""

    def __init__(self, items: Iterable[T] = (), page_size: int = 128) -> None:
        self._page_size = page_size
        self._first_pages: list[list[T]] = []
        self._file: IO[bytes] | None = None
        self._offsets = array("Q", [0])
        self._last_page: list[T] = []
        remaining = iter(items)
        while page := list(islice(remaining, page_size)):
            self._last_page = page
            self._turn_full_page()

    def append(self, item: T) -> None:
        self._last_page.append(item)
        self._turn_full_page()

    def _turn_full_page(self) -> None:
        if len(self._last_page) == self._page_size:
            page, self._last_page = self._last_page, []
            if len(self._first_pages) < PAGES_IN_MEMORY:
                self._first_pages.append(page)
            else:
                self._write(pickle.dumps(page))

    def __len__(self) -> int:
        return self._full_pages * self._page_size + len(self._last_page)

    def __iter__(self) -> Iterator[T]:
        return self.between(0, len(self))

    @overload
    def __getitem__(self, at: int) -> T: ...

    @overload
    def __getitem__(self, at: slice) -> list[T]: ...

    def __getitem__(self, at: int | slice) -> T | list[T]:
        if isinstance(at, slice):
            return [self[place] for place in range(len(self))[at]]
        page, place = divmod(range(len(self))[at], self._page_size)
        return self._page(page)[place]

    def between(self, start: int, stop: int) -> Iterator[T]:
        first, skipped = divmod(start, self._page_size)
        items = chain.from_iterable(map(self._page, range(first, self._full_pages + 1)))
        return islice(items, skipped, skipped + stop - start)

    @property
    def _full_pages(self) -> int:
        return len(self._first_pages) + len(self._offsets) - 1

    def _page(self, number: int) -> list[T]:
        if number < len(self._first_pages):
            return self._first_pages[number]
        if self._file is None or number == self._full_pages:
            return self._last_page
        at = number - len(self._first_pages)
        start, end = self._offsets[at : at + 2]
        return pickle.loads(os.pread(self._file.fileno(), end - start, start))

    def _write(self, data: bytes) -> None:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            folder = tempfile.gettempdir()
            raise StoreError(f"Cannot write to {folder}: {error.strerror}. Free some space, or set TMPDIR.") from None
        self._offsets.append(self._offsets[-1] + len(data))


def spilled_sort(items: Iterable[T], key: Callable[[T], Any]) -> Spilled[T]:
    """As `sorted`."""
    remaining = iter(items)
    batches = iter(lambda: sorted(islice(remaining, _SORTED_AT_ONCE), key=key), [])
    joined = Spilled(chain.from_iterable(batches))
    starts = range(0, len(joined), _SORTED_AT_ONCE)
    if len(starts) < 2:
        return joined
    return Spilled(heapq.merge(*(joined.between(start, start + _SORTED_AT_ONCE) for start in starts), key=key))
