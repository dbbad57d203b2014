"""Objects that are stored compressed and say so in their Content-Encoding, as `gcloud storage cp -Z` writes them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tfr_ops.errors import DataError
from tfr_ops.limits import CHUNK_SIZE, PastLimit, check_size
from tfr_ops.storage.decompression import DamagedStream, decompressed

_GZIP = "gzip", b"\x1f\x8b"
_CODECS = {
    "gzip": _GZIP,
    "x-gzip": _GZIP,
    "deflate": ("gzip", b"\x78"),
    "zstd": ("zstd", b"\x28\xb5\x2f\xfd"),
    "br": ("brotli", b""),
}
"""For each encoding, Arrow's name of its codec and the bytes that it begins with."""


class Undecodable(DataError):
    """An object's Content-Encoding cannot be undone."""


class StoredBytes(NamedTuple):
    """An object's bytes as they are stored."""

    data: bytes
    encoding: str | None = None
    """The compression that its Content-Encoding names."""
    uri: str = ""

    @property
    def is_encoded(self) -> bool:
        """Whether these bytes, which begin the object, are compressed. Some uploaders set the header on any file."""
        return self.encoding is not None and bool(self.data) and self.data.startswith(_CODECS[self.encoding][1])

    def content(self) -> bytes:
        """The whole object, decoded."""
        if not self.is_encoded:
            return self.data
        return b"".join(self.decoded([self.data], CHUNK_SIZE, is_held_whole=True))

    def decoded(self, blocks: Iterable[bytes], block_size: int, *, is_held_whole: bool = False) -> Iterator[bytes]:
        """The content of the object that these bytes begin. `blocks` are all of its stored bytes."""
        codec, _ = _CODECS[self.encoding or ""]
        subject = f"{self.uri} has Content-Encoding: {self.encoding}, and"
        size = 0
        try:
            for block in decompressed(blocks, codec, block_size):
                size += len(block)
                if is_held_whole:
                    check_size(size)
                yield block
        except PastLimit as limit:
            raise Undecodable(f"{subject} {limit}") from None
        except DamagedStream as error:
            raise Undecodable(f"{subject} is damaged or cut short ({error}). Upload it again.") from None


def compression_of(header: str | None) -> str | None:
    """The compression that a Content-Encoding names. It may also name no compression, such as aws-chunked or utf-8."""
    names = (name.strip() for name in (header or "").lower().split(","))
    return next((name for name in names if name in _CODECS), None)
