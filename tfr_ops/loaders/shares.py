"""Divides an epoch among ranks, and divides what is left of it again when their number or the batch size changes.

Each rank takes one contiguous range of the epoch's positions, and reads it from its start. So the batch counts of the
earlier runs are enough to say which ranges remain.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from tfr_ops.errors import UsageError


class RankLayout(NamedTuple):
    """The settings that decide how records are divided into ranks and batches."""

    world_size: int
    batch_size: int
    drop_remainder: bool


class LayoutProgress(NamedTuple):
    """The number of batches that each rank has consumed under one layout."""

    layout: RankLayout
    batches: int


class RankShare(NamedTuple):
    """One rank's part of an epoch."""

    start: int
    """The position of the rank's first record in the epoch."""
    full_batches: int
    batch_size: int
    last_sizes: tuple[int, ...]
    """The sizes of the short batches at the end."""

    @property
    def batches(self) -> int:
        return self.full_batches + len(self.last_sizes)

    def position(self, batch: int) -> int:
        """Return the number of this rank's records that come before the batch."""
        full = min(batch, self.full_batches)
        return full * self.batch_size + sum(self.last_sizes[: batch - full])


def share_of(records: int, layout: RankLayout, rank: int, *, resumed: bool = False) -> RankShare:
    """Return this rank's share. All ranks get the same number of batches, without repeating any record.

    Nobody chooses how many records a `resumed` epoch has left, so there an empty batch replaces an error.
    """
    ranks, size, drop_remainder = layout
    full, rest = divmod(records, size * ranks)
    if drop_remainder or not rest:
        return RankShare(rank * full * size, full, size, ())
    if rest < ranks:  # Some rank's last batch would be empty, so the last two steps share their records.
        if full and size > 1:
            full = full - 1
            rest = rest + size * ranks
        elif not resumed:
            fix = "Use fewer ranks" if records < ranks else "Raise batch_size, or pass drop_remainder=True"
            raise UsageError(
                f"{records:,} records in batches of {size} cannot give {ranks} ranks the same number of batches. {fix}."
            )
    each, extra = divmod(rest, ranks)
    own_records = each + (rank < extra)
    last_sizes = (own_records,) if rest < size * ranks else (own_records - own_records // 2, own_records // 2)
    return RankShare(rank * (full * size + each) + min(rank, extra), full, size, last_sizes)


class RangeList:
    """Ranges of positions, which are indexed as one sequence."""

    def __init__(self, ranges: Iterable[range]) -> None:
        self.ranges = [span for span in ranges if span]
        self.offsets = [0, *accumulate(map(len, self.ranges))]

    def __len__(self) -> int:
        return self.offsets[-1]

    def cut(self, start: int, stop: int) -> Iterator[range]:
        """Yield the ranges that hold items `start` to `stop` of the sequence."""
        at = bisect_right(self.offsets, start) - 1
        while start < stop and at < len(self.ranges) and self.offsets[at] < stop:
            yield self.ranges[at][max(start - self.offsets[at], 0) : stop - self.offsets[at]]
            at += 1


def remaining(records: int, progress: Sequence[LayoutProgress]) -> RangeList:
    """Return the positions of an epoch that no rank has consumed."""
    left = RangeList([range(records)])
    for number, (layout, batches) in enumerate(progress):
        shares = [share_of(len(left), layout, rank, resumed=number > 0) for rank in range(layout.world_size)]
        if batches > shares[0].batches:
            raise UsageError(
                f"The state counts {batches} batches where there are {shares[0].batches}. "
                "Pass what `state_dict` returned, unchanged."
            )
        stops = [*(share.start for share in shares[1:]), len(left)]
        left = RangeList(
            span
            for share, stop in zip(shares, stops, strict=True)
            for span in left.cut(share.start + share.position(batches), stop)
        )
    return left
