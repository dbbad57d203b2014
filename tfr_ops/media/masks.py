"""Segmentation masks: one id for each pixel. Ids are never blended or scaled, and only a source's table maps colours.

Every mask is stored as a grey PNG of 16 bits. With mixed depths, TensorFlow would scale the ids of some of them.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image, TiffImagePlugin

from tfr_ops.media.boxes import SIDEWAYS
from tfr_ops.media.formats import BadImage, check_bytes, check_pixels, require_format
from tfr_ops.media.npy import is_npy, read_npy
from tfr_ops.media.pixels import encode_png, open_image
from tfr_ops.media.resizing import Axis
from tfr_ops.media.stored import PNG_BIT_DEPTH, UPRIGHT, StoredImage, exif_orientation, turned

MAX_ID = 2**16 - 1
_PNG_GREY = 0
_PNG_PALETTE = 3
_TIFF_WHITE_IS_ZERO = 0
_FIX = "Save it as a grey or palette PNG."
_GREY = 0x010101
_VOID_COLOUR = 0xE0E0C0
_VOID_ID = 255
"""VOC draws the borders of objects in this colour and with this id, and lists no class for them."""

Colours = dict[int, int]
"""The id of each colour, which is written as 0xRRGGBB."""


class StoredMask(NamedTuple):
    data: bytes
    height: int
    width: int
    turn_assumed: bool = False
    """It was turned with its image, although its size would also fit the upright picture."""


def normalise_mask(data: bytes, image: StoredImage | None = None, colours: Colours | None = None) -> StoredMask:
    """Return the mask as it is stored, laid over its upright image if it has one, or raise BadMedia."""
    check_bytes(len(data))
    if is_npy(data):
        ids = _from_array(read_npy(data))
        orientation = UPRIGHT
    else:
        ids, orientation = _from_picture(data, colours)
    assumed = False
    if image and orientation == UPRIGHT and image.orientation != UPRIGHT:
        upright = image.height, image.width
        before_turning = upright[::-1] if image.orientation in SIDEWAYS else upright
        if ids.shape == before_turning:
            orientation = image.orientation
            assumed = ids.shape == upright
    ids = turned_ids(ids, orientation)
    if image:
        check_mask_size(ids, image.height, image.width)
    return StoredMask(encode_mask(ids), ids.shape[0], ids.shape[1], assumed)


def check_mask_size(ids: np.ndarray, height: int, width: int) -> None:
    if ids.shape != (height, width):
        sizes = f"the mask is {ids.shape[1]} by {ids.shape[0]} pixels, and its image is {width} by {height}."
        raise BadImage("mask of another size", f"{sizes} Export it at the size of its image.")


def turned_ids(ids: np.ndarray, orientation: int) -> np.ndarray:
    return ids if orientation == UPRIGHT else np.asarray(turned(_as_picture(ids), orientation))


def encode_mask(ids: np.ndarray) -> bytes:
    return encode_png(Image.fromarray(ids.astype(np.uint16)))


def decode_mask(data: bytes) -> np.ndarray:
    """Return the ids of a stored mask, as int32 of the shape (height, width)."""
    return _from_picture(data)[0].astype(np.int32)


def stretch_mask(ids: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    y, x = (Axis(before, after, 0, after) for before, after in zip(ids.shape, size, strict=True))
    return ids if ids.shape == size else place_mask(ids, y, x)


def place_mask(ids: np.ndarray, y: Axis, x: Axis) -> np.ndarray:
    """Scale, crop and pad as its image was. Padding is 0."""
    top, bottom = y.window()
    left, right = x.window()
    shown = _as_picture(ids).resize((x.shown, y.shown), Image.Resampling.NEAREST, (left, top, right, bottom))
    return np.pad(np.asarray(shown), [y.margins, x.margins])


def holds_ids(data: bytes) -> bool:
    """Whether it is a palette PNG or a grey one of 16 bits, whose values change when it is decoded as a picture."""
    depth, colour_type = data[PNG_BIT_DEPTH : PNG_BIT_DEPTH + 2].ljust(2)
    is_deep_grey = colour_type == _PNG_GREY and depth == 16
    return data.startswith(b"\x89PNG") and (colour_type == _PNG_PALETTE or is_deep_grey)


def _as_picture(ids: np.ndarray) -> Image.Image:
    return Image.fromarray(ids.astype(np.int32))


def _from_picture(data: bytes, colours: Colours | None = None) -> tuple[np.ndarray, int]:
    """Return the ids, and the file's own EXIF orientation."""
    kind = require_format(data)
    if kind not in ("png", "tiff", "bmp", "gif"):
        raise BadImage("unsupported mask", f"it is a {kind.upper()}, whose values may not be the exact ids. {_FIX}")
    image = open_image(data)
    ids = np.asarray(image).astype(np.uint8) if image.mode == "1" else np.asarray(image)
    depth = data[PNG_BIT_DEPTH] if kind == "png" else 8
    if isinstance(image, TiffImagePlugin.TiffImageFile) and not _is_exact_tiff(image):
        raise BadImage("unsupported mask", f"this kind of TIFF does not decode to its exact ids. {_FIX}")
    if getattr(image, "is_animated", False):
        raise BadImage("unsupported mask", f"it has several frames or pages. {_FIX}")
    by_colour = _by_colour(image, colours) if colours and depth <= 8 else None
    if by_colour is not None:
        ids = by_colour
    elif ids.ndim == 3:
        if depth == 16 or not _is_opaque_grey(ids, image.mode):  # Pillow keeps only 8 bits of a colour.
            fix = f"{_FIX} In a folder of images, a labelmap.txt or class_dict.csv can also give each colour its class."
            raise BadImage("mask in colour", f"it holds colours or transparency, not one id for each pixel. {fix}")
        ids = ids[..., 0]
    elif image.mode == "L" and depth < 8:  # Pillow spreads such values over 0 to 255.
        ids = ids // (255 // (2**depth - 1))
    return _from_array(ids), exif_orientation(image.info.get("exif", b""))


def _by_colour(image: Image.Image, colours: Colours) -> np.ndarray | None:
    """The ids of the picture's colours. None if the table lacks some, and the picture holds ids itself."""
    is_grey_table = all(colour % _GREY == 0 for colour in colours)
    if image.mode not in ("P", "RGB", "RGBA") and not (is_grey_table and image.mode in ("1", "L")):
        return None
    coloured = image.convert("RGBA")
    if image.mode == "P" and len(coloured.getcolors() or ()) < len(image.getcolors() or ()):
        return None  # Its palette shows several ids in one colour.
    pixels = np.asarray(coloured)
    packed = pixels.view(">u4")[..., 0] >> 8
    packed[pixels[..., 3] == 0] = 0  # What is transparent counts as black, which is the usual background.
    known = {_VOID_COLOUR: _VOID_ID} | colours
    listed = np.array(sorted(known), np.uint32)
    places = np.searchsorted(listed, packed).clip(max=len(listed) - 1)
    unknown = packed[listed[places] != packed]
    if not len(unknown):
        ids = np.array([known[colour] for colour in listed.tolist()], np.uint16)[places]
        if image.mode == "P":
            ids[(packed == _VOID_COLOUR) & (np.asarray(image) == _VOID_ID)] = _VOID_ID
        return ids
    if image.mode not in ("RGB", "RGBA"):
        return None
    are_ids = (packed <= max(colours.values()) * _GREY) | (packed == _VOID_ID * _GREY)
    if _is_opaque_grey(pixels, "RGBA") and are_ids.all():
        return None
    channels = ", ".join(map(str, int(unknown[0]).to_bytes(3)))
    message = f"{len(unknown):,} of its pixels have colours that the source's table lacks, such as ({channels})."
    raise BadImage("unknown colour", f"{message} Add them to it, or export the mask without smoothing.")


def _is_opaque_grey(pixels: np.ndarray, mode: str) -> bool:
    if mode not in ("LA", "RGB", "RGBA"):
        return False
    has_alpha = mode.endswith("A")
    if has_alpha and pixels[..., -1].min() < 255:
        return False
    colours = pixels[..., :-1] if has_alpha else pixels
    return bool((colours == pixels[..., :1]).all())


def _is_exact_tiff(image: TiffImagePlugin.TiffImageFile) -> bool:
    bits = image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, (1,))
    rescaled = (image.mode == "L" and bits[0] < 8) or (len(bits) > 1 and bits[0] > 8)
    inverted = image.tag_v2.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == _TIFF_WHITE_IS_ZERO
    return not (rescaled or inverted or "jpeg" in image.info.get("compression", ""))


def _from_array(ids: np.ndarray) -> np.ndarray:
    if ids.ndim == 3 and ids.shape[2] == 1:
        ids = ids[..., 0]
    if ids.ndim != 2 or not ids.size:
        raise BadImage("unsupported mask", f"it has the shape {list(ids.shape)}, and a mask has [height, width].")
    check_pixels(*ids.shape)
    is_in_range = ids.min() >= 0 and ids.max() <= MAX_ID
    if not is_in_range or (ids.dtype.kind == "f" and (ids % 1).any()):
        raise BadImage("unsupported mask", f"its ids are not all whole numbers from 0 to {MAX_ID:,}. Renumber them.")
    return ids
