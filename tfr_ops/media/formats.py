"""Detecting an image's format, and the limits on its size."""

import base64
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tfr_ops.errors import DataError
from tfr_ops.findings import quoted
from tfr_ops.limits import MAX_RECORD_SIZE
from tfr_ops.media.pillow_warnings import quietly

MAX_PIXELS = 120_000_000
MAX_SIDE = 65_500  # libjpeg's own limit.
_BASE64_HEAD = 96  # Enough for the prefix of a data URL and any format's signature.

_SIGNATURES = re.compile(
    rb"(?P<jpeg>\xff\xd8\xff)|(?P<png>\x89PNG\r\n\x1a\n)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)"
    rb"|(?P<bmp>BM.{12}[\x0c-\x7c]\0\0\0)|(?P<tiff>II[*+]\0|MM\0[*+])|(?P<avif>....ftypavi[fs])"
    rb"|(?P<ppm>P[1-6]\s+[\d#])|(?P<jpeg2000>\0\0\0\x0cjP  |\xff\x4f\xff\x51)",
    re.S,
)
_NON_IMAGES = {
    "an SVG drawing, which cannot be read. Convert it to PNG": re.compile(rb"\s*(<[?!][^>]*>\s*)*<svg\b"),
    "an HTML or XML page, as a failed download leaves behind": re.compile(rb"(\xef\xbb\xbf)?\s*<[!?a-zA-Z]"),
    "a Git LFS pointer. Fetch the file with `git lfs pull`": re.compile(rb"version https://git-lfs"),
    "a HEIC photo, which cannot be read. Convert it to JPEG": re.compile(rb"....ftyp(hei|hev|mif)", re.S),
}
_EXTENSION = re.compile(r"\.(jpe?g|jpe|jfif|mpo|a?png|gif|webp|bmp|tiff?|avif|hei[cf]|p[bgpn]m|jp2|j2k)$", re.I)


class BadMedia(DataError):
    """A file that cannot be stored: an image, a mask, a clip or an array."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        """The reason contains no values, so that files can be counted by it."""
        self.message = message

    def __str__(self) -> str:
        return self.message


class BadImage(BadMedia):
    pass


def image_format(data: bytes) -> str | None:
    """Return "jpeg", "png", "gif", "webp", "bmp", "tiff", "avif", "ppm" or "jpeg2000" by the first bytes, or None."""
    match = _SIGNATURES.match(data)
    return match.lastgroup if match else None


def from_base64(value: bytes) -> bytes:
    """Decode Base64 in either alphabet, with or without padding, line breaks or the prefix of a data URL."""
    digits = re.sub(rb"^data:[^,]*,|[\s=]", b"", value).translate(bytes.maketrans(b"-_", b"+/"))
    if len(digits) % 4 == 1:  # One digit alone is less than a byte.
        digits = digits[:-1]
    return base64.b64decode(digits + b"==")


def base64_image(value: bytes) -> bytes | None:
    """Return the image that this text encodes in Base64, or None."""
    with suppress(ValueError):
        if value.isascii() and image_format(from_base64(value[:_BASE64_HEAD])):
            return from_base64(value)
    return None


def named_as_image(name: str) -> bool:
    return _EXTENSION.search(name) is not None


def require_format(data: bytes) -> str:
    if kind := image_format(data):
        return kind
    if not data:
        raise BadImage("empty image", "the image is empty (0 bytes).")
    for what, pattern in _NON_IMAGES.items():
        if pattern.match(data):
            raise BadImage("not an image", f"it is {what}.")
    raise BadImage("not an image", f"it is not an image of any known format. It begins with {quoted(data[:16])}.")


def check_bytes(size: int) -> None:
    if size > MAX_RECORD_SIZE:
        raise BadImage(
            "image too large", f"the image has {size:,} bytes, and the limit is {MAX_RECORD_SIZE >> 20} MiB."
        )


def check_pixels(height: int, width: int) -> None:
    if height * width > MAX_PIXELS or max(height, width) > MAX_SIDE:
        raise BadImage(
            "image too large",
            f"the image is {width:,} by {height:,} pixels, and the limit is {MAX_PIXELS:,} in total "
            f"and {MAX_SIDE:,} per side.",
        )


def damaged(kind: str, cause: object) -> BadImage:
    return BadImage("damaged image", f"the {kind.upper()} is damaged or cut short ({str(cause).rstrip('.')}).")


@contextmanager
def reading(kind: str) -> Iterator[None]:
    """Turn Pillow's errors, which are of almost any class, into BadImage, and silence its warnings."""
    from PIL import Image

    try:
        with quietly():
            yield
    except (BadImage, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise BadImage("image too large", f"the image has more pixels than the limit of {MAX_PIXELS:,}.") from None
    except Image.UnidentifiedImageError:
        raise damaged(kind, "its header cannot be read") from None
    except Exception as error:
        raise damaged(kind, error) from None
