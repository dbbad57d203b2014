"""`history: {by: [user], time: ts, features: {...}}` adds what the strictly earlier records of the same key say."""

from collections.abc import Iterable, Set
from typing import Annotated, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from tfr_ops.expressions.aggregate import Aggregate
from tfr_ops.expressions.expression import Sql
from tfr_ops.features.cast import Fault, cast_column
from tfr_ops.findings import Finding
from tfr_ops.records.arrays import from_numpy, is_valid, list_array, offsets_of, ranges, to_numpy, whole
from tfr_ops.records.codec import arrow_schema
from tfr_ops.spec.base import Section
from tfr_ops.transforms.base import LooksBack
from tfr_ops.transforms.batches import ORDER, BadRecord, key_hashes, quarantine_rows, spread_keys
from tfr_ops.transforms.context import TransformContext
from tfr_ops.transforms.derive import DerivedFeature, Formula
from tfr_ops.transforms.lineage import Lineage
from tfr_ops.transforms.options import Declaration, NewName, SomeNameSet, Span, in_microseconds
from tfr_ops.transforms.timelines import KEY_TYPES, NO_KEY, KeyNumbers, Timelines, keys_of, microseconds

_MAX_LAST = 1000
"""A unit holds this many values for each of its records at once."""
_MIN_WANTED_SHARE = 0.5
"""Where a trail has more of the wanted keys than this, leaving the others out costs more time than it saves memory."""


class HistoryFeature(Declaration):
    """Either an aggregate, or the last values of a feature."""

    expression: Sql | None = None
    """A DuckDB aggregate, such as count(*) or sum(price)."""
    values: str | None = None
    """The feature whose values are listed, the oldest first."""
    last: Annotated[int, Field(gt=0, le=_MAX_LAST)] | None = None
    """The most values that the list has, up to 1,000."""
    over: Span | None = None
    """How far back it looks, such as 7d. By default, to the first partition."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.expression is None) == (self.values is None):
            raise ValueError('give either `expression`, such as "count(*)", or `values` with `last`')
        if (self.values is None) != (self.last is None):
            raise ValueError("`values` and `last` go together, as in {values: item, last: 20}")
        if self.values and self.declared():
            raise ValueError("a list of `values` has the type of that feature. To change it, `cast` afterwards")
        return self


class HistoryOptions(Section):
    by: SomeNameSet
    """The key's features. A record that lacks one, or its time, has no history and is in none."""
    time: str
    """The timestamp that says when a record happened."""
    features: Annotated[dict[NewName, HistoryFeature], Field(min_length=1)]
    """The features to add, by name."""


class KeyHistory(LooksBack):
    Options = HistoryOptions
    filters = False
    reads_own_trail = True

    def __init__(self, context: TransformContext) -> None:
        super().__init__(context)
        options = context.parse(HistoryOptions)
        context.require_types(options.by, KEY_TYPES)
        context.require_types([options.time], ("timestamp",))
        context.require_single_values([*options.by, options.time])
        if taken := [name for name in options.features if name in context.features]:
            raise context.error(f'there is a feature "{taken[0]}" already. Give the history another name')
        self.key = {name: context.features[name] for name in sorted(options.by)}
        self.time: str = options.time
        self.outputs = {
            name: (_LastValues if feature.values else _Aggregated)(feature, context.at("features", name))
            for name, feature in options.features.items()
        }
        self.spans = {name: in_microseconds(feature.over) for name, feature in options.features.items()}
        self.span = None if None in self.spans.values() else max(filter(None, self.spans.values()))
        self.looked_up = {name: output.feature for name, output in self.outputs.items()}
        self.features |= self.looked_up
        self.lineage = {
            name: Lineage(effect="computed", inputs=sorted(output.reads)) for name, output in self.outputs.items()
        }
        self.reads = frozenset([*self.key, self.time]).union(*(output.reads for output in self.outputs.values()))
        self.trail_schema = arrow_schema({name: context.features[name] for name in sorted(self.reads)})
        self.quarantines = any(output.formula for output in self.outputs.values())

    def group_keys(self, table: pa.Table) -> np.ndarray:
        return spread_keys(key_hashes(table, self.key), table)

    def to_trail(self, table: pa.Table) -> pa.Table:
        is_event = np.logical_and.reduce([is_valid(whole(table[name])) for name in (*self.key, self.time)])
        return table.select([*self.trail_schema.names, ORDER]).filter(from_numpy(is_event))

    def trail_hashes(self, trail: pa.Table) -> np.ndarray:
        return key_hashes(trail, self.key)

    def apply(self, table: pa.Table, bad: list[BadRecord]) -> pa.Table:
        trails = self.read_trails() if self.read_trails else [self.to_trail(table)]
        columns = self.values_for(table, trails)
        faults = []
        for name, (values, of_feature) in columns.items():
            table = table.append_column(name, values)
            faults += [fault._replace(message=f"{name}: {fault.message}") for fault in of_feature]
        return quarantine_rows(table, None, faults, bad)

    def values_for(self, records: pa.Table, trails: Iterable[pa.Table]) -> dict[str, tuple[pa.Array, list[Fault]]]:
        """Each feature for these keys and times. The trails come in the order of their partitions."""
        keys = keys_of(records, self.key)
        known = KeyNumbers(keys)
        numbers = np.where(is_valid(whole(records[self.time])), known.of(keys), NO_KEY)
        times = microseconds(records[self.time])
        events, event_keys = self._events_of(known, trails)
        timelines = Timelines(event_keys, microseconds(events[self.time]))
        by_span = {span: timelines.ranges(numbers, times, span) for span in set(self.spans.values())}
        return {
            name: output.over(events, timelines.order, *by_span[self.spans[name]])
            for name, output in self.outputs.items()
        }

    def _events_of(self, known: KeyNumbers, trails: Iterable[pa.Table]) -> tuple[pa.Table, np.ndarray]:
        """The records that have one of these keys, with its number. Some others remain, with NO_KEY."""
        columns = sorted({self.time}.union(*(output.reads for output in self.outputs.values())))
        tables = [self.trail_schema.empty_table().select(columns)]
        numbers = [np.zeros(0, np.int64)]
        for trail in trails:
            found = known.of(keys_of(trail, self.key))
            events = trail.select(columns)
            is_wanted = found != NO_KEY
            if np.count_nonzero(is_wanted) < _MIN_WANTED_SHARE * len(trail):
                events = events.filter(from_numpy(is_wanted))
                found = found[is_wanted]
            tables.append(events)
            numbers.append(found)
        return pa.concat_tables(tables).combine_chunks(), np.concatenate(numbers)

    def findings(self) -> list[Finding]:
        formulas = (output.formula for output in self.outputs.values())
        return [finding for formula in formulas if formula for finding in formula.expression.findings()]

    def hidden_outputs(self, hidden_inputs: Set[str]) -> set[str]:
        made_of_hidden = {name for name, output in self.outputs.items() if hidden_inputs & output.reads}
        return super().hidden_outputs(hidden_inputs) | made_of_hidden


class _Aggregated:
    def __init__(self, options: HistoryFeature, context: TransformContext) -> None:
        assert options.expression is not None
        self._aggregate = Aggregate(options.expression, context.features, context)
        declared = {"optional": self._aggregate.can_be_missing or options.default is not None} | options.declared()
        self.formula = Formula(self._aggregate, DerivedFeature(expression=options.expression, **declared), context)
        self.feature = self.formula.feature
        self.reads = self._aggregate.reads

    def over(
        self, events: pa.Table, order: np.ndarray, starts: np.ndarray, stops: np.ndarray
    ) -> tuple[pa.Array, list[Fault]]:
        """`starts` and `stops` are places in `order`, which has rows of `events`."""
        rows = events.select(sorted(self.reads) or events.column_names[:1])
        ordered = rows.take(from_numpy(order)) if self.reads else rows
        values = self._aggregate.over(ordered, starts, stops, self.formula.template)
        if pa.types.is_floating(values.type):  # As from dividing by a count of 0.
            values = pc.if_else(pc.is_finite(values), values, pa.nulls(len(values), values.type))
        return cast_column(values, self.feature)


class _LastValues:
    formula = None

    def __init__(self, options: HistoryFeature, context: TransformContext) -> None:
        assert options.values is not None and options.last is not None
        self._name = options.values
        self._last = options.last
        context.require_types([self._name], (*KEY_TYPES, "float32", "float64"))
        context.require_single_values([self._name])
        source = context.features[self._name]
        settings: dict[str, object] = {"type": source.type, "shape": [None]}
        if source.type == "class_label":  # Any other would be numbered apart from the label itself.
            settings |= {"names": source.names} if source.is_numbered else {"type": "string"}
        self.feature = context.feature(settings)
        self.reads = frozenset([self._name])

    def over(
        self, events: pa.Table, order: np.ndarray, starts: np.ndarray, stops: np.ndarray
    ) -> tuple[pa.Array, list[Fault]]:
        values = whole(events[self._name])
        if values.null_count:  # A list cannot hold a missing value.
            present = np.flatnonzero(to_numpy(values.is_valid())[order])
            order = order[present]
            starts = np.searchsorted(present, starts)
            stops = np.searchsorted(present, stops)
        lengths = np.minimum(stops - starts, self._last)
        rows = order[ranges(stops - lengths, lengths)]
        return list_array(values.take(from_numpy(rows)), offsets_of(lengths)), []
