"""Temporary folders that may hold records or keys: private to their user, and swept if their process is killed."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tfr_ops.spill import writing_to_tmpdir

_PREFIX = "tfr-ops-work-"
_LOCK = ".lock"
"""The process that made a folder holds a lock on this file in it for as long as it lives."""
_UNLOCKED_SECONDS = 24 * 3600
"""A folder without that file may be about to get it, so it is left for this long."""


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty folder in TMPDIR, which is removed at the end."""
    with writing_to_tmpdir():
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
    owner = os.getpid()
    try:
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            os.rename(lock.name, folder / _LOCK)  # Only now, or a sweep could take the lock first.
            (folder / "files").mkdir()
            yield folder / "files"
    finally:
        if os.getpid() == owner:  # Not when a forked process ends.
            shutil.rmtree(folder, ignore_errors=True)


def sweep() -> None:
    """Remove the folders that this user's killed processes have left."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if folder.lstat().st_uid == os.getuid() and _is_abandoned(folder):
                shutil.rmtree(folder)


def _is_abandoned(folder: Path) -> bool:
    try:
        with open(folder / _LOCK, "r+b") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except FileNotFoundError:
        return time.time() - folder.lstat().st_mtime > _UNLOCKED_SECONDS
    return True
