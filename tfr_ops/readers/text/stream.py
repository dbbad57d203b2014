"""From an object's bytes to the bytes that a scanner cuts: decompressed, and in UTF-8 where it needs that."""

import codecs
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from typing import NamedTuple

from tfr_ops.limits import PastLimit
from tfr_ops.readers.encodings import UTF_8, WrongEncoding, as_utf8, encoding_of, misread_utf8, undecodable
from tfr_ops.readers.files import Unreadable
from tfr_ops.spec.source import MIXED
from tfr_ops.storage.decompression import ALONE, DamagedStream, Growth, decompressed

HEAD_SIZE = 2**19
"""The first bytes of a file, which decide how all of it is read."""
BLOCK_SIZE = 4 * 2**20
NO_LIMIT = 2**62

_COMPRESSIONS = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
    "bz2": re.compile(rb"BZh\d1AY&SY"),
}
_LINE_BREAK = re.compile(rb"\r\n?|\n")
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a spreadsheet. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel file. Save the sheet as CSV",
    b"\xfd7zXZ": "compressed with xz. Use gzip, zstd or bzip2",
    b"PAR1\x15": "a Parquet file. A source has one format: choose its files with a glob, such as *.csv",
}
_BINARY = "not text. A source has one format: choose its files with a glob, such as *.csv"
_CONTROL_BYTE = re.compile(rb"[\x00\x04-\x08\x0e-\x1a]")  # Hive's delimiters are 1, 2 and 3.
_MAX_CONTROL_BYTES = 8
"""In the first 256 bytes of text. Random bytes have about 19."""
_WIDE_START = re.compile(rb"\0{0,3}[\t-\r -~]\0{1,3}[\t-\r -~]\0")
"""How UTF-16 or UTF-32 without a byte order mark begins. Its ASCII letters are valid UTF-8, with NULs between them."""


class Text(NamedTuple):
    head: bytes
    rest: Iterator[bytes]
    encoding: str
    """That of `head` and `rest`: UTF-8, `mixed`, or an encoding of one byte a letter."""
    as_stored: bool
    """Whether offsets in the text are offsets in the object."""
    misread: WrongEncoding | None = None
    """Set if the file was converted from the spec's encoding, though its head is valid UTF-8."""


def decompress(blocks: Iterable[bytes], growth: Growth = ALONE) -> tuple[bytes, Iterator[bytes], bool]:
    """The head of a file's content, the rest of it, and whether it was compressed."""
    head, rest = _with_head(iter(blocks))
    for compression, magic in _COMPRESSIONS.items():
        if magic.match(head):
            return *_with_head(_decompressed(chain([head], rest), compression, growth)), True
    return head, rest, False


def open_text(blocks: Iterable[bytes], named: str | None, *, decodes_cells: bool, growth: Growth = ALONE) -> Text:
    """`named` is the spec's encoding. Raises Unreadable.

    A caller that `decodes_cells` gets the stored bytes wherever it can find its cells in them, so that the file can
    be cut, and a record's position is its offset in the object.
    """
    head, rest, is_compressed = decompress(blocks, growth)
    for magic, what in _NOT_TEXT.items():
        if head.startswith(magic):
            raise Unreadable(f"is {what}.")
    encoding = encoding_of(head, named)
    _require_right_width(head, encoding)
    if encoding == UTF_8 or (decodes_cells and (encoding == MIXED or _is_single_byte(encoding))):
        text = Text(head, rest, encoding, as_stored=not is_compressed)
    else:
        converted = _with_head(as_utf8(chain([head], rest), encoding))
        text = Text(*converted, UTF_8, as_stored=False, misread=misread_utf8(head, encoding))
    if len(_CONTROL_BYTE.findall(text.head[:256])) > _MAX_CONTROL_BYTES and b"\n" not in text.head[:4]:
        raise Unreadable(f"is {_BINARY}.")
    return text


def _require_right_width(head: bytes, encoding: str) -> None:
    """UTF-16 and UTF-8 can each decode the other's ASCII, to nonsense, so the codec alone would not refuse it."""
    if encoding.startswith(("utf-16", "utf-32")):
        is_wrong = b"\n" in head and b"\0" not in head
    else:
        is_wrong = _WIDE_START.match(head) is not None
    if is_wrong:
        raise undecodable(encoding, "line 1", head)


def with_blocks(text: Text, blocks: Iterator[bytes]) -> Text:
    """The text with other content."""
    head, rest = _with_head(blocks)
    return text._replace(head=head, rest=rest, as_stored=False)


def past_line(blocks: Iterator[bytes], limit: int = NO_LIMIT) -> tuple[int, Iterator[bytes]]:
    """Skips past the first line break without buffering. It may give up after `limit` bytes.

    Returns how many bytes it skipped, and the blocks after them.
    """
    skipped = 0
    block = b""
    while skipped <= limit and (more := next(blocks, None)) is not None:
        block += more
        line_break = _LINE_BREAK.search(block)
        if line_break is None:
            skipped += len(block)
            block = b""
        elif line_break[0] == b"\r" and line_break.end() == len(block):  # The next block may have its LF.
            skipped += len(block) - 1
            block = b"\r"
        else:
            return skipped + line_break.end(), chain([block[line_break.end() :]], blocks)
    return skipped + len(block), iter(())


def _with_head(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    head = b""
    while len(head) < HEAD_SIZE and (block := next(blocks, None)) is not None:
        head += block
    return head[:HEAD_SIZE], chain([head[HEAD_SIZE:]], blocks)


@cache
def _is_single_byte(encoding: str) -> bool:
    """Whether each byte is one letter, and the first 128 are ASCII."""
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    try:
        letters = [decoder.decode(bytes([byte])) for byte in range(256)]
    except UnicodeError:
        return False
    return all(len(letter) == 1 for letter in letters) and "".join(letters[:128]) == bytes(range(128)).decode()


def _decompressed(blocks: Iterator[bytes], compression: str, growth: Growth) -> Iterator[bytes]:
    try:
        yield from decompressed(blocks, compression, BLOCK_SIZE, growth)
    except PastLimit as error:
        raise Unreadable(str(error)) from None
    except DamagedStream as error:
        raise Unreadable(f"is damaged or truncated ({error}). Copy it again.") from None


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
