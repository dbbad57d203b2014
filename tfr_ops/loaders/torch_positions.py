"""The position of a PyTorch loader, in memory that it shares with the copies in its DataLoader workers."""

import json
import os
from typing import Any, NamedTuple

import numpy as np

from tfr_ops.errors import UsageError
from tfr_ops.extras import require
from tfr_ops.loaders.shares import LayoutProgress, RankLayout
from tfr_ops.loaders.state import LoaderPosition

torch = require("torch")

_MAX_WORKERS = 1024
_SLOT_BYTES = 2**18


class LoopStart(NamedTuple):
    position: LoaderPosition
    yielded: int = 0
    """The number of batches that a restored StatefulDataLoader had yielded in the epoch."""


class _SetStart(NamedTuple):
    """What a slot holds, as JSON: a loop's number and its `LoopStart`."""

    loop: int
    yielded: int
    epoch: int
    progress: Any
    first_batch: int


class SharedPositions:
    """Counts the loops that have started, and holds the start of one of them. Each later loop is the next epoch.

    A worker writes only its own counters and its own slot, and together the workers cover all counters. So they need no
    lock, and their number may change.
    """

    def __init__(self) -> None:
        self._counters = torch.zeros(_MAX_WORKERS + 1, dtype=torch.int64).share_memory_()
        """The loops that each worker has started, and then the number of slots."""
        self._slots = torch.zeros(_SLOT_BYTES, dtype=torch.uint8).share_memory_()
        self._owner = os.getpid()

    def detach_from_parent(self) -> None:
        """Take a private copy in a rank that inherited the loader, so that ranks do not advance each other's epochs."""
        if self._owner != os.getpid() or not self._counters.is_shared():
            self._counters = _shared_copy(self._counters)
            self._slots = _shared_copy(self._slots)
            self._owner = os.getpid()

    def started(self, worker: int = 0) -> int:
        """Return the number of loops that this worker has started."""
        return int(self._counters.numpy()[worker])

    def begin(self, worker: int = 0, workers: int = 1, loop: int | None = None) -> int:
        """Count a loop and return its number. It is a new one unless the main process has chosen the number."""
        loop = self.started(worker) if loop is None else loop
        self._counters.numpy()[worker:_MAX_WORKERS:workers] = max(loop + 1, self.started(worker))
        return loop

    def set_next(self, start: LoopStart, worker: int = 0, workers: int = 1) -> None:
        """Set the start of the next loop. If each worker sets one, the furthest counts."""
        loop = self.started(worker)
        text = json.dumps(_SetStart(loop, start.yielded, *start.position)).encode()
        slot = self._slot(worker, workers)
        if len(text) > len(slot):
            raise UsageError("The state has too many changes of layout for this many workers. Use fewer workers.")
        slot[:] = np.frombuffer(text.ljust(len(slot)), np.uint8)
        self._counters.numpy()[worker:_MAX_WORKERS:workers] = loop
        self._counters.numpy()[-1] = workers

    def start_of(self, loop: int) -> LoopStart:
        """Return the start of the loop with this number, or the start that has been set for a later one."""
        start = self._furthest()
        if loop > start.loop:
            return LoopStart(LoaderPosition(start.epoch + loop - start.loop))
        progress = tuple(LayoutProgress(RankLayout(*layout), batches) for layout, batches in start.progress)
        return LoopStart(LoaderPosition(start.epoch, progress, start.first_batch), start.yielded)

    def is_set_for(self, loop: int) -> bool:
        return self._furthest().loop == loop

    def _furthest(self) -> _SetStart:
        workers = int(self._counters.numpy()[-1])
        slots = (json.loads(self._slot(worker, workers).tobytes().rstrip()) for worker in range(workers))
        return max((_SetStart(*slot) for slot in slots), key=lambda start: start.yielded)

    def _slot(self, worker: int, workers: int) -> np.ndarray:
        size = _SLOT_BYTES // workers
        return self._slots.numpy()[worker * size : (worker + 1) * size]


def _shared_copy(tensor: Any) -> Any:
    return torch.from_numpy(tensor.numpy().copy()).share_memory_()
