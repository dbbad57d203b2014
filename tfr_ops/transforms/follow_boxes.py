"""Adjusts bounding boxes when `resize` scales, crops or pads their image.

All boxes of a batch are moved at once, as an array of *corners*: (xmin, ymin, xmax, ymax) for each box. Beside it,
`rows` says which record each box belongs to. A record is `valid` if it has four values for each of its boxes.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from tfr_ops.features.cast import Fault, faults_where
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
_EDGES = 4
_KEYPOINT_VALUES = 3
"""x, y and the visibility."""
_WHOLE_IMAGE = (0, 0, 1, 1)
"""Its corners, in fractions."""


class Boxes(Section):
    features: Names
    """One feature with four values for each box, or four features with one value each."""
    order: Literal["xyxy", "yxyx", "xywh"] = "xyxy"
    """The order of a box's four values."""
    units: Literal["pixels", "fractions"] | None = None
    """The units of the coordinates. Integers are always pixels; for floats this is required."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"features": value}

    def check(self, context: TransformContext) -> None:
        context.require(self.features)
        given = [context.features[name] for name in self.features]
        last_dimension = given[0].shape[-1] if given and given[0].shape else 1
        is_one_list = len(given) == 1 and last_dimension in (_EDGES, None)
        if not is_one_list and len(given) != _EDGES:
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
        """`axes` has, for each record, how its image was resized along y and along x."""
        unchanged = Axis(1, 1, 0, 1)
        by_edge = []
        for pair in axes:
            y, x = pair or (unchanged, unchanged)
            by_edge.append((x, y, x, y))
        table = np.array(by_edge, float).reshape(-1, _EDGES, len(Axis._fields))
        # Each field of an Axis, with a row for each record and a column for each edge.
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
    values_per_box = _EDGES // len(columns)  # In each column.
    valid = columns[0].counts % _EDGES == 0 if len(columns) == 1 else _equal_counts(columns)
    rows = columns[0].rows_in(valid)[::values_per_box]
    values = np.stack([column.values_in(valid) for column in columns], axis=1).reshape(-1, _EDGES).astype(float)
    x_first = [1, 0, 3, 2] if boxes.order == "yxyx" else [0, 1, 2, 3]  # Applied twice, it restores the order.
    if boxes.order == "xywh":
        values[:, 2:] += values[:, :2]
    clipped, _ = placement.move(values[:, x_first], rows, fractions=boxes.units == "fractions")
    values = clipped[:, x_first]
    if all(features[name].type == "int64" for name in boxes.features):
        values = values.round()
    if boxes.order == "xywh":
        values[:, 2:] -= values[:, :2]
    by_column = values.reshape(-1, len(columns)).T
    for name, column, moved in zip(boxes.features, columns, by_column, strict=True):
        table = with_column(table, name, column.replaced(valid, moved))
    return table, _faults(valid)


def coco_keys(features: Features, *, crop: bool) -> list[str]:
    """Return the COCO features that change with the image. Cropping can remove whole objects."""
    objects = [name for name, feature in features.items() if name.startswith(_OBJECT) and feature.shape == (None,)]
    boxes = [name for name in objects if name in (*COCO_EDGES, _AREA) and features[name].type in _NUMBERS]
    has_all_edges = set(COCO_EDGES) <= set(boxes)
    return objects if crop and has_all_edges else boxes


def follow_coco(
    table: pa.Table, features: Features, placement: Placement, *, crop: bool
) -> tuple[pa.Table, list[Fault]]:
    """Adjust COCO's boxes and areas, and remove the objects that are cropped away."""
    columns = {name: _FlatColumn(table[name], features[name]) for name in coco_keys(features, crop=crop)}
    if not columns:
        return table, []
    edge_columns = [columns[name] for name in COCO_EDGES if name in columns]
    leading = edge_columns[0] if edge_columns else columns[_AREA]  # It has one value for each object.
    valid = _equal_counts(edge_columns or [leading])
    rows = leading.rows_in(valid)
    edges = [
        columns[name].values_in(valid) if name in columns else np.full(len(rows), image_edge)
        for name, image_edge in zip(COCO_EDGES, _WHOLE_IMAGE, strict=True)
    ]
    clipped, unclipped = placement.move(np.stack(edges, axis=1).astype(float), rows, fractions=True)
    visible = _visible_shares(clipped, unclipped)
    removes_objects = crop and len(edge_columns) == _EDGES
    kept = visible > 0 if removes_objects else np.ones(len(rows), bool)
    scales = (placement.length / placement.before)[rows, :2]
    area_growth = scales.prod(axis=1) * visible
    for name, column in columns.items():
        # Other lists, such as one of keypoints, need not have one value for each box.
        aligned = valid & (column.counts == leading.counts)
        boxes = aligned[rows]
        moved = None
        if name in COCO_EDGES:
            moved = clipped[boxes, COCO_EDGES.index(name)]
        elif name == _AREA:
            moved = column.values_in(aligned) * area_growth[boxes]
        table = with_column(table, name, column.replaced(aligned, moved, kept[boxes]))
    if has_keypoints(features) and not kept.all():
        points = _FlatColumn(table[COCO_KEYPOINTS], features[COCO_KEYPOINTS])
        values_per_object = features[COCO_KEYPOINTS].size
        aligned = valid & (points.counts == leading.counts * values_per_object)
        kept_values = kept[aligned[rows]].repeat(values_per_object)
        table = with_column(table, COCO_KEYPOINTS, points.replaced(aligned, None, kept_values))
    return table, _faults(valid)


def _visible_shares(clipped: np.ndarray, unclipped: np.ndarray) -> np.ndarray:
    """Return the share of each box's area that is still in the image. A side of no length counts as whole."""
    sides = clipped[:, 2:] - clipped[:, :2]
    unclipped_sides = unclipped[:, 2:] - unclipped[:, :2]
    shares = np.divide(sides, unclipped_sides, out=np.ones_like(sides), where=unclipped_sides > 0)
    return shares.prod(axis=1)


def has_keypoints(features: Features) -> bool:
    feature = features.get(COCO_KEYPOINTS)
    return feature is not None and feature.type in ("float32", "float64") and feature.shape[-1:] == (_KEYPOINT_VALUES,)


def follow_keypoints(table: pa.Table, features: Features, placement: Placement) -> pa.Table:
    """Adjust COCO's keypoints. One that is cropped away becomes 0, 0, 0, like one that was never labelled."""
    column = _FlatColumn(table[COCO_KEYPOINTS], features[COCO_KEYPOINTS])
    points = column.values.reshape(-1, _KEYPOINT_VALUES).astype(float)
    corners = np.tile(points[:, :2], 2)  # A point moves like a box of no size.
    _, unclipped = placement.move(corners, column.rows[::_KEYPOINT_VALUES], fractions=True)
    points[:, :2] = unclipped[:, :2]
    is_unlabelled = points[:, 2] == 0
    is_outside = (np.abs(points[:, :2] - 0.5) > 0.5).any(axis=1)
    points[is_unlabelled | is_outside] = 0
    every_record = np.ones(len(table), bool)
    return with_column(table, COCO_KEYPOINTS, column.replaced(every_record, points.ravel()))


class _FlatColumn:
    """A column's values as one flat array, with the row of each value."""

    def __init__(self, column: pa.ChunkedArray, feature: Feature) -> None:
        self.column = whole(column)
        self.is_list = bool(feature.shape)
        self.present = is_valid(self.column)
        self.flat = self.column.flatten() if self.is_list else self.column.drop_null()
        lengths = np.diff(value_offsets(self.column)) if self.is_list else 1
        self.counts = self.present * lengths
        self.rows = np.repeat(np.arange(len(self.column)), self.counts)

    @property
    def values(self) -> np.ndarray:
        return to_numpy(self.flat)

    def values_in(self, records: np.ndarray) -> np.ndarray:
        """Return the values of the records in this mask."""
        return self.values[records[self.rows]]

    def rows_in(self, records: np.ndarray) -> np.ndarray:
        """Return the row of each value of the records in this mask."""
        return self.rows[records[self.rows]]

    def replaced(self, records: np.ndarray, values: np.ndarray | None, kept: np.ndarray | None = None) -> pa.Array:
        """Return the column with new `values`, if any, for the records in this mask. Only their `kept` ones remain."""
        chosen = records[self.rows]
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
    return faults_where(~valid, "incomplete box", message)
