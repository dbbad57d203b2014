"""The plan of a version of format 1 or 2, which stored only its YAML."""

import pytest

from tfr_ops.errors import DataError
from tfr_ops.plan.compiler import compile_plan
from tfr_ops.plan.contract import Contract
from tfr_ops.plan.graph import ancestry, first_name
from tfr_ops.plan.storing import stored_plan
from tfr_ops.spec import load_spec

FEATURES = {"id": "int64", "user": "string", "price": "float32", "kind": {"type": "class_label", "grow": True}}
STEPS = [
    {"rename": {"user": "who", "kind": "label"}},
    {"join": {"source": "users.csv", "by": {"who": "user"}, "changes": "keep", "features": {"plan": "string"}}},
    {"derive": {"double": "2 * PRICE", "again": {"expression": "double + id"}}},
    {"vocabulary": {"features": "who", "grow": True}},
    {"hash": {"features": ["plan"], "buckets": 7}},
    {"cross": {"name": "pair", "features": ["who", "plan"], "buckets": 11}},
    {"bucketize": {"features": "price", "boundaries": [1, 2]}},
    {"standardize": "again"},
    {"filter": "id > 0"},
]


@pytest.fixture(scope="module")
def plans():
    spec = load_spec({"name": "d", "source": "raw", "destination": "out", "features": FEATURES, "transforms": STEPS})
    plan = compile_plan(spec, spec.features)
    features = {"declared": spec.features, "features": plan.features}
    settings = {key: {name: it.settings() for name, it in value.items()} for key, value in features.items()}
    old = Contract.model_validate(settings | {"transforms": STEPS, "recipe": "old", "same_as": ["older"]})
    return old.plan, stored_plan(spec, plan), plan.features


def test_it_answers_as_the_plan_of_the_same_spec_does(plans):
    migrated, compiled, features = plans

    def answers(plan):
        steps = [step for step in plan.steps if step.label != "class_names"]
        made = {
            name: [(edge.label, edge.feature, edge.lineage.ids) for edge in ancestry(steps, name)[0]]
            for name in features
        }
        return made, [first_name(steps, name) for name in features], plan.growing, plan.sides

    assert answers(migrated) == answers(compiled)
    assert migrated.growing == {"transforms.3.vocabulary": ("who",), "class_names": ("label",)}


def test_transforms_that_cannot_be_read_are_damage():
    stored = b'{"declared": {}, "features": {}, "transforms": [{"hash": 3}], "recipe": "old"}'

    with pytest.raises(DataError, match=r"version.json is damaged"):
        Contract.from_bytes(stored, "version.json")
