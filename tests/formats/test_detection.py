"""VOC and YOLO under COCO's keys, and COCO's masks, captions, keypoints and class names."""

import json

import numpy as np
import pytest
from PIL import Image

import tfr_ops
from tests.support.formats import LENIENT, checks, loaded, picture, pixels, published, put_all, reasons, run_inferred
from tests.support.images import encoded, marked
from tfr_ops.media import BadMedia
from tfr_ops.media.outlines import fill_outline

EDGES = [f"image/object/bbox/{edge}" for edge in ("xmin", "ymin", "xmax", "ymax")]
LABEL, POINTS = "image/object/class/label", "image/object/keypoints"
BOXES = {"image/encoded": "image", LABEL: {"type": "int64", "shape": [None]}}
BOXES |= {name: {"type": "float32", "shape": [None]} for name in EDGES}
MASKS = {"image/mask": "mask", "image/object/mask": {"type": "mask", "shape": [None]}}


def boxes(row):
    return [[round(value, 4) for value in box] for box in zip(*(row[name] for name in EDGES), strict=True)]


def class_names(project, feature=LABEL):
    return tfr_ops.open_dataset(project.dataset, cache_dir=project.folder / "cache").class_names(feature)


def voc(*objects):
    def element(name, box):
        edges = "".join(f"<{edge[-4:]}>{value}</{edge[-4:]}>" for edge, value in zip(EDGES, box, strict=True))
        return f"<object><name>{name}</name><part><name>hand</name></part><bndbox>{edges}</bndbox></object>"

    size = "<size><width>32</width><height>24</height></size>"
    return f"<annotation>{size}{''.join(element(*item) for item in objects)}</annotation>"


def test_voc_with_its_lists_and_masks(any_project):
    files = {f"JPEGImages/{name}.png": picture() for name in "abc"}
    files |= {"Annotations/a.xml": voc(("dog", (8, 6, 16, 24))), "Annotations/b.xml": voc(), "Annotations/c.xml": voc()}
    files |= {
        "ImageSets/Main/train.txt": "a\nb\n",
        "ImageSets/Main/val.txt": "c\n",
        "ImageSets/Main/trainval.txt": "a\nb\nc",
    }
    files["SegmentationClass/a.png"] = files["SegmentationObject/a.png"] = encoded(
        Image.new("L", (32, 24), 12).convert("P"), "PNG"
    )
    put_all(any_project, {f"VOCdevkit/VOC2012/{name}": data for name, data in files.items()})
    assert run_inferred(any_project)["source"]["format"] == "voc"
    assert [boxes(row) for row in any_project.rows("train")] == [[[0.25, 0.25, 0.5, 1]], []]
    batch = loaded(any_project)
    assert (batch[LABEL][0, 0], class_names(any_project)[12], len(any_project.rows("val"))) == (12, "dog", 1)
    assert batch["image/mask"][:, 0, 0].tolist() == [12, 0]


def test_roboflows_voc_and_its_faults(project):
    labels = {"ok": voc(("nut", (0, 0, 40, 12)), ("bolt", (50, 50, 60, 60))), "flipped": voc(("nut", (9, 0, 1, 5)))}
    labels |= {"cut": voc()[:30], "entity": '<!DOCTYPE a [<!ENTITY b "c">]><annotation/>'}
    put_all(project, {f"valid/{name}.xml": text for name, text in (labels | {"alone": voc()}).items()})
    put_all(project, {f"valid/{name}.png": picture() for name in [*labels, "bare"]})
    result = published(project, source={"format": "voc"}, **LENIENT)
    assert reasons(project, result) == ["bad annotation"] * 3 + ["image not found", "no annotation"]
    assert {"boxes_clipped", "boxes_empty"} <= checks(result)
    assert ([boxes(row) for row in project.rows("valid")], class_names(project)) == (
        [[[0, 0, 1, 0.5]]],
        ["", "bolt", "nut"],
    )


def test_partitions_of_voc_need_their_classes_listed(project):
    put_all(project, {"mon/a.png": picture(), "mon/a.xml": voc(("nut", (0, 0, 4, 4)))})
    project.spec(uri="{partition}/", source={"format": "voc"})
    with pytest.raises(tfr_ops.UsageError, match=r"options: \{names: \[nut\]\}"):
        project.run("mon")


@pytest.mark.parametrize("layout", ["{kind}/{split}/{name}", "{split}/{kind}/{name}"], ids=["ultralytics", "roboflow"])
def test_yolo(any_project, layout):
    labels = {"box": "1 0.5 0.5 0.5 0.25\r\n", "empty": "", "polygon": "0 0.25 0.25 0.75 0.25 0.5 1\n", "without": None}
    for split, name in [*(("train", name) for name in labels), ("val", "box")]:
        any_project.put("set/" + layout.format(kind="images", split=split, name=f"{name}.rf.1.png"), picture())
        if labels[name] is not None:
            any_project.put("set/" + layout.format(kind="labels", split=split, name=f"{name}.rf.1.txt"), labels[name])
    any_project.put("set/data.yaml", "names:\n  0: no\n  1: car\n")
    assert run_inferred(any_project)["source"]["format"] == "yolo"
    expected = [[[0.25, 0.375, 0.75, 0.625]], [], [[0.25, 0.25, 0.75, 1]], []]
    assert ([boxes(row) for row in any_project.rows("train")], len(any_project.rows("val"))) == (expected, 1)
    assert (loaded(any_project)[LABEL].tolist(), class_names(any_project)) == ([[1], [-1], [0], [-1]], ["no", "car"])
    any_project.put("set/data.yaml", "names: [bus, car]\n")
    assert (any_project.run().status, class_names(any_project)) == ("published", ["bus", "car"])


def test_darknets_lists_and_bad_lines(project):
    lines = [
        "0 .5 .5 .2 .2",
        "0 .5 .5 .2 .2",
        "1 .5 .5 .2 .2",
        "0 16 12 8 6",
        "0 .5 .5 .2 .2 .9",
        "0 a b c d",
        "0 .5 .5 -.1 .1",
    ]
    for at, line in enumerate(lines):
        put_all(project, {f"obj/{at}.png": picture(), f"obj/{at}.txt": line})
    put_all(project, {"obj.names": "nut\n", "train.txt": "/home/a/data/obj/0.png\n", "test.txt": "data/obj/1.png\n"})
    result = published(project, **LENIENT)
    assert (reasons(project, result), len(project.rows("train")), len(project.rows("test"))) == (
        ["bad annotation"] * 5,
        1,
        1,
    )
    assert project.quarantine(result)[0].describe().startswith('obj/2.txt: line 1, "1 .5 .5 .2 .2", has the class 1')


def test_a_box_that_rounding_puts_past_the_edge_is_no_warning(project):
    put_all(project, {"images/a.png": picture(), "labels/a.txt": "0 0.666667 0.5 0.666667 1\n"})
    project.put("data.yaml", "names: [person]\n")
    assert checks(published(project, source={"format": "yolo"})) == set()


@pytest.mark.parametrize("line", ["0 .5 .5 .2 .2 0.91 2", "0 .5 .5 .5 .5 .25 .5 2 .1 .1 2"])
def test_a_box_with_further_numbers_is_no_polygon(project, line):
    put_all(project, {"images/a.png": picture(), "labels/a.txt": line, "images/b.png": picture(1)})

    assert reasons(project, published(project, source={"format": "yolo"}, **LENIENT)) == ["bad annotation"]


def test_the_lists_of_autosplit_give_splits(project):
    for name in ("train", "val"):
        put_all(project, {f"images/{name[0]}.png": picture(), f"labels/{name[0]}.txt": "0 .5 .5 .2 .2"})
        project.put(f"autosplit_{name}.txt", f"./images/{name[0]}.png\n")
    run_inferred(project)

    assert project.catalog.version().splits == {"train": 1, "val": 1}


def test_each_folders_list_of_classes_may_be_longer_but_not_in_another_order(project):
    for split, names in (("train", "cat\n"), ("val", "cat\ndog\n")):
        put_all(
            project, {f"{split}/a.png": picture(), f"{split}/a.txt": "0 .5 .5 .2 .2", f"{split}/classes.txt": names}
        )
    run_inferred(project)
    assert class_names(project) == ["cat", "dog"]

    project.put("train/classes.txt", "dog\n")
    with pytest.raises(tfr_ops.DataError, match="number the classes differently"):
        project.run()


def test_a_label_that_means_two_classes_blocks_within_a_partition_and_between_two(project):
    def put(folder, names):
        categories = [{"id": at, "name": name} for at, name in enumerate(names, 1)]
        image = {"id": 1, "file_name": "a.png", "width": 32, "height": 24}
        box = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 1, 5, 5]}
        content = json.dumps({"images": [image], "annotations": [box], "categories": categories})
        put_all(project, {f"{folder}/a.png": picture(), f"{folder}/_annotations.coco.json": content})

    put("1/train", ["cat", "dog"]), put("1/val", ["dog", "cat"])
    put("2/train", ["cat", "dog"]), put("3/train", ["Cat", "dog", "emu"]), put("4/train", ["dog", "cat"])
    project.spec(uri="{partition}/", source={"format": "coco"})

    assert [checks(project.run(day)) for day in "1234"] == [{"classes"}, set(), set(), {"classes"}]


@pytest.mark.parametrize(("listed", "label", "found"), [(True, 1, set()), (False, 2, {"classes"})])
def test_vocs_boxes_are_numbered_as_labelmes_masks_or_a_warning_says_that_they_may_not_be(
    project, listed, label, found
):
    files = {"JPEGImages/a.png": picture(), "Annotations/a.xml": voc(("weed", (0, 0, 8, 8)), ("crop", (9, 9, 20, 20)))}
    files["SegmentationClass/a.png"] = encoded(Image.new("L", (32, 24), 1), "PNG")
    put_all(project, files | ({"class_names.txt": "_background_\nweed\ncrop\n"} if listed else {}))

    result = published(project, BOXES | {"image/mask": "mask"}, source={"format": "voc"})

    assert (project.rows()[0][LABEL][0], checks(result)) == (label, found)


def test_yolos_keypoints_are_no_polygon(project):
    put_all(project, {"images/a.png": picture(), "labels/a.txt": "0 .5 .5 .5 .5 .25 .5 2 0 0 0\n"})
    project.put("data.yaml", "names: [person]\nkpt_shape: [2, 3]\n")
    run_inferred(project)
    assert [(boxes(row), row[POINTS]) for row in project.rows()] == [
        ([[0.25, 0.25, 0.75, 0.75]], [0.25, 0.5, 2, 0, 0, 0])
    ]


def test_a_spec_for_an_image_folder_still_reads_it_as_one(project):
    put_all(project, {"images/a.png": picture(), "labels/a.txt": "0 .5 .5 .5 .5\n"})
    assert checks(published(project, {"image": "image"})) == {"labels_left_out"}


def coco(annotations, sizes=((24, 32),)):
    images = [{"id": at, "file_name": f"{at}.png", "height": h, "width": w} for at, (h, w) in enumerate(sizes)]
    objects = [{"id": at, "image_id": 0, "category_id": 1, **item} for at, item in enumerate(annotations)]
    return json.dumps(
        {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "a"}, {"id": 3, "name": "b"}]}
    )


@pytest.mark.coco
def test_polygons_and_both_kinds_of_rle_equal_pycocotools(any_project, tmp_path):
    from pycocotools import mask as tools
    from pycocotools.coco import COCO

    noise = np.asfortranarray(np.random.default_rng(0).random((24, 32)) < 0.02, np.uint8)
    packed = {"size": [24, 32], "counts": tools.encode(noise)["counts"].decode()}
    text = coco(
        [
            {"bbox": [0, 0, 32, 24], "segmentation": packed},
            {"bbox": [2, 2, 20, 20], "segmentation": {"size": [24, 32], "counts": [100, 50, 618]}, "iscrowd": 1},
            {"bbox": [2, 2, 9, 9], "segmentation": [[2, 2, 11, 3, 5.5, 11], [0, 0, 3, 0, 0, 3]], "category_id": 3},
        ]
    )
    (tmp_path / "a.json").write_text(text)
    put_all(any_project, {"a.json": text, "0.png": picture()})
    published(any_project, BOXES | MASKS, transforms=[{"rename": {LABEL: "labels"}}])
    library, batch = COCO(tmp_path / "a.json"), loaded(any_project)
    theirs = np.array([library.annToMask(item) for item in library.anns.values()])
    assert np.array_equal(batch["image/object/mask"][0], theirs)
    assert np.array_equal(batch["image/mask"][0], (theirs * np.array([1, 1, 3])[:, None, None]).max(axis=0))
    assert class_names(any_project, "labels") == ["", "a", "", "b"]


@pytest.mark.coco
def test_the_masks_of_cocos_own_annotations(project, conformance_data):
    from pycocotools.coco import COCO

    published(project, BOXES | MASKS | {"image/source_id": "string"}, source={"uri": str(conformance_data / "coco")})
    library, rows = COCO(conformance_data / "coco/annotations.json"), project.rows()
    assert len(rows) == 2
    for row in rows:
        theirs = [library.annToMask(item) for item in library.imgToAnns[int(row["image/source_id"])]]
        assert np.array_equal([pixels(mask) for mask in row["image/object/mask"]], theirs)


@pytest.mark.parametrize(
    "outline",
    [{"size": [4, 4], "counts": [3]}, {"size": [2, 8], "counts": [16]}, [[0, 0, 1e12, 0, 1, 1]], [[1, 2, 3]], "x"],
)
def test_a_malformed_segmentation_is_refused(outline):
    with pytest.raises(BadMedia):
        fill_outline(outline, 4, 4)


@pytest.mark.coco
def test_captions_keypoints_and_masks_follow_a_crop(project):
    objects = [{"bbox": [x, 8, 3, 4], "segmentation": [[x, 8, x + 3, 8, x + 3, 12, x, 12]]} for x in (0, 16)]
    people = [objects[0] | {"keypoints": [1, 9, 2, 0, 0, 0]}, objects[1] | {"keypoints": [16, 12, 2, 31, 9, 1]}]
    put_all(project, {"instances_a.json": coco(objects), "person_keypoints_a.json": coco(people), "0.png": picture()})
    project.put("captions_a.json", coco([{"caption": "Two nuts."}, {"caption": "Metal."}]))
    more = {"image/caption": {"type": "string", "shape": [None]}, POINTS: {"type": "float32", "shape": [None, 2, 3]}}
    published(project, BOXES | MASKS | more, transforms=[{"resize": {"size": [24, 24], "mode": "crop"}}])
    batch = loaded(project)
    assert batch["image/caption"].tolist() == [[b"Two nuts.", b"Metal."]]
    assert batch[POINTS].tolist() == [[[[0.5, 0.5, 2], [0, 0, 0]]]]
    assert batch["image/object/mask"].shape == (1, 1, 24, 24)
    assert batch["image/object/mask"][0, 0, 8:12, 12:15].sum() == batch["image/mask"].sum() == 12


@pytest.mark.filterwarnings("ignore:The images of")
def test_boxes_follow_the_loaders_padding(project):
    sizes, box = [(60, 100), (120, 50)], (10, 20, 40, 50)
    put_all(project, {f"{at}.png": encoded(marked(box, *size), "PNG") for at, size in enumerate(sizes)})
    project.put("a.json", coco([{"image_id": at, "bbox": [10, 20, 30, 30]} for at in range(2)], sizes))
    published(project, BOXES)
    [ragged] = tfr_ops.open_dataset(project.dataset).to_numpy("train", 2, ragged=True)
    for batch in (loaded(project), ragged):
        assert np.allclose(np.hstack([batch[name] for name in EDGES]) * [100, 120, 100, 120], [box, box])


def test_head_filters_and_draws(project, tmp_path):
    black = encoded(Image.new("RGB", (100, 80)), "PNG")
    put_all(project, {f"JPEGImages/{name}.png": black for name in "ab"})
    labels = voc(("dog", (16, 12, 32, 24))).replace("<width>32</width><height>24", "<width>100</width><height>80")
    put_all(project, {"Annotations/a.xml": voc(), "Annotations/b.xml": labels})
    project.put("SegmentationClass/b.png", encoded(Image.fromarray(np.eye(80, 100, dtype=np.uint8)), "PNG"))
    run_inferred(project)
    where = f'list_contains("{LABEL}", 12)'
    result = project.cli("head", project.dataset, "--where", where, "--save", tmp_path / "out", "--json")
    assert [record["image/source_id"] for record in json.loads(result.stdout)] == ["b"]
    [path] = (tmp_path / "out").iterdir()
    drawn = pixels(path.read_bytes()).any(axis=2)
    assert (drawn[20, 16], drawn[70, 70], drawn[70, 20]) == (True, True, False)
    assert project.cli("head", project.dataset, "--where", "nothing > 1").exit_code == 2


def test_init_on_data_yaml_asks_for_its_folder(project):
    project.put("data.yaml", "train: ../train/images\nnames: [cat, dog]\n")

    result = project.cli("init", f"{project.raw}/data.yaml")

    assert (result.exit_code, "give the folder" in result.output) == (2, True)
