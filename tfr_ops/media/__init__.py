"""Images, masks, audio and arrays, without TensorFlow. Pixels are uint8, (height, width, channels)."""

from tfr_ops.media.audio import named_as_audio
from tfr_ops.media.formats import BadImage, BadMedia, image_format, named_as_image
from tfr_ops.media.pixels import decode_image, resize_pixels
from tfr_ops.media.stored import StoredImage, image_fault, normalise

__all__ = [
    "BadImage",
    "BadMedia",
    "StoredImage",
    "decode_image",
    "image_fault",
    "image_format",
    "named_as_image",
    "named_as_media",
    "normalise",
    "resize_pixels",
]


def named_as_media(name: str) -> bool:
    """Whether a file is named as an image, a clip or an array. A table may refer to such a file, but is never one."""
    return named_as_image(name) or named_as_audio(name) or name.lower().endswith(".npy")
