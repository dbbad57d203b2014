"""JSON records as columns of text, named by dotted paths. A path has a level of lists for each array on its way."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.features.base import matches, only
from tfr_ops.features.escapes import unescape
from tfr_ops.readers.columns import MAX_FIELDS, folded, is_within
from tfr_ops.readers.jsonl.arrays import with_fields
from tfr_ops.readers.jsonl.tokens import KEY_END, KEY_START, PARENT, PATH, ROW, VALUE_END, VALUE_START
from tfr_ops.readers.text.scanner import BARE_NANS, QUOTED
from tfr_ops.records.arrays import Spans, from_numpy, to_numpy

_NO_TEXTS = pa.array([], pa.binary())


class _Path(NamedTuple):
    name: str
    key: str | None
    """None for the objects in an array, which have the array's name."""
    parent: int
    notes: np.ndarray
    is_in_array: bool
    children: list["_Path"]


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
            parent = self.paths[number] if above >= 0 else _Path("", "", -1, notes, False, [])
            if start == end:
                path = _Path(parent.name, None, number, notes, True, [])
            else:
                key = self._key(start, end)
                name = f"{parent.name}.{key}" if above >= 0 else key
                path = _Path(name, key, number, notes, parent.is_in_array, [])
            parent.children.append(path)
            self.paths.append(path)

    def _key(self, start: int, end: int) -> str:
        key = self.data[start + 1 : end - 1].tobytes()
        if b"\\" in key:
            key = unescape(Spans(self.data, np.array([start]), np.array([end])), np.ones(1, bool))[0].as_py()
        return key.decode(errors="replace")

    def keys(self) -> set[str | None]:
        """The keys of all nested objects."""
        return {path.key for path in self.paths if path.parent >= 0}

    def folded_names(self) -> set[str]:
        return {folded(path.name) for path in self.paths}

    def has_record_of_objects(self) -> bool:
        """Whether some record has no value but objects."""
        outermost = np.flatnonzero(self.values[:, PARENT] < 0)
        others = outermost[~self._begin(outermost, "{")]
        return len(np.unique(self.values[others, ROW])) < len(np.unique(self.values[outermost, ROW]))

    def leaves(self) -> list[str]:
        """The names of all columns: the paths that have plain values, and the maps that are kept whole."""
        names: dict[str, None] = {}
        kept_whole: set[int] = set()
        for number, path in enumerate(self.paths):
            if path.parent in kept_whole:
                kept_whole.add(number)
            elif not 0 < len(path.children) <= MAX_FIELDS:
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
        if not (np.isin(self.data[starts], list(b"{[nf")) | is_blank).all():
            return True
        return bool(self._begin(path.notes, "[").any()) and self._arrays(path, [])[1] > 0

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
            if path.key is not None:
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
            route = [*above, *sorted(matching, key=lambda path: (path.name == name, path.parent < 0))]
            outermost = [path for path in above if not path.is_in_array and self._begin(path.notes, "[").any()]
            layers = [self._lists(path, route, key) for path in outermost]
            if name not in lists and not any(path.is_in_array for path in matching):
                layers = [only(layer, ~matches(layer, r"\[\]")) for layer in layers]
            layers += [self._values(path) for path in route[len(above) :] if not path.is_in_array]
            if layers:
                column = pc.coalesce(*reversed(layers)) if len(layers) > 1 else layers[0]
                columns.append(column if len(rows) == self.count else column.take(from_numpy(rows)))
                fields.append(pa.field(name, pa.binary(), metadata=self._metadata(matching) if typed else None))
        return pa.table(columns, schema=pa.schema(fields))

    def _other_keys(self, name: str, paths: list[_Path]) -> set[str]:
        """The keys that share a record with the exact spelling of the name or of its start, as "T" does with "t"."""
        exact = [path for path in paths if is_within(name, path.name)]
        alike = [path for path in paths if not is_within(name, path.name)]
        return {path.name for path in alike if any(self._are_two_keys(path, rival) for rival in exact)}

    def _are_two_keys(self, path: _Path, rival: _Path) -> bool:
        """Whether some record has both, and `path` is not simply a field of its rival."""
        if len(folded(rival.name)) > len(folded(path.name)) or is_within(path.name, rival.name):
            return False
        return bool(np.isin(self.values[path.notes, ROW], self.values[rival.notes, ROW]).any())

    def _metadata(self, paths: list[_Path]) -> dict[bytes, bytes]:
        scalars = [path.notes for path in paths if not path.is_in_array]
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
        return unescape(*self._spans(path.notes, self.values[path.notes, ROW], self.count))

    def _lists(self, path: _Path, route: list[_Path], name: str) -> pa.Array:
        """For each record in which this path is an array, what the route gives in it."""
        lists, _ = self._arrays(path, route, name)
        return _placed(lists, self.values[path.notes, ROW], self.count)

    def _arrays(self, path: _Path, route: list[_Path], name: str = "") -> tuple[pa.Array, int]:
        """What the route gives in each of the path's values that is an array, and how many plain values those hold.

        The `route` has the paths that have the folded `name` or lead to it. Of two that give a value, the later counts.
        """
        elements = [child for child in path.children if child.key is None]
        notes = np.concatenate([path.notes[:0], *(element.notes for element in elements)])
        fields = pa.concat_arrays([_NO_TEXTS, *(self._fields(element, route, name) for element in elements)])
        if len(elements) > 1:  # The objects lie at several depths.
            order = np.argsort(notes)
            notes = notes[order]
            fields = fields.take(from_numpy(order))
        starts = self.values[path.notes, VALUE_START]
        ends = np.where(self._begin(path.notes, "["), self.values[path.notes, VALUE_END], starts)
        objects = Spans(self.data, self.values[notes, VALUE_START], self.values[notes, VALUE_END])
        return with_fields(Spans(self.data, starts, ends), objects, fields)

    def _fields(self, path: _Path, route: list[_Path], name: str) -> pa.Array:
        """What the route gives in each of the path's values that is an object, as JSON."""
        fields = pa.nulls(len(path.notes), pa.binary())
        for child in route:
            if child.parent < 0 or self.paths[child.parent] is not path:
                continue
            owners = np.searchsorted(path.notes, self.values[child.notes, PARENT])
            if folded(child.name) == name:
                spans, present = self._spans(child.notes, owners, len(path.notes))
                texts = spans.gather(present).cast(pa.binary())
            else:
                inner = pc.coalesce(self._fields(child, route, name), self._arrays(child, route, name)[0])
                texts = _placed(inner, owners, len(path.notes))
            fields = texts if fields.null_count == len(fields) else pc.coalesce(texts, fields)
        return fields


def _placed(texts: pa.Array, places: np.ndarray, count: int) -> pa.Array:
    """An array of this length with each text at its place, and null elsewhere."""
    sources = np.full(count, -1)
    sources[places] = np.arange(len(places))
    return texts.take(from_numpy(sources, sources >= 0))
