"""Where the spec leaves it to the runs to find how values are written, a request is read as they have found."""

import pytest

import tfr_ops
from tfr_ops import DataError

FEATURES = {"id": "int64", "day": "timestamp", "price": "float32", "city": "string"}
EUROPEAN = "id; day; price; city\n1; 03/04/2024; 1.234; Oslo\n2; 25/04/2024; 12,5; Lima\n"
AMERICAN = 'id,day,price,city\n1,03/04/2024,1.234, Oslo\n2,04/25/2024,"1,012.5",Lima\n'
REQUEST = {"id": "1", "day": "03/04/2024", "price": "1.234", "city": " Oslo"}


def published(project, **days):
    project.spec(FEATURES, uri="{partition}/", transforms=[{"hash": {"features": "city", "buckets": 1000}}])
    for day, text in days.items():
        project.put(f"{day}/part.csv", text)
        assert project.run(day).status == "published"
    return tfr_ops.open_dataset(project.dataset)


def first_of(batch):
    return {name: values[0].tolist() for name, values in batch.items()}


@pytest.mark.parametrize(("text", "other"), [(EUROPEAN, "25/04/2024"), (AMERICAN, "04/25/2024")])
def test_a_request_gives_the_stored_values_alone_and_in_a_batch(project, text, other):
    dataset = published(project, a=text, b=text.splitlines(True)[0] + text.splitlines(True)[2])
    [stored] = dataset.to_numpy(where="id = 1")

    for rows in ([REQUEST], [REQUEST, REQUEST | {"day": other}]):
        assert first_of(dataset.preprocess(rows)) == first_of(stored)


def test_a_date_in_the_other_order_is_refused_as_a_run_would(project):
    with pytest.raises(DataError, match='Record 1, feature "day"'):
        published(project, a=EUROPEAN).preprocess([REQUEST, REQUEST | {"day": "04/25/2024"}])


@pytest.mark.parametrize("feature", ["day", "price"])
def test_what_the_files_write_in_both_ways_is_refused(project, feature):
    with pytest.raises(DataError, match=f'feature "{feature}".* Or send it'):
        published(project, a=EUROPEAN, b=AMERICAN).preprocess(REQUEST, features=[feature])


def test_a_side_has_its_own_notation(project):
    project.put("main/a.csv", "id,price\n1,1.234\n")
    project.put("side.csv", "id;tax\n1;1.234\n2;0,5\n")
    join = {"source": f"{project.raw}/side.csv", "by": "id", "features": {"tax": "float32"}}
    project.spec({"id": "int64", "price": "float32"}, uri="main/", transforms=[{"join": join}])
    dataset = tfr_ops.open_dataset(project.run().dataset)

    served = dataset.preprocess({"id": 1, "price": "1.234", "tax": "1.234"})

    assert first_of(served) == {"id": 1, "price": pytest.approx(1.234), "tax": 1234}


@pytest.mark.tensorflow
def test_the_layer_reads_numbers_and_padding_likewise(project):
    dataset = published(project, a=EUROPEAN)

    served = dataset.preprocessing_layer(["price", "city"])({"price": ["1.234"], "city": [" Oslo"]})

    assert {name: values.numpy()[0] for name, values in served.items()} == first_of(dataset.preprocess(REQUEST, served))
