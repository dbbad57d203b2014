"""What the stores of the three clouds share."""

import json
import os
import tempfile
import threading
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import IO, Any, ClassVar

from tfr_ops.spill import writing_to_tmpdir
from tfr_ops.storage.base import Store

MAX_CONNECT_ATTEMPTS = 4
"""The many attempts are for a busy store. A mistyped address should fail in seconds."""
CONNECT_SECONDS = 10
PARTS_AT_ONCE = 4
"""How many parts of a large object are uploaded at a time. Each is in memory."""

ReadRange = Callable[[int, int], bytes]
"""Gives a part of the object that is being written, from its start and its length."""


class BucketStore(Store):
    """A prefix of a bucket, or of what Azure calls a container."""

    scheme: ClassVar[str]

    def __init__(self, bucket: str, prefix: str, *, is_source: bool = False) -> None:
        self.bucket = bucket
        self._is_source = is_source
        folder = prefix.strip("/")
        self.prefix = f"{folder}/" if folder else ""

    def uri(self, key: str = "") -> str:
        return f"{self.scheme}://{self.bucket}/{self.prefix}{key}".rstrip("/")

    def create(self, key: str, data: bytes | memoryview) -> bool:
        return self._create(key, len(data), lambda start, size: bytes(data[start : start + size]))

    @contextmanager
    def spool(self, *, durable: bool = True) -> Iterator[IO[bytes]]:
        with writing_to_tmpdir(), tempfile.TemporaryFile() as file:
            yield file

    def create_from(self, key: str, spool: IO[bytes]) -> bool:
        size = spool.seek(0, os.SEEK_END)
        spool.flush()
        return self._create(key, size, lambda start, length: os.pread(spool.fileno(), length, start))

    @abstractmethod
    def _create(self, key: str, size: int, read: ReadRange) -> bool: ...

    def _name(self, key: str) -> str:
        return self.prefix + self._checked(key)

    def _checked(self, key: str) -> str:
        """Others wrote a source's keys. Under the prefix h/, the legal h//a.csv is /a.csv, and is inside it."""
        super()._checked(key.lstrip("/") if self._is_source else key)
        return key

    def _versioned_note(self, lifecycle_rule: dict[str, Any]) -> str:
        return (
            f'The bucket "{self.bucket}" is versioned, so it keeps what is deleted. The space is freed only by a '
            f"lifecycle rule. Unless the bucket has one, add this to its rules: {json.dumps(lifecycle_rule)}"
        )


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
