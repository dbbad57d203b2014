"""Finds the quoting of a CSV source where the head of a file does not show it, and all of the sample does."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.findings import errors_among
from tfr_ops.readers.csv.quoting import RARELY_QUOTED, escapes_in, quotes_are_text
from tfr_ops.readers.csv.tokens import Dialect
from tfr_ops.readers.drafting.draft import Draft
from tfr_ops.readers.drafting.sample import SourceSample

_MALFORMED = ("unclosed quote", "wrong number of cells")
_JOINED = (
    "A quote opens in one line and closes in a later one, and each of those lines looks like a row. They are read as "
    "rows, with `quoting: none`. If they are one cell, write `quoting: double` and `multiline: true`."
)
_CELLS_SAMPLED = 10_000
_NO_SIGN_OF_ESCAPES = {b"N", b"'", b'"'}
"""Text from the web has backslashes before quotes, and many programs write \\N and escape nothing."""


def find_quoting(draft: Draft, sample: SourceSample, read: Callable[[Draft], SourceSample]) -> SourceSample:
    """Adds `quoting` and `escape` to the spec where they leave no row malformed, and returns the sample under them."""
    dialects = [layout.dialect for layout in sample.layouts if isinstance(layout.dialect, Dialect)]
    dialects = [dialect for dialect in dialects if dialect.names]
    if not dialects:
        return sample
    delimiter = dialects[0].delimiter
    given = dict(draft.options)
    for options, comment in _candidates(draft, sample, dialects):
        draft.options |= {key: (value, comment) for key, value in options.items()}
        other = read(draft)
        is_bare = options == {"quoting": "none"}
        if not _faults(other) and (not is_bare or quotes_are_text(_cells_with('"', other), delimiter)):
            if is_bare and any(finding.check == "quoting" for finding in sample.findings):
                draft.notes.append(_JOINED)
            return other
        draft.options = dict(given)
    if not any(dialect.escape for dialect in dialects) and _has_escapes(sample, delimiter):
        draft.notes.append("Some cells have backslashes. If they are escapes, such as \\n, set source.escape to true.")
    return sample


def _candidates(draft: Draft, sample: SourceSample, dialects: list[Dialect]) -> Iterator[tuple[dict[str, Any], str]]:
    """The options to try, each with its comment in the spec."""
    faults = "\n".join(_faults(sample))
    delimiter = dialects[0].delimiter
    if any(dialect.escape for dialect in dialects):
        # The parts of one export are all escaped, though some have nothing that shows it.
        if not all(dialect.escape for dialect in dialects):
            yield {"quoting": next(dialect.quoting for dialect in dialects if dialect.escape), "escape": True}, ""
        return
    if '\\"' in faults:
        yield {"quoting": "backslash"}, ""
    if "\\" in faults:
        yield {"quoting": "none", "escape": True}, ""
        yield {"quoting": "backslash", "escape": True}, ""
    if '"' in faults or (delimiter in RARELY_QUOTED and _has_stray_quotes(sample, dialects)):
        yield {"quoting": "none"}, ""
    has_no_header = not (dialects[0].header or dialects[0].is_hive)
    if has_no_header and delimiter in RARELY_QUOTED and _has_escapes(sample, delimiter):
        yield {"escape": True}, "A guess: it looks like a database's export. With false, backslashes stay in the text."


def _has_stray_quotes(sample: SourceSample, dialects: list[Dialect]) -> bool:
    """Whether cells hold quotes under `quoting: double`, which may have taken those off a cell that is a quotation."""
    return all(dialect.quoting == "double" for dialect in dialects) and bool(_cells_with('"', sample))


def _faults(sample: SourceSample) -> list[str]:
    """The text of malformed rows, and a quote for each finding on rows that quotes may have joined."""
    joined = ['"' for finding in errors_among(sample.findings) if finding.check == "quoting"]
    return [reject.record or "" for reject in sample.rejects if reject.reason in _MALFORMED] + joined


def _cells_with(character: str, sample: SourceSample) -> list[bytes]:
    cells = (text.filter(pc.match_substring(text, character))[:_CELLS_SAMPLED] for text in sample.texts.values())
    return [cell for column in cells for cell in column.cast(pa.binary()).to_pylist()]


def _has_escapes(sample: SourceSample, delimiter: str) -> bool:
    """Whether cells have what look like a database's escapes. JSON has escapes of its own, which must stay."""
    cells = [cell for cell in _cells_with("\\", sample) if not cell.startswith((b"{", b"[")) or b"\\\\" in cell]
    escapes = escapes_in(b" ".join(cells) + b" ", delimiter) - _NO_SIGN_OF_ESCAPES
    return bool(escapes) and (delimiter in RARELY_QUOTED or b"\n" in escapes)
