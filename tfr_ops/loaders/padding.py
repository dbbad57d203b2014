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
    """`table` has the encoded images. Batch i holds its rows from edges[i] to edges[i + 1]."""
    padded = {column.name: column for column in columns if isinstance(column, ImageColumn) and not column.size}
    for batch, start, stop in zip(batches if padded else (), edges, edges[1:], strict=False):
        for column in padded.values():
            if column.feature.of in padded:
                _pad_mask(batch, column, batch[column.feature.of].shape[-3:-1])
        if COCO_IMAGE in padded and not padded[COCO_IMAGE].feature.shape:
            _scale_objects(batch, table[COCO_IMAGE][start:stop].to_pylist())


def has_objects(names: Collection[str]) -> bool:
    """Whether any of these features holds fractions of the image, which padding would move."""
    return any(name in names for name in (*COCO_EDGES, COCO_KEYPOINTS))


def _pad_mask(batch: Batch, column: ImageColumn, size: tuple[int, int]) -> None:
    """The batch's largest image may have no mask."""
    for name in [column.name, column.name + MASK] if column.mask else [column.name]:
        missing = [(0, max(0, wanted - own)) for wanted, own in zip(size, batch[name].shape[-2:], strict=True)]
        batch[name] = np.pad(batch[name], [(0, 0)] * (batch[name].ndim - 2) + missing)


def _scale_objects(batch: Batch, images: list[bytes | None]) -> None:
    """Fractions of each image become fractions of the padded one."""
    size = batch[COCO_IMAGE].shape[2:0:-1]
    with quietly():
        scales = np.array([Image.open(io.BytesIO(data)).size if data else size for data in images]) / size
    factors = {name: scales[:, at % 2] for at, name in enumerate(COCO_EDGES)}
    factors[COCO_KEYPOINTS] = np.hstack([scales, np.ones((len(scales), 1))])
    for name in factors.keys() & batch.keys():
        values = batch[name]
        factor = factors[name]
        if isinstance(values, Ragged):
            factor = np.repeat(factor, np.diff(values.offsets), axis=0)
            values = values.values
        if values.dtype.kind == "f" and (factor.ndim == 1 or values.shape[-1] == 3):
            values *= np.expand_dims(factor, tuple(range(1, 1 + values.ndim - factor.ndim)))
