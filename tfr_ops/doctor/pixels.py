"""The dtypes and shapes that raw bytes may have. Their size alone seldom leaves just one."""

from math import isqrt
from typing import NamedTuple

import numpy as np

_DTYPES = ("uint8", "float32", "uint16", "float64", "float16", "int32", "int64")
_CHANNELS = (3, 1, 4)
_MIN_SIDE = 8
# Bytes are taken for floats if nearly all that are not 0 lie in this range.
_SMALLEST_PLAUSIBLE = 1e-8
_LARGEST_PLAUSIBLE = 1e6
_NEARLY_ALL = 0.99


class PixelReading(NamedTuple):
    dtype: str
    shape: tuple[int, ...]


def of_pixel(size: int, sample: bytes) -> list[PixelReading]:
    """The readings of a pixel of `size` bytes, the likeliest first."""
    readings = [
        PixelReading(dtype, (channels,))
        for dtype in _DTYPES
        for channels in _CHANNELS
        if channels * np.dtype(dtype).itemsize == size
    ]
    return _likeliest_first(readings or [PixelReading("uint8", (size,))], sample)


def of_square(size: int, sample: bytes) -> list[PixelReading]:
    """The readings of `size` bytes as a square image, the likeliest first, and last as a vector."""
    readings = []
    for dtype in _DTYPES:
        for channels in _CHANNELS:
            pixel_size = channels * np.dtype(dtype).itemsize
            side = isqrt(size // pixel_size)
            if side >= _MIN_SIDE and side * side * pixel_size == size:
                readings.append(PixelReading(dtype, (side, side, channels)))
    readings = _likeliest_first(readings, sample)
    floats, rest = divmod(size, np.dtype("float32").itemsize)
    if not rest:
        readings.append(PixelReading("float32", (floats,)))
    return readings


def _likeliest_first(readings: list[PixelReading], sample: bytes) -> list[PixelReading]:
    """Put first the float type that the sample looks like, then the integers, and then the other floats.

    Other bytes, read as floats, are absurdly large or small. Pairs of float32 pass as float64, so that is tried second.
    """
    likely = next((dtype for dtype in ("float32", "float64") if _looks_like(dtype, sample)), None)
    return sorted(readings, key=lambda reading: (reading.dtype != likely, reading.dtype.startswith("float")))


def _looks_like(dtype: str, sample: bytes) -> bool:
    values = np.frombuffer(sample, dtype, len(sample) // np.dtype(dtype).itemsize)
    with np.errstate(invalid="ignore"):
        sizes = np.abs(values[values != 0])
        is_plausible = (sizes > _SMALLEST_PLAUSIBLE) & (sizes < _LARGEST_PLAUSIBLE)
        return len(sizes) > 0 and bool(is_plausible.mean() > _NEARLY_ALL)
