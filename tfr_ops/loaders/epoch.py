"""The order of a range of an epoch's records, planned from the shards' record counts and sizes alone.

The pieces are concatenated, and a range of them is read in windows of a few blocks. Shuffling mixes all records within
a window. Users have saved positions in this order; see `state.FORMAT`.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tfr_ops.catalog import Shard
from tfr_ops.loaders.orders import Seed, permutation
from tfr_ops.loaders.pieces import MIXED, Pieces
from tfr_ops.records.arrays import offsets_of

# These keep apart the random orders that come from one seed.
_PIECES, _SHARED_PIECE, _WINDOW = range(3)


class ShardSlice(NamedTuple):
    """The part of a piece that is in a range."""

    shard: Shard
    stored_number: int
    """The shard's position in the selection."""
    repeat: int
    """The number of earlier passes over the dataset in this epoch. Only a mix makes several."""
    block: range
    """The rows of the shard that must be open."""
    piece: range
    """The piece's positions among the selected records of the block."""
    taken: range
    """Those of the piece's positions that are in the range."""


class Epoch:
    def __init__(self, pieces: Pieces, span: range, seed: Seed | None) -> None:
        """Without a seed, the records keep their stored order. A span that passes their end starts over."""
        self._pieces = pieces
        self._span = span
        self._seed = seed
        records = max(pieces.selection.records, 1)
        first_pass = span.start // records
        last_pass = (span.stop - 1) // records
        repeats = range(first_pass, last_pass + 1)
        self.slices = [part for repeat in repeats for part in self._slices_of_pass(repeat)]
        self.windows = self._windows()
        offsets = offsets_of(np.array([len(part.taken) for part in self.slices], np.int64))
        self.edges: list[int] = offsets[[0, *(window.stop for window in self.windows)]].tolist()
        """The position in the range at which each window starts, and the end of the last."""

    def window(self, window: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the window's records in order: each one's slice within the window, and its number in the shard."""
        by_slice = [self._rows(self.slices[number]) for number in self.windows[window]]
        slices = np.repeat(range(len(by_slice)), list(map(len, by_slice)))
        rows = np.concatenate(by_slice)
        if self._seed is None:
            return slices, rows
        order = permutation(len(rows), (*self._seed, _WINDOW, self._span.start, window))
        return slices[order], rows[order]

    def _slices_of_pass(self, repeat: int) -> Iterator[ShardSlice]:
        pieces = self._pieces
        selection = self._pieces.selection
        seed = None if self._seed is None else (*self._seed, _PIECES)
        order = pieces.order(seed, repeat)
        sizes = pieces.records[order]
        positions = repeat * selection.records + offsets_of(sizes)[:-1]
        starts = np.clip(self._span.start - positions, 0, sizes)
        stops = np.clip(self._span.stop - positions, 0, sizes)
        inside = starts < stops
        columns = [pieces.shard[order], pieces.block[order], pieces.start[order], sizes, starts, stops]
        for shard, block, first, size, start, stop in np.column_stack(columns)[inside].tolist():
            piece = range(first, first + size)
            yield ShardSlice(selection.shards[shard], shard, repeat, pieces.blocks[block], piece, piece[start:stop])

    def _rows(self, part: ShardSlice) -> np.ndarray:
        rows = self._pieces.selection.rows(part.stored_number, part.block)
        if self._seed is None or part.taken == part.piece:
            return rows[part.taken.start : part.taken.stop]
        # Otherwise drop_remainder, and a mix that takes a part, would leave out the same records in each epoch.
        seed = (*self._seed, _SHARED_PIECE, part.repeat, part.stored_number, part.block.start, part.piece.start)
        first = part.piece.start
        shuffled = first + permutation(len(part.piece), seed)
        return rows[shuffled[part.taken.start - first : part.taken.stop - first]]

    def _windows(self) -> list[range]:
        """Return each window's slices. All open about as many blocks, since a small last one would mix poorly."""
        if not self.slices:
            return []
        first_use: dict[tuple[int, int, int], int] = {}
        for number, part in enumerate(self.slices):
            first_use.setdefault((part.repeat, part.stored_number, part.block.start), number)
        openings = list(first_use.values())
        count = math.ceil(len(openings) / MIXED) if self._seed else len(openings)
        starts = [openings[window * len(openings) // count] for window in range(count)]
        return [range(start, stop) for start, stop in pairwise([*starts, len(self.slices)])]
