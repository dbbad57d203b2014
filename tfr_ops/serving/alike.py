"""Dividing a batch into groups of records that are written alike.

Arrow gives a column one type. Beside a date a time would lose its hour, and beside a float `True` would be 1. Records
that differ in such a way are read apart, so that each is read as it would be alone.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

import numpy as np

Form = tuple[tuple[Any, ...], Hashable]
"""The path to a value inside a record, and what decides its Arrow type."""

_SIMPLE_TYPES = frozenset({str, bytes, float, bool})
"""All values of such a type get the same Arrow type."""
_ITEMS = object()
"""In a path, it stands for the items of a list."""
_LARGEST_INT64 = 2**63 - 1
_LARGEST_EXACT_FLOAT = 2**53


def forms_that_differ(values: Sequence[Any]) -> list[frozenset[Form]] | None:
    """For each value of a column, the forms that set it apart from another. None if there are none."""
    if _is_uniform(values):
        return None
    forms = [frozenset(_forms(value, ())) for value in values]
    kinds = defaultdict(set)
    for path, kind in frozenset().union(*forms):
        kinds[path].add(kind)
    mixed = {(path, kind) for path, kinds_at_path in kinds.items() if len(kinds_at_path) > 1 for kind in kinds_at_path}
    return [value_forms & mixed for value_forms in forms] if mixed else None


def are_floats(values: Sequence[Any]) -> bool:
    """Whether all are missing, floats, or integers that a float holds exactly, as when JSON writes 2.0 as 2."""
    others = (value for value in values if value is not None and type(value) is not float)
    return all(type(value) is int and abs(value) <= _LARGEST_EXACT_FLOAT for value in others)


def group_records(count: int, traits: Iterable[Sequence[Hashable]]) -> list[list[int]]:
    """The numbers of the records that agree in all traits. A trait has a value for each record."""
    groups = defaultdict(list)
    for number, key in enumerate(zip(*traits, strict=True)):
        groups[key].append(number)
    return list(groups.values()) or [list(range(count))]


def _is_uniform(values: Sequence[Any]) -> bool:
    types = set(map(type, values)) - {type(None)}
    if types == {int}:
        return max(map(abs, filter(None, values)), default=0) <= _LARGEST_INT64
    return len(types) <= 1 and types <= _SIMPLE_TYPES


def _forms(value: Any, path: tuple[Any, ...]) -> Iterator[Form]:
    if value is None:
        return
    yield path, _kind(value)
    if isinstance(value, Mapping):
        for key, field in value.items():
            yield from _forms(field, (*path, key))
    elif isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object):
        is_represented_by_first = len(value) > 0 and value[0] is not None and _is_uniform(list(value))
        for item in value[:1] if is_represented_by_first else value:
            yield from _forms(item, (*path, _ITEMS))


def _kind(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype
    if isinstance(value, datetime):
        return type(value), value.tzinfo is None
    if isinstance(value, Decimal):
        return Decimal, value.as_tuple().exponent
    if type(value) is int:
        return int, abs(value) <= _LARGEST_INT64
    return type(value)
