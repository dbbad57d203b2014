"""`preprocess`, the layer and `skew`, as their users meet them."""

import json
import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image

import tfr_ops
from tests.support.feed import FEATURES as ORDERS
from tests.support.feed import name_of, orders
from tests.support.photos import jpeg, photo
from tests.support.requests import assert_same, exported, publish, stored
from tfr_ops import DataError, UsageError
from tfr_ops.expressions import expression
from tfr_ops.spec import digest

FEATURES = {
    "price": {"type": "float32", "column": "Unit Price"},
    "city": "string",
    "tip": {"type": "float32", "optional": True},
    "label": "class_label",
}
CSV = "Unit Price,city,tip,label\n1.5,Oslo,?,a\n2.5,Lima,1,b\n"
TRANSFORMS = [{"filter": "price > 0"}, {"derive": {"double": "price * ${RATE:-2}"}}, {"vocabulary": ["city"]}]
CODE = "import pyarrow.compute as pc\ndef add(t):\n    return t.append_column('half', pc.divide(t['price'], 2))\n"


def start(project, transforms=TRANSFORMS):
    project.put("a.csv", CSV)
    project.spec(FEATURES, source={"missing": ["?"]}, transforms=transforms, shards={"shuffle": False})
    assert project.run().status == "published"
    project.path.unlink()
    return tfr_ops.open_dataset(project.dataset)


@pytest.mark.parametrize("form", [list, pd.DataFrame, pa.Table.from_pylist])
def test_raw_records_in_any_form_need_no_spec_no_variable_and_no_label(project, monkeypatch, form):
    monkeypatch.setenv("RATE", "3")
    dataset, names = start(project), ["double", "city", "tip"]
    monkeypatch.delenv("RATE")
    rows = [{"Unit Price": "1.5", "city": "Oslo", "tip": "?"}, {"Unit Price": "2.5", "city": "Lima", "tip": "1"}]

    assert_same(dataset.preprocess(form(rows), names, masks=True), stored(dataset, features=names, masks=True))
    again = pickle.loads(pickle.dumps(dataset)).preprocess({"price": -1, "city": "Rome"}, names)
    assert {name: own.tolist() for name, own in again.items()} == {"double": [-3], "city": [0], "tip": [0]}


def test_a_misspelt_key_of_an_optional_input_is_warned_of(project, recwarn):
    dataset = start(project)
    dataset.preprocess({"city": "Oslo", "request id": 7}, ["tip"])
    assert not [it for it in recwarn if "meant" in str(it.message)]
    with pytest.warns(UserWarning, match='lack "tip", which is taken as missing. Was "tips" meant'):
        dataset.preprocess({"city": "Oslo", "tips": 2}, ["tip"])


@pytest.mark.parametrize(
    ("row", "features", "message"),
    [
        ({"city": "Oslo"}, ["double"], 'lack "Unit Price"'),
        ({"price": "cheap"}, ["price"], 'Record 0, feature "price": "cheap" is not a'),
        ({"label": "c"}, ["label"], '"c" is a new class'),
    ],
)
def test_a_bad_request_names_the_record_and_the_feature(project, row, features, message):
    with pytest.raises(DataError, match=message):
        start(project).preprocess([row], features)


def test_python_comes_from_the_callers_path_and_is_checked_and_no_tensorflow_is_imported(project, tmp_path):
    (project.folder / "halve.py").write_text(CODE)
    dataset = start(project, [{"python": {"function": "halve:add", "features": {"half": "float32"}}}])
    script = f"import sys, tfr_ops\ndataset = tfr_ops.open_dataset({project.dataset!r})\n"
    script += "print(dataset.preprocess({'price': 3}, ['half']), 'tensorflow' in sys.modules)"

    output = subprocess.check_output([sys.executable, "-c", script], cwd=project.folder, text=True)

    assert output == "{'half': array([1.5], dtype=float32)} False\n"
    with pytest.raises(UsageError, match="not on Python's path"):
        dataset.preprocess({"price": 3}, ["half"])
    (project.folder / "halve.py").write_text(CODE.replace("2", "4"))
    with pytest.raises(UsageError, match=r"other code or variables for transforms\.0\.python"):
        dataset.preprocess({"price": 3}, ["half"], code=project.folder)


def test_a_variable_that_may_be_secret_is_not_stored_and_is_checked(project, monkeypatch):
    monkeypatch.setenv("CITY_SALT", "pepper-9000")
    dataset = start(project, [{"derive": {"city": "md5(city || '${CITY_SALT}')"}}])
    files = [path for path in Path(project.dataset).rglob("*") if path.is_file()]

    assert not any(b"pepper-9000" in path.read_bytes() for path in files)
    assert dataset.preprocess({"city": "Oslo"}, ["city"])["city"][0] == stored(dataset)["city"][0]
    monkeypatch.setenv("CITY_SALT", "other")
    with pytest.raises(UsageError, match="other code or variables"):
        tfr_ops.open_dataset(project.dataset).preprocess({"city": "Oslo"}, ["city"])


def test_a_version_without_a_plan_is_served_from_its_written_transforms(project):
    dataset = start(project)
    path = Path(project.dataset, "versions/00000001.json")
    version = json.loads(path.read_text())
    del version["contract"]["plan"]
    expanded = json.loads(json.dumps(TRANSFORMS).replace("${RATE:-2}", "2"))
    version["contract"]["recipe"] = digest(expanded, None, [["double"]])  # As format 1 has it.
    path.write_text(json.dumps(version))

    assert (
        tfr_ops.open_dataset(project.dataset).preprocess({"price": 1.5}, ["double"])["double"]
        == stored(dataset)["double"][0]
    )


@pytest.mark.tensorflow
@pytest.mark.parametrize(("mode", "orientation"), [("stretch", 1), ("crop", 6), ("pad", 7), ("fit", 3)])
def test_images_are_served_exactly_by_preprocess_and_closely_by_the_layer(project, tmp_path, mode, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    photo(1).save(path := tmp_path / "photo.jpg", exif=exif, quality=95)
    rows = [{"image": path.read_bytes()}, {"image": jpeg(photo(2))}]
    dataset, kept = publish(
        project, {"image": "image"}, rows, [{"resize": {"size": [48, 64], "mode": mode, "format": "png"}}]
    )
    expected = stored(dataset, features=["image"])

    assert_same(dataset.preprocess(kept, ["image"]), expected)
    served = exported(dataset.preprocessing_layer(["image"]), tmp_path / "model")(kept)["image"]
    assert np.abs(served.astype(int) - expected["image"]).mean() < 2
    with pytest.raises(DataError, match="never opened as a file"):
        dataset.preprocess({"image": str(path)}, ["image"])


@pytest.mark.tensorflow
def test_the_layer_refuses_what_it_cannot_do_and_fails_a_request_that_would_be_quarantined(project):
    import tensorflow as tf

    dataset = start(project, [{"derive": {"sum": "md5(city)", "ratio": "1 / price"}}])

    with pytest.raises(UsageError, match=r"transforms\.0\.derive cannot .* the function md5\(\)"):
        dataset.preprocessing_layer()
    layer = dataset.preprocessing_layer(["ratio", "tip"])
    assert {name: own.numpy().tolist() for name, own in layer({"price": [0.5]}).items()} == {"ratio": [2], "tip": [0]}
    with pytest.raises(tf.errors.InvalidArgumentError, match="ratio is invalid"):
        layer({"price": tf.constant([1.0, 0.0])})


def skew(project, table, *options):
    table.drop(columns="late").to_csv(logs := project.folder / "logs.csv", index=False)
    result = project.cli("skew", project.dataset, logs, "--json", *options)
    return result.exit_code, [(own["check"], own["feature"]) for own in json.loads(result.stdout)["findings"]]


def publish_orders(project, days, **validation):
    transforms = [
        {"filter": "miles < 20"},
        {"standardize": ["fare"]},
        {"vocabulary": {"features": ["code", "city"], "grow": True}},
    ]
    project.spec(
        ORDERS, uri="{partition}/", transforms=transforms, validation={"tensorflow": False, "tfdv": False} | validation
    )
    for day in range(days):
        project.put(f"{name_of(day)}/a.csv", orders(day).to_csv(index=False))
        assert project.run(name_of(day)).findings == []


@pytest.mark.tensorflow
def test_the_layer_reads_a_count_of_time_in_its_unit_or_refuses_it(project):
    import tensorflow as tf

    counts = {"seconds": 1706711400, "%s": 1706711400, "nanoseconds": 1706711400 * 10**9}
    others = {"excel": 45322, "%Y%m%d": 20240131}
    casts = {unit: {"type": "timestamp", "format": unit} for unit in counts | others}
    dataset, _ = publish(project, dict.fromkeys(casts, "int64"), [counts | others], [{"cast": casts}])
    layer = dataset.preprocessing_layer(list(counts))

    def serve(row):
        return {name: own.numpy() for name, own in layer({name: np.array([own]) for name, own in row.items()}).items()}

    assert_same(serve(counts), stored(dataset, features=list(counts)))
    for invalid in ({"seconds": 1706711400_000}, {"nanoseconds": 1}):
        with pytest.raises(tf.errors.InvalidArgumentError, match="is invalid"):
            serve(counts | invalid)
    for unit in others:
        with pytest.raises(UsageError, match=f'read as a time in the format "{unit}"'):
            dataset.preprocessing_layer([unit])


@pytest.mark.tensorflow
def test_the_layer_takes_iso_text_for_a_source_that_had_unix_times(project):
    import tensorflow as tf

    project.put("a.csv", "t\n1706711400\n")
    project.spec({"t": {"type": "timestamp", "format": "seconds"}})
    project.run()
    layer = tfr_ops.open_dataset(project.dataset).preprocessing_layer()

    assert layer({"t": tf.constant(["2024-01-31T14:30:00", "1706711400"])})["t"].numpy().tolist() == [1706711400e6] * 2
    with pytest.raises(tf.errors.InvalidArgumentError, match="is invalid"):
        layer({"t": tf.constant(["soon"])})


@pytest.mark.tensorflow
@pytest.mark.parametrize("unit", ["seconds", "milliseconds"])
def test_the_layer_rounds_a_fraction_of_unix_time_as_a_run_does(project, unit):
    import tensorflow as tf

    counts = ["1706711400.25", "1706711400.1234567", "1706711400", "-0.0000015", "1.7e9"]
    project.put("a.csv", "\n".join(["t", *counts]))
    project.spec({"t": {"type": "timestamp", "format": unit}})
    project.run()
    dataset = tfr_ops.open_dataset(project.dataset)
    layer, expected = dataset.preprocessing_layer(), sorted(stored(dataset)["t"].tolist())

    for given in (tf.constant(counts), tf.constant(list(map(float, counts)), tf.float64)):
        assert sorted(layer({"t": given})["t"].numpy().tolist()) == expected
    for invalid in ("1.5e300", "inf", "1.5.2"):
        with pytest.raises(tf.errors.InvalidArgumentError, match="is invalid"):
            layer({"t": tf.constant([invalid])})


def test_a_request_is_read_although_one_with_other_keys_comes_in_meanwhile(project, monkeypatch):
    dataset, names = start(project), ["city", "tip"]
    # The warning about "tips" is a point at which another thread could take over.
    monkeypatch.setattr(warnings, "warn", lambda *_, **__: dataset.preprocess({"city": "Lima", "tip": 1}, names))

    assert dataset.preprocess({"city": "Rome", "tips": 1}, names)["city"].tolist() == [0]


def test_skew_holds_logs_to_the_specs_ranges(project):
    publish_orders(project, 3, features={"miles": {"max": 19.99}})

    found = skew(project, orders(3, miles=lambda own: own.miles.mask(own.index == 0, 19.995)))
    assert found == (3, [("range", "miles")])


def test_skew_leaves_out_a_filter_on_a_label_that_the_logs_do_not_know_yet(project):
    project.put("a.csv", "x,y\n" + "".join(f"{at},1\n" for at in range(100)))
    project.spec({"x": "float32", "y": {"type": "int64", "optional": True}}, transforms=[{"filter": "y IS NOT NULL"}])
    project.run()

    assert skew(project, pd.DataFrame({"x": range(100), "y": None, "late": None}), "--feature", "x") == (0, [])


def test_skew_says_when_a_filter_drops_the_logs(project):
    publish_orders(project, 1)

    assert skew(project, orders(1, miles=lambda own: own.miles * 1609)) == (3, [("filtered", None)])


def test_skew_is_quiet_on_honest_logs_and_finds_a_unit_a_spelling_and_a_type(project):
    publish_orders(project, 8)

    assert skew(project, orders(20, 2000)) == (0, [])
    assert skew(project, orders(20, fare=lambda own: own.fare * 100)) == (3, [("drift", "fare")])
    assert skew(project, orders(20, city=lambda own: own.city.str.upper())) == (3, [("domain", "city")])
    assert skew(project, orders(20, miles="far")) == (3, [("bad_records", None)])


def test_skew_finds_an_input_that_was_renamed_lost_or_masked(project):
    publish_orders(project, 8)
    honest, inputs = orders(20, 2000), ["--feature", "fare", "--feature", "tip", "--feature", "city"]
    renamed = honest.rename(columns={"fare": "total"})

    assert skew(project, honest.drop(columns="code"), *inputs) == (0, [])
    assert skew(project, honest.drop(columns="tip"), *inputs) == (3, [("presence", "tip")])
    assert skew(project, honest.assign(tip=honest.tip.fillna(-999), tip_mask=honest.tip.notna())) == (0, [])
    assert skew(project, honest.assign(tip_mask=False)) == (3, [("presence", "tip")])
    assert skew(project, renamed, *inputs) == (3, [("columns", "fare")])
    unnamed = project.cli("skew", project.dataset, project.folder / "logs.csv").output
    assert "no skew in 6 of 8 features" in unnamed and "no fare, late. They have total," in unnamed


def test_a_false_mask_makes_an_optional_input_missing(project):
    rows = [{"tip": 7, "tip_mask": False}, {"tip": 7, "tip_mask": True}, {"tip": 7}]

    batch = start(project).preprocess(rows, ["tip"], masks=True)

    assert (batch["tip"].tolist(), batch["tip_mask"].tolist()) == ([0, 7, 7], [False, True, True])


@pytest.mark.tfdv
def test_skew_compares_a_categorical_number_by_its_values(project):
    rules = "int_domain { is_categorical: true } skew_comparator { infinity_norm { threshold: 0.1 } }"
    (project.folder / "schema.pbtxt").write_text(f'feature {{ name: "day" type: INT {rules} }}')
    project.put("a.csv", "day\n" + "1\n2\n" * 100)
    project.spec({"day": "int64"}, validation={"tensorflow": False, "schema": "schema.pbtxt"})
    project.run()
    (project.folder / "logs.csv").write_text("day\n" + "1\n1\n2\n" * 100)

    assert "Linfty distance" in project.cli("skew", project.dataset, project.folder / "logs.csv").output


@pytest.mark.tfdv
def test_skew_applies_the_comparators_and_environments_of_a_teams_schema(project):
    (project.folder / "schema.pbtxt").write_text("""
        default_environment: "TRAINING" default_environment: "SERVING"
        feature { name: "late" type: INT presence { min_fraction: 1 } not_in_environment: "SERVING" }
        feature { name: "tip" type: FLOAT presence { min_count: 1 } }
        feature { name: "miles" type: FLOAT skew_comparator { jensen_shannon_divergence { threshold: 0.1 } } }""")
    publish_orders(project, 2, tfdv=True, schema="schema.pbtxt")

    assert skew(project, orders(20, 2000)) == (0, [])
    assert skew(project, orders(20).drop(columns="tip")) == (3, [("schema", "tip")])
    assert ("skew", "miles") in skew(project, orders(20, miles=lambda own: own.miles + 3))[1]


def test_formulas_that_do_not_read_each_other_share_a_query(project, monkeypatch):
    formulas = {"price": "price * 2", "code": "if(city = 'x', city, '1')::INT", "next": "price + 1", "copy": "city"}
    dataset = start(project, [{"derive": formulas}])
    rows = [{"price": 1.5, "city": "Oslo"}, {"price": 2.5, "city": "Lima"}]
    queries = []
    run = expression._run
    monkeypatch.setattr(expression, "_run", lambda *arguments: queries.append(arguments) or run(*arguments))

    batch = dataset.preprocess(rows, formulas)

    assert {name: values.tolist() for name, values in batch.items()} == {
        "price": [3, 5],
        "code": [1, 1],
        "next": [4, 6],
        "copy": [b"Oslo", b"Lima"],
    }
    assert len(queries) == 2
    with pytest.raises(DataError, match=r"Record 1, feature \"code\": .* fails: .*'x'"):
        dataset.preprocess([rows[0], {"price": 1, "city": "x"}, rows[1]], formulas)
