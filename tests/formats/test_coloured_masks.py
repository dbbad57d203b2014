"""Masks in colour become ids where the source says which colour is which class."""

import json

import numpy as np
import pytest
from PIL import Image

from tests.formats.test_detection import LABEL, class_names, voc
from tests.support.formats import LENIENT, picture, pixels, published, put_all, reasons, run_inferred
from tests.support.images import encoded
from tests.support.pictures import refusal

BLACK = (0, 0, 0)
RED = (250, 0, 0)
GREY = (128, 128, 128)
LABELMAP = "# label:color_rgb:parts:actions\nweed:250,0,0::\nbackground:0,0,0::\ncrop:128,128,128::\n"
MASKED = {"image": "image", "mask": "mask"}


def mask(*colours, mode="RGB"):
    """Its first row begins with these colours, and the rest has the last."""
    values = np.full((24, 32, 3), colours[-1], np.uint8)
    values[0, : len(colours)] = colours
    image = Image.fromarray(values)
    return encoded(image.quantize() if mode == "P" else image.convert(mode), "PNG")


def first_ids(project, feature):
    return [pixels(row[feature])[0, :3].tolist() for row in project.rows()]


def put_voc(project, drawn):
    files = {"JPEGImages/a.png": picture(), "Annotations/a.xml": voc(("crop", (0, 0, 8, 8)), ("weed", (9, 9, 20, 20)))}
    put_all(project, files | {"SegmentationClass/a.png": drawn, "labelmap.txt": LABELMAP})


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_cvats_masks_and_boxes_are_numbered_by_its_labelmap(project, mode):
    put_voc(project, mask(GREY, RED, BLACK, mode=mode))
    run_inferred(project)
    assert first_ids(project, "image/mask") == [[2, 1, 0]]
    assert (project.rows()[0][LABEL], class_names(project)) == ([2, 1], ["", "weed", "crop"])


def test_names_in_another_order_than_the_labelmap_block(project):
    put_voc(project, mask(RED))
    project.spec({"image/encoded": "image", "image/mask": "mask"}, source={"options": {"names": ["crop", "weed"]}})
    assert "labelmap.txt and options.names number the classes differently" in refusal(project)


def test_pascals_classes_have_pascals_colours(project):
    files = {"JPEGImages/a.png": picture(), "Annotations/a.xml": voc(("dog", (0, 0, 8, 8)))}
    put_all(project, files | {"SegmentationClass/a.png": mask((64, 0, 128), (224, 224, 192), (0, 64, 128))})
    run_inferred(project)
    assert first_ids(project, "image/mask") == [[12, 255, 20]]


TABLES = {
    "labelmap.txt": LABELMAP,
    "class_dict.csv": "name,r,g,b\nbackground,0,0,0\nweed, 250, 0, 0\ncrop,128,128,128\n",
    "classes.csv": "color,id,class\n#808080,2,crop\n#FA0000,1,weed\n#000000,0,background\n",
    "label_colors.txt": "0 0 0\tbackground\n250 0 0\tweed\n128 128 128\tcrop\n",
    "dataset_meta.json": json.dumps(
        {"label_map": {"0": "background", "1": "weed", "2": "crop"}, "segmentation_colors": [BLACK, RED, GREY]}
    ),
}


@pytest.mark.parametrize("file", TABLES)
def test_a_table_of_colours_beside_images_and_masks_gives_the_ids(project, file):
    put_all(project, {"images/a.png": picture(), "images/b.png": picture(1), file: TABLES[file]})
    put_all(project, {"masks/a.png": mask(GREY, RED, BLACK), "masks/b.png": mask(GREY, BLACK)})
    assert run_inferred(project)["source"]["format"] == "image_folder"
    assert first_ids(project, "mask") == [[2, 1, 0], [2, 0, 0]]
    assert class_names(project, "mask") == ["background", "weed", "crop"]


@pytest.mark.parametrize(
    ("image", "masks"),
    [
        ("train/a.png", ["train_labels/a_L.png"]),
        ("JPEGImages/a.png", ["SegmentationClass/a.png", "SegmentationObject/a.png"]),
    ],
    ids=["camvid", "cvat"],
)
def test_the_masks_of_well_known_layouts_are_found(project, image, masks):
    put_all(project, {image: picture(), "labelmap.txt": LABELMAP} | dict.fromkeys(masks[1:], mask(BLACK)))
    project.put(masks[0], mask(GREY, RED, BLACK))
    run_inferred(project)
    assert first_ids(project, "mask") == [[2, 1, 0]]


def test_masks_that_hold_ids_keep_them_and_an_unknown_colour_is_a_bad_record(project):
    put_all(project, {f"images/{name}.png": picture() for name in "abc"} | {"labelmap.txt": LABELMAP})
    ids = [(2, 2, 2), (1, 1, 1), BLACK]
    put_all(
        project, {"masks/a.png": mask(*ids, mode="L"), "masks/b.png": mask(*ids), "masks/c.png": mask(RED, (9, 9, 0))}
    )
    assert reasons(project, published(project, MASKED, source={"format": "image_folder"}, **LENIENT)) == [
        "unknown colour"
    ]
    assert first_ids(project, "mask") == [[2, 1, 0]] * 2


def test_one_colour_for_two_classes_blocks(project):
    put_all(project, {"images/a.png": picture(), "masks/a.png": mask(RED), "labelmap.txt": LABELMAP + "bug:250,0,0::"})
    project.spec(MASKED, source={"format": "image_folder"})
    assert 'labelmap.txt gives "weed" and "bug" one colour' in refusal(project)
