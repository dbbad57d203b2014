"""COCO's polygons and run-length encodings as masks. They are checked first, since pycocotools trusts its input."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tfr_ops.extras import require
from tfr_ops.media.formats import BadMedia, check_pixels

_MAX_POINTS = 100_000
_MAX_REACH = 4
"""How far a polygon's coordinates may go, in multiples of the image's longer side."""


def fill_outline(outline: Any, height: int, width: int) -> np.ndarray:
    """Return a mask that is 1 inside a `segmentation` and 0 elsewhere, or raise BadMedia."""
    return paint_outlines([(outline, 1)], height, width)


def paint_outlines(layers: Iterable[tuple[Any, int]], height: int, width: int) -> np.ndarray:
    """Return a mask with each `segmentation` filled with its id, the last on top, or raise BadMedia.

    Only the columns that an outline reaches are touched, so a small object on a large image takes little time.
    """
    check_pixels(height, width)
    by_column = np.zeros(height * width, np.uint16)
    for outline, value in layers:
        start, *runs = _runs(outline, height, width)
        if len(runs) % 2 == 0:  # The last one is outside.
            runs = runs[:-1]
        inside = np.repeat(np.arange(len(runs)) % 2 == 0, np.array(runs, int))
        by_column[start : start + len(inside)][inside] = value
    return by_column.reshape((height, width), order="F")


def _runs(outline: Any, height: int, width: int) -> list[int]:
    """The lengths of the runs outside and inside it in turn, column by column."""
    try:
        if isinstance(outline, dict):
            return _checked_runs(outline, height, width)
        polygons = [np.array(polygon, float).reshape(-1, 2) for polygon in outline or ()]
    except (ValueError, TypeError, KeyError, OverflowError):
        raise BadMedia("bad annotation", "a segmentation is neither a list of polygons nor RLE of its size.") from None
    reach = _MAX_REACH * max(height, width)
    if not all(len(points) <= _MAX_POINTS and (np.abs(points) <= reach).all() for points in polygons):
        raise BadMedia("bad annotation", f"a polygon lies far outside the image, or has over {_MAX_POINTS:,} points.")
    filled = [points.ravel().tolist() for points in polygons if len(points) > 2]
    if not filled:
        return [height * width]
    tools = require("pycocotools.mask")
    return _unpacked(tools.merge(tools.frPyObjects(filled, height, width))["counts"].decode())


def _checked_runs(outline: dict[str, Any], height: int, width: int) -> list[int]:
    counts = outline["counts"]
    runs = _unpacked(counts) if isinstance(counts, str) else [int(count) for count in counts]
    if list(outline["size"]) != [height, width] or sum(runs) != height * width or min(runs) < 0:
        raise ValueError
    return runs


def _unpacked(text: str) -> list[int]:
    """Decode COCO's compressed runs: signed numbers, in characters that hold 5 bits and a flag that more follow."""
    runs: list[int] = []
    value = shift = 0
    for character in text.encode():
        code = character - ord("0")
        value |= (code & 0b11111) << shift
        shift += 5
        if shift > 64:
            raise ValueError
        if code & 0b100000:
            continue
        if code & 0b10000:  # The highest bit is the sign.
            value -= 1 << shift
        if len(runs) > 2:  # From the fourth on, a run is stored as its difference from the last run of its value.
            value += runs[-2]
        runs.append(value)
        value = shift = 0
    return runs
