"""Finds words that stand for a missing value in columns of text, where a run would store them as they are."""

import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.features.base import among, is_text, matches
from tfr_ops.inference.types import infer_feature
from tfr_ops.readers.conform import null_missing_words
from tfr_ops.readers.drafting.guess import SampledColumn
from tfr_ops.wording import plural

_DATABASE_NULL = "\\N"
_NAN = "NaN"
_WORDS = (_DATABASE_NULL, _NAN, "nan", "NULL", "null", "(null)", "N/A", "n/a", "#N/A", "<NA>", "NA")
_NEARLY_ALL = 0.9


def find_missing_words(
    columns: list[SampledColumn], bare_nans: dict[str, int]
) -> tuple[list[SampledColumn], list[str], list[str]]:
    """The columns without the words that can mean nothing else, those words, and notes, also on doubtful words."""
    counts = {column.name: words for column in columns if (words := _words_in(column))}
    certain = {_DATABASE_NULL}
    if all(words.get(_NAN, 0) <= bare_nans.get(name, 0) for name, words in counts.items()):
        certain.add(_NAN)
    missing = []
    notes = []
    for word in _WORDS:
        names = [name for name, words in counts.items() if word in words]
        if not names:
            continue
        place = f'Column "{names[0]}"'
        if len(names) > 1:
            place += f" and {len(names) - 1:,} more"
        times = plural(sum(counts[name][word] for name in names), "time")
        advice = "If it means missing, list it under source.missing"
        if word in certain:
            advice = "source.missing makes it missing"
            missing.append(word)
        notes.append(f"{place}: {word} stands among text {times}. {advice}.")
    return [column._replace(values=null_missing_words(column.values, missing)) for column in columns], missing, notes


def _words_in(column: SampledColumn) -> dict[str, int]:
    """How often each occurs, if the column is text. In other types they are missing already."""
    if not is_text(column.values.type):
        return {}
    text = pc.utf8_trim_whitespace(column.values)
    if not (flags := among(text, _WORDS)).any():
        return {}
    settings = infer_feature(column, complete=False).settings
    if settings.get("type") not in ("string", "class_label") or "shape" in settings:
        return {}
    counts = {item["values"]: item["counts"] for item in pc.value_counts(text.filter(pa.array(flags))).to_pylist()}
    are_codes = matches(text.drop_null(), r"[A-Z]{2,5}|\\N").mean() > _NEARLY_ALL
    if are_codes:  # Among codes, NA is Namibia or North America.
        counts.pop("NA", None)
    return counts
