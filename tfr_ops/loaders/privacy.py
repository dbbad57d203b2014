"""Keeps the cache's copies of the records from the other users of a machine."""

import os
import stat
from pathlib import Path
from typing import IO

_FOLDER_MODE = 0o700
_FILE_MODE = 0o600
_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def make_private_folder(folder: Path) -> None:
    """Create the folder if it is missing. One that exists keeps its mode."""
    folder.mkdir(_FOLDER_MODE, parents=True, exist_ok=True)


def open_private(path: Path, buffering: int = -1) -> IO[bytes]:
    """Open a file for reading and writing, and create it if it is missing."""
    return open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, _FILE_MODE), "r+b", buffering)


def is_private(path: Path) -> bool:
    return not path.stat().st_mode & _OTHERS


def make_private(path: Path) -> None:
    if not is_private(path):
        path.chmod(_FOLDER_MODE if path.is_dir() else _FILE_MODE)
