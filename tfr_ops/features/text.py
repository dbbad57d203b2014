"""Values to strings, bytes, bools and class names."""

import json
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.features.base import (
    Cast,
    among,
    bytes_of,
    choose,
    filled,
    is_ascii,
    is_binary,
    is_list,
    is_text,
    matches,
    only,
    plain,
    problem,
    reject_all,
    tidied,
)
from tfr_ops.records.arrays import from_numpy, is_valid, offsets_of, to_numpy, whole

TRUE_WORDS = ("true", "t", "yes", "y", "1", "1.0")
FALSE_WORDS = ("false", "f", "no", "n", "0", "0.0")

_NEW_CLASS = "If it is a new class, append it to them, or give the feature `grow: true`."
_MAX_LISTED_NAMES = 10
_WHOLE = r"^(-?\d+)\.0*$"
_FIRST_WITH_EXPONENT = 1e9
"""From about here on, Arrow writes a float with an exponent."""
_LAST_EXACT_INTEGER = 2**53
# On binary values Arrow's regular expressions match single bytes.
_UTF8 = (
    r"(?:[\x00-\x7F]|[\xC2-\xDF][\x80-\xBF]|(?:\xE0[\xA0-\xBF]|[\xE1-\xEC\xEE\xEF][\x80-\xBF]|\xED[\x80-\x9F])[\x80-\xBF]"
    r"|(?:\xF0[\x90-\xBF]|[\xF1-\xF3][\x80-\xBF]|\xF4[\x80-\x8F])[\x80-\xBF]{2})*"
)


def to_string(values: pa.Array) -> Cast:
    if is_binary(values.type):
        if is_ascii(values):
            return values.view(pa.string()), []
        try:
            return values.cast(pa.string()), []
        except pa.ArrowInvalid:
            valid = matches(values, _UTF8)
            fix = "If it is not text, declare the feature as bytes."
            return only(values, valid).cast(pa.string()), problem(~valid & is_valid(values), "not UTF-8", fix)
    if pa.types.is_timestamp(values.type) and values.type.tz:
        in_utc = values.cast(pa.timestamp(values.type.unit)).cast(pa.string())
        return pc.binary_join_element_wise(in_utc, "Z", ""), []
    if pa.types.is_float64(values.type):  # pandas makes floats of ids that have gaps. Arrow would write 1.7e+10.
        numbers = filled(values)
        sizes = np.abs(numbers)
        large = (sizes >= _FIRST_WITH_EXPONENT) & (sizes <= _LAST_EXACT_INTEGER) & (numbers == np.floor(numbers))
        as_integers = only(values, large).cast(pa.int64()).cast(pa.string())
        return choose(large, as_integers, values.cast(pa.string())), []
    if pa.types.is_nested(values.type):
        return reject_all(values, pa.string(), "not a string", "To keep it as JSON text, add `format: json`.")
    try:
        return values.cast(pa.string()), []
    except pa.ArrowNotImplementedError:  # An interval, for example.
        return pa.array([None if value is None else str(value) for value in values.to_pylist()], pa.string()), []


def to_bytes(values: pa.Array) -> Cast:
    if is_binary(values.type) or is_text(values.type):
        return values.cast(pa.binary()), []
    return reject_all(values, pa.binary(), "not bytes")


def to_bool(values: pa.Array) -> Cast:
    if pa.types.is_boolean(values.type):
        return values, []
    text, problems = to_string(values)
    text = pc.ascii_lower(tidied(text, "nan"))
    true = among(text, TRUE_WORDS)
    false = among(text, FALSE_WORDS)
    invalid = is_valid(text) & ~true & ~false
    return from_numpy(true, true | false), problems + problem(invalid, "not a bool", "Write true or false, or 1 or 0.")


def to_class(values: pa.Array, names: Sequence[str] | None, *, grow: bool = False) -> Cast:
    """Cast to the names of classes. A number is an index into `names`, unless the names are numbers themselves."""
    text, problems = to_string(values)
    trimmed = _composed(pc.utf8_trim_whitespace(text))
    if names is None:
        if b"." in bytes_of(trimmed).tobytes():  # pandas writes 1.0 in those files where a label is missing.
            trimmed = pc.replace_substring_regex(trimmed, _WHOLE, r"\1")
        missing_words = ["", "nan"] if pa.types.is_floating(values.type) else [""]
        return only(trimmed, ~among(trimmed, missing_words)), problems
    known = pa.array(names, pa.string())
    indexes = pc.index_in(text, known)
    if indexes.null_count == text.null_count:
        return known.take(indexes), problems
    text = pc.replace_substring_regex(tidied(text, "nan"), _WHOLE, r"\1")
    indexes = pc.coalesce(indexes, pc.index_in(trimmed, _composed(known)), pc.index_in(text, known))
    if not any(name.lstrip("-").isdigit() for name in names):
        numbers = only(text, matches(text, r"\d{1,9}")).cast(pa.int32())
        indexes = choose(~is_valid(indexes) & (filled(numbers) < len(names)), numbers, indexes)
    if grow:
        new_names, _ = to_class(values, None)
        return pc.coalesce(known.take(indexes), only(new_names, is_valid(text))), problems
    listed = ", ".join(names[:_MAX_LISTED_NAMES])
    if len(names) > _MAX_LISTED_NAMES:
        listed += ", ..."
    unknown = is_valid(text) & ~is_valid(indexes)
    problems += problem(unknown, "not a known class", f"The `names` are: {listed}. {_NEW_CLASS}")
    return known.take(indexes), problems


def _composed(text: pa.Array) -> pa.Array:
    """Return the text in Unicode's NFC. macOS writes é as two characters, which must not make a second class."""
    if is_ascii(text):
        return text
    encoded = pc.dictionary_encode(text)
    names = [unicodedata.normalize("NFC", name) for name in encoded.dictionary.to_pylist()]
    return pa.array(names, pa.string()).take(encoded.indices)


def to_json(values: pa.Array) -> pa.Array:
    """Write nested values that no shape describes as JSON text. Text is assumed to be JSON already."""
    if not pa.types.is_nested(values.type):
        return values
    texts = [
        None if value is None else json.dumps(value, ensure_ascii=False, default=_json_default)
        for value in to_python(values)
    ]
    return pa.array(texts, pa.string())


def to_python(values: pa.Array) -> list[Any]:
    """Return the values as Python objects. Times become text, since Python's datetime cannot hold all of them."""
    values = plain(values)
    if pa.types.is_temporal(values.type):
        return to_string(values)[0].to_pylist()
    if is_text(values.type):
        return to_numpy(values).tolist()
    if not is_list(values.type) or pa.types.is_map(values.type):
        return values.to_pylist()
    items = to_python(values.flatten())
    offsets = offsets_of(filled(pc.list_value_length(values)))
    rows = zip(offsets[:-1], offsets[1:], is_valid(values), strict=True)
    return [items[start:end] if present else None for start, end, present in rows]


def _json_default(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def to_records(table: pa.Table) -> list[dict[str, Any]]:
    """Return a dict for each row. A column with a time that Python's datetime cannot hold is given as text."""
    columns = {}
    for name, values in zip(table.column_names, table.columns, strict=True):
        try:
            columns[name] = values.to_pylist()
        except (OverflowError, ValueError):
            columns[name] = to_python(whole(values))
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
