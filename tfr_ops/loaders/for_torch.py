"""Batches as a PyTorch IterableDataset. Only `to_torch` imports this file."""

import os
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tfr_ops.errors import UsageError
from tfr_ops.extras import require
from tfr_ops.loaders.columns import Batch
from tfr_ops.loaders.launchers import called_from, torchrun_ranks
from tfr_ops.loaders.loop import PEEKED_BATCHES, EpochLoop
from tfr_ops.loaders.pipeline import Batches
from tfr_ops.loaders.process_groups import torch_group
from tfr_ops.loaders.ranks import refuse_second_division, require_rank
from tfr_ops.loaders.state import LoaderPosition
from tfr_ops.loaders.torch_batches import WorkerBatch, tensors
from tfr_ops.loaders.torch_launchers import is_accelerate_starting_a_loop, lightning_epoch, starting_iterator
from tfr_ops.loaders.torch_positions import LoopStart, SharedPositions

torch = require("torch")

_YIELDED = "dataloader_batches"
"""In a worker's state: how many batches its DataLoader has yielded once it has yielded this worker's latest."""
_LEAVE_OUT_OF_PREPARE = (
    "Leave the loader and its DataLoader out of accelerator.prepare(), and move each batch to accelerator.device "
    "yourself. The loader finds its rank on its own."
)


class _WatchedIterator(NamedTuple):
    """A DataLoader's iterator with workers. Only it knows how many of their prefetched batches it has handed out."""

    loop: int
    attributes: dict[str, Any]
    """Its __dict__. Unlike the iterator, this can be kept after a loop without keeping the workers alive."""

    @property
    def can_count(self) -> bool:
        """Whether it has the counters that we know, and hands out the loader's batches unchanged and in order."""
        has_counters = self.attributes.keys() >= {"_num_yielded", "_rcvd_idx", "_send_idx"}
        batches_again = self.attributes.get("_auto_collation")
        return has_counters and not batches_again and self.attributes.get("_in_order") is not False

    @property
    def handed_out(self) -> int | None:
        """The number of batches so far, or None if the loop has ended."""
        has_ended = self.attributes.get("_rcvd_idx") == self.attributes.get("_send_idx")
        return None if has_ended else self.attributes.get("_num_yielded")


class _NumberedLoop(NamedTuple):
    number: int
    loop: EpochLoop


class TorchLoader(torch.utils.data.IterableDataset):  # type: ignore[name-defined]
    """Each iteration over it, directly or through a DataLoader with batch_size=None, reads the next epoch."""

    def __init__(self, batches: Batches) -> None:
        self._batches = batches
        self._shared = SharedPositions()
        self._group = _group_ranks()
        self._latest: _NumberedLoop | None = None
        """The latest loop in this process, with its number."""
        self._watched: _WatchedIterator | None = None
        self._set_for: int | None = None
        """The number of the loop that starts at a position which was set or loaded."""
        self._loop_of_new_workers: int | None = None
        """The number of the loop that the workers which are starting now must read."""
        self._counter_shift: int | None = None
        """What turns the epochs that a SamplerWrapper of torchdata counts into ours."""
        self._loop_process = 0
        self._yielded_before = 0
        self._prepared = False
        """Whether the loader went through Accelerate's `prepare`."""
        self._worker_state: dict[str, Any] | None = None
        _LOADERS.add(self)
        self._set_next(batches.position(batches.options.epoch, batches.options.first_batch, self._world_size()))

    def set_epoch(self, epoch: int, first_batch: int | None = None) -> None:
        """Set the position at which the next loop starts. This also applies to persistent workers.

        Args:
            epoch: The epoch, from 0.
            first_batch: The number of batches to skip. By default none, but a position that is already set within
                this very epoch stays in force.
        """
        start = self._next_start()
        world_size = self._world_size()
        if called_from("accelerate.data_loader"):
            self._prepared = True
            if world_size > 1:
                raise UsageError(
                    f"Accelerate would divide this rank's share again, and an epoch would see 1/{world_size} of the "
                    f"records. {_LEAVE_OUT_OF_PREPARE}"
                )
        # These two pass their own count of the loops, which starts at 0 wherever this loader was told to start.
        if is_accelerate_starting_a_loop():
            epoch = max(epoch, start.position.epoch)
        elif called_from("torchdata.nodes"):
            if self._counter_shift is None:
                self._counter_shift = max(start.position.epoch - epoch, 0)
            epoch += self._counter_shift
        if first_batch is None and epoch == start.position.epoch:
            self._set_next(*start)
        else:
            self._set_next(self._batches.position(epoch, first_batch or 0, world_size))

    def state_dict(self) -> dict[str, Any]:
        """Return the position after the batches consumed so far, as JSON values. It is the same on every rank."""
        if info := torch.utils.data.get_worker_info():
            return self._state_in_worker(info.id)
        if self._prepared and not called_from("torchdata"):
            raise UsageError(f"Accelerate reads ahead, so a state would skip a batch. {_LEAVE_OUT_OF_PREPARE}")
        return self._batches.save(self._position())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop the rest of a saved epoch. The number of ranks and the batch size may have changed.

        Args:
            state: What `state_dict` returned.
        """
        position = self._batches.load(state)
        if info := torch.utils.data.get_worker_info():
            self._shared.set_next(LoopStart(position, state.get(_YIELDED, 0)), info.id, info.num_workers)
            self._worker_state = dict(state)
            self._set_for = self._shared.started(info.id)
            self._loop_of_new_workers = None
            return
        if called_from("lightning.pytorch", "pytorch_lightning"):
            position = self._for_lightning(position)
        self._set_next(position)

    def __len__(self) -> int:
        """Return the number of batches in a full epoch."""
        return self._batches.count(self._world_size())

    def __iter__(self) -> Iterator[Any]:
        info = torch.utils.data.get_worker_info()
        positions = self._positions()
        if info:
            return self._start_in_worker(info.id, info.num_workers)
        self._ranks(required=True)
        self._correct_next_start()
        if self._set_for == positions.started():
            return self._resume()
        self._loop_of_new_workers = None
        return self._read(positions.begin(), 0, 1)

    def _start_in_worker(self, worker: int, workers: int) -> Iterator[Any]:
        resumes = self._set_for == self._shared.started(worker)
        number = self._shared.begin(worker, workers, self._loop_of_new_workers)
        self._loop_of_new_workers = None
        if resumes and self._worker_state:
            return self._resume_worker(number, worker, workers)
        return self._read(number, worker, workers)

    def __getstate__(self) -> dict[str, Any]:
        self._before_new_process(starting_iterator())
        return vars(self) | {"_latest": None, "_watched": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        _LOADERS.add(self)

    def _before_new_process(self, iterator: Any) -> None:
        """Prepare to be copied. A spawned worker has no process group, so it needs the rank from here."""
        self._positions()  # A rank that inherited the loader takes its own copy before it hands it on.
        self._group = _group_ranks() or self._group
        if iterator is not None and self._world_size() > 1:
            self._batches.version_check.compare()  # A forked worker must not use the group's connection.
            self._batches.version_check.note_use()
        is_watched = self._watched and self._watched.attributes is getattr(iterator, "__dict__", None)
        if getattr(iterator, "_dataset", None) is not self:
            self._loop_of_new_workers = None
        elif not is_watched:
            self._loop_of_new_workers = self._number_next_loop()
            self._watched = _WatchedIterator(self._loop_of_new_workers, vars(iterator))

    def _next_start(self) -> LoopStart:
        positions = self._positions()
        return positions.start_of(positions.started())

    def _set_next(self, position: LoaderPosition, yielded: int = 0) -> None:
        self._positions().set_next(LoopStart(position, yielded))
        self._set_for = self._shared.started()
        self._latest = None

    def _correct_next_start(self) -> None:
        """Undo a look at one batch, and follow Lightning's epoch. It runs in the main process just before a loop."""
        if self._set_for != self._positions().started() and self._has_only_peeked():
            self._set_next(*self._shared.start_of(0))
        # Lightning restores no loader at the end of an epoch, and may ask for a new one in each.
        start = self._next_start().position
        is_within_epoch = start.progress or start.first_batch
        if not is_within_epoch and (epoch := lightning_epoch()) > start.epoch:
            self._set_next(LoaderPosition(epoch))

    def _number_next_loop(self) -> int:
        """Return the next loop's number. Workers whose batches nobody took, as under Lightning, do not use one up."""
        watched = self._watched
        if watched and watched.handed_out == 0:
            is_latest = watched.loop >= self._shared.started() - 1 and watched.loop >= (self._set_for or 0)
            if is_latest:
                return watched.loop
        self._correct_next_start()
        return self._shared.started()

    def _has_only_peeked(self) -> bool:
        if self._shared.started() != 1 or self._world_size() == 1:
            return False
        if self._latest:
            return self._latest.loop.is_peek
        return self._watched is not None and self._watched.handed_out == PEEKED_BATCHES

    def _resume(self) -> Iterator[Any]:
        """Begin the loop only at the first request, since StatefulDataLoader and Lightning discard unread iterators."""
        yield from self._read(self._shared.begin(), 0, 1)

    def _resume_worker(self, number: int, worker: int, workers: int) -> Iterator[Any]:
        """Wait for the first request, by when every worker of the StatefulDataLoader has loaded its own state."""
        yield from self._read(number, worker, workers)

    def _read(self, number: int, worker: int, workers: int) -> Iterator[Any]:
        position, self._yielded_before = self._shared.start_of(number)
        rank, world_size = self._ranks(required=True)
        if world_size > 1:
            self._batches.version_check.require()
        loop = EpochLoop(self._batches, position, rank, world_size)
        self._latest = _NumberedLoop(number, loop)
        self._loop_process = os.getpid()
        self._worker_state = None
        in_worker = torch.utils.data.get_worker_info() is not None
        # A restored StatefulDataLoader first asks the worker whose turn it was.
        batches = loop.read((worker - self._yielded_before) % workers, workers)
        return (self._convert(batch, in_worker) for batch in batches)

    def _convert(self, batch: Batch, in_worker: bool) -> Any:
        converted = self._batches.decoder.split_label({name: tensors(values) for name, values in batch.items()})
        if not in_worker:
            return converted
        if isinstance(converted, tuple):
            inputs, label = converted
            return WorkerBatch(inputs), label
        return WorkerBatch(converted)

    def _positions(self) -> SharedPositions:
        if not torch.utils.data.get_worker_info():
            self._shared.detach_from_parent()
        return self._shared

    def _ranks(self, *, required: bool) -> tuple[int, int]:
        """Return the rank and the world size. If they are not `required` yet, unknown ones are a lone process's."""
        options = self._batches.options
        detected = None
        if not options.names_share:
            detected = _group_ranks() or self._group or torchrun_ranks()
        if not detected and (required or options.names_share):
            require_rank(options, "to_torch")
        rank, world_size = detected or (options.rank, options.world_size)
        if required and world_size > 1:
            refuse_second_division()
        return rank, world_size

    def _world_size(self) -> int:
        """Return the world size as far as it is known yet."""
        _, world_size = self._ranks(required=False)
        return world_size

    def _position(self) -> LoaderPosition:
        positions = self._positions()
        watched = self._watched
        started = positions.started()
        layout = self._batches.layout(self._world_size())
        if positions.is_set_for(started) or (watched and watched.loop == started):
            return positions.start_of(started).position.after(0, layout)
        if self._latest and self._latest.number == started - 1:
            return self._latest.loop.position()
        is_current = watched and (watched.loop == started - 1 or watched.attributes.get("_persistent_workers"))
        if not (watched and is_current and watched.can_count):
            raise UsageError(
                "The loader cannot see how many batches its workers' DataLoader has handed out. Give the loader itself "
                "to the DataLoader, with batch_size=None and in_order=True, or use torchdata's StatefulDataLoader."
            )
        position, yielded_before = positions.start_of(started - 1)
        handed_out = watched.handed_out
        if handed_out is None:  # The loop has ended.
            return LoaderPosition(position.epoch + 1)
        return position.after(handed_out - yielded_before, layout)

    def _state_in_worker(self, worker: int) -> dict[str, Any]:
        """StatefulDataLoader asks each worker after each batch, and keeps the states of the batches that it yields."""
        if self._worker_state:
            return self._worker_state
        if not self._latest or self._loop_process != os.getpid():  # A wrapper has not started its loop yet.
            start = self._shared.start_of(self._shared.started(worker)).position
            _, world_size = self._ranks(required=True)
            return self._batches.save(start.after(0, self._batches.layout(world_size)))
        loop = self._latest.loop
        return self._batches.save(loop.position_in_epoch()) | {_YIELDED: self._yielded_before + loop.consumed}

    def _for_lightning(self, position: LoaderPosition) -> LoaderPosition:
        """Return where to resume under Lightning, which counts batches itself and ends an epoch at len(loader)."""
        if not position.progress:
            return position
        world_size = self._world_size()
        saved = position.progress[-1].layout
        counted = sum(batches for _, batches in position.progress)
        finished = not self._batches.count_after(position, saved)
        left = self._batches.count_after(position, self._batches.layout(world_size))
        miscounts_finished_epoch = finished and counted != len(self)
        stops_before_the_end = not finished and counted + left > len(self)
        if miscounts_finished_epoch or stops_before_the_end:
            raise UsageError(
                "Lightning would cut an epoch short, since the number of batches has changed since this checkpoint. "
                f"Resume on {saved.world_size} processes with batch_size={saved.batch_size}, "
                "or from a checkpoint at the end of an epoch."
            )
        return LoaderPosition(position.epoch + 1) if finished else position


def _group_ranks() -> tuple[int, int] | None:
    group = torch_group()
    return (group.rank, group.size) if group else None


_LOADERS: weakref.WeakSet[TorchLoader] = weakref.WeakSet()


def _before_fork() -> None:
    iterator = starting_iterator()
    for loader in list(_LOADERS):
        loader._before_new_process(iterator)


os.register_at_fork(before=_before_fork)
