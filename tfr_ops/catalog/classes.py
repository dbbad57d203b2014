"""The names of labels that a source numbers itself, as COCO, VOC and YOLO do."""

from collections.abc import Iterable, Mapping

from tfr_ops.errors import DataError
from tfr_ops.plan.contract import Contract
from tfr_ops.plan.graph import first_name

_MAX_NUMBER = 10**6

Classes = dict[str, dict[int, str]]


def merge_classes(parts: Iterable[Mapping[str, Mapping[int, str]]]) -> Classes:
    """A number that has several names keeps them all, on lines of their own."""
    merged: Classes = {}
    for part in parts:
        for column, names in part.items():
            known = merged.setdefault(column, {})
            for number, name in names.items():
                earlier = known.setdefault(number, name)
                if earlier != name:
                    known[number] = "\n".join(sorted({*earlier.split("\n"), *name.split("\n")}))
    return merged


def source_class_names(contract: Contract, feature: str, classes: Classes) -> list[str] | None:
    """The feature's names by their numbers, with "" for a number that no class has. None if it has no names."""
    name = first_name(contract.plan.steps, feature)
    names = classes.get(contract.declared[name].columns(name)[0]) if name in contract.declared else None
    if not names or feature not in contract.features:
        return None
    for number, text in names.items():
        if "\n" in text or not 0 <= number <= _MAX_NUMBER:
            raise DataError(
                f'The class {number} of "{feature}" is called {" and ".join(text.splitlines())}. For a list of names, '
                f"each class needs one number from 0 to {_MAX_NUMBER:,}, the same in all of the source's files."
            )
    return [names.get(number, "") for number in range(max(names) + 1)]
