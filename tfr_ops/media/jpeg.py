"""Detecting damage in a JPEG.

Most decoders fill in missing data. libjpeg in strict mode does not, but it also stops at the first harmless defect,
and never sees damage after it. So harmless defects are fixed, which changes no pixel, and the file is decoded again.
"""

import re
from itertools import pairwise

from tfr_ops.media.formats import damaged
from tfr_ops.media.jpeg_segments import (
    END,
    SCAN,
    SEGMENT_HEADER,
    SEQUENTIAL,
    TABLES,
    JpegHeader,
    fix_segments,
    segments,
)
from tfr_ops.media.libjpeg import decode_error

_SURPLUS = re.compile(r"(\d+) extraneous bytes before marker 0xd9")
_MAX_STRAY_BYTES = 64
_ZEROS = bytes(256)
_TABLE_HEADER = 17
"""A Huffman table begins with its class and number, and then counts its codes of each of 16 lengths."""


def validate(data: bytes, header: JpegHeader, *, decodes: bool = False) -> bytes | None:
    """Return the JPEG with harmless defects fixed, or None if the strict decoder lacks its subsampling.

    A damaged one raises BadImage. `decodes` says that the strict decoder has read it already.
    """
    if decodes or decode_error(data, header) is None:
        if _ZEROS in data and header.frame in SEQUENTIAL and not _zeros_are_expected(data):
            _reject_zeros(data)
        return data
    data = fix_segments(data, header)
    error = decode_error(data, header)
    whole = data[: -len(END)]
    kept = len(whole)
    # The decoder reads ahead, and so may not count all surplus bytes at once.
    while error and (surplus := _SURPLUS.search(error)):
        kept -= int(surplus[1])
        # Damage can also make the picture end before its data does, so only padding and a few bytes are dropped.
        dropped = whole[kept:]
        if kept <= 0 or (len(dropped) > _MAX_STRAY_BYTES and len(set(dropped)) > 1):
            break
        data = whole[:kept] + END
        error = decode_error(data, header)
    if error and "subsampling" in error:
        return None
    if error:
        raise damaged("jpeg", error.rpartition(": ")[2])
    _reject_zeros(data)
    return data


def _reject_zeros(data: bytes) -> None:
    """Refuse the long run of zeros that a failed disk or download leaves, since it may happen to decode."""
    for (marker, _, start), (_, end, _) in pairwise(segments(data)):
        if marker == SCAN and data.find(_ZEROS, start, end) >= 0:
            raise damaged("jpeg", "part of its pixel data is overwritten with zeros")


def _zeros_are_expected(data: bytes) -> bool:
    """Whether the first table of AC codes gives "end of block" the code of all zeros, as it may in a blank picture."""
    for marker, start, end in segments(data):
        at = start + SEGMENT_HEADER
        while marker == TABLES and at + _TABLE_HEADER < min(end, len(data)):
            is_ac_table = data[at] >> 4
            if is_ac_table:
                return data[at + _TABLE_HEADER] == 0
            at += _TABLE_HEADER + sum(data[at + 1 : at + _TABLE_HEADER])
    return False
