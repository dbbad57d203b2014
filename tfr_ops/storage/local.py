"""A folder as a store."""

import errno
import io
import os
import posixpath
import stat
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from tfr_ops.errors import StoreError, UsageError
from tfr_ops.spill import Spilled
from tfr_ops.storage.base import NotFound, ObjectInfo, Store, Upload

SPOOL = ".spool"
"""Files are written here and then linked into place, so that no key ever shows half an object."""
_LARGE_WRITE = 2**19
_NO_SUCH_FILE = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR)
_WRONG_PATH = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG)
"""The failures that no retry will mend."""


class _DurableFile(io.BufferedRandom):
    """A file that is synced to the disk before it gets its key."""

    def write(self, data: Any) -> int:
        size = super().write(data)
        if size >= _LARGE_WRITE:
            _start_writing(self, self.tell() - size, size)
        return size


def _start_writing(file: IO[bytes], start: int, size: int) -> None:
    """On fresh pages, this advice only starts writing them to the disk, so that a sync has little to wait for."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(file.fileno(), start, size, os.POSIX_FADV_DONTNEED)


class LocalStore(Store):
    is_local = True

    def __init__(self, root: Path) -> None:
        self.root = root

    def uri(self, key: str = "") -> str:
        return str(self.root / key)

    def read(self, key: str, start: int = 0, end: int | None = None, *, etag: str | None = None) -> bytes:
        with self._errors(key), open(self._path(key), "rb") as file:
            size = os.fstat(file.fileno()).st_size
            stop = size if end is None else min(size, end)
            file.seek(start)
            data = file.read(max(0, stop - start))
            if etag is not None and _info(key, os.fstat(file.fileno())).etag != etag:
                raise self._changed(key)
            return data

    def write(self, key: str, data: bytes) -> None:
        with self.spool() as file:
            file.write(data)
            self._move_into_place({key: file}, replace=True)

    def create(self, key: str, data: bytes | memoryview) -> bool:
        if os.path.isfile(self._path(key)):  # To find that out by linking would cost a sync.
            return False
        with self.spool() as file:
            file.write(data)
            return self.create_from(key, file)

    def create_all(self, objects: Mapping[str, bytes]) -> None:
        """All are on their way to the disk before the first is synced, so one commit of its journal serves for all."""
        with ExitStack() as stack:
            files = {key: stack.enter_context(self.spool()) for key in objects}
            for key, file in files.items():
                file.write(objects[key])
                file.flush()
                _start_writing(file, 0, len(objects[key]))
            self._move_into_place(files, replace=False)

    @contextmanager
    def spool(self, *, durable: bool = True) -> Iterator[IO[bytes]]:
        path = self._path(f"{SPOOL}/{uuid.uuid4().hex}")
        file_class = _DurableFile if durable else io.BufferedRandom
        with self._errors("", writing=True):
            try:
                with file_class(_new_file(path)) as file:
                    yield file
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(path)

    def tidy(self) -> None:
        with suppress(OSError):  # It stays while another process has a file in it.
            (self.root / SPOOL).rmdir()

    def create_from(self, key: str, spool: IO[bytes]) -> bool:
        return self._move_into_place({key: spool}, replace=False)

    def _move_into_place(self, files: Mapping[str, IO[bytes]], *, replace: bool) -> bool:
        """Give each file its key, and return whether all got theirs."""
        for key, file in files.items():
            with self._errors(key, writing=True):
                file.flush()
                if isinstance(file, _DurableFile):
                    os.fsync(file.fileno())
        placed = [key for key, file in files.items() if self._link(key, file.name, replace=replace)]
        self._sync_folders_of(placed)
        return len(placed) == len(files)

    def _sync_folders_of(self, keys: Iterable[str]) -> None:
        for folder in set(map(posixpath.dirname, keys)):
            # A concurrent `delete` may have removed the files and their folder.
            with self._errors(folder, writing=True), suppress(FileNotFoundError):
                _sync_folder(self._path(folder))

    def _link(self, key: str, spooled: str, *, replace: bool) -> bool:
        path = self._path(key)
        with self._errors(key, writing=True):
            while True:
                try:
                    _make_folder(os.path.dirname(path))
                    if replace:
                        os.replace(spooled, path)
                    else:
                        os.link(spooled, path)
                    return True
                except FileExistsError as error:
                    if error.filename2:  # The link failed, and not the making of a folder.
                        return False
                    if os.path.lexists(error.filename) and not os.path.isdir(error.filename):
                        raise
                except FileNotFoundError:
                    # A concurrent `delete` may have removed the folder, which was empty.
                    if not os.path.exists(spooled):
                        raise

    def stat(self, key: str) -> ObjectInfo | None:
        with suppress(NotFound), self._errors(key):
            status = os.stat(self._path(key))
            return _info(key, status) if stat.S_ISREG(status.st_mode) else None
        return None

    def list(self, prefix: str = "") -> Iterator[ObjectInfo]:
        folder, slash, _ = self._checked(prefix).rpartition("/")
        return self._walk(folder + slash, prefix, frozenset())

    def _walk(self, folder: str, prefix: str, ancestors: frozenset[int]) -> Iterator[ObjectInfo]:
        try:
            with self._errors(folder):
                inode = (self.root / folder).stat().st_ino
                with os.scandir(self.root / folder) as scan:
                    keys = ((folder + entry.name, entry) for entry in scan)
                    entries = Spilled((key, entry.is_dir()) for key, entry in keys if key.startswith(prefix))
        except NotFound:
            return
        if inode in ancestors:  # A link to a folder above itself.
            return
        for key, is_folder in entries:
            if is_folder:
                yield from self._walk(f"{key}/", prefix, ancestors | {inode})
            elif info := self.stat(key):
                yield info

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            path = self._path(key)
            with suppress(NotFound), self._errors(key):
                os.unlink(path)
            with suppress(OSError):
                for folder in Path(key).parents[:-1]:
                    if folder.name != SPOOL:
                        (self.root / folder).rmdir()

    def unfinished_uploads(self) -> Iterator[Upload]:
        return (Upload(info.key, "", info.modified) for info in self.list(f"{SPOOL}/"))

    def abort(self, upload: Upload) -> None:
        self.delete([upload.key])

    def _path(self, key: str) -> str:
        return f"{self.root}/{self._checked(key)}"  # To parse it as a Path takes longer than to read a small file.

    @contextmanager
    def _errors(self, key: str, *, writing: bool = False) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in _NO_SUCH_FILE and not writing:
                raise self._not_found(key) from None
            action = f"Cannot {'write to' if writing else 'read'} {self.uri(key)}: {error.strerror}."
            if error.errno in _WRONG_PATH:
                raise UsageError(f"{action} Check the path and its permissions.") from None
            raise StoreError(f"{action} Run again once that is fixed; finished work is kept.") from None


def _info(key: str, status: os.stat_result) -> ObjectInfo:
    return ObjectInfo(key, status.st_size, f"{status.st_size:x}-{status.st_mtime_ns:x}", status.st_mtime)


def _new_file(path: str) -> io.FileIO:
    with suppress(FileNotFoundError):  # A concurrent `tidy` may remove the folder, which is empty.
        _make_folder(os.path.dirname(path))
        return io.FileIO(path, "w+")
    _make_folder(os.path.dirname(path))
    return io.FileIO(path, "w+")


def _make_folder(path: str) -> None:
    if not os.path.isdir(path):
        folder = Path(path)
        _make_folder(str(folder.parent))
        folder.mkdir(exist_ok=True)
        _sync_folder(str(folder.parent))


def _sync_folder(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
