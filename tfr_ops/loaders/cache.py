"""A private, size-limited folder of verified, uncompressed shards and blocks, which one user's processes share.

A file is named after its shard's hash, and gets that name only when it is complete. It ends with a seal, the hash of
that name, since the records' own checksums would not show that it was swapped for a copy of another shard.

A file's writer holds an exclusive lock on it and each reader a shared one, so eviction can detect which files are in
use. TensorFlow opens files by their paths, so those in `staged/` are held by a lease: one locked file that lists their
names. Locks are released when their process exits.
"""

import fcntl
import hashlib
import os
import threading
import uuid
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Annotated

import pyarrow as pa
from pydantic import ByteSize, Field

from tfr_ops.catalog import Shard
from tfr_ops.document import sha256
from tfr_ops.errors import StoreError
from tfr_ops.loaders.options import CallArguments
from tfr_ops.loaders.privacy import is_private, make_private, make_private_folder, open_private
from tfr_ops.records.arrays import joined

_SUFFIXES = (".shard", ".shard-part", ".offsets", ".offsets-part")
_STAGED_SUFFIXES = (".tfrecord", ".tfrecord-part")
_DEFAULT_SIZE = "20GiB"
_SEAL_BYTES = hashlib.sha256().digest_size
_FULL_AFTER_EVICTION = 0.9
"""An eviction frees more than it must, so that the next fetches need none."""
_POLL_SECONDS = 0.02
_this_thread = threading.local()


class CacheSettings(CallArguments):
    cache_dir: Path
    cache_size: Annotated[ByteSize, Field(gt=0)]


class Cache:
    def __init__(self, folder: str | os.PathLike[str] | None = None, size: int | str | None = None) -> None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "tfr-ops"
        folder = folder or os.environ.get("TFR_OPS_CACHE_DIR") or home
        if size is None:
            size = os.environ.get("TFR_OPS_CACHE_SIZE") or _DEFAULT_SIZE
        settings = CacheSettings.of_call(cache_dir=folder, cache_size=size)
        self.folder = Path(os.path.expanduser(settings.cache_dir)).absolute()
        self.size = int(settings.cache_size)
        self._staged = self.folder / "staged"
        self._usage = self.folder / "usage.lock"
        self._is_default = self.folder == Path(os.path.expanduser(home)).absolute()
        with suppress(OSError):  # The folder may be missing or read-only, and this job may not need it.
            self._close_to_others()

    def path(self, shard: Shard, rows: range | None = None) -> Path:
        """Return the path of the copy of a shard, or of one of its blocks."""
        name = sha256(shard.sha256.encode())[:32]  # Hashed again, so that no manifest can choose a path.
        if rows and len(rows) < shard.records:
            name += f"-{rows.start}-{rows.stop}"
        return self.folder / f"{name}.shard"

    def staged_path(self, shard: Shard, rows: range) -> Path:
        return self._staged / self.path(shard, rows).with_suffix(".tfrecord").name

    def open_or_fill(
        self, path: Path, size: int, contents: Generator[pa.Array, None, None], stop: threading.Event
    ) -> IO[bytes]:
        """Open a file, which is not evicted while it is open. If it is missing, write `contents` of about `size`."""
        with self._errors(), closing(contents):
            make_private_folder(self.folder)
            while True:
                file = open_complete(path) or self._fill(path, size, contents, stop)
                if file:
                    return file
                if stop.wait(_POLL_SECONDS):  # Another process is fetching it.
                    raise CancelledError

    def lease(self, paths: Iterable[Path]) -> IO[bytes]:
        """Keep these staged files from eviction, whether they exist yet or not, until the result is closed."""
        with self._errors():
            make_private_folder(self.folder)
            make_private_folder(self._staged)
            with self._lock_usage():
                self._leased_names()  # It removes the leases that have ended.
                lease = open_private(self.folder / f"{uuid.uuid4().hex}.lease")
                fcntl.flock(lease, fcntl.LOCK_EX)
                lease.write("\n".join(path.name for path in paths).encode())
                lease.flush()
                return lease

    def _close_to_others(self) -> None:
        """Make the cache private. A folder that the user named may have other uses, so it keeps its own mode."""
        if self._is_default:
            make_private(self.folder)
        if self._staged.exists():
            make_private(self._staged)
        if not is_private(self._usage):  # It changes last, so that the folder is listed only once.
            for entry in self._entries():
                with suppress(FileNotFoundError):
                    make_private(Path(entry.path))
            make_private(self._usage)

    def _fill(self, path: Path, size: int, contents: Iterable[pa.Array], stop: threading.Event) -> IO[bytes] | None:
        """Write the file and return it, open. Return None if another process is writing it, or has written it."""
        part = path.with_name(f"{path.name}-part")
        with ExitStack() as unless_fetched:
            file = unless_fetched.enter_context(open_private(part))
            if not _try_lock(file) or not _is_at(file, part):
                return None
            unless_fetched.callback(part.unlink, missing_ok=True)
            if path.exists():
                return None
            self._grow(file, size + _SEAL_BYTES)
            for frames in contents:
                if stop.is_set():
                    raise CancelledError
                data = joined(frames)
                self._grow(file, file.tell() + len(data) + _SEAL_BYTES)
                file.write(data.data)
            file.write(_seal(path))
            file.truncate()
            file.flush()
            with self._lock_usage():  # An eviction that had listed the old name would not count the file.
                fcntl.flock(file, fcntl.LOCK_SH)
                part.rename(path)
            unless_fetched.pop_all()
            return file

    def _grow(self, file: IO[bytes], size: int) -> None:
        """Reserve space and extend the file immediately, so that other writers count its full size."""
        extra = size - os.fstat(file.fileno()).st_size
        if extra > 0:
            with self._reserve(extra):
                file.truncate(size)

    def trim(self) -> None:
        """Evict the files that exceeded the size limit while they were in use."""
        if getattr(_this_thread, "holds_lock", False):
            return  # The garbage collector is closing an iterator while this thread holds the lock. Avoid a deadlock.
        with suppress(OSError), self._reserve(0):
            pass

    @contextmanager
    def _reserve(self, extra: int) -> Iterator[None]:
        """Reserve `extra` bytes, evicting files if necessary.

        A running total saves most fetches from listing the folder. It can only be too high, and each eviction corrects
        it.
        """
        with self._lock_usage() as usage:
            total = usage.read().strip()
            used = int(total) if total.isdigit() else None
            if used is None or used + extra > self.size:
                used = self._evict(down_to=int(_FULL_AFTER_EVICTION * self.size) - extra)
            os.pwrite(usage.fileno(), b"%20d" % (used + extra), 0)
            yield

    @contextmanager
    def _lock_usage(self) -> Iterator[IO[bytes]]:
        """Lock and yield the file with the running total. Only its holder may grow, rename or evict a shard's file."""
        with open_private(self._usage, buffering=0) as usage:
            _this_thread.holds_lock = True
            try:
                fcntl.flock(usage, fcntl.LOCK_EX)
                yield usage
            finally:
                fcntl.flock(usage, fcntl.LOCK_UN)  # Closing is not enough if a fork has copied the descriptor.
                _this_thread.holds_lock = False

    def _evict(self, down_to: int) -> int:
        """Remove the least recently used files that are not in use, and return the size of the rest."""
        files = []
        for entry in self._entries():
            with suppress(FileNotFoundError):
                status = entry.stat()
                files.append((status.st_mtime_ns, status.st_size, Path(entry.path)))
        used = sum(size for _, size, _ in files)
        leased = self._leased_names()
        for _, size, path in sorted(files):
            if used <= down_to:
                break
            if path.name in leased:
                continue
            with suppress(FileNotFoundError, PermissionError), open(path, "r+b") as file:
                if _try_lock(file) and _is_at(file, path):
                    path.unlink()
                    used -= size
        return used

    def _entries(self) -> list[os.DirEntry[str]]:
        entries = [entry for entry in os.scandir(self.folder) if entry.name.endswith(_SUFFIXES)]
        with suppress(FileNotFoundError):
            entries += [entry for entry in os.scandir(self._staged) if entry.name.endswith(_STAGED_SUFFIXES)]
        return entries

    def _leased_names(self) -> set[str]:
        """Return the names of the staged files that are in use, and remove the leases that have ended."""
        names = set()
        for name in os.listdir(self.folder):
            if name.endswith(".lease"):
                with suppress(FileNotFoundError), open(self.folder / name, "r+b") as lease:
                    if _try_lock(lease):
                        os.unlink(lease.name)
                    else:
                        names.update(lease.read().decode().split())
        return names

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"Cannot use the cache in {self.folder}: {error.strerror}. "
                "Give open_dataset a cache_dir of this user's own, and a cache_size that fits the disk."
            ) from None


def discard(path: Path, damaged: os.stat_result) -> None:
    """Remove a damaged file, unless another process has already put a new one in its place."""
    with suppress(FileNotFoundError):
        if os.path.samestat(damaged, path.stat()):
            path.unlink()


def open_complete(path: Path) -> IO[bytes] | None:
    """Open a file of the cache. Return None if it is missing, or if it lacks its seal, in which case it is removed."""
    try:
        file = open(path, "rb")  # noqa: SIM115
    except FileNotFoundError:
        return None
    if os.pread(file.fileno(), _SEAL_BYTES, contents_size(file)) != _seal(path):
        with file:
            discard(path, os.fstat(file.fileno()))
        return None
    with suppress(BlockingIOError):  # It is being evicted, and stays readable for as long as it is open.
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    with suppress(PermissionError):
        os.utime(file.fileno())
    return file


def contents_size(file: IO[bytes]) -> int:
    """Return the number of bytes that come before the seal in a file of the cache."""
    return max(os.fstat(file.fileno()).st_size - _SEAL_BYTES, 0)


def _seal(path: Path) -> bytes:
    return hashlib.sha256(path.name.encode()).digest()


def _try_lock(file: IO[bytes]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _is_at(file: IO[bytes], path: Path) -> bool:
    """Return whether the open file is still at `path`. It may have been renamed or removed before it was locked."""
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False
