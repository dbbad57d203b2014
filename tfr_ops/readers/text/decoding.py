"""Cells from bytes to strings."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.features.base import choose, only, truth
from tfr_ops.features.text import to_string
from tfr_ops.readers.text.encodings import WINDOWS_1252
from tfr_ops.records.arrays import as_bytes, binary_array, is_valid, joined, offsets_of, value_offsets

# What damage leaves in a file. Windows-1252 would decode it, and chardet cannot judge so few bytes.
_DAMAGE = r"[\xFE\xFF]{2}|\xFF$|\x00"


def decode_cells(cells: pa.Array, encoding: str | None) -> tuple[pa.Array, np.ndarray | None, np.ndarray | None]:
    """The strings, which cells could not be decoded, and which were read as Windows-1252.

    With no `encoding`, each cell is UTF-8 or else Windows-1252, so its value does not depend on where a file is cut.
    """
    if encoding not in (None, "utf-8"):
        cells = _to_utf8(cells, str(encoding))
    text, problems = to_string(cells)
    if not problems:
        return text, None, None
    invalid = is_valid(cells) & ~is_valid(text)
    if encoding is not None:
        return text, invalid, None
    candidates = only(cells, invalid & ~truth(pc.match_substring_regex(cells, _DAMAGE)))
    decoded, _ = to_string(_to_utf8(candidates, WINDOWS_1252))
    legacy = is_valid(decoded)
    return choose(legacy, decoded, text), invalid & ~legacy, legacy


@cache
def _utf8_sizes(encoding: str) -> np.ndarray:
    return np.array([len(_recode(bytes([byte]), encoding)) for byte in range(256)])


def _recode(data: bytes, encoding: str) -> bytes:
    return data.decode(encoding, "surrogateescape").encode(errors="surrogatepass")


def _to_utf8(cells: pa.Array, encoding: str) -> pa.Array:
    data = joined(cells)
    offsets = value_offsets(cells)
    if data.max(initial=0) < 128:
        return cells
    offsets = offsets_of(_utf8_sizes(encoding)[data])[offsets - offsets[0]]
    return binary_array(as_bytes(_recode(data.tobytes(), encoding)), offsets, is_valid(cells)).cast(pa.binary())
