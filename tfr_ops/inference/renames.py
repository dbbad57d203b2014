"""Detects columns that were renamed or dropped between earlier and later files."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.findings import quoted
from tfr_ops.inference.evidence import words_of
from tfr_ops.inference.types import infer_feature
from tfr_ops.readers.columns import first_value
from tfr_ops.readers.drafting.guess import SampledColumn
from tfr_ops.readers.listing.files import reading_order
from tfr_ops.records.arrays import is_valid, to_numpy

_MIN_RECORDS = 10
"""Records on either side of a change. With fewer, a few missing values look the same."""


def follow_renames(columns: list[SampledColumn], files: pa.Array) -> tuple[list[SampledColumn], list[str]]:
    """The columns with renamed ones merged, and a note on each dropped one. `files` has the file of each row."""
    in_order = pa.array(sorted(files.unique().to_pylist(), key=reading_order), files.type)
    places = to_numpy(pc.index_in(files, in_order)).astype(np.int64)
    by_name = {column.name: column for column in columns}
    notes = []
    spans = {column.name: span for column in columns if (span := _span(column, places))}
    for name in sorted(spans, key=lambda name: spans[name]):
        old = by_name[name]
        _, last = spans[name]
        if (places > last).sum() < _MIN_RECORDS:
            continue
        beginning_next = [by_name[new] for new in by_name if new in spans and spans[new][0] == last + 1]
        successors = [new for new in beginning_next if not new.former_names and _kind(new) == _kind(old)]
        # Where one word has replaced another, as lb has kg, the meaning may have changed with it.
        similar = [new for new in successors if _extends(new.name, name) or _extends(name, new.name)]
        if len(similar) == 1:
            values = first_value(pa.table({"old": old.values, "new": similar[0].values}), ["old", "new"])
            by_name[similar[0].name] = similar[0]._replace(values=values, former_names=(*old.former_names, name))
            del by_name[name]
            continue
        note = f"Column {quoted(name)} has no value after {in_order[last].as_py()}."
        if successors:
            note += f" If it became {quoted(successors[0].name)}, keep one feature, with both names under `column`."
        notes.append(f"{note} A partition that loses a column is blocked; if it is not needed, use source.ignore.")
    return list(by_name.values()), notes


def _span(column: SampledColumn, places: np.ndarray) -> tuple[int, int] | None:
    """The first and last file that have a value. None if the column is too sparse for that to mean anything."""
    filled = places[is_valid(column.values)]
    if len(filled) < _MIN_RECORDS:
        return None
    first = int(filled.min())
    last = int(filled.max())
    rows_within = ((first <= places) & (places <= last)).sum()
    return (first, last) if 2 * len(filled) >= rows_within else None


def _kind(column: SampledColumn) -> tuple[str, object]:
    settings = infer_feature(column, complete=False).settings
    return re.sub(r"(int|float)\d+", "number", settings.get("type", "")), settings.get("shape")


def _extends(name: str, other: str) -> bool:
    """Whether the name has all words of the other, and more."""
    return bool(words_of(other)) and set(words_of(other)) < set(words_of(name))
