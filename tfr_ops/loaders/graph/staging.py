"""Gives TensorFlow local, uncompressed files to read, since it has no working file system for S3."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, NamedTuple

from tfr_ops.errors import DataError, UsageError
from tfr_ops.loaders.block_fetcher import BlockFetcher, is_read_in_place
from tfr_ops.loaders.cache import Cache, contents_size, discard, open_complete
from tfr_ops.loaders.damage import raise_damaged
from tfr_ops.loaders.epoch import ShardSlice
from tfr_ops.loaders.selection import RecordSelection
from tfr_ops.records.framing import read_frames
from tfr_ops.storage import fetch_ahead

_FETCH_THREADS = 8
_CHECK_BYTES = 8 * 2**20


class BlockStart(NamedTuple):
    path: str
    offset: int


class Staging:
    """The files of one tf.data.Dataset. They are named by content, so a checkpoint's paths hold in a later process."""

    def __init__(self) -> None:
        self._held = ExitStack()
        self._sizes: dict[Path, int] = {}

    def stage(self, selection: RecordSelection, slices: Sequence[ShardSlice]) -> list[BlockStart]:
        """Return where each slice's block starts, after fetching those that are missing or damaged."""
        store = selection.store
        cache = selection.cache
        blocks: dict[int, set[range]] = {}
        stored_sizes = {}
        for part in slices:
            blocks.setdefault(part.stored_number, set()).add(part.block)
            if not is_read_in_place(store, part.shard):
                size = part.shard.size * len(part.block) // part.shard.records
                stored_sizes[cache.staged_path(part.shard, part.block)] = size
        if stored_sizes:
            self._sizes = stored_sizes | self._sizes
            self._require_room(cache)
            self._held.callback(cache.trim)
            self._held.enter_context(cache.lease(stored_sizes))

        def stage_shard(number: int) -> dict[range, BlockStart]:
            fetcher = BlockFetcher(store, selection.shards[number], cache)
            in_order = sorted(blocks[number], key=lambda block: block.start)
            if is_read_in_place(store, fetcher.shard):
                return _starts_in_place(fetcher, in_order)
            return {block: self._copy(fetcher, cache, block) for block in in_order}

        starts = dict(zip(blocks, fetch_ahead(stage_shard, blocks, _FETCH_THREADS), strict=True))
        return [starts[part.stored_number][part.block] for part in slices]

    def release(self) -> None:
        """Let the cache evict the files."""
        self._held.close()

    def _copy(self, fetcher: BlockFetcher, cache: Cache, block: range) -> BlockStart:
        path = cache.staged_path(fetcher.shard, block)
        if existing := open_complete(path):
            with existing:
                if not _holds(existing, len(block)):
                    discard(path, os.fstat(existing.fileno()))
        with fetcher.copy_to(path, block) as file:
            self._sizes[path] = os.fstat(file.fileno()).st_size
        if fetcher.shard.compression != "none":  # Only now is its size known.
            self._require_room(cache)
        return BlockStart(str(path), 0)

    def _require_room(self, cache: Cache) -> None:
        needed = sum(self._sizes.values())
        if needed > cache.size:
            raise UsageError(
                f"graph=True needs all of this rank's records on disk: at least {needed:,} bytes, and cache_size is "
                f"{cache.size:,}. Give open_dataset a larger cache_size, or leave out graph=True to stream them."
            )


def _starts_in_place(fetcher: BlockFetcher, blocks: Sequence[range]) -> dict[range, BlockStart]:
    shard = fetcher.shard
    stored = fetcher.store.stat(shard.path)
    if stored is None or stored.size != shard.size:
        raise_damaged(fetcher.store, shard)
    path = fetcher.store.uri(shard.path)
    return {block: BlockStart(path, fetcher.byte_span(block).start if block.start else 0) for block in blocks}


def _holds(file: IO[bytes], records: int) -> bool:
    """Return whether the file has that many records, and all match their checksums."""
    size = contents_size(file)
    blocks = (file.read(min(_CHECK_BYTES, size - start)) for start in range(0, size, _CHECK_BYTES))
    try:
        return sum(len(frames) for frames in read_frames(blocks, file.name)) == records
    except DataError:
        return False
