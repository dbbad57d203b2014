"""JSON records as columns of text, named by dotted paths. A path through an array of objects gives a list."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.features.base import choose, matches, only
from tfr_ops.features.escapes import unescape
from tfr_ops.readers.columns import folded
from tfr_ops.readers.jsonl.tokens import KEY_END, KEY_START, PARENT, PATH, ROW, VALUE_END, VALUE_START
from tfr_ops.readers.text.scanner import BARE_NANS, QUOTED
from tfr_ops.records.arrays import Spans, from_numpy, list_array, offsets_of, to_numpy

_MAX_CHILDREN = 200  # An object with more keys is a map from data to data, and is kept whole.


class _Path(NamedTuple):
    name: str
    parent: int
    notes: np.ndarray
    to_element: int | None
    """How many steps up the nearest object in an array is. 0 for such an object itself."""


def _is_within(name: str, outer: str) -> bool:
    return f"{name}.".startswith(f"{outer}.")


class JsonColumns:
    def __init__(self, data: np.ndarray, values: np.ndarray, count: int) -> None:
        self.data = data
        self.values = values
        self.count = count
        self.paths: list[_Path] = []
        self.lookalikes: set[str] = set()
        """Keys that `table` left out, though they are spelt almost like one of its names."""
        # Paths are numbered as they first occur, so that a parent comes before its children.
        numbers = to_numpy(pc.dictionary_encode(from_numpy(values[:, PATH])).indices)
        sizes = np.bincount(numbers)
        order = np.argsort(numbers.astype(np.uint16) if len(sizes) < 2**16 else numbers, kind="stable")
        for notes in np.split(order, np.cumsum(sizes))[:-1]:
            above, start, end = values[notes[0], [PARENT, KEY_START, KEY_END]].tolist()
            number = int(numbers[above]) if above >= 0 else -1
            parent = self.paths[number] if above >= 0 else _Path("", -1, notes, None)
            if start == end:
                self.paths.append(_Path(parent.name, number, notes, 0))
                continue
            key = self._key(start, end)
            steps = None if parent.to_element is None else parent.to_element + 1
            self.paths.append(_Path(f"{parent.name}.{key}" if above >= 0 else key, number, notes, steps))

    def _key(self, start: int, end: int) -> str:
        key = self.data[start + 1 : end - 1].tobytes()
        if b"\\" in key:
            key = unescape(Spans(self.data, np.array([start]), np.array([end])), np.ones(1, bool))[0].as_py()
        return key.decode(errors="replace")

    def leaves(self) -> list[str]:
        """The names of all columns: the paths that have plain values, and the maps that are kept whole."""
        children = Counter(path.parent for path in self.paths)
        names: dict[str, None] = {}
        kept_whole: set[int] = set()
        for number, path in enumerate(self.paths):
            if path.parent in kept_whole:
                kept_whole.add(number)
            elif not 0 < children[number] <= _MAX_CHILDREN:
                kept_whole.add(number)
                names[path.name] = None
            elif self._has_scalars(path):
                names[path.name] = None
        return list(names)

    def with_scalars(self, names: Collection[str]) -> set[str]:
        """The names among these whose value is a number or a string in some record."""
        return {path.name for path in self.paths if path.name in names and self._has_scalars(path)}

    def _has_scalars(self, path: _Path) -> bool:
        """Whether some value is a number, a string or true. Writers give "" or false for an object that is missing."""
        starts = self.values[path.notes, VALUE_START]
        is_blank = (self.data[starts] == ord('"')) & (self.values[path.notes, VALUE_END] - starts == 2)
        return not (np.isin(self.data[starts], list(b"{[nf")) | is_blank).all()

    def table(
        self, names: list[str], rows: np.ndarray, *, lists: Collection[str] = (), typed: bool = False
    ) -> pa.Table:
        """A column for each of the names that some record has.

        A key in another spelling counts, unless it is among the names or a record has both spellings.
        `lists` are the names that may be lists.
        With `typed`, fields say whether they are QUOTED, and count their BARE_NANS.
        """
        spellings: dict[str, list[_Path]] = {}
        for path in self.paths:
            if path.to_element != 0:
                spellings.setdefault(folded(path.name), []).append(path)
        fields = []
        columns = []
        asked = set(names)
        for name in names:
            key = folded(name)
            alike = spellings.get(key, [])
            above = [path for at, dot in enumerate(key) if dot == "." for path in spellings.get(key[:at], ())]
            others = self._other_keys(name, alike + above)
            self.lookalikes |= others - asked
            matching = [path for path in alike if path.name == name or not (path.name in asked or path.name in others)]
            above = [path for path in above if path.name not in others]
            layers = [layer for layer in map(self._empty_lists, above) if layer.null_count < len(layer)]
            if name not in lists and all(path.to_element is None for path in matching):
                layers = [only(layer, ~matches(layer, r"\[\]")) for layer in layers]
            layers += map(self._values, sorted(matching, key=lambda path: (path.name == name, path.parent < 0)))
            if layers:
                column = pc.coalesce(*reversed(layers)) if len(layers) > 1 else layers[0]
                columns.append(column if len(rows) == self.count else column.take(from_numpy(rows)))
                fields.append(pa.field(name, pa.binary(), metadata=self._metadata(matching) if typed else None))
        return pa.table(columns, schema=pa.schema(fields))

    def _other_keys(self, name: str, paths: list[_Path]) -> set[str]:
        """The keys that share a record with the exact spelling of the name or of its start, as "T" does with "t"."""
        exact = [path for path in paths if _is_within(name, path.name)]
        alike = [path for path in paths if not _is_within(name, path.name)]
        return {path.name for path in alike if any(self._are_two_keys(path, rival) for rival in exact)}

    def _are_two_keys(self, path: _Path, rival: _Path) -> bool:
        """Whether some record has both, and `path` is not simply a field of its rival."""
        if len(folded(rival.name)) > len(folded(path.name)) or _is_within(path.name, rival.name):
            return False
        return bool(np.isin(self.values[path.notes, ROW], self.values[rival.notes, ROW]).any())

    def _metadata(self, paths: list[_Path]) -> dict[bytes, bytes]:
        scalars = [path.notes for path in paths if path.to_element is None]
        if not any(self._begin(notes, '"').any() for notes in scalars):
            return {}
        return {QUOTED: b"", BARE_NANS: b"%d" % sum(self._begin(notes, "N").sum() for notes in scalars)}

    def _begin(self, notes: np.ndarray, character: str) -> np.ndarray:
        return self.data[self.values[notes, VALUE_START]] == ord(character)

    def _spans(self, notes: np.ndarray, places: np.ndarray, count: int) -> tuple[Spans, np.ndarray]:
        """The text of each value, and which are present. Of a key that is given twice, the last counts."""
        starts = np.zeros(count, np.int64)
        ends = np.zeros(count, np.int64)
        starts[places] = self.values[notes, VALUE_START]
        ends[places] = self.values[notes, VALUE_END]
        return Spans(self.data, starts, ends), (ends > starts) & (self.data[starts] != ord("n"))

    def _values(self, path: _Path) -> pa.Array:
        if path.to_element is None:
            return unescape(*self._spans(path.notes, self.values[path.notes, ROW], self.count))
        owners = path.notes
        element = path
        for _ in range(path.to_element):
            owners = self.values[owners, PARENT]
            element = self.paths[element.parent]
        spans, present = self._spans(path.notes, np.searchsorted(element.notes, owners), len(element.notes))
        items = spans.gather(present).cast(pa.binary()).fill_null(b"null")
        counts = np.bincount(self.values[element.notes, ROW], minlength=self.count)
        lists = pc.binary_join(list_array(items, offsets_of(counts), counts > 0), b",")
        return pc.binary_join_element_wise(b"[", lists, b"]", b"")

    def _empty_lists(self, path: _Path) -> pa.Array:
        """What a path below this one gives where this one is an array, and nothing in it has that path."""
        notes = path.notes[self._begin(path.notes, "[")]
        if not len(notes):
            return pa.nulls(self.count, pa.binary())
        spans, present = self._spans(notes, self.values[notes, ROW], self.count)
        empty = matches(spans.gather(present), r"\[\s*\]")
        return only(choose(empty, pa.repeat(b"[]", self.count), pa.repeat(b"[null]", self.count)), present)
