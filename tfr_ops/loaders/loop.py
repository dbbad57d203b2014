"""One iteration over a loader, which counts the batches that it hands out."""

from collections.abc import Iterator

from tfr_ops.loaders.columns import Batch
from tfr_ops.loaders.pipeline import Batches
from tfr_ops.loaders.state import LoaderPosition

PEEKED_BATCHES = 1
"""One rank may look at a batch before training. If that counted as an epoch, its share would overlap the others'."""


class EpochLoop:
    """One rank's loop. It does not hold its iterator, so leaving early stops the threads and frees the shards."""

    def __init__(self, batches: Batches, start: LoaderPosition, rank: int, world_size: int) -> None:
        self._batches = batches
        self.start = start
        self._rank = rank
        self._world_size = world_size
        self.consumed = 0
        self.finished = False

    def read(self, worker: int = 0, workers: int = 1) -> Iterator[Batch]:
        """Yield one worker's batches. `consumed` includes the other workers' batches that come before them."""
        chunks = self._batches.read(self.start, self._rank, self._world_size, worker, workers)
        for number, batch in enumerate(batch for chunk in chunks for batch in chunk):
            self.consumed = worker + number * workers + 1
            if number == PEEKED_BATCHES:
                self._batches.version_check.note_use()
            yield batch
        self.finished = True

    @property
    def is_peek(self) -> bool:
        return self.consumed <= PEEKED_BATCHES and not self.finished

    def position(self) -> LoaderPosition:
        """Return the position. After the last batch it is still in this epoch, until the loop has ended."""
        return LoaderPosition(self.start.epoch + 1) if self.finished else self.position_in_epoch()

    def position_in_epoch(self) -> LoaderPosition:
        return self.start.after(self.consumed, self._batches.layout(self._world_size))
