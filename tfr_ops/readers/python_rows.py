"""Records that a library has parsed into dicts, as columns. Nested values get dotted names, as in JSON and Parquet."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfr_ops.readers.columns import folded

_MAX_FIELDS = 200  # A dict with more keys is a map from data to data, and is kept whole.


def columns_of(
    records: Sequence[Mapping[str, Any]], kept_whole: Collection[str] = (), lists: Collection[str] | None = None
) -> dict[str, pa.Array]:
    """A column for each dotted name that some record has.

    `kept_whole` has the folded names of nested values that are wanted as they are, besides their fields.
    `lists` has those of them that may be lists, which by default all may.
    """
    lists = kept_whole if lists is None else lists
    rows = []
    for record in records:
        row: dict[str, Any] = {}
        for name, value in record.items():
            row.update(_fields(name, value, kept_whole, lists))
        rows.append(row)
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: _array([row.get(name) for row in rows]) for name in names}


def _fields(name: str, value: Any, kept_whole: Collection[str], lists: Collection[str]) -> Iterator[tuple[str, Any]]:
    """A list of dicts gives a list for each field, and so do lists of such lists."""
    if isinstance(value, np.ndarray):  # pandas holds a list so.
        value = value.tolist()
    items = _items(value) if isinstance(value, list) else []
    has_only_dicts = all(item is None or isinstance(item, dict) for item in items)
    is_table = has_only_dicts and any(item is not None for item in items)
    if is_table:
        keys = dict.fromkeys(key for item in items for key in item or ())
        fields = {key: [item.get(key) if item else None for item in items] for key in keys}
    else:
        fields = value if isinstance(value, dict) else {}
    if not 0 < len(fields) <= _MAX_FIELDS or folded(name) in kept_whole:
        yield name, as_text(value) if is_table or isinstance(value, dict) else value
    if isinstance(value, list) and not items:
        yield from ((other, []) for other in lists if other.startswith(f"{folded(name)}."))
    for key, inner in fields.items():
        if len(fields) <= _MAX_FIELDS or folded(f"{name}.{key}") in kept_whole:
            yield from _fields(f"{name}.{key}", inner, kept_whole, lists)


def _items(values: list[Any]) -> list[Any]:
    """The items of the innermost lists. A list of numbers, which may be long, is known by its first."""
    if values and isinstance(values[0], int | float | str | bytes):
        return values
    if not any(isinstance(value, list | np.ndarray) for value in values):
        return values
    lists = (list(value) if isinstance(value, list | np.ndarray) else [value] for value in values if value is not None)
    return _items([item for inner in lists for item in inner])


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
