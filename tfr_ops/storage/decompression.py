"""Decompresses a stream of blocks, within the limit on growth."""

import io
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tfr_ops.errors import DataError, TfrOpsError
from tfr_ops.limits import MAX_RATIO_FROM, within_ratio

_FIRST_BLOCK = 2**19
_FIRST_READ = 2**7
_LARGEST_READ = 2**14
"""Arrow gets little at a time, so that what it has consumed shows the ratio."""


class DamagedStream(DataError):
    """The message is the codec's."""


class Growth(NamedTuple):
    """What the limit on a compressed file's growth depends on, besides the file."""

    so_far: float = 1
    """How many times it has grown already, on its way out of an archive."""
    allowance: int = MAX_RATIO_FROM


ALONE = Growth()


def decompressed(blocks: Iterable[bytes], codec: str, block_size: int, growth: Growth = ALONE) -> Iterator[bytes]:
    """The content, in blocks of up to that size. `codec` is Arrow's name. Raises PastLimit or DamagedStream."""
    import pyarrow as pa

    source = _BlockFile(iter(blocks))
    stream = pa.CompressedInputStream(pa.PythonFile(source, mode="r"), codec)

    def content() -> Iterator[bytes]:
        size = min(_FIRST_BLOCK, block_size)
        while block := stream.read(size):
            yield block
            size = min(2 * size, block_size)

    try:
        yield from within_ratio(content(), len, lambda _: source.consumed / growth.so_far, growth.allowance)
    except (OSError, pa.ArrowException) as error:
        raise source.error or DamagedStream(f"{codec}: {error}") from None
    if source.error:
        raise source.error


class _BlockFile(io.RawIOBase):
    """Blocks as a file. It keeps the store's error, which Arrow would report as a damaged file."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._left = memoryview(b"")
        self.consumed = 0
        self.error: TfrOpsError | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            while not self._left and (block := next(self._blocks, None)) is not None:
                self._left = memoryview(block)
        except TfrOpsError as error:
            self.error = error
        step = min(max(self.consumed // 8, _FIRST_READ), _LARGEST_READ)
        size = min(len(buffer), len(self._left), step)
        buffer[:size] = self._left[:size]
        self._left = self._left[size:]
        self.consumed += size
        return size
