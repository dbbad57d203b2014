"""The fitted constants as users get them. They are stored by step."""

from collections.abc import Mapping
from typing import Any

from tfr_ops.plan.constants import PARENT, UNDONE, as_lists
from tfr_ops.timeline import natural_key


def by_feature(stored: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return `constants[feature][operation]`. An operation that is repeated gets a number."""
    constants: dict[str, dict[str, Any]] = {}
    steps = {label: step for label, step in stored.items() if label not in (PARENT, UNDONE)}
    steps = as_lists(steps)
    for step in sorted(steps, key=natural_key):
        operation = step.rpartition(".")[2]
        for name, values in steps[step].items():
            by_operation = constants.setdefault(name, {})
            key = operation
            repeat = 1
            while key in by_operation:
                repeat += 1
                key = f"{operation}_{repeat}"
            by_operation[key] = values
    return constants
