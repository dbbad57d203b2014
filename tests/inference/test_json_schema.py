"""The JSON Schema agrees with what the spec takes."""

import json

import pytest

from tfr_ops.inference.json_schema import spec_schema
from tfr_ops.transforms import TRANSFORMS

pytestmark = pytest.mark.airflow  # Which brings jsonschema.

SPEC = {
    "name": "flights",
    "source": "s3://raw/flights/{partition}/",
    "destination": "s3://datasets",
    "features": {"carrier": "string", "tokens": {"type": "int64", "shape": [None]}},
    "transforms": [{"filter": "carrier = 'UA'"}, {"sample": 0.5}, {"derive": {"n": "len(tokens)"}}, {"drop": "tokens"}],
    "splits": {"by": "carrier", "fractions": {"train": 0.9, "eval": 0.1}},
    "shards": {"target_size": "128MiB"},
    "validation": {"drift": {"ignore": ["carrier"]}, "volume": False},
    "alerts": ["${ALERT_URL}"],
}


def test_the_command_prints_a_schema_that_takes_short_forms_and_knows_every_transform(project):
    import jsonschema

    schema = json.loads(project.cli("init", "--json-schema").stdout)

    jsonschema.validate(SPEC, schema)
    assert schema["properties"]["transforms"]["items"]["properties"].keys() == set(TRANSFORMS.names())


def test_the_schema_refuses_mistakes():
    import jsonschema

    validator = jsonschema.Draft202012Validator(spec_schema())
    mistakes = [{"feature": {}}, {"features": {"a": "int"}}, {"source": {"uri": "x", "format": "xls"}}]
    mistakes += [{"transforms": [{"filtre": "x"}]}, {"transforms": [{"sample": {"fractoin": 0.5}}]}]
    assert [mistake for mistake in mistakes if validator.is_valid(SPEC | mistake)] == []


@pytest.mark.parametrize(("options", "field"), [("DeduplicateOptions", "by"), ("PythonOptions", "function")])
def test_a_short_form_is_described_like_the_field_that_it_stands_for(options, field):
    short_form, *_, long_form = spec_schema()["$defs"][options]["anyOf"]

    assert short_form["description"] == long_form["properties"][field]["description"]
