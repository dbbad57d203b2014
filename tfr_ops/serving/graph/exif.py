"""The EXIF orientation of an encoded image, found by walking its segments as the run's readers do."""

from typing import Any

from tfr_ops.media.jpeg_segments import SCAN
from tfr_ops.tf_ops.values import both, either, tf

_UPRIGHT = 1
_LAST_ORIENTATION = 8
_ORIENTATION_TAG = 0x0112
_LONG = 4
"""The type of an entry whose value has four bytes. The standard's type for an orientation has two."""
_ENTRY_SIZE = 12
_APP1 = 0xE1
_EXIF_HEADER = b"Exif\0\0"
_JPEG_HEADER_SIZE = 2
_PNG_HEADER_SIZE = 8
_WEBP_HEADER_SIZE = 12
_CHUNK_HEADER_SIZE = 8
_CRC_SIZE = 4


def orientation_of(data: Any) -> Any:
    """The orientation, from 1 to 8. As in image viewers, broken metadata is ignored."""
    exif = tf.case(
        [
            (tf.io.is_jpeg(data), lambda: _exif_of_jpeg(data)),
            (_slice(data, 1, 3) == b"PNG", lambda: _exif_of_png(data)),
            (_slice(data, 8, 4) == b"WEBP", lambda: _exif_of_webp(data)),
        ],
        default=lambda: tf.constant(b""),
    )
    has_header = _slice(exif, 0, len(_EXIF_HEADER)) == _EXIF_HEADER
    return _orientation_in(tf.where(has_header, _slice(exif, len(_EXIF_HEADER), _size(exif)), exif))


def _exif_of_jpeg(data: Any) -> Any:
    def marker(offset: Any) -> Any:
        return _number(data, offset + 1, 1)

    def is_segment(offset: Any) -> Any:
        code = marker(offset)
        # The markers from 0xD0 to 0xD8 stand alone, with no length after them.
        is_known = either(both(code >= 0xC0, code <= 0xCF), both(code >= 0xD9, code <= 0xFE))
        return both(_number(data, offset, 1) == 0xFF, is_known)

    def is_exif(offset: Any) -> Any:
        return both(is_segment(offset), marker(offset) == _APP1, _slice(data, offset + 4, 5) == _EXIF_HEADER[:5])

    def goes_on(offset: Any) -> Any:
        is_scan = both(is_segment(offset), marker(offset) == SCAN)
        return both(offset < _size(data), ~is_scan, ~is_exif(offset))

    def advance(offset: Any) -> list[Any]:
        """Stray bytes between segments are skipped."""
        return [tf.where(is_segment(offset), offset + 2 + _number(data, offset + 2, 2), offset + 1)]

    [offset] = tf.while_loop(goes_on, advance, [tf.constant(_JPEG_HEADER_SIZE, tf.int64)])
    return tf.where(is_exif(offset), _slice(data, offset + 4, _number(data, offset + 2, 2) - 2), b"")


def _exif_of_png(data: Any) -> Any:
    def goes_on(offset: Any) -> Any:
        return both(offset < _size(data), _slice(data, offset + 4, 4) != b"eXIf")

    def advance(offset: Any) -> list[Any]:
        return [offset + _CHUNK_HEADER_SIZE + _number(data, offset, 4) + _CRC_SIZE]

    [offset] = tf.while_loop(goes_on, advance, [tf.constant(_PNG_HEADER_SIZE, tf.int64)])
    return _slice(data, offset + _CHUNK_HEADER_SIZE, _number(data, offset, 4))


def _exif_of_webp(data: Any) -> Any:
    def length(offset: Any) -> Any:
        return _number(data, offset + 4, 4, little_endian=True)

    def goes_on(offset: Any) -> Any:
        return both(offset < _size(data), _slice(data, offset, 4) != b"EXIF")

    def advance(offset: Any) -> list[Any]:
        padding = length(offset) % 2
        return [offset + _CHUNK_HEADER_SIZE + length(offset) + padding]

    [offset] = tf.while_loop(goes_on, advance, [tf.constant(_WEBP_HEADER_SIZE, tf.int64)])
    return _slice(data, offset + _CHUNK_HEADER_SIZE, length(offset))


def _orientation_in(tiff: Any) -> Any:
    """The orientation in the first directory of TIFF data. The second directory describes the thumbnail."""
    byte_order = _slice(tiff, 0, 2)
    little_endian = byte_order == b"II"
    directory = _number(tiff, 4, 4, little_endian)
    entries = directory + 2 + _ENTRY_SIZE * tf.range(_number(tiff, directory, 2, little_endian))
    is_orientation = both(
        either(little_endian, byte_order == b"MM"),
        entries + _ENTRY_SIZE <= _size(tiff),
        _number(tiff, entries, 2, little_endian) == _ORIENTATION_TAG,
    )
    is_long = _number(tiff, entries + 2, 2, little_endian) == _LONG
    values = tf.where(
        is_long, _number(tiff, entries + 8, 4, little_endian), _number(tiff, entries + 8, 2, little_endian)
    )
    last = tf.concat([tf.constant([_UPRIGHT], tf.int64), tf.boolean_mask(values, is_orientation)], 0)[-1]
    return tf.cast(tf.where(both(last >= _UPRIGHT, last <= _LAST_ORIENTATION), last, _UPRIGHT), tf.int32)


def _size(data: Any) -> Any:
    return tf.cast(tf.strings.length(data), tf.int64)


def _slice(data: Any, start: Any, length: Any) -> Any:
    """Some bytes of the data, which are fewer or none where they reach past its end. `start` may be a vector."""
    start = tf.minimum(tf.cast(start, tf.int64), _size(data))
    length = tf.zeros_like(start) + tf.maximum(tf.cast(length, tf.int64), 0)
    parts = tf.strings.substr(tf.reshape(data, [1]), tf.reshape(start, [-1]), tf.reshape(length, [-1]))
    return tf.ensure_shape(tf.reshape(parts, tf.shape(start)), start.shape)


def _number(data: Any, offset: Any, size: int, little_endian: Any = False) -> Any:
    """The unsigned integer of `size` bytes. Past the end they are 0."""
    digits = tf.cast(tf.io.decode_raw(_slice(data, offset, size), tf.uint8, fixed_length=size), tf.int64)
    weights = tf.constant([256**place for place in range(size)], tf.int64)
    return tf.reduce_sum(digits * tf.where(little_endian, weights, weights[::-1]), axis=-1)
