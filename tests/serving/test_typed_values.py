"""A record of a database's export is served as it was stored."""

import json

import pytest

import tfr_ops
from tests.support.formats import published

OID = "5ca4bbc7a2dd94ee5816238c"
MONGO = {"id": {"$oid": OID}, "user": {"n": {"$numberLong": str(2**60 + 1)}}, "tags": [{"$symbol": "a"}]}
DYNAMODB = {"id": {"S": OID}, "user": {"M": {"n": {"N": str(2**60 + 1)}}}, "tags": {"SS": ["a"]}}
FEATURES = {"id": "string", "user.n": "int64", "tags": {"type": "string", "shape": [None]}}


@pytest.mark.parametrize(
    ("record", "column"),
    [(MONGO, "id"), (MONGO, "id.$oid"), (DYNAMODB, "id"), ({"Item": DYNAMODB}, "id")],
)
def test_typed_values_are_unwrapped_in_a_request_too(project, record, column):
    project.put("a.jsonl", json.dumps(record))
    published(project, FEATURES | {"id": {"type": "string", "column": column}})
    dataset = tfr_ops.open_dataset(project.dataset)

    [stored] = dataset.to_numpy("train", 1)
    served = dataset.preprocess([record])

    assert project.rows() == [{"id": OID, "user.n": 2**60 + 1, "tags": ["a"]}]
    assert {name: served[name].tolist() for name in FEATURES} == {name: stored[name].tolist() for name in FEATURES}
