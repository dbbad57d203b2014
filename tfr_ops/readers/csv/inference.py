"""The options of a CSV source that all its files agree on."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from tfr_ops.features.base import MISSING_WORDS, among, is_text
from tfr_ops.features.numbers import NUMBER
from tfr_ops.readers.csv.tokens import Dialect
from tfr_ops.readers.drafting.sample import SourceSample
from tfr_ops.readers.text.scanner import Layout

_VALUE = re.compile(
    rf"{NUMBER}(_\d+)?|-?\d+,\d+|\d{{4}}-\d\d-\d\d.*|\{{\s*\".*|\[\s*[\"\d{{].*\]|\\N"
    r"|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|[\w.+-]+@[\w-]+\.[\w.]+",
    re.DOTALL,
)
"""A number, a date, JSON, a database's null, a UUID or an e-mail address."""
_BLANKS = {*MISSING_WORDS, "nan", "?", "-", "."}
_MAX_ROWS_UNDER_HEADER = 3
_FILES_COMPARED = 10


def shared_dialect(sample: SourceSample) -> dict[str, Any]:
    """The options of the dialect, as a spec has them. One in which the files differ is left out."""
    seen: dict[str, set[Any]] = {option: set() for option in ("delimiter", "header", "quoting", "escape", "trim")}
    for layout in sample.layouts:
        dialect = layout.dialect
        if isinstance(dialect, Dialect) and dialect.names:
            has_delimiter = len(dialect.names) > 1
            seen["delimiter"].add({"\t": "tab"}.get(dialect.delimiter, dialect.delimiter) if has_delimiter else None)
            seen["header"].add(_header_line(layout, dialect))
            seen["quoting"].add(dialect.quoting)
            seen["trim"].add(dialect.trim if has_delimiter else None)
            seen["escape"].add(dialect.escape or None)
    return {option: values.pop() for option, values in seen.items() if len(values) == 1 and None not in values}


def width_without_header(sample: SourceSample) -> int:
    """The number of columns if the first row has values, or else 0. Years and pandas' 0, 1, 2 count as names."""
    rows = [layout.dialect.names for layout in sample.layouts if isinstance(layout.dialect, Dialect)]
    values = list(dict.fromkeys(name for row in rows for name in row if _VALUE.fullmatch(name)))
    whole = [int(name) for name in values if name.isascii() and name.isdigit()]
    are_counted = len(whole) > 1 and whole[0] in (0, 1) and whole == list(range(whole[0], whole[0] + len(whole)))
    are_years = all(1900 <= year <= 2100 for year in whole)
    if not values or (len(whole) == len(values) and (are_counted or are_years)):
        return 0

    def width(row: tuple[str, ...]) -> int:
        ends_in_delimiter = row[-1:] == ("",) and f"column_{len(row)}" not in sample.columns
        return len(row) - 1 if ends_in_delimiter else len(row)

    return max(map(width, rows))


def rows_under_header(sample: SourceSample) -> int:
    """How many rows begin each file with no number, but with words over its columns of numbers, such as units."""
    files = sample.files.to_numpy(zero_copy_only=False)
    starts = np.flatnonzero(np.append(True, files[1:] != files[:-1]))
    for count in range(1, min(_MAX_ROWS_UNDER_HEADER, len(files) - starts[-1] - 3) + 1):
        above, first, later = (
            [_cells(values, starts, rows) for values in sample.columns.values()]
            for rows in (range(count), [count], [count + 1, count + 2])
        )
        if any(map(_VALUE.fullmatch, chain(*above))):
            break
        numeric = [at for at, cells in enumerate(first) if cells and all(map(_VALUE.fullmatch, cells | later[at]))]
        # A word that stands for a missing number would occur further down too.
        columns = list(sample.columns.values())
        named = sum(
            0 < among(columns[at], sorted(above[at])).sum() <= count * len(starts)
            for at in numeric
            if is_text(columns[at].type)
        )
        is_otherwise_blank = sum(map(bool, above)) == named
        if (named and is_otherwise_blank) or (named > 1 and 2 * named > len(numeric)):
            return count
    return 0


def _cells(values: pa.Array, starts: np.ndarray, rows: Sequence[int]) -> set[str]:
    """The cells in these rows of the first few files, without the missing ones."""
    cells = (str(values[start + row].as_py() or "") for start in starts[:_FILES_COMPARED].tolist() for row in rows)
    return {cell for cell in cells if cell.strip().lower() not in _BLANKS}


def _header_line(layout: Layout, dialect: Dialect) -> int | None:
    """The header's line. None if rows above it may be records, since naming the line would confirm that none is."""
    if not dialect.header or any(finding.check == "header" for finding in layout.findings):
        return None
    return layout.lines - layout.lines_under_header - len(dialect.header.splitlines()) + 1
