"""Compares one version of the real dataset with the reference, through each way of reading it."""

import math
from datetime import datetime, timedelta
from itertools import product

import pytest

import tfr_ops
from tests.support.tokens import packed_pieces
from tests.together.adding import JoinLabels, PythonByGroup
from tests.together.looking_back import JoinAsOf, KeyHistory, values_in
from tests.together.project import START, TICK
from tests.together.reference import NAMED_CLASSES
from tests.together.replacing import SharedVocabulary
from tests.together.shards import read_examples
from tests.together.texts import Pack

EPOCH = datetime(1970, 1, 1)
TOLERANCE = 1e-4
"""A float32 is rounded at each step, and a later scaling magnifies that."""


class Padded(list):
    """A sequence, as a batch has it: zeros may follow."""


def assert_same(actual, expected, what):
    """Two lists of records, in any order."""
    actual = sorted(actual, key=lambda record: record["id"])
    expected = sorted(expected, key=lambda record: record["id"])
    assert [record["id"] for record in actual] == [record["id"] for record in expected], f"{what} has other records"
    for found, wanted in zip(actual, expected, strict=True):
        assert is_same(found, wanted), f"{what} has {found}\nand should have {wanted}"


def is_same(found, wanted):
    return found.keys() == wanted.keys() and all(is_same_value(found[name], wanted[name]) for name in wanted)


def is_same_value(found, wanted):
    if isinstance(wanted, Padded):
        return found[: len(wanted)] == wanted and not any(found[len(wanted) :])
    if isinstance(found, float) and isinstance(wanted, float):
        return math.isclose(found, wanted, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    return type(found) is type(wanted) and found == wanted


def plain(array):
    """An array, a tensor or a scalar of any library, as Python's values."""
    array = array.numpy() if hasattr(array, "numpy") else array
    return array.tolist() if hasattr(array, "tolist") else array


def records_of(batches):
    records = []
    for batch in batches:
        columns = [plain(column) for column in batch.values()]
        records += [dict(zip(batch, values, strict=True)) for values in zip(*columns, strict=True)]
    return records


def with_lists(record):
    return {name: list(value) if isinstance(value, tuple) else value for name, value in record.items()}


def with_scalars(example, lists):
    scalars = {name: values for name, values in example.items() if name not in lists}
    return example | {name: value for name, [value] in scalars.items()}


class Check:
    def __init__(self, history, version):
        self.project = history.project
        self.recipe = history.project.recipe
        self.reference = history.reference
        self.version = version
        self.dataset = history.project.open(version.number)
        self.columns = self.recipe.columns()
        self.lists = [name for name, column in self.columns.items() if column.type in ("list", "sequence")]
        self.defaults = self.recipe.defaults(version.constants)
        self.by_day = {
            day: history.reference.records(inputs, version.constants) for day, inputs in version.days.items()
        }
        self.closed_days = sorted(day for day, inputs in version.days.items() if not inputs.is_open)
        self.splits = self.records_by_split(self.closed_days)

    def records_by_split(self, days):
        published = sorted(self.version.days)
        held_out = self.recipe.held_out([self.version.days[day] for day in published])
        splits = {}
        for day in days:
            moves = {"train": held_out.get(published.index(day), "train")}
            for record in self.by_day[day].values():
                splits.setdefault(moves.get(record["__split"], record["__split"]), []).append(record)
        return splits

    # A record of the reference, as each reader gives it.

    def numbers(self, name):
        """The number of each class, or of each value of a vocabulary that grows."""
        column = self.columns[name]
        if column.grown_by:
            feature, operation = column.grown_by
            values = self.dataset.constants[feature][operation]["values"]
            return {value: 1 + place for place, value in enumerate(values)}
        return {value: place for place, value in enumerate(self.dataset.class_names(name))}

    def stored_value(self, name, value):
        column = self.columns[name]
        if column.grown_by or column.classes:
            numbers = self.numbers(name)
            assert value in numbers, f"{value!r} has no id in {name}"
            return numbers[value]
        if column.type == "timestamp":
            return (value - EPOCH) // timedelta(microseconds=1)
        if name in self.lists:
            return list(value)
        return value.encode() if column.type == "string" else value

    def value_for_missing(self, name):
        column = self.columns[name]
        default = self.defaults.get(name)
        if default is None:
            return {"class_label": -1, "string": b"", "float32": 0.0, "bool": False}.get(column.type, 0)
        if column.grown_by:
            return self.numbers(name).get(default, 0)
        return self.stored_value(name, default)

    def as_stored(self, record):
        present = {name: self.stored_value(name, record[name]) for name in self.columns if record[name] is not None}
        stored = {name: int(value) if isinstance(value, bool) else value for name, value in present.items()}
        if "feature_lists" in self.recipe.shards:
            stored["stops"] = [[stop] for stop in stored["stops"]]
        return stored

    def as_loaded(self, record, masks=True):
        loaded = {}
        for name, column in self.columns.items():
            is_present = record[name] is not None
            loaded[name] = self.stored_value(name, record[name]) if is_present else self.value_for_missing(name)
            if masks and column.optional:
                loaded[f"{name}_mask"] = is_present
            if column.type == "sequence":
                loaded[name] = Padded(loaded[name])
                if masks:
                    loaded[f"{name}_mask"] = Padded([True] * len(record[name]))
        return loaded

    def as_arrow(self, record):
        grown = [name for name, column in self.columns.items() if column.grown_by and record[name] is not None]
        as_stored = {name: self.stored_value(name, record[name]) for name in [*grown, *self.lists]}
        return {name: record[name] for name in self.columns} | as_stored

    def requests(self):
        """Each published record with the raw request that it came from. Joined features and histories are inputs."""
        join = self.recipe.join
        key = "id" if isinstance(join, JoinLabels) else "user"
        pairs = []
        for day, inputs in self.version.days.items():
            looked_up = self.looked_up(inputs)
            for row in inputs.rows:
                if row.id in self.by_day[day]:
                    joined = dict.fromkeys(join.columns({})) | inputs.side.get(getattr(row, key), {}) if join else {}
                    request = row._asdict() | {"seen": row.seen.isoformat(), "stops": list(row.stops)} | joined
                    record = self.by_day[day][row.id]
                    pairs.append((request | looked_up[row.id], record | record.get("__served", {})))
        return pairs

    def looked_up(self, inputs):
        """By id, what histories and as-of joins have added, before any later step."""
        added = {row.id: {} for row in inputs.rows}
        for place, step in enumerate(self.recipe.steps):
            if isinstance(step, KeyHistory | JoinAsOf):
                for record in self.reference.records_before(place + 1, inputs, self.version.constants):
                    added[record["id"]] |= with_lists({name: record[name] for name in step.outputs})
        return added

    # The checks.

    def stored(self):
        """The shards hold the reference's records, and those of open windows are given only on request."""
        with_open = self.project.open(self.version.number, open_windows=True)
        for dataset, days in [(self.dataset, self.closed_days), (with_open, sorted(self.version.days))]:
            splits = self.records_by_split(days)
            assert list(dataset.partitions) == days
            assert {split for split in dataset.splits if dataset.num_records(split)} == set(splits)
            for split, records in splits.items():
                compression = self.recipe.shards.get("compression")
                examples = [example for path in dataset.files(split) for example in read_examples(path, compression)]
                assert dataset.num_records(split) == len(examples)
                self.examples(examples, records, f"the stored {split}")

    def examples(self, examples, records, what):
        if pack := self.recipe.step(Pack):
            pieces = [piece for record in records for piece in pack.pieces(record)]
            assert packed_pieces(examples, pack.feature, pack.length) == sorted(pieces), what
        else:
            assert_same([with_scalars(example, self.lists) for example in examples], map(self.as_stored, records), what)

    def constants(self):
        for (feature, operation), expected in self.version.constants.items():
            if operation == "classes":
                found = list(self.dataset.class_names(feature))
                assert found == expected, f"{feature} has the classes {found}, and should have {expected}"
                continue
            found = self.dataset.constants[feature][operation]
            for name, value in expected.items():
                wanted = value if name == "values" else pytest.approx(value, rel=TOLERANCE, abs=TOLERANCE)
                assert found[name] == wanted, f"{feature}'s {operation} has {found}, and should have {expected}"
        for step in self.recipe.steps:
            if isinstance(step, SharedVocabulary):
                first, second = (self.dataset.constants[feature][operation] for feature, operation in step.keys)
                assert first == second, f"{step.keys} share no ids"
        for name, column in self.columns.items():
            if column.classes == "named":
                assert list(self.dataset.class_names(name)) == NAMED_CLASSES

    def ids(self, meanings):
        """No id that grows has ever meant another value. `meanings` holds those of all earlier versions."""
        for name, column in self.columns.items():
            if column.grown_by or column.classes == "grown":
                for value, number in self.numbers(name).items():
                    assert meanings.setdefault((name, "value of", number), value) == value, f"{name}'s id {number}"
                    assert meanings.setdefault((name, "id of", value), number) == number, f"{name}'s {value!r}"

    def loader(self, name, **options):
        for split, records in self.splits.items():
            batches = getattr(self.dataset, name)(split, batch_size=5, masks=True, **options)
            assert_same(records_of(batches), map(self.as_loaded, records), f"{name} of {split}")

    def to_arrow(self):
        for split, records in self.splits.items():
            table = self.dataset.to_arrow(split).read_all()
            assert_same(table.to_pylist(), map(self.as_arrow, records), f"to_arrow of {split}")

    def source(self):
        for split, records in self.splits.items():
            source = self.dataset.source(split, masks=True)
            loaded = [{name: plain(value) for name, value in source[place].items()} for place in range(len(source))]
            assert_same(loaded, map(self.as_loaded, records), f"source of {split}")

    def preprocess(self):
        """A request gives what was stored, in a batch and alone."""
        if self.recipe.step(PythonByGroup):  # The manual says that it cannot be served.
            return
        pairs = self.requests()
        for chosen in (pairs, pairs[-1:]):
            batch = self.dataset.preprocess([request for request, _ in chosen], masks=True, code=self.project.folder)
            assert_same(records_of([batch]), [self.as_loaded(record) for _, record in chosen], "preprocess")

    def history(self):
        """Each key's values in the midst of the records, and after the last."""
        days = [self.version.days[day] for day in sorted(self.version.days)]
        steps_by_key = {}
        for place, step in enumerate(self.recipe.steps):
            if isinstance(step, KeyHistory):
                known = self.reference.all_records(place, days, self.version.constants)
                steps_by_key.setdefault(step.by, []).append((step, known))
        for (by, steps), time in product(steps_by_key.items(), [START + 5 * TICK, START + 12 * TICK]):
            expected = []
            for key in set().union(*(step.keys_within_reach(known, time) for step, known in steps)):
                record = dict(zip(by, key, strict=True)) | {"id": key}
                for step, known in steps:
                    record |= with_lists(step.values(known, key, time))
                expected.append(record)
            found = self.dataset.history(at=time, by=list(by)).to_pylist()
            assert_same([row | {"id": values_in(row, by)} for row in found], expected, f"the history at {time}")

    def exported_layer(self, folder):
        import tensorflow as tf

        layer = self.dataset.preprocessing_layer(list(self.columns))
        module = tf.Module()
        module.layer = layer
        module.serve = tf.function(lambda request: layer(request), input_signature=[layer.input_signature])
        tf.saved_model.save(module, str(folder))

        pairs = self.requests()
        tensors = {}
        for name, signature in layer.input_signature.items():
            values = [request[name.removesuffix("_mask")] for request, _ in pairs]
            if name.endswith("_mask"):
                values = [value is not None for value in values]
            ignored = plain(tf.zeros([], signature.dtype))
            tensors[name] = tf.constant([ignored if value is None else value for value in values], signature.dtype)
        served = tf.saved_model.load(str(folder)).serve(tensors)
        expected = [self.as_loaded(record, masks=False) for _, record in pairs]
        assert_same(records_of([served]), expected, "the exported layer")

    def meaning(self, name):
        """All that decides what a feature's numbers stand for."""
        column = self.columns[name]
        constants = [self.dataset.constants[feature][operation] for feature, operation in column.constants]
        return constants, self.numbers(name) if column.classes else None

    def mix(self, other):
        """Two versions mix in the features that mean the same in both, and are refused in the others."""
        if "train" not in self.splits or "train" not in other.splits:
            return

        def load(features):
            mixed = tfr_ops.mix([(self.dataset, 0.5), (other.dataset, 0.5)], stop="all_exhausted")
            return records_of(mixed.to_numpy("train", batch_size=4, features=features))

        alike = [name for name in self.columns if self.meaning(name) == other.meaning(name)]
        loaded = load(alike)
        expected = [
            {name: value for name, value in check.as_loaded(record).items() if name in alike}
            for check in (self, other)
            for record in check.splits["train"]
        ]
        assert all(any(is_same(found, wanted) for wanted in expected) for found in loaded), "mix made a record up"
        assert all(any(is_same(found, wanted) for found in loaded) for wanted in expected), "mix lost a record"

        for name, column in self.columns.items():
            only_grew = column.grown_by or column.classes == "grown"
            if name not in alike and not only_grew:
                with pytest.raises(tfr_ops.UsageError):
                    load(["id", name])
