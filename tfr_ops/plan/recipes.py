"""A contract's recipe: the key of its plan or, if the dataset began before plans had keys, the recipe that it had then.

Such a dataset keeps that for as long as its steps mean the same, so its builds and its retired data are still known.
"""

from contextlib import suppress
from typing import Any

from tfr_ops.errors import UsageError
from tfr_ops.plan.compiler import compile_plan
from tfr_ops.plan.contract import Contract
from tfr_ops.plan.plan import Plan
from tfr_ops.plan.stored import CLASS_NAMES
from tfr_ops.spec import Source, Spec, digest
from tfr_ops.spec.load import expand_variables
from tfr_ops.spec.origin import Origin
from tfr_ops.spec.splits import Splits
from tfr_ops.transforms import TRANSFORMS


def recipe_for(spec: Spec, plan: Plan, published: Contract | None) -> str:
    if published is None:
        return plan.key
    key = published.plan.key
    if key is None:
        with suppress(UsageError):  # Its code or a variable is gone, so the spec has changed.
            earlier = recompiled(published, spec.origin, spec)
            key = earlier.key if earlier else None
    return published.recipe if key == plan.key else plan.key


def recompiled(contract: Contract, origin: Origin, today: Spec | None = None) -> Plan | None:
    """The plan of a migrated contract, or None if today's code and variables are not those that it was made with."""
    transforms = expand_variables(contract.transforms, ("transforms",), origin)
    for item, current in zip(transforms, today.transforms if today else (), strict=False):
        if "join" in item and "join" in current:
            _copy_storage_options(current["join"], item["join"])
    splits = origin.parse(Splits, expand_variables(contract.splits, ("splits",), origin)) if contract.splits else None
    spec = Spec.model_construct(name="", source=Source(uri="."), destination=".", transforms=transforms, splits=splits)
    spec._origin = origin
    plan = compile_plan(spec, contract.declared, identity=contract.identity)
    return plan if _recipe_as_written(spec, plan) == contract.recipe else None


def _copy_storage_options(source_join: dict[str, Any], target_join: dict[str, Any]) -> None:
    """They were part of the recipe, but were never stored."""
    source = source_join.get("source")
    if isinstance(source, dict) and "storage_options" in source and isinstance(target_join["source"], dict):
        target_join["source"]["storage_options"] = source["storage_options"]


def _recipe_as_written(spec: Spec, plan: Plan) -> str:
    """The digest that formats 1 and 2 have. It must stay as it is, so a change to a step's `code` needs a case here."""
    code = [
        list(plan.growing.get(CLASS_NAMES, ())) if step.label == CLASS_NAMES else step.code() for step in plan.steps
    ]
    releases = [TRANSFORMS.version(operation) for item in spec.transforms for operation in item]
    transforms = [
        {"join": {key: value for key, value in item["join"].items() if key != "changes"}} if "join" in item else item
        for item in spec.transforms
    ]
    return digest(transforms, spec.splits, list(filter(None, [*code, *releases, plan.identity])))
