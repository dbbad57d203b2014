"""Decodes a batch of images with TensorFlow's ops, set to match libjpeg-turbo's accurate DCT and Pillow's resizing."""

from typing import Any

from tfr_ops.extras import require
from tfr_ops.loaders.images import ImageColumn

tf = require("tensorflow")


def decode_images(column: ImageColumn, encoded: Any) -> tuple[Any, Any]:
    """Return the pixels and, if they are padded, a mask of each image's area. A missing image is black."""
    channels = column.field.shape[-1]
    size = column.size

    def decode(data: Any) -> Any:
        # This op also decodes a PNG.
        pixels = tf.io.decode_jpeg(data, channels, dct_method="INTEGER_ACCURATE")
        return _resize(pixels, size) if size and size != column.feature.pixels else pixels

    def decode_if_present(data: Any) -> Any:
        if not column.feature.optional:
            return decode(data)
        return tf.cond(data == "", lambda: tf.zeros([*(size or (0, 0)), channels], tf.uint8), lambda: decode(data))

    if size:
        return tf.map_fn(decode_if_present, encoded, fn_output_signature=tf.uint8), None

    def add(row: Any, images: Any, sizes: Any) -> tuple[Any, ...]:
        pixels = decode_if_present(encoded[row])
        return row + 1, images.write(row, pixels), sizes.write(row, tf.shape(pixels)[:2])

    count = tf.size(encoded)
    arrays = tf.TensorArray(tf.uint8, count, infer_shape=False), tf.TensorArray(tf.int32, count)
    _, images, sizes = tf.while_loop(lambda row, *_: row < count, add, (0, *arrays))
    sizes = sizes.stack()
    largest = tf.maximum(tf.reduce_max(sizes, axis=0), 1)

    def pad(row: Any) -> Any:
        missing = largest - sizes[row]
        return tf.pad(images.read(row), [[0, missing[0]], [0, missing[1]], [0, 0]])

    rows, columns = (tf.sequence_mask(sizes[:, axis], largest[axis]) for axis in (0, 1))
    areas = rows[:, :, None] & columns[:, None, :]
    return tf.map_fn(pad, tf.range(count), fn_output_signature=tf.uint8), areas


def _resize(pixels: Any, size: tuple[int, int]) -> Any:
    """Pillow resizes the width first, and rounds to bytes after each of its two passes."""
    for step in ((tf.shape(pixels)[0], size[1]), size):
        pixels = tf.floor(tf.image.resize(pixels, step, antialias=True) + 0.5)
    return tf.cast(pixels, tf.uint8)
