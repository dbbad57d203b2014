"""Columns that end in the course of a source's files, and those that take over from them."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.findings import quoted
from tfr_ops.inference.types import Column, infer_feature, words_of
from tfr_ops.readers.columns import first_value
from tfr_ops.readers.listing import reading_order
from tfr_ops.records.arrays import is_valid, to_numpy

_FEWEST = 10
"""Records on either side of a change. With fewer, a few missing values look the same."""


def follow_renames(columns: list[Column], files: pa.Array) -> tuple[list[Column], list[str]]:
    """The columns, with each that was renamed as one, and a note on each other that ends. `files` is by row."""
    in_order = pa.array(sorted(files.unique().to_pylist(), key=reading_order), files.type)
    places = to_numpy(pc.index_in(files, in_order)).astype(np.int64)
    found, notes = {column.name: column for column in columns}, []
    spans = {column.name: span for column in columns if (span := _span(column, places))}
    for name in sorted(spans, key=spans.__getitem__):
        old, (_, last) = found[name], spans[name]
        if (places > last).sum() < _FEWEST:
            continue
        heirs = [found[it] for it in found if it in spans and spans[it][0] == last + 1 and not found[it].former]
        heirs = [new for new in heirs if _kind(new) == _kind(old)]
        # Where one word has replaced another, as lb has kg, the meaning may have changed with it.
        sure = [new for new in heirs if _extends(new.name, name) or _extends(name, new.name)]
        if len(sure) == 1:
            values = first_value(pa.table({"old": old.values, "new": sure[0].values}), ["old", "new"])
            found[sure[0].name] = sure[0]._replace(values=values, former=(*old.former, name))
            del found[name]
            continue
        note = f"Column {quoted(name)} has no value after {in_order[last].as_py()}."
        if heirs:
            note += f" If it became {quoted(heirs[0].name)}, keep one feature, with both names under `column`."
        notes.append(f"{note} A partition that loses a column is blocked; if it is not needed, use source.ignore.")
    return list(found.values()), notes


def _span(column: Column, places: np.ndarray) -> tuple[int, int] | None:
    """Its first and last file. None for a column so sparse that chance may have set them."""
    filled = places[is_valid(column.values)]
    if len(filled) < _FEWEST:
        return None
    first, last = int(filled.min()), int(filled.max())
    return (first, last) if 2 * len(filled) >= ((first <= places) & (places <= last)).sum() else None


def _kind(column: Column) -> tuple[str, object]:
    settings = infer_feature(column, complete=False).settings
    return re.sub(r"(int|float)\d+", "number", settings.get("type", "")), settings.get("shape")


def _extends(name: str, other: str) -> bool:
    return bool(words_of(other)) and set(words_of(other)) < set(words_of(name))
