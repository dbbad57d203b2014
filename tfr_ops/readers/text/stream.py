"""From an object's bytes to its text, whatever its compression and encoding."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa

from tfr_ops.errors import DataError, TfrOpsError
from tfr_ops.readers.text.encodings import detect_unicode, utf8_lead

HEAD_SIZE = 2**19
"""The first bytes of a file, which decide how all of it is read."""
BLOCK_SIZE = 4 * 2**20
MAX_RATIO = 500
MAX_RATIO_FROM = 64 * 2**20

_COMPRESSIONS = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
    "bz2": re.compile(rb"BZh\d1AY&SY"),
}
_LINE_BREAK = re.compile(rb"\r\n?|\n")
_BYTE_ORDERS = ("-le", "-be")
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a spreadsheet. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel file. Save the sheet as CSV",
    b"\xfd7zXZ": "compressed with xz. Use gzip, zstd or bzip2",
    b"PAR1\x15": "a Parquet file. A source has one format: choose its files with a glob, such as *.csv",
}
_ENCODING_FIX = "Correct source.encoding, or remove it if the files differ."
_BINARY = "not text. A source has one format: choose its files with a glob, such as *.csv"

# What cannot be decoded becomes invalid UTF-8, so that only its record is quarantined.
codecs.register_error("tfr_ops.invalid_utf8", lambda error: ("\udcff", error.end))  # type: ignore[attr-defined]


class Unreadable(DataError):
    """The rest of a file cannot be read. The message is written to follow the file's name."""


class Text(NamedTuple):
    head: bytes
    rest: Iterator[bytes]
    encoding: str | None
    """UTF-8, or a single-byte encoding. With None, each cell is UTF-8 or else Windows-1252."""
    as_stored: bool
    """Whether offsets in the text are offsets in the object."""
    detected: str | None
    """The Unicode encoding that the head is in, whatever the spec says. None for ASCII and for legacy encodings."""
    overridden_utf8: bytes
    """The stored head, if it looks like UTF-8 and was converted from the spec's encoding all the same."""


def open_text(blocks: Iterable[bytes], encoding: str | None, *, single_bytes: bool) -> Text:
    """With `single_bytes`, the caller decodes such encodings itself, so that the file can be cut."""
    head, rest = _with_head(iter(blocks))
    compression = next((name for name, magic in _COMPRESSIONS.items() if magic.match(head)), None)
    if compression:
        head, rest = _with_head(_decompressed(chain([head], rest), compression))
    unicode = detect_unicode(head)
    lead = utf8_lead(head)
    is_ascii = head.isascii()
    detected = unicode.removesuffix("-sig") if unicode else ("utf-8" if lead > 0 else None)
    # A Unicode encoding overrides the spec, except that the spec may give the byte order of a file without a mark.
    if unicode and not (encoding and encoding.endswith(_BYTE_ORDERS) and unicode.endswith(_BYTE_ORDERS)):
        encoding = unicode
    encoding = encoding and encoding.removesuffix("-sig")
    recoded = encoding not in (None, "utf-8") and not (single_bytes and _is_single_byte(encoding))
    overridden = head if recoded and detected == "utf-8" and b"\0" not in head else b""
    if recoded and encoding:
        if encoding.endswith(_BYTE_ORDERS) and b"\n" in head and b"\0" not in head:
            raise Unreadable(f"is not {encoding}. {_ENCODING_FIX}")
        head, rest = _with_head(_recoded(chain([head], rest), encoding))
        encoding = "utf-8"
    for magic, what in _NOT_TEXT.items():
        if head.startswith(magic):
            raise Unreadable(f"is {what}.")
    if len(re.findall(rb"[\x00-\x08\x0e-\x1a]", head[:256])) > 8 and b"\n" not in head[:4]:
        raise Unreadable(f"is {_BINARY}.")
    if encoding is None and (not single_bytes or (len(head) < HEAD_SIZE if is_ascii else lead >= 0)):
        encoding = "utf-8"
    return Text(head, rest, encoding, not compression and not recoded, detected, overridden)


def past_line(blocks: Iterator[bytes], limit: int = 2**62) -> tuple[int, Iterator[bytes]]:
    """Skips past the first line break without buffering. It may give up after `limit` bytes."""
    skipped = 0
    block = b""
    while skipped <= limit and (more := next(blocks, None)) is not None:
        block += more
        if (found := _LINE_BREAK.search(block)) and (found.end() < len(block) or found[0] != b"\r"):
            return skipped + found.end(), chain([block[found.end() :]], blocks)
        skipped = skipped + len(block) - bool(found)
        block = b"\r" if found else b""
    return skipped + len(block), iter(())


def _with_head(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    head = b""
    while len(head) < HEAD_SIZE and (block := next(blocks, None)) is not None:
        head += block
    return head[:HEAD_SIZE], chain([head[HEAD_SIZE:]], blocks)


@cache
def _is_single_byte(encoding: str) -> bool:
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    try:
        letters = [decoder.decode(bytes([byte])) for byte in range(256)]
    except UnicodeError:
        return False
    return all(len(letter) == 1 for letter in letters) and "".join(letters[:128]) == bytes(range(128)).decode()


def _recoded(blocks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)("tfr_ops.invalid_utf8")
    try:
        for block in blocks:
            yield decoder.decode(block).encode(errors="surrogatepass")
        yield decoder.decode(b"", True).encode(errors="surrogatepass")
    except UnicodeError as error:
        raise Unreadable(f"is not {encoding}: {error}. {_ENCODING_FIX}") from None


class _BlockReader(io.RawIOBase):
    """Blocks as a file. It keeps the store's error, which Arrow would report as a damaged file."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self.blocks = blocks
        self.left = memoryview(b"")
        self.consumed = 0
        self.error: TfrOpsError | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            while not self.left and (block := next(self.blocks, None)) is not None:
                self.left = memoryview(block)
        except TfrOpsError as error:
            self.error = error
        size = min(len(buffer), len(self.left), 2**14)
        buffer[:size] = self.left[:size]
        self.left = self.left[size:]
        self.consumed += size
        return size


def _decompressed(blocks: Iterator[bytes], compression: str) -> Iterator[bytes]:
    """While the ratio is beyond the limit, text is held back, so that a zip bomb is refused before it is converted."""
    source = _BlockReader(blocks)
    size = 0
    held: list[bytes] = []
    stream = pa.CompressedInputStream(pa.PythonFile(source, mode="r"), compression)
    try:
        while block := stream.read(BLOCK_SIZE if size else HEAD_SIZE):
            held.append(block)
            size += len(block)
            if size <= MAX_RATIO * source.consumed:
                yield from held
                held = []
            elif sum(map(len, held)) > MAX_RATIO_FROM:
                raise Unreadable(f"grows to over {MAX_RATIO} times its size, which is the limit. Decompress it first.")
    except (OSError, pa.ArrowException) as error:
        raise source.error or Unreadable(f"is damaged or truncated ({compression}: {error}). Copy it again.") from None
    if source.error:
        raise source.error
    yield from held


def joined_blocks(blocks: Iterable[bytes], size: int) -> Iterator[bytes]:
    """The same bytes in blocks of at least this size. Those before a fault are given before it is raised."""
    held = bytearray()
    try:
        for block in blocks:
            held += block
            if len(held) >= size:
                yield bytes(held)
                held.clear()
    except Unreadable:
        yield from (bytes(held), b"")  # A reader looks one block ahead.
        raise
    yield bytes(held)
