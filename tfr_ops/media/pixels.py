"""Decoding images to pixels, and encoding pixels as PNG."""

import io

import numpy as np
from PIL import Image

from tfr_ops.media import jpeg, libjpeg
from tfr_ops.media.formats import BadImage, check_pixels, reading, require_format
from tfr_ops.media.jpeg_segments import read_header

MODES = {1: "L", 3: "RGB", 4: "RGBA"}
"""Pillow's name for each number of channels."""


def decode_image(data: bytes, channels: int | None = None) -> np.ndarray:
    """Return an image's pixels, as uint8 (height, width, channels). As in TensorFlow, EXIF is not applied.

    Args:
        data: The encoded image, such as the bytes of a JPEG or a PNG.
        channels: 1 for grey, 3 for RGB or 4 for RGBA. With 1 or 3, alpha is dropped. By default the image's own.
    """
    header = read_header(data) if require_format(data) == "jpeg" else None
    if header and header.is_standard and libjpeg.is_available():
        pixels = libjpeg.decode(data, channels or header.channels)
        if pixels is not None:
            return pixels
        data = jpeg.validate(data, header) or data
    image = eight_bit(open_image(data))
    return as_pixels(image.convert(MODES[channels]) if channels else image)


def resize_pixels(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the pixels stretched to a size, with antialiased bilinear interpolation.

    Args:
        pixels: An image as uint8 (height, width, channels).
        size: The new `(height, width)`.
    """
    height, width = size
    if pixels.shape[:2] == (height, width):
        return pixels
    return as_pixels(as_image(pixels).resize((width, height), Image.Resampling.BILINEAR))


def as_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def as_pixels(image: Image.Image) -> np.ndarray:
    return np.array(image).reshape(image.height, image.width, -1)


def open_image(data: bytes) -> Image.Image:
    """Return the first frame, fully decoded."""
    kind = require_format(data)
    with reading(kind):
        image = Image.open(io.BytesIO(data), formats=[kind.upper()])
        check_pixels(image.height, image.width)
        if kind == "png":  # Loading skips the checksums, and TensorFlow does not.
            image.verify()
            image = Image.open(io.BytesIO(data), formats=["PNG"])
        image.load()
    return image


def is_high_bit_depth(image: Image.Image) -> bool:
    """Whether it is grey with more than 8 bits, which Pillow's own conversions would turn white."""
    return image.mode[0] in "IF"


def sixteen_bit(image: Image.Image) -> np.ndarray:
    values = np.asarray(image)
    if image.mode == "F" or values.min() < 0 or values.max() >= 2**16:
        message = "its values are floats or do not fit 16 bits. Store it as `bytes` or a `tensor`."
        raise BadImage("unsupported image", message)
    return values.astype(np.uint16)


def eight_bit(image: Image.Image) -> Image.Image:
    """Convert to one of MODES."""
    if is_high_bit_depth(image):
        return Image.fromarray((sixteen_bit(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        mode = "RGBA"
    elif image.mode in ("1", "L"):
        mode = "L"
    else:
        mode = "RGB"
    with reading(image.format or "image"):
        return image if image.mode == mode else image.convert(mode)


def encode_png(image: Image.Image) -> bytes:
    out = io.BytesIO()
    image.info = {}  # A profile or a transparent colour would describe the pixels as they were before.
    image.save(out, "PNG", compress_level=3)
    return out.getvalue()
