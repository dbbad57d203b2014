"""Batches of NumPy arrays, for JAX, scikit-learn or any other framework."""

from collections.abc import Iterator, Mapping
from typing import Any

from tfr_ops.loaders.columns import with_ragged_rows
from tfr_ops.loaders.loop import EpochLoop
from tfr_ops.loaders.pipeline import Batches
from tfr_ops.loaders.ranks import refuse_second_division, require_rank
from tfr_ops.loaders.state import LoaderPosition


class NumpyLoader:
    """An iterable of NumPy batches. Each iteration over it reads the next epoch."""

    def __init__(self, batches: Batches) -> None:
        self._batches = batches
        self._world_size = batches.options.world_size
        self._loop: EpochLoop | None = None
        self._loops_started = 0
        self._next = batches.position(batches.options.epoch, batches.options.first_batch, self._world_size)
        self._check_job()

    def set_epoch(self, epoch: int, first_batch: int | None = None) -> None:
        """Set the position at which the next loop starts.

        Args:
            epoch: The epoch, from 0.
            first_batch: The number of batches to skip. By default none, but a position that is already set within
                this very epoch stays in force.
        """
        if first_batch is not None or epoch != self._next.epoch:
            self._next = self._batches.position(epoch, first_batch or 0, self._world_size)
        self._loop = None

    def state_dict(self) -> dict[str, Any]:
        """Return the position after the batches consumed so far, as JSON values. It is the same on every rank."""
        if self._loop:
            return self._batches.save(self._loop.position())
        return self._batches.save(self._next.after(0, self._batches.layout(self._world_size)))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop the rest of a saved epoch. The number of ranks and the batch size may have changed.

        Args:
            state: What `state_dict` returned.
        """
        self._next = self._batches.load(state)
        self._loop = None

    def __len__(self) -> int:
        """Return the number of batches in a full epoch."""
        return self._batches.count(self._world_size)

    def __iter__(self) -> Iterator[Any]:
        self._check_job()  # A process group may have been started since.
        if self._world_size > 1 and self._loops_started == 1 and self._loop and self._loop.is_peek:
            self._next = self._loop.start  # One look at a batch does not count as an epoch.
        loop = EpochLoop(self._batches, self._next, self._batches.options.rank, self._world_size)
        self._loop = loop
        self._next = LoaderPosition(self._next.epoch + 1)
        self._loops_started += 1
        return (self._batches.decoder.split_label(with_ragged_rows(batch)) for batch in loop.read())

    def _check_job(self) -> None:
        require_rank(self._batches.options, "to_numpy")
        if self._world_size > 1:
            refuse_second_division()
        self._batches.version_check.require()
