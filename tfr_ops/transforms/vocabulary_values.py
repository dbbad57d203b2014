"""A vocabulary's values in the order of their ids, as Arrow arrays. Millions of them would be too many for a list.

They are held in pieces. One that is stored is read only when it is needed, and two with the same digest are never
compared, so the cost of growing or comparing vocabularies follows what differs. A blank, None, is an erased value.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.records.arrays import from_numpy, is_valid, ranges, to_numpy
from tfr_ops.records.hashing import hash_column
from tfr_ops.storage import fetch_ahead

_PLACE_MASK = np.uint64(2**28 - 1)
"""An entry of the index has a value's place in these bits, and the value's hash in the others."""
_ALWAYS_HASHED = 2000
"""Arrow hashes this many values for each batch in less time than a search of the index takes."""


class ValuesPiece:
    """Consecutive values."""

    digest: str | None = None
    """Of its stored bytes, if it is stored."""

    def __init__(self, array: pa.Array) -> None:
        self._array = array
        self.size = len(array)
        self.blanks = array.null_count

    @property
    def array(self) -> pa.Array:
        return self._array

    def without(self, values: Collection[Any]) -> "ValuesPiece":
        """With a blank for each of these values. It is the same piece if it holds none of them."""
        is_text = pa.types.is_string(self.array.type)
        wanted = [value for value in values if isinstance(value, str) == is_text]
        if self.blanks == self.size or not wanted:
            return self
        return self.blanked(to_numpy(pc.is_in(self.array, pa.array(wanted, self.array.type), skip_nulls=True)))

    def blanked(self, where: np.ndarray) -> "ValuesPiece":
        return ValuesPiece(pc.if_else(from_numpy(where), None, self.array)) if where.any() else self


class Values(Sequence[Any]):
    """It equals the list of the same values."""

    def __init__(self, pieces: Iterable[ValuesPiece]) -> None:
        self.pieces = [piece for piece in pieces if piece.size]
        self._starts = [0, *accumulate(piece.size for piece in self.pieces)]

    @classmethod
    def of(cls, values: Sequence[Any]) -> "Values":
        return values if isinstance(values, Values) else cls([ValuesPiece(pa.array(values))])

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, place: Any) -> Any:
        if not 0 <= place < len(self):
            raise IndexError(place)
        number = bisect_right(self._starts, place) - 1
        return self.pieces[number].array[place - self._starts[number]].as_py()

    def __iter__(self) -> Iterator[Any]:
        for piece in self.pieces:
            yield from piece.array.to_pylist()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, list | Values):
            return NotImplemented
        other = Values.of(other)
        return len(self) == len(other) and self.agrees_with(other) and self.blanks == other.blanks

    def __add__(self, more: list[Any]) -> "Values":
        return Values([*self.pieces, ValuesPiece(pa.array(more))])

    def read(self) -> list[pa.Array]:
        """The arrays of all pieces, which are read side by side."""
        return list(fetch_ahead(lambda piece: piece.array, self.pieces))

    def piece(self, start: int, stop: int) -> ValuesPiece:
        """The values at these places. If they are one of its pieces, nothing is read."""
        parts = []
        for number in range(bisect_right(self._starts, start) - 1, bisect_right(self._starts, stop - 1)):
            first = self._starts[number]
            if (first, self._starts[number + 1]) == (start, stop):
                return self.pieces[number]
            parts.append(self.pieces[number].array[max(0, start - first) : stop - first])
        kind = next((part.type for part in parts if part.null_count < len(part)), pa.null())
        return ValuesPiece(
            pa.concat_arrays([part if part.type == kind else pa.nulls(len(part), kind) for part in parts])
        )

    def agrees_with(self, other: "Values") -> bool:
        """Whether each place that both have holds the same value in them, or a blank in either."""
        stops = [stop for stop in sorted({*self._starts, *other._starts}) if stop <= min(len(self), len(other))]
        return all(_agree(self.piece(*span), other.piece(*span)) for span in pairwise(stops))

    @cached_property
    def blanks(self) -> set[int]:
        """The places of the blanks."""
        return {
            start + place
            for start, piece in self._placed()
            if piece.blanks
            for place in np.flatnonzero(~is_valid(piece.array)).tolist()
        }

    def blanked_at(self, places: Collection[int]) -> "Values":
        chosen = np.array(list(places), np.int64)
        pieces = []
        for start, piece in self._placed():
            where = np.zeros(piece.size, bool)
            where[chosen[(start <= chosen) & (chosen < start + piece.size)] - start] = True
            pieces.append(piece.blanked(where))
        return Values(pieces)

    def places_of(self, keys: pa.Array) -> np.ndarray:
        """Each key's place, or -1. Nothing matches a blank, and a null matches nothing."""
        if not (len(self) and len(keys)):
            return np.full(len(keys), -1, np.int64)
        if len(self.pieces) == 1 and len(self) <= max(_ALWAYS_HASHED, len(keys)):
            places = pc.index_in(keys, self.pieces[0].array.cast(keys.type), skip_nulls=True)
            return to_numpy(places.fill_null(-1)).astype(np.int64)
        rows, candidates = self._candidates(keys)
        numbers = np.searchsorted(self._starts, candidates, side="right") - 1
        places = np.full(len(keys), -1, np.int64)
        for number in np.unique(numbers).tolist():
            here = np.flatnonzero(numbers == number)
            values = self.pieces[number].array.take(from_numpy(candidates[here] - self._starts[number]))
            is_equal = pc.equal(values.cast(keys.type), keys.take(from_numpy(rows[here]))).fill_null(False)
            found = here[to_numpy(is_equal)]
            places[rows[found]] = candidates[found]
        return places

    def _candidates(self, keys: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a key's row and of a place whose value has that key's hash."""
        hashes = hash_column(keys) & ~_PLACE_MASK
        order = np.flatnonzero(is_valid(keys))
        order = order[np.argsort(hashes[order])]  # Keys in order are found in nearby memory.
        firsts = np.searchsorted(self._index, hashes[order])
        counts = np.searchsorted(self._index, hashes[order] | _PLACE_MASK, side="right") - firsts
        entries = ranges(firsts, counts)
        return np.repeat(order, counts), (self._index[entries] & _PLACE_MASK).astype(np.int64)

    @cached_property
    def _index(self) -> np.ndarray:
        index = np.arange(len(self), dtype=np.uint64)
        for start, array in zip(self._starts, self.read(), strict=False):
            index[start : start + len(array)] |= hash_column(array) & ~_PLACE_MASK
        index.sort()
        return index

    def _placed(self) -> Iterator[tuple[int, ValuesPiece]]:
        return zip(self._starts, self.pieces, strict=False)


def _agree(first: ValuesPiece, second: ValuesPiece) -> bool:
    if first is second or (first.digest is not None and first.digest == second.digest):
        return True
    if first.size in (first.blanks, second.blanks):
        return True
    return first.array.type == second.array.type and pc.all(pc.equal(first.array, second.array), min_count=0).as_py()
