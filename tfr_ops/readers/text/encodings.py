"""Which encoding a file's bytes are in, as chardet detects it."""

import codecs
from collections.abc import Iterable

import chardet

from tfr_ops.findings import Finding, quoted

WINDOWS_1252 = "cp1252"

_UNICODE = ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_LEGACY = (
    *(WINDOWS_1252, "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("iso8859-2", "koi8-r", "cp850", "cp866", "mac-roman", "cp932", "euc_jp", "gb18030", "big5", "cp949"),
)
# chardet's first choice misreads about one Windows-1252 table in six, so another encoding has to lead clearly.
_MIN_RATIO = 1.25
_MIN_LEAD = 0.015


def detect_unicode(head: bytes) -> str | None:
    """The encoding that a byte order mark gives, or UTF-16 or UTF-32 without one."""
    start = head[:64]
    if start[:1].isascii() and 8 * start.count(0) <= len(start):  # chardet can take one stray NUL for UTF-16.
        return None
    return chardet.detect(start, include_encodings=_UNICODE, compat_names=False, no_match_encoding=None)["encoding"]


def detect_legacy(values: Iterable[bytes]) -> str:
    """The encoding of values that are not UTF-8. It is Windows-1252 unless other letters are clearly more likely."""
    sample = b"\n".join(values) + b"\n"
    western = sample.decode(WINDOWS_1252, "replace")
    ranking = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_LEGACY, compat_names=False)
    scores = {found["encoding"]: found["confidence"] for found in ranking if found["encoding"]}
    same_text = (score for name, score in scores.items() if sample.decode(name, "replace") == western)
    needed = _MIN_RATIO * max(same_text, default=0) + _MIN_LEAD
    return next((codecs.lookup(name).name for name, score in scores.items() if score > needed), WINDOWS_1252)


def utf8_lead(data: bytes) -> int:
    """How many more non-ASCII characters are valid UTF-8 than invalid. chardet rules UTF-8 out at one invalid byte."""
    if data.isascii():
        return 0
    text = data.decode(errors="replace")
    return len(text) - len(text.encode("ascii", "ignore")) - 2 * text.count("\N{REPLACEMENT CHARACTER}")


def spec_name(encoding: str) -> str:
    """Python's cp1250 is better known as windows-1250."""
    return encoding.replace("cp125", "windows-125")


def legacy_finding(file: str, encoding: str, values: list[bytes]) -> Finding:
    """For a file that was read as Windows-1252, and looks like `encoding`. `values` are examples that may be shown."""
    if encoding == WINDOWS_1252:
        example = f", as in {quoted(values[0].decode(encoding))}" if values else ""
        message = (
            f"{file} is not UTF-8, and was read as Windows-1252{example}. "
            "Confirm that in the source with `encoding: windows-1252`, or with `encoding: mixed` if other files are "
            "UTF-8. Or name the right encoding there."
        )
        return Finding(check="encoding", severity="warning", message=message)
    readings = [(value.decode(encoding, "replace"), value.decode(WINDOWS_1252)) for value in values]
    example = ""
    if readings:
        likely, western = next((pair for pair in readings if pair[0] != pair[1]), readings[0])
        example = f", in which it has {quoted(western)}. In {spec_name(encoding)} that is {quoted(likely)}"
    message = (
        f"{file} is not UTF-8, and does not look like Windows-1252{example}. Name the right encoding in the source, "
        f"such as `encoding: {spec_name(encoding)}`, or save the file as UTF-8."
    )
    return Finding(check="encoding", severity="error", message=message)


def utf8_finding(file: str, encoding: str, data: bytes) -> Finding:
    """For a file that was read in the spec's `encoding`, and whose `data` is UTF-8.

    It shows one letter, since a whole word may be from a column that is not published.
    """
    letter = next(letter for letter in data.decode(errors="ignore") if not letter.isascii())
    fix = "write `encoding: mixed`" if encoding == WINDOWS_1252 else "save them all in one encoding"
    message = (
        f"{file} looks like UTF-8, but source.encoding is {spec_name(encoding)}, which reads {quoted(letter)} as "
        f"{quoted(letter.encode().decode(encoding, 'replace'))}. Correct source.encoding. If the files differ, {fix}."
    )
    return Finding(check="encoding", severity="error", message=message)
