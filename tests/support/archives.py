"""Datasets that earlier releases stored."""

import tarfile
from pathlib import Path

from tfr_ops.storage import fetch_ahead, open_store


def unpack_into(root, fixture):
    with tarfile.open(Path(__file__).parents[1] / "fixtures" / fixture) as archive:
        objects = [(member.name, archive.extractfile(member).read()) for member in archive]
    store = open_store(root)
    list(fetch_ahead(lambda item: store.write(*item), objects, ahead=4))
