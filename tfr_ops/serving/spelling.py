"""How a source writes its values. A run detects some of it from each file, but a request goes by the spec alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tfr_ops.readers.notation import COMMA, LIKELY_POINT, POINT, UNKNOWN, Marks

_DECIMAL_BESIDE_THOUSANDS = {".": ",", ",": "."}
_SPACE_DELIMITERS = (" ", "space")


@dataclass(frozen=True)
class Spelling:
    missing: tuple[str, ...]
    """The words for a missing value."""
    marks: Marks | None
    """None if the spec says nothing of them. A number then has a decimal point, and no comma."""
    trim: bool

    @classmethod
    def of_source(cls, options: Mapping[str, Any]) -> "Spelling":
        trim = options.get("trim")
        if trim is None:
            trim = options.get("delimiter") in _SPACE_DELIMITERS
        return cls(tuple(options.get("missing", ())), _marks(options), trim is True)


def _marks(options: Mapping[str, Any]) -> Marks | None:
    thousands = options.get("thousands")
    decimal = options.get("decimal") or _DECIMAL_BESIDE_THOUSANDS.get(thousands or "")
    if decimal:
        return Marks(COMMA if decimal == "," else POINT, thousands)
    if options.get("delimiter") == ";":  # Spreadsheets write semicolons where the decimal mark is a comma.
        return Marks(UNKNOWN, thousands)
    return Marks(LIKELY_POINT, thousands) if thousands else None
