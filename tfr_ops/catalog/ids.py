"""Ids that grow. A number, once given, keeps its meaning; all other constants are replaced only as a whole."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from tfr_ops.catalog.catalog import Catalog
from tfr_ops.catalog.contract import Contract
from tfr_ops.spec.growth import is_growing_vocabulary

CLASS_NAMES = "class_names"
"""The label of the step that numbers classes."""
UNDONE = "undone.vocabulary"
"""The label under which a rollback keeps the ids of vocabularies that its version does not have."""

Constants = dict[str, Any]
"""By the label of the step, and then by feature."""
Subject = tuple[str, str]
"""An operation, and a name by which its feature is known in other specs too."""


class Ids(NamedTuple):
    """The constants of one feature in one step."""

    label: str
    feature: str
    table: dict[str, Any]


def subjects(contract: Contract, label: str, feature: str) -> list[Subject]:
    """They stay when a step is inserted or the feature is renamed: its declared name, and its columns."""
    if label == UNDONE:
        return [("vocabulary", feature)]
    operation = label.rpartition(".")[2]
    name = contract.name_before(feature, None if label == CLASS_NAMES else int(label.split(".")[1]))
    columns = contract.declared[name].columns(name) if name in contract.declared else ()
    return [(operation, known_as) for known_as in dict.fromkeys([name, *columns, feature])]


def tables_by_subject(catalog: Catalog, contract: Contract) -> dict[Subject, Ids]:
    """All its fitted constants, and the classes that it lists."""
    listed = {
        name: {"names": list(label.names)} for name, label in contract.features.items() if label.names is not None
    }
    constants = catalog.constants(contract.constants)
    constants[CLASS_NAMES] = constants.get(CLASS_NAMES, {}) | listed
    return by_subject((contract, ids) for ids in _tables_in(constants))


def by_subject(tables: Iterable[tuple[Contract, Ids]]) -> dict[Subject, Ids]:
    """A later one replaces an earlier, and a declared name counts for more than another feature's column."""
    first: dict[Subject, Ids] = {}
    others: dict[Subject, Ids] = {}
    for contract, ids in tables:
        name, *more = subjects(contract, ids.label, ids.feature)
        first[name] = ids
        others |= dict.fromkeys(more, ids)
    return others | first


def find(tables: Mapping[Subject, Ids], wanted: Iterable[Subject]) -> Ids | None:
    return next((tables[subject] for subject in wanted if subject in tables), None)


def growing_ids(catalog: Catalog, contracts: Iterable[Contract]) -> Iterator[tuple[Contract, Ids]]:
    """Those of each contract in turn. Constants that several share are read once."""
    seen = set()
    for contract in contracts:
        if (contract.constants, contract.grows) not in seen:
            seen.add((contract.constants, contract.grows))
            tables = _tables_in(catalog.constants(contract.constants))
            yield from ((contract, ids) for ids in tables if _grows(contract, ids))


def has_grown_from(catalog: Catalog, contract: Contract, new: str | None, old: str | None) -> bool:
    """Whether the constants at one path are those at the other, but for ids that this contract lets grow."""
    if new == old:
        return True
    constants = catalog.constants(new)
    for before in _tables_in(catalog.constants(old)):
        after = constants.get(before.label, {}).get(before.feature) or {}
        if after != before.table and not (_grows(contract, before) and _extends(after, before.table)):
            return False
    return True


def with_taken_ids(catalog: Catalog, contract: Contract, later: list[Contract]) -> Contract:
    """The contract that a rollback goes back to, with the ids that the later ones have given since."""
    stored = catalog.constants(contract.constants)
    constants = {label: dict(step) for label, step in stored.items()}
    tables = tables_by_subject(catalog, contract)
    for later_contract, taken in growing_ids(catalog, later):
        known_as = subjects(later_contract, taken.label, taken.feature)
        if (ids := find(tables, known_as)) is None:
            is_class = taken.label == CLASS_NAMES
            ids = taken if is_class else Ids(UNDONE, known_as[0][1], taken.table)
        if _extends(taken.table, constants.get(ids.label, {}).get(ids.feature) or ids.table):
            constants.setdefault(ids.label, {})[ids.feature] = taken.table
    features = dict(contract.features)
    for name, names in _taken_classes(constants, stored, later):
        first = features[name].names if name in features else None
        if first is not None and names != first and names[: len(first)] == first:
            features[name] = features[name].changed(names=names)
    path = contract.constants if constants == stored else catalog.put_constants(constants)
    return contract.model_copy(update={"constants": path, "features": features})


def _taken_classes(
    constants: Constants, stored: Constants, later: list[Contract]
) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Those that have grown, and those that were appended to `names` in the spec."""
    yield from ((name, tuple(table["names"])) for name, table in constants.get(CLASS_NAMES, {}).items())
    for contract in later:
        for name, feature in contract.features.items():
            if feature.names and name not in stored.get(CLASS_NAMES, ()):
                yield name, feature.names


def _tables_in(constants: Constants) -> Iterator[Ids]:
    for label, step in constants.items():
        yield from (Ids(label, feature, table) for feature, table in step.items() if table)


def _grows(contract: Contract, ids: Ids) -> bool:
    is_undone = ids.label == UNDONE or (ids.label == CLASS_NAMES and ids.feature not in contract.features)
    if is_undone or not contract.grows:
        return is_undone
    if ids.label == CLASS_NAMES:
        declared = contract.declared.get(contract.name_before(ids.feature))
        return declared is None or declared.type != "class_label" or declared.grow
    _, number, operation = ids.label.split(".", 2)
    if operation != "vocabulary":
        return True
    transforms = (contract.plan and contract.plan.transforms) or contract.transforms
    return int(number) < len(transforms) and is_growing_vocabulary(transforms[int(number)])


def _extends(after: dict[str, Any], before: dict[str, Any]) -> bool:
    """Whether it gives all of those ids the same numbers."""
    key = "values" if "values" in before else "names"
    if key not in before or key not in after:
        return False
    starts_alike = all(after.get(option) == before.get(option) for option in ("oov_id", "oov_buckets"))
    return starts_alike and after[key][: len(before[key])] == before[key]
