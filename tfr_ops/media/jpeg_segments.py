"""The segments that a JPEG is made of."""

import re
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
        if marker == _EXIF and not exif and data.startswith(b"Exif\0", start + 4):
            exif = data[start + 4 : end]
        elif marker in FRAMES and start + 10 <= min(end, len(data)):
            height, width = (int.from_bytes(data[at : at + 2]) for at in (start + 5, start + 7))
            check_pixels(height, width)
            header = JpegHeader(height, width, data[start + 9], marker, b"")
        elif marker == SCAN and header:
            return header._replace(exif=exif)
    raise damaged("jpeg", "it ends before its pixels begin")


def segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Each marker, with the start and end of its segment. A scan's data follows its segment."""
    end = len(_START)
    while match := _MARKER.search(data, end):
        start = match.start()
        end = start + 2 + (0 if match[0] == END else int.from_bytes(data[start + 2 : start + 4]))
        yield match[0][1], start, end
        if match[0] == END:
            return


def fix_segments(data: bytes, header: JpegHeader) -> bytes:
    """Without bytes between segments, and with correct values in the fields that some cameras get wrong."""
    parts = [_START]
    scan = None
    for marker, start, end in segments(data):
        segment = data[start:end]
        if marker == SCAN and header.frame in SEQUENTIAL:
            segment = segment[:-3] + b"\0\x3f\0"
        elif marker == _JFIF and segment.startswith(b"JFIF\0", 4):
            segment = segment[:9] + b"\1" + segment[10:]
        parts += [segment] if scan is None else [data[scan:start], segment]
        scan = end if marker == SCAN else None
    if scan is not None:
        # Without its end marker, a progressive JPEG may lack whole scans, and that cannot be detected.
        parts += [data[scan:], END if header.frame in SEQUENTIAL else b""]
    return b"".join(parts)
