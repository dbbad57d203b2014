"""The `resize` transform."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.support.images import distance, encoded, mark_in, marked, quadrants, textured
from tfr_ops.engine.context import Context
from tfr_ops.errors import UsageError
from tfr_ops.media import decode_image, image_format
from tfr_ops.media.resizing import Resizer
from tfr_ops.media.scaling import halve, scale
from tfr_ops.spec.load import load_spec

PHOTO = {"photo": {"type": "image", "column": "path", "optional": True}}


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize(
    ("mode", "shape", "box"),
    [
        ("stretch", (50, 50), (15, 10, 25, 30)),
        ("fit", (25, 50), (15, 5, 25, 15)),
        ("pad", (50, 50), (15, 17, 25, 27)),
        ("crop", (50, 50), (5, 10, 25, 30)),
    ],
)
def test_each_mode_puts_the_picture_in_its_place(kind, mode, shape, box):
    data = Resizer((50, 50), mode)(encoded(marked((120, 40, 200, 120), 200, 400), kind)).data
    assert (decode_image(data).shape, mark_in(data), image_format(data)) == ((*shape, 3), box, kind.lower())


@pytest.mark.parametrize("size", [(224, 224), (100, 37), (20, 20), (500, 700)])
def test_a_jpeg_decoded_at_a_fraction_matches_a_full_antialiased_resize(size):
    data = encoded(textured(height=375, width=501), subsampling=0)
    expected = Image.fromarray(decode_image(data)).resize(size[::-1], Image.Resampling.BILINEAR)
    assert distance(decode_image(Resizer(size, format="png")(data).data), expected) < 4


@pytest.mark.parametrize("mode", ["stretch", "fit", "crop", "pad"])
def test_any_shape_can_be_resized(mode):
    random = np.random.default_rng(0)
    for height, width, *size in random.choice([1, 2, 3, 7, 9, 33, 100, 301], (150, 4)).tolist():
        result = Resizer(tuple(size), mode)(encoded(Image.new("RGB", (width, height), "white")))
        pixels = decode_image(result.data)
        assert pixels.shape[:2] == (result.y.after, result.x.after)
        assert mode == "fit" or list(pixels.shape[:2]) == size
        assert mode == "pad" or pixels.min() > 250


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("source", ["L JPEG", "RGB JPEG", "CMYK JPEG", "P PNG", "RGBA PNG"])
def test_channels_are_set_whatever_the_source_had(source, channels):
    mode, kind = source.split()
    picture = quadrants().quantize(4) if mode == "P" else quadrants().convert(mode)
    pixels = decode_image(Resizer(channels=channels)(encoded(picture, kind)).data)
    expected = picture.convert("RGB").convert({1: "L", 3: "RGB", 4: "RGBA"}[channels])
    assert distance(pixels, np.asarray(expected).reshape(48, 64, channels)) < 4


def test_what_is_transparent_turns_white():
    picture = Image.new("RGBA", (8, 8))
    picture.paste((0, 0, 0, 255), (0, 0, 4, 8))
    assert decode_image(Resizer()(encoded(picture, "PNG")).data)[0, ::4].tolist() == [[0, 0, 0], [255, 255, 255]]


def test_nearest_invents_no_values_in_a_mask():
    mask = Image.fromarray(np.random.default_rng(0).choice(np.uint8([0, 5, 200]), (40, 40)))
    data = Resizer((17, 17), channels=1, interpolation="nearest")(encoded(mask, "PNG")).data
    assert set(decode_image(data).flat) == {0, 5, 200}


def test_a_jpeg_is_encoded_again_only_for_a_reason():
    data = encoded(textured())
    assert Resizer((240, 320))(data).data == data
    assert len(Resizer(quality=40)(data).data) < len(data) / 2


@pytest.mark.parametrize(
    ("features", "cells", "boxes", "expected"),
    [
        ({"b": {"type": "int64", "shape": [4]}}, '"[20,10,60,40]"', "b", [[10, 15, 30, 30]]),
        (
            {"b": {"type": "float32", "shape": [None, 4]}},
            '"[[20,10,40,30],[0,0,100,60]]"',
            {"features": "b", "order": "xywh", "units": "pixels"},
            [[10, 15, 20, 15, 0, 10, 50, 30]],
        ),
        (
            dict.fromkeys("tlbr", "float64"),
            "0,0.25,0.5,1",
            {"features": list("tlbr"), "order": "yxyx", "units": "fractions"},
            [0.2, 0.25, 0.5, 1],
        ),
    ],
    ids=["xyxy", "several xywh", "four fractions"],
)
def test_named_boxes_follow_and_a_record_without_an_image_is_left_alone(project, features, cells, boxes, expected):
    project.put("1.jpg", encoded(marked((20, 10, 60, 40))))
    project.put("table.csv", f"path,{','.join(features)}\n1.jpg,{cells}\n,{cells}\n")
    project.spec(PHOTO | features, shards={"shuffle": False})
    project.run()
    resize = {"size": [50, 50], "mode": "pad", "boxes": boxes}
    project.spec(PHOTO | features, shards={"shuffle": False}, transforms=[{"resize": resize}])
    project.run()

    moved, alone = project.rows()

    assert mark_in(moved["photo"]) == (10, 15, 30, 30)
    assert [moved[name] for name in features] == [pytest.approx(values) for values in expected]
    assert alone == project.rows(version=1)[1]


@pytest.mark.parametrize(
    ("options", "pixels", "channels"),
    [({"size": [8, 9]}, (8, 9), 3), ({"size": [8, 9], "mode": "fit"}, None, 3), ({"channels": 1}, None, 1)],
)
def test_the_feature_states_what_is_fixed_and_fitting_labels_resizes_nothing(project, options, pixels, channels):
    pipeline = Context(
        load_spec(project.spec(source={"format": "image_folder"}, transforms=[{"resize": options}]))
    ).plan
    assert (pipeline.features["image"].pixels, pipeline.features["image"].channels) == (pixels, channels)
    assert pipeline.passes.needed_to_fit(1, 0) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"feature": "foto", "size": [8, 8]}, 'Did you mean "photo"'),
        ({"feature": "box", "size": [8, 8]}, "is of type float32"),
        ({"size": 224}, r"\[height, width\]"),
        ({"size": [0, 8]}, "greater than 0"),
        ({"size": [60000, 60000]}, "pixels at most"),
        ({"size": [8, 8], "mode": "squash"}, "'stretch', 'fit', 'crop' or 'pad'"),
        ({"feature": "photo"}, "give `size"),
        ({"channels": 4, "format": "jpeg"}, "no alpha"),
        ({"size": [8, 8], "boxes": "box"}, "units: pixels"),
        ({"size": [8, 8], "boxes": ["box", "box"]}, "four features"),
    ],
)
def test_wrong_options_are_rejected_before_any_data_is_read(project, options, message):
    project.spec(PHOTO | {"box": {"type": "float32", "shape": [4]}}, transforms=[{"resize": options}])
    with pytest.raises(UsageError, match=message):
        project.run()


@given(st.lists(st.integers(1, 90), min_size=4, max_size=4), st.sampled_from(["L", "RGBX"]), st.floats(0, 0.4))
def test_our_scaling_equals_pillows(sides, mode, margin):
    height, width, *size = sides
    pixels = np.random.default_rng(sides).integers(0, 256, (height, width, len(mode)), np.uint8)
    left, right = margin * width, (1 - margin) * width
    image = Image.frombuffer(mode, (width, height), pixels, "raw", mode, 0, 1)

    expected = image.resize(size[::-1], Image.Resampling.BILINEAR, (left, 0, right, height))

    assert np.abs(scale(pixels, size, x=(left, right)) - np.array(expected, int).reshape(*size, -1)).max() <= 1


@given(st.integers(1, 40), st.integers(1, 40))
def test_our_halving_equals_pillows(height, width):
    pixels = np.random.default_rng([height, width]).integers(0, 256, (height, width, 4), np.uint8)
    image = Image.frombuffer("RGBX", (width, height), pixels, "raw", "RGBX", 0, 1)
    assert np.array_equal(halve(pixels), np.array(image.reduce(2)))
