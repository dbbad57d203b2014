"""Has a detector name the encoding of a source that is not Unicode, and gives the user a value to check."""

from collections.abc import Callable

import pyarrow.compute as pc

from tfr_ops.findings import quoted
from tfr_ops.readers.drafting.draft import Draft
from tfr_ops.readers.drafting.sample import SourceSample
from tfr_ops.readers.encodings import SAMPLE_SIZE, WINDOWS_1252, likely_encoding, non_ascii_words, spec_name
from tfr_ops.spec.source import MIXED

_WORDS_SHOWN = 3


def find_encoding(draft: Draft, read: Callable[[Draft], SourceSample]) -> SourceSample:
    """Adds `encoding` to the spec if some of the sample cannot be decoded without it, and returns the sample."""
    sample = read(draft)
    if draft.encoding or not sample.undecoded:
        return sample
    encoding, comment = guess_encoding(b"\n".join(sample.undecoded), beside_unicode=_has_accents(sample))
    set_encoding(draft, encoding, comment)
    return read(draft)


def guess_encoding(undecoded: bytes, *, beside_unicode: bool = False) -> tuple[str, str]:
    """The value of `encoding` for these bytes, and a comment with some words to check."""
    undecoded = undecoded[:SAMPLE_SIZE]
    encoding = likely_encoding(undecoded) or WINDOWS_1252
    if encoding.startswith("utf-"):
        start = undecoded.decode(encoding, "ignore").strip().partition("\n")[0]
        return encoding, f"A guess. Check that {quoted(start.strip())} is right."
    # Where the guess differs from the most used encoding is where it is most often wrong.
    words = sorted(non_ascii_words(undecoded), key=lambda word: _shown(word, encoding) == _shown(word, WINDOWS_1252))
    guessed = ", ".join(_shown(word, encoding) for word in words[:_WORDS_SHOWN])
    western = ", ".join(_shown(word, WINDOWS_1252) for word in words[:_WORDS_SHOWN])
    comment = f"A guess. Check that it reads these right: {guessed}."
    if guessed != western:
        comment += f" With windows-1252 they are {western}."
    if beside_unicode and encoding == WINDOWS_1252:
        return MIXED, f"UTF-8 and Windows-1252. {comment}"
    if beside_unicode:
        comment += " Other text is UTF-8; `mixed` reads that and Windows-1252."
    return spec_name(encoding), comment


def set_encoding(draft: Draft, encoding: str, comment: str) -> None:
    draft.options["encoding"] = encoding, comment
    draft.notes.append(f"The source is not UTF-8, so the spec has `encoding: {encoding}`. {comment}")


def _shown(word: bytes, encoding: str) -> str:
    return quoted(word.decode(encoding, "replace"), 40)


def _has_accents(sample: SourceSample) -> bool:
    """Whether any of what could be decoded is beyond ASCII."""
    has_values = any(pc.all(pc.string_is_ascii(values)).as_py() is False for values in sample.texts.values())
    return has_values or not all(name.isascii() for name in sample.columns)
