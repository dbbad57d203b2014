"""What the stores of the three clouds share."""

import json
import os
import re
import tempfile
import threading
import weakref
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import IO, Any, ClassVar

from tfr_ops.errors import StoreError
from tfr_ops.spill import writing_to_tmpdir
from tfr_ops.storage.base import ObjectInfo, Store
from tfr_ops.storage.content_encoding import StoredBytes, Undecodable
from tfr_ops.storage.object_file import ReadRange

MAX_CONNECT_ATTEMPTS = 4
"""The many attempts are for a busy store. A mistyped address should fail in seconds."""
CONNECT_SECONDS = 10
PARTS_AT_ONCE = 4
"""How many parts of a large object are uploaded at a time. Each is in memory."""

READ_BY_SIZE = re.compile(r"\.(parquet|pq|avro|zip)$", re.I)
"""The files whose readers go by their size, and do not undo a compression of the whole file themselves."""
_YAML = re.compile(r"\.ya?ml$", re.I)
_OF_CONTENT = "content of "
"""An ETag with this before it pins an object's content, and not its stored bytes."""
_CONTENTS_KEPT = 4
_SMALLEST_REQUEST = 2**16


class EncodedObject(ObjectInfo):
    """An object that a listing shows with a Content-Encoding."""


class BucketStore(Store):
    """A prefix of a bucket, or of what Azure calls a container.

    In a source, an object with a Content-Encoding is decoded when it is read whole, streamed, or looked at from its
    start. A dataset's are never decoded, since its checksums are of the stored bytes.
    A range that is pinned by a listing's ETag is one of the stored bytes, since those are what the listed size counts.
    The readers of text, TFRecords and tars undo gzip themselves, and the others get their sizes from `as_content`.
    """

    scheme: ClassVar[str]
    lists_encodings: ClassVar[bool] = True

    def __init__(self, bucket: str, prefix: str, *, is_source: bool = False) -> None:
        self.bucket = bucket
        self._is_source = is_source
        folder = prefix.strip("/")
        self.prefix = f"{folder}/" if folder else ""

    def uri(self, key: str = "") -> str:
        return f"{self.scheme}://{self.bucket}/{self.prefix}{key}".rstrip("/")

    def read(self, key: str, start: int = 0, end: int | None = None, *, etag: str | None = None) -> bytes:
        if end is not None and end <= start:
            return b""
        if etag and etag.startswith(_OF_CONTENT):
            return _content_on_disk(self, key, etag.removeprefix(_OF_CONTENT)).read(start, end)
        stored = self._fetch(key, start, end, etag)
        if stored.encoding is None or not self._is_source:
            return stored.data
        if start == 0 and end is None:
            return stored.content()
        if start == 0 and end is not None and (etag is None or _YAML.search(key)):
            return self._head_of_content(key, end, etag)
        if READ_BY_SIZE.search(key) and self._fetch(key, 0, _SMALLEST_REQUEST, etag).is_encoded:
            raise Undecodable(
                f"{stored.uri} has Content-Encoding: {stored.encoding}, and cannot be read in parts. That works only "
                "outside Delta and Iceberg, and on S3 only if all such files have it. Upload it uncompressed."
            )
        return stored.data

    def read_stored(self, key: str, *, etag: str | None = None) -> StoredBytes:
        return self._fetch(key, 0, None, etag and etag.removeprefix(_OF_CONTENT))

    def stream(
        self, key: str, start: int = 0, *, etag: str | None = None, block_size: int = 4 * 2**20
    ) -> Iterator[bytes]:
        if not self._is_source or (etag and etag.startswith(_OF_CONTENT)):
            yield from super().stream(key, start, etag=etag, block_size=block_size)
            return
        parts = self._stored_parts(key, start, etag, block_size)
        first = next(parts)
        blocks = (part.data for part in chain([first], parts) if part.data)
        yield from first.decoded(blocks, block_size) if start == 0 and first.is_encoded else blocks

    def has_encoding(self, info: ObjectInfo) -> bool:
        return isinstance(info, EncodedObject)

    def as_content(self, info: ObjectInfo) -> ObjectInfo:
        if not self.has_encoding(info):
            return info
        return replace(info, size=_content_on_disk(self, info.key, info.etag).size, etag=_OF_CONTENT + info.etag)

    @abstractmethod
    def _fetch(self, key: str, start: int, end: int | None, etag: str | None) -> StoredBytes:
        """A range of the stored bytes, as far as it exists."""

    def _stored_parts(self, key: str, start: int, etag: str | None, size: int) -> Iterator[StoredBytes]:
        while True:
            part = self._fetch(key, start, start + size, etag)
            yield part
            if len(part.data) < size:
                return
            start += size

    def _head_of_content(self, key: str, size: int, etag: str | None) -> bytes:
        blocks = self.stream(key, etag=etag, block_size=max(size, _SMALLEST_REQUEST))
        return next(blocks, b"")[:size]

    def create(self, key: str, data: bytes | memoryview) -> bool:
        return self._create(key, len(data), lambda start, end: bytes(data[start:end]))

    @contextmanager
    def spool(self, *, durable: bool = True) -> Iterator[IO[bytes]]:
        with writing_to_tmpdir(), tempfile.TemporaryFile() as file:
            yield file

    def create_from(self, key: str, spool: IO[bytes]) -> bool:
        size = spool.seek(0, os.SEEK_END)
        spool.flush()
        return self._create(key, size, lambda start, end: os.pread(spool.fileno(), end - start, start))

    @abstractmethod
    def _create(self, key: str, size: int, read: ReadRange) -> bool: ...

    def _name(self, key: str) -> str:
        return self.prefix + self._checked(key)

    def _checked(self, key: str) -> str:
        """Others wrote a source's keys. Under the prefix h/, the legal h//a.csv is /a.csv, and is inside it."""
        super()._checked(key.lstrip("/") if self._is_source else key)
        return key

    def _throttled(self, key: str, message: str) -> StoreError:
        return StoreError(
            f"{self.uri(key)}: requests are still throttled after every retry: {message}. "
            "Run again with fewer workers or tasks at a time."
        )

    def _versioned_note(self, lifecycle_rule: dict[str, Any]) -> str:
        return (
            f'The bucket "{self.bucket}" is versioned, so it keeps what is deleted. The space is freed only by a '
            f"lifecycle rule. Unless the bucket has one, add this to its rules: {json.dumps(lifecycle_rule)}"
        )


class _ContentOnDisk:
    """An object's content in a nameless temporary file, since no range of it can be fetched alone."""

    def __init__(self, store: Store, key: str, etag: str) -> None:
        with writing_to_tmpdir():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._file.writelines(store.stream(key, etag=etag))
            self._file.flush()
        self.size = self._file.tell()

    def read(self, start: int, end: int | None) -> bytes:
        stop = self.size if end is None else min(end, self.size)
        return os.pread(self._file.fileno(), max(0, stop - start), start)


_content_on_disk = lru_cache(_CONTENTS_KEPT)(_ContentOnDisk)
_clients: dict[Hashable, Any] = {}
_CLIENTS_LOCK = threading.RLock()
os.register_at_fork(
    before=_CLIENTS_LOCK.acquire, after_in_parent=_CLIENTS_LOCK.release, after_in_child=_CLIENTS_LOCK.release
)


def shared_client(make: Callable[[Any], Any], access: Hashable, variables: tuple[str, ...]) -> Any:
    """The client that `make(access)` gives. Clients are slow to make, so they are reused.

    A new one is made after a fork, and after a change of an environment variable that starts with one of `variables`.
    """
    environment = tuple((name, os.environ[name]) for name in os.environ if name.startswith(variables))
    key = (make, access, os.getpid(), environment)
    with _CLIENTS_LOCK:
        if key not in _clients:
            _clients[key] = make(access)
        return _clients[key]
