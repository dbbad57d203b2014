"""Turns the bytes of a source's files into text.

A file is in the encoding of its byte order mark, or else in the spec's `encoding`, or else in UTF-8. Nothing is read on
a guess: the detector only proposes a name, for a message or for `init`.
"""

import codecs
import re
from collections.abc import Iterable, Iterator

from tfr_ops.findings import Finding, quoted
from tfr_ops.readers.files import Unreadable
from tfr_ops.spec.source import MIXED

UTF_8 = "utf-8"
WINDOWS_1252 = "cp1252"
WRONG_ENCODING = "wrong encoding"
"""The reason of a record that cannot be decoded."""
SAMPLE_SIZE = 2**17
"""How many bytes the detector is given."""

# UTF-32's mark begins with that of UTF-16, so it comes first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: UTF_8,
}
# Given all that it knows, chardet takes many short Western texts for those of DOS or the old Macintosh.
_PROPOSED = (
    *(UTF_8, "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"),
    *(WINDOWS_1252, "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("iso8859-2", "koi8-r", "cp932", "euc-jp", "gb18030", "big5", "cp949"),
)
_BETWEEN_WORDS = re.compile(rb'[\x00-\x20",;]+')
_AS_WINDOWS_1252 = "tfr_ops.windows_1252"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    try:
        return error.object[error.start : error.end].decode(WINDOWS_1252), error.end
    except UnicodeDecodeError:  # Five bytes mean nothing in Windows-1252 either.
        raise error from None


codecs.register_error(_AS_WINDOWS_1252, _as_windows_1252)


class WrongEncoding(Unreadable):
    """A file is not in the encoding that it was read in."""

    check = "encoding"

    def __init__(self, message: str, sample: bytes = b"") -> None:
        super().__init__(message)
        self.sample = sample
        """Some of its bytes, from which `init` has the encoding detected."""

    def finding(self, file: str, member: str = "") -> Finding:
        """An error, however few records it costs. They are those with accents, and so not a random few."""
        place = f"{file} ({member})" if member else file
        return Finding(check=self.check, severity="error", message=f"{place} {self}").about(file)

    def about(self, file: str) -> "WrongEncoding":
        """The same error with the file's name in its message, for a fault that stops the run."""
        return WrongEncoding(f"{file} {self}", self.sample)


def encoding_of(head: bytes, named: str | None) -> str:
    """The encoding of a file that begins with these bytes. `named` is the spec's."""
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark) and not (encoding == UTF_8 and named == MIXED):
            return encoding
    return (named or UTF_8).removesuffix("-sig")


def codec_of(encoding: str) -> tuple[str, str]:
    """The arguments of `bytes.decode`."""
    return (UTF_8, _AS_WINDOWS_1252) if encoding == MIXED else (encoding, "strict")


def decode_file(data: bytes, named: str | None) -> str:
    """The text of a whole file, without its byte order mark. Raises WrongEncoding."""
    encoding = encoding_of(data, named)
    if misread := misread_utf8(data, encoding):
        raise misread
    try:
        return data.decode(*codec_of(encoding)).removeprefix("\N{BYTE ORDER MARK}")
    except UnicodeDecodeError as error:
        line_start = data.rfind(b"\n", 0, error.start) + 1
        line = data.count(b"\n", 0, line_start) + 1
        raise undecodable(encoding, f"line {line:,}", data[line_start:]) from None


def as_utf8(blocks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """The same text in UTF-8, block by block. Raises WrongEncoding."""
    codec, errors = codec_of(encoding)
    decoder = codecs.getincrementaldecoder(codec)(errors)
    block = b""
    end = 0
    try:
        for block in blocks:
            end += len(block)
            yield decoder.decode(block).encode()
        yield decoder.decode(b"", final=True).encode()
    except UnicodeDecodeError as error:
        offset = end - len(error.object) + error.start
        line_start = error.object.rfind(b"\n", 0, error.start) + 1
        raise undecodable(encoding, f"byte {offset:,}", error.object[line_start:]) from None
    except UnicodeError:  # UTF-16 or UTF-32 without a byte order mark.
        raise undecodable(encoding, "its start", block) from None


def undecodable(encoding: str, place: str, sample: bytes) -> WrongEncoding:
    """The error for bytes that are not in the encoding. It shows one letter, since a word may be of a hidden column."""
    sample = sample[:SAMPLE_SIZE]
    expected = {UTF_8: "UTF-8", MIXED: "UTF-8 or Windows-1252"}.get(encoding, spec_name(encoding))
    message = f"is not {expected}: {place} cannot be decoded."
    likely = likely_encoding(sample)
    if likely in (None, encoding):
        message += " If it is not damaged, name its encoding in the source, such as `encoding: windows-1252`."
    else:
        letter = _first_letter(sample.decode(likely, "ignore"))
        message += f" It may be {spec_name(likely)}"
        if letter:
            message += f", in which it has {quoted(letter)}"
        message += (
            f". If so, write `encoding: {spec_name(likely)}` in the source; `tfr-ops init` shows a value to check."
        )
    if encoding != MIXED:
        message += " For UTF-8 mixed with Windows-1252, write `encoding: mixed`."
    return WrongEncoding(message, sample)


def misread_utf8(data: bytes, encoding: str) -> WrongEncoding | None:
    """An error if the bytes are valid UTF-8 beyond ASCII, which the spec's legacy encoding would garble unnoticed."""
    if encoding == MIXED or encoding.startswith("utf-") or data.isascii():
        return None
    try:
        letter = _first_letter(codecs.getincrementaldecoder(UTF_8)().decode(data))  # The data may end inside a letter.
    except UnicodeDecodeError:
        return None
    if not letter:
        return None
    garbled = letter.encode().decode(encoding, "replace")
    fix = "write `encoding: mixed`" if encoding == WINDOWS_1252 else "save them all in one encoding"
    return WrongEncoding(
        f"is valid UTF-8, but source.encoding is {spec_name(encoding)}, which reads {quoted(letter)} as "
        f"{quoted(garbled)}. Correct source.encoding. If the files differ, {fix}."
    )


def likely_encoding(sample: bytes) -> str | None:
    """What chardet takes these bytes for. It judges far better by the words with accents than by rows of numbers."""
    import chardet

    if b"\0" not in sample:
        sample = b" ".join(non_ascii_words(sample)) + b" "
    detected = chardet.detect(sample, include_encodings=_PROPOSED, compat_names=False)["encoding"]
    if detected is None:
        return None
    if sample.decode(detected, "replace") == sample.decode(WINDOWS_1252, "replace"):
        return WINDOWS_1252  # Many encodings share the common accents, and this one is the most used.
    return codecs.lookup(detected).name


def non_ascii_words(data: bytes) -> list[bytes]:
    return list(dict.fromkeys(word for word in _BETWEEN_WORDS.split(data) if not word.isascii()))


def spec_name(encoding: str) -> str:
    """Python's cp1250 is better known as windows-1250."""
    return encoding.replace("cp125", "windows-125")


def _first_letter(text: str) -> str:
    """The first character beyond ASCII, if there is one."""
    return "".join(re.findall(r"[^\x00-\x7f]", text)[:1])
