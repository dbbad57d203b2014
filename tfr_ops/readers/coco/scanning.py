"""Prepares JSON for ijson, which refuses the NaN that Python writes, and follows any nesting at a quadratic cost."""

import re
import string
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from tfr_ops.limits import MAX_TEXT_RECORD_SIZE, PastLimit, check_depth, check_size

_MAX_ITEM_SIZE = MAX_TEXT_RECORD_SIZE // 4
"""The bytes of one image or annotation. As Python's objects, they may take thirty times as much."""
_ITEM_DEPTH = 3
"""An image or an annotation lies in a list, in the file's object."""
_NOT_FINITE = re.compile(rb"NaN|-?Infinity")
_MARK = "\0"
"""What stands for a number that is not finite is a string that begins with it."""
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")] = 1
_STEPS[list(b"]}")] = -1
_LONGEST_WORD = len("-Infinity")
_WORD_LETTERS = f"-{string.ascii_letters}".encode()


class CocoScanner:
    """Passes one file's blocks on. Raises PastLimit."""

    def __init__(self) -> None:
        self._in_string = False
        self._depth = 0
        self._item_size = 0
        self._has_marks = False

    def scan(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        for block in _cut_between_words(blocks):
            unescaped = block.replace(b"\\\\", b"__").replace(b'\\"', b"__")
            marked = self._marked(block, unescaped)
            self._follow_depth(unescaped)
            yield marked

    def restored(self, value: Any) -> Any:
        """A parsed value, with its NaN and infinities as floats again."""
        if not self._has_marks:
            return value
        if isinstance(value, dict):
            return {key: self.restored(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.restored, value))
        is_marked = value in (f"{_MARK}NaN", f"{_MARK}Infinity", f"{_MARK}-Infinity")
        return float(value.removeprefix(_MARK)) if is_marked else value

    def _marked(self, block: bytes, unescaped: bytes) -> bytes:
        if b"NaN" not in block and b"Infinity" not in block:
            return block
        quotes = int(self._in_string)
        counted_to = 0

        def mark(match: re.Match[bytes]) -> bytes:
            nonlocal quotes, counted_to
            quotes += unescaped.count(b'"', counted_to, match.start())
            counted_to = match.start()
            if quotes % 2:
                return match[0]
            self._has_marks = True
            return b'"\\u0000' + match[0] + b'"'

        return _NOT_FINITE.sub(mark, block)

    def _follow_depth(self, unescaped: bytes) -> None:
        signs = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
        self._item_size += len(unescaped)
        if len(signs):
            in_string = np.logical_xor.accumulate(signs == ord('"')) ^ self._in_string
            depths = self._depth + np.cumsum(np.where(in_string, 0, _STEPS[signs]), dtype=np.int32)
            check_depth(int(depths.max()))
            if (depths[~in_string] < _ITEM_DEPTH).any():
                self._item_size = 0
            self._in_string = bool(in_string[-1])
            self._depth = int(depths[-1])
        try:
            check_size(self._item_size, _MAX_ITEM_SIZE)
        except PastLimit as error:
            raise PastLimit(f"has an image or an annotation that {error}") from None


def _cut_between_words(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes in blocks that are not empty, and that end neither inside a bare word nor inside an escape."""
    held = b""
    for block in chain(blocks, [b" "]):
        block = held + block
        end = len(block.rstrip(_WORD_LETTERS))
        if len(block) - end > _LONGEST_WORD:
            end = len(block)
        backslashes = end - len(block[:end].rstrip(b"\\"))
        end -= backslashes % 2
        held = block[end:]
        if end:
            yield block[:end]
