"""Records that a library has parsed into dicts, as columns. Nested values get dotted names, as in JSON and Parquet."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from tfr_ops.limits import MAX_RECORD_SIZE
from tfr_ops.readers.columns import MAX_FIELDS, folded, is_within, parents_of
from tfr_ops.readers.parsed_size import VALUE_SIZE

_LISTS = (list, np.ndarray)  # pandas holds a list as an array.
_LEAST_CELLS = 400
"""A column costs as much as this many of its cells, however few it has."""


def columns_of(
    records: Sequence[Mapping[str, Any]], kept_whole: Collection[str] = (), lists: Collection[str] | None = None
) -> dict[str, pa.Array]:
    """A column for each dotted name that some record has. A name has a level of lists for each list on its way.

    `kept_whole` has the folded names of nested values that are wanted as they are, besides their fields.
    `lists` has those of them that may be lists, which by default all may.
    """
    flattener = _Flattener(kept_whole, kept_whole if lists is None else lists)
    columns: dict[str, list[Any]] = {}
    for key in dict.fromkeys(chain.from_iterable(records)):
        for name, values in flattener.columns(key, [record.get(key) for record in records]):
            if name in columns:  # One record may have the key "a.b", and another the b inside a.
                values = [old if new is None else new for old, new in zip(columns[name], values, strict=True)]
            columns[name] = values
    return {name: _array(values) for name, values in columns.items()}


class _Flattener:
    def __init__(self, kept_whole: Collection[str], lists: Collection[str]) -> None:
        self.kept_whole = kept_whole
        self.lists = lists
        self.on_the_way = {*kept_whole, *parents_of(kept_whole)}
        self.above_lists = parents_of(lists)
        self.cells_left = MAX_RECORD_SIZE // VALUE_SIZE
        """Maps within maps may each have few keys, and yet give a column for every value that the records hold."""

    def columns(self, name: str, values: list[Any]) -> Iterator[tuple[str, list[Any]]]:
        """The column of this name if it is one, and those below it. `values` has one value for each record."""
        if np.ndarray in set(map(type, values)):
            values = [value.tolist() if isinstance(value, np.ndarray) else value for value in values]
        objects, has_scalars = _contents(values)
        keys = list(dict.fromkeys(chain.from_iterable(objects)))
        cells = len(keys) * max(len(values), len(objects), _LEAST_CELLS)
        is_map = len(keys) > MAX_FIELDS or cells > self.cells_left
        if not is_map:
            self.cells_left -= cells
        if not objects:
            yield name, values
        elif not keys or is_map or has_scalars or folded(name) in self.kept_whole:
            yield name, [as_text(value) if isinstance(value, list | dict) else value for value in values]
        if is_map:
            keys = [key for key in keys if folded(f"{name}.{key}") in self.on_the_way]
        for key in keys:
            yield from self.columns(f"{name}.{key}", self._fields(f"{name}.{key}", key, values))
        if folded(name) in self.above_lists and any(isinstance(value, list) for value in values):
            for absent in self._absent_lists(name, keys):
                yield absent, [_field(value, None) for value in values]

    def _fields(self, name: str, key: str, values: list[Any]) -> list[Any]:
        """Among objects, [] is how PHP writes an empty one."""
        fields = [_field(value, key) for value in values]
        has_items = any(isinstance(value, list) and value for value in values)
        if has_items or folded(name) in self.lists or folded(name) in self.above_lists:
            return fields
        return [None if isinstance(value, list) else field for value, field in zip(values, fields, strict=True)]

    def _absent_lists(self, name: str, keys: list[str]) -> list[str]:
        """The wanted lists below this name that none of its keys leads to."""
        below = [other for other in self.lists if other.startswith(f"{folded(name)}.")]
        return [other for other in below if not any(is_within(other, folded(f"{name}.{key}")) for key in keys)]


def _contents(values: list[Any]) -> tuple[list[dict[str, Any]], bool]:
    """The dicts among the values and in their lists, however deep, and whether plain values stand beside them."""
    objects: list[dict[str, Any]] = []
    has_scalars = False
    while values:
        kinds = set(map(type, values))
        if not any(issubclass(kind, (dict, *_LISTS)) for kind in kinds):
            return objects, has_scalars or kinds != {type(None)}
        objects += [value for value in values if isinstance(value, dict)]
        has_scalars |= any(not (value is None or isinstance(value, (dict, *_LISTS))) for value in values)
        values = list(chain.from_iterable(value for value in values if isinstance(value, _LISTS)))
    return objects, has_scalars


def _field(value: Any, key: str | None) -> Any:
    """The value with each dict replaced by what it has under the key, and each plain value by None."""
    if isinstance(value, _LISTS):
        return [_field(item, key) for item in value]
    return value.get(key) if isinstance(value, dict) else None


def _array(values: list[Any]) -> pa.Array:
    """Values of several types become text, which each feature then casts by its own rules."""
    kinds = {type(value) for value in values} - {type(None)}
    try:
        if len(kinds) < 2 or kinds == {int, float}:
            array = pa.array(values)
            if not isinstance(array.type, pa.BaseExtensionType):
                return array
    except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
        pass
    encoded = [value if value is None or isinstance(value, bytes) else _as_bytes(value) for value in values]
    array = pa.array(encoded, pa.binary())
    try:
        return array.cast(pa.string())
    except pa.ArrowInvalid:
        return array


def _as_bytes(value: Any) -> bytes:
    return as_text(value).encode(errors="surrogatepass")


def as_text(value: Any) -> str:
    is_json = isinstance(value, list | dict | bool)
    return json.dumps(value, ensure_ascii=False, default=str) if is_json else str(value)
