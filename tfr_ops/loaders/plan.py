"""Plans which records one rank reads in the rest of an epoch, and groups its batches into chunks to decode.

The epoch's first layout fixes the record at each position. Later layouts only divide the remaining positions again.
The workers of a rank take its batches in turn, so the number of workers does not change the order.
"""

import operator
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tfr_ops.loaders.epoch import Epoch, ShardSlice
from tfr_ops.loaders.interleave import counts_before, datasets_at
from tfr_ops.loaders.orders import Seed
from tfr_ops.loaders.pieces import Pieces
from tfr_ops.loaders.selection import RecordSelection
from tfr_ops.loaders.shares import LayoutProgress, RangeList, RankLayout, remaining, share_of


class DecodeChunk(NamedTuple):
    """Whole batches that are decoded together."""

    sizes: list[int]
    datasets: np.ndarray
    """The number of each record's dataset in the mix."""
    slices: np.ndarray
    """The index of each record's shard in the `slices` of its dataset's stream."""
    rows: np.ndarray
    """Each record's number within its shard."""
    needed: list[range]
    """For each dataset, the slices of all windows that the chunk touches. No later chunk needs an earlier slice."""


class _WindowPart(NamedTuple):
    epoch: Epoch
    window: int
    kept: slice
    slices: range


class _StreamRecords(NamedTuple):
    slices: np.ndarray
    """The index of each record's shard in the stream's `slices`."""
    rows: np.ndarray
    """Each record's number within its shard."""
    needed: range
    """The slices of all windows that these records touch."""


class DatasetStream:
    """The records that a rank reads from one dataset, as a sequence of windows or parts of them."""

    def __init__(self) -> None:
        self.slices: list[ShardSlice] = []
        self.edges = [0]
        """The position in the stream at which each part starts, and the end of the last."""
        self._parts: list[_WindowPart] = []
        self._current: tuple[int, np.ndarray, np.ndarray] | None = None
        """The number, the slices and the rows of the part that was read last."""

    def extend(self, epoch: Epoch, start: int, stop: int) -> None:
        """Append the records from `start` to `stop` of the epoch's range."""
        for window, (window_start, window_stop) in enumerate(pairwise(epoch.edges)):
            length = min(stop, window_stop) - max(start, window_start)
            if length <= 0:
                continue
            skipped = max(start - window_start, 0)
            first_slice = len(self.slices)
            self.slices += [epoch.slices[number] for number in epoch.windows[window]]
            kept = slice(skipped, skipped + length)
            self._parts.append(_WindowPart(epoch, window, kept, range(first_slice, len(self.slices))))
            self.edges.append(self.edges[-1] + length)

    def window_end(self, stop: int) -> int:
        """Return the end of the window that holds the record before `stop`."""
        next_edge = bisect_right(self.edges, max(stop - 1, 0))
        return self.edges[min(next_edge, len(self.edges) - 1)]

    def read(self, spans: Sequence[range]) -> _StreamRecords:
        """Return the records in these ascending spans."""
        slices = []
        rows = []
        touched = []
        for span in filter(None, spans):
            for number in _overlapped(self.edges, span):
                part_slices, part_rows = self._records_of_part(number)
                part_start = self.edges[number]
                in_span = slice(max(span.start - part_start, 0), span.stop - part_start)
                slices.append(part_slices[in_span])
                rows.append(part_rows[in_span])
                touched.append(self._parts[number].slices)
        if not touched:
            return _StreamRecords(np.zeros(0, np.int64), np.zeros(0, np.int64), range(0))
        return _StreamRecords(np.concatenate(slices), np.concatenate(rows), range(touched[0].start, touched[-1].stop))

    def _records_of_part(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        if self._current is None or self._current[0] != number:
            part = self._parts[number]
            slices, rows = part.epoch.window(part.window)
            self._current = number, slices[part.kept] + part.slices.start, rows[part.kept]
        return self._current[1:]


class RankPlan:
    """The records of one rank, in order, as one stream for each dataset."""

    def __init__(
        self,
        selections: Sequence[RecordSelection],
        quotas: Sequence[int],
        earlier: Sequence[LayoutProgress],
        layout: RankLayout,
        rank: int,
        seed: Seed | None,
    ) -> None:
        """`quotas` are the numbers of records that each dataset gives to an epoch."""
        self._quotas = quotas
        self._seed = seed
        unread = remaining(sum(quotas), earlier)
        self.share = share_of(len(unread), layout, rank, resumed=bool(earlier))
        first_layout = earlier[0].layout if earlier else layout
        self._pieces = [
            Pieces(selection, quota, first_layout.world_size, shuffle=seed is not None)
            for selection, quota in zip(selections, quotas, strict=True)
        ]
        self.streams = [DatasetStream() for _ in selections]
        self._shifts: list[list[int]] = []
        """For each of the rank's ranges, what turns an epoch's counts by dataset into positions in the streams."""
        self._epochs: dict[tuple[range, int], Epoch] = {}

        edges = _edges_of_shares(sum(quotas), first_layout)
        ranges = []
        for span in unread.cut(self.share.start, self.share.stop):
            for number in _overlapped(edges, span):
                first_share = range(edges[number], edges[number + 1])
                if common := range(max(span.start, first_share.start), min(span.stop, first_share.stop)):
                    ranges.append(common)
                    self._append(common, first_share)
        self._positions = RangeList(ranges)

    def _append(self, span: range, first_share: range) -> None:
        """Add these positions of the epoch to the streams. They lie within one share of the first layout."""
        share_starts = counts_before(self._quotas, first_share.start)
        share_stops = counts_before(self._quotas, first_share.stop)
        starts = counts_before(self._quotas, span.start)
        stops = counts_before(self._quotas, span.stop)
        self._shifts.append([stream.edges[-1] - start for stream, start in zip(self.streams, starts, strict=True)])
        for dataset, stream in enumerate(self.streams):
            records = range(share_starts[dataset], share_stops[dataset])
            if (first_share, dataset) not in self._epochs:
                seed = None if self._seed is None else (*self._seed, dataset)
                self._epochs[first_share, dataset] = Epoch(self._pieces[dataset], records, seed)
            epoch = self._epochs[first_share, dataset]
            stream.extend(epoch, starts[dataset] - records.start, stops[dataset] - records.start)

    def chunks(self, batches: range, limit: int) -> Iterator[DecodeChunk]:
        """Group batches into chunks of up to `limit`.

        A chunk ends with its window, so it never waits for a later shard. An empty batch is a chunk of its own.
        """
        spans: list[range] = []
        window_ends: list[int] = []
        for batch in batches:
            span = range(self.share.position(batch), self.share.position(batch + 1))
            stops = self._stream_positions(span.stop)
            passes_a_window = any(map(operator.gt, stops, window_ends))
            if spans and (len(spans) == limit or not span or passes_a_window):
                yield self._chunk(spans)
                spans = []
            if not spans:
                window_ends = [stream.window_end(stop) for stream, stop in zip(self.streams, stops, strict=True)]
            spans.append(span)
        if spans:
            yield self._chunk(spans)

    def _stream_positions(self, position: int) -> list[int]:
        """Return how many records of each dataset come before this position of the rank."""
        if len(self.streams) == 1:
            return [position]
        if position == len(self._positions):
            return [stream.edges[-1] for stream in self.streams]
        number = bisect_right(self._positions.offsets, position) - 1
        position_in_epoch = self._positions.ranges[number][position - self._positions.offsets[number]]
        counts = counts_before(self._quotas, position_in_epoch)
        return [count + shift for count, shift in zip(counts, self._shifts[number], strict=True)]

    def _chunk(self, spans: list[range]) -> DecodeChunk:
        sizes = [len(span) for span in spans]
        are_adjacent = sum(sizes) == spans[-1].stop - spans[0].start
        if are_adjacent:
            spans = [range(spans[0].start, spans[-1].stop)]
        bounds = [(self._stream_positions(span.start), self._stream_positions(span.stop)) for span in spans]
        by_dataset = [
            stream.read([range(starts[dataset], stops[dataset]) for starts, stops in bounds])
            for dataset, stream in enumerate(self.streams)
        ]
        needed = [records.needed for records in by_dataset]
        if len(by_dataset) == 1 or not sum(sizes):
            return DecodeChunk(sizes, np.zeros(sum(sizes), np.int64), by_dataset[0].slices, by_dataset[0].rows, needed)
        in_epoch = (part for span in spans for part in self._positions.cut(span.start, span.stop))
        datasets = np.concatenate([datasets_at(self._quotas, part) for part in in_epoch])
        slices = np.empty_like(datasets)
        rows = np.empty_like(datasets)
        for dataset, records in enumerate(by_dataset):
            slices[datasets == dataset] = records.slices
            rows[datasets == dataset] = records.rows
        return DecodeChunk(sizes, datasets, slices, rows, needed)


def _edges_of_shares(records: int, layout: RankLayout) -> list[int]:
    """Return the edges of the ranges that are shuffled apart: each rank's share, and what drop_remainder leaves."""
    shares = [share_of(records, layout, rank) for rank in range(layout.world_size)]
    return [*(share.start for share in shares), shares[-1].stop, records]


def _overlapped(edges: Sequence[int], span: range) -> range:
    """Return the numbers of the intervals between these edges that the span reaches."""
    return range(bisect_right(edges, span.start) - 1, bisect_right(edges, span.stop - 1))
