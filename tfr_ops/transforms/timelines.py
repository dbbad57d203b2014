"""Finding the events of a key before a time, for many keys and times at once."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.compiled import inline, kernel
from tfr_ops.records.arrays import from_numpy, is_valid, offsets_of, read_only, to_numpy, whole
from tfr_ops.records.codec import encode
from tfr_ops.records.hashing import GOLDEN
from tfr_ops.spec import Features

KEY_TYPES = "string", "int64", "bool", "timestamp", "class_label", "bytes"
NO_KEY = -1
_SLOTS_PER_KEY = 4
_HALF = np.uint64(32)  # Of the bits of a hash.


def keys_of(table: pa.Table, key: Features) -> pa.Array:
    """One value for each record, which is equal where the keys are, and missing where a part of the key is."""
    columns = [whole(table[name]) for name in key]
    if len(columns) == 1:
        return columns[0]
    is_whole = np.logical_and.reduce([is_valid(column) for column in columns])
    return pc.if_else(from_numpy(is_whole), encode(table, key), pa.nulls(len(table), pa.large_binary()))


class KeyNumbers:
    """Numbers some keys from 0, and looks others up among them."""

    def __init__(self, keys: pa.Array) -> None:
        self._distinct = pc.unique(keys).drop_null()
        self._slots = None
        if keys.type == pa.int64() and len(self._distinct):  # Arrow's own lookup takes twice as long.
            self._slots = _slots_of(read_only(to_numpy(self._distinct)))

    def of(self, keys: pa.Array) -> np.ndarray:
        """NO_KEY for one that is missing or not among them."""
        if self._slots is None or keys.null_count:
            return to_numpy(pc.index_in(keys, self._distinct).fill_null(NO_KEY)).astype(np.int64)
        return _look_up(read_only(to_numpy(keys)), read_only(to_numpy(self._distinct)), self._slots)


@inline
def _slot_of(key: int, distinct: np.ndarray, slots: np.ndarray) -> int:
    """Where a hash table has the key's number, or else the empty slot in which that belongs."""
    last = np.uint64(len(slots) - 1)
    slot = ((np.uint64(key) * GOLDEN) >> _HALF) * np.uint64(len(slots)) >> _HALF  # Consecutive ids spread evenly.
    # With `and`, the CPU would have to guess whether each key is there.
    while (slots[slot] != NO_KEY) & (distinct[slots[slot]] != key):
        slot = (slot + np.uint64(1)) & last
    return slot  # type: ignore[return-value]


@kernel
def _slots_of(distinct: np.ndarray) -> np.ndarray:
    size = 1
    while size < _SLOTS_PER_KEY * len(distinct):
        size *= 2
    slots = np.full(size, NO_KEY, np.int32)
    for number, key in enumerate(distinct):
        slots[_slot_of(key, distinct, slots)] = number
    return slots


@kernel
def _look_up(keys: np.ndarray, distinct: np.ndarray, slots: np.ndarray) -> np.ndarray:
    numbers = np.empty(len(keys), np.int64)
    for row, key in enumerate(keys):
        numbers[row] = slots[_slot_of(key, distinct, slots)]
    return numbers


def microseconds(times: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A missing time becomes 0."""
    numbers = whole(times).view(pa.int64())
    return to_numpy(numbers.fill_null(0) if numbers.null_count else numbers)


class Timelines:
    """Events in the order of their keys and then their times. Those of the same moment stay in the order given."""

    def __init__(self, keys: np.ndarray, times: np.ndarray) -> None:
        """`keys` are numbers from 0. Events with NO_KEY are left out."""
        self._edges = offsets_of(np.bincount(keys + 1)[1:])
        """Where the events of each key begin."""
        self.order = np.empty(self._edges[-1], np.int64)
        """The events' rows."""
        self._times = np.empty_like(self.order)
        _sort_events(keys, read_only(times), self._edges, self.order, self._times)

    def ranges(self, keys: np.ndarray, ends: np.ndarray, span: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Where in `order` each key's events start and stop that have end - span <= time < end. NO_KEY has none."""
        starts = np.full(len(ends), np.iinfo(np.int64).min) if span is None else ends - span
        return (
            _first_from(keys, read_only(starts), self._edges, self._times),
            _first_from(keys, read_only(ends), self._edges, self._times),
        )


@kernel
def _sort_events(keys: np.ndarray, times: np.ndarray, edges: np.ndarray, order: np.ndarray, out: np.ndarray) -> None:
    """A counting sort by key. Most events come in the order of time, so few keys need a sort of their own."""
    places = edges[:-1].copy()
    for row, key in enumerate(keys):
        if key != NO_KEY:
            order[places[key]] = row
            out[places[key]] = times[row]
            places[key] += 1
    for key in range(len(places)):
        start = edges[key]
        stop = edges[key + 1]
        if not _is_sorted(out, start, stop):
            by_time = start + np.argsort(out[start:stop], kind="mergesort")
            order[start:stop] = order[by_time]
            out[start:stop] = out[by_time]


@inline
def _is_sorted(values: np.ndarray, start: int, stop: int) -> bool:
    descents = 0
    for at in range(start + 1, stop):
        descents += values[at] < values[at - 1]
    return descents == 0


@kernel
def _first_from(keys: np.ndarray, moments: np.ndarray, edges: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For each key, the place of its first event at or after the moment, or else the place after its last."""
    places = np.zeros(len(keys), np.int64)
    for row, key in enumerate(keys):
        if 0 <= key < len(edges) - 1:
            places[row] = edges[key] + np.searchsorted(times[edges[key] : edges[key + 1]], moments[row])
    return places
