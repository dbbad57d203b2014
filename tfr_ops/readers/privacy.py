"""What the quarantine and the findings may show of a source: only columns that are published as they are.

A column is hidden if no feature reads it, or if only the reader's `hidden` features do.
"""

from collections.abc import Iterable
from functools import cache

from tfr_ops.features.hiding import without_values
from tfr_ops.findings import Reject
from tfr_ops.readers.base import Reader
from tfr_ops.readers.columns import match_columns, parents_of, wanted

_BAD_ANNOTATION = "bad annotation"
_FROM_ANNOTATIONS = "image/object/bbox/", "image/object/class/"


def is_shown(column: str, reader: Reader) -> bool:
    return not match_columns(reader.features, [column]).keys() <= reader.hidden


def hide_in_rejects(rejects: Iterable[Reject], reader: Reader) -> list[Reject]:
    """Records that the reader could not read, as they may be stored.

    Their text is left out, since there is no telling which part of it belongs to which column.
    """
    hides_annotations = any(column.startswith(_FROM_ANNOTATIONS) for column in _hidden_columns(reader))

    @cache
    def hides(column: str | None, reason: str) -> bool:
        if column is None:
            return hides_annotations and reason == _BAD_ANNOTATION
        return not is_shown(column, reader)

    def stored(reject: Reject) -> Reject:
        message = reject.message
        if hides(reject.feature, reject.reason):
            message = without_values(reject.reason, message)
        return reject.model_copy(update={"message": message, "record": None})

    return [stored(reject) for reject in rejects]


def outermost_keys(columns: Iterable[str], reader: Reader) -> list[str]:
    """Each dotted name up to its first key that the spec does not know. Keys below that may be data, as a map's are."""
    known = parents_of([*wanted(reader.features), *reader.source.ignore])

    def outermost(column: str) -> str:
        return min(parents_of([column]) - known, key=len, default=column)

    return list(dict.fromkeys(map(outermost, columns)))


def _hidden_columns(reader: Reader) -> list[str]:
    return wanted({name: reader.features[name] for name in reader.hidden})
