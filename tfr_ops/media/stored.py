"""Converting any image to the stored form: an upright JPEG or PNG that TensorFlow decodes to the right colours."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import TiffImageFile

from tfr_ops.media import jpeg, libjpeg, looks
from tfr_ops.media.formats import BadImage, check_bytes, reading, require_format
from tfr_ops.media.jpeg_segments import read_header
from tfr_ops.media.pixels import as_pixels, eight_bit, encode_png, is_high_bit_depth, open_image, sixteen_bit
from tfr_ops.media.resizing import EarlyResizer

_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
UPRIGHT = 1
"""The EXIF orientation of a picture that needs no turning."""
PNG_BIT_DEPTH = 24
"""The offset of the bit depth in a PNG file."""
_LOWEST_FULL_VALUE = 2**14
"""Sensors give 10, 12 or 14 bits, and so stay below this. A photo that uses 16 bits does only if it is very dark."""
_STRAY_SHARE = 0.005
"""The share of the pixels that may be high in an image of low values, as hot pixels or a stuck column are."""


class StoredImage(NamedTuple):
    data: bytes
    format: str
    height: int
    width: int
    channels: int
    orientation: int = UPRIGHT
    """The EXIF orientation that was applied."""
    animated: bool = False
    """The source had more frames or pages than this one."""
    looks: bytes = b""
    """A LOOKS record, if it was asked for."""
    fills_16_bits: bool | None = None
    """Whether its values reach the upper bits. None unless the source has 16 bits, and for a black grey image."""


def normalise(data: bytes, *, measured: bool = False, resizer: EarlyResizer | None = None) -> StoredImage:
    """Decode the whole image and return its stored form, or raise BadImage. Bytes that need no conversion stay."""
    check_bytes(len(data))
    stored, pixels = _from_jpeg(data, measured, resizer) if require_format(data) == "jpeg" else _from_other(data)
    check_bytes(len(stored.data))
    if not measured:
        return stored
    if not isinstance(pixels, np.ndarray):
        image = eight_bit(pixels or open_image(stored.data))
        pixels = as_pixels(image if image.mode == "L" else image.convert("RGBA"))
    return stored._replace(looks=looks.measure(pixels, (stored.width, stored.height), stored.data))


def looks_of(data: bytes) -> bytes | None:
    """Measure an image that was not measured when it was converted. Return None if it does not decode."""
    with suppress(BadImage):
        return normalise(data, measured=True).looks
    return None


def image_fault(data: bytes) -> BadImage | None:
    """Return what is wrong with these bytes as an image of any known format, or None."""
    try:
        if require_format(data) != "jpeg" or jpeg.validate(data, read_header(data)) is None:
            open_image(data)
    except BadImage as fault:
        return fault
    return None


def _from_jpeg(
    data: bytes, measured: bool, resizer: EarlyResizer | None
) -> tuple[StoredImage, Image.Image | np.ndarray | None]:
    """Return the stored image, and its pixels if the check has decoded them."""
    header = read_header(data)
    orientation = exif_orientation(header.exif)
    pixels = resizer.decode(data, header) if resizer and orientation == UPRIGHT else None
    if measured and pixels is None:
        pixels = libjpeg.preview(data, header, looks.reduction(header.height, header.width))
    fixed = jpeg.validate(data, header, decodes=pixels is not None)
    if orientation != UPRIGHT or not header.is_standard:
        image = turned(eight_bit(open_image(fixed or data)), orientation)
        data = libjpeg.encode(as_pixels(image), quality=95, subsampling="444")
        return StoredImage(data, "jpeg", image.height, image.width, len(image.getbands()), orientation), image
    stored = StoredImage(fixed or data, "jpeg", header.height, header.width, header.channels)
    if fixed is None:  # The strict decoder cannot check it, so Pillow does.
        return stored, eight_bit(open_image(data))
    return stored, pixels


def _from_other(data: bytes) -> tuple[StoredImage, Image.Image]:
    source = open_image(data)
    orientation = exif_orientation(source.info.get("exif", b""))  # Pillow has already rotated a TIFF.
    image = Image.fromarray(sixteen_bit(source)) if is_high_bit_depth(source) else eight_bit(source)
    with reading(source.format or "image"):
        animated = getattr(source, "is_animated", False)
    fills_16_bits = _fills_16_bits(source, data)
    if not _is_plain_png(source, data) or animated or orientation != UPRIGHT:
        image = turned(image, orientation)
        data = encode_png(image)
    stored = StoredImage(data, "png", image.height, image.width, len(image.getbands()), orientation, animated)
    return stored._replace(fills_16_bits=fills_16_bits), image


def _fills_16_bits(image: Image.Image, data: bytes) -> bool | None:
    if is_high_bit_depth(image):
        values = np.asarray(image)
        return _are_enough(values >= _LOWEST_FULL_VALUE) if values.any() else None
    if not _has_16_bit_colours(image, data):
        return None
    upper_bytes = np.asarray(image.convert("RGB"))  # Pillow has dropped the lower bytes.
    return _are_enough(upper_bytes >= _LOWEST_FULL_VALUE >> 8)


def _are_enough(is_high: np.ndarray) -> bool:
    """Whether more values are high than stray pixels would make so. One pixel of several may always be stray."""
    pixels = is_high.shape[0] * is_high.shape[1]
    stray_pixels = math.ceil((pixels - 1) * _STRAY_SHARE)
    return bool(np.count_nonzero(is_high) > stray_pixels * (is_high.size // pixels))


def _has_16_bit_colours(image: Image.Image, data: bytes) -> bool:
    if isinstance(image, TiffImageFile):
        return 16 in image.tag_v2.get(ExifTags.Base.BitsPerSample, ())
    return image.format == "PNG" and data[PNG_BIT_DEPTH] == 16


def _is_plain_png(image: Image.Image, data: bytes) -> bool:
    """Whether it is a PNG whose pixels can be stored as they are encoded."""
    if image.format != "PNG" or image.mode == "LA":
        return False
    return image.mode == "P" or (data[PNG_BIT_DEPTH] >= 8 and "transparency" not in image.info)


def exif_orientation(exif: bytes) -> int:
    if exif:
        with suppress(BadImage), reading("exif"):  # As in image viewers, broken metadata is ignored.
            tags = Image.Exif()
            tags.load(exif)
            orientation = tags.get(ExifTags.Base.Orientation)
            if orientation in _TRANSPOSES:
                return int(orientation)
    return UPRIGHT


def turned(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TRANSPOSES[orientation]) if orientation in _TRANSPOSES else image
