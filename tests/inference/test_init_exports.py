"""What other tools wrote goes through `init` and `run` to the values that went in. See fixtures/make_exports.py."""

import io
import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image

import tfr_ops
from tests.inference.drafting import init, init_and_run, png
from tests.readers.test_parquet import parquet
from tests.support import wire
from tests.support.images import encoded

EXPORTS = Path(__file__).parents[1] / "fixtures/exports"
IMAGES = [png(colour) for colour in ("red", "lime", "blue")]

needs_later_arrow = pytest.mark.skipif(pa.__version__.startswith("18."), reason="pyarrow 18 lacks some of its types")


def columns(project):
    rows = project.rows()
    return {name: [row[name] for row in rows] for name in rows[0]}


def noted(project):
    return {line.split('"')[1] for line in project.notes.splitlines() if line.startswith('Note: Column "')}


def described(features, **values):
    table = pa.table(values)
    return parquet(table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})}))


def label(*names):
    return {"_type": "ClassLabel", "names": names}


def test_hugging_face(project):
    features = init_and_run(project, EXPORTS / "huggingface.parquet")["features"]

    found = columns(project)
    del found["frames.path"]
    assert found == {
        "image": IMAGES,
        "label": ["cat", "goat", None],
        "stars": ["1", "2", "3"],
        "tags": [["O", "O"], ["B-PER", "O"], ["O", "O"]],
        "padded": [[0, -1]] * 3,
        "grid": [list(range(n, n + 6)) for n in range(3)],
        "steps": [[n, 0.5] for n in range(3)],
        "objects.kind": [["bus"] * n for n in range(3)],
        "objects.box": [[0, 0, 1, n] * n for n in range(3)],
        "meta.mask": [None, png("white"), png("white")],
        "meta.offset": [-1] * 3,
        "frames.bytes": [[IMAGES[n]] * n for n in range(3)],
    }
    assert (features["steps"]["shape"], noted(project)) == ([None, 2], {"label", "padded"})
    assert features["frames.bytes"] == {"type": "image", "shape": [None]}
    [batch] = tfr_ops.open_dataset(project.dataset).to_numpy(batch_size=3, shuffle=False)
    assert (batch["label"].tolist(), batch["stars"].tolist()) == ([1, 0, -1], [0, 1, 2])
    assert (batch["image"][:, 0, 0].tolist(), batch["grid"].shape) == ((255 * np.eye(3)).tolist(), (3, 2, 3))


def test_earlier_spellings_of_hugging_faces_lists(project):
    features = {"a": [label("x", "y")], "b": {"_type": "Sequence", "length": 2, "feature": {"c": label("x", "y")}}}
    project.put("a.parquet", described(features, a=[[1]], b=[{"c": [1, 0]}]))

    assert [feature["shape"] for feature in init_and_run(project)["features"].values()] == [[None], [2]]
    assert project.rows() == [{"a": ["y"], "b.c": ["y", "x"]}]


def test_a_hugging_face_image_of_ids_is_a_mask(project):
    ids = encoded(Image.new("L", Image.open(io.BytesIO(IMAGES[0])).size, 7), "PNG")
    columns = {"image": [{"bytes": IMAGES[0], "path": "a.png"}], "annotation": [{"bytes": ids, "path": "b.png"}]}
    project.put("a.parquet", described({name: {"_type": "Image"} for name in columns}, **columns))

    assert init_and_run(project)["features"] == {"image": "image", "annotation": {"type": "mask", "of": "image"}}


def test_hugging_face_images_may_be_paths(project):
    project.put("red.png", IMAGES[0])
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    project.put("a.parquet", described({"x": {"_type": "Image"}}, x=pa.array([(None, "red.png")], kind)))

    assert init_and_run(project, f"{project.raw}/a.parquet")["features"] == {"x": "image"}
    assert project.rows() == [{"x": IMAGES[0]}]


def test_each_file_is_read_by_its_own_class_names(project):
    project.put("a.parquet", described({"y": label("cat", "goat")}, y=[0, 1]))
    project.put("b.parquet", described({"y": label("ant", "cat")}, y=[0, 1]))

    assert init_and_run(project)["features"]["y"]["names"] == ["cat", "goat", "ant"]
    assert columns(project) == {"y": ["cat", "goat", "ant", "cat"]}


@pytest.mark.parametrize("feature", [label("a"), label("a", "a"), label(), {"_type": "Array2D", "shape": [2, 2]}])
def test_metadata_that_does_not_fit_the_data_is_a_note(project, feature):
    project.put("a.parquet", described({"y": feature, "gone": label("a")}, y=[0, 1]))

    assert (init(project)["features"], noted(project)) == ({"y": "int64"}, {"y"})


def test_tensorflow_datasets(project):
    features = init_and_run(project, f"{EXPORTS}/tfds/*.tfrecord*")["features"]

    found = columns(project)
    assert all(found.pop("depth") + found.pop("packed"))
    assert found == {
        "image": IMAGES,
        "label": ["cat", "goat", None],
        "stars": ["1", "2", "3"],
        "digit": ["0", "1", "2"],
        "grid": [list(range(n, n + 6)) for n in range(3)],
        "raw": [[0.1 * n] * 4 for n in range(3)],
        "text": ["é", "", "bell\x07"],
        "meta/ok": [False, True, False],
        "meta/offset": [-1] * 3,
        "meta/source/kind": ["web", "scan", "web"],
        "objects/kind": [[], ["bus"], []],
        "objects/box": [[], [0, 0, 0.5, 1], []],
        "ragged/ragged_flat_values": [[n, 1, 2] for n in range(3)],
        "ragged/ragged_row_lengths_0": [[1, 2]] * 3,
    }
    assert features["objects/box"] == {"type": "float32", "shape": [None, 4]}
    assert noted(project) == {"label", "depth", "packed", "ragged/ragged_flat_values"}
    [batch] = tfr_ops.open_dataset(project.dataset).to_numpy(batch_size=3, shuffle=False)
    assert (batch["label"].tolist(), batch["stars"].tolist()) == ([1, 0, -1], [0, 1, 2])
    assert [batch[name].shape for name in ("image", "grid", "raw")] == [(3, 4, 4, 3), (3, 2, 3), (3, 2, 2)]


def test_the_features_json_of_early_tfds(project):
    def node(kind, **content):
        return {"type": f"tensorflow_datasets.core.features.{kind}", "content": content}

    x, y = node("Tensor", shape=[1, 2], dtype="int64"), node("ClassLabel", num_classes=2)
    project.put(
        "1.0.0/features.json", json.dumps(node("FeaturesDict", x=node("Sequence", feature=x, length=None), y=y))
    )
    project.put("1.0.0/y.labels.txt", "no\nyes\n")
    project.put("1.0.0/a.tfrecord", wire.tfrecord([wire.example({"x": wire.ints(1, 2), "y": wire.ints(1)})]))

    assert init(project)["features"] == {
        "x": {"type": "int64", "shape": [None, 1, 2]},
        "y": {"type": "class_label", "names": ["no", "yes"]},
    }


def test_a_features_json_of_something_else_is_a_note(project):
    shutil.copytree(EXPORTS / "tfds", project.raw)
    project.put("features.json", '["label"]')

    assert init(project)["features"]["label"] == "int64"
    assert "features.json is not as TensorFlow Datasets writes it" in project.notes


def test_spark(project):
    features = init_and_run(project, EXPORTS / "spark.parquet")["features"]

    found = columns(project)
    assert found["features"] == [[0, 0, 7, 0], [1, 2, 3, 4], [0, 0, 0, 0], None]
    assert [found[name][3] for name in ("words.indices", "name", "price", "day", "at", "wait")] == [
        *([9], "row 3", 1.25),
        *(datetime(2024, 1, 31), datetime(1, 1, 3), 3_000_000),
    ]
    assert (features["features"]["shape"], noted(project)) == ([4], {"words.indices", "matrix", "wait"})


@needs_later_arrow
def test_polars(project):
    pytest.importorskip("pyarrow", minversion="26")  # Earlier releases refuse a null in a fixed-size list.
    assert init_and_run(project, EXPORTS / "polars.parquet")["features"]["grid"]["shape"] == [2, 2]
    assert columns(project) == {
        "pair": [[1.5, 2], None, [3, 4]],
        "grid": [[1, 2, 3, 4], [5, 6, 7, 8], None],
        "text": ["007", "", "longer than twelve bytes: é"],
        "city": ["Oslo", None, "NA"],
        "size": ["S", "L", "S"],
        "tags": [["a", "b"], [], None],
        "user.name": ["a", None, None],
        "user.id": [2**53 + 1, None, -1],
        "wait": [648_000_000, None, -1],
        "clock": ["01:02:03.000000000", "00:00:00.000000000", None],
        "blob": [b"\xff\x00", b"", None],
    }


@pytest.mark.parametrize("version", ["V1", "V2"])
@needs_later_arrow
def test_duckdb(project, tmp_path, version):
    key = "123e4567-e89b-12d3-a456-426614174000"
    select = f"""SELECT 'row ' || n AS text, n * 9007199254740993 AS id, n / 10 AS share, '{key}'::UUID AS key,
        '{{"a": 1}}'::JSON AS extra, 'b'::ENUM('a', 'b') AS kind, MAP {{'k': n}} AS counts, [n, 2]::INT[2] AS pair,
        18446744073709551615::UBIGINT AS big, INTERVAL 3 DAY AS wait, TIMESTAMPTZ '2024-01-31 12:00:00+01' AS seen
        FROM range(200) AS numbers(n)"""
    duckdb.connect().execute(f"COPY ({select}) TO '{tmp_path}/a.parquet' (PARQUET_VERSION {version})")

    init_and_run(project, tmp_path / "a.parquet")

    assert [list(row.values()) for row in project.rows()] == [
        [
            *(f"row {n}", n * (2**53 + 1), n / 10, key, '{"a": 1}', "b", ["k"], [n], [n, 2], str(2**64 - 1)),
            *(np.int32([0, 3, 0]).tobytes(), datetime(2024, 1, 31, 11)),
        ]
        for n in range(200)
    ]
    assert noted(project) == {"big", "wait"}


def test_pandas(project):
    frame = {
        "month": pd.PeriodIndex(["2024-01", None], freq="M"),
        "wait": pd.to_timedelta([648, None], unit="s"),
        "seen": pd.DatetimeIndex([datetime(2024, 1, 31, tzinfo=UTC), None]).as_unit("ns").tz_convert("Asia/Tokyo"),
        "tick": pd.to_datetime([1, 2], unit="ns"),
        "count": pd.array([2**53 + 1, None], "Int64"),
        "kind": pd.Categorical([10, 20]),
        "half": np.float16([0.5, 65504]),
        "range": pd.IntervalIndex.from_breaks([0, 1, 3]),
    }
    project.put("a.parquet", pd.DataFrame(frame).to_parquet())

    init_and_run(project)

    assert columns(project) == {
        "month": [datetime(2024, 1, 1), None],
        "wait": [648_000_000, None],
        "seen": [datetime(2024, 1, 31), None],
        "tick": ["1970-01-01 00:00:00.000000001", "1970-01-01 00:00:00.000000002"],
        "count": [2**53 + 1, None],
        "kind": [10, 20],
        "half": [0.5, 65504],
        "range.left": [0, 1],
        "range.right": [1, 3],
    }
    assert noted(project) == {"month", "wait", "tick", "range"}


@needs_later_arrow
def test_arrows_tensors_views_and_other_extension_types(project):
    pytest.importorskip("pyarrow", minversion="25")  # Earlier releases cannot write a list_view.
    flat = pa.array([range(6)], pa.list_(pa.int32(), 6))
    values = {
        "tensor": pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.int32(), [2, 3]), flat),
        "turned": pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.int32(), [2, 3], permutation=[1, 0]), flat),
        "flag": pa.ExtensionArray.from_storage(pa.bool8(), pa.array([1], pa.int8())),
        "words": pa.array([["a"]], pa.list_(pa.string_view())),
        "view": pa.array([[1, 2]], pa.list_view(pa.int64())),
        "money": pa.array([125]),
    }
    schema = pa.table(values).schema.set(5, pa.field("money", pa.int64(), metadata={"ARROW:extension:name": "cents"}))
    project.put("a.parquet", parquet(pa.table(values, schema)))

    assert init_and_run(project)["features"]["tensor"] == {"type": "int64", "shape": [2, 3]}
    assert list(project.rows()[0].values()) == [[*range(6)], [*range(6)], True, ["a"], [1, 2], 125]
    assert (project.rows()[0]["flag"] is True, noted(project)) == (True, {"turned", "money"})


def test_one_column_fills_less_than_half_of_the_sample(project, monkeypatch):
    monkeypatch.setattr("tfr_ops.readers.drafting.sample.SAMPLE_SIZE", 100_000)
    project.put(
        "a.parquet",
        parquet({"text": ["x" * 1000] * 400}, row_group_size=10, compression="zstd", write_statistics=False),
    )

    assert "a sample of 120 records" in project.cli("init", project.raw).stdout
