"""Boxes, as rows of (xmin, ymin, xmax, ymax) in fractions of their image."""

import numpy as np

COCO_IMAGE = "image/encoded"
COCO_KEYPOINTS = "image/object/keypoints"
COCO_LABEL = "image/object/class/label"
COCO_EDGES = [f"image/object/bbox/{edge}" for edge in ("xmin", "ymin", "xmax", "ymax")]

# The EXIF orientations that swap the axes, and those that then mirror each of them.
SIDEWAYS = (5, 6, 7, 8)
_MIRRORS_X = (2, 3, 6, 7)
_MIRRORS_Y = (3, 4, 7, 8)


def upright(boxes: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation to boxes that were drawn on the unrotated pixels."""
    xs = boxes[:, 0::2]
    ys = boxes[:, 1::2]
    if orientation in SIDEWAYS:
        xs, ys = ys, xs
    if orientation in _MIRRORS_X:
        xs = 1 - xs[:, ::-1]
    if orientation in _MIRRORS_Y:
        ys = 1 - ys[:, ::-1]
    return np.stack([xs, ys], axis=2).reshape(-1, 4)
