"""Helpers that all casts share."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.records.arrays import as_bytes, from_numpy, is_valid, to_numpy

MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nat", "null", "none", "\\n")


class Problem(NamedTuple):
    """Values that are invalid for one reason. The message is `"value" is <reason>. <fix>`."""

    rows: np.ndarray
    reason: str
    fix: str = ""


Cast = tuple[pa.Array, list[Problem]]


def problem(flags: np.ndarray, reason: str, fix: str = "") -> list[Problem]:
    """Return one problem for the flagged rows, or an empty list if none is flagged."""
    return [Problem(np.flatnonzero(flags), reason, fix)] if flags.any() else []


def not_a(name: object) -> str:
    article = "an" if str(name).startswith("i") else "a"
    return f"not {article} {name}"


def reject_all(values: pa.Array, target: pa.DataType, reason: str, fix: str = "") -> Cast:
    return pa.nulls(len(values), target), problem(is_valid(values), reason, fix)


def truth(flags: pa.Array) -> np.ndarray:
    """Return booleans as a NumPy array, with false for null."""
    return to_numpy(flags.fill_null(False) if flags.null_count else flags)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return truth(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def among(text: pa.Array, words: Iterable[str]) -> np.ndarray:
    return truth(pc.is_in(text, pa.array(list(words), text.type)))


def only(values: pa.Array, keep: np.ndarray) -> pa.Array:
    """Return the values where `keep` is true, and null elsewhere."""
    return values if keep.all() else values.take(from_numpy(np.arange(len(values)), keep))


def choose(flags: np.ndarray, first: pa.Array, second: pa.Array) -> pa.Array:
    """Return `first` where a flag is true, and `second` elsewhere."""
    return pc.if_else(from_numpy(flags), first, second) if flags.any() else second


def filled(values: pa.Array) -> np.ndarray:
    """Return numbers as a NumPy array, with 0 for null."""
    return to_numpy(values.fill_null(pa.scalar(0).cast(values.type)) if values.null_count else values)


def tidied(text: pa.Array, *missing_words: str) -> pa.Array:
    """Trim spaces, and replace words for a missing value, such as NA, with null."""
    text = pc.utf8_trim_whitespace(text)
    return only(text, ~among(pc.ascii_lower(text), (*MISSING_WORDS, *missing_words)))


def bytes_of(text: pa.Array) -> np.ndarray:
    """Return the concatenated bytes of a string or binary array. Unlike `joined`, it does not copy the offsets."""
    if not len(text):
        return as_bytes(b"")
    _, offsets, data = text.buffers()
    ends = np.frombuffer(offsets, np.int32, text.offset + len(text) + 1)
    return as_bytes(data)[ends[text.offset] : ends[-1]]


def is_ascii(text: pa.Array) -> bool:
    return bool(bytes_of(text).max(initial=0) < 128)


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def is_binary(kind: pa.DataType) -> bool:
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def plain(values: pa.Array) -> pa.Array:
    """Convert dictionaries, extension types, views and other types that only some kernels accept."""
    if isinstance(values, pa.ExtensionArray):
        return plain(values.storage)
    if pa.types.is_dictionary(values.type):
        return plain(values.dictionary).take(values.indices)
    if pa.types.is_float16(values.type):
        return values.cast(pa.float32())
    if pa.types.is_large_string(values.type) or pa.types.is_string_view(values.type):
        return values.cast(pa.string())
    if is_binary(values.type) or pa.types.is_binary_view(values.type):
        return values.cast(pa.binary())
    return values
