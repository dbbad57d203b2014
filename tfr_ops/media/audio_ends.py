"""Detects sound files that are cut short. libsndfile decodes what is left of a WAV, Ogg or MP3 without an error."""

import re

_UNKNOWN_SIZES = (0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF)  # What programs state when they write to a pipe.
_END_OF_STREAM = 4
_MPEG_1 = 3
_KILOBITS = {
    True: (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
    False: (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
}
"""Layer III's bit rates, by whether it is MPEG-1."""
_RATES = {_MPEG_1: (44100, 48000, 32000), 2: (22050, 24000, 16000), 0: (11025, 12000, 8000)}
_MP3_FRAME = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]")
_MP3_TAG = re.compile(rb"\0*(TAG|APETAGEX|LYRICS|ID3|$)")


def find_cut(data: bytes, kind: str) -> str | None:
    """What shows that a part is missing, if anything does."""
    check = {"wav": _wav_cut, "ogg": _ogg_cut, "mp3": _mp3_cut}.get(kind)
    return check(data) if check else None


def _wav_cut(data: bytes) -> str | None:
    at = 12
    while at + 8 <= len(data):
        name = data[at : at + 4]
        size = int.from_bytes(data[at + 4 : at + 8], "little")
        at = at + 8
        if name == b"data" and size not in _UNKNOWN_SIZES and at + size > len(data):
            return f"it has {len(data) - at:,} of {size:,} bytes of sound"
        if name == b"data":
            break
        at += size + size % 2
    return None


def _ogg_cut(data: bytes) -> str | None:
    at = flags = 0
    while data.startswith(b"OggS", at) and at + 27 <= len(data):
        if flags & _END_OF_STREAM:
            return "it holds several streams, and only the first would be decoded"
        flags = data[at + 5]
        segments = data[at + 26]
        at += 27 + segments + sum(data[at + 27 : at + 27 + segments])
    return None if flags & _END_OF_STREAM and at <= len(data) else "its last page is missing"


def after_tags(data: bytes) -> int:
    """Where the sound begins. An MP3, and sometimes a FLAC, has ID3 tags before it."""
    at = 0
    while data.startswith(b"ID3", at):
        at += 10 + sum(byte << 7 * place for place, byte in enumerate(data[at + 6 : at + 10][::-1]))
    return at


def walk_mp3(data: bytes) -> tuple[int, int, int]:
    """Where its frames begin and end, and their number. Each begins where the one before it ends."""
    first = _MP3_FRAME.search(data, start := after_tags(data))
    at = start = first.start() if first else start
    frames = 0
    while size := _frame_size(data[at : at + 3]):
        at = at + size
        frames = frames + 1
    return start, at, frames


def _mp3_cut(data: bytes) -> str | None:
    """An encoder's Xing header states the number of frames, with or without its own, and then that of bytes."""
    start, end, frames = walk_mp3(data)
    if stated := re.search(rb"(?:Xing|Info)\0\0\0[\3\7\13\17](....)(....)", data[start : start + 56], re.S):
        count, size = map(int.from_bytes, stated.groups())
        if frames < count or (frames == count and end - start < size):
            return f"it has {max(0, frames - 1):,} of {count:,} frames"
    if end > len(data):
        return "it ends inside a frame"
    return None if stated or _MP3_TAG.match(data, end) else f"there is no Layer III frame at byte {end:,}"


def _frame_size(header: bytes) -> int:
    if len(header) < 3 or not _MP3_FRAME.match(header) or (rate := header[2] >> 2 & 3) == 3:
        return 0
    version = header[1] >> 3 & 3
    kilobits = _KILOBITS[version == _MPEG_1][header[2] >> 4]
    size = (144_000 if version == _MPEG_1 else 72_000) * kilobits // _RATES[version][rate]
    return size and size + (header[2] >> 1 & 1)
