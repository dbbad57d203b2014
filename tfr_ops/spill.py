"""Lists and dicts that may be too long for memory, such as the files of a source or the sorted runs of a build."""

import heapq
import os
import pickle
import sqlite3
import tempfile
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from typing import IO, Any, TypeVar, overload

from tfr_ops.errors import StoreError

T = TypeVar("T")

PAGES_IN_MEMORY = 32
KEYS_IN_MEMORY = 2**12
_SORTED_AT_ONCE = 2**14
_ROWS_AT_ONCE = 512


class Spilled(Sequence[T]):
    """A list that only grows. Past its first pages it lies in a nameless temporary file, which only it can read."""

    def __init__(self, items: Iterable[T] = (), page_size: int = 128) -> None:
        self._page_size = page_size
        self._first_pages: list[list[T]] = []
        self._file: IO[bytes] | None = None
        self._offsets = array("Q", [0])
        self._last_page: list[T] = []
        self.extend(items)

    def extend(self, items: Iterable[T]) -> None:
        remaining = iter(items)
        while more := list(islice(remaining, self._page_size - len(self._last_page))):
            self._last_page += more
            self._turn_full_page()

    def append(self, item: T) -> None:
        self._last_page.append(item)
        self._turn_full_page()

    def _turn_full_page(self) -> None:
        if len(self._last_page) == self._page_size:
            page = self._last_page
            self._last_page = []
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
        index = range(len(self))[at]  # As for a list, a negative one counts from the end, and a wrong one raises.
        page, place = divmod(index, self._page_size)
        return self._page(page)[place]

    def between(self, start: int, stop: int) -> Iterator[T]:
        """The items from `start` up to `stop`, read one page at a time."""
        first_page, skipped = divmod(start, self._page_size)
        items = chain.from_iterable(map(self._page, range(first_page, self._full_pages + 1)))
        return islice(items, skipped, skipped + stop - start)

    @property
    def _full_pages(self) -> int:
        return len(self._first_pages) + len(self._offsets) - 1

    def _page(self, number: int) -> list[T]:
        if number < len(self._first_pages):
            return self._first_pages[number]
        if self._file is None or number == self._full_pages:
            return self._last_page
        number_in_file = number - len(self._first_pages)
        start, end = self._offsets[number_in_file : number_in_file + 2]
        return pickle.loads(os.pread(self._file.fileno(), end - start, start))

    def _write(self, data: bytes) -> None:
        with writing_to_tmpdir():
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._file.write(data)
            self._file.flush()
        self._offsets.append(self._offsets[-1] + len(data))


class SpilledDict(Mapping[str, T]):
    """A dict that only grows. Past its first keys it lies in a nameless temporary database."""

    def __init__(self, items: Iterable[tuple[str, T]] = ()) -> None:
        self._first: dict[str, T] = {}
        self._rest: sqlite3.Connection | None = None
        self.update(items)

    def __setitem__(self, key: str, value: T) -> None:
        self.update([(key, value)])

    def update(self, items: Iterable[tuple[str, T]]) -> None:
        rows = []
        for key, value in items:
            if len(self._first) < KEYS_IN_MEMORY or key in self._first:
                self._first[key] = value
            else:
                rows.append((_encoded(key), pickle.dumps(value)))
            if len(rows) == _ROWS_AT_ONCE:
                self._write(rows)
                rows = []
        if rows:
            self._write(rows)

    def __getitem__(self, key: str) -> T:
        if key in self._first:
            return self._first[key]
        rows = self._ask("SELECT value FROM rest WHERE key = ?", _encoded(key))
        if not rows:
            raise KeyError(key)
        return pickle.loads(rows[0][0])

    def __len__(self) -> int:
        if self._rest is None:
            return len(self._first)
        [(spilled,)] = self._ask("SELECT max(rowid) FROM rest")  # No row is ever deleted, so this is their number.
        return len(self._first) + spilled

    def __bool__(self) -> bool:
        return bool(self._first) or self._rest is not None

    def __iter__(self) -> Iterator[str]:
        return (key for key, _ in self.items())

    def values(self) -> Iterator[T]:  # type: ignore[override]
        return (value for _, value in self.items())

    def items(self) -> Iterator[tuple[str, T]]:  # type: ignore[override]
        yield from list(self._first.items())
        for start in range(0, len(self) - len(self._first), _ROWS_AT_ONCE):
            rows = self._ask("SELECT key, value FROM rest WHERE rowid > ? ORDER BY rowid LIMIT ?", start, _ROWS_AT_ONCE)
            yield from ((key.decode(errors="surrogatepass"), pickle.loads(value)) for key, value in rows)

    def _ask(self, query: str, *values: object) -> list[Any]:
        return [] if self._rest is None else self._rest.execute(query, values).fetchall()

    def _write(self, rows: list[tuple[bytes, bytes]]) -> None:
        with writing_to_tmpdir():
            if self._rest is None:
                self._rest = sqlite3.connect("", check_same_thread=False)
                weakref.finalize(self, self._rest.close)
                self._rest.executescript("PRAGMA journal_mode = OFF; CREATE TABLE rest (key BLOB UNIQUE, value BLOB)")
            upsert = "INSERT INTO rest VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value"
            self._rest.executemany(upsert, rows)


def _encoded(key: str) -> bytes:
    return key.encode(errors="surrogatepass")


def spilled_set(keys: Iterable[str] = ()) -> SpilledDict[None]:
    """The keys as a set that keeps their order, like `dict.fromkeys`."""
    return SpilledDict((key, None) for key in keys)


@contextmanager
def writing_to_tmpdir() -> Iterator[None]:
    """Turn a failure to write temporary files into an error that names TMPDIR."""
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        cause = getattr(error, "strerror", error)
        raise StoreError(f"Cannot write to {tempfile.gettempdir()}: {cause}. Free some space, or set TMPDIR.") from None


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """As `itertools.batched`, which Python 3.11 lacks."""
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])  # A generator would keep each batch until it has the next.


def spilled_sort(items: Iterable[T], key: Callable[[T], Any]) -> Spilled[T]:
    """As `sorted`, with one batch in memory at a time: the batches are sorted one by one, and then merged."""
    # A generator expression would keep each batch until it has the next.
    sorted_batches = map(partial(sorted, key=key), batched(items, _SORTED_AT_ONCE))
    joined = Spilled(chain.from_iterable(sorted_batches))
    if len(joined) <= _SORTED_AT_ONCE:
        return joined
    runs = [joined.between(start, start + _SORTED_AT_ONCE) for start in range(0, len(joined), _SORTED_AT_ONCE)]
    return Spilled(heapq.merge(*runs, key=key))
