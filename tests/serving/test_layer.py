"""The layer gives the stored value or refuses the request, and it can be exported and saved."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image

import tfr_ops
from tests.support.photos import photo
from tests.support.reading import optional
from tests.support.requests import assert_same, publish, stored

pytestmark = pytest.mark.tensorflow

REFUSED = "refused"
ZONED = "2024-01-05 23:30:00-05:00"
LONG_TEXTS = ["1234567890123456789", "9007199254740993.4", "0.49999999999999999999", "-9223372036854775808"]
SQL_CASES = [
    # An expression, values for which the layer gives what is stored, and values that it refuses.
    ("hour(s::TIMESTAMP) + 100 * hour(s::TIMESTAMPTZ) + 10000 * day(s::DATE)", [ZONED], []),
    ("TRY_CAST(s AS TIMESTAMP)", ["2024-02-30", "2024-01-05 23:30:00.1234567", "soon"], ["2024/01/05"]),
    ("TRY_CAST(s AS BIGINT)", [*LONG_TEXTS, "9223372036854775808", "-2.5", "1e3", "a"], ["1_000", "0x1F"]),
    ("CASE WHEN s LIKE '0x%' THEN 0 ELSE coalesce(TRY_CAST(s AS DOUBLE), 1) END", ["0x1F", "a"], ["1_0"]),
    ("TRY_CAST(n AS DECIMAL(4, 1))", [999, 1000], []),
    ("TRY(n::DECIMAL(18, 3) * n::DECIMAL(18, 3))", [10**5, 10**7], []),
    ("CAST(n * 1.0 AS BIGINT)", [10**13], [2**53 + 1]),
    ("round(n * 0.125, 2)", [3, 2**60], []),
    ("TRY(n::HUGEINT * n > 0)", [2**31], [2**40]),
    ("TRY(-(n::INTEGER))", [1, -(2**31)], []),
    ("round(y, 2)", [2.675, 0.125, -78.005], []),
]


def answer(layer, name, value):
    """The only output for one record, whose only input has this name."""
    import tensorflow as tf

    try:
        [values] = layer({name: np.array([value])}).values()
    except tf.errors.InvalidArgumentError:
        return REFUSED
    return values.numpy()[0]


def opened(project, text, features, **sections):
    project.put("a.csv", text)
    project.spec(features, shards={"shuffle": False}, **sections)
    assert project.run().status == "published"
    return tfr_ops.open_dataset(project.dataset)


@pytest.mark.parametrize(("expression", "equal", "refused"), SQL_CASES, ids=[case[0] for case in SQL_CASES])
def test_sql_gives_the_stored_value_or_refuses_even_inside_try(project, expression, equal, refused):
    name, kind = {str: ("s", "string"), int: ("n", "int64"), float: ("y", "float64")}[type(equal[0])]
    derive = {"derive": {"result": {"expression": expression, "optional": True}}}
    rows = [{name: value} for value in equal + refused]
    dataset, kept = publish(project, {name: kind}, rows, [derive], shards={"shuffle": False})
    layer = dataset.preprocessing_layer(["result"])

    expected = stored(dataset)["result"].tolist()[: len(equal)] + [REFUSED] * len(refused)
    assert len(kept) == len(rows)
    assert [answer(layer, name, row[name]) for row in rows] == expected


@pytest.mark.parametrize(
    ("feature", "source", "equal", "refused"),
    [
        (optional("float64"), {"decimal": ",", "missing": [-999]}, ["1.234", "1.234,5", "-999,0"], ["1.5", "1e400"]),
        ("int64", {"thousands": ","}, ["1,234", "1234567890123456789"], ["1,23"]),
        ("float32", {}, ["1.5", "1.234"], []),
        ("float32", {}, ["15"], ["1.234"]),
        (optional("string"), {"trim": True, "missing": ["?"]}, [" a ", "  ", "?\N{NO-BREAK SPACE}"], []),
        ({"type": "timestamp", "format": "%Y-%d-%m"}, {}, [], ["2024-03-04"]),
        ("timestamp", {}, [ZONED], ["2024-01-05-05", "2024-01-05 10:00+25:00", 1706711400]),
    ],
)
def test_text_is_read_by_the_rules_of_its_source_or_refused(project, feature, source, equal, refused):
    text = "x;y\n" + "".join(f"{cell};1\n" for cell in equal or refused)
    dataset = opened(project, text, {"x": feature, "y": "int64"}, source={"delimiter": ";"} | source)
    layer = dataset.preprocessing_layer(["x"])

    expected = stored(dataset)["x"].tolist()[: len(equal)] + [REFUSED] * len(refused)
    assert [answer(layer, "x", cell) for cell in equal + refused] == expected


def saved(image, kind, orientation, **options):
    exif = Image.Exif()
    exif[0x112] = orientation
    image.save(file := io.BytesIO(), kind, exif=exif, **options)
    return file.getvalue()


def with_comment(jpeg, comment):
    return jpeg[:2] + b"\xff\xfe" + (len(comment) + 2).to_bytes(2) + comment + jpeg[2:]


def test_the_orientation_is_found_wherever_it_lies_and_nowhere_else(project):
    image = photo(1)
    turned = saved(image, "JPEG", 6, quality=95)
    files = [
        with_comment(turned, b" " * 5000),
        with_comment(saved(image, "JPEG", 1, quality=95), turned[:100]),
        saved(image, "PNG", 8, icc_profile=np.random.default_rng(0).bytes(5000)),
        saved(image, "PNG", 9),
    ]
    resize = {"resize": {"size": [32, 32], "mode": "stretch", "format": "png"}}
    dataset, kept = publish(project, {"image": "image"}, [{"image": file} for file in files], [resize])

    served = dataset.preprocessing_layer(["image"])({"image": [row["image"] for row in kept]})["image"].numpy()

    assert len(kept) == len(files)
    assert np.abs(served.astype(int) - stored(dataset)["image"]).mean(axis=(1, 2, 3)).max() < 2


@pytest.fixture
def tagged(project):
    features = {"UnitPrice": "float32", "tags": {"type": "string", "shape": [None]}, "class": "int64", "a b": "int64"}
    transforms = [{"standardize": ["UnitPrice"]}, {"vocabulary": ["tags"]}]
    text = "UnitPrice;tags;class;a b\n1,5;['a', 'b'];1;3\n2,5;['b'];2;4\n"
    return opened(project, text, features, source={"decimal": ","}, transforms=transforms)


def test_the_documented_export_takes_a_list_and_keeps_the_names_of_its_inputs(tagged, tmp_path):
    import keras
    import tensorflow as tf

    layer = tagged.preprocessing_layer()
    archive = keras.export.ExportArchive()
    archive.track(layer)
    archive.add_endpoint(
        "serve", lambda request: list(layer(request).values()), input_signature=[layer.serving_signature]
    )
    archive.write_out(str(tmp_path / "model"), verbose=False)
    model = tf.saved_model.load(str(tmp_path / "model"))
    request = {
        "UnitPrice": tf.constant([1.5, 2.5]),
        "tags": tf.constant([["a", "b"], ["b", ""]]),
        "tags_lengths": tf.constant([2, 1], tf.int64),
        "class_": tf.constant([1, 2], tf.int64),
        "a_b": tf.constant([3, 4], tf.int64),
    }

    served = model.signatures["serving_default"](**request)

    expected = stored(tagged)
    assert_same({name: served[f"output_{at}"].numpy() for at, name in enumerate(expected)}, expected)
    with pytest.raises(tf.errors.InvalidArgumentError, match="lengths of tags do not fit"):
        model.signatures["serving_default"](**request | {"tags_lengths": tf.constant([3, 1], tf.int64)})


def test_a_keras_model_with_the_layer_is_saved_and_loads_without_the_dataset(project, tagged, tmp_path):
    import keras
    import tensorflow as tf

    inputs = {"UnitPrice": keras.Input((), name="UnitPrice", dtype="string")}
    expected = stored(tagged, features=["UnitPrice"])
    keras.Model(inputs, tagged.preprocessing_layer(["UnitPrice"])(inputs)).save(tmp_path / "model.keras")
    shutil.rmtree(project.dataset)

    served = keras.models.load_model(tmp_path / "model.keras")({"UnitPrice": tf.constant(["1,5", "2,5"])})

    assert_same({name: values.numpy() for name, values in served.items()}, expected)
