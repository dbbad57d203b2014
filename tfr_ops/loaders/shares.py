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

    @property
    def stop(self) -> int:
        """The position after the rank's last record."""
        return self.start + self.position(self.batches)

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
            full -= 1
            rest += size * ranks
        elif not resumed:
            fix = "Use fewer ranks" if records < ranks else "Raise batch_size, or pass drop_remainder=True"
            raise UsageError(
                f"{records:,} records in batches of {size} cannot give {ranks} ranks the same number of batches. {fix}."
            )
    rest_per_rank, ranks_with_one_more = divmod(rest, ranks)
    start = rank * (full * size + rest_per_rank) + min(rank, ranks_with_one_more)
    last_records = rest_per_rank + 1 if rank < ranks_with_one_more else rest_per_rank
    if rest < size * ranks:
        return RankShare(start, full, size, (last_records,))
    half = last_records // 2
    return RankShare(start, full, size, (last_records - half, half))


class RangeList:
    """Ranges of positions, which are indexed as one sequence."""

    def __init__(self, ranges: Iterable[range]) -> None:
        self.ranges = [span for span in ranges if span]
        self.offsets = [0, *accumulate(map(len, self.ranges))]

    def __len__(self) -> int:
        return self.offsets[-1]

    def cut(self, start: int, stop: int) -> Iterator[range]:
        """Yield the ranges that hold items `start` to `stop` of the sequence."""
        number = bisect_right(self.offsets, start) - 1
        while start < stop and number < len(self.ranges) and self.offsets[number] < stop:
            offset = self.offsets[number]
            yield self.ranges[number][max(start - offset, 0) : stop - offset]
            number += 1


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
        unread: list[range] = []
        for share, stop in zip(shares, stops, strict=True):
            unread += left.cut(share.start + share.position(batches), stop)
        left = RangeList(unread)
    return left
