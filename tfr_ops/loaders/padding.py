"""Keeps boxes, keypoints and masks on their image where a batch pads it."""

import io
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
from PIL import Image

from tfr_ops.loaders.columns import MASK, Batch, BatchColumn, Ragged
from tfr_ops.loaders.images import ImageColumn
from tfr_ops.media.boxes import COCO_EDGES, COCO_IMAGE, COCO_KEYPOINTS
from tfr_ops.media.pillow_warnings import quietly


def follow_padding(
    batches: Sequence[Batch],
    edges: Sequence[int],
    table: pa.Table | dict[str, pa.Array],
    columns: Sequence[BatchColumn],
) -> None:
    """Pad the masks and scale the boxes of padded images, in place.

    `table` has the encoded images. Batch i holds its rows from edges[i] to edges[i + 1].
    """
    padded = {column.name: column for column in columns if isinstance(column, ImageColumn) and not column.size}
    if not padded:
        return
    for batch, start, stop in zip(batches, edges, edges[1:], strict=False):
        for column in padded.values():
            if column.feature.of in padded:
                _pad_mask(batch, column, batch[column.feature.of].shape[-3:-1])
        if COCO_IMAGE in padded and not padded[COCO_IMAGE].feature.shape:
            _scale_objects(batch, table[COCO_IMAGE][start:stop].to_pylist())


def has_objects(names: Collection[str]) -> bool:
    """Whether any of these features holds fractions of the image, which padding would move."""
    return any(name in names for name in (*COCO_EDGES, COCO_KEYPOINTS))


def _pad_mask(batch: Batch, column: ImageColumn, size: tuple[int, int]) -> None:
    """Pad the masks to the size of the batch's images, since the largest image may have no mask."""
    names = [column.name, column.name + MASK] if column.mask else [column.name]
    for name in names:
        *leading, height, width = batch[name].shape
        margins = [(0, max(0, size[0] - height)), (0, max(0, size[1] - width))]
        batch[name] = np.pad(batch[name], [(0, 0)] * len(leading) + margins)


def _scale_objects(batch: Batch, images: list[bytes | None]) -> None:
    """Turn fractions of each image into fractions of the padded one."""
    height, width = batch[COCO_IMAGE].shape[1:3]
    with quietly():
        sizes = [Image.open(io.BytesIO(data)).size if data else (width, height) for data in images]
    scales = np.array(sizes) / (width, height)
    x_scales, y_scales = scales.T
    factors = dict(zip(COCO_EDGES, (x_scales, y_scales, x_scales, y_scales), strict=True))
    factors[COCO_KEYPOINTS] = np.hstack([scales, np.ones((len(scales), 1))])  # The third number is the visibility.
    for name in factors.keys() & batch.keys():
        values = batch[name]
        factor = factors[name]
        if isinstance(values, Ragged):
            factor = np.repeat(factor, np.diff(values.offsets), axis=0)
            values = values.values
        has_expected_shape = name != COCO_KEYPOINTS or values.shape[-1] == 3
        if values.dtype.kind == "f" and has_expected_shape:
            object_axes = tuple(range(1, 1 + values.ndim - factor.ndim))
            values *= np.expand_dims(factor, object_axes)
