"""The cells of a column whose values are files: each is a path, a file's content, or missing."""

import json
from contextlib import suppress
from typing import Any

import pyarrow as pa

from tfr_ops.media import named_as_media
from tfr_ops.readers.base import Chunk
from tfr_ops.readers.image_column import LONGEST_PATH, Cell, image_cell
from tfr_ops.spec import Feature


def file_cells(values: pa.Array, chunk: Chunk, feature: Feature) -> list[list[Cell] | None]:
    """The files of each record: one, or those of a list of images or masks. None where the value is missing."""
    is_text = chunk.lines is not None
    rows = list[list[Cell] | None]()
    for value in values.to_pylist():
        if feature.is_media and feature.shape:
            items = _as_list(value, is_text)
            rows.append(items and [_cell(item, feature, is_text) for item in items])
        else:
            cell = _cell(value, feature, is_text)
            rows.append(None if cell is None else [cell])
    return rows


def _as_list(value: Any, is_text: bool) -> list[Any] | None:
    """The items of a cell that may be a list, the text of one, or a single item."""
    if isinstance(value, str) or (is_text and isinstance(value, bytes)):
        text = value if isinstance(value, str) else value.decode(errors="replace")
        for spelling in (text, text.replace("'", '"')):  # As JSON, or as pandas writes a list to CSV.
            with suppress(ValueError, RecursionError):
                if isinstance(items := json.loads(spelling), list):
                    return items
        value = text.strip() or None
    return value if value is None or isinstance(value, list) else [value]


def _cell(value: Any, feature: Feature, is_text: bool) -> Cell:
    if isinstance(value, list) and len(value) <= 1:  # An Example has only lists.
        value = value[0] if value else None
    if isinstance(value, dict):  # As Hugging Face's datasets write a file.
        if value.get("bytes") and not feature.is_media:
            return value["bytes"]
        value = value.get("bytes") or value.get("path")
    if isinstance(value, bytes) and len(value) <= LONGEST_PATH:
        text = value.decode(errors="replace")
        value = text if is_text or (text.isprintable() and (feature.file or named_as_media(text))) else value
    if feature.type in ("image", "mask"):
        return image_cell(value, is_text=is_text)
    return value if value is None or isinstance(value, bytes) else str(value).strip() or None
