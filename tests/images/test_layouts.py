"""Image datasets as labelling tools and public archives lay them out. The spec that `init` writes runs as it is."""

import json

import pytest

from tests.inference.drafting import init, init_and_run, png
from tfr_ops import load_spec
from tfr_ops.readers.listing.folders import places

RED, BLUE = png("red"), png("blue")


def coco(*file_names):
    images = [{"id": id, "file_name": name, "height": 4, "width": 4} for id, name in enumerate(file_names)]
    boxes = [{"id": id, "image_id": id, "category_id": 1, "bbox": [0, 0, 2, 2]} for id in range(len(images))]
    return json.dumps({"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "cat"}]})


def fill(project, files):
    for key, data in files.items():
        project.put(key, data)


def verdict(project):
    return project.catalog.verdict(project.catalog.version().partitions[""].verdict)


COCO_LAYOUTS = {  # The uri, the annotations, their file_name, and the images' folder.
    "coco": ("", "annotations/instances_val2017.json", "{}", "val2017"),
    "coco's annotations": ("annotations/", "annotations/instances_val2017.json", "{}", "val2017"),
    "one of coco's files": (
        "annotations/instances_val2017.json",
        "annotations/instances_val2017.json",
        "{}",
        "val2017",
    ),
    "fiftyone": ("", "labels.json", "{}", "data"),
    "fiftyone's file": ("labels.json", "labels.json", "{}", "data"),
    "cvat": ("", "annotations/instances_my_task.json", "{}", "images/my_task"),
    "cvat on a server": ("annotations", "annotations/instances_default.json", "/mnt/share/job/{}", "images/default"),
    "label studio": ("", "result.json", "/label-studio/data/media/upload/1/{}", "images"),
    "label studio, relative": ("result.json", "result.json", "../../media/upload/1/{}", "images"),
    "label studio, local files": ("", "result.json", "/data/local-files/?d=pets%2F{}", "images"),
    "an address": ("", "result.json", "https://example.com/pets/{}?signature=1/2", "images"),
    "windows": ("", "coco.json", "C:\\Users\\me\\pets\\{}", "images/pets"),
    "any other folder": ("", "coco.json", "{}", "batch 7"),
    "a folder beside the source": ("json/val.json", "json/val.json", "{}", "val"),
}


@pytest.mark.parametrize(("uri", "file", "name", "folder"), COCO_LAYOUTS.values(), ids=COCO_LAYOUTS)
def test_the_spec_for_a_coco_layout_runs(project, uri, file, name, folder):
    names = [name.format(image) for image in ("1.png", "2.png")]
    fill(project, {file: coco(*names), f"{folder}/1.png": RED, f"{folder}/2.png": BLUE})

    init_and_run(project, f"{project.raw}/{uri}")

    assert [(row["image/filename"], row["image/encoded"]) for row in project.rows()] == [
        (names[0], RED),
        (names[1], BLUE),
    ]
    assert (project.notes, verdict(project).findings) == ("", [])


def test_cocos_other_tasks_do_not_repeat_the_images(project):
    files = [f"annotations/{task}_val2017.json" for task in ("captions", "instances", "person_keypoints")]
    fill(project, dict.fromkeys(files, coco("1.png")) | {"val2017/1.png": RED})

    init_and_run(project)

    assert (len(project.rows()), verdict(project).findings) == (1, [])
    for text in (project.notes, "".join(verdict(project).notes)):
        assert f'"{files[0]}", "{files[2]}": 2.' in text
    project.spec(uri=files[2])
    assert project.run().records.published == 1


def test_images_that_two_files_list_block(project):
    fill(project, {"all.json": coco("1.png"), "copy.json": coco("1.png"), "1.png": RED})
    project.spec()
    assert [(found.check, found.severity) for found in project.run().findings] == [("images_repeated", "error")]


@pytest.mark.parametrize("names", [("/srv/a/1.png", "/srv/b/1.png"), ("night/1.png",), ("../private/1.png",)])
def test_an_image_is_never_guessed_or_taken_from_elsewhere(project, names):
    fill(project, {"annotations/a.json": coco("2.png", *names), "private/1.png": RED})
    fill(project, {"images/1.png": RED, "images/2.png": BLUE})
    project.spec(uri="annotations/", bad_records={"max_fraction": 1})

    assert project.run().records.quarantined == len(names)
    assert [row["image/encoded"] for row in project.rows()] == [BLUE]


def test_init_says_when_cocos_images_are_not_there(project):
    project.put("a.json", coco("1.png"))
    init(project)
    assert "1 of 1 sampled images are bad" in project.notes


FOLDER_LAYOUTS = {  # Each image's split and class, and the files of labels.
    "tiny imagenet": (
        {"train/n01/images/1.png": "train n01", "train/n02/images/2.png": "train n02", "val/images/3.png": "val None"},
        ["train/n01/n01_boxes.txt", "val/val_annotations.txt"],
    ),
    "voc": (
        {"VOC2007/JPEGImages/1.png": "train None", "VOC2012/JPEGImages/2.png": "train None"},
        ["VOC2007/Annotations/1.xml", "VOC2007/SegmentationClass/1.png"],
    ),
    "yolo": ({"images/1.png": "train None"}, ["labels/1.txt"]),
    "yolo with splits": (
        {"train/images/1.png": "train None", "valid/images/2.png": "valid None"},
        ["train/labels/1.txt"],
    ),
    "side by side": (dict.fromkeys(["1.png", "2.png", "3.png"], "train None"), ["1.txt", "2.json", "3.xml"]),
    "side by side in a folder": ({"pairs/1.png": "train None"}, ["pairs/1.caption"]),
    "classes": ({"cat/1.png": "train cat", "goat/2.png": "train goat"}, []),
}


@pytest.mark.parametrize(("expected", "labels"), FOLDER_LAYOUTS.values(), ids=FOLDER_LAYOUTS)
def test_the_spec_for_a_folder_layout_runs_with_no_invented_class_and_warns_of_labels(project, expected, labels):
    fill(project, dict.fromkeys([*expected, *labels, "classes.txt", "labels.txt", "cat/1.xmp"], RED))

    init_and_run(project)

    splits = project.catalog.version().splits
    assert {
        row["filename"]: f"{split} {row.get('label')}" for split in splits for row in project.rows(split)
    } == expected
    warnings = [found for found in verdict(project).findings if found.severity == "warning"]
    assert [(found.check, found.count) for found in warnings] == [("labels_left_out", len(labels))] * bool(labels)
    assert all(f'"{file}"' in project.notes for file in labels) and bool(project.notes) == bool(labels)


@pytest.mark.parametrize(
    ("uri", "expected"),
    [
        ("", {"images/train2017/1.png": "train None", "images/val2017/2.png": "val None"}),
        ("", {"obj_train_data/1.png": "None None"}),
        ("", {"images/1.png": "None None", "masks/1.png": None}),
        ("", {"train/images/cat/1.png": "train cat", "test/images/goat/2.png": "test goat"}),
        ("{partition}/", {"eu/images/train/1.png": "train None", "eu/images/val/2.png": "val None"}),
        (
            "",
            {
                "train/images/1.png": "train images",
                "train/scans/2.png": "train scans",
                "val/images/3.png": "val images",
            },
        ),
        ("", {"seg_train/seg_train/sea/1.png": "seg_train sea", "seg_test/seg_test/2.png": "seg_test None"}),
        ("", {"Train/training_set/cat/1.png": "train cat", "Test/test_set/cat/2.png": "test cat"}),
        ("", {"train/train/1.png": "train train", "train/bus/2.png": "train bus", "val/bus/3.png": "val bus"}),
        ("", {"train_images/1.png": "train_images None", "test_images/2.png": "test_images None"}),
        ("", {"eye test/1.png": "None eye test", "blood test/2.png": "None blood test"}),
        ("", {"train/train/1.png": "train train", "test/train/2.png": "test train"}),
        ("{partition}/", {"eu/train/train/1.png": "train train"}),
        ("", {"mask/1.png": "None mask", "no_mask/2.png": "None no_mask"}),
        ("", {"photos/1.png": "None photos", "labels/2.png": "None labels"}),
        ("{partition}/", {"eu/photos/1.png": "None photos"}),
    ],
)
def test_a_folder_is_a_class_unless_it_only_holds_the_images(uri, expected):
    source = load_spec({"name": "x", "source": f"raw/{uri}", "destination": "x"}).source
    place_of = places(expected, source)
    found = {key: f"{place.split} {place.label}" for key in expected if (place := place_of(key))}
    assert found == {key: place for key, place in expected.items() if place}
