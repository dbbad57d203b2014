"""Whether the records that a scanner has found are in their file's encoding, and their cells as strings."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from tfr_ops.features.base import is_ascii
from tfr_ops.features.text import to_string
from tfr_ops.readers.encodings import (
    UTF_8,
    WINDOWS_1252,
    WrongEncoding,
    codec_of,
    misread_utf8,
)
from tfr_ops.readers.text.scanner import (
    END,
    START,
)
from tfr_ops.records.arrays import binary_array, is_valid, whole
from tfr_ops.spec.source import MIXED


def check_encoding(
    data: np.ndarray, records: np.ndarray, encoding: str
) -> tuple[WrongEncoding | None, dict[int, bytes]]:
    """An error if these records of one file are UTF-8 and `encoding` is not, and those that cannot be decoded."""
    if not len(records):
        return None, {}
    span = data[records[0, START] : records[-1, END]]
    if encoding in (UTF_8, MIXED) and _is_utf8(span):
        return None, {}
    stored = span.tobytes()
    misread = misread_utf8(stored, encoding)
    # What Windows-1252 can decode, `mixed` can too, and its error handler is slow.
    if can_decode(stored, WINDOWS_1252 if encoding == MIXED else encoding):
        return misread, {}
    bounds = (records[:, [START, END]] - records[0, START]).tolist()
    texts = (stored[start:end] for start, end in bounds)
    return misread, {row: text for row, text in enumerate(texts) if not can_decode(text, encoding)}


def _is_utf8(data: np.ndarray) -> bool:
    """Arrow checks the bytes where they lie, several times faster than Python decodes them."""
    try:
        binary_array(data, np.array([0, len(data)])).cast(pa.large_string())
    except pa.ArrowInvalid:
        return False
    return True


def can_decode(data: bytes, encoding: str) -> bool:
    try:
        data.decode(*codec_of(encoding))
    except UnicodeDecodeError:
        return False
    return True


def decoded_cells(cells: pa.Table, encoding: str, *, are_as_stored: bool) -> tuple[pa.Table, dict[int, str]]:
    """The cells of records that can be decoded, as strings, and by row a column that is no text all the same.

    Only JSON has such cells, since its escapes can give what its stored bytes could not.
    """
    columns = []
    invalid: dict[int, str] = {}
    for name, column in zip(cells.column_names, map(whole, cells.columns), strict=True):
        if are_as_stored:
            text = _decoded_column(column, encoding)
        else:
            text, problems = to_string(column)
            if problems:
                invalid |= dict.fromkeys(np.flatnonzero(is_valid(column) & ~is_valid(text)).tolist(), name)
        columns.append(text)
    schema = pa.schema([field.with_type(pa.string()) for field in cells.schema])
    return pa.table(columns, schema=schema), invalid


def _decoded_column(cells: pa.Array, encoding: str) -> pa.Array:
    if encoding == UTF_8 or is_ascii(cells):
        return cells.view(pa.string())
    if encoding == MIXED:
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.string())
    codec = codec_of(encoding)
    distinct = cells.dictionary_encode()
    values = [value.decode(*codec) for value in distinct.dictionary.to_pylist()]
    return pa.array(values, pa.string()).take(distinct.indices)
