"""The lines of a YOLO label file: boxes, polygons and keypoints."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from tfr_ops.readers.yolo.description import MAX_CLASSES

_MIN_LINES = 10
_MIN_SHARE_OF_BOXES = 0.8
_MIN_SHARE_TANGLED = 0.25
_SLACK = 0.02  # Of the image's side. Labellers draw a little past an edge.


def are_boxes_with_more(lines: Iterable[str]) -> bool:
    """Whether the lines are boxes with further numbers.

    One such line cannot be told from a polygon. But polygons vary in length, and seldom cross themselves.
    """
    rows = [line.split()[1:] for line in lines]
    lengths = {len(row) for row in rows}
    if len(rows) < _MIN_LINES or len(lengths) > 1 or min(lengths) <= 4:
        return False
    try:
        outlines = np.array(rows, float).reshape(len(rows), -1, 2)
    except ValueError:  # Such lines are bad records.
        return False
    are_boxes = np.mean([_begins_like_a_box(outline) for outline in outlines]) >= _MIN_SHARE_OF_BOXES
    are_triangles = outlines.shape[1] == 3
    are_tangled = np.mean([_is_tangled(outline) for outline in outlines]) >= _MIN_SHARE_TANGLED
    return bool(are_boxes and (are_triangles or are_tangled))


def parse_line(line: str, size: tuple[int, int], points: list[int]) -> tuple[int, list[float], Any, list[float]]:
    """The class, and in pixels the box as x, y, width and height, the polygons and the keypoints."""
    try:
        label, *numbers = map(float, line.split())
    except ValueError:
        raise ValueError("is not a row of numbers") from None
    if not (label.is_integer() and 0 <= label < MAX_CLASSES and math.isfinite(sum(numbers))):
        raise ValueError("does not have a class from 0 and finite coordinates")
    values = np.array(numbers)
    outline = []
    keypoints = []
    if points and len(values) == 4 + math.prod(points):
        given = values[4:].reshape(points)
        visible = given[:, 2:] if points[1] == 3 else 2 * (given > 0).any(axis=1, keepdims=True)
        values = values[:4]
        keypoints = np.hstack([given[:, :2] * size, visible]).ravel().tolist()
    elif len(values) != 4 and (points or len(values) < 6 or len(values) % 2):
        raise ValueError("is neither a box, nor a polygon, nor the keypoints of data.yaml's kpt_shape")
    if values[:4].max() <= 1 and values[4:].max(initial=0) >= 2:  # A tracker's id, or a keypoint's visibility.
        raise ValueError("looks like a box with further numbers. Remove them, or give data.yaml a kpt_shape")
    if np.abs(values).max() > 2:
        raise ValueError("is in pixels. Divide by the image's width and height")
    pairs = values.reshape(-1, 2) * size
    if len(pairs) > 2:
        corner = pairs.min(axis=0)
        sides = np.ptp(pairs, axis=0)
        outline = [pairs.ravel().tolist()]
    elif pairs[1].min() < 0:
        raise ValueError("has a negative width or height")
    else:
        corner = pairs[0] - pairs[1] / 2
        sides = pairs[1]
    return int(label), [*corner, *sides], outline, keypoints


def _is_tangled(outline: np.ndarray) -> bool:
    """A polygon that does not cross itself turns exactly once around."""
    edges = np.roll(outline, -1, axis=0) - outline
    headings = np.arctan2(edges[:, 1], edges[:, 0])
    turns = (np.roll(headings, -1) - headings + math.pi) % math.tau - math.pi
    return not math.isclose(abs(turns.sum()), math.tau)


def _begins_like_a_box(outline: np.ndarray) -> bool:
    """Whether it is a box inside the image, with two further numbers or with points that lie in it."""
    centre, sides, *points = outline
    reach = sides / 2 + _SLACK
    is_in_image = (sides / 2 <= np.minimum(centre, 1 - centre) + _SLACK).all()
    labelled = [point for point in points if point.any()]
    return bool(is_in_image and (len(points) == 1 or all((abs(point - centre) <= reach).all() for point in labelled)))
