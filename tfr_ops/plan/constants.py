"""What a plan takes from data, as it is stored: a table for each step and feature, and under PARENT another dataset.

A dataset whose source is a published dataset holds that one's plan and constants, so that a request can go through
both, and so that it is known when they change.
"""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from tfr_ops.document import Document
from tfr_ops.plan.contract import Contract
from tfr_ops.plan.graph import ancestry
from tfr_ops.plan.stored import CLASS_NAMES, StoredStep
from tfr_ops.transforms.lineage import Lineage

PARENT = "parent"
UNDONE = "undone.vocabulary"
"""The label under which a rollback keeps the ids of vocabularies that its version does not have."""

Constants = dict[str, Any]


class FittedTable(NamedTuple):
    """The constants of one feature in one step."""

    label: str
    feature: str
    table: dict[str, Any]


def tables_in(constants: Constants) -> Iterator[FittedTable]:
    """Without those of the parent."""
    for label, step in constants.items():
        if label != PARENT:
            yield from (FittedTable(label, feature, table) for feature, table in step.items() if table)


def extends(after: dict[str, Any], before: dict[str, Any]) -> bool:
    """Whether one table gives all the ids of another the same numbers."""
    key = "values" if "values" in before else "names"
    if key not in before or key not in after:
        return False
    starts_alike = all(after.get(option) == before.get(option) for option in ("oov_id", "oov_buckets"))
    return starts_alike and after[key][: len(before[key])] == before[key]


class Making(NamedTuple):
    """What one step has done to one feature."""

    recipe: str
    step: StoredStep
    feature: str
    lineage: Lineage
    table: dict[str, Any] | None


def makings_of(contract: Contract, constants: Constants, feature: str) -> list[Making]:
    """All that went into a stored feature, the last first, in this dataset and then in its parent."""
    steps = {step.label: step for step in contract.plan.steps if step.label != CLASS_NAMES}
    edges, declared = ancestry([*steps.values()], feature)
    makings = [
        Making(contract.recipe, steps[label], name, lineage, constants.get(label, {}).get(name))
        for label, name, lineage in edges
    ]
    if parent := Parent.among(constants):
        makings += [making for name in sorted(declared) for making in parent.makings_of(name)]
    return makings


class Parent(Document):
    """The version of another dataset that the source is."""

    contract: Contract
    constants: Constants
    columns: dict[str, list[str]]
    """For each declared feature of the child, the parent's features that it is read from."""

    @classmethod
    def of(cls, contract: Contract, constants: Constants, columns: dict[str, list[str]]) -> Self:
        """Only the constants of what the child reads are kept, since they hold values of the data."""
        read = {name for names in columns.values() for name in names}
        edges = [edge for name in read for edge in ancestry(contract.plan.steps, name)[0]]
        may_read_any = any(edge.lineage.effect == "revised" for edge in edges)
        used = {(edge.label, edge.feature) for edge in edges} | {(CLASS_NAMES, name) for name in read}
        kept: Constants = {PARENT: constants[PARENT]} if PARENT in constants else {}
        for label, feature, table in tables_in(constants):
            if label != UNDONE and (may_read_any or (label, feature) in used):
                kept.setdefault(label, {})[feature] = table
        contract = contract.model_copy(update={"constants": None, "fitted_on": None})
        return cls(contract=contract, constants=kept, columns=columns)

    @classmethod
    def among(cls, constants: Constants) -> Self | None:
        return cls.model_validate(constants[PARENT]) if PARENT in constants else None

    def added_to(self, constants: Constants) -> Constants:
        return constants | {PARENT: json.loads(self.to_bytes())}

    def makings_of(self, child_feature: str) -> list[Making]:
        names = self.columns.get(child_feature, ())
        return [making for name in names for making in makings_of(self.contract, self.constants, name)]

    def has_grown_from(self, other: "Parent") -> bool:
        """Whether it has all the ids of the other, and more."""
        return not self.changed_since(other) and bool(other.changed_since(self))

    def conflicts_with(self, other: "Parent") -> list[str]:
        """The child's features whose values mean something else under each. Ids that have only grown do not."""
        return self.changed_since(other) if other.changed_since(self) else []

    def changed_since(self, earlier: "Parent") -> list[str]:
        """The child's features that are made otherwise than before, or that have lost ids."""
        shared = sorted(self.columns.keys() & earlier.columns.keys())
        return [name for name in shared if not _continues(self.makings_of(name), earlier.makings_of(name))]


def _continues(after: list[Making], before: list[Making]) -> bool:
    return len(after) == len(before) and all(map(_is_same_making, after, before))


def _is_same_making(after: Making, before: Making) -> bool:
    is_same_step = after.recipe == before.recipe or _definition(after.step) == _definition(before.step)
    has_grown = extends(after.table or {}, before.table or {})
    return is_same_step and after.feature == before.feature and (after.table == before.table or has_grown)


def _definition(step: StoredStep) -> tuple[Any, ...]:
    return step.operation, step.options, step.options_digest, step.code_digest
