"""How a source writes its values. A run detects some of it from each file, but a request goes by the spec alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.features.base import choose, is_text, matches, plain
from tfr_ops.features.cast import Fault
from tfr_ops.readers.conform import cast_values
from tfr_ops.readers.notation import COMMA, LIKELY_POINT, POINT, UNKNOWN, Marks, Notation
from tfr_ops.spec import Feature

_DECIMAL_BESIDE_THOUSANDS = {".": ",", ",": "."}
_SPACE_DELIMITERS = (" ", "space")
_GAP = r"[ '\x{A0}\x{2009}\x{202F}\x{2019}]"
_INDIAN_GROUPS = rf"\s*[-+\x{{2212}}]?[1-9]\d?(?:{_GAP}\d\d)+{_GAP}\d{{3}}(?:\.\d*)?(?:[eE][-+]?\d+)?\s*"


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

    def cast(self, values: pa.Array, feature: Feature) -> tuple[pa.Array, list[Fault]]:
        # A run lets a file's other values settle one that can be read in two ways. Here they have no say.
        notation = Notation(decimal=self.marks.decimal if self.marks else POINT, order=UNKNOWN)
        values = plain(values)
        takes_any_gap = self.marks is not None and self.marks.thousands is None
        if takes_any_gap and is_text(values.type) and feature.is_numeric and not feature.shape:
            # The cast reads 1 23 456 only if some value beside it has a mark.
            values = choose(matches(values, _INDIAN_GROUPS), pc.replace_substring_regex(values, _GAP, ""), values)
        return cast_values(values, feature, self.missing, notation, self.marks)


def _marks(options: Mapping[str, Any]) -> Marks | None:
    thousands = options.get("thousands")
    decimal = options.get("decimal") or _DECIMAL_BESIDE_THOUSANDS.get(thousands or "")
    if decimal:
        return Marks(COMMA if decimal == "," else POINT, thousands)
    if options.get("delimiter") == ";":  # Spreadsheets write semicolons where the decimal mark is a comma.
        return Marks(UNKNOWN, thousands)
    return Marks(LIKELY_POINT, thousands) if thousands else None
