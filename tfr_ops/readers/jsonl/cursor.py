"""Walking through JSON of any size, a value at a time. The values stay text, and the tokenizer checks them later."""

# ruff: noqa: SIM109 (Numba compiles `in` to a loop.)

import json
import re
from collections.abc import Iterable, Iterator

import numpy as np

from tfr_ops.compiled import kernel
from tfr_ops.limits import MAX_TEXT_RECORD_SIZE, check_size
from tfr_ops.readers.files import Unreadable
from tfr_ops.records.arrays import as_bytes

UNFINISHED = -1

_QUOTE, _BACKSLASH, _BRACE, _END_BRACE, _BRACKET, _END_BRACKET = b'"\\{}[]'
_TOKEN = re.compile(rb"[^ \t\r\n]")
_WORD_END = re.compile(rb"[ \t\r\n,:\]}]")
_LINE_END = re.compile(rb"[\r\n]")


@kernel
def value_end(data: np.ndarray, at: int) -> int:
    """Where the string, the object or the array that opens at `at` ends, or UNFINISHED."""
    depth = 0
    while at < len(data):
        byte = data[at]
        if byte == _QUOTE:
            at += 1
            while at < len(data) and data[at] != _QUOTE:
                at += 2 if data[at] == _BACKSLASH else 1
        elif byte == _BRACE or byte == _BRACKET:
            depth += 1
        elif byte == _END_BRACE or byte == _END_BRACKET:
            depth -= 1
        at += 1
        if depth == 0 and at <= len(data):
            return at
    return UNFINISHED


class Cursor:
    """A place in JSON text. It raises Unreadable where the text is not JSON, and PastLimit for too long a value."""

    def __init__(self, blocks: Iterable[bytes], line: int = 1) -> None:
        self._blocks = iter(blocks)
        self._text = b""
        self._data = as_bytes(b"")
        self._at = 0
        self._line = line
        self._line_known_at = 0
        self.size = 0
        """How much of the text has been fetched."""

    @property
    def line(self) -> int:
        self._line += self._text.count(b"\n", self._line_known_at, self._at)
        self._line_known_at = self._at
        return self._line

    def peek(self) -> bytes:
        """Moves to the next token, and returns its first byte. At the end, that is empty."""
        while (token := _TOKEN.search(self._text, self._at)) is None:
            self._at = len(self._text)
            if not self._fetch():
                return b""
        self._at = token.start()
        return token[0]

    def take(self, limit: int = MAX_TEXT_RECORD_SIZE) -> bytes:
        """The text of the next value."""
        is_word = self.peek() not in (b'"', b"{", b"[")
        while (end := self._next(_WORD_END) if is_word else value_end(self._data, self._at)) == UNFINISHED:
            if not self._fetch(limit):
                raise self._truncated()
        if end == self._at:
            raise self._invalid()
        return self._until(end)

    def take_line(self) -> bytes:
        self.peek()
        while (end := self._next(_LINE_END)) == UNFINISHED:
            if not self._fetch():
                return self._until(len(self._text))
        return self._until(end)

    def skip(self) -> None:
        """Moves past the next value without holding all of it."""
        if self.peek() not in (b"{", b"["):
            self.take()
            return
        for _ in self.entries():
            self.take()

    def entries(self) -> Iterator[bytes | None]:
        """Moves to each value of the next object or array, which the caller must take or skip.

        Yields the value's key with its quotes, or None in an array.
        """
        closer = b"}" if self.peek() == b"{" else b"]"
        self._at += 1
        is_first = True
        while self.peek() != closer:
            if not is_first:
                self._expect(b",")
            is_first = False
            yield self._key() if closer == b"}" else None
        self._at += 1

    def _key(self) -> bytes:
        self._require(b'"')
        key = self.take()
        self._expect(b":")
        return key

    def _require(self, token: bytes) -> None:
        found = self.peek()
        if found != token:
            raise self._invalid() if found else self._truncated()

    def _expect(self, token: bytes) -> None:
        self._require(token)
        self._at += 1

    def _next(self, pattern: re.Pattern[bytes]) -> int:
        found = pattern.search(self._text, self._at)
        return found.start() if found else UNFINISHED

    def _until(self, end: int) -> bytes:
        text = self._text[self._at : end]
        self._at = end
        return text

    def _fetch(self, limit: int = MAX_TEXT_RECORD_SIZE) -> bool:
        """Doubles the text ahead, so that a long value is searched only a few times. False if there is no more."""
        ahead = len(self._text) - self._at
        check_size(ahead, limit)
        more = []
        added = 0
        while added <= min(ahead, limit - ahead) and (block := next(self._blocks, None)) is not None:
            more.append(block)
            added += len(block)
        self._line = self.line
        self._text = b"".join([self._text[self._at :], *more])
        self._data = as_bytes(self._text)
        self._at = self._line_known_at = 0
        self.size += added
        return added > 0

    def _invalid(self) -> Unreadable:
        return Unreadable(f"cannot be read from line {self.line} on: it is not valid JSON.")

    def _truncated(self) -> Unreadable:
        return Unreadable(f"is truncated: a value is not closed from line {self.line} on. Copy it again.")


def name_of(value: bytes) -> str:
    """A key or another value as the name of a column."""
    text = value.decode(errors="replace")
    try:
        return str(json.loads(text, strict=False)) if text.startswith('"') else text
    except ValueError:
        return text
