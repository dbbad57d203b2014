"""The reference for the steps that add, move or remove a feature."""

from collections import defaultdict
from dataclasses import dataclass, replace

from tests.together.steps import Column, Step, float32, without


@dataclass(frozen=True)
class Drop(Step):
    feature: str

    def spec(self):
        return {"drop": self.feature}

    def columns(self, columns):
        return without(columns, self.feature)

    def apply(self, records, side, constants):
        return [without(record, self.feature) for record in records]


@dataclass(frozen=True)
class Rename(Step):
    feature: str
    output: str

    def spec(self):
        return {"rename": {self.feature: self.output}}

    def renamed(self, mapping):
        return {self.output if name == self.feature else name: value for name, value in mapping.items()}

    def columns(self, columns):
        return self.renamed(columns)

    def apply(self, records, side, constants):
        return [self.renamed(record) for record in records]

    def defaults(self, defaults, constants):
        return self.renamed(defaults)


@dataclass(frozen=True)
class Copy(Step):
    feature: str
    output: str

    def spec(self):
        return {"derive": {self.output: self.feature}}

    def columns(self, columns):
        column = columns[self.feature]
        return columns | {self.output: column}

    def apply(self, records, side, constants):
        return [record | {self.output: record[self.feature]} for record in records]

    def defaults(self, defaults, constants):
        return defaults | {self.output: defaults.get(self.feature)}


@dataclass(frozen=True)
class Derive(Step):
    """`output` may be `feature` itself, which is then replaced."""

    feature: str
    expression: str
    output: str

    # Each expression's input type, output type, value, and value for NULL.
    EXPRESSIONS = {
        "{} * 2 + 1": ("int64", "int64", lambda value: value * 2 + 1, None),
        "{} / 4": ("int64", "float32", lambda value: value / 4, None),
        "{} * 0.5 - 1": ("float32", "float32", lambda value: float32(value * 0.5 - 1), None),
        "coalesce({}, 0) > 0.137": ("float32", "bool", lambda value: value > 0.137, False),
        "upper({})": ("string", "string", str.upper, None),
        "length({})": ("string", "int64", len, None),
        "{} = 'a'": ("class_label", "bool", lambda value: value == "a", None),
        "CASE WHEN {} THEN 3 ELSE 1 END": ("bool", "int64", lambda value: 3 if value else 1, 1),
        "hour({})": ("timestamp", "int64", lambda value: value.hour, None),
    }

    def spec(self):
        return {"derive": {self.output: self.expression.format(self.feature)}}

    def columns(self, columns):
        _, output_type, _, for_null = self.EXPRESSIONS[self.expression]
        source = columns[self.feature]
        output = Column(
            output_type,
            optional=source.optional and for_null is None,
            constants=source.constants,
            is_joined=source.is_joined,
        )
        return columns | {self.output: output}

    def value(self, value):
        _, _, function, for_null = self.EXPRESSIONS[self.expression]
        return for_null if value is None else function(value)

    def apply(self, records, side, constants):
        return [record | {self.output: self.value(record[self.feature])} for record in records]

    def defaults(self, defaults, constants):
        return without(defaults, self.output)


@dataclass(frozen=True)
class Blank(Step):
    """Makes some values of a timestamp missing."""

    feature: str

    def spec(self):
        expression = f"CASE WHEN hour({self.feature}) <> 6 THEN {self.feature} END"
        return {"derive": {self.feature: {"expression": expression, "optional": True}}}

    def columns(self, columns):
        return columns | {self.feature: replace(columns[self.feature], optional=True)}

    def apply(self, records, side, constants):
        return [record | {self.feature: self.value(record[self.feature])} for record in records]

    def value(self, time):
        return time if time and time.hour != 6 else None


@dataclass(frozen=True)
class FillMissing(Step):
    feature: str
    value: object

    def spec(self):
        return {"fill_missing": {self.feature: self.value}}

    def columns(self, columns):
        return columns | {self.feature: replace(columns[self.feature], optional=False)}

    def apply(self, records, side, constants):
        return [record | {self.feature: self.value} if record[self.feature] is None else record for record in records]

    def defaults(self, defaults, constants):
        return without(defaults, self.feature)


@dataclass(frozen=True)
class JoinLabels(Step):
    """Labels by `id`, which arrive on the record's day or the next."""

    def spec(self):
        features = {
            "clicked": {"type": "bool", "optional": True, "default": False},
            "reward": {"type": "float32", "optional": True},
        }
        return {"join": {"source": "labels/{partition}/", "by": ["id"], "window": [0, 1], "features": features}}

    def columns(self, columns):
        return columns | {
            "clicked": Column("bool", optional=True, is_joined=True),
            "reward": Column("float32", optional=True, is_joined=True),
        }

    def apply(self, records, side, constants):
        unmatched = {"clicked": None, "reward": None}
        return [record | side.get(record["id"], unmatched) for record in records]

    def defaults(self, defaults, constants):
        return defaults | {"clicked": False}


@dataclass(frozen=True)
class JoinUsers(Step):
    """One table for all days, by `user`. If its features are required, a record without a match is quarantined."""

    changes: str | None
    optional: bool

    def spec(self):
        features = {
            "plan": {"type": "string", "optional": self.optional},
            "score": {"type": "float32", "optional": self.optional},
        }
        options = {"source": "users/", "by": ["user"], "features": features}
        if self.changes:
            options["changes"] = self.changes
        return {"join": options}

    def columns(self, columns):
        return columns | {
            "plan": Column("string", optional=self.optional, is_joined=True),
            "score": Column("float32", optional=self.optional, is_joined=True),
        }

    def apply(self, records, side, constants):
        unmatched = {"plan": None, "score": None}
        kept = [record for record in records if self.optional or record["user"] in side]
        return [record | side.get(record["user"], unmatched) for record in kept]


def all_constants(columns):
    """What a function that is given every feature may have made use of."""
    return tuple(constants for column in columns.values() for constants in column.constants)


@dataclass(frozen=True)
class Python(Step):
    """Adds 7 to a number."""

    feature: str
    output: str
    names_its_input: bool

    def spec(self):
        features = {self.output: {"type": "float32", "optional": True}}
        reads = {"reads": self.feature} if self.names_its_input else {}
        return {"python": {"function": f"functions:make_{self.output}", "features": features, **reads}}

    def code(self):
        return f"""
def make_{self.output}(table):
    values = [None if value is None else value + 7 for value in table["{self.feature}"].to_pylist()]
    return table.append_column("{self.output}", pa.array(values, pa.float32()))
"""

    def columns(self, columns):
        source = columns[self.feature]
        constants = source.constants if self.names_its_input else all_constants(columns)
        output = replace(source, type="float32", optional=True, constants=constants)
        return columns | {self.output: output}

    def value(self, value):
        return None if value is None else float32(value + 7)

    def apply(self, records, side, constants):
        return [record | {self.output: self.value(record[self.feature])} for record in records]

    def lets_a_join_bear_on_all(self, columns):
        given = [columns[self.feature]] if self.names_its_input else columns.values()
        return any(column.is_joined for column in given)


@dataclass(frozen=True)
class PythonByGroup(Step):
    """Gives each record its group's size times 10, plus its place in the group."""

    by: str
    output: str

    def spec(self):
        function = f"functions:make_{self.output}"
        return {"python": {"function": function, "group_by": [self.by], "features": {self.output: "int64"}}}

    def code(self):
        return f"""
def make_{self.output}(table):
    return table.append_column("{self.output}", pa.array([10 * len(table) + place for place in range(len(table))]))
"""

    def columns(self, columns):
        return columns | {
            self.output: Column("int64", constants=all_constants(columns), is_joined=columns[self.by].is_joined)
        }

    def apply(self, records, side, constants):
        groups = defaultdict(list)
        for record in records:
            groups[record["__split"], record[self.by]].append(record["id"])
        values = {id_: 10 * len(ids) + place for ids in groups.values() for place, id_ in enumerate(ids)}
        return [record | {self.output: values[record["id"]]} for record in records]

    def lets_a_join_bear_on_all(self, columns):
        return any(column.is_joined for column in columns.values())
