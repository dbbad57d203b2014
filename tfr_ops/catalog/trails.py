"""What builds keep for the partitions after them, and what each has seen of those before it.

    trail  the few columns that a step has read of one partition, sorted by the hash of its key
    reach  the times that a step has looked back on for one partition, with a key of all that lay there

A build is out of date once its reach has another key, as when a partition within it is corrected, added or dropped.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from tfr_ops.catalog.holds import read_named_by_hash
from tfr_ops.document import Document, sha256
from tfr_ops.spec import digest
from tfr_ops.storage import Store, fetch_ahead
from tfr_ops.timeline import natural_key

Slice = tuple[str, int, int]
"""The path of a file, and a range of its bytes."""
ORDERS = ".orders"
"""Beside each file of a trail lies the ORDER of each of its rows, which only `erase` reads."""
EARLIEST = -(2**63)
LATEST = 2**63 - 1
_HASH_DIGITS = 24
_HASHES_KEPT = 2**15
"""Each version of a backfill has all the trails of the one before."""


class Period(Document):
    """From the first to the last microsecond, both included. Without bounds, it is all of time."""

    first: int = EARLIEST
    last: int = LATEST

    def joined(self, other: "Period") -> "Period":
        return Period(first=min(self.first, other.first), last=max(self.last, other.last))


class Reach(Document):
    period: Period
    key: str
    """A digest of the trails within it, or of the rows that the side of an as-of join has there."""
    is_of_side: bool = False


Reaches = dict[str, Reach]
"""By the label of the step."""


class TrailFile(Document):
    """Block i lies at offsets[i:i + 2], and has the hashes from keys[i] to keys[i + 1]."""

    name: str
    keys: list[int]
    offsets: list[int]


class TrailIndex(Document):
    """The files lie beside it. No key is in two of them."""

    files: list[TrailFile]


class Trail(Document):
    path: str
    """That of its index. It and each file are named by the hash of their bytes."""
    size: int
    """The bytes of its columns in memory."""
    period: Period
    """The times of its records."""

    @classmethod
    def write(cls, store: Store, folder: str, files: Iterable[TrailFile], size: int, period: Period) -> Self:
        data = TrailIndex(files=list(files)).to_bytes()
        path = f"{folder}/{trail_name(data)}.json"
        store.create(path, data)
        return cls(path=path, size=size, period=period)

    @property
    def name(self) -> str:
        """Equal for trails with the same content."""
        return self.path.rpartition("/")[2]

    def open(self, store: Store) -> "OpenTrail":
        data = read_named_by_hash(store, self.path)
        return OpenTrail(self.path.rpartition("/")[0], TrailIndex.from_bytes(data, store.uri(self.path)))

    def copied(self, source: Store, target: Store, folder: str) -> Self:
        """The index comes last, so whoever finds it finds the files."""

        def copy(path: str) -> str:
            new_path = f"{folder}/{path.rpartition('/')[2]}"
            target.create(new_path, source.read(path))
            return new_path

        paths = [path + ending for path in self.open(source).paths for ending in ("", ORDERS)]
        list(fetch_ahead(copy, paths, ahead=4))
        return self.model_copy(update={"path": copy(self.path)})


class OpenTrail:
    def __init__(self, folder: str, index: TrailIndex) -> None:
        self._files = {f"{folder}/{file.name}": file for file in index.files}

    @property
    def paths(self) -> list[str]:
        return list(self._files)

    def slices(self, lowest: int = 0, highest: int = 2**64 - 1) -> list[Slice]:
        """The blocks that may hold the keys with these hashes."""
        slices = []
        for path, file in self._files.items():
            start = bisect_left(file.keys, lowest, lo=1) - 1
            stop = bisect_right(file.keys, highest, hi=len(file.keys) - 1)
            if start < stop:
                slices.append((path, file.offsets[start], file.offsets[stop]))
        return slices


def trail_name(data: bytes) -> str:
    return f"trail-{sha256(data)[:_HASH_DIGITS]}"


class StepTrails:
    """One step's trails, in the order of their partitions. It holds arrays, since a run asks about thousands."""

    def __init__(self, trails: Mapping[str, Trail]) -> None:
        self._names = sorted(trails, key=natural_key)
        self._trails = [trails[name] for name in self._names]
        self._firsts = np.array([trail.period.first for trail in self._trails], np.int64)
        self._lasts = np.array([trail.period.last for trail in self._trails], np.int64)

    def seen_from(self, partition: str | None, period: Period) -> dict[str, Trail]:
        """Those of the earlier partitions that have records in the period. With None, all partitions are earlier."""
        return {self._names[place]: self._trails[place] for place in self._places(partition, period).tolist()}

    def reach(self, partition: str, period: Period) -> Reach:
        return Reach(period=period, key=f"{self._hashes[self._places(partition, period)].sum():016x}")

    def _places(self, partition: str | None, period: Period) -> np.ndarray:
        end = None if partition is None else bisect_left(self._names, natural_key(partition), key=natural_key)
        return np.flatnonzero((self._firsts[:end] <= period.last) & (self._lasts[:end] >= period.first))

    @cached_property
    def _hashes(self) -> np.ndarray:
        pairs = zip(self._names, self._trails, strict=True)
        return np.array([_hash_of(name, trail.name) for name, trail in pairs], np.uint64)


@lru_cache(_HASHES_KEPT)
def _hash_of(partition: str, trail: str) -> int:
    return int(digest(partition, trail)[:16], 16)


class Trails:
    """The trails of some partitions, by step."""

    def __init__(self, trails: Mapping[str, Mapping[str, Trail] | None]) -> None:
        """`trails` has each partition's, by the label of the step."""
        self._trails = trails
        self._steps: dict[str, StepTrails] = {}

    def of(self, label: str) -> StepTrails:
        if label not in self._steps:
            having = {name: trails[label] for name, trails in self._trails.items() if trails and label in trails}
            self._steps[label] = StepTrails(having)
        return self._steps[label]

    def renewed(self, partition: str, reaches: Reaches) -> Reaches:
        """The reaches with the keys that they have now. Those of sides stay as they are."""
        return {
            label: reach if reach.is_of_side else self.of(label).reach(partition, reach.period)
            for label, reach in reaches.items()
        }


def key_of_reaches(reaches: Reaches | None) -> str | None:
    """What a build's key holds of them."""
    return digest({label: reach.key for label, reach in reaches.items()}) if reaches else None
