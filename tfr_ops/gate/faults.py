"""Faults to plant in a partition's own records, to see what the gate would catch."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.gate.thresholds.learning import MIN_VALUES
from tfr_ops.records.arrays import from_numpy, is_valid, to_numpy, whole
from tfr_ops.spec import Features

_NUMBERS = "int64", "float32", "float64"
_TEXTS = "string", "class_label"
_HOUR = 3600 * 10**6  # In microseconds.
_NEARLY_ALL = 0.9
_MIN_CHANGED = 0.05  # A fault that changes fewer values is not planted.
_LARGEST_INT = 9e18
_RECORDS_PER_CATEGORY = 5


@dataclass(frozen=True)
class Delivery:
    """The records of a partition before the transforms."""

    table: pa.Table
    previous: pa.Table | None
    """The records of the last partition that was published."""
    features: Features
    random: np.random.Generator

    def varying(self, *types: str) -> list[str]:
        """The features of these types that have enough values, and in which no value is nearly all of them."""
        names = [name for name, feature in self.features.items() if feature.type in types and not feature.shape]
        counts = {name: to_numpy(pc.value_counts(self.table[name].drop_null()).field("counts")) for name in names}
        return [
            name
            for name, tally in counts.items()
            if tally.sum() >= MIN_VALUES and tally.max() < _NEARLY_ALL * tally.sum()
        ]

    def some(self, share: float) -> np.ndarray:
        return self.random.permutation(len(self.table)) < share * len(self.table)

    def with_values(self, name: str, values: pa.Array) -> pa.Table:
        return self.table.set_column(self.table.column_names.index(name), name, values)


class Planted(NamedTuple):
    table: pa.Table
    features: tuple[str, ...] = ()


class FaultKind(NamedTuple):
    name: str
    plant: Callable[[Delivery], Planted | None]
    """None if the records have nothing that it could apply to."""
    is_gross: bool = False


ColumnChange = Callable[[pa.Array, Delivery], pa.Array | None]


def _in_one(types: tuple[str, ...], change: ColumnChange) -> Callable[[Delivery], Planted | None]:
    """In a random feature of these types, of those in which it changes more than a few values."""

    def plant(delivery: Delivery) -> Planted | None:
        for name in delivery.random.permutation(delivery.varying(*types)).tolist():
            before = whole(delivery.table[name])
            after = change(before, delivery)
            if after is not None and _share_changed(before, after) >= _MIN_CHANGED:
                return Planted(delivery.with_values(name, after), (name,))
        return None

    return plant


def _share_changed(before: pa.Array, after: pa.Array) -> float:
    return float(pc.mean(pc.not_equal(before, after).fill_null(True).filter(before.is_valid())).as_py())


def _numbers(change: Callable[[np.ndarray, Delivery], np.ndarray]) -> Callable[[Delivery], Planted | None]:
    def apply(column: pa.Array, delivery: Delivery) -> pa.Array:
        with np.errstate(all="ignore"):
            values = change(to_numpy(column).astype(np.float64), delivery)
            if pa.types.is_integer(column.type):
                values = np.nan_to_num(values).round().clip(-_LARGEST_INT, _LARGEST_INT)
        return from_numpy(values, is_valid(column)).cast(column.type, safe=False)

    return _in_one(_NUMBERS, apply)


def _replace(column: pa.Array, rows: np.ndarray, value: object) -> pa.Array:
    return pc.if_else(from_numpy(rows & is_valid(column)), pa.scalar(value, column.type), column)


def _commonest(column: pa.Array, delivery: Delivery) -> str | None:
    """If the column has categories: values that repeat, also from one partition to the next."""
    counted = sorted(pc.value_counts(column.drop_null()).to_pylist(), key=lambda item: -item["counts"])
    earlier = (other for other in (delivery.previous or delivery.table).columns if other.type == column.type)
    recurs = any(pc.any(pc.equal(other, counted[0]["values"])).as_py() for other in earlier)
    return counted[0]["values"] if recurs and len(counted) <= len(column) / _RECORDS_PER_CATEGORY else None


def _new_category(column: pa.Array, delivery: Delivery) -> pa.Array | None:
    return _replace(column, delivery.some(0.2), "Unheard of") if _commonest(column, delivery) else None


def _renamed_category(column: pa.Array, delivery: Delivery) -> pa.Array | None:
    value = _commonest(column, delivery)
    return _replace(column, to_numpy(pc.equal(column, value).fill_null(False)), f"{value} new") if value else None


def _lost_category(delivery: Delivery) -> Planted | None:
    for name in delivery.random.permutation(delivery.varying(*_TEXTS)).tolist():
        if value := _commonest(whole(delivery.table[name]), delivery):
            return Planted(delivery.table.filter(pc.not_equal(delivery.table[name], value).fill_null(True)), (name,))
    return None


def _other_case(column: pa.Array, delivery: Delivery) -> pa.Array | None:
    cases = (pc.utf8_upper(column), pc.utf8_lower(column))
    return next((other for other in cases if _share_changed(column, other) > 0.5), None)


def _cut_off(column: pa.Array, delivery: Delivery) -> pa.Array:
    return pc.utf8_slice_codeunits(column, 0, max(1, round(pc.mean(pc.utf8_length(column)).as_py() / 2)))


def _flipped(column: pa.Array, delivery: Delivery) -> pa.Array | None:
    values = pc.unique(column.drop_null())
    return pc.if_else(pc.equal(column, values[0]), values[1], values[0]) if len(values) == 2 else None


def _earlier(hours: float | None) -> ColumnChange:
    """By these hours, or else by as much as the previous partition is."""

    def change(column: pa.Array, delivery: Delivery) -> pa.Array | None:
        times = column.cast(pa.int64())
        step = round((hours or 0) * _HOUR)
        if hours is None and delivery.previous:
            [name] = [name for name in delivery.varying("timestamp") if whole(delivery.table[name]).equals(column)][:1]
            step = round(pc.mean(times).as_py() - (pc.mean(delivery.previous[name].cast(pa.int64())).as_py() or 0))
        return pc.subtract(times, step).cast(column.type)

    return change


def _swapped(delivery: Delivery) -> Planted | None:
    names = delivery.random.permutation(delivery.varying(*_NUMBERS)).tolist()
    for first, second in pairwise(names):
        first_values = whole(delivery.table[first])
        second_values = whole(delivery.table[second])
        as_floats = (values.cast(pa.float64(), safe=False) for values in (first_values, second_values))
        if _share_changed(*as_floats) > 0.5:
            table = delivery.with_values(first, second_values.cast(first_values.type, safe=False))
            swapped = first_values.cast(second_values.type, safe=False)
            return Planted(table.set_column(table.column_names.index(second), second, swapped), (first, second))
    return None


def _rows(choose: Callable[[Delivery, np.ndarray], np.ndarray]) -> Callable[[Delivery], Planted]:
    return lambda delivery: Planted(delivery.table.take(from_numpy(choose(delivery, np.arange(len(delivery.table))))))


def _shuffled(column: pa.Array, delivery: Delivery) -> pa.Array:
    return column.take(from_numpy(delivery.random.permutation(len(column))))


FAULTS = [
    FaultKind("times 100", _numbers(lambda values, _: values * 100), is_gross=True),
    FaultKind("sign flipped", _numbers(lambda values, _: -values), is_gross=True),
    FaultKind("two columns swapped", _swapped, is_gross=True),
    FaultKind("a constant", _numbers(lambda values, _: np.full(len(values), np.nanmedian(values))), is_gross=True),
    FaultKind(
        "all missing", _in_one(_NUMBERS + _TEXTS, lambda column, _: pa.nulls(len(column), column.type)), is_gross=True
    ),
    FaultKind("respelt in another case", _in_one(_TEXTS, _other_case), is_gross=True),
    FaultKind("every record twice", _rows(lambda _, rows: np.tile(rows, 2)), is_gross=True),
    FaultKind(
        "the last delivery again",
        lambda delivery: Planted(delivery.previous) if delivery.previous else None,
        is_gross=True,
    ),
    FaultKind("divided by 100", _numbers(lambda values, _: values / 100)),
    FaultKind("times 1.6", _numbers(lambda values, _: values * 1.6)),
    FaultKind("shifted by 3 deviations", _numbers(lambda values, _: values + 3 * np.nanstd(values))),
    FaultKind("a tenth is -999", _numbers(lambda values, delivery: np.where(delivery.some(0.1), -999, values))),
    FaultKind("half is 0", _numbers(lambda values, delivery: np.where(delivery.some(0.5), 0, values))),
    FaultKind(
        "a third is missing",
        _in_one(_NUMBERS + _TEXTS, lambda column, delivery: _replace(column, delivery.some(1 / 3), None)),
    ),
    FaultKind("a column shuffled", _in_one(_NUMBERS, _shuffled)),
    FaultKind("two values exchanged", _in_one(("bool", "int64", *_TEXTS), _flipped)),
    FaultKind("a new category in a fifth", _in_one(_TEXTS, _new_category)),
    FaultKind("a category renamed", _in_one(_TEXTS, _renamed_category)),
    FaultKind("a category's records lost", _lost_category),
    FaultKind("padded with a space", _in_one(_TEXTS, lambda column, _: pc.binary_join_element_wise(column, "", " "))),
    FaultKind("strings cut off", _in_one(_TEXTS, _cut_off)),
    FaultKind(
        'a fifth is "null"', _in_one(_TEXTS, lambda column, delivery: _replace(column, delivery.some(0.2), "null"))
    ),
    FaultKind("stale timestamps", _in_one(("timestamp",), _earlier(None))),
    FaultKind("another time zone", _in_one(("timestamp",), _earlier(5))),
    FaultKind("half of the records lost", _rows(lambda _, rows: rows[: len(rows) // 2])),
    FaultKind(
        "a fifth of the records twice", _rows(lambda delivery, rows: np.concatenate([rows, rows[delivery.some(0.2)]]))
    ),
]
