"""Boxes that are rotated or in fractions, NaN in COCO, and annotations without bounds."""

import json
import math

import pytest

from tests.formats.test_detection import BOXES, POINTS, boxes, coco, voc
from tests.support.formats import LENIENT, picture, published, put_all, run_inferred
from tests.support.pictures import refusal
from tfr_ops.limits import PastLimit
from tfr_ops.readers.coco.scanning import CocoScanner

WIDE = [8, 9, 16, 6]
AS_GIVEN = [0.25, 0.375, 0.75, 0.625]
ON_END = [0.4062, 0.1667, 0.5938, 0.8333]
REACH = 11 / math.sqrt(2)
ASLANT = [0.5 - REACH / 32, 0.5 - REACH / 24, 0.5 + REACH / 32, 0.5 + REACH / 24]


def put_coco(project, *annotations):
    put_all(project, {"a.json": coco(annotations), "0.png": picture()})


def put_voc(project, more, box=(8, 9, 24, 15)):
    put_all(project, {"a.xml": voc(("dog", box)).replace("</object>", f"{more}</object>"), "a.png": picture()})


def assert_box(project, expected):
    run_inferred(project)
    assert boxes(project.rows()[0]) == [pytest.approx(expected, abs=2e-4)]


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"attributes": {"rotation": 90.0}, "segmentation": []}, ON_END),
        ({"attributes": {"rotation": 315}}, ASLANT),
        ({"attributes": {"rotation": 90}, "segmentation": [[8, 9, 24, 9, 24, 15, 8, 15]]}, ON_END),
        ({"attributes": {"rotation": 90}, "segmentation": [[8, 9, 24, 12, 16, 15]]}, AS_GIVEN),
        ({"attributes": {"rotation": 0.0}}, AS_GIVEN),
        ({"angle": 90, "segmentation": [[8, 9, 24, 12, 16, 15]]}, AS_GIVEN),
        ({"attributes": {"rotation": "left"}}, AS_GIVEN),
        ({"bbox": [8, 9, 24, 15], "bbox_mode": 0}, AS_GIVEN),
    ],
)
def test_a_coco_box_is_the_upright_one_around_its_object(project, more, expected):
    put_coco(project, {"bbox": WIDE} | more)
    assert_box(project, expected)


def test_cvats_rotated_voc_box_is_the_upright_one_around_its_object(project):
    put_voc(project, "<attributes><attribute><name>rotation</name><value>45.0</value></attribute></attributes>")
    assert_box(project, ASLANT)


def test_rolabelimgs_box_is_the_upright_one_around_its_object(project):
    box = f"<robndbox><cx>16</cx><cy>12</cy><w>16</w><h>6</h><angle>{math.pi / 2}</angle></robndbox>"
    put_all(project, {"a.xml": f"<annotation><object><name>dog</name>{box}</object></annotation>", "a.png": picture()})
    assert_box(project, ON_END)


@pytest.mark.parametrize(
    ("annotation", "said"),
    [
        ({"bbox": [0.25, 0.25, 0.5, 0.5]}, "in fractions"),
        ({"bbox": WIDE, "rotation": 30}, "`rotation`"),
        ({"bbox": WIDE, "angle": 90}, "`angle`"),
    ],
)
def test_a_coco_box_that_is_in_doubt_blocks(project, annotation, said):
    put_coco(project, annotation)
    project.spec()
    message = refusal(project)
    assert "a.json" in message
    assert said in message


def test_a_voc_box_in_fractions_blocks(project):
    put_voc(project, "", (0.25, 0.25, 0.75, 1))
    project.spec()
    assert "in fractions" in refusal(project)


def test_nan_that_no_feature_needs_is_read(project):
    text = coco([{"bbox": WIDE, "score": -math.inf, "area": math.nan, "segmentation": math.nan}])
    put_all(project, {"a.json": text.replace('"a"', '"a \\" NaN"'), "0.png": picture()})
    assert_box(project, AS_GIVEN)
    [row] = project.rows()
    assert (row["image/object/area"], row["image/object/class/text"]) == ([96], ['a " NaN'])


@pytest.mark.parametrize(
    "more",
    [
        {"bbox": [1, 1, math.nan, 4]},
        {"category_id": math.nan},
        {"keypoints": [math.nan, 1, 2]},
        {"caption": math.nan},
        {"segmentation": [[1, 1, 5, math.nan, 9, 9]]},
        {"segmentation": math.nan},
    ],
    ids=str,
)
def test_nan_that_a_feature_needs_is_a_bad_record(project, more):
    unlabelled = {"bbox": WIDE, "image_id": 1, "keypoints": [math.nan, math.nan, 0]}
    text = coco([{"bbox": WIDE} | more, unlabelled], [(24, 32)] * 2)
    put_all(project, {"a.json": text, "0.png": picture(), "1.png": picture(1)})
    features = BOXES | {POINTS: {"type": "float32", "shape": [None, 1, 3]}, "image/mask": "mask"}

    result = published(project, features | {"image/caption": {"type": "string", "shape": [None]}}, **LENIENT)

    assert [(reject.index, reject.reason) for reject in project.quarantine(result)] == [(0, "bad annotation")]
    assert [row[POINTS] for row in project.rows()] == [[0, 0, 0]]


@pytest.mark.parametrize("size", range(1, 12))
def test_json_is_scanned_alike_wherever_its_blocks_end(size):
    content = ["\\", '"NaN' + "[" * 70, -math.inf, "a long Infinityyyyyyyyyyyy\\\\", {"NaN": [math.nan, True, -1]}]
    data = json.dumps(content).encode()
    scanner = CocoScanner()
    scanned = b"".join(scanner.scan(data[at : at + size] for at in range(0, len(data), size)))
    assert json.dumps(scanner.restored(json.loads(scanned, parse_constant=pytest.fail))).encode() == data


def test_coco_that_is_nested_too_deeply_blocks(project):
    put_all(project, {"a.json": coco([{"bbox": WIDE, "x": 7}]).replace("7", "[" * 900 + "]" * 900), "0.png": picture()})
    project.spec(**LENIENT)
    assert "a.json is nested deeper than the limit of 64 levels" in refusal(project)


def test_one_annotation_without_end_is_refused():
    blocks = [b'{"annotations": [{"bbox": [', *[b"0," * 2**20] * 20]
    with pytest.raises(PastLimit, match="16 MiB"):
        list(CocoScanner().scan(blocks))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("<annotation>" + "<a>" * 100_000 + "</a>" * 100_000 + "</annotation>", "limit of 64 levels"),
        ("<annotation>" + "<a/>" * 2**21 + "</annotation>", "limit of 8 MiB"),
        ('<!DOCTYPE annotation [<!ATTLIST a b CDATA "c">]><annotation/>', "declares XML entities or attributes"),
    ],
    ids=["deep", "wide", "defaults"],
)
def test_xml_past_a_limit_is_a_bad_record(project, text, said):
    put_all(project, {"a.xml": voc(), "a.png": picture(), "b.xml": text, "b.png": picture(1)})
    [reject] = project.quarantine(published(project, **LENIENT))
    assert (reject.file, said in reject.message) == ("b.xml", True)


def test_a_list_of_masks_of_too_many_pixels_is_refused_before_any_is_drawn(project):
    annotations = [{"image_id": 1, "category_id": 1, "bbox": WIDE}] * 100
    images = [{"id": 1, "file_name": "a.png", "width": 8000, "height": 6000}]
    content = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "cat"}]}
    put_all(project, {"a.json": json.dumps(content), "a.png": picture()})
    project.spec({"image/encoded": "image", "masks": {"type": "mask", "shape": [None]}}, source={"format": "coco"})
    assert "100 masks decodes to more than the limit of 2048 MiB" in refusal(project)
