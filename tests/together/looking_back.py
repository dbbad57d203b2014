"""The reference for the steps that look back, written from docs/reference/histories.md in plain Python."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from tests.together.choosing import Deduplicate
from tests.together.steps import Column, Step, float32

SPANS = {"6h": timedelta(hours=6), "1d": timedelta(days=1), "2d": timedelta(days=2), None: timedelta(days=9999)}


class LooksBack(Step):
    """It sees the records of the earlier days, as the steps before it leave them."""

    def trail(self, records):
        """All of these records that can bear on later days."""
        raise NotImplementedError

    def look_back(self, records, earlier):
        """`earlier` is in the order of the days, and then of the source."""
        raise NotImplementedError


@dataclass(frozen=True)
class DeduplicateAcross(LooksBack, Deduplicate):
    def trail(self, records):
        return {values_in(record, self.by) for record in records}

    def spec(self):
        return {"deduplicate": Deduplicate.spec(self)["deduplicate"] | {"across": "partitions"}}

    def look_back(self, records, earlier):
        known = {values_in(record, self.by) for record in earlier}
        return self.apply([record for record in records if values_in(record, self.by) not in known], {}, {})


def values_in(record, names):
    return tuple(record[name] for name in names)


def present(values):
    return [value for value in values if value is not None]


def share_above(values):
    chosen = [value for value in present(values) if value > 0.137]
    return sum(chosen) / len(values) if chosen else None


@dataclass(frozen=True)
class Aggregate:
    feature: str
    expression: str
    over: str | None

    # Each expression's input types, output type (None for that of the input), and value for a list with None in it.
    NUMBERS = ("int64", "float32")
    EXPRESSIONS = {
        "count(*)": (("timestamp",), "int64", len),
        "count({})": (("string", "float32", "bool"), "int64", lambda values: len(present(values))),
        "count(DISTINCT {})": (("string", "int64", "class_label"), "int64", lambda values: len(set(present(values)))),
        "sum({})": (NUMBERS, None, lambda values: sum(present(values)) if present(values) else None),
        "max({})": ((*NUMBERS, "string"), None, lambda values: max(present(values), default=None)),
        "sum({0}) FILTER (WHERE {0} > 0.137) / count(*)": (NUMBERS, "float32", share_above),
    }

    @property
    def reads_its_feature(self):
        return "{" in self.expression

    def spec(self):
        return {"expression": self.expression.format(self.feature)}

    def column(self, source):
        _, type_, function = self.EXPRESSIONS[self.expression]
        constants = source.constants if self.reads_its_feature else ()
        return Column(type_ or source.type, optional=function([]) is None, constants=constants)

    def value(self, values):
        value = self.EXPRESSIONS[self.expression][2](values)
        return float32(value) if isinstance(value, float) else value


@dataclass(frozen=True)
class LastValues:
    feature: str
    last: int
    over: str | None

    reads_its_feature = True

    def spec(self):
        return {"values": self.feature, "last": self.last}

    def column(self, source):
        return Column("sequence", constants=source.constants)

    def value(self, values):
        return tuple(present(values)[-self.last :])


@dataclass(frozen=True)
class KeyHistory(LooksBack):
    by: tuple
    time: str
    parts: tuple
    """Each is an `Aggregate` or a `LastValues`."""
    output: str
    """The name of the first part. Those of the others begin with it."""

    @property
    def outputs(self):
        return {self.output + "x" * place: part for place, part in enumerate(self.parts)}

    def spec(self):
        features = {
            name: part.spec() | ({"over": part.over} if part.over else {}) for name, part in self.outputs.items()
        }
        return {"history": {"by": list(self.by), "time": self.time, "features": features}}

    def columns(self, columns):
        added = {}
        for name, part in self.outputs.items():
            is_joined = any(columns[read].is_joined for read in (*self.by, self.time, part.feature))
            added[name] = replace(part.column(columns[part.feature]), is_joined=is_joined)
        return columns | added

    def trail(self, records):
        needed = (*self.by, self.time)
        reads = (*needed, *(part.feature for part in self.parts if part.reads_its_feature))
        return Counter(values_in(record, reads) for record in records if None not in values_in(record, needed))

    def events(self, known, key, time, over):
        """The oldest first."""
        if time is None or None in key:
            return []
        of_key = [record for record in known if values_in(record, self.by) == key and record[self.time] is not None]
        within = [record for record in of_key if time - SPANS[over] <= record[self.time] < time]
        return sorted(within, key=lambda record: record[self.time])

    def values(self, known, key, time):
        return {
            name: part.value([event[part.feature] for event in self.events(known, key, time, part.over)])
            for name, part in self.outputs.items()
        }

    def keys_within_reach(self, known, time):
        keys = {values_in(record, self.by) for record in known}
        return {key for key in keys if any(self.events(known, key, time, part.over) for part in self.parts)}

    def look_back(self, records, earlier):
        known = [*earlier, *records]
        return [record | self.values(known, values_in(record, self.by), record[self.time]) for record in records]


class Rate(NamedTuple):
    """A row of the side of an as-of join. No two have the same time and either the same number or the same word."""

    number: int
    word: str
    valid_from: datetime
    rate: float


@dataclass(frozen=True)
class JoinAsOf(Step):
    feature: str
    column: str
    """The side's column for that feature."""
    time: str
    max_age: str | None
    optional: bool

    output = "rate"
    outputs = ("rate",)

    def spec(self):
        options = {
            "source": "rates/",
            "by": {self.feature: self.column},
            "as_of": {self.time: "valid_from"},
            "features": {"rate": {"type": "float32", "optional": self.optional}},
        }
        return {"join": options | ({"max_age": self.max_age} if self.max_age else {})}

    def columns(self, columns):
        return columns | {"rate": Column("float32", optional=self.optional, is_joined=columns[self.feature].is_joined)}

    def rate(self, record, rates):
        time = record[self.time]
        of_key = [row for row in rates if time and getattr(row, self.column) == record[self.feature]]
        holding = [row for row in of_key if time - SPANS[self.max_age] <= row.valid_from <= time]
        return max(holding, key=lambda row: row.valid_from).rate if holding else None

    def join(self, records, rates):
        joined = [record | {"rate": self.rate(record, rates)} for record in records]
        return [record for record in joined if self.optional or record["rate"] is not None]

    def lets_a_join_bear_on_all(self, columns):
        return not self.optional and columns[self.feature].is_joined
