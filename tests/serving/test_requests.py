"""A request is read as its record was read from the source."""

import json
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import tfr_ops
from tests.support.images import encoded
from tests.support.photos import photo
from tests.support.reading import optional
from tests.support.requests import assert_same, publish, stored
from tfr_ops import DataError


def opened(project, files, features, **sections):
    for name, text in files.items():
        project.put(name, text)
    project.spec(features, shards={"shuffle": False}, **sections)
    assert project.run().status == "published"
    return tfr_ops.open_dataset(project.dataset)


def assert_served_alike(dataset, rows, features):
    """By `preprocess` and by the layer."""
    expected = stored(dataset, features=features)
    assert_same(dataset.preprocess(rows, features), expected)
    served = dataset.preprocessing_layer(features)({name: np.array([row[name] for row in rows]) for name in rows[0]})
    assert_same({name: own.numpy() for name, own in served.items()}, expected)


@pytest.mark.parametrize(
    "form", [list, pd.DataFrame, pa.Table.from_pylist, lambda rows: pa.Table.from_pylist(rows).to_pandas()]
)
def test_nested_records_are_served_as_they_were_stored(project, form):
    rows = [
        {"Geo": {"lat": 52.5, "place": {"city": "Oslo"}}, "items": [{"price": 2.5}, {"price": 4.0}]},
        {"Geo": None, "items": []},
    ]
    project.put("a.jsonl", "\n".join(map(json.dumps, rows)))
    features = {
        "lat": {"type": "float32", "column": "geo.lat", "optional": True},
        "geo.place.city": {"type": "string", "optional": True},
        "items.price": {"type": "float32", "shape": [None]},
    }
    project.spec(features, shards={"shuffle": False})
    project.run()
    dataset = tfr_ops.open_dataset(project.dataset)

    with warnings.catch_warnings(action="error"):
        served = dataset.preprocess(form(rows))

    assert_same(served, stored(dataset))
    assert (served["lat"][0], served["items.price"][0].tolist()) == (52.5, [2.5, 4])


def test_lists_in_lists_are_served_as_json_is_stored_and_an_empty_list_may_be_an_object(project):
    rows = [
        {"orders": [{"items": [{"x": 1}, {"x": 5}]}, {"items": [{"x": 2}, {"x": 3}]}], "user": {"id": "a"}},
        {"orders": [], "user": []},
    ]
    project.put("a.jsonl", "\n".join(map(json.dumps, rows)))
    features = {
        "orders.items.x": {"type": "int64", "shape": [None, 2]},
        "user.id": {"type": "string", "optional": True},
    }
    project.spec(features, shards={"shuffle": False})
    project.run()
    dataset = tfr_ops.open_dataset(project.dataset)

    assert project.rows() == [{"orders.items.x": [1, 5, 2, 3], "user.id": "a"}, {"orders.items.x": [], "user.id": None}]
    assert_same(dataset.preprocess(rows), stored(dataset))


def test_a_dotted_key_comes_before_a_nested_one_in_the_source_and_in_a_request(project):
    rows = [{"log.level": "flat", "log": {"level": "nested"}}, {"log": {"level": "nested"}}]
    project.put("a.jsonl", "\n".join(map(json.dumps, rows)))
    project.spec({"log.level": "string"}, shards={"shuffle": False})
    project.run()
    dataset = tfr_ops.open_dataset(project.dataset)

    assert [row["log.level"] for row in project.rows()] == ["flat", "nested"]
    assert_same(dataset.preprocess(rows), stored(dataset))


def test_a_frame_is_read_as_pandas_would_save_it(project):
    frame = pd.DataFrame([[1, 2]], index=pd.Index([7], name="id"))
    project.put("a.csv", frame.to_csv())
    project.spec(dict.fromkeys(["id", "0", "1"], "int64"))
    project.run()
    dataset = tfr_ops.open_dataset(project.dataset)

    assert_same(dataset.preprocess(frame), stored(dataset))


@pytest.mark.tensorflow
def test_a_joined_feature_has_the_missing_words_of_its_side(project):
    side = {"uri": f"{project.raw}/side.csv", "missing": [-999]}
    join = {"source": side, "by": ["id"], "features": {"v": optional("float32")}}
    files = {"a.csv": "id\n1\n2\n", "side.csv": "id,v\n1,-1\n2,-999\n"}
    dataset = opened(
        project, files, {"id": "int64"}, uri="a.csv", source={"missing": [-1]}, transforms=[{"join": join}]
    )

    assert_served_alike(dataset, [{"v": -1.0}, {"v": -999.0}], ["v"])


@pytest.mark.tensorflow
def test_a_feature_that_is_named_like_a_mask_is_none(project):
    dataset = opened(project, {"a.csv": "age,age_mask\n30,false\n"}, {"age": optional("int64"), "age_mask": "bool"})

    assert_served_alike(dataset, [{"age": 30, "age_mask": False}], ["age"])


@pytest.mark.tensorflow
@pytest.mark.parametrize("row", [{"price": 10, "net": 8}, {"gross": 10, "price": 8}])
def test_a_feature_may_have_the_name_of_anothers_column(project, row):
    features = {"gross": {"type": "int64", "column": "price"}, "price": {"type": "int64", "column": "net"}}

    assert_served_alike(opened(project, {"a.csv": "price,net\n10,8\n"}, features), [row], list(features))


def test_a_raw_record_is_read_by_its_columns_although_they_are_swapped(project):
    features = {"lat": {"type": "int64", "column": "lon"}, "lon": {"type": "int64", "column": "lat"}}
    dataset = opened(project, {"a.csv": "lat,lon\n1,2\n"}, features)

    assert_same(dataset.preprocess({"lat": 1, "lon": 2}), stored(dataset))


def test_a_value_is_read_alike_whatever_else_its_batch_holds(project):
    features = {
        "x": "float64",
        "extra": {"type": "string", "format": "json"},
        "t": {"type": "timestamp", "format": "seconds"},
    }
    text = 'x;extra;t\n1,234;{"a": true};0\n12,5;{"b": [1]};86400\n'
    dataset = opened(project, {"a.csv": text}, features, source={"decimal": ",", "thousands": "."})
    rows = [{"x": 1.234, "extra": {"a": True}, "t": 0}, {"x": "12,5", "extra": {"b": [1]}, "t": "1970-01-02"}]

    assert_same(dataset.preprocess(rows), stored(dataset))


def test_an_invalid_input_of_a_function_is_not_taken_for_missing(project):
    (project.folder / "same.py").write_text("def same(table):\n    return table\n")
    features = {"a": "int64", "b": optional("int64")}
    dataset = opened(project, {"a.csv": "a,b\n1,2\n"}, features, transforms=[{"python": "same:same"}])

    with pytest.raises(DataError, match='feature "b": "3 kg"'):
        dataset.preprocess({"a": 1, "b": "3 kg"}, ["a"], code=project.folder)


@pytest.mark.tensorflow
def test_the_layer_keeps_the_colours_of_pngs_of_few_bits(project):
    rows = [{"image": encoded(image, "PNG")} for image in (photo(1).quantize(16), photo(2).convert("1"))]
    dataset, kept = publish(project, {"image": "image"}, rows, [{"resize": {"size": [16, 16], "format": "png"}}])

    served = dataset.preprocessing_layer(["image"])({"image": [row["image"] for row in kept]})["image"].numpy()

    assert np.abs(served.astype(int) - stored(dataset)["image"]).mean() < 2


@pytest.mark.tensorflow
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_the_layer_gives_jpegs_and_transparent_pngs_the_channels_of_their_feature(project, channels):
    transparent = photo(2).convert("RGBA")
    transparent.putalpha(128)
    rows = [{"image": encoded(photo(1), "JPEG")}, {"image": encoded(transparent, "PNG")}]
    resize = {"size": [16, 16], "format": "png", "channels": channels}
    dataset, kept = publish(project, {"image": "image"}, rows, [{"resize": resize}])

    served = dataset.preprocessing_layer(["image"])({"image": [row["image"] for row in kept]})["image"].numpy()

    assert served.shape == (2, 16, 16, channels)
    assert np.abs(served.astype(int) - stored(dataset)["image"]).mean() < 2
