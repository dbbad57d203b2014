"""Detects sound files that are cut short. libsndfile decodes what is left of a WAV, Ogg or MP3 without an error."""

import re
from typing import Literal, NamedTuple

_UNKNOWN_SIZES = (0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF)  # What programs state when they write to a pipe.
_RIFF_HEADER = 12
_CHUNK_HEADER = 8
_RF64_DATA_SIZE = slice(28, 36)  # It is in the first chunk, since it may not fit the data chunk's header.
_OGG_HEADER = 27  # Its last byte is the number of segments, whose sizes follow.
_OGG_FLAGS_AT = 5
_END_OF_STREAM = 4
_ID3_HEADER = 10  # Its last four bytes are the tag's size, in seven bits each.
_XING_REACH = 56  # A Xing header ends within this many bytes of the first frame's start.
_RESERVED_RATE = 3
_MPEG_1 = 3
_KILOBITS = {
    True: (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
    False: (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
}
"""Layer III's bit rates, by whether it is MPEG-1."""
_RATES = {_MPEG_1: (44100, 48000, 32000), 2: (22050, 24000, 16000), 0: (11025, 12000, 8000)}
_MP3_FRAME = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]")
_MP3_TAG = re.compile(rb"\0*(TAG|APETAGEX|LYRICS|ID3|$)")
_XING_HEADER = re.compile(rb"(?:Xing|Info)\0\0\0[\3\7\13\17](....)(....)", re.S)
"""An encoder's statement of the number of frames, with or without this header's own, and of the number of bytes."""


class Mp3Frames(NamedTuple):
    start: int
    end: int
    frames: int


def find_cut(data: bytes, kind: str) -> str | None:
    """Return the evidence that a part of the file is missing, or None if there is none."""
    check = {"wav": _wav_cut, "ogg": _ogg_cut, "mp3": _mp3_cut}.get(kind)
    return check(data) if check else None


def _wav_cut(data: bytes) -> str | None:
    order: Literal["big", "little"] = "big" if data.startswith(b"RIFX") else "little"
    at = _RIFF_HEADER
    while at + _CHUNK_HEADER <= len(data):
        name = data[at : at + 4]
        size = int.from_bytes(data[at + 4 : at + 8], order)
        at += _CHUNK_HEADER
        if name == b"data":
            if data.startswith(b"RF64"):
                size = int.from_bytes(data[_RF64_DATA_SIZE], order)
            is_cut = size not in _UNKNOWN_SIZES and at + size > len(data)
            return f"it has {len(data) - at:,} of {size:,} bytes of sound" if is_cut else None
        at += size + size % 2  # A chunk is padded to an even size.
    return None


def _ogg_cut(data: bytes) -> str | None:
    at = flags = 0
    while data.startswith(b"OggS", at) and at + _OGG_HEADER <= len(data):
        if flags & _END_OF_STREAM:
            return "it holds several streams, and only the first would be decoded"
        flags = data[at + _OGG_FLAGS_AT]
        at += _OGG_HEADER
        segments = data[at - 1]
        at += segments + sum(data[at : at + segments])
    is_complete = flags & _END_OF_STREAM and at <= len(data)
    return None if is_complete else "its last page is missing"


def after_tags(data: bytes) -> int:
    """Return where the sound begins. An MP3, and sometimes a FLAC, has ID3 tags before it."""
    at = 0
    while data.startswith(b"ID3", at):
        at += _ID3_HEADER
        size_bytes = data[at - 4 : at]
        at += sum(byte << (7 * place) for place, byte in enumerate(reversed(size_bytes)))
    return at


def walk_mp3(data: bytes) -> Mp3Frames:
    """Return where the frames begin and end, and their number. Each begins where the one before it ends."""
    start = after_tags(data)
    if first := _MP3_FRAME.search(data, start):
        start = first.start()
    end = start
    frames = 0
    while size := _frame_size(data[end : end + 3]):
        end += size
        frames += 1
    return Mp3Frames(start, end, frames)


def _mp3_cut(data: bytes) -> str | None:
    start, end, frames = walk_mp3(data)
    stated = _XING_HEADER.search(data[start : start + _XING_REACH])
    if stated:
        stated_frames, stated_size = map(int.from_bytes, stated.groups())
        if frames < stated_frames or (frames == stated_frames and end - start < stated_size):
            return f"it has {max(0, frames - 1):,} of {stated_frames:,} frames"
    if end > len(data):
        return "it ends inside a frame"
    if stated or _MP3_TAG.match(data, end):
        return None
    return f"there is no Layer III frame at byte {end:,}"


def _frame_size(header: bytes) -> int:
    """Return the size of the frame that begins with these three bytes, or 0 if none does."""
    if len(header) < 3 or not _MP3_FRAME.match(header):
        return 0
    version = (header[1] >> 3) & 3
    kilobits = _KILOBITS[version == _MPEG_1][header[2] >> 4]
    rate_code = (header[2] >> 2) & 3
    padding = (header[2] >> 1) & 1
    if rate_code == _RESERVED_RATE or not kilobits:
        return 0
    samples = 1152 if version == _MPEG_1 else 576
    return samples // 8 * 1000 * kilobits // _RATES[version][rate_code] + padding
