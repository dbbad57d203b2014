"""The transforms on raw records, by the very code that made the shards. It imports no TensorFlow."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.errors import DataError
from tfr_ops.plan.route import Route, Stop
from tfr_ops.records.arrays import to_numpy, whole
from tfr_ops.serving.requests import RequestReader
from tfr_ops.serving.spelling import Spelling
from tfr_ops.spec import Feature
from tfr_ops.transforms.batches import (
    ORDER,
    SPLIT,
    BadRecord,
    as_batch,
    with_column,
    with_elements,
)


class Preprocessor:
    def __init__(self, route: Route, spellings: Mapping[str, Spelling]) -> None:
        self.route = route
        self.reader = RequestReader(route, spellings)

    def __call__(self, rows: Any) -> dict[str, pa.Array]:
        """The values as the shards hold them, with a class as its number. Raises a DataError for a bad record."""
        columns, count = self.reader.read(rows)
        table = as_batch(pa.table(columns | {SPLIT: pa.repeat("train", count)}))
        bad: list[BadRecord] = []
        for stop in self.route.stops:
            table = apply_stop(stop, table, bad)
            if bad:
                place = f', feature "{bad[0].feature}"' if bad[0].feature else ""
                raise DataError(f"Record {bad[0].order}{place}: {bad[0].message}")
            if len(table) < count:
                row = np.setdiff1d(np.arange(count), to_numpy(table[ORDER]))[0]
                raise DataError(f"Record {row}: {stop.step.label} drops it, so training has seen nothing like it.")
            if stop.step.filters:  # A function may sort its records.
                table = table.take(pc.sort_indices(table[ORDER]))
        return {name: _as_stored(table, name, feature) for name, feature in self.route.outputs.items()}


def apply_stop(stop: Stop, table: pa.Table, bad: list[BadRecord]) -> pa.Table:
    """What the records lack is given as missing. Only a fault in a feature that is still needed makes a record bad."""
    passing = [name for name in table.column_names if name in stop.passing]
    given = table.drop_columns(passing)
    present = set(given.column_names)
    possible = {name for name in stop.useful if stop.step.required_inputs({name}) <= present}
    result = stop.step.apply_to_requests(given, bad, stop.needed, possible)
    places = pc.index_in(result[ORDER], whole(table[ORDER])) if passing else None
    for name in passing:
        result = with_column(result, name, table[name].take(places))
    return result


def _as_stored(table: pa.Table, name: str, feature: Feature) -> pa.Array:
    if feature.is_numbered:
        classes = pa.array(feature.names)
        table = with_elements(table, name, feature, lambda values: pc.index_in(values, classes).cast(pa.int64()))
    return whole(table[name])
