"""Blanking ids in stored constants."""

from collections.abc import Collection, Mapping
from typing import Any

from tfr_ops.catalog.catalog import Catalog
from tfr_ops.plan.constants import PARENT, UNDONE, Constants, as_values, with_vocabularies
from tfr_ops.plan.contract import Contract


def blank_ids(
    catalog: Catalog,
    path: str,
    values_by_table: Mapping[tuple[str, str], Collection[Any]],
    contract: Contract | None = None,
) -> str:
    """Store the constants with these values blanked, and return their path. It is the same if they hold none of them.

    Args:
        catalog: The dataset.
        path: The path of the constants.
        values_by_table: The values, by the label of a vocabulary and its feature. A label of the dataset that is the
            source begins with "parent.". The values also leave the tables that share their ids with that one, and
            the table that a rollback keeps for that feature.
        contract: One that names these constants. Without it, a step's equal tables are taken to be shared.
    """
    apart = {step.label for step in contract.plan.steps if not step.shares_ids} if contract else set()
    undone: dict[str, set[Any]] = {}
    for (label, feature), values in values_by_table.items():
        if not label.startswith(PARENT):
            undone.setdefault(feature, set()).update(values)

    def blanked(label: str, step: Constants, feature: str) -> dict[str, Any]:
        table = step[feature]
        values: set[Any] = set()
        for name in step:
            given = undone.get(name) if label == UNDONE else values_by_table.get((label, name))
            if given and (name == feature or (label not in apart and step[name] == table)):
                values.update(given)
        if not values:
            return table
        kept = catalog.constants_format.pieces.without(as_values(table["values"]), frozenset(values))
        return table | {"values": kept}

    stored = catalog.constants(path)
    constants = with_vocabularies(stored, blanked)
    return path if constants == stored else catalog.constants_format.put(constants, trusts_pieces=True)
