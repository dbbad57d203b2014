"""Opens the shards of a loop, or their blocks, ahead of it."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from tfr_ops.loaders.block_fetcher import BlockFetcher, is_read_in_place
from tfr_ops.loaders.blocks import BLOCK_BYTES, expected_size
from tfr_ops.loaders.cache import Cache
from tfr_ops.loaders.epoch import ShardSlice
from tfr_ops.loaders.pieces import MIXED
from tfr_ops.loaders.shard_file import ShardFile
from tfr_ops.storage import Store

_FETCH_THREADS = 8
_FETCHED_AHEAD_BYTES = 2**30
_MAPPED_AHEAD_BYTES = MIXED * BLOCK_BYTES

_BlockKey = tuple[int, range]


class OpenShards:
    """Keeps open the blocks that are being read, and prefetches the next few."""

    def __init__(self, store: Store, cache: Cache, slices: Sequence[ShardSlice]) -> None:
        self._store, self._cache, self._slices = store, cache, slices
        self._cached = not all(is_read_in_place(store, part.shard) for part in slices)
        largest = max((expected_size(part.shard, part.block) for part in slices), default=1)
        room = min(_FETCHED_AHEAD_BYTES, cache.size // 4) if self._cached else _MAPPED_AHEAD_BYTES
        self._ahead = max(1, min(MIXED, room // largest))
        self._pool, self._stop = ThreadPoolExecutor(_FETCH_THREADS, "tfr-ops-fetch"), threading.Event()
        self._last_use = {part.stored_number: at for at, part in enumerate(slices)}
        self._fetchers: dict[int, BlockFetcher] = {}
        self._latest_opened: dict[int, threading.Event] = {}
        """For each compressed shard, what is set once the block that was last asked for is open."""
        self._files: dict[_BlockKey, Future[ShardFile]] = {}

    def advance(self, needed: range) -> dict[int, Future[ShardFile]]:
        """Return the file of each of these slices, and let go of those before them."""
        files = {}
        for part in self._slices[needed.start : needed.stop + self._ahead]:
            if (key := _key(part)) not in files:
                files[key] = self._files.get(key) or self._submit(part)
        self._files = files
        for shard in [shard for shard in self._fetchers if self._last_use[shard] < needed.start]:
            del self._fetchers[shard]
            self._latest_opened.pop(shard, None)
        return {at: files[_key(self._slices[at])] for at in needed}

    def close(self) -> None:
        self._stop.set()
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._files.clear()
        self._fetchers.clear()
        if self._cached:
            self._cache.trim()

    def _submit(self, part: ShardSlice) -> Future[ShardFile]:
        shard = part.stored_number
        if shard not in self._fetchers:
            self._fetchers[shard] = BlockFetcher(self._store, part.shard, self._cache, self._stop)
        if part.shard.compression == "none":
            return self._pool.submit(ShardFile, self._fetchers[shard], part.block)
        previous, opened = self._latest_opened.get(shard), threading.Event()
        self._latest_opened[shard] = opened
        return self._pool.submit(_open_in_turn, self._fetchers[shard], part.block, previous, opened)


def _key(part: ShardSlice) -> _BlockKey:
    return part.stored_number, part.block


def _open_in_turn(
    fetcher: BlockFetcher, block: range, previous: threading.Event | None, opened: threading.Event
) -> ShardFile:
    """The pool starts its tasks in order, so the previous one is running or done."""
    try:
        if previous:
            previous.wait()
        return ShardFile(fetcher, block)
    finally:
        opened.set()
