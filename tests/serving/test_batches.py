"""A request's value does not depend on the rest of its batch, and goes by what the version records of its source."""

import itertools
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import tfr_ops
from tests.support.project import Project
from tests.support.reading import optional
from tests.support.requests import assert_same, stored
from tfr_ops import DataError

REFUSED = "refused"
VALUES = {
    "time": [
        *("03/04/2024", "25/04/2024", "04/25/2024", "2024-01-05 23:30-05:00", "20240131", 20240131, 1706711400000000),
        *(date(2024, 1, 5), datetime(2024, 1, 5, 23, 30), datetime(2024, 1, 5, 23, 30, tzinfo=UTC)),
    ],
    "text": ["a", b"b", True, 1, 2.0, 1e-7, 2**70, Decimal("1.5"), Decimal("1.25"), np.float32(0.1)],
    "number": ["1.234", "12,5", "1,234", "12.5", b"1.5", True, 0.1, 2**53 + 1],
    "words": [["a"], [True], [1.5], [1], [], "['b']"],
}


def opened(project, text, features, file="a.csv", **sections):
    project.put(file, text)
    project.spec(features, uri=file, shards={"shuffle": False}, **sections)
    assert project.run().status == "published"
    return tfr_ops.open_dataset(project.dataset)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("batches")
    features = {
        "time": "timestamp",
        "text": "string",
        "number": "float64",
        "words": {"type": "string", "shape": [None]},
        "trip_miles": optional("float32"),
        "age": {"type": "string", "column": "user.age"},
    }
    text = "time,text,number,words,trip_miles,user.age\n2024-04-25,a,1,['a'],1,1\n"
    return opened(Project(folder, str(folder)), text, features)


def answers(dataset, rows, name):
    try:
        values = dataset.preprocess(rows, [name], ragged=True)[name]
    except DataError:
        return REFUSED
    return [np.asarray(value).tolist() for value in values]


@pytest.mark.parametrize("name", VALUES)
def test_a_value_is_the_same_alone_and_beside_any_other(dataset, name):
    alone = [({name: value}, answers(dataset, {name: value}, name)) for value in VALUES[name]]

    for (first, first_answer), (second, second_answer) in itertools.permutations(alone, 2):
        expected = REFUSED if REFUSED in (first_answer, second_answer) else first_answer + second_answer
        assert answers(dataset, [first, second], name) == expected, (first, second)


@pytest.mark.parametrize("others", [[], ["25/04/2024"], ["04/25/2024"], [date(2024, 1, 5)]])
def test_an_ambiguous_date_is_refused_in_any_batch_with_its_fix(dataset, others):
    rows = [{"time": value} for value in [*others, "03/04/2024"]]

    with pytest.raises(DataError, match=rf'Record {len(others)}, .* `format: "%d/%m/%Y"` .* with the year first'):
        dataset.preprocess(rows, ["time"])


def test_frames_nested_fields_and_spellings_of_a_key_are_read_record_by_record(dataset):
    frame = pd.DataFrame({"text": [True, 1.5, False]})
    nested = [{"user": {"age": 31}}, {"user": {"age": 2.5}}, {"user": {"age": 2.0}}, {"user": {"age": "x"}}]

    assert answers(dataset, frame, "text") == [b"true", b"1.5", b"false"]
    assert answers(dataset, nested, "age") == [b"31", b"2.5", b"2", b"x"]
    assert answers(dataset, [{"Trip Miles": 1}, {"trip-miles": 2}], "trip_miles") == [1, 2]


@pytest.mark.parametrize(
    ("source", "cells"),
    [
        ({"decimal": ","}, ["1.234", "12,5", "1.234,5", "1 23 456"]),
        ({"decimal": "."}, ["1,234", "1.234", "12,34,567"]),
        ({"thousands": "."}, ["1.234", "12,5"]),
        ({"delimiter": ";"}, ["12,5", "1.234,5"]),
    ],
)
def test_numbers_are_read_by_the_marks_that_the_spec_gives_or_implies(project, source, cells):
    text = "x;y\n" + "".join(f"{cell};1\n" for cell in cells)
    dataset = opened(project, text, {"x": "float64", "y": "int64"}, source=source)

    assert [dataset.preprocess({"x": cell}, ["x"])["x"][0] for cell in cells] == stored(dataset)["x"].tolist()


def test_a_number_that_no_file_has_settled_is_refused(project):
    dataset = opened(project, "x;y\n1;12\n", {"x": "float64", "y": "float64"}, source={"delimiter": ";"})

    for rows in ([{"x": "1.234"}], [{"x": "1.234"}, {"x": "12,5"}]):
        with pytest.raises(DataError, match=r"source\.decimal.* Or send it as a number"):
            dataset.preprocess(rows, ["x"])


def test_text_is_trimmed_as_its_source_or_its_side_was_even_after_a_rollback(project):
    project.put("side.csv", "id,land\n1, no \n2, pe\n")
    side = {"uri": f"{project.raw}/side.csv", "trim": False}
    sections = {
        "source": {"trim": True},
        "transforms": [{"join": {"source": side, "by": ["id"], "features": {"land": "string"}}}],
    }
    features = {"id": "int64", "city": optional("string")}
    first = opened(project, "id,city\n1, Oslo\t \n2,  \n", features, **sections)
    opened(project, "id,city\n1,Rome\n2,Lima\n", features, **sections)
    assert project.cli("rollback", project.dataset, "--to", "1").exit_code == 0
    rows = [{"id": 1, "city": " Oslo\t ", "land": " no "}, {"id": 2, "city": "  ", "land": " pe"}]

    for dataset in (first, tfr_ops.open_dataset(project.dataset)):
        assert_same(dataset.preprocess(rows, masks=True), stored(first, masks=True))


def test_json_is_refused_as_an_object_where_its_spacing_would_change_a_feature(project):
    text = '{"a":[1,2]}'
    transforms = [
        {"derive": {"first": "extra->>'$.a[0]'", "size": "length(extra)", "copy": "extra"}},
        {"hash": {"features": ["copy"], "buckets": 1000}},
    ]
    features = {"extra": {"type": "string", "format": "json"}}
    dataset = opened(project, f'{{"extra":{text}}}', features, "a.jsonl", transforms=transforms)

    assert_same(dataset.preprocess({"extra": text}), stored(dataset))
    assert_same(dataset.preprocess({"extra": json.loads(text)}, ["first"]), stored(dataset, features=["first"]))
    for name in ("size", "copy"):
        with pytest.raises(DataError, match="Give the JSON text as the source writes it"):
            dataset.preprocess({"extra": json.loads(text)}, [name])
