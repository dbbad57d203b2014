"""The box of a COCO annotation, which may be rotated, or may be given by its corners."""

import math
from typing import Any

import numpy as np

from tfr_ops.findings import quoted
from tfr_ops.media.boxes import IN_FRACTIONS, enclosing_box, is_in_fractions, rotated_corners

_BY_CORNERS = (0, "XYXY_ABS", "BoxMode.XYXY_ABS")
_BY_SIDES = (None, 1, "XYWH_ABS", "BoxMode.XYWH_ABS")
"""The values of Detectron2's `bbox_mode`."""
_ANGLES = ("rotation", "angle", "theta", "rotate", "rotation_angle", "bbox_angle")
_SAME_PLACE = 1.0  # In pixels. Tools round a box otherwise than its polygon.


def box_and_outline(annotation: dict[str, Any]) -> tuple[list[float], Any]:
    """The upright box around the object, as x, y, width and height, and its segmentation.

    Raises a ValueError whose message is written to follow "the bbox".
    """
    given = annotation.get("bbox")
    outline = annotation.get("segmentation")
    box = [number(value) for value in given] if isinstance(given, list) else []
    mode = annotation.get("bbox_mode")
    if len(box) == 4 and mode in _BY_CORNERS:
        box[2:] = box[2] - box[0], box[3] - box[1]
    elif mode not in _BY_SIDES:
        raise ValueError(f"has the bbox_mode {quoted(mode)}. Write it as [x, y, width, height] in pixels.")
    if len(box) != 4 or not math.isfinite(sum(box)) or min(box[2:]) < 0:
        raise ValueError(f"is {quoted(given)}, not [x, y, width, height].")
    if is_in_fractions(box):
        raise ValueError(f"is {quoted(given)}, {IN_FRACTIONS}")
    for key in _ANGLES:
        degrees = _degrees(annotation.get(key))
        if degrees % 360 and not _is_final(box, _points_of(outline)):
            raise ValueError(
                f"is turned by `{key}` about an unknown pivot. Write the upright box around the object instead."
            )
    attributes = annotation.get("attributes")
    degrees = _degrees(attributes.get("rotation")) if isinstance(attributes, dict) else 0
    if not math.isfinite(degrees):
        raise ValueError(f"has the rotation {degrees}.")
    return _rotated(box, outline, degrees) if degrees % 180 else (box, outline)


def number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def _degrees(rotation: Any) -> float:
    """0 for what is no angle, such as a user's own attribute of that name."""
    try:
        return float(rotation)
    except (TypeError, ValueError):
        return 0


def _rotated(box: list[float], outline: Any, degrees: float) -> tuple[list[float], Any]:
    """CVAT writes the box as it was before it was turned about its centre. One around an outline is final."""
    corners = rotated_corners(box, degrees)
    if not outline:
        return enclosing_box(corners), outline
    points = _points_of(outline)
    if points is None or _is_final(box, points):
        return box, outline
    return enclosing_box(corners), [corners.ravel().tolist()] if _repeats(box, points) else outline


def _points_of(outline: Any) -> np.ndarray | None:
    """The points of all its polygons. None for run lengths."""
    try:
        return np.concatenate([np.array(polygon, float).reshape(-1, 2) for polygon in outline])
    except (TypeError, ValueError):
        return None


def _repeats(box: list[float], points: np.ndarray) -> bool:
    """Whether the points are only the box's corners."""
    distances = np.abs(points[:, None] - rotated_corners(box, 0)).max(axis=2)
    return bool(len(points) and (distances.min(axis=1) <= _SAME_PLACE).all())


def _is_final(box: list[float], points: np.ndarray | None) -> bool:
    """Whether the box is the upright one around an outline that was drawn for itself."""
    if points is None or not len(points) or _repeats(box, points):
        return False
    return np.allclose(enclosing_box(points), box, atol=_SAME_PLACE)
