"""Random access to a split's records, through the shards' indexes."""

import operator
import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, SupportsIndex

import numpy as np

from tfr_ops.catalog.tracing import ORIGIN
from tfr_ops.loaders.batches import BatchDecoder
from tfr_ops.loaders.block_fetcher import BlockFetcher, is_read_in_place
from tfr_ops.loaders.damage import raise_damaged, shard_errors
from tfr_ops.loaders.selection import RecordSelection
from tfr_ops.loaders.shard_file import ShardFile, first_damaged, read_offsets, take_in_turn
from tfr_ops.loaders.traced_shards import describe_record
from tfr_ops.records.arrays import Spans, offsets_of
from tfr_ops.records.framing import payloads, scan
from tfr_ops.storage import fetch_ahead

_OPEN_FILES = 256
_OPEN_CACHED_FILES = 32
"""A mapped file takes a descriptor, and one in the cache cannot be evicted."""
_KEPT_INDEXES = 1024
_MAX_GAP = 64 * 2**10
"""Records at most this far apart are fetched in one request."""


class RecordSource:
    """A sequence of records in the stored order. It is safe to share between threads, and can be forked and pickled."""

    def __init__(self, split: str, selection: RecordSelection, decoder: BatchDecoder, *, cache: bool) -> None:
        self._split = split
        self._selection = selection
        self._decoder = decoder
        self._cache = cache
        self._starts = offsets_of(selection.counts).tolist()
        self._reader: _ShardReader | None = None

    def __repr__(self) -> str:
        """Grain compares this when it restores a checkpoint, so it identifies the records and nothing else."""
        selection = self._selection
        return f"RecordSource(version={selection.version}, split={self._split!r}, records={selection.digest()!r})"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_reader": None}

    def __len__(self) -> int:
        return self._selection.records

    def __getitem__(self, index: SupportsIndex) -> Any:
        return self.__getitems__([index])[0]

    def __getitems__(self, indexes: Iterable[SupportsIndex]) -> list[Any]:
        """Read several records at once. PyTorch's DataLoader calls this for each batch."""
        positions = list(map(self._position, indexes))
        if not positions:
            return []
        if self._reader is None or self._reader.process != os.getpid():
            self._reader = _ShardReader(self._selection, self._cache)
        # Sorted, each shard's records are together and in the order of its file.
        order = sorted(range(len(positions)), key=positions.__getitem__)
        rows = self._reader.rows(self._numbers_by_shard(positions[place] for place in order))

        def describe_row(number: int) -> str:
            places = [(shard, row) for shard, in_shard in rows.items() for row in in_shard.tolist()]
            shard, row = places[number]
            return describe_record(self._selection.store, self._selection.shards[shard], row)

        decoded = self._decoder.records(self._reader.read(rows), describe_row)
        if (first_numbers := self._selection.first_numbers) is not None:
            numbers = np.concatenate([first_numbers[shard] + in_shard for shard, in_shard in rows.items()])
            for record, number in zip(decoded, numbers, strict=True):
                record[ORIGIN] = number
        records: list[Any] = [None] * len(positions)
        for place, record in zip(order, decoded, strict=True):
            records[place] = self._decoder.split_label(record)
        return records

    _getitems = __getitems__  # Grain's name for it.

    def _position(self, index: SupportsIndex) -> int:
        position = operator.index(index)
        count = self._selection.records
        if not -count <= position < count:
            raise IndexError(f'There is no record {position}: the split "{self._split}" has {count:,}.')
        return position % count

    def _numbers_by_shard(self, positions: Iterable[int]) -> dict[int, list[int]]:
        """Return each record's number among the selected records of its shard."""
        numbers: dict[int, list[int]] = {}
        for position in positions:
            shard = bisect_right(self._starts, position) - 1
            numbers.setdefault(shard, []).append(position - self._starts[shard])
        return numbers


class _ShardReader:
    """One process's recently used files and indexes."""

    def __init__(self, selection: RecordSelection, cache: bool) -> None:
        store = selection.store
        shards = selection.shards
        self.process = os.getpid()
        self._selection = selection
        in_place = [is_read_in_place(store, shard) for shard in shards]
        any_compressed = any(shard.compression != "none" for shard in shards)
        self._ranged = not (cache or any(in_place) or any_compressed)
        self._all_in_place = all(in_place)

        @lru_cache(_KEPT_INDEXES)
        def offsets(shard: int) -> np.ndarray:
            return read_offsets(store, shards[shard])

        @lru_cache(_OPEN_FILES if self._all_in_place else _OPEN_CACHED_FILES)
        def file(shard: int) -> ShardFile:
            from_index = offsets(shard) if in_place[shard] else None
            return ShardFile(BlockFetcher(store, shards[shard], selection.cache), offsets=from_index)

        self._offsets = offsets
        self._file = file
        self._rows = lru_cache(_KEPT_INDEXES)(selection.rows)

    def rows(self, numbers: Mapping[int, list[int]]) -> dict[int, np.ndarray]:
        """Return for each shard the rows of its selected records with these numbers."""
        if self._selection.matches is None:
            return {shard: np.array(selected, np.int64) for shard, selected in numbers.items()}
        return {shard: self._rows(shard)[selected] for shard, selected in numbers.items()}

    def read(self, groups: Mapping[int, np.ndarray]) -> Spans:
        """Return each shard's rows, which must be sorted, shard after shard."""
        if self._ranged:
            return self._fetch(groups)
        if len(groups) <= _OPEN_CACHED_FILES:
            files = list(map(self._file, groups)) if self._all_in_place else _concurrently(self._file, list(groups))
            return take_in_turn(files, list(groups.values()))
        # One file at a time, since a batch may span more shards than a process can keep open.
        parts = [self._file(shard).take(rows) for shard, rows in groups.items()]
        return payloads(scan(np.concatenate([part.data for part in parts])).frames)

    def _fetch(self, groups: Mapping[int, np.ndarray]) -> Spans:
        """Return each shard's rows by ranged requests."""
        store = self._selection.store
        requests = []
        for (shard, rows), offsets in zip(groups.items(), _concurrently(self._offsets, list(groups)), strict=True):
            bounds = np.stack([offsets[rows], offsets[rows + 1]], axis=1)
            gaps = np.flatnonzero(bounds[1:, 0] - bounds[:-1, 1] > _MAX_GAP) + 1
            requests += [(self._selection.shards[shard], near.tolist()) for near in np.split(bounds, gaps)]

        def fetch(request: Any) -> bytes:
            shard, bounds = request
            first = bounds[0][0]
            with shard_errors(store, shard):
                data = store.read(shard.path, first, bounds[-1][1])
            return b"".join(data[start - first : end - first] for start, end in bounds)

        frames, valid, _, _ = scan(b"".join(_concurrently(fetch, requests)))
        damaged = first_damaged(valid, list(groups.values()))
        if damaged is not None:
            raise_damaged(store, self._selection.shards[list(groups)[damaged]])
        return payloads(frames)


def _concurrently(function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    return [function(items[0])] if len(items) == 1 else list(fetch_ahead(function, items))
