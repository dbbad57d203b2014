"""What a spec makes of its inputs, in plain Python. Nothing here, or in what it imports, comes from tfr_ops."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from tests.together.adding import JoinLabels, JoinUsers
from tests.together.looking_back import JoinAsOf, LooksBack
from tests.together.replacing import FITTED
from tests.together.steps import Column, NothingToFitOn

NAMED_CLASSES = ["c", "a", "b"]


class Row(NamedTuple):
    """A record of the source. No step changes `id`, by which records are compared, or `user`, by which some split."""

    id: int
    user: int
    amount: int | None  # It is required, so a row without it is quarantined.
    price: float | None
    city: str
    tag: str | None
    seen: datetime
    label: str
    stops: tuple  # Two integers. Only a shared vocabulary reads it, and a SequenceExample has it as its feature list.


@dataclass(frozen=True)
class Inputs:
    """All that one day is built from."""

    rows: tuple
    side: dict
    """The joined features, by key."""
    is_open: bool
    rates: tuple = ()
    """The side of an as-of join."""
    past: tuple = ()
    """The inputs of the days that were published before it, in their order, if a step looks back."""


@dataclass(frozen=True)
class Recipe:
    """A spec."""

    format: str
    classes: str
    price_default: float | None
    steps: tuple
    splits: dict | None
    shards: dict

    def features(self):
        price = {"type": "float32", "optional": True}
        if self.price_default is not None:
            price["default"] = self.price_default
        label = {"named": {"names": NAMED_CLASSES}, "fitted": {}, "grown": {"grow": True}}[self.classes]
        return {
            "id": "int64",
            "user": "int64",
            "amount": "int64",
            "price": price,
            "city": "string",
            "tag": {"type": "string", "optional": True},
            "seen": "timestamp",
            "label": {"type": "class_label", **label},
            "stops": {"type": "int64", "shape": [2]},
        }

    def columns(self):
        """The columns after the last step."""
        columns = {
            "id": Column("int64"),
            "user": Column("int64"),
            "amount": Column("int64"),
            "price": Column("float32", optional=True),
            "city": Column("string"),
            "tag": Column("string", optional=True),
            "seen": Column("timestamp"),
            "label": Column("class_label", classes=self.classes),
            "stops": Column("list"),
        }
        for step in self.steps:
            columns = step.columns(columns)
        return columns

    def defaults(self, constants):
        defaults = {"price": self.price_default}
        for step in self.steps:
            defaults = step.defaults(defaults, constants)
        return defaults

    def step(self, *kinds):
        """The first step of one of those kinds, if there is one."""
        return next((step for step in self.steps if isinstance(step, kinds)), None)

    @property
    def join(self):
        return self.step(JoinLabels, JoinUsers)

    @property
    def looks_back(self):
        return self.step(LooksBack) is not None

    def held_out(self, days):
        """Under `splits.newest`, the split of each of the inputs that is held out, by its place."""
        counts = (self.splits or {}).get("newest", {})
        splits = [split for split in ("test", "eval") for _ in range(counts.get(split, 0))]
        held_out = {}
        for place, inputs in reversed(list(enumerate(days))):
            if splits:
                held_out[place] = splits[0] if inputs.is_open else splits.pop(0)
        return held_out

    def can_read(self, row):
        has_known_class = self.classes != "named" or row.label in NAMED_CLASSES
        return row.amount is not None and has_known_class


@dataclass(frozen=True)
class Reference:
    """Constants are a dict by (feature, operation). A label's classes are under the operation "classes"."""

    recipe: Recipe
    draws: dict
    """What the hashes decide of each row: its `__split`, and whether it is `__sampled`."""

    def records_before(self, place, inputs, constants):
        """A day's records as they reach the step at that place."""
        records = [row._asdict() | self.draws[row] for row in inputs.rows if self.recipe.can_read(row)]
        for number, step in enumerate(self.recipe.steps[:place]):
            if isinstance(step, LooksBack):
                records = step.look_back(records, self.all_records(number, inputs.past, constants))
            elif isinstance(step, JoinAsOf):
                records = step.join(records, inputs.rates)
            else:
                records = step.apply(records, inputs.side, constants)
        return records

    def trails(self, inputs, constants):
        """What later days can see of this one."""
        trails = []
        for place, step in enumerate(self.recipe.steps):
            if isinstance(step, LooksBack):
                trails.append(step.trail(self.records_before(place, inputs, constants)))
        return trails

    def records(self, inputs, constants):
        """A day's published records, by id. A class is its name, and a growing id its value."""
        records = self.records_before(len(self.recipe.steps), inputs, constants)
        for name in self.fitted_labels():
            known = [None, *constants[name, "classes"]]
            records = [record for record in records if record[name] in known]
        return {record["id"]: record for record in records}

    def fitted_labels(self):
        return [name for name, column in self.recipe.columns().items() if column.classes == "fitted"]

    def fit(self, days):
        """The constants that these days' inputs give. The oldest comes first."""
        constants = {}
        columns = replace(self.recipe, steps=()).columns()
        join_bears_on_all = False
        for place, step in enumerate(self.recipe.steps):
            if isinstance(step, FITTED):
                features = [feature for feature, _ in step.keys]
                needs_join = join_bears_on_all or any(columns[name].is_joined for name in features)
                choices = (self.train_records(place, some, constants) for some in self.to_fit_on(days, needs_join))
                records = next(filter(None, choices), [])
                constants |= dict.fromkeys(step.keys, step.fit(values_of(features, records)))
            join_bears_on_all |= step.lets_a_join_bear_on_all(columns)
            columns = step.columns(columns)
        for name in self.fitted_labels():
            records = self.all_records(len(self.recipe.steps), days, constants)
            constants[name, "classes"] = sorted(set(values_of([name], records)))
        return constants

    def to_fit_on(self, days, needs_join):
        """Lists of days. The first that has records in train serves."""
        held_out = self.recipe.held_out(days)
        trained_on = [inputs for place, inputs in enumerate(days) if place not in held_out]
        closed = [inputs for inputs in trained_on if not (needs_join and inputs.is_open)]
        return [closed, trained_on, *([inputs] for inputs in days)]

    def all_records(self, place, days, constants):
        return [record for inputs in days for record in self.records_before(place, inputs, constants)]

    def train_records(self, place, days, constants):
        return [record for record in self.all_records(place, days, constants) if record["__split"] == "train"]


def values_of(features, records):
    """With the elements of a list."""
    found = [record[feature] for feature in features for record in records if record[feature] is not None]
    values = [element for value in found for element in (value if isinstance(value, tuple) else [value])]
    if not values:
        raise NothingToFitOn(features)
    return values
