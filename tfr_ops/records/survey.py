"""Parses Examples and SequenceExamples whose features are not known in advance, in batches of bounded size."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfr_ops.records.arrays import Spans
from tfr_ops.records.parsing import MAX_FEATURES, Examples, TooManyFeatures
from tfr_ops.records.writing import BYTES, FLOAT, INT64

LIST_NAMES = {BYTES: "bytes_list", FLOAT: "float_list", INT64: "int64_list"}

_BATCH_SIZE = 4096
_MAX_CACHED_NAMES = 500


class ExampleBatch(NamedTuple):
    rows: slice
    context: Examples
    """An Example's features, or a SequenceExample's context."""
    lists: Examples
    faults: dict[int, str]
    """The reason why each unreadable record cannot be read, by its row in the batch."""

    @property
    def readable(self) -> np.ndarray:
        mask = np.ones(self.rows.stop - self.rows.start, bool)
        mask[list(self.faults)] = False
        return mask


class Survey:
    """Caches the feature names that it has seen, which saves most batches a pass.

    As a result, a batch may list features that none of its records has.
    """

    def __init__(self) -> None:
        self._context_names: list[str] = []
        self._list_names: list[str] = []

    def batches(self, records: Spans) -> Iterator[ExampleBatch]:
        first = 0
        size = _BATCH_SIZE
        while first < len(records.starts):
            rows = slice(first, min(first + size, len(records.starts)))
            spans = Spans(records.data, records.starts[rows], records.ends[rows])
            try:
                context = Examples(spans, self._context_names, discover=True)
                lists = Examples(spans, self._list_names, discover=True, feature_lists=True)
            except TooManyFeatures:
                if len(spans.starts) > 1:
                    size = len(spans.starts) // 2
                    self._context_names = []
                    self._list_names = []
                    continue
                fault = f"it has more than {MAX_FEATURES:,} features, the limit"
                yield ExampleBatch(rows, Examples(spans, []), Examples(spans, [], feature_lists=True), {0: fault})
            else:
                are_few = len(context.names) + len(lists.names) <= _MAX_CACHED_NAMES
                self._context_names = context.names if are_few else []
                self._list_names = lists.names if are_few else []
                yield ExampleBatch(rows, context, lists, _faults(context, lists))
            first = rows.stop


def is_text(name: str) -> bool:
    """Return whether the name was valid UTF-8 in the record."""
    return name.encode(errors="ignore").decode() == name


def _faults(context: Examples, lists: Examples) -> dict[int, str]:
    faults: dict[int, str] = {}
    for examples in (context, lists):
        for name in examples.names:
            if not is_text(name):
                rows = np.flatnonzero(examples.occurs(name)).tolist()
                faults |= dict.fromkeys(rows, "the name of one of its features is not UTF-8")
    rows = np.flatnonzero(context.malformed | lists.malformed).tolist()
    return faults | dict.fromkeys(rows, "it is neither a tf.train.Example nor a SequenceExample")
