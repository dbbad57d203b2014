"""libjpeg through simplejpeg, which is not installed on a Python for which it has no wheel."""

import math
from typing import Any

import numpy as np

from tfr_ops.errors import UsageError
from tfr_ops.media.jpeg_segments import JpegHeader

simplejpeg: Any
try:
    import simplejpeg  # type: ignore[no-redef]
except ModuleNotFoundError:
    simplejpeg = None

_LAYOUTS = {1: "GRAY", 3: "RGB", 4: "RGBA"}
_MAX_REDUCTION = 8


def is_available() -> bool:
    return simplejpeg is not None


def decode_error(data: bytes, header: JpegHeader) -> str | None:
    """Return the strict decoder's error, or None. At 1/8 of the size it reads every coefficient in half the time."""
    _require("Checking a JPEG for damage")
    try:
        simplejpeg.decode_jpeg(data, "CMYK" if header.channels == 4 else "GRAY", min_height=1, min_width=1)
    except ValueError as error:
        return str(error)
    except KeyError:
        return "unknown subsampling"
    return None


def preview(data: bytes, header: JpegHeader, reduction: int) -> np.ndarray | None:
    """Return the pixels, smaller by a power of two, or None on any defect that `decode_error` would find."""
    if not (header.is_standard and is_available()):
        return None
    factor = min(reduction, _MAX_REDUCTION)
    size = math.ceil(header.height / factor), math.ceil(header.width / factor)
    channels = 1 if header.channels == 1 else 4
    return decode(data, channels, size)


def decode(data: bytes, channels: int, at_least: tuple[int, int] = (0, 0)) -> np.ndarray | None:
    """Decode at the smallest of libjpeg's scales that gives this height and width. None if the strict decoder fails."""
    _require("Decoding a JPEG strictly")
    try:
        return simplejpeg.decode_jpeg(data, _LAYOUTS[channels], min_height=at_least[0], min_width=at_least[1])
    except (ValueError, KeyError):
        return None


def encode(pixels: np.ndarray, quality: int, subsampling: str = "420") -> bytes:
    """Return the pixels as a JPEG. A fourth channel is ignored."""
    _require("Encoding a JPEG")
    layout = {1: "GRAY", 3: "RGB", 4: "RGBX"}[pixels.shape[2]]
    return simplejpeg.encode_jpeg(pixels, quality, layout, "Gray" if layout == "GRAY" else subsampling)


def _require(action: str) -> None:
    if not is_available():
        raise UsageError(
            f"{action} needs simplejpeg, which is not installed. It has wheels up to Python 3.14: use such a Python, "
            "or build it with `pip install simplejpeg`, which needs a C compiler, CMake and NASM."
        )
