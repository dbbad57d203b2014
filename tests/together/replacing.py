"""The reference for the steps that replace each value of a feature.

A missing value stays missing, and a default is treated as a value.
"""

import statistics
from collections import Counter
from dataclasses import dataclass, replace

from tests.together.farmhash import fingerprint
from tests.together.steps import Step, float32


@dataclass(frozen=True)
class Replace(Step):
    feature: str

    def column(self, column):
        return replace(column, type="int64")

    def value(self, value, constants):
        raise NotImplementedError

    def replaced(self, record, constants):
        value = record.get(self.feature)
        return record if value is None else record | {self.feature: self.value(value, constants)}

    def columns(self, columns):
        return columns | {self.feature: self.column(columns[self.feature])}

    def apply(self, records, side, constants):
        return [self.replaced(record, constants) for record in records]

    def defaults(self, defaults, constants):
        return self.replaced(defaults, constants)


@dataclass(frozen=True)
class Cast(Replace):
    type: str

    def spec(self):
        return {"cast": {self.feature: self.type}}

    def column(self, column):
        return replace(column, type=self.type, classes="fitted" if self.type == "class_label" else None)

    def value(self, value, constants):
        return {"float32": float32, "int64": int, "string": str, "class_label": str}[self.type](value)

    def apply(self, records, side, constants):
        if self.type == "int64":  # A fraction is quarantined.
            records = [record for record in records if (record[self.feature] or 0) % 1 == 0]
        return super().apply(records, side, constants)


@dataclass(frozen=True)
class Bucketize(Replace):
    BOUNDARIES = (-1, 0.5, 2)

    def spec(self):
        return {"bucketize": {"features": [self.feature], "boundaries": list(self.BOUNDARIES)}}

    def value(self, value, constants):
        return sum(boundary <= value for boundary in self.BOUNDARIES)


@dataclass(frozen=True)
class Hash(Replace):
    BUCKETS = 11

    def spec(self):
        return {"hash": {"features": [self.feature], "buckets": self.BUCKETS}}

    def value(self, value, constants):
        return fingerprint(str(value).encode()) % self.BUCKETS


@dataclass(frozen=True)
class Fitted(Replace):
    operation: str
    """Its name in `dataset.constants`: `standardize`, or `standardize_2` the second time."""

    @property
    def key(self):
        return self.feature, self.operation

    @property
    def keys(self):
        """Those of all the features that are fitted together."""
        return (self.key,)

    def fit(self, values):
        """Its constants, from the values of train."""
        raise NotImplementedError

    def column(self, column):
        return replace(column, type="float32", constants=(*column.constants, self.key))


class Standardize(Fitted):
    def spec(self):
        return {"standardize": [self.feature]}

    def fit(self, values):
        return {"mean": statistics.mean(values), "std": statistics.pstdev(values)}

    def value(self, value, constants):
        fitted = constants[self.key]
        return float32((value - fitted["mean"]) / (fitted["std"] or 1))


class MinMax(Fitted):
    def spec(self):
        return {"min_max": [self.feature]}

    def fit(self, values):
        return {"min": min(values), "max": max(values)}

    def value(self, value, constants):
        fitted = constants[self.key]
        return float32((value - fitted["min"]) / ((fitted["max"] - fitted["min"]) or 1))


@dataclass(frozen=True)
class Vocabulary(Fitted):
    size: int
    oov_id: int

    def spec(self):
        return {"vocabulary": {"features": [self.feature], "size": self.size, "oov_id": self.oov_id}}

    def column(self, column):
        return replace(super().column(column), type="int64")

    def fit(self, values):
        counts = Counter(values)
        commonest_first = sorted(counts, key=lambda value: (-counts[value], value))
        return {"values": commonest_first[: self.size]}

    def value(self, value, constants):
        values = constants[self.key]["values"]
        return self.oov_id + 1 + values.index(value) if value in values else self.oov_id

    def defaults(self, defaults, constants):
        """0 may be a value's id, so a missing value is loaded as an unknown one."""
        if self.oov_id and defaults.get(self.feature) is None:
            return defaults | {self.feature: self.oov_id}
        return super().defaults(defaults, constants)


class GrowingVocabulary(Fitted):
    def spec(self):
        return {"vocabulary": {"features": [self.feature], "grow": True}}

    def column(self, column):
        return replace(super().column(column), type="int64", grown_by=self.key)

    def fit(self, values):
        return {}

    def value(self, value, constants):
        return value


@dataclass(frozen=True)
class SharedVocabulary(Step):
    """The vocabularies of several features, with the same options, fitted on the values of all."""

    parts: tuple

    @property
    def feature(self):
        return self.parts[0].feature

    @property
    def keys(self):
        return tuple(part.key for part in self.parts)

    def spec(self):
        features = [part.feature for part in self.parts]
        return {"vocabulary": self.parts[0].spec()["vocabulary"] | {"features": features, "shared": True}}

    def fit(self, values):
        return self.parts[0].fit(values)

    def columns(self, columns):
        for part in self.parts:
            columns = part.columns(columns)
        return columns

    def apply(self, records, side, constants):
        for part in self.parts:
            records = part.apply(records, side, constants)
        return records

    def defaults(self, defaults, constants):
        for part in self.parts:
            defaults = part.defaults(defaults, constants)
        return defaults


class ListVocabulary(Vocabulary):
    def column(self, column):
        return replace(super().column(column), type=column.type)

    def value(self, value, constants):
        return tuple(Vocabulary.value(self, element, constants) for element in value)


FITTED = Fitted, SharedVocabulary
