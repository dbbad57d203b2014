"""Long ids that a spreadsheet or a float has rounded, as 39100000000000123 to 3.91E+16."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.features.base import bytes_of, filled, matches, only

ROUNDED_FIX = "The lost digits cannot be restored: export the column again, as text."

_SCIENTIFIC = r"\s*[1-9](?:[.,]\d+)?[eE]\+?(?:1[1-9]|2\d)\s*"
_BY_SPREADSHEET = r"\s*\d[.,]\d{2,5}E\+\d\d\s*"
_LONG_INTEGER = r"\d{12,}"  # Spreadsheets write an exponent from 12 digits on.
_ROUND_IN_R = r"\de.*"  # R writes a round number as 1e+15, which has lost nothing.
_ID = re.compile(r"(?i:(.*[\W_])?(id|key|code|barcode|number|no|ean|upc|gtin|isbn|imei|sku|iban))|.*[a-z](Id|ID)")


def rounded_ids(name: str, text: pa.Array, *, integers: bool = False) -> np.ndarray:
    """Return which values have an exponent in place of their last digits.

    2.5E+12 may be a measurement. It is a rounded id if its column is named like an id or has whole numbers of its
    length. In a column of `integers`, a spreadsheet's way of writing it is enough.
    """
    is_named_like_id = _ID.fullmatch(name) is not None
    if not is_named_like_id and not (bytes_of(text) == ord("+")).any():
        return np.zeros(len(text), bool)
    scientific = matches(text, _SCIENTIFIC)
    if not scientific.any():
        return np.zeros(len(text), bool)
    values = pc.utf8_trim_whitespace(only(text, scientific))
    exponents = pc.replace_substring_regex(values, r".*[eE]\+?", "").cast(pa.int64())
    length = filled(exponents) + 1
    written = filled(pc.binary_length(pc.replace_substring_regex(values, r"[.,]|[eE].*", "")))
    lacks_digits = scientific & (written < length)
    if is_named_like_id:
        return lacks_digits
    intact_lengths = np.unique(filled(pc.binary_length(only(text, matches(text, _LONG_INTEGER)))))
    is_id = np.isin(length, intact_lengths) & ~matches(text, _ROUND_IN_R)
    if integers:
        is_id |= matches(text, _BY_SPREADSHEET)
    return lacks_digits & is_id
