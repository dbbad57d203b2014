"""A clip as it is stored: a mono WAV of 16 bits, which `tf.audio.decode_wav` reads."""

import io
import wave

import numpy as np

from tfr_ops.media.formats import BadMedia

MEASURES = ("duration", "loudness", "silence", "clipping")
_FULL_SCALE = 2**15
_QUIETEST_DBFS = -100
_SILENT_DBFS = -60
_CLIPPED_POWER = 0.98  # The square of 99% of full scale.
_WINDOWS_A_SECOND = 50
_SAMPLES_AT_ONCE = 2**20


def encode_wav(samples: np.ndarray, rate: int) -> bytes:
    out = io.BytesIO()
    with wave.open(out, "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(rate)
        for start in range(0, len(samples), _SAMPLES_AT_ONCE):
            levels = (samples[start : start + _SAMPLES_AT_ONCE] * _FULL_SCALE).round()
            file.writeframes(levels.clip(-_FULL_SCALE, _FULL_SCALE - 1).astype("<i2").tobytes())
    return out.getvalue()


def decode_wav(data: bytes) -> np.ndarray:
    """Return the float32 samples of a stored clip, from -1 to 1. It needs no extra."""
    try:
        with wave.open(io.BytesIO(data)) as file:
            return np.frombuffer(file.readframes(file.getnframes()), "<i2").astype(np.float32) / _FULL_SCALE
    except (wave.Error, EOFError, ValueError) as error:
        raise BadMedia("damaged audio", f"it is not a stored clip ({error}).") from None


def measure_audio(samples: np.ndarray, rate: int) -> tuple[float, float, float, float]:
    """Return the MEASURES: seconds, the RMS in dBFS, the share of silent 20 ms windows, and that of clipped samples."""
    if not len(samples):
        return 0, _QUIETEST_DBFS, 1, 0
    power = np.square(samples)
    window = max(1, min(len(samples), rate // _WINDOWS_A_SECOND))
    windows = power[: len(power) // window * window].reshape(-1, window).mean(axis=1)
    loudness = 10 * np.log10(max(float(power.mean()), 10 ** (_QUIETEST_DBFS / 10)))
    silence = np.mean(windows < 10 ** (_SILENT_DBFS / 10))
    clipping = np.mean(power > _CLIPPED_POWER)
    return len(samples) / rate, loudness, silence, clipping
