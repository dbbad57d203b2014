"""A sample of records by their hashes, which finds the same record in a split, in two splits or in two partitions.

It keeps the smallest hashes. So two samples hold the same records wherever both reach, however large the data is.
"""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

SAMPLE_SIZE = 8192
_MIN_DISTINCT = 10  # The counts of fewer records may have a common divisor by chance.
_LARGEST = np.iinfo(np.uint64).max


@dataclass(frozen=True)
class RowHashes:
    hashes: np.ndarray
    """Distinct and sorted."""
    counts: np.ndarray
    """How many records have each."""
    size: int = SAMPLE_SIZE
    """A sample with fewer hashes than this is all of the data."""

    @classmethod
    def of(cls, hashes: np.ndarray) -> Self:
        return cls(*np.unique(hashes, return_counts=True)).smallest(SAMPLE_SIZE)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        hashes, places = np.unique(np.concatenate([part.hashes for part in parts]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([part.counts for part in parts])).astype(np.int64)
        return cls(hashes, counts).smallest(SAMPLE_SIZE)

    def smallest(self, size: int) -> Self:
        return type(self)(self.hashes[:size], self.counts[:size], size)

    @property
    def is_complete(self) -> bool:
        return len(self.hashes) < self.size

    @property
    def records(self) -> int:
        return int(self.counts.sum())

    @property
    def times(self) -> int:
        """How many times over the data holds itself. Even where records are much alike, that shows a double load."""
        return int(np.gcd.reduce(self.counts)) if len(self.counts) >= _MIN_DISTINCT else 1

    def found_in(self, other: "RowHashes") -> tuple[int, int]:
        """How many of these records the other has too, and how many could be compared."""
        comparable = self.hashes <= (_LARGEST if other.is_complete else other.hashes[-1])
        return int(self.counts[np.isin(self.hashes, other.hashes)].sum()), int(self.counts[comparable].sum())

    def to_text(self, *, counts: bool = True) -> str:
        columns = [self.hashes, self.counts.astype(np.uint64)] if counts else [self.hashes]
        return base64.b64encode(np.concatenate(columns).astype("<u8").tobytes()).decode()

    @classmethod
    def from_text(cls, text: str, size: int = SAMPLE_SIZE, *, counts: bool = True) -> Self:
        words = np.frombuffer(base64.b64decode(text), "<u8")
        if not counts:
            return cls(words, np.ones(len(words), np.int64), size)
        return cls(words[: len(words) // 2], words[len(words) // 2 :].astype(np.int64), size)


def duplicate_share(splits: Sequence[RowHashes]) -> float:
    """The share of records that would go if each split kept each once. A record in two splits is leakage."""
    reach = min((split.hashes[-1] for split in splits if not split.is_complete), default=_LARGEST)
    counts = np.concatenate([split.counts[split.hashes <= reach] for split in splits])
    return float(1 - len(counts) / max(counts.sum(), 1))
