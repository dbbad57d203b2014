"""Plans which records one rank reads in the rest of an epoch, and groups its batches into chunks to decode.

The epoch's first layout fixes the record at each position. Later layouts only divide the remaining positions again.
The workers of a rank take its batches in turn, so the number of workers does not change the order.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tfr_ops.loaders.epoch import Epoch, ShardSlice
from tfr_ops.loaders.interleave import counts_before, datasets_at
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


class DatasetStream:
    """The records that a rank reads from one dataset, as a sequence of windows or parts of them."""

    def __init__(self) -> None:
        self.slices: list[ShardSlice] = []
        self.edges = [0]
        self._parts: list[_WindowPart] = []
        self._current: tuple[int, np.ndarray, np.ndarray] | None = None

    def extend(self, epoch: Epoch, start: int, stop: int) -> None:
        for window, (first, last) in enumerate(pairwise(epoch.edges)):
            if (length := min(stop, last) - max(start, first)) > 0:
                skipped = max(start - first, 0)
                known = len(self.slices)
                self.slices += [epoch.slices[at] for at in epoch.windows[window]]
                kept = slice(skipped, skipped + length)
                self._parts.append(_WindowPart(epoch, window, kept, range(known, len(self.slices))))
                self.edges.append(self.edges[-1] + length)

    def window_end(self, stop: int) -> int:
        """Return the end of the window that holds the record before `stop`."""
        return self.edges[min(bisect_right(self.edges, max(stop - 1, 0)), len(self.edges) - 1)]

    def read(self, spans: Sequence[range]) -> tuple[np.ndarray, np.ndarray, range]:
        """Return the slices and the rows of the records in these ascending spans, and the slices that they need."""
        pieces = []
        touched = []
        for span in filter(None, spans):
            for at in range(bisect_right(self.edges, span.start) - 1, bisect_right(self.edges, span.stop - 1)):
                part = slice(max(span.start - self.edges[at], 0), span.stop - self.edges[at])
                pieces.append([values[part] for values in self._window(at)])
                touched.append(self._parts[at].slices)
        if not pieces:
            return np.zeros(0, np.int64), np.zeros(0, np.int64), range(0)
        slices, rows = map(np.concatenate, zip(*pieces, strict=True))
        return slices, rows, range(touched[0].start, touched[-1].stop)

    def _window(self, at: int) -> tuple[np.ndarray, np.ndarray]:
        if self._current is None or self._current[0] != at:
            part = self._parts[at]
            slices, rows = part.epoch.window(part.window)
            self._current = at, slices[part.kept] + part.slices.start, rows[part.kept]
        return self._current[1:]


class RankPlan:
    def __init__(
        self,
        selections: Sequence[RecordSelection],
        quotas: Sequence[int],
        earlier: Sequence[LayoutProgress],
        layout: RankLayout,
        rank: int,
        seed: tuple[int, ...] | None,
    ) -> None:
        """`quotas` are the numbers of records that each dataset gives to an epoch."""
        self._quotas = quotas
        total = sum(quotas)
        left = remaining(total, earlier)
        self.share = share = share_of(len(left), layout, rank, resumed=bool(earlier))
        own = left.cut(share.start, share.start + share.position(share.batches))
        first = earlier[0].layout if earlier else layout
        # Each rank of the first layout shuffles its own range. What drop_remainder leaves is one more range.
        shares = [share_of(total, first, number) for number in range(first.world_size)]
        bounds = [*(one.start for one in shares), shares[-1].start + shares[-1].position(shares[-1].batches), total]
        self.streams = [DatasetStream() for _ in selections]
        self._counts: list[list[int]] = []
        """For each of the rank's ranges, what turns an epoch's counts by dataset into positions in the streams."""
        pieces = [
            Pieces(selection, quota, first.world_size, shuffle=seed is not None)
            for selection, quota in zip(selections, quotas, strict=True)
        ]
        ranges = []
        epochs = {}
        for span in own:
            for at in range(bisect_right(bounds, span.start) - 1, bisect_right(bounds, span.stop - 1)):
                ranges.append(range(max(span.start, bounds[at]), min(span.stop, bounds[at + 1])))
                low, high, start, stop = (
                    counts_before(quotas, position)
                    for position in (bounds[at], bounds[at + 1], ranges[-1].start, ranges[-1].stop)
                )
                if not ranges[-1]:
                    continue
                self._counts.append([stream.edges[-1] - start[i] for i, stream in enumerate(self.streams)])
                for i, stream in enumerate(self.streams):
                    if (at, i) not in epochs:
                        epochs[at, i] = Epoch(pieces[i], range(low[i], high[i]), seed and (*seed, i))
                    stream.extend(epochs[at, i], start[i] - low[i], stop[i] - low[i])
        self._positions = RangeList(ranges)

    def chunks(self, batches: range, limit: int) -> Iterator[DecodeChunk]:
        """Group batches into chunks of up to `limit`.

        A chunk ends with its window, so it never waits for a later shard. An empty batch is a chunk of its own.
        """
        spans: list[range] = []
        ends: list[int] = []
        for batch in batches:
            span = range(self.share.position(batch), self.share.position(batch + 1))
            stops = self._stream_positions(span.stop)
            if spans and (len(spans) == limit or not span or any(map(int.__gt__, stops, ends))):
                yield self._chunk(spans)
                spans = []
            if not spans:
                ends = [stream.window_end(stop) for stream, stop in zip(self.streams, stops, strict=True)]
            spans.append(span)
        if spans:
            yield self._chunk(spans)

    def _stream_positions(self, position: int) -> list[int]:
        """Return how many records of each dataset come before this position of the rank."""
        if len(self.streams) == 1:
            return [position]
        if position == len(self._positions):
            return [stream.edges[-1] for stream in self.streams]
        at = bisect_right(self._positions.offsets, position) - 1
        counts = counts_before(self._quotas, self._positions.ranges[at][position - self._positions.offsets[at]])
        return [count + shift for count, shift in zip(counts, self._counts[at], strict=True)]

    def _chunk(self, spans: list[range]) -> DecodeChunk:
        sizes = list(map(len, spans))
        if sum(sizes) == spans[-1].stop - spans[0].start:
            spans = [range(spans[0].start, spans[-1].stop)]
        bounds = [(self._stream_positions(span.start), self._stream_positions(span.stop)) for span in spans]
        found = [
            stream.read([range(start[i], stop[i]) for start, stop in bounds]) for i, stream in enumerate(self.streams)
        ]
        needed = [needs for _, _, needs in found]
        datasets = np.zeros(sum(sizes), np.int64)
        if len(found) == 1 or not len(datasets):
            return DecodeChunk(sizes, datasets, found[0][0], found[0][1], needed)
        parts = (part for span in spans for part in self._positions.cut(span.start, span.stop))
        datasets = np.concatenate([datasets_at(self._quotas, part) for part in parts])
        slices = np.empty_like(datasets)
        rows = np.empty_like(datasets)
        for i, (own_slices, own_rows, _) in enumerate(found):
            slices[datasets == i] = own_slices
            rows[datasets == i] = own_rows
        return DecodeChunk(sizes, datasets, slices, rows, needed)
