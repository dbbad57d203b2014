"""A sampled column and a guess at its feature, which is tried with the same cast that a run uses."""

import re
from typing import Any, NamedTuple

import pyarrow as pa

from tfr_ops.features.base import is_text
from tfr_ops.features.cast import cast_column
from tfr_ops.readers.notation import UNKNOWN, Marks, Notation, respell
from tfr_ops.spec import Feature

Settings = dict[str, Any]

MAX_BAD_FRACTION = 0.002
"""Up to this fraction of values may be bad records without changing a column's type."""
QUICK_SAMPLE_SIZE = 500
CODE_NAME = re.compile(r"(.*[ _.-])?(zip|postal|post|phone|telephone|version)([ _-]?(code|number))?", re.IGNORECASE)
"""Columns with such names hold codes, even if those look like numbers."""


class Guess(NamedTuple):
    settings: Settings
    """The feature as a spec writes it. Empty if no type can store the column."""
    comment: str = ""
    needs_review: bool = False
    """Whether the user should decide."""


class SampledColumn(NamedTuple):
    name: str
    values: pa.Array
    untyped: bool
    """Whether its text may stand for a number, a bool or a list."""
    notation: Notation = Notation(UNKNOWN, UNKNOWN)
    marks: Marks | None = None
    in_examples: bool = False
    """An Example holds a scalar as a list of one, and a string as bytes."""
    step_sizes: set[int] | None = None
    """The sizes of the steps in a SequenceExample's feature list."""
    mixed: bool = False
    """Whether it is nested in some files and not in others."""
    former_names: tuple[str, ...] = ()
    """Its names in earlier files."""
    partitions: int = 0
    """How many partitions the sample has. 0 for a source without any."""

    @property
    def goes_on(self) -> bool:
        """Whether more partitions are to come."""
        return self.partitions > 0

    @property
    def may_widen(self) -> bool:
        """Whether later values may be of a wider type. That of a typed format is declared, and holds for them too."""
        return self.goes_on and self.untyped


def try_cast(
    column: SampledColumn, settings: Settings, values: pa.Array, max_bad: int
) -> tuple[pa.Array, list[str]] | None:
    """The values as that feature, and the messages of the bad ones. None if more than `max_bad` are bad."""
    feature = Feature(**settings, optional=True)
    if is_text(values.type):
        values, problems = respell(values, feature, column.notation, column.marks)
        if problems:
            return None
    array, faults = cast_column(values, feature)
    return None if len(faults) > max_bad else (array, [fault.message for fault in faults])
