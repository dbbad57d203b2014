"""The `where` option: a SQL condition on the stored values, with the rules of the spec's `filter`."""

from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa

from tfr_ops.errors import DataError, UsageError
from tfr_ops.records.arrays import Spans, from_numpy, to_numpy
from tfr_ops.records.codec import decode
from tfr_ops.spec import Features
from tfr_ops.spec.origin import Origin


class _ArgumentContext:
    """Replaces a transform's context, whose errors name a line of the spec."""

    origin = Origin("where", Path())
    hidden: frozenset[str] = frozenset()

    def error(self, message: str) -> UsageError:
        return UsageError(f"where={message.rstrip('.')}{'' if message.endswith('?') else '.'}")


class RecordFilter:
    def __init__(self, text: str, features: Features) -> None:
        # Imported late, since most loaders need neither the transforms nor DuckDB.
        from tfr_ops.transforms.base import ORDER, TransformContext
        from tfr_ops.transforms.sql import Condition

        self._condition, self._order = Condition(text, features, cast(TransformContext, _ArgumentContext())), ORDER

    def matches(self, records: Spans, uri: str, first_row: int) -> np.ndarray:
        """Return a bool for each record. `uri` and `first_row` locate the records in errors."""
        inputs = self._condition.inputs
        table = decode(records, inputs) if inputs else {}
        order = from_numpy(np.arange(len(records.starts), dtype=np.uint64))
        keep, faults = self._condition.matches(pa.table({name: table[name] for name in inputs} | {self._order: order}))
        if faults:
            raise DataError(f"{uri}, record {first_row + faults[0].row}: where={faults[0].message}")
        return to_numpy(keep)
