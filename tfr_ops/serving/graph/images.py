"""Decoding and resizing in TensorFlow. Its filters differ slightly from those that made the shards."""

from collections.abc import Sequence
from typing import Any

from tfr_ops.media.resizing import Resizer
from tfr_ops.serving.graph.exif import orientation_of
from tfr_ops.spec import Feature
from tfr_ops.tf_ops.values import both, tf

_METHODS = {"bilinear": "bilinear", "bicubic": "bicubic", "lanczos": "lanczos3", "nearest": "nearest"}
# The EXIF orientations that need their rows reversed, and their columns, after any transposing.
_FLIPPED_ROWS = [3, 4, 7, 8]
_FLIPPED_COLUMNS = [2, 3, 6, 7]


def pixels(encoded: Any, null: Any, resizers: Sequence[Resizer], feature: Feature) -> Any:
    """uint8 of (batch, height, width, channels). Images of varying size are padded to the largest."""
    channels = feature.channels or 3
    size = feature.pixels

    def decode_one(record: tuple[Any, Any]) -> Any:
        data, is_null = record
        empty = tf.zeros([*(size or (1, 1)), channels], tf.uint8)
        image = tf.cond(is_null, lambda: empty, lambda: _decoded(data, resizers, channels))
        return tf.ensure_shape(image, empty.shape) if size else tf.RaggedTensor.from_tensor(image, ragged_rank=1)

    signature = (
        tf.TensorSpec([*size, channels], tf.uint8) if size else tf.RaggedTensorSpec([None, None, channels], tf.uint8, 1)
    )
    images = tf.map_fn(decode_one, (encoded, null), fn_output_signature=signature)
    return images if size else images.to_tensor()


def _decoded(data: Any, resizers: Sequence[Resizer], channels: int) -> Any:
    def jpeg() -> tuple[Any, Any]:
        """One alpha stands for that of all pixels."""
        return tf.io.decode_jpeg(data, 3, dct_method="INTEGER_ACCURATE"), tf.constant([[[255]]], tf.uint8)

    def other_format() -> tuple[Any, Any]:
        image = _opaque_if_filled(tf.io.decode_image(data, 4, expand_animations=False))
        return image[..., :3], image[..., 3:]

    image, alpha = (tf.cast(part, tf.float32) for part in tf.cond(tf.io.is_jpeg(data), jpeg, other_format))
    if channels == 4:
        image = tf.concat([image, tf.broadcast_to(alpha, tf.shape(image[..., :1]))], -1)
    elif resizers:  # On white, as `resize` does it.
        image = 255 - (255 - image) * alpha / 255
    image = _upright(tf.ensure_shape(image, [None, None, max(channels, 3)]), data)
    if channels == 1:
        image = tf.image.rgb_to_grayscale(image)
    for resizer in resizers:
        if resizer.size:
            image = _resized(image, resizer)
    return tf.saturate_cast(tf.round(image), tf.uint8)


def _opaque_if_filled(image: Any) -> Any:
    """To a PNG of 1, 2 or 4 bits without transparency, TensorFlow adds an alpha of 1, 3 or 15 in place of 255."""
    alpha = image[..., 3:]
    is_filled = tf.reduce_any([tf.reduce_all(alpha == largest) for largest in (1, 3, 15)])
    return tf.concat([image[..., :3], tf.where(is_filled, tf.constant(255, tf.uint8), alpha)], -1)


def _upright(image: Any, data: Any) -> Any:
    orientation = orientation_of(data)
    is_transposed = both(orientation >= 5, orientation <= 8)
    image = tf.cond(is_transposed, lambda: tf.transpose(image, [1, 0, 2]), lambda: image)
    flips = [tf.reduce_any(orientation == tf.constant(cases)) for cases in (_FLIPPED_ROWS, _FLIPPED_COLUMNS)]
    return tf.cond(tf.reduce_any(flips), lambda: tf.reverse(image, tf.boolean_mask([0, 1], flips)), lambda: image)


def _resized(image: Any, resizer: Resizer) -> Any:
    before = tf.cast(tf.shape(image)[:2], tf.float64)
    size = tf.constant(resizer.size, tf.float64)
    method = _METHODS[resizer.interpolation]
    scales = size / before
    if resizer.mode == "crop" and method != "nearest":
        scale = tf.reduce_max(scales)
        moves = {
            "scale": tf.cast([scale, scale], tf.float32),
            "translation": tf.cast((size - before * scale) / 2, tf.float32),
        }
        kernel = {"bilinear": "triangle", "bicubic": "keyscubic"}.get(method, method)
        return tf.raw_ops.ScaleAndTranslate(
            images=image[None], size=resizer.size, kernel_type=kernel, antialias=True, **moves
        )[0]
    scale = {"stretch": scales, "crop": tf.reduce_max(scales)}.get(resizer.mode, tf.reduce_min(scales))
    inner = tf.cast(tf.maximum(tf.round(before * scale), 1), tf.int32)
    image = tf.image.resize(image, inner, method, antialias=method != "nearest")
    if resizer.mode in ("stretch", "fit"):
        return image
    height, width = tf.unstack(tf.cast(size, tf.int32))
    return tf.image.resize_with_crop_or_pad(image, height, width)
