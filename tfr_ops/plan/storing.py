"""From a live plan to the one that a version stores. No secret and no place on a store enters it."""

import json
from typing import Any

from pydantic_core import to_jsonable_python

from tfr_ops.plan.plan import Plan
from tfr_ops.plan.stored import CLASS_NAMES, NOTATION_OPTIONS, StoredPlan, StoredSide, StoredStep
from tfr_ops.spec import Source, Spec, digest
from tfr_ops.spec.variables import is_secret, variables_in
from tfr_ops.transforms.base import Transform
from tfr_ops.transforms.join import Join
from tfr_ops.transforms.python import Python


def stored_plan(spec: Spec, plan: Plan) -> StoredPlan:
    """The splits are left out, since no request and no feature goes through them."""
    written = to_jsonable_python(spec.provenance().get("transforms"))
    steps = []
    for step in plan.steps:
        stored = StoredStep(label=step.label, lineage=step.lineage, growing=plan.growing.get(step.label, ()))
        match step.context.keys:
            case "transforms", int(number), str(operation):
                steps.append(stored.model_copy(update=_how_to_make(step, operation, written[number][operation])))
            case _ if step.label == CLASS_NAMES:
                steps.append(stored)
    return StoredPlan(key=plan.key, steps=steps, source=notation_of(spec.source))


def notation_of(source: Source) -> dict[str, Any]:
    return source.model_dump(mode="json", include=set(NOTATION_OPTIONS), exclude_defaults=True)


def _how_to_make(step: Transform, operation: str, written: Any) -> dict[str, Any]:
    """A step that uses a variable with a name such as API_KEY stays as written, and is checked by its digest."""
    canonical = to_jsonable_python(step.canonical_options())
    given = to_jsonable_python(step.context.options)
    fields: dict[str, Any] = {}
    if isinstance(step, Python):
        fields["code_digest"] = digest(step.code())
    if isinstance(step, Join):
        fields["side"] = _side(step, written)
        placeholder = {"source": {"uri": "side"} | notation_of(step.options.source), "window": [0, 0], "changes": None}
        canonical |= placeholder
        given |= placeholder
        written = written | placeholder
    if not any(map(is_secret, variables_in(written))):
        return fields | {"options": json.loads(json.dumps(canonical).replace("${", "$${"))}
    if not step.rewrites:
        return fields | {"is_restorable": False}
    return fields | {"options": written, "options_digest": digest({operation: given})}


def _side(join: Join, written: dict[str, Any]) -> StoredSide:
    return StoredSide(
        uri=Source.expand(written["source"])["uri"],
        columns={name: feature.columns(name) for name, feature in join.options.features.items()},
        keeps_values=join.options.changes == "keep",
    )
