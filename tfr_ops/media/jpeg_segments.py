"""The segments that a JPEG is made of."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from tfr_ops.media.formats import check_pixels, damaged

_START = b"\xff\xd8"
END = b"\xff\xd9"
SCAN = 0xDA
TABLES = 0xC4
_JFIF = 0xE0
_EXIF = 0xE1
FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
SEQUENTIAL = (0xC0, 0xC1)
PROGRESSIVE = 0xC2
SEGMENT_HEADER = 4
"""Two bytes of marker and two of length."""
_FRAME_FIELDS = struct.Struct(">BHHB")
"""Precision, height, width and channels."""
_WHOLE_SPECTRUM = b"\0\x3f\0"
"""How the header of a sequential scan must end."""
_JFIF_VERSION_AT = 9
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")


class JpegHeader(NamedTuple):
    height: int
    width: int
    channels: int
    frame: int
    """The start-of-frame marker, which gives the coding."""
    exif: bytes

    @property
    def is_standard(self) -> bool:
        """Whether every decoder reads it alike: neither CMYK nor arithmetic or lossless coding."""
        return self.channels in (1, 3) and self.frame in (*SEQUENTIAL, PROGRESSIVE)


def read_header(data: bytes) -> JpegHeader:
    exif = b""
    header = None
    for marker, start, end in segments(data):
        body = start + SEGMENT_HEADER
        if marker == _EXIF and not exif and data.startswith(b"Exif\0", body):
            exif = data[body:end]
        elif marker in FRAMES and body + _FRAME_FIELDS.size <= min(end, len(data)):
            _, height, width, channels = _FRAME_FIELDS.unpack_from(data, body)
            check_pixels(height, width)
            header = JpegHeader(height, width, channels, marker, b"")
        elif marker == SCAN and header:
            return header._replace(exif=exif)
    raise damaged("jpeg", "it ends before its pixels begin")


def segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield each marker, with the start and end of its segment. A scan's data follows its segment."""
    end = len(_START)
    while match := _MARKER.search(data, end):
        start = match.start()
        length = 0 if match[0] == END else int.from_bytes(data[match.end() : start + SEGMENT_HEADER])
        end = match.end() + length
        yield match[0][1], start, end
        if match[0] == END:
            return


def fix_segments(data: bytes, header: JpegHeader) -> bytes:
    """Return the JPEG without bytes between segments, and with the fields that some cameras get wrong corrected."""
    parts = [_START]
    scan_start = None
    for marker, start, end in segments(data):
        segment = data[start:end]
        if marker == SCAN and header.frame in SEQUENTIAL:
            segment = segment[: -len(_WHOLE_SPECTRUM)] + _WHOLE_SPECTRUM
        elif marker == _JFIF and segment.startswith(b"JFIF\0", SEGMENT_HEADER):
            segment = segment[:_JFIF_VERSION_AT] + b"\1" + segment[_JFIF_VERSION_AT + 1 :]
        if scan_start is not None:
            parts.append(data[scan_start:start])
        parts.append(segment)
        scan_start = end if marker == SCAN else None
    if scan_start is not None:
        parts.append(data[scan_start:])
        # Without its end marker, a progressive JPEG may lack whole scans, and that cannot be detected.
        if header.frame in SEQUENTIAL:
            parts.append(END)
    return b"".join(parts)
