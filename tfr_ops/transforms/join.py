"""`join: {source: "clicks/{partition}/", by: [id], features: {...}}` adds features from another table."""

from copy import copy
from typing import Annotated, Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field, model_validator

from tfr_ops.features.cast import Fault
from tfr_ops.findings import HIDDEN, Finding, quoted
from tfr_ops.records.arrays import from_numpy, is_valid, to_numpy, whole
from tfr_ops.records.codec import arrow_schema, encode
from tfr_ops.spec import Feature, Features, Source
from tfr_ops.spec.base import Section
from tfr_ops.transforms.base import Grouped
from tfr_ops.transforms.batches import BadRecord, key_hashes, quarantine_rows, spread_keys, without_spread
from tfr_ops.transforms.context import TransformContext
from tfr_ops.transforms.joined_rows import KEY_HASH, MATCHED, compare
from tfr_ops.transforms.lineage import Lineage
from tfr_ops.transforms.options import ShortForm, SomeNames, Span, in_microseconds
from tfr_ops.transforms.timelines import KEY_TYPES, NO_KEY, KeyNumbers, Timelines, keys_of, microseconds

_MAX_QUOTED_KEYS = 5

_Offset = Annotated[int, Field(ge=-366, le=366)]


class SideTime(ShortForm):
    main = "column"
    column: str
    """The side's column that says from when a row holds."""
    format: str | None = None
    """How the side writes it, as for a timestamp under `features`."""


class JoinOptions(Section):
    source: Source
    """The side: any table source."""
    by: SomeNames | Annotated[dict[str, str], Field(min_length=1)]
    """The key's features, which the side has as columns. Or for each of them, its column in the side."""
    features: Annotated[Features, Field(min_length=1)]
    """The features to add. A record without a match is quarantined, unless all of them are optional."""
    window: tuple[_Offset, _Offset] = (0, 0)
    """The first and the last of the side's partitions to read, counted from the record's own."""
    changes: Literal["apply", "keep"] | None = None
    """Whether published partitions are rewritten when a side without partitions changes, or keep their values."""
    as_of: Annotated[dict[str, SideTime], Field(min_length=1, max_length=1)] | None = None
    """A timestamp, with the side's column that says from when a row holds. A record gets the latest at or before it."""
    max_age: Span | None = None
    """With `as_of`, a row that is older than this matches no more."""

    @model_validator(mode="after")
    def _consistent_as_of(self) -> Self:
        if self.max_age and not self.as_of:
            raise ValueError("`max_age` needs `as_of`, such as {ts: valid_from}")
        if self.as_of and self.changes == "keep":
            raise ValueError("`changes: keep` is for a table of how things stand today. With `as_of`, leave it out")
        if self.as_of and self.source.partitioned and "window" not in self.model_fields_set:
            raise ValueError(
                "the latest row may lie in any earlier partition of the side. Name its whole folder without "
                "{partition}, or say how far back to read, such as `window: [-30, 0]`"
            )
        return self

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.window[0] > self.window[1]:
            raise ValueError("write `window` as [first, last], such as [0, 2] for this partition and the next two")
        if self.window != (0, 0) and not self.source.partitioned:
            raise ValueError("`window` counts partitions, so the side's source needs {partition} in it")
        if self.changes == "keep" and self.source.partitioned:
            raise ValueError("`changes: keep` is for a side without {partition}. One with it has each day's own values")
        if images := [name for name, feature in self.features.items() if feature.type == "image"]:
            raise ValueError(f'"{images[0]}" is an image. Make the images the main source, and join the rest to them')
        return self


class JoinCounts(BaseModel):
    """How many records a join has looked up, and with what result."""

    looked_up: int = 0
    unmatched: int = 0
    changed: int = 0
    """The records for which the side now has other values than the published build."""
    lost: int = 0
    """The changed records whose earlier values cannot be had."""

    def __add__(self, other: "JoinCounts") -> "JoinCounts":
        return JoinCounts(**{name: count + getattr(other, name) for name, count in self})


class Join(Grouped):
    Options = JoinOptions
    free_options = frozenset({"changes"})
    filters = False
    mixes_values = False

    def __init__(self, context: TransformContext) -> None:
        super().__init__(context)
        self.options = context.parse(JoinOptions)
        columns = self.options.by if isinstance(self.options.by, dict) else {name: name for name in self.options.by}
        context.require_types(columns, KEY_TYPES)
        if taken := [name for name in self.options.features if name in context.features]:
            raise context.error(
                f'there is a feature "{taken[0]}" already. Give the side\'s another name, with `column`'
            )
        self.key = {name: _side_key(context.features[name], column) for name, column in columns.items()}
        self._row_key = self.key | self._side_time()
        """What no two rows of the side may share."""
        self.span = in_microseconds(self.options.max_age)
        self.side_features = self._row_key | self.options.features
        self.looked_up = self.options.features
        self.features |= self.options.features
        self.reads = frozenset(self._row_key)
        self.lineage = dict.fromkeys(self.options.features, Lineage(effect="joined", inputs=tuple(self._row_key)))
        self.quarantines = not all(feature.optional for feature in self.options.features.values())
        self._use_side(arrow_schema(self.side_features).empty_table(), None)

    @property
    def corrects(self) -> bool:
        """Whether the side is a table of corrections: one for all partitions, which need not cover every record."""
        is_one_table = not (self.options.source.partitioned or self.time)
        return self.options.changes == "apply" and is_one_table and not self.quarantines

    def _side_time(self) -> Features:
        if not self.options.as_of:
            return {}
        [(self.time, side)] = self.options.as_of.items()
        self.context.require_types([self.time], ("timestamp",))
        self.context.require_single_values([*self.key, self.time])
        if self.time in self.key:
            raise self.context.error(f'"{self.time}" is under both `by` and `as_of`. Leave it out of `by`')
        return {self.time: self.context.feature({"type": "timestamp"} | side.model_dump(exclude_none=True))}

    def canonical_options(self) -> Any:
        """The side's paths stay as written, since a project may move. Its store's settings change no value."""
        options = super().canonical_options()
        written = Source.expand(self.context.options["source"])
        options["source"] |= {key: written[key] for key in ("uri", "images") if written.get(key)}
        options["source"].pop("storage_options", None)
        if "options" in options["source"]:
            options["source"]["options"] = self.options.source.without_access().options
        return options

    def group_keys(self, table: pa.Table) -> np.ndarray:
        return spread_keys(key_hashes(table, self.key), table)

    def side_keys(self, table: pa.Table) -> np.ndarray:
        return without_spread(key_hashes(table, self.key))

    def with_side(self, side: pa.Table, earlier: pa.Table | None) -> Self:
        """A copy that looks among these records of the side, and keeps its own counts. A missing key matches nothing.

        `earlier` is what the published build joined these keys with, if the side has changed since.
        """
        join = copy(self)
        join._use_side(side, earlier)
        return join

    def _use_side(self, side: pa.Table, earlier: pa.Table | None) -> None:
        self._earlier = earlier
        self.rows: list[pa.Table] = []
        """What each record was joined with."""
        has_whole_key = np.logical_and.reduce([is_valid(whole(side[name])) for name in self.key])
        self._side = side.filter(from_numpy(has_whole_key))
        self._side_keys = encode(self._side, self._row_key)
        self.counts = JoinCounts()

    def apply(self, table: pa.Table, bad: list[BadRecord]) -> pa.Table:
        joined = self._joined_rows(table)
        for name in self.options.features:
            table = table.append_column(name, joined[name])
        required = [name for name, feature in self.options.features.items() if not feature.optional]
        rows = np.flatnonzero(np.logical_or.reduce([to_numpy(joined[name].is_null()) for name in required]))
        fix = "If that may happen, declare the joined features `optional: true`."
        keys = self.described(table.take(from_numpy(rows)), self.key)
        when = " that holds at the record's time" if self.time else ""
        faults = [
            Fault(row, "no match", f"the side has no {key}{when}. {fix}")
            for row, key in zip(rows.tolist(), keys, strict=True)
        ]
        return quarantine_rows(table, required[0] if required else None, faults, bad)

    def _joined_rows(self, table: pa.Table) -> pa.Table:
        places = self._latest_rows(table) if self.time else pc.index_in(encode(table, self.key), self._side_keys)
        columns = {name: self._side[name].take(places) for name in self.options.features}
        rows = pa.table({KEY_HASH: from_numpy(key_hashes(table, self.key)), MATCHED: places.is_valid(), **columns})
        if self._earlier is not None:
            comparison = compare(rows, self._earlier, self.options.features)
            self.counts.changed += int(comparison.changed.sum())
            self.counts.lost += int(comparison.lost.sum())
            rows = comparison.rows if self.options.changes == "keep" else rows
        self.counts.looked_up += len(rows)
        self.counts.unmatched += int(np.count_nonzero(~to_numpy(rows[MATCHED])))
        self.rows.append(rows)
        return rows

    def _latest_rows(self, table: pa.Table) -> pa.Array:
        """For each record, the side's last row of its key at or before its time."""
        side_keys = keys_of(self._side, self.key)
        known = KeyNumbers(side_keys)
        timelines = Timelines(known.of(side_keys), microseconds(self._side[self.time]))
        has_time = is_valid(whole(table[self.time]))
        keys = np.where(has_time, known.of(keys_of(table, self.key)), NO_KEY)
        # Unlike in a history, the record's own microsecond counts.
        starts, stops = timelines.ranges(keys, microseconds(table[self.time]) + 1, self.span and self.span + 1)
        return from_numpy(timelines.order).take(from_numpy(stops - 1, valid=stops > starts))

    def review(self, before: pa.Table, after: pa.Table) -> list[Finding]:
        firsts = to_numpy(pc.index_in(self._side_keys, self._side_keys))
        repeated = np.flatnonzero(firsts != np.arange(len(firsts)))
        if not len(repeated):
            return []
        examples = self._side.take(from_numpy(repeated[:_MAX_QUOTED_KEYS]))
        keys = tuple(dict.fromkeys(self.described(examples, self._row_key)))
        message = (
            f"The side of {self.context.label} has {keys[0]} more than once, so there is no telling "
            f"which to join. Keep one record for each key{' and time' if self.time else ''}, or add a feature to `by`."
        )
        return [Finding(check="join", severity="error", message=message, values=keys, acceptable=False)]

    def described(self, table: pa.Table, key: Features) -> list[str]:
        rows = table.select(list(key)).to_pylist()
        return [" and ".join(f"{name} {self._shown(name, value)}" for name, value in row.items()) for row in rows]

    def _shown(self, name: str, value: object) -> str:
        if value is None:
            return "missing"
        return HIDDEN if name in self.context.hidden else quoted(value)


def _side_key(feature: Feature, column: str) -> Feature:
    """How the side's column for this feature of the key is read."""
    has_classes = bool(feature.names)
    return feature.changed(
        optional=True,
        default=None,
        column=column,
        grow=has_classes,  # A class that only the side has is no bad record.
        format=None if has_classes else feature.format,
    )
