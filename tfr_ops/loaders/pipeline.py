"""The pipeline that all three loaders use. One thread pool opens shards ahead, and another decodes them."""

import warnings
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from copy import copy
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Self

import loky
import numpy as np

from tfr_ops.catalog.tracing import ORIGIN
from tfr_ops.document import sha256
from tfr_ops.errors import UsageError
from tfr_ops.loaders.batches import BatchDecoder
from tfr_ops.loaders.columns import Batch, BatchField
from tfr_ops.loaders.open_shards import OpenShards
from tfr_ops.loaders.plan import DecodeChunk, RankPlan
from tfr_ops.loaders.ranks import framework_divides
from tfr_ops.loaders.record_transform import RecordTransform
from tfr_ops.loaders.same_version import VersionCheck
from tfr_ops.loaders.selection import RecordSelection
from tfr_ops.loaders.shard_file import ShardFile, take
from tfr_ops.loaders.shares import RankLayout, remaining, share_of
from tfr_ops.loaders.state import LoaderIdentity, LoaderPosition, from_state, to_state
from tfr_ops.loaders.traced_shards import describe_record
from tfr_ops.records.arrays import offsets_of

_CHUNK_RECORDS = 8192
_CHUNK_BYTES = 8 * 2**20
_MAX_TABLE_THREADS = 4
_MAX_IMAGE_THREADS = 16


class Batches:
    """The batches of one split of a dataset or a mix. It holds no open files, so it can be forked and pickled."""

    def __init__(
        self, split: str, selections: Sequence[RecordSelection], quotas: Sequence[int], decoder: BatchDecoder
    ) -> None:
        """`quotas` are the numbers of records that each selection gives to an epoch."""
        self.selections = selections
        self.quotas = quotas
        self.decoder = decoder
        self.options = decoder.options
        self._split = split
        self.records = sum(quotas)
        self._transform = RecordTransform(self.options.transform, decoder) if self.options.transform else None
        reads_alone = self.options.names_share and self.options.world_size == 1 and not framework_divides()
        seed = self.options.seed if self.options.shuffle else None
        self.version_check = VersionCheck(split, () if reads_alone else selections, seed)

    @cached_property
    def fields(self) -> dict[str, BatchField]:
        """The dtype and shape of each entry of a batch. With a transform, one record is read to see what it returns."""
        if not self._transform or not self.records:
            return self.decoder.fields
        one_by_one = RankLayout(world_size=1, batch_size=1, drop_remainder=False)
        plan = RankPlan(self.selections, self.quotas, earlier=(), layout=one_by_one, rank=0, seed=None)
        with closing(self._run(plan, range(1), self.options.epoch, 1)) as chunks:
            return self._transform.fields(next(chunks)[0])

    def decoded_by(self, decoder: BatchDecoder) -> Self:
        """Return the same records in another form. To the other ranks, the two are one loader."""
        batches = copy(self)
        batches.decoder = decoder
        vars(batches).pop("fields", None)
        return batches

    def layout(self, world_size: int) -> RankLayout:
        return RankLayout(world_size, self.options.batch_size, self.options.drop_remainder)

    def count(self, world_size: int) -> int:
        """Return the number of batches that each rank gets in a full epoch."""
        return share_of(self.records, self.layout(world_size), 0).batches

    def count_after(self, position: LoaderPosition, layout: RankLayout) -> int:
        """Return the number of batches that each rank has left in the position's epoch."""
        _, earlier, first_batch = position.under(layout)
        records_left = len(remaining(self.records, earlier))
        return share_of(records_left, layout, 0, resumed=bool(earlier)).batches - first_batch

    def position(self, epoch: int, first_batch: int, world_size: int) -> LoaderPosition:
        """Return the position at this batch of this epoch, after checking that the batch exists."""
        if epoch < 0 or not 0 <= first_batch <= self.count(world_size):
            raise UsageError(
                f"There is no batch {first_batch} of epoch {epoch}: both count from 0, and an epoch has "
                f"{self.count(world_size)} batches. Resume with the version, batch_size and world_size of the saved "
                "position, or use state_dict."
            )
        return LoaderPosition(epoch, (), first_batch)

    def save(self, position: LoaderPosition) -> dict[str, Any]:
        return to_state(self._identity, position)

    def load(self, state: Mapping[str, Any]) -> LoaderPosition:
        position = from_state(self._identity, state)
        remaining(self.records, position.progress)  # It checks the counts.
        return position

    @cached_property
    def _identity(self) -> LoaderIdentity:
        versions = [selection.version for selection in self.selections]
        content = [(selection.digest(), quota) for selection, quota in zip(self.selections, self.quotas, strict=True)]
        return LoaderIdentity(
            version=versions if len(versions) > 1 else versions[0],
            split=self._split,
            seed=self.options.seed,
            shuffle=self.options.shuffle,
            records=sha256(repr(content).encode())[:16],
        )

    def read(
        self, position: LoaderPosition, rank: int, world_size: int, worker: int = 0, workers: int = 1
    ) -> Iterator[list[Batch]]:
        """Yield one worker's batches of the rest of an epoch, in lists of several."""
        if not position.progress:
            self.position(position.epoch, position.first_batch, world_size)
        layout = self.layout(world_size)
        epoch, earlier, first_batch = position.under(layout)
        seed = (self.options.seed, epoch) if self.options.shuffle else None
        plan = RankPlan(self.selections, self.quotas, earlier, layout, rank, seed)
        max_threads = _MAX_IMAGE_THREADS if self.decoder.decodes_images else _MAX_TABLE_THREADS
        threads = self.options.threads or max(1, min(loky.cpu_count() // workers, max_threads))
        yield from self._run(plan, range(first_batch + worker, plan.share.batches, workers), epoch, threads)

    def _run(self, plan: RankPlan, batches: range, epoch: int, threads: int) -> Generator[list[Batch], None, None]:
        # The workers take the batches in turn. With fewer batches than workers, some have none.
        workers = batches.step if len(batches) > 1 else 1
        shards = [
            OpenShards(selection.store, selection.cache, stream.slices, batches.start % workers, workers)
            for selection, stream in zip(self.selections, plan.streams, strict=True)
        ]
        first_numbers = self._first_numbers(plan)

        def decode(chunk: DecodeChunk, opening: dict[int, Future[ShardFile]]) -> list[Batch]:
            decoded = self._decode(chunk, plan, opening, epoch)
            if first_numbers:
                _add_numbers(decoded, chunk, first_numbers)
            return decoded

        pool = ThreadPoolExecutor(threads, "tfr-ops-decode")
        pending: deque[Future[list[Batch]]] = deque()
        try:
            for number, chunk in enumerate(plan.chunks(batches, self._batches_per_chunk())):
                pending.append(pool.submit(decode, chunk, _open(shards, chunk)))
                if number == 0 or len(pending) > threads:  # The first does not compete with those of later windows.
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            # An abandoned iterator must not wait for downloads, and may be garbage-collected on any thread.
            pool.shutdown(wait=False, cancel_futures=True)
            for files in shards:
                files.close()

    def _first_numbers(self, plan: RankPlan) -> list[np.ndarray]:
        """With `origin`, return for each dataset the first number in the shard of each of its stream's slices."""
        return [
            selection.first_numbers[[part.stored_number for part in stream.slices]]
            for selection, stream in zip(self.selections, plan.streams, strict=True)
            if selection.first_numbers is not None
        ]

    def _batches_per_chunk(self) -> int:
        if self.decoder.decodes_images or self._transform:  # The stored size is a poor guide to the decoded size.
            return 1
        sizes = (shard.size // shard.records for selection in self.selections for shard in selection.shards)
        record_size = max(1, max(sizes, default=0))
        records = min(_CHUNK_RECORDS, _CHUNK_BYTES // record_size)
        return max(1, records // self.options.batch_size)

    def _decode(
        self, chunk: DecodeChunk, plan: RankPlan, opening: dict[int, Future[ShardFile]], epoch: int
    ) -> list[Batch]:
        def describe_row(row: int) -> str:
            dataset = chunk.datasets[row]
            shard = plan.streams[dataset].slices[chunk.slices[row]].shard
            return describe_record(self.selections[dataset].store, shard, int(chunk.rows[row]))

        if not len(chunk.rows):
            return [self._empty_batch()]
        files = {key: file.result() for key, file in opening.items()}
        opening.clear()  # The pool keeps its last arguments alive, which would prevent evicting these files.
        file_keys = chunk.slices * len(self.selections) + chunk.datasets  # As `_open` makes them.
        records = take(files, file_keys, chunk.rows)
        edges = offsets_of(np.array(chunk.sizes)).tolist()
        if not self._transform:
            return self.decoder.batches(records, edges, describe_row)
        results = []
        for row, record in enumerate(self.decoder.records(records, describe_row)):
            dataset = int(chunk.datasets[row])
            part = plan.streams[dataset].slices[chunk.slices[row]]
            seed = self.options.seed, epoch, dataset, part.repeat, part.stored_number, int(chunk.rows[row])
            results.append(self._transform.apply(record, seed, partial(describe_row, row)))
        return [self._transform.stack(results[start:stop]) for start, stop in pairwise(edges)]

    def _empty_batch(self) -> Batch:
        warnings.warn(
            "The last step of the resumed epoch has fewer records than there are ranks, so this rank's batch is "
            "empty. Pass drop_remainder=True to skip that step.",
            stacklevel=1,
        )
        return {
            name: [] if field.ragged else np.zeros((0, *(size or 0 for size in field.shape)), field.dtype)
            for name, field in self.fields.items()
        }


def _add_numbers(batches: Sequence[Batch], chunk: DecodeChunk, first_numbers: Sequence[np.ndarray]) -> None:
    numbers = chunk.rows.astype(np.int64)
    for dataset, by_slice in enumerate(first_numbers):
        in_dataset = chunk.datasets == dataset
        numbers[in_dataset] += by_slice[chunk.slices[in_dataset]]
    start = 0
    for batch, size in zip(batches, chunk.sizes, strict=True):
        batch[ORIGIN] = numbers[start : start + size]
        start += size


def _open(shards: Sequence[OpenShards], chunk: DecodeChunk) -> dict[int, Future[ShardFile]]:
    """Return the chunk's files, each under a key that combines its slice and its dataset."""
    files = {}
    for dataset, needed in enumerate(chunk.needed):
        if needed:
            for slice_number, file in shards[dataset].advance(needed).items():
                files[slice_number * len(shards) + dataset] = file
    return files
