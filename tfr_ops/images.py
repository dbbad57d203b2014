"""Decoding and resizing images as the loaders do, for training code. Pixels are uint8, (height, width, channels)."""

from tfr_ops.media import decode_image, resize_pixels

__all__ = ["decode_image", "resize_pixels"]
