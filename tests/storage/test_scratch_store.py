"""The store for the work files of one process."""

import pytest

from tfr_ops.storage import NotFound, scratch
from tfr_ops.storage.scratch import ScratchStore


@pytest.mark.parametrize(("max_held", "files"), [(100, 0), (8, 1), (0, 2)])
def test_only_a_write_replaces_and_no_file_outlasts_its_key(tmp_path, monkeypatch, max_held, files):
    monkeypatch.setattr(scratch, "_MAX_HELD", max_held)
    store = ScratchStore(tmp_path)

    assert store.create("a/b", b"first") and not store.create("a/b", b"second")
    assert store.read("a/b", 1, 3) == b"ir"
    store.write("a/b", b"replaced")
    assert store.create_from_blocks("c", [b"x", b"y"])
    assert [(info.key, info.size) for info in store.list("a/")] == [("a/b", 8)]
    with store.spool() as abandoned:
        abandoned.write(b"z")
    assert store.read("c") == b"xy" and len(list(tmp_path.iterdir())) == files
    store.delete(["a/b", "c", "unknown"])

    assert store.stat("c") is None and not list(tmp_path.iterdir())
    with pytest.raises(NotFound, match="a/b does not exist"):
        store.read("a/b")
