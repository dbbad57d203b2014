"""Adjusts bounding boxes when `resize` scales, crops or pads their image."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from tfr_ops.features.cast import Fault
from tfr_ops.media.boxes import COCO_EDGES, COCO_KEYPOINTS
from tfr_ops.media.resizing import Axis
from tfr_ops.records.arrays import from_numpy, is_valid, list_array, offsets_of, to_numpy, value_offsets, whole
from tfr_ops.spec import Feature, Features
from tfr_ops.spec.base import Names, Section
from tfr_ops.transforms.batches import with_column
from tfr_ops.transforms.context import TransformContext

_OBJECT = "image/object/"
_AREA = "image/object/area"
_NUMBERS = ("int64", "float32", "float64")


class Boxes(Section):
    features: Names
    """One feature with four values for each box, or four features with one value each."""
    order: Literal["xyxy", "yxyx", "xywh"] = "xyxy"
    units: Literal["pixels", "fractions"] | None = None
    """The units of the coordinates. Integers are always pixels; for floats this is required."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"features": value}

    def check(self, context: TransformContext) -> None:
        context.require(self.features)
        given = [context.features[name] for name in self.features]
        if len(given) not in (1, 4) or (len(given) == 1 and (given[0].shape or (1,))[-1] not in (4, None)):
            raise context.error("`boxes` names one feature whose shape ends in 4, or four features, one for each edge")
        if any(feature.type not in _NUMBERS for feature in given):
            raise context.error(f"boxes must be of type {', '.join(_NUMBERS[:-1])} or {_NUMBERS[-1]}")
        if self.units is None and any(feature.type != "int64" for feature in given):
            raise context.error("give the units of the boxes: `boxes: {features: ..., units: pixels}`, or `fractions`")
        if self.units == "fractions" and any(feature.type == "int64" for feature in given):
            raise context.error("boxes of integers cannot be in fractions")


class Placement:
    """The position of each record's image after resizing. A record without an image is unchanged."""

    def __init__(self, axes: Sequence[tuple[Axis, Axis] | None]) -> None:
        identity = Axis(1, 1, 0, 1)
        table = np.array([(x, y, x, y) for y, x in (pair or (identity, identity) for pair in axes)], float).reshape(
            -1, 4, 4
        )
        self.before, self.after, self.start, self.length = table.transpose(2, 0, 1)
        self.moved = np.array([pair is not None for pair in axes], bool)

    def move(self, corners: np.ndarray, rows: np.ndarray, *, fractions: bool) -> tuple[np.ndarray, np.ndarray]:
        """Map rows of (xmin, ymin, xmax, ymax) to the resized image. Return them clipped to it, and unclipped."""
        start = self.start[rows]
        length = self.length[rows]
        after = self.after[rows]
        unclipped = start + corners * length / (1 if fractions else self.before[rows])
        clipped = unclipped.clip(np.maximum(start, 0), np.minimum(start + length, after))
        clipped = np.where(self.moved[rows, None], clipped, unclipped)
        return (clipped / after, unclipped / after) if fractions else (clipped, unclipped)


def follow_boxes(
    table: pa.Table, features: Features, boxes: Boxes, placement: Placement
) -> tuple[pa.Table, list[Fault]]:
    """Adjust the declared boxes.

    A box that is cropped away is kept with zero area, since it is not known which other features belong to it.
    """
    columns = [_FlatColumn(table[name], features[name]) for name in boxes.features]
    valid = columns[0].counts % 4 == 0 if len(columns) == 1 else _equal_counts(columns)
    values = np.stack([column.values[valid[column.rows]] for column in columns], axis=1).reshape(-1, 4).astype(float)
    rows = columns[0].rows[valid[columns[0].rows]][:: 4 // len(columns)]
    swap = [1, 0, 3, 2] if boxes.order == "yxyx" else [0, 1, 2, 3]
    if boxes.order == "xywh":
        values[:, 2:] += values[:, :2]
    values = placement.move(values[:, swap], rows, fractions=boxes.units == "fractions")[0][:, swap]
    if all(features[name].type == "int64" for name in boxes.features):
        values = values.round()
    if boxes.order == "xywh":
        values[:, 2:] -= values[:, :2]
    for name, column, moved in zip(boxes.features, columns, values.reshape(-1, len(columns)).T, strict=True):
        table = with_column(table, name, column.replaced(valid[column.rows], moved))
    return table, _faults(valid)


def coco_keys(features: Features, *, crop: bool) -> list[str]:
    """Return the COCO features that change with the image. Cropping can remove whole objects."""
    objects = [name for name, feature in features.items() if name.startswith(_OBJECT) and feature.shape == (None,)]
    boxes = [name for name in objects if name in (*COCO_EDGES, _AREA) and features[name].type in _NUMBERS]
    return objects if crop and set(COCO_EDGES) <= set(boxes) else boxes


def follow_coco(
    table: pa.Table, features: Features, placement: Placement, *, crop: bool
) -> tuple[pa.Table, list[Fault]]:
    """Adjust COCO's boxes and areas, and remove the objects that are cropped away."""
    columns = {name: _FlatColumn(table[name], features[name]) for name in coco_keys(features, crop=crop)}
    if not columns:
        return table, []
    first = next(columns[name] for name in (*COCO_EDGES, _AREA) if name in columns)
    valid = _equal_counts([columns[name] for name in COCO_EDGES if name in columns] or [first])
    rows = first.rows[valid[first.rows]]
    # Other lists, such as one of keypoints, need not have one value for each box.
    aligned = {name: valid & (column.counts == first.counts) for name, column in columns.items()}
    edges = [
        columns[name].values[valid[columns[name].rows]] if name in columns else np.full(len(rows), at // 2)
        for at, name in enumerate(COCO_EDGES)
    ]
    clipped, unclipped = placement.move(np.stack(edges, axis=1).astype(float), rows, fractions=True)
    sides = clipped[:, 2:] - clipped[:, :2]
    unclipped_sides = unclipped[:, 2:] - unclipped[:, :2]
    visible = np.divide(sides, unclipped_sides, out=np.ones_like(sides), where=unclipped_sides > 0).prod(axis=1)
    kept = (visible > 0) | (not crop or not set(COCO_EDGES) <= set(columns))
    growth = (placement.length / placement.before)[rows, :2].prod(axis=1) * visible
    for name, column in columns.items():
        chosen = aligned[name][column.rows]
        boxes = aligned[name][rows]
        moved = clipped[boxes, COCO_EDGES.index(name)] if name in COCO_EDGES else None
        moved = column.values[chosen] * growth[boxes] if name == _AREA else moved
        table = with_column(table, name, column.replaced(chosen, moved, kept[boxes]))
    if has_keypoints(features) and not kept.all():
        points = _FlatColumn(table[COCO_KEYPOINTS], features[COCO_KEYPOINTS])
        size = features[COCO_KEYPOINTS].size
        own = valid & (points.counts == first.counts * size)
        table = with_column(
            table, COCO_KEYPOINTS, points.replaced(own[points.rows], None, kept[own[rows]].repeat(size))
        )
    return table, _faults(valid)


def has_keypoints(features: Features) -> bool:
    feature = features.get(COCO_KEYPOINTS)
    return feature is not None and feature.type in ("float32", "float64") and feature.shape[-1:] == (3,)


def follow_keypoints(table: pa.Table, features: Features, placement: Placement) -> pa.Table:
    """Each is x, y and its visibility. One that is cropped away becomes 0, 0, 0, like one that was never labelled."""
    column = _FlatColumn(table[COCO_KEYPOINTS], features[COCO_KEYPOINTS])
    points = column.values.reshape(-1, 3).astype(float)
    points[:, :2] = placement.move(np.tile(points[:, :2], 2), column.rows[::3], fractions=True)[1][:, :2]
    points[(points[:, 2] == 0) | (np.abs(points[:, :2] - 0.5) > 0.5).any(axis=1)] = 0
    return with_column(table, COCO_KEYPOINTS, column.replaced(np.ones(len(column.rows), bool), points.ravel()))


class _FlatColumn:
    """A column's values as one flat array, with the row of each value."""

    def __init__(self, column: pa.ChunkedArray, feature: Feature) -> None:
        self.column = whole(column)
        self.is_list = bool(feature.shape)
        self.present = is_valid(self.column)
        self.flat = self.column.flatten() if self.is_list else self.column.drop_null()
        self.counts = self.present * (np.diff(value_offsets(self.column)) if self.is_list else 1)
        self.rows = np.repeat(np.arange(len(self.column)), self.counts)

    @property
    def values(self) -> np.ndarray:
        return to_numpy(self.flat)

    def replaced(self, chosen: np.ndarray, values: np.ndarray | None, kept: np.ndarray | None = None) -> pa.Array:
        """Return the column with its `chosen` values replaced by `values`. Of those, only the `kept` remain."""
        flat = self.flat
        keep = np.ones(len(self.rows), bool)
        if values is not None:
            numbers = self.values.copy()
            numbers[chosen] = values.round() if numbers.dtype.kind == "i" else values
            flat = from_numpy(numbers)
        if not self.is_list:
            return flat.take(from_numpy(offsets_of(self.counts)[:-1], self.present))
        keep[chosen] = True if kept is None else kept
        counts = np.bincount(self.rows[keep], minlength=len(self.column))
        return list_array(flat.filter(from_numpy(keep)), offsets_of(counts), self.present)


def _equal_counts(columns: list[_FlatColumn]) -> np.ndarray:
    """Return a mask of the rows in which all columns have the same number of values."""
    return np.asarray(np.all([column.counts == columns[0].counts for column in columns], axis=0))


def _faults(valid: np.ndarray) -> list[Fault]:
    message = "its boxes do not have four values each, so they cannot be resized with the image."
    return [Fault(row, "incomplete box", message) for row in np.flatnonzero(~valid).tolist()]
