"""Cuts a dataset's records into pieces, and puts the pieces in the order of one pass over the dataset.

A piece is a run of records that ranks and windows are made of. Without a shuffle it is a whole shard. With one it is a
block, or a part of a block where whole ones would be too few or too unequal to mix well.
"""

import numpy as np

from tfr_ops.loaders.blocks import blocks_of
from tfr_ops.loaders.orders import Seed, hashes, permutation
from tfr_ops.loaders.selection import RecordSelection
from tfr_ops.records.arrays import ranges
from tfr_ops.records.hashing import to_fraction

MIXED = 32
"""How many shards are being read at any point of a shuffled pass, and how many blocks a window mixes."""
_MAX_TIMES_AVERAGE = 2
"""A piece has at most this many times the records of an average shard, so that it cannot fill a window alone."""
_MAX_EXTRA_PIECES = 2**16
"""Cutting blocks adds at most this many pieces, which keeps the planning of an epoch quick."""
# These keep apart the random orders that come from one seed.
_SHARD_ORDER, _BLOCK_ORDER, _PIECE_ORDER, _FIRST_BLOCK, _JITTER = range(5)


class Pieces:
    """A table with one entry for each piece in each of its arrays, in the stored order."""

    def __init__(self, selection: RecordSelection, quota: int, ranks: int, *, shuffle: bool) -> None:
        """`quota` is the number of records that the dataset gives to an epoch, which `ranks` divide."""
        self.selection = selection
        self._quota = quota
        by_shard = [blocks_of(shard) if shuffle else [range(shard.records)] for shard in selection.shards]
        self.blocks = [rows for blocks in by_shard for rows in blocks]
        self._blocks_in_shard = np.array([len(blocks) for blocks in by_shard], np.int64)
        shard_of_block = np.repeat(np.arange(len(by_shard)), self._blocks_in_shard)
        selected = np.array(list(map(selection.count, shard_of_block.tolist(), self.blocks)), np.int64)
        limit = self._largest_piece(ranks) if shuffle else max(selection.records, 1)
        parts = (selected + limit - 1) // limit

        self.block = np.repeat(np.arange(len(self.blocks)), parts)
        self.shard = shard_of_block[self.block]
        part = _numbers_within(parts)
        self.start = part * selected[self.block] // parts[self.block]
        """Where the piece starts among the selected records of its block."""
        self.records = (part + 1) * selected[self.block] // parts[self.block] - self.start

    def order(self, seed: Seed | None, repeat: int) -> np.ndarray:
        """Return the pieces in the order of a pass. `repeat` counts the epoch's earlier passes."""
        if seed is None:
            return np.arange(len(self.block))
        seed = (*seed, repeat)
        is_cut_short = self._quota < (repeat + 1) * self.selection.records
        block_keys = self._block_keys(seed, is_cut_short)
        piece_keys = hashes(len(self.block), (*seed, _PIECE_ORDER))
        shard_by_shard = np.lexsort((piece_keys, block_keys[self.block], self.shard))
        return shard_by_shard[np.argsort(self._moments(seed), kind="stable")]

    def _largest_piece(self, ranks: int) -> int:
        records = self.selection.records
        enough_for_each_rank = self._quota // (ranks * MIXED)
        near_the_average = _MAX_TIMES_AVERAGE * records // max(len(self.selection.shards), 1)
        return max(min(enough_for_each_rank, near_the_average), records // _MAX_EXTRA_PIECES, 1)

    def _block_keys(self, seed: Seed, is_cut_short: bool) -> np.ndarray:
        """Return keys that sort each shard's blocks: at random, but a compressed shard can only be read forwards."""
        counts = self._blocks_in_shard
        forwards = _numbers_within(counts)
        if is_cut_short:  # Start at a random block, or no epoch would reach the shard's end.
            first = hashes(len(counts), (*seed, _FIRST_BLOCK)) % counts.astype(np.uint64)
            forwards = (forwards - np.repeat(first.astype(np.int64), counts)) % np.repeat(counts, counts)
        compressed = np.array([shard.compression != "none" for shard in self.selection.shards], bool)
        return np.where(np.repeat(compressed, counts), forwards, permutation(len(self.blocks), (*seed, _BLOCK_ORDER)))

    def _moments(self, seed: Seed) -> np.ndarray:
        """Return when pieces are read, as fractions of the pass: shard by shard, and ascending within each.

        The shards begin one after another in a random order. Each spreads its pieces evenly over MIXED times its share
        of the pass, and continues at the start if it passes the end.
        """
        count = len(self.selection.shards)
        begins = permutation(count, (*seed, _SHARD_ORDER)) / max(count, 1)
        lengths = np.minimum(MIXED * self.selection.counts / max(self.selection.records, 1), 1)
        pieces = np.bincount(self.shard, minlength=count)
        jitter = to_fraction(hashes(len(self.shard), (*seed, _JITTER)))
        progress = (_numbers_within(pieces) + jitter) / pieces[self.shard]
        moments = (begins[self.shard] + lengths[self.shard] * progress) % 1
        return moments[np.lexsort((moments, self.shard))]


def _numbers_within(sizes: np.ndarray) -> np.ndarray:
    """Number the members of each of these groups from 0: sizes [2, 3] give [0, 1, 0, 1, 2]."""
    return ranges(np.zeros_like(sizes), sizes)
