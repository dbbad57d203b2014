"""The planner's side of the exchange: from the block tables of sorted runs to the ranges that units read.

run    the records that one unit has sorted by key, stored as blocks
range  the keys that one later unit reads, with the slice of each run that holds them
point  a key that stands for an equal share of one run's bytes. The points of all runs say where to cut
"""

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
"""One past the highest key."""
_POINTS = 2**20
"""About how many points all runs give together, within these bounds for each run."""
_MIN_POINTS_PER_RUN = 16
_MAX_POINTS_PER_BLOCK = 16
_POINTS_AT_ONCE = 2**16
_SHIFTS = 997
"""How many different shifts the points of runs can have. It is a prime, so that regular keys get all of them."""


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
        by_first_key = np.argsort(firsts, kind="stable")
        opened = 0
        open_runs: dict[int, SortedRun] = {}
        for number, (low, high) in enumerate(pairwise(edges)):
            if low == high:
                continue
            lowest = np.uint64(low)
            highest = np.uint64(high - 1)
            while opened < len(by_first_key) and firsts[by_first_key[opened]] <= highest:
                index = int(by_first_key[opened])
                open_runs[index] = self._runs[index]
                opened += 1
            open_runs = {index: run for index, run in sorted(open_runs.items()) if run.keys[-1] >= lowest}
            if open_runs:
                yield number, _range(open_runs.values(), low, high)

    def within(self, low: int, high: int) -> KeyRange:
        """The range of the keys from `low` up to, but not including, `high`."""
        firsts, lasts = self._ends()
        overlapping = np.flatnonzero((firsts <= np.uint64(high - 1)) & (lasts >= np.uint64(low)))
        return _range(self._load(overlapping), low, high)

    def is_crowded(self) -> bool:
        """Whether a range of a unit's size would be read from too many runs."""
        limit = 2 * exchange.FAN_IN
        if len(self) <= limit:
            return False
        firsts, lasts = np.sort(self._ends())
        # At the first key of each run: how many runs have begun, and how many of those have ended.
        begun = np.arange(1, len(self) + 1)
        ended = np.searchsorted(lasts, firsts, side="left")
        runs_per_unit = len(self) * exchange.UNIT_SIZE / self.size
        return max((begun - ended).max(), runs_per_unit) > limit

    def merges(self) -> Iterator[KeyRange]:
        """Ranges over groups of nearby runs. Each is to be written as one run, and those overlap FAN_IN times less."""
        firsts, lasts = self._ends()
        sums = firsts + lasts
        has_overflowed = sums < firsts
        by_middle_key = np.lexsort((sums, has_overflowed))
        for start in range(0, len(by_middle_key), exchange.FAN_IN):
            group = RunIndex(self._load(by_middle_key[start : start + exchange.FAN_IN]))
            units = math.ceil(group.size / exchange.UNIT_SIZE)
            yield from (key_range for _, key_range in group.cut([1] * units))

    def _load(self, indexes: np.ndarray) -> Iterator[SortedRun]:
        return (self._runs[index] for index in indexes.tolist())

    def _quantiles(self, fractions: np.ndarray) -> list[int]:
        """The keys below which about these fractions of all bytes lie."""
        if not len(fractions):
            return []
        most_points = _MAX_POINTS_PER_BLOCK * exchange.BLOCKS
        points_per_run = max(_MIN_POINTS_PER_RUN, min(most_points, _POINTS // len(self)))
        total_weight = points_per_run * self.size  # Each point weighs as much as its whole run.
        targets = fractions * total_weight
        quantiles = list[int]()
        weight_below = 0
        for points, weights in self._sorted_points(points_per_run):
            totals = weight_below + np.cumsum(weights)
            reached = targets[len(quantiles) : np.searchsorted(targets, totals[-1], side="right")]
            quantiles += points[np.searchsorted(totals, reached)].tolist()
            weight_below = totals[-1]
            last_point = int(points[-1])
        unreached = len(targets) - len(quantiles)
        return quantiles + [last_point] * unreached

    def _sorted_points(self, points_per_run: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The points of all runs in order, with their weights, in batches.

        A point waits until no run that is still to come can have a lower one.
        """
        firsts = self._ends()[0]
        runs_at_once = max(1, _POINTS_AT_ONCE // points_per_run)
        by_first_key = np.argsort(firsts, kind="stable")
        points = np.zeros(0, np.uint64)
        weights = np.zeros(0, np.int64)
        for start in range(0, len(by_first_key), runs_at_once):
            stop = start + runs_at_once
            new_points = []
            sizes = []
            for run in self._load(by_first_key[start:stop]):
                new_points.append(_points(run, points_per_run))
                sizes.append(run.size)
            points = np.concatenate([points, *new_points])
            weights = np.concatenate([weights, np.repeat(sizes, points_per_run)])
            order = np.argsort(points, kind="stable")
            points = points[order]
            weights = weights[order]
            is_last_batch = stop >= len(by_first_key)
            ready = len(points) if is_last_batch else np.searchsorted(points, firsts[by_first_key[stop]])
            if ready:
                yield points[:ready], weights[:ready]
            points = points[ready:]
            weights = weights[ready:]


def all_of(run: SortedRun) -> KeyRange:
    return _range([run], 0, _END)


def _range(runs: Iterable[SortedRun], low: int, high: int) -> KeyRange:
    lowest = np.uint64(low)
    highest = np.uint64(high - 1)
    return KeyRange(low=low, high=high, slices=[_slice(run, lowest, highest) for run in runs])


def _slice(run: SortedRun, lowest: np.uint64, highest: np.uint64) -> tuple[str, int, int]:
    """The run's path, and the bytes of those of its blocks that may hold these keys."""
    start = run.keys[1:].searchsorted(lowest, side="left")
    stop = run.keys[:-1].searchsorted(highest, side="right")
    return run.path, int(run.offsets[start]), int(run.offsets[stop])


def _points(run: SortedRun, count: int) -> np.ndarray:
    """Keys at equal distances through the run's bytes, taking a block's bytes as evenly spread over its keys."""
    # Shifted differently in each run, or the points of similar runs would bunch together.
    shift = (int(run.keys[0]) % _SHIFTS + 0.5) / _SHIFTS
    byte_offsets = (np.arange(count) + shift) / count * run.size
    positions = np.interp(byte_offsets, offsets_of(run.sizes), range(len(run.keys)))  # 2.5 is halfway through block 2.
    blocks = positions.astype(np.int64)
    into_block = np.diff(run.keys)[blocks] * (positions - blocks)
    return run.keys[blocks] + into_block.astype(np.uint64)
