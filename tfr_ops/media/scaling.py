"""Pillow's antialiased bilinear resize and its `reduce(2)`, with the same results in a third of the time.

Mixing whole rows compiles to vector instructions, and mixing neighbours within a row does not. So the picture is
transposed, and both passes mix rows.
"""

import numpy as np

from tfr_ops.compiled import kernel

_BITS = 22  # The precision of a weight. With the 8 bits of a pixel, sums fit an int32.

Window = tuple[float, float]


def scale(pixels: np.ndarray, size: tuple[int, int], y: Window | None = None, x: Window | None = None) -> np.ndarray:
    """Resize pixels of 1 or 4 bytes. The windows choose a part of the picture, and may lie between pixels."""
    for length, window in ((size[1], x), (size[0], y)):
        pixels = _transposed(pixels)
        start, end = np.array(window or (0, len(pixels)), np.float32)
        mixed = _mix_rows(pixels.reshape(len(pixels), -1), length, float(start), float(end - start))
        pixels = mixed.reshape(length, *pixels.shape[1:])
    return pixels


def halve(pixels: np.ndarray) -> np.ndarray:
    """Return the mean of each 2x2 block, for pixels of 4 bytes."""
    words = np.require(pixels, requirements=["C", "W"]).view(np.uint32)[..., 0]
    return _halve(words)[..., None].view(np.uint8)


def _transposed(pixels: np.ndarray) -> np.ndarray:
    words = np.ascontiguousarray(pixels).view(f"u{pixels.shape[2]}")[..., 0]
    return np.array(words.T, order="C")[..., None].view(np.uint8)


@kernel
def _mix_rows(rows: np.ndarray, count: int, start: float, extent: float) -> np.ndarray:
    """Resample the rows from `start` to `start + extent` into `count` rows, with a triangle filter."""
    step = extent / count
    width = rows.shape[1]
    reach = max(step, 1.0)
    out = np.empty((count, width), np.uint8)
    sums = np.empty(width, np.int32)
    for number in range(count):
        middle = start + (number + 0.5) * step
        first = max(int(middle - reach + 0.5), 0)
        end = min(int(middle + reach + 0.5), len(rows))
        total = 0.0
        for at in range(first, end):
            total += max(1 - abs(at - middle + 0.5) / reach, 0.0)
        sums[:] = 1 << (_BITS - 1)
        for at in range(first, end):
            share = max(1 - abs(at - middle + 0.5) / reach, 0.0)
            weight = np.int32(share / total * (1 << _BITS) + 0.5 if share else 0)
            row = rows[at]
            for column in range(width):
                sums[column] += np.int32(weight * np.int32(row[column]))
        mixed = out[number]
        for column in range(width):
            mixed[column] = min(np.int32(sums[column] >> _BITS), np.int32(255))
    return out


@kernel
def _halve(rows: np.ndarray) -> np.ndarray:
    """Average blocks of 2x2 pixels, two channels at a time in the lanes of one word. An odd edge counts twice."""
    height, width = rows.shape
    out = np.empty(((height + 1) // 2, (width + 1) // 2), np.uint32)
    lanes = 0x00FF00FF
    rounding = 0x00020002
    even = np.empty(width + 1, np.uint32)
    odd = np.empty(width + 1, np.uint32)
    for y in range(len(out)):
        upper = rows[2 * y]
        lower = rows[min(2 * y + 1, height - 1)]
        mixed = out[y]
        for x in range(width):
            even[x] = (upper[x] & lanes) + (lower[x] & lanes)
            odd[x] = ((upper[x] >> 8) & lanes) + ((lower[x] >> 8) & lanes)
        even[width] = even[width - 1]
        odd[width] = odd[width - 1]
        for x in range(len(mixed)):
            low = even[2 * x] + even[2 * x + 1] + rounding
            high = odd[2 * x] + odd[2 * x + 1] + rounding
            mixed[x] = ((low >> 2) & lanes) | (((high >> 2) & lanes) << 8)
    return out
