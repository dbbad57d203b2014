"""How a source writes its values. A request goes by the spec, and else by what all of the source's files show."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.features.base import choose, is_text, matches, plain
from tfr_ops.features.cast import Fault
from tfr_ops.plan.contract import MAIN_SOURCE, Contract
from tfr_ops.readers.conform import cast_values
from tfr_ops.readers.notation import COMMA, DAY_FIRST, LIKELY_POINT, MONTH_FIRST, POINT, UNKNOWN, Habit, Marks, Notation
from tfr_ops.spec import Feature

_DECIMAL_BESIDE_THOUSANDS = {".": ",", ",": "."}
_DECIMALS = {Habit.DECIMAL_POINT: POINT, Habit.DECIMAL_COMMA: COMMA}
_DATE_ORDERS = {Habit.DAY_FIRST: DAY_FIRST, Habit.MONTH_FIRST: MONTH_FIRST}
_SPACE_DELIMITERS = (" ", "space")
_GAP = r"[ '\x{A0}\x{2009}\x{202F}\x{2019}]"
_INDIAN_GROUPS = rf"\s*[-+\x{{2212}}]?[1-9]\d?(?:{_GAP}\d\d)+{_GAP}\d{{3}}(?:\.\d*)?(?:[eE][-+]?\d+)?\s*"


@dataclass(frozen=True)
class Spelling:
    missing: tuple[str, ...]
    """The words for a missing value."""
    marks: Marks | None
    """None if nothing is known of them. A number then has a decimal point, and no comma."""
    trim: bool
    date_order: int

    @classmethod
    def of_source(cls, options: Mapping[str, Any], habits: Collection[str]) -> "Spelling":
        trim = options.get("trim")
        if trim is None:
            is_always_padded = Habit.PADDED in habits and Habit.NOT_PADDED not in habits
            trim = is_always_padded or options.get("delimiter") in _SPACE_DELIMITERS
        date_order = _agreed(_DATE_ORDERS, habits) or UNKNOWN
        return cls(tuple(options.get("missing", ())), _marks(options, habits), trim is True, date_order)

    @classmethod
    def of_main_source(cls, contract: Contract) -> "Spelling":
        return cls.of_source(contract.plan.source, contract.detected.get(MAIN_SOURCE, ()))

    def cast(self, values: pa.Array, feature: Feature) -> tuple[pa.Array, list[Fault]]:
        # A run lets a file's other values settle one that can be read in two ways. Here they have no say.
        notation = Notation(decimal=self.marks.decimal if self.marks else POINT, order=self.date_order)
        values = plain(values)
        takes_any_gap = self.marks is not None and self.marks.thousands is None
        if takes_any_gap and is_text(values.type) and feature.is_numeric and not feature.shape:
            # The cast reads 1 23 456 only if some value beside it has a mark.
            values = choose(matches(values, _INDIAN_GROUPS), pc.replace_substring_regex(values, _GAP, ""), values)
        return cast_values(values, feature, self.missing, notation, self.marks)


def _agreed(meanings: Mapping[Habit, int], habits: Collection[str]) -> int | None:
    """What the files have shown: UNKNOWN if they differ, and None if none has shown anything."""
    shown = [meaning for habit, meaning in meanings.items() if habit in habits]
    return UNKNOWN if len(shown) > 1 else next(iter(shown), None)


def _marks(options: Mapping[str, Any], habits: Collection[str]) -> Marks | None:
    thousands = options.get("thousands")
    decimal = options.get("decimal") or _DECIMAL_BESIDE_THOUSANDS.get(thousands or "")
    if decimal:
        return Marks(COMMA if decimal == "," else POINT, thousands)
    if (detected := _agreed(_DECIMALS, habits)) is not None:
        return Marks(detected, thousands)
    if options.get("delimiter") == ";":  # Spreadsheets write semicolons where the decimal mark is a comma.
        return Marks(UNKNOWN, thousands)
    return Marks(LIKELY_POINT, thousands) if thousands else None
