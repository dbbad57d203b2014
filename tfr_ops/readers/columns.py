"""Matches features to a source's columns."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.features.base import plain
from tfr_ops.features.text import to_json, to_string
from tfr_ops.records.arrays import from_numpy, is_valid, whole
from tfr_ops.spec import Feature, Features

MAX_FIELDS = 200
"""A nested value with more keys is a map from data to data, and is kept whole."""


@lru_cache(maxsize=2**16)
def folded(name: str) -> str:
    """The form in which names are compared, so that `Trip Miles `, `trip-miles` and `trip_miles` are one name."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).casefold().strip())


def wanted(features: Features) -> list[str]:
    """The columns that these features read."""
    return [column for name, feature in features.items() for column in feature.columns(name)]


def parents_of(names: Iterable[str]) -> set[str]:
    """The dotted names above these: a and a.b for a.b.c."""
    return {name[:at] for name in names for at, letter in enumerate(name) if letter == "."}


def is_within(name: str, outer: str) -> bool:
    """Whether a dotted name is the other one, or lies below it."""
    return f"{name}.".startswith(f"{outer}.")


def list_columns(features: Features) -> list[str]:
    """The columns that may hold lists. In any other, [] is how PHP writes an empty object."""
    return wanted({name: feature for name, feature in features.items() if feature.shape or feature.format == "json"})


def match_columns(features: Features, columns: Iterable[str]) -> dict[str, list[str]]:
    """Each feature's columns, if it has any. A name matches exactly, or else the only column with its folded name."""
    present = set(columns)
    spellings: dict[str, list[str]] = {}
    for column in present.difference(wanted(features)):
        spellings.setdefault(folded(column), []).append(column)
    matched: dict[str, list[str]] = {}
    for name, feature in features.items():
        for column in feature.columns(name):
            candidates = [column] if column in present else spellings.get(folded(column), [])
            if len(candidates) == 1:
                matched.setdefault(name, []).append(candidates[0])
    return matched


def first_value(table: pa.Table, columns: Sequence[str]) -> pa.Array:
    """For each row, the first value that is not null among these columns."""
    parts = [whole(table[column]) for column in columns]
    parts = [part for part in parts if part.null_count < len(part)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    parts = [plain(part) for part in parts]
    if len({part.type for part in parts}) > 1:
        parts = [to_string(to_json(part))[0] for part in parts]
    firsts = np.argmax([is_valid(part) for part in parts], axis=0)
    return pa.concat_arrays(parts).take(from_numpy(firsts * len(table) + np.arange(len(table))))


def declared_columns(table: pa.Table, features: Features) -> Iterator[tuple[pa.ChunkedArray, Feature]]:
    matched = match_columns(features, table.column_names)
    return ((table[column], features[name]) for name, columns in matched.items() for column in columns)


def distinct(names: Sequence[str]) -> list[str]:
    """A column without a name is called column_3, and the second `price` is price_2."""
    taken = set(names)
    result = dict[str, None]()
    for number, name in enumerate(names, start=1):
        if not name or name in result:
            stem = name or "column"
            count = 2 if name else number
            while (name := f"{stem}_{count}") in taken:
                count += 1
            taken.add(name)
        result[name] = None
    return list(result)


def folder_columns(files: str | pa.Array, rows: int) -> dict[str, pa.Array]:
    """Hive's `key=value` folders, as text."""
    names = pa.array([files]) if isinstance(files, str) else whole(files).cast(pa.string())
    encoded = pc.dictionary_encode(names)
    if not pc.any(pc.match_substring(encoded.dictionary, "=")).as_py():
        return {}
    by_file = [_folders(file) for file in encoded.dictionary.to_pylist()]
    picks = pa.repeat(0, rows) if isinstance(files, str) else encoded.indices
    columns = dict.fromkeys(column for folders in by_file for column in folders)
    return {
        column: pa.array([folders.get(column) for folders in by_file], pa.string()).take(picks) for column in columns
    }


def _folders(file: str) -> dict[str, str | None]:
    parts = (folder.partition("=") for folder in file.split("/")[:-1])
    return {
        _unescaped(name): None if value == "__HIVE_DEFAULT_PARTITION__" else _unescaped(value)
        for name, equals, value in parts
        if name and equals
    }


def _unescaped(name: str) -> str:
    """A folder's name without its percent escapes. Where they do not spell UTF-8 they are text, as in 5%ab."""
    try:
        return unquote(name, errors="strict")
    except UnicodeDecodeError:
        return name
