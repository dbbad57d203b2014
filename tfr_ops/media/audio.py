"""Checking sound files, and converting them to the stored form."""

import io
import re
from typing import Any, NamedTuple

import numpy as np

from tfr_ops.extras import require
from tfr_ops.media.audio_ends import after_tags, find_cut, walk_mp3
from tfr_ops.media.formats import BadMedia
from tfr_ops.media.wav import encode_wav

MAX_SAMPLES = 2**26
"""The limit of a clip over all its channels, both before and after resampling: 69 minutes of mono at 16 kHz."""
_MAX_PEAK = 4  # A lossy codec overshoots full scale a little. Floats that were never scaled lie far beyond it.
_MPEG_1_FRAME = 1152  # In samples. The later MPEG versions, which have the lower sample rates, have half as many.
_MPEG_1_LOWEST_RATE = 32_000
_MP3_PADDING = 5 * _MPEG_1_FRAME  # At most, for the header's frame, and the delays of the encoder and the decoder.
_EXTENSION = re.compile(r"\.(wav|wave|flac|ogg|oga|opus|mp3)$", re.I)
_SIGNATURES = re.compile(
    rb"(?P<wav>RIFF....WAVE)|(?P<flac>fLaC)|(?P<ogg>OggS)|(?P<mp3>ID3[\2-\4]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb])", re.S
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


def normalise_audio(data: bytes, rate: int | None) -> StoredAudio:
    """Decode the whole clip and convert it, or raise BadMedia. Without a `rate`, the clip keeps its sample rate."""
    samples, source_rate = _decode(data, rate)
    mono = samples.mean(axis=1)
    if rate and rate != source_rate:
        mono = require("soxr").resample(mono, source_rate, rate)
    if not len(mono):
        raise BadMedia("empty audio", "the clip has no samples.")
    return StoredAudio(encode_wav(mono, rate or source_rate), source_rate, samples.shape[1])


def _decode(data: bytes, rate: int | None) -> tuple[np.ndarray, int]:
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
            samples = _read_samples(file, rate)
            source_rate = file.samplerate
            if len(samples) < file.frames and kind != "mp3":  # The length of an MP3 may be an estimate.
                raise _damaged(kind, f"it has {len(samples):,} of {file.frames:,} samples")
    except soundfile.LibsndfileError as error:
        raise _damaged(kind, error.error_string) from None
    if kind == "mp3":
        _check_mp3_length(data, len(samples), source_rate)
    peak = np.abs(samples).max(initial=0)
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


def _read_samples(file: Any, rate: int | None) -> np.ndarray:
    resampling_factor = (rate or 0) / file.samplerate
    if file.frames * max(file.channels, resampling_factor) > MAX_SAMPLES:
        message = f"it has over {MAX_SAMPLES:,} samples, or does not state its length. Cut it into shorter clips."
        raise BadMedia("audio too long", message)
    return file.read(file.frames, dtype="float32", always_2d=True)


def _damaged(kind: str, cause: str) -> BadMedia:
    return BadMedia("damaged audio", f"the {kind.upper()} is damaged or cut short ({cause.rstrip('.')}).")
