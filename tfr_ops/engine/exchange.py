"""Sorting a partition by a 64-bit key, through the store, with no machine holding more than a unit of it.

Each unit writes its records as a sorted run, in blocks. The runs' block tables together estimate how bytes are
spread over the keys, so the keys can be cut into ranges of equal size. Where a range would be read from too many
runs, groups of runs are first merged into narrower ones, so requests grow with the input and not with its square.
"""

import uuid
from collections.abc import Iterator
from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import PlainSerializer, PlainValidator

from tfr_ops.document import Document
from tfr_ops.records.arrays import ChunkedSpans, from_numpy, offsets_of, stable_order, to_numpy, value_offsets, whole
from tfr_ops.records.ipc import from_ipc, ipc_pieces, to_ipc
from tfr_ops.spill import batched
from tfr_ops.storage import Store
from tfr_ops.transforms.batches import FRAME

KEY = "__key"
GROUPS = ""
"""In place of a split's name: the runs before a later step hold all splits."""
UNIT_SIZE = 32 * 2**20
"""About how many bytes of frames a unit holds."""
FAN_IN = 64
"""How many runs are merged as one group."""
BLOCKS = 4 * FAN_IN
"""The most blocks that a run is cut into."""
_SMALLEST_BLOCK = 64 * 2**10
_BLOCKS_AT_ONCE = 16
"""The records of this many blocks are gathered together, since one alone is too few to be worth a call."""
# LZ4 takes longer than a disk needs for the bytes that it saves of a text, but not longer than a network.
_MIN_RATIO_ON_DISK = 3.5
_MIN_RATIO_IN_BUCKET = 1.25

UInt64Array = Annotated[
    np.ndarray, PlainValidator(lambda values: np.array(values, np.uint64)), PlainSerializer(np.ndarray.tolist)
]


class SortedRun(Document):
    """Block i lies at offsets[i:i + 2], holds `sizes[i]` bytes of frames, and has keys from keys[i] to keys[i + 1]."""

    path: str
    keys: UInt64Array
    offsets: UInt64Array
    sizes: UInt64Array

    @property
    def size(self) -> int:
        return int(self.sizes.sum())


class KeyRange(Document):
    """The records with low <= key < high, and the bytes of the runs that they lie in."""

    low: int
    high: int
    slices: list[tuple[str, int, int]]


def frame_sizes(table: pa.Table) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.int64), *(np.diff(value_offsets(chunk)) for chunk in table[FRAME].chunks)])


class SortedRecords:
    """Records in the order of their keys. The frames stay where they are until a few of them are asked for."""

    def __init__(self, table: pa.Table, rows: np.ndarray) -> None:
        keys = to_numpy(table[KEY])[rows]
        order = stable_order(keys)
        self.keys = keys[order]
        self._rows = rows[order]
        self._frames = ChunkedSpans(table[FRAME])
        self._others = table.drop([FRAME]).combine_chunks()
        self.sizes = self._frames.sizes[self._rows]

    def frames(self, start: int, stop: int) -> pa.LargeBinaryArray:
        return self._frames.take(self._rows[start:stop])

    def table(self, start: int, stop: int) -> pa.Table:
        return self._others.take(from_numpy(self._rows[start:stop])).append_column(FRAME, self.frames(start, stop))

    def column(self, name: str, start: int, stop: int) -> pa.Array | None:
        rows = from_numpy(self._rows[start:stop])
        return whole(self._others[name].take(rows)) if name in self._others.column_names else None

    def cuts(self, pieces: int, start: int = 0, stop: int | None = None) -> list[tuple[int, int]]:
        """Up to that many spans of rows, as equal in bytes as the records allow."""
        totals = offsets_of(self.sizes[start:stop])
        middles = (totals[:-1] + totals[1:]) / 2
        edges = np.unique(np.searchsorted(middles, np.linspace(0, totals[-1], pieces + 1))) + start
        return list(zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True))


def write_run(store: Store, folder: str, records: SortedRecords, *, compress: bool = True) -> SortedRun:
    blocks = records.cuts(min(BLOCKS, max(1, int(records.sizes.sum()) // _SMALLEST_BLOCK)))
    path = f"{folder}/run-{uuid.uuid4().hex}"
    offsets = [0]
    compress = compress and is_worth_compressing(store, records.table(*blocks[0]))
    with store.spool(durable=False) as file:
        for neighbours in batched(blocks, _BLOCKS_AT_ONCE):
            first = neighbours[0][0]
            table = records.table(first, neighbours[-1][1])
            for start, stop in neighbours:
                pieces = ipc_pieces(table[start - first : stop - first], compress=compress)
                offsets.append(offsets[-1] + sum(map(file.write, pieces)))
        store.create_from(path, file)
    keys = [*(int(records.keys[start]) for start, _ in blocks), int(records.keys[-1])]
    sizes = [int(records.sizes[start:stop].sum()) for start, stop in blocks]
    return SortedRun(path=path, keys=keys, offsets=offsets, sizes=sizes)


def is_worth_compressing(store: Store, block: pa.Table) -> bool:
    """Narrow records repeat their features' names, and shrink to a quarter. Pictures and vectors do not shrink."""
    ratio = len(to_ipc(block, compress=False)) / len(to_ipc(block))
    return ratio >= (_MIN_RATIO_ON_DISK if store.is_local else _MIN_RATIO_IN_BUCKET)


def read_range(store: Store, wanted: KeyRange) -> SortedRecords:
    table = pa.concat_tables(_read_slices(store, wanted))
    return SortedRecords(table, np.flatnonzero(_is_within(table, wanted)))


def stream_range(store: Store, wanted: KeyRange) -> Iterator[pa.Table]:
    """The range's records in no order, for a range that may be larger than a unit."""
    return (table.filter(from_numpy(_is_within(table, wanted))) for table in _read_slices(store, wanted))


def _read_slices(store: Store, wanted: KeyRange) -> Iterator[pa.Table]:
    return store.fetch_ahead(lambda where: from_ipc(store.read(*where)), wanted.slices, ahead=8)


def _is_within(table: pa.Table, wanted: KeyRange) -> np.ndarray:
    keys = to_numpy(table[KEY])
    return (keys >= np.uint64(wanted.low)) & (keys <= np.uint64(wanted.high - 1))  # `high` may be 2**64.
