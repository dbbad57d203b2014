"""Checking sound files, and converting them to the stored form."""

import io
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tfr_ops.extras import require
from tfr_ops.limits import MAX_RATIO, MAX_RECORD_SIZE, Expansion, PastLimit
from tfr_ops.media.audio_ends import after_tags, find_cut, walk_mp3
from tfr_ops.media.formats import BadMedia
from tfr_ops.media.spans import Span
from tfr_ops.media.wav import encode_wav

_SAMPLE_SIZE = 4
_UNSTATED = 2**63 - 1
"""What libsndfile gives as the length of a file that states none."""
_UNIMPLEMENTED = 18  # libsndfile's code for a valid file that it has no decoder for, such as a FLAC of 12 bits.
_FRAMES_AT_ONCE = 2**16
_INVERTED_BELOW = -0.5
"""A channel's correlation with the loudest. Wide stereo comes near 0, and only a wrong polarity lies far below it."""
_MAX_PEAK = 4  # A lossy codec overshoots full scale a little. Floats that were never scaled lie far beyond it.
_MPEG_1_FRAME = 1152  # In samples. The later MPEG versions, which have the lower sample rates, have half as many.
_MPEG_1_LOWEST_RATE = 32_000
_MP3_PADDING = 5 * _MPEG_1_FRAME  # At most, for the header's frame, and the delays of the encoder and the decoder.
_EXTENSION = re.compile(r"\.(wav|wave|rf64|flac|ogg|oga|opus|mp3)$", re.I)
_SIGNATURES = re.compile(
    rb"(?P<wav>R(?:IFF|IFX|F64)....WAVE)|(?P<flac>fLaC)|(?P<ogg>OggS)|(?P<mp3>ID3[\2-\4]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb])",
    re.S,
)


class StoredAudio(NamedTuple):
    data: bytes
    source_rate: int
    source_channels: int


def named_as_audio(name: str) -> bool:
    return _EXTENSION.search(name) is not None


def audio_format(data: bytes) -> str | None:
    match = _SIGNATURES.match(data)
    return match.lastgroup if match else None


def normalise_audio(
    data: bytes, rate: int | None, span: Span | None = None, earlier: Expansion | None = None
) -> StoredAudio:
    """Decode the clip, or that span of it, and convert it. Raises BadMedia.

    Without a `rate`, it keeps its own. `earlier` has the growth of the clips that it shares the limit with.
    """
    earlier = earlier or Expansion()
    samples, source_rate = _decode(data, rate, span, earlier)
    channels = samples.shape[1]
    samples = _mixed_down(samples)
    if rate and rate != source_rate:
        samples = require("soxr").resample(samples, source_rate, rate)
    if not len(samples):
        raise BadMedia("empty audio", "the clip has no samples.")
    return StoredAudio(encode_wav(samples, rate or source_rate), source_rate, channels)


def _mixed_down(samples: np.ndarray) -> np.ndarray:
    """The mean of the channels. One that is wired the wrong way round would cancel the others, so it is turned back."""
    if samples.shape[1] == 1:
        return samples[:, 0]
    products = samples.T @ samples
    levels = np.sqrt(products.diagonal())
    loudest = levels.argmax()
    is_inverted = products[loudest] < _INVERTED_BELOW * levels[loudest] * levels
    samples[:, is_inverted] *= -1
    return samples.mean(axis=1)


def _decode(data: bytes, rate: int | None, span: Span | None, earlier: Expansion) -> tuple[np.ndarray, int]:
    soundfile = require("soundfile")
    kind = audio_format(data)
    if kind is None:
        raise BadMedia("not audio", "it is not a WAV, FLAC, Ogg or MP3 file. Convert it to one of those.")
    if data.startswith(b"fLaC", after_tags(data)):  # Its ID3 tags made it look like an MP3.
        kind = "flac"
    if cut := find_cut(data, kind):
        raise _damaged(kind, cut)
    try:
        with soundfile.SoundFile(io.BytesIO(data)) as file:
            source_rate = file.samplerate
            check_length = partial(_check_length, file, rate, len(data), earlier)
            if file.frames == _UNSTATED:
                samples = _read_to_the_end(file, check_length)
                wanted = span.frames(len(samples), source_rate) if span else range(len(samples))
                samples = samples[wanted.start : wanted.stop]
            else:
                wanted = span.frames(file.frames, source_rate) if span else range(file.frames)
                check_length(len(wanted))
                samples = _read_frames(file, wanted)
            earlier.add(_decoded_size(file, rate, len(wanted)), len(data))
            is_whole = len(wanted) == file.frames
    except soundfile.LibsndfileError as error:
        if error.code == _UNIMPLEMENTED:
            message = f"the {kind.upper()} has a depth or a codec that cannot be decoded. Convert it to 16 bits."
            raise BadMedia("unsupported audio", message) from None
        raise _damaged(kind, error.error_string) from None
    if kind == "mp3" and is_whole:  # The length of an MP3 may be an estimate.
        _check_mp3_length(data, len(samples), source_rate)
    elif len(samples) < len(wanted) - (_MP3_PADDING if kind == "mp3" else 0):
        raise _damaged(kind, f"it has {len(samples):,} of {len(wanted):,} samples")
    peak = np.maximum(samples.max(initial=0), -samples.min(initial=0))
    if np.isnan(peak) or peak > _MAX_PEAK:
        raise BadMedia("audio out of range", "its samples are NaN, or far beyond -1 to 1. Scale them to that range.")
    return samples, source_rate


def _check_mp3_length(data: bytes, decoded: int, rate: int) -> None:
    """Refuse an MP3 that was decoded only in part. libsndfile stops at the stated or estimated length."""
    samples_per_frame = _MPEG_1_FRAME if rate >= _MPEG_1_LOWEST_RATE else _MPEG_1_FRAME // 2
    expected = walk_mp3(data).frames * samples_per_frame
    if decoded < expected - _MP3_PADDING:
        message = f"only {decoded:,} of the MP3's {expected:,} samples can be decoded, as it misstates its length."
        raise BadMedia("damaged audio", f"{message} Convert it to FLAC or WAV.")


def _read_frames(file: Any, wanted: range) -> np.ndarray:
    if wanted.start:
        file.seek(wanted.start)
    return file.read(len(wanted), dtype="float32", always_2d=True)


def _read_to_the_end(file: Any, check_length: Callable[[int], None]) -> np.ndarray:
    """An encoder that writes a FLAC to a pipe cannot go back to state its length."""
    file.seekable = lambda: False  # Otherwise soundfile seeks after each read, which fails at the end of such a file.
    blocks = [np.zeros((0, file.channels), np.float32)]
    frames = 0
    while len(block := file.read(_FRAMES_AT_ONCE, dtype="float32", always_2d=True)):
        blocks.append(block)
        frames += len(block)
        check_length(frames)
    return np.concatenate(blocks)


def _decoded_size(file: Any, rate: int | None, frames: int) -> int:
    """The bytes of all channels as floats, or of the resampled clip if that is larger."""
    return _SAMPLE_SIZE * int(frames * max(file.channels, (rate or 0) / file.samplerate))


def _check_length(file: Any, rate: int | None, stored: int, earlier: Expansion, frames: int) -> None:
    size = _decoded_size(file, rate, frames)
    if size > MAX_RECORD_SIZE:
        limit = MAX_RECORD_SIZE // _SAMPLE_SIZE
        raise BadMedia(
            "audio too long", f"it has over {limit:,} samples, which is the limit. Cut it into shorter clips."
        )
    try:
        earlier.check(size, stored)
    except PastLimit:
        message = f"it decodes to over {MAX_RATIO} times its size, which is the limit. It may be all silence."
        raise BadMedia("audio too long", message) from None


def _damaged(kind: str, cause: str) -> BadMedia:
    return BadMedia("damaged audio", f"the {kind.upper()} is damaged or cut short ({cause.rstrip('.')}).")
