"""The planner's side of the exchange: from the block tables of sorted runs to the ranges that units read."""

import math
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from tfr_ops.engine import exchange
from tfr_ops.engine.exchange import KeyRange, SortedRun
from tfr_ops.records.arrays import offsets_of
from tfr_ops.spill import Spilled

_END = 2**64
_POINTS = 2**20
_POINTS_AT_ONCE = 2**16


class RunIndex:
    """Only each run's first and last key stay in memory. Its block table is loaded while a range overlaps it."""

    def __init__(self, runs: Iterable[SortedRun] = ()) -> None:
        self._runs = Spilled[SortedRun](page_size=1)
        self._keys = array("Q")
        self.size = 0
        for run in runs:
            self.append(run)

    def append(self, run: SortedRun) -> None:
        self._runs.append(run)
        self._keys.extend([int(run.keys[0]), int(run.keys[-1])])
        self.size += run.size

    def __len__(self) -> int:
        return len(self._runs)

    def __iter__(self) -> Iterator[SortedRun]:
        return iter(self._runs)

    def _ends(self) -> np.ndarray:
        """Two rows: the first key of each run, and its last."""
        return np.frombuffer(self._keys, np.uint64).reshape(-1, 2).T

    def cut(self, shares: Sequence[float]) -> Iterator[tuple[int, KeyRange]]:
        """Ranges that hold about these shares of the bytes, with their numbers. Those known to be empty are skipped."""
        edges = [0, *self._quantiles(np.cumsum(shares)[:-1] / sum(shares)), _END]
        firsts = self._ends()[0]
        order = np.argsort(firsts, kind="stable")
        opened = 0
        open_runs: dict[int, SortedRun] = {}
        for number, (low, high) in enumerate(pairwise(edges)):
            if low == high:
                continue
            lowest = np.uint64(low)
            highest = np.uint64(high - 1)
            while opened < len(order) and firsts[at := int(order[opened])] <= highest:
                open_runs[at] = self._runs[at]
                opened = opened + 1
            open_runs = {at: run for at, run in sorted(open_runs.items()) if run.keys[-1] >= lowest}
            if open_runs:
                yield number, _range(open_runs.values(), low, high)

    def within(self, low: int, high: int) -> KeyRange:
        firsts, lasts = self._ends()
        overlapping = np.flatnonzero((firsts <= np.uint64(high - 1)) & (lasts >= np.uint64(low)))
        return _range((self._runs[at] for at in overlapping.tolist()), low, high)

    def is_crowded(self) -> bool:
        """Whether a range of a unit's size would be read from too many runs."""
        firsts, lasts = np.sort(self._ends())
        overlap = np.arange(1, len(self) + 1) - np.searchsorted(lasts, firsts, side="left")
        limit = 2 * exchange.FAN_IN
        return len(self) > limit and max(overlap.max(), len(self) * exchange.UNIT_SIZE / self.size) > limit

    def merges(self) -> Iterator[KeyRange]:
        """Each is to be written as one run. Those then overlap FAN_IN times less."""
        firsts, lasts = self._ends()
        sums = firsts + lasts
        nearby = np.lexsort((sums, sums < firsts))  # By the sum, with its carry.
        for start in range(0, len(nearby), exchange.FAN_IN):
            group = RunIndex(self._runs[at] for at in nearby[start : start + exchange.FAN_IN].tolist())
            yield from (wanted for _, wanted in group.cut([1] * math.ceil(group.size / exchange.UNIT_SIZE)))

    def _quantiles(self, fractions: np.ndarray) -> list[int]:
        """From points at equal steps through each run, taking a block's bytes as evenly spread over its keys."""
        if not len(fractions):
            return []
        count = max(16, min(16 * exchange.BLOCKS, _POINTS // len(self)))
        wanted = fractions * (count * self.size)
        found = list[int]()
        below = 0
        for places, weights in self._sorted_points(count):
            totals = below + np.cumsum(weights)
            reached = wanted[len(found) : np.searchsorted(wanted, totals[-1], side="right")]
            found += places[np.searchsorted(totals, reached)].tolist()
            below = totals[-1]
            last = int(places[-1])
        return found + [last] * (len(wanted) - len(found))

    def _sorted_points(self, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """In batches, with their weights. A point waits until no run that is still to come can have a lower one."""
        firsts = self._ends()[0]
        step = max(1, _POINTS_AT_ONCE // count)
        order = np.argsort(firsts, kind="stable")
        places = np.zeros(0, np.uint64)
        weights = np.zeros(0, np.int64)
        for start in range(0, len(order), step):
            runs = map(self._runs.__getitem__, order[start : start + step].tolist())
            points, sizes = zip(*((_points(run, count), run.size) for run in runs), strict=True)
            places = np.concatenate([places, *points])
            weights = np.concatenate([weights, np.repeat(sizes, count)])
            by_place = np.argsort(places, kind="stable")
            places = places[by_place]
            weights = weights[by_place]
            ready = np.searchsorted(places, firsts[order[start + step]]) if start + step < len(order) else len(places)
            if ready:
                yield places[:ready], weights[:ready]
            places = places[ready:]
            weights = weights[ready:]


def all_of(run: SortedRun) -> KeyRange:
    return _range([run], 0, _END)


def _range(runs: Iterable[SortedRun], low: int, high: int) -> KeyRange:
    lowest = np.uint64(low)
    highest = np.uint64(high - 1)
    return KeyRange(low=low, high=high, slices=[_slice(run, lowest, highest) for run in runs])


def _slice(run: SortedRun, lowest: np.uint64, highest: np.uint64) -> tuple[str, int, int]:
    start = run.keys[1:].searchsorted(lowest, side="left")
    stop = run.keys[:-1].searchsorted(highest, side="right")
    return run.path, int(run.offsets[start]), int(run.offsets[stop])


def _points(run: SortedRun, count: int) -> np.ndarray:
    # Shifted differently in each run, or the points of similar runs would bunch together.
    shift = (int(run.keys[0]) % 997 + 0.5) / 997
    steps = np.interp((np.arange(count) + shift) / count * run.size, offsets_of(run.sizes), range(len(run.keys)))
    blocks = steps.astype(np.int64)
    return run.keys[blocks] + (np.diff(run.keys)[blocks] * (steps - blocks)).astype(np.uint64)
