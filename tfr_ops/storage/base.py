"""What every store can do."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, ClassVar, TypeVar

from pydantic import BaseModel

from tfr_ops.errors import DataError, StoreError
from tfr_ops.spec import Section
from tfr_ops.storage.content_encoding import StoredBytes

T = TypeVar("T")
R = TypeVar("R")

CONCURRENCY = 32


class NotFound(StoreError):
    """There is no such object."""


class Changed(StoreError):
    """The object is no longer the one that was pinned."""


@dataclass(frozen=True)  # With slots, a long listing is slower to read back from disk.
class ObjectInfo:
    """What a store knows of an object without reading it."""

    key: str
    """Its path below the store's root."""
    size: int
    """In bytes."""
    etag: str
    """Any text that changes when the object is written again."""
    modified: float = 0.0
    """Seconds since 1970, by the store's clock."""
    archived: bool = False
    """It has to be restored before it can be read. A listing may say so of one that is restored; `stat` does not."""


@dataclass(frozen=True, slots=True)
class Upload:
    """An object that was begun and has not been finished."""

    key: str
    id: str
    started: float


class Store(ABC):
    """Objects under one root. Keys are relative and use "/". Writes are atomic: whole or not there.

    A plug-in's class is called with two arguments: the root's URI, and the spec's `storage_options` as its `Options`.
    """

    Options: ClassVar[type[BaseModel]] = Section
    """What `storage_options` may give a plug-in."""
    how_to_restore: str = "Restore it, and run again when that has finished."
    """The advice in the error about an archived object."""
    is_local: ClassVar[bool] = False
    """Whether its objects are files of this machine, for which neither threads nor most compression pay."""

    @abstractmethod
    def uri(self, key: str = "") -> str:
        """An object's address: a URI, or a plain path in a local folder.

        Args:
            key: The object. By default, the root.
        """

    @abstractmethod
    def read(self, key: str, start: int = 0, end: int | None = None, *, etag: str | None = None) -> bytes:
        """Read an object, or as much of a range of it as exists.

        Args:
            key: The object.
            start: The first byte to read.
            end: The byte after the last one. By default, the object's end.
            etag: What `stat` or `list` gave for the object, to read only that very one.

        Raises:
            NotFound: There is no such object.
            Changed: The object has another `etag`.
        """

    @abstractmethod
    def write(self, key: str, data: bytes) -> None:
        """Create or replace a small object.

        Args:
            key: The object.
            data: All its bytes.
        """

    @abstractmethod
    def create(self, key: str, data: bytes | memoryview) -> bool:
        """Write an object only if its key is free. Of several writers at once, one alone may succeed.

        Args:
            key: The object.
            data: All its bytes.

        Returns:
            False if the key is taken, perhaps by an attempt whose reply was lost.
        """

    @abstractmethod
    def spool(self, *, durable: bool = True) -> AbstractContextManager[IO[bytes]]:
        """Open a scratch file to fill and then hand to `create_from`.

        Args:
            durable: If False, a power cut may leave the object damaged. That suits work that is checked when it is
                read, and can be done again.
        """

    @abstractmethod
    def create_from(self, key: str, spool: IO[bytes]) -> bool:
        """As `create`, for an object of any size.

        Args:
            key: The object.
            spool: A file from `spool` that holds its bytes, and is still open.
        """

    @abstractmethod
    def stat(self, key: str) -> ObjectInfo | None:
        """Describe an object, or return None if there is none.

        Args:
            key: The object.
        """

    @abstractmethod
    def list(self, prefix: str = "") -> Iterator[ObjectInfo]:
        """Describe many objects, in no particular order.

        Args:
            prefix: What their keys start with. It need not end at a slash.
        """

    @abstractmethod
    def delete(self, keys: Iterable[str]) -> None:
        """Delete objects.

        Args:
            keys: The objects. Those that do not exist are skipped.
        """

    def delete_under(self, prefix: str) -> None:
        """Delete all objects whose keys start alike.

        Args:
            prefix: As for `list`.
        """
        self.delete([info.key for info in self.list(prefix)])

    def unfinished_uploads(self) -> Iterator[Upload]:
        """The uploads that were begun and not finished, for `gc`."""
        return iter(())

    def abort(self, upload: Upload) -> None:
        """Remove what an unfinished upload has left.

        Args:
            upload: One that `unfinished_uploads` gave.
        """

    def retention_note(self, key: str) -> str | None:
        """Say why deleting frees no space at once, and what does. None if it does free it.

        Args:
            key: An object that exists, for a store that can tell only from an object.
        """
        return None

    def tidy(self) -> None:
        """Leave nothing but the objects, in a folder that other programs will glob."""

    def fetch_few(self, function: Callable[[T], R], items: Iterable[T]) -> Sequence[R]:
        """Make some small requests, side by side where that is quicker, and return their results in order.

        Args:
            function: Makes the requests for one item.
            items: What it is called with.
        """
        return [*self.fetch_ahead(function, items)]

    def fetch_ahead(self, function: Callable[[T], R], items: Iterable[T], ahead: int = CONCURRENCY) -> Iterator[R]:
        """As `fetch_few`, for any number of requests.

        Args:
            function: Makes the requests for one item.
            items: What it is called with.
            ahead: How many results are held at most.
        """
        return map(function, items) if self.is_local else fetch_ahead(function, items, ahead)

    def read_if_exists(self, key: str) -> bytes | None:
        """Read a whole object, or return None if there is none.

        Args:
            key: The object.
        """
        try:
            return self.read(key)
        except NotFound:
            return None

    def read_stored(self, key: str, *, etag: str | None = None) -> StoredBytes:
        """Read a whole object, and leave its Content-Encoding to be undone later. Many can be held in this form.

        Args:
            key: The object.
            etag: As for `read`.
        """
        return StoredBytes(self.read(key, etag=etag))

    def as_content(self, info: ObjectInfo) -> ObjectInfo:
        """Describe an object's content, whose size and ranges differ from the stored ones under a Content-Encoding.

        Args:
            info: What `stat` or `list` gave for the object.
        """
        return info

    def stream(
        self, key: str, start: int = 0, *, etag: str | None = None, block_size: int = 4 * 2**20
    ) -> Iterator[bytes]:
        """Read an object in blocks. Each is a request of its own, and is retried on its own.

        Args:
            key: The object.
            start: The first byte to read.
            etag: As for `read`.
            block_size: The bytes in each block but the last.
        """
        while block := self.read(key, start, start + block_size, etag=etag):
            yield block
            if len(block) < block_size:
                return
            start += block_size

    def create_from_blocks(self, key: str, blocks: Iterable[bytes]) -> bool:
        """As `create`, for an object of any size.

        Args:
            key: The object.
            blocks: Its bytes, in order.
        """
        with self.spool() as file:
            file.writelines(blocks)
            return self.create_from(key, file)

    def create_all(self, objects: Mapping[str, bytes]) -> None:
        """As `create` for each of some small objects, in any order. Keys that are taken are skipped.

        Args:
            objects: The bytes of each, by its key.
        """
        self.fetch_few(lambda key: self.create(key, objects[key]), objects)

    def _checked(self, key: str) -> str:
        """The key, which must not lead outside the root."""
        if key.startswith("/") or ".." in key.split("/") or "\0" in key:
            raise DataError(f"The path {key!r} leads outside {self.uri()}. Use a path inside it.")
        return key

    def _not_found(self, key: str) -> NotFound:
        return NotFound(f"{self.uri(key)} does not exist.")

    def _changed(self, key: str) -> Changed:
        return Changed(f"{self.uri(key)} changed while it was being read. Run again.")


def fetch_ahead(function: Callable[[T], R], items: Iterable[T], ahead: int = CONCURRENCY) -> Iterator[R]:
    """`map` on threads, in order, with at most `ahead` results held."""
    remaining = iter(items)
    first = list(islice(remaining, 2))
    if len(first) < 2:  # A small partition has one of most things, and a thread takes longer to start than a read.
        yield from map(function, first)
        return
    with ThreadPoolExecutor(ahead) as pool:
        window: deque[Future[R]] = deque()
        for item in chain(first, remaining):
            if len(window) == ahead:
                yield window.popleft().result()
            window.append(pool.submit(function, item))
        while window:
            yield window.popleft().result()
