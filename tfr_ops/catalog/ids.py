"""Ids that grow. A number, once given, keeps its meaning; all other constants are replaced only as a whole."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tfr_ops.catalog.catalog import Catalog
from tfr_ops.catalog.contract import Contract
from tfr_ops.spec.growth import is_growing_vocabulary

CLASS_NAMES = "class_names"
"""The label of the step that numbers classes."""

Constants = dict[str, Any]
"""By the label of the step, and then by feature."""


class Ids(NamedTuple):
    """The constants of one feature in one step."""

    label: str
    feature: str
    table: dict[str, Any]

    @property
    def subject(self) -> tuple[str, str]:
        """The operation and the feature. Unlike the label, they stay when a step is inserted before."""
        return self.label.rpartition(".")[2], self.feature


def tables_in(constants: Constants) -> Iterator[Ids]:
    for label, step in constants.items():
        yield from (Ids(label, feature, table) for feature, table in step.items() if table)


def growing_ids(catalog: Catalog, contracts: Iterable[Contract]) -> Iterator[Ids]:
    """Those of each contract in turn. Constants that several share are read once."""
    seen = set()
    for contract in contracts:
        if contract.grows and contract.constants not in seen:
            seen.add(contract.constants)
            yield from (ids for ids in tables_in(catalog.constants(contract.constants)) if _grows(contract, ids))


def has_grown_from(catalog: Catalog, contract: Contract, new: str | None, old: str | None) -> bool:
    """Whether the constants at one path are those at the other, but for ids that this contract lets grow."""
    if new == old:
        return True
    constants = catalog.constants(new)
    for before in tables_in(catalog.constants(old)):
        after = constants.get(before.label, {}).get(before.feature) or {}
        if after != before.table and not (_grows(contract, before) and _extends(after, before.table)):
            return False
    return True


def with_taken_ids(catalog: Catalog, contract: Contract, later: list[Contract]) -> Contract:
    """The contract that a rollback goes back to, with the ids that the later ones have given since."""
    stored = catalog.constants(contract.constants)
    constants = {label: dict(step) for label, step in stored.items()}
    labels = {ids.subject: ids.label for ids in tables_in(stored)}
    features = dict(contract.features)
    for ids in growing_ids(catalog, later):
        if ids.label == CLASS_NAMES:
            feature = features.get(ids.feature)
            if feature and feature.names and _extends(ids.table, {"names": list(feature.names)}):
                features[ids.feature] = feature.changed(names=ids.table["names"])
                constants.setdefault(CLASS_NAMES, {})[ids.feature] = ids.table
        elif (label := labels.get(ids.subject)) and _extends(ids.table, constants[label][ids.feature]):
            constants[label][ids.feature] = ids.table
    for name, names in _listed_classes(later):
        first = features[name].names if name in features else None
        if first and name not in stored.get(CLASS_NAMES, ()) and names[: len(first)] == first:
            features[name] = features[name].changed(names=names)
    path = contract.constants if constants == stored else catalog.put_constants(constants)
    return contract.model_copy(update={"constants": path, "features": features})


def _listed_classes(contracts: list[Contract]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """A class that was appended to `names` in the spec has taken its number too."""
    for contract in contracts:
        yield from ((name, feature.names) for name, feature in contract.features.items() if feature.names)


def _grows(contract: Contract, ids: Ids) -> bool:
    if not contract.grows:
        return False
    if ids.label == CLASS_NAMES:
        declared = contract.declared.get(ids.feature)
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
