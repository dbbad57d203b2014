"""COCO's polygons and run-length encodings as masks. They are checked first, since pycocotools trusts its input."""

from typing import Any

import numpy as np

from tfr_ops.extras import require
from tfr_ops.media.formats import BadMedia, check_pixels

_MAX_POINTS = 100_000


def fill_outline(outline: Any, height: int, width: int) -> np.ndarray:
    """1 inside a `segmentation`, and 0 elsewhere. Raises BadMedia."""
    check_pixels(height, width)
    try:
        if isinstance(outline, dict):
            return _from_runs(outline, height, width)
        polygons = [np.array(polygon, float).reshape(-1, 2) for polygon in outline or ()]
    except (ValueError, TypeError, KeyError, OverflowError):
        raise BadMedia("bad annotation", "a segmentation is neither a list of polygons nor RLE of its size.") from None
    if not all(len(points) <= _MAX_POINTS and (np.abs(points) <= 4 * max(height, width)).all() for points in polygons):
        raise BadMedia("bad annotation", f"a polygon lies far outside the image, or has over {_MAX_POINTS:,} points.")
    if not (filled := [points.ravel().tolist() for points in polygons if len(points) > 2]):
        return np.zeros((height, width), np.uint8)
    tools = require("pycocotools.mask")
    return tools.decode(tools.merge(tools.frPyObjects(filled, height, width)))


def _from_runs(outline: dict[str, Any], height: int, width: int) -> np.ndarray:
    """Runs of 0 and 1 alternate, column by column. pycocotools leaves pixels unset where they cover too few."""
    counts = outline["counts"]
    runs = _unpacked(counts) if isinstance(counts, str) else [int(count) for count in counts]
    if list(outline["size"]) != [height, width] or sum(runs) != height * width or min(runs) < 0:
        raise ValueError
    return np.repeat((np.arange(len(runs)) % 2).astype(np.uint8), runs).reshape((height, width), order="F")


def _unpacked(text: str) -> list[int]:
    """Each run is signed, in characters of 5 bits. From the fourth on, it is added to the last run of its value."""
    runs: list[int] = []
    value = shift = 0
    for code in text.encode():
        value = value | ((code - 48) & 31) << shift
        shift = shift + 5
        if shift > 64:
            raise ValueError
        if not (code - 48) & 32:
            runs.append(value - ((value >> shift - 1) << shift) + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
