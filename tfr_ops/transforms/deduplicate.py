"""`deduplicate: [id]` keeps the first or the last of a partition's records that are equal in these features."""

from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.findings import Finding
from tfr_ops.records.arrays import from_numpy, to_numpy
from tfr_ops.records.codec import encode
from tfr_ops.transforms.base import Grouped
from tfr_ops.transforms.batches import FRAME, ORDER, BadRecord, key_hashes
from tfr_ops.transforms.context import TransformContext
from tfr_ops.transforms.options import NameSet, ShortForm


class DeduplicateOptions(ShortForm):
    main = "by"
    by: NameSet = ()
    """The features to compare. By default, all of them."""
    keep: Literal["first", "last"] | None = None
    """Which record to keep, in source order. By default the first, with a warning if the others differ from it."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {} if value is True else super().expand(value)


class Deduplicate(Grouped):
    Options = DeduplicateOptions
    can_prefilter = True
    mixes_values = False

    def __init__(self, context: TransformContext) -> None:
        super().__init__(context)
        self.options = context.parse(DeduplicateOptions)
        by = self.options.by or tuple(context.features)
        context.require(by)
        self.key = {name: context.features[name] for name in by}
        self.reads = frozenset(by)
        self.lineage = {}

    def group_keys(self, table: pa.Table) -> np.ndarray:
        return key_hashes(table, self.key)

    def apply(self, table: pa.Table, bad: list[BadRecord]) -> pa.Table:
        hashes = self.group_keys(table)
        keep = np.zeros(len(table), bool)
        order = to_numpy(table[ORDER])
        preference = ~order if self.options.keep == "last" else order
        pending = np.lexsort((preference, hashes))
        # Each round keeps the first record of each hash and drops its duplicates. Only a collision needs another.
        while len(pending):
            is_first = np.concatenate([[True], np.diff(hashes[pending]) != 0])
            keep[pending[is_first]] = True
            others = pending[~is_first]
            group_numbers = np.cumsum(is_first) - 1
            their_firsts = pending[is_first][group_numbers[~is_first]]
            has_collided = pc.not_equal(self._values(table, others), self._values(table, their_firsts))
            pending = others[to_numpy(has_collided)]
        return table if keep.all() else table.filter(from_numpy(keep))

    def review(self, before: pa.Table, after: pa.Table) -> list[Finding]:
        """Warn if dropped records differ from the kept one, so that a corrected file is never discarded silently."""
        if self.options.keep or len(after) == len(before) or len(self.key) == len(self.features):
            return []
        whole_record = [FRAME] if FRAME in before.column_names else self.features
        differing = ~np.isin(np.unique(key_hashes(before, whole_record)), key_hashes(after, whole_record))
        what = (
            "`deduplicate` keeps the first record of each key. Confirm that with `keep: first`, or let later files "
            "win with `keep: last`. Dropped records that differ from the one that was kept"
        )
        return Finding.counted("duplicates", what, int(differing.sum()))

    def _values(self, table: pa.Table, rows: np.ndarray) -> pa.Array:
        """Return the encoded keys of these rows. As bytes, lists, missing values and NaN can all be compared."""
        return encode(table.select(list(self.key)).take(from_numpy(rows)), self.key)
