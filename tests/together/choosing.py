"""The reference for the steps that choose records."""

from dataclasses import dataclass

from tests.together.steps import Column, Step, float32


@dataclass(frozen=True)
class Filter(Step):
    feature: str
    condition: str

    CONDITIONS = {
        "{} > -0.6137": lambda value: value > -0.6137,  # No value is so near that rounding would decide.
        "{} < 5.137": lambda value: value < 5.137,
        "{} <> 'b'": lambda value: value != "b",
        "{} IS NOT NULL": lambda value: True,
    }

    def spec(self):
        return {"filter": self.condition.format(self.feature)}

    def apply(self, records, side, constants):
        holds = self.CONDITIONS[self.condition]
        return [record for record in records if record[self.feature] is not None and holds(record[self.feature])]

    def lets_a_join_bear_on_all(self, columns):
        return columns[self.feature].is_joined


@dataclass(frozen=True)
class Deduplicate(Step):
    by: tuple
    keep: str

    def spec(self):
        return {"deduplicate": {"by": list(self.by), "keep": self.keep}}

    def apply(self, records, side, constants):
        kept = {}
        for record in records if self.keep == "first" else reversed(records):
            kept.setdefault(tuple(record[name] for name in self.by), record["id"])
        return [record for record in records if record["id"] in kept.values()]

    def lets_a_join_bear_on_all(self, columns):
        return any(columns[name].is_joined for name in self.by)


@dataclass(frozen=True)
class Sample(Step):
    seed: int | None

    FRACTION = 0.75

    def spec(self):
        options = {"fraction": self.FRACTION}
        if self.seed is not None:
            options["seed"] = self.seed
        return {"sample": options}

    def apply(self, records, side, constants):
        return [record for record in records if record["__sampled"]]


@dataclass(frozen=True)
class Thin(Sample):
    """A sample of only some records, by a condition of `Filter`. It may add `weight`, which no later step reads."""

    feature: str
    condition: str
    split: str | None
    has_weight: bool

    def spec(self):
        options = super().spec()["sample"] | {"where": self.condition.format(self.feature)}
        if self.split:
            options["splits"] = [self.split]
        if self.has_weight:
            options["weight"] = "weight"
        return {"sample": options}

    def columns(self, columns):
        if not self.has_weight:
            return columns
        return columns | {"weight": Column("float32", constants=columns[self.feature].constants)}

    def weight(self, record, split):
        value = record[self.feature]
        matches = value is not None and Filter.CONDITIONS[self.condition](value)
        return float32(1 / self.FRACTION) if matches and self.split in (None, split) else 1.0

    def apply(self, records, side, constants):
        kept = []
        for record in records:
            weight = self.weight(record, record["__split"])
            if weight == 1 or record["__sampled"]:
                served = {"weight": self.weight(record, "train")} if self.has_weight else {}
                kept.append(record | {"weight": weight, "__served": served})
        return kept

    def lets_a_join_bear_on_all(self, columns):
        return columns[self.feature].is_joined
