"""Images, masks and clips, checked against the feature that holds them."""

from typing import Any

import pyarrow as pa

from tfr_ops.features.cast import Fault
from tfr_ops.media import BadImage, BadMedia, StoredImage, normalise
from tfr_ops.media.audio import normalise_audio
from tfr_ops.media.masks import normalise_mask
from tfr_ops.spec import Feature


def as_declared(image: StoredImage | BadImage, feature: Feature) -> StoredImage | BadImage:
    if isinstance(image, BadImage):
        return image
    pixels = image.height, image.width
    if feature.pixels in (None, pixels) and feature.channels in (None, image.channels):
        return image
    message = (
        f"the image has `pixels: {list(pixels)}` and `channels: {image.channels}`, which is not what its feature "
        "declares. To bring images to one size, use the `resize` transform."
    )
    return BadImage("wrong size", message)


def checked_media(values: pa.Array, feature: Feature, already_valid: list[Any]) -> tuple[pa.Array, list[Fault]]:
    """What a transform has returned, as it is to be stored. Files among `already_valid` are not checked again."""
    known = {data for value in already_valid for data in (value if isinstance(value, list) else [value])}

    def stored(data: bytes) -> bytes:
        if data in known:
            return data
        if feature.type == "mask":
            return normalise_mask(data).data
        if feature.type == "audio":
            return normalise_audio(data, feature.sample_rate).data
        image = as_declared(normalise(data), feature)
        if isinstance(image, BadMedia):
            raise image
        return image.data

    rows = values.to_pylist()
    faults = []
    for row, value in enumerate(rows):
        if value is None:
            continue
        try:
            rows[row] = list(map(stored, value)) if feature.shape else stored(value)
        except BadMedia as fault:
            rows[row] = None
            faults.append(Fault(row, fault.reason, fault.message))
    return pa.array(rows, values.type), faults
