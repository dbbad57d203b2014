"""A store for the work files of one process."""

import io
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import count
from pathlib import Path
from typing import IO, NamedTuple

from tfr_ops.spill import writing_to_tmpdir
from tfr_ops.storage.base import ObjectInfo, Store

_MAX_HELD = 64 * 2**20


class _Object(NamedTuple):
    info: ObjectInfo
    content: bytes | Path


class ScratchStore(Store):
    """Its objects are in memory, and those beyond 64 MiB in an empty folder of its own. None outlives the process."""

    is_local = True

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._objects: dict[str, _Object] = {}
        self._numbers = count()
        self._held = 0

    def uri(self, key: str = "") -> str:
        return str(self._folder / key)

    def read(self, key: str, start: int = 0, end: int | None = None, *, etag: str | None = None) -> bytes:
        if key not in self._objects:
            raise self._not_found(key)
        info, content = self._objects[key]
        if etag not in (None, info.etag):
            raise self._changed(key)
        if isinstance(content, bytes):
            return content[start:end]
        with content.open("rb") as file:
            file.seek(start)
            return file.read(-1 if end is None else max(0, end - start))

    def write(self, key: str, data: bytes) -> None:
        self.delete([key])
        self.create(key, data)

    def create(self, key: str, data: bytes | memoryview) -> bool:
        if self._checked(key) in self._objects:
            return False
        content = bytes(data)
        info = ObjectInfo(key, len(content), etag=str(next(self._numbers)))
        if self._held + info.size <= _MAX_HELD:
            self._held += info.size
            self._objects[key] = _Object(info, content)
        else:
            path = self._folder / info.etag
            with writing_to_tmpdir():
                path.write_bytes(content)
            self._objects[key] = _Object(info, path)
        return True

    def spool(self, *, durable: bool = True) -> AbstractContextManager[IO[bytes]]:
        return io.BytesIO()  # What a unit writes, it has had in memory.

    def create_from(self, key: str, spool: IO[bytes]) -> bool:
        assert isinstance(spool, io.BytesIO)
        return self.create(key, spool.getvalue())

    def stat(self, key: str) -> ObjectInfo | None:
        return self._objects[key].info if key in self._objects else None

    def list(self, prefix: str = "") -> Iterator[ObjectInfo]:
        return (info for info, _ in self._objects.copy().values() if info.key.startswith(prefix))

    def delete(self, keys: Iterable[str]) -> None:
        for key in self._objects.keys() & set(keys):
            info, content = self._objects.pop(key)
            if isinstance(content, bytes):
                self._held -= info.size
            else:
                content.unlink()
