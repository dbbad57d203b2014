"""The transforms on raw records, by the very code that made the shards. It imports no TensorFlow."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.errors import DataError
from tfr_ops.records.arrays import from_numpy, to_numpy, whole
from tfr_ops.records.codec import arrow_type
from tfr_ops.serving.requests import RequestReader
from tfr_ops.serving.route import Route, Stop, inputs_of, needed_formulas
from tfr_ops.serving.spelling import Spelling
from tfr_ops.spec import Feature
from tfr_ops.transforms.base import ID, ORDER, SPLIT, BadRecord, Transform, quarantine_rows, with_column, with_elements
from tfr_ops.transforms.derive import Derive


class Preprocessor:
    def __init__(self, route: Route, spellings: Mapping[str, Spelling]) -> None:
        self.route = route
        self.reader = RequestReader(route, spellings)

    def __call__(self, rows: Any) -> dict[str, pa.Array]:
        """The values as the shards hold them, with a class as its number. Raises a DataError for a bad record."""
        columns, count = self.reader.read(rows)
        numbers, bad = from_numpy(np.arange(count, dtype=np.uint64)), list[BadRecord]()
        table = pa.table(columns | {ID: numbers, ORDER: numbers, SPLIT: pa.repeat("train", count)})
        for stop in self.route.stops:
            table = apply_stop(stop, table, bad, everything=bool(self.route.extra_inputs))
            if bad:
                place = f', feature "{bad[0].feature}"' * bool(bad[0].feature)
                raise DataError(f"Record {bad[0].order}{place}: {bad[0].message}")
            if len(table) < count:
                row = np.setdiff1d(np.arange(count), to_numpy(table[ORDER]))[0]
                raise DataError(f"Record {row}: {stop.label} drops it, so training has seen nothing like it.")
            if stop.step.reads is None:  # A function may sort its records.
                table = table.take(pc.sort_indices(table[ORDER]))
        return {name: _as_stored(table, name, feature) for name, feature in self.route.outputs.items()}


def apply_stop(stop: Stop, table: pa.Table, bad: list[BadRecord], *, everything: bool) -> pa.Table:
    """What the records lack is given as missing. Only a fault in a feature that is still needed makes a record bad.

    With `everything`, all is made that can be, as a later function may read it.
    """
    passing = [name for name in table.column_names if name in stop.passing]
    result = _apply_step(stop, table.drop(passing), bad, everything=everything)
    places = pc.index_in(result[ORDER], whole(table[ORDER])) if passing else None
    for name in passing:
        result = with_column(result, name, table[name].take(places))
    return result


def _apply_step(stop: Stop, table: pa.Table, bad: list[BadRecord], *, everything: bool) -> pa.Table:
    step, present = stop.step, set(table.column_names)
    possible = {name for name in step.features if inputs_of(step, [name]) <= present} if everything else set()
    if not isinstance(step, Derive):
        result = step.lenient(step.features.keys() - stop.outputs).apply(with_absent(step, table), bad)
        made_of_nothing = set() if step.reads is None else step.features.keys() - stop.outputs - possible
        return result.select([name for name in result.column_names if name not in made_of_nothing])
    needed = needed_formulas(step, stop.outputs)
    for name in needed_formulas(step, stop.outputs | possible):
        values, faults = step.formulas[name].evaluate(table)
        table = quarantine_rows(with_column(table, name, values), name, faults * (name in needed), bad)
    return table


def with_absent(step: Transform, table: pa.Table) -> pa.Table:
    features = step.context.features
    for name in (features.keys() if step.reads is None else step.reads & features.keys()) - set(table.column_names):
        table = table.append_column(name, pa.nulls(len(table), arrow_type(features[name])))
    return table


def _as_stored(table: pa.Table, name: str, feature: Feature) -> pa.Array:
    if feature.is_numbered:
        classes = pa.array(feature.names)
        table = with_elements(table, name, feature, lambda values: pc.index_in(values, classes).cast(pa.int64()))
    return whole(table[name])
