"""Decodes images, masks and lists of them into batches of pixels or ids."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfr_ops.catalog import Catalog, Partition
from tfr_ops.errors import DataError, UsageError
from tfr_ops.loaders.columns import MASK, Batch, BatchColumn, BatchField, DescribeRow
from tfr_ops.loaders.options import LoaderOptions
from tfr_ops.media import BadImage, decode_image, resize_pixels
from tfr_ops.media.masks import decode_mask, stretch_mask
from tfr_ops.records.arrays import is_valid
from tfr_ops.spec import Feature
from tfr_ops.storage import fetch_ahead


def common_size(catalog: Catalog, entries: Iterable[Partition], name: str) -> tuple[int, int] | None:
    """Return the height and width of all images of a feature, if the gate's statistics show that they have one size."""
    from tfr_ops.profiles.stored import load_profile

    sizes = set()
    for profile in fetch_ahead(lambda entry: load_profile(catalog, entry.verdict), entries):
        if profile is None:
            return None
        if profile.has_values(name):
            height, width = (profile.features[name].numbers(side) for side in ("height", "width"))
            if not (height and width and height.count):
                return None
            sizes |= {(int(height.min), int(width.min)), (int(height.max), int(width.max))}
        if len(sizes) > 1:
            return None
    return sizes.pop() if sizes else None


class ImageColumn(BatchColumn):
    """Batches images as uint8 (batch, height, width, channels), and masks as int32 (batch, height, width).

    A list has a dimension for its frames after the batch's. Whatever varies is padded with 0 to the largest.
    """

    def __init__(self, name: str, feature: Feature, options: LoaderOptions) -> None:
        super().__init__(name, feature, options)
        self.size = options.image_size or feature.pixels
        self.is_mask = feature.type == "mask"
        frames = (options.padded_length(name),) if feature.variable else feature.shape
        self.extent = (*frames, *(self.size or (None, None)))
        """The shape of one record without its channels. A dimension that varies is None."""
        self.channels = () if self.is_mask else (feature.channels or 3,)
        self.field = BatchField(np.dtype(np.int32 if self.is_mask else np.uint8), (*self.extent, *self.channels))
        if options.masks and (feature.variable or not self.size):
            self.mask = BatchField(np.dtype(bool), frames if self.size else self.extent)
        self._warned = self.is_mask  # Its image gives the warning.

    def add_to(
        self, batches: Sequence[Batch], edges: Sequence[int], array: pa.Array, describe_row: DescribeRow
    ) -> None:
        present = self._check_present(is_valid(array), describe_row)
        for batch, start, stop in zip(batches, edges, edges[1:], strict=False):
            images = {row - start: self._record(array, row, describe_row) for row in range(start, stop) if present[row]}
            shapes = [image.shape[: len(self.extent)] for image in images.values() if len(image)]
            if len({shape[-2:] for shape in shapes}) > 1 and not self.mask:
                self._warn()
            pixels = np.zeros((stop - start, *self._padded_extent(shapes), *self.channels), self.field.dtype)
            mask_dimensions = len(self.mask.shape) if self.mask else 0
            mask = np.zeros(pixels.shape[: 1 + mask_dimensions], bool)
            for row, image in images.items():
                if len(image):
                    area: tuple[Any, ...] = row, *map(slice, image.shape)
                    pixels[area] = image
                    mask[area[: mask.ndim]] = True
            batch[self.name] = pixels
            if self.mask:
                batch[self.name + MASK] = mask

    def _padded_extent(self, shapes: Sequence[tuple[int, ...]]) -> list[int]:
        """Return the extent, with the largest size among these shapes for each dimension that varies."""
        return [size or max((shape[axis] for shape in shapes), default=1) for axis, size in enumerate(self.extent)]

    def _record(self, array: pa.Array, row: int, describe_row: DescribeRow) -> np.ndarray:
        value = array[row].as_py()
        max_frames = self.extent[0] if self.feature.shape else None
        if max_frames and len(value) > max_frames:
            raise UsageError(
                f'{describe_row(row)}: "{self.name}" has {len(value)} frames, but pad_to is {max_frames}. Raise it.'
            )
        try:
            return np.array([self._pixels(data) for data in value]) if self.feature.shape else self._pixels(value)
        except (BadImage, ValueError) as fault:
            raise DataError(f'{describe_row(row)}, feature "{self.name}": {fault}') from None

    def _pixels(self, data: bytes) -> np.ndarray:
        if self.is_mask:
            return stretch_mask(decode_mask(data), self.size) if self.size else decode_mask(data)
        pixels = decode_image(data, *self.channels)
        return resize_pixels(pixels, self.size) if self.size else pixels

    def _warn(self) -> None:
        if not self._warned:
            self._warned = True
            warnings.warn(
                f'The images of "{self.name}" differ in size, and are padded with black to the largest of each batch. '
                "Pass image_size=(height, width) to resize them, or masks=True to mark the padding.",
                stacklevel=1,
            )
