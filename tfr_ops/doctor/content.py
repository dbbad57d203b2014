"""Classifies the content of bytes values: text, an image, a serialised tensor, and so on."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfr_ops.media import image_format
from tfr_ops.media.formats import from_base64
from tfr_ops.records.arrays import to_numpy
from tfr_ops.records.tensor_proto import read_tensor_header

TEXT = "text"
OTHER_TEXT = "text that is not UTF-8"
EMPTY = "empty"
BINARY = "binary"
BASE64 = "base64"
PRINTED = "bytes printed by str()"
MANGLED = "an image decoded as text"
PIXELS = "raw pixels"
TEXTS = (TEXT, OTHER_TEXT, BASE64)
IMAGES = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "AVIF", "JPEG2000")
TENSORFLOW_IMAGES = IMAGES[:4]

_BASE64 = re.compile(rb"(?:data:[\w/+.-]+;base64,)?([A-Za-z0-9+/_\r\n-]{32,}={0,2})\s*")
_CONTROLS = re.compile(rb"[\0-\x08\x0e-\x1a\x1c-\x1f]")
_MANGLED = ("\ufffd\ufffd\ufffd".encode(), "\xff\xd8\xff".encode(), "\ufffdPNG".encode(), "\x89PNG".encode())
UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_SHORT = 256
"""Values are taken to repeat if they have fewer bytes than this on average."""
_BASE64_HEAD = 32
"""This much Base64 holds the signature of any image format."""
_SHORTEST_BASE64 = 64
"""Shorter text in Base64's alphabet is more likely an id."""
_SMALLEST_SQUARE = 16


class ContentLabels(NamedTuple):
    labels: list[str]
    indexes: np.ndarray
    """The index in `labels` of each value's label."""

    def among(self, labels: tuple[str, ...]) -> np.ndarray:
        """Return for each value whether it has one of these labels."""
        return np.array([label in labels for label in self.labels], bool)[self.indexes]

    def of(self, value: int) -> str:
        return self.labels[self.indexes[value]]


def classify(values: pa.Array) -> ContentLabels:
    """Label each value. Short values mostly repeat, so each distinct one is classified only once."""
    if values.nbytes >= _SHORT * len(values):
        return _classify_each(values)
    encoded = values.dictionary_encode()
    labels, indexes = _classify_each(encoded.dictionary)
    return ContentLabels(labels, indexes[to_numpy(encoded.indices)])


def _classify_each(values: pa.Array) -> ContentLabels:
    index_of_label: dict[str, int] = {}
    indexes = [index_of_label.setdefault(content_of(value), len(index_of_label)) for value in values.to_pylist()]
    return ContentLabels(list(index_of_label), np.array(indexes, np.int64))


def content_of(value: bytes) -> str:
    if not value:
        return EMPTY
    kind = _image_label(value)
    if kind and _CONTROLS.search(value):
        return kind
    if header := read_tensor_header(value):
        return f"serialised {header.dtype} tensor"
    if value.startswith(_MANGLED) and _CONTROLS.search(value):
        return MANGLED
    if _CONTROLS.search(value):
        is_a_third_zeros = value.count(0) * 3 > len(value)  # As Latin letters in UTF-16 are.
        return OTHER_TEXT if value.startswith(UTF16_MARKS) and is_a_third_zeros else BINARY
    if value.isascii():
        return _ascii_content(value)
    try:
        value.decode()
    except UnicodeDecodeError:
        return OTHER_TEXT
    return TEXT


def _image_label(value: bytes) -> str | None:
    label = (image_format(value) or "").upper()
    return label if label in IMAGES else None


def _ascii_content(value: bytes) -> str:
    if value.startswith((b"b'\\x", b'b"\\x')):
        return PRINTED
    if match := _BASE64.fullmatch(value):
        if kind := _image_label(from_base64(match[1][:_BASE64_HEAD])):
            return f"base64 {kind}"
        is_mixed = all(re.search(pattern, value) for pattern in (rb"[a-z]", rb"[A-Z]", rb"\d"))
        if is_mixed and len(value) >= _SHORTEST_BASE64:
            return BASE64
    return TEXT


def tensor_dtype(label: str) -> str | None:
    return label.split()[1] if label.startswith("serialised ") else None


def square_shape(size: int) -> tuple[int, int, int] | None:
    """Return the shape of a square uint8 image of `size` bytes, or None if there is none."""
    for channels in (3, 1):
        side = round((size / channels) ** 0.5)
        if side >= _SMALLEST_SQUARE and side * side * channels == size:
            return side, side, channels
    return None
