"""A YOLO source is divided and named as its data.yaml, its obj.data and its lists of classes say."""

import json

import pytest

from tests.formats.test_detection import class_names
from tests.inference.drafting import init_and_run
from tests.support.formats import LENIENT, picture, published, put_all, reasons, run_inferred, zipped
from tests.support.pictures import BOX, by_split, put_yolo, refusal

NAMES = "names: [cat]\n"
FLAT = ["images/1.png", "images/2.png", "images/3.png"]
FOLDERS = ["images/a/1.png", "images/b/1.png", "images/c/1.png"]
OUTER = ["a/images/1.png", "b/images/1.png", "c/images/1.png"]
FOLDS = {"fold1.txt": "./images/1.png\n", "fold2.txt": "./images/2.png\n", "fold3.txt": "./images/3.png\n"}

DESCRIBED = {  # The description, the images for train, for val and for neither, and other files.
    "lists": ("train: fold1.txt\nval: fold2.txt", FLAT, FOLDS),
    "lists of lists": ("train: [fold1.txt]\nval:\n  - fold2.txt\ntest:", FLAT, FOLDS),
    "lists from another machine": (
        "path: /content/set\ntrain: lists/one.txt\nval: /content/set/lists/two.txt",
        FOLDERS,
        {"lists/one.txt": "/content/set/images/a/1.png", "lists/two.txt": "D:\\set\\images\\b\\1.png\r\n"},
    ),
    "lists of a renamed folder": (
        "train: one.txt\nval: two.txt",
        ["pics/1.png", "pics/2.png", "pics/3.png"],
        {"one.txt": "/home/me/obj/1.png", "two.txt": "/home/me/obj/2.png"},
    ),
    "folders": ("train: images/a\nval: images/b/", FOLDERS, {}),
    "folders like classes": ("train: a/images\nval: b", OUTER, {}),
    "absolute": ("train: /mnt/set/a/images\nval: /mnt/set/b/images", OUTER, {}),
    "windows": ("path: C:\\Users\\me\\set\ntrain: images\\a\nval: C:\\Users\\me\\set\\images\\b", FOLDERS, {}),
    "roboflow": ("train: ../a/images\nval: ../b/images", OUTER, {}),
    "a root above": ("path: ../datasets/set\ntrain: images/a\nval: images/b", FOLDERS, {}),
    "a root inside": (
        "path: v2\ntrain: images/a\nval: images/b",
        ["v2/images/a/1.png", "v2/images/b/1.png", "images/a/1.png"],
        {},
    ),
    "names that say otherwise": (
        "train: images/val\nval: images/train",
        ["images/val/1.png", "images/train/1.png", "images/test/1.png"],
        {},
    ),
    "another case": ("train: D:\\set\\Images\\A\nval: Images/B", FOLDERS, {}),
    "globs": ("train: images/a/*.png\nval: images/b*/1.*", FOLDERS, {}),
    "valid renamed": ("train: ../train/images\nval: ../valid/images", ["train/images/1.png", "val/images/1.png"], {}),
    "a merge": ("base: &base {val: images/b}\n<<: *base\ntrain: images/a", FOLDERS, {}),
    "a copy for another machine": (
        "train: images/a\nval: images/b",
        FOLDERS,
        {"dataset.yaml": f"train: /content/images/a\nval: /content/images/b\n{NAMES}"},
    ),
    "capitals": ("Train: images/a\nVal: images/b", FOLDERS, {}),
    "a table beside it": ("train: images/a\nval: images/b", FOLDERS, {"results.csv": "epoch,loss\n1,2\n"}),
}


@pytest.mark.parametrize(("text", "images", "files"), DESCRIBED.values(), ids=DESCRIBED)
def test_the_splits_are_those_of_data_yaml_and_nothing_else_is_read(project, text, images, files):
    put_yolo(project, images, files | {"data.yaml": f"{text}\n{NAMES}"})

    assert run_inferred(project)["source"]["format"] == "yolo"

    assert by_split(project) == {"train": images[:1], "val": images[1:2]}
    assert project.rows("val")[0]["image/object/class/text"] == ["cat"]


@pytest.mark.parametrize("file", ["pets.yml", "config/pets.yaml"])
def test_a_description_of_another_name_and_without_names_is_followed(project, file):
    put_yolo(project, OUTER, {file: "train: [a/images, c/images]\nval: b/images\nnc: 1\n"})
    run_inferred(project)
    assert by_split(project) == {"train": [OUTER[0], OUTER[2]], "val": [OUTER[1]]}


def test_a_description_inside_an_archive_is_followed(project):
    files = {f"set/{key}": picture() for key in FLAT} | {f"set/labels/{at}.txt": BOX for at in "123"}
    files |= {f"set/{key}": text for key, text in FOLDS.items()} | {"notebook.ipynb": "{}"}
    project.put("set.zip", zipped(files | {"set/data.yaml": f"train: fold3.txt\nval: fold1.txt\n{NAMES}"}))
    run_inferred(project, "set.zip")
    assert by_split(project) == {"train": ["set/images/3.png"], "val": ["set/images/1.png"]}


def test_roboflows_split_keeps_its_name_and_its_absent_test_folder_is_no_fault(project):
    text = f"train: ../train/images\nval: ../valid/images\ntest: ../test/images\n{NAMES}"
    put_yolo(project, ["train/images/1.png", "valid/images/1.png"], {"data.yaml": text})
    assert published(project).findings == []
    assert by_split(project) == {"train": ["train/images/1.png"], "valid": ["valid/images/1.png"]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("train: images\nval: images", {"train": FOLDERS}),
        ("train: images\nval: images/c", {"train": FOLDERS[:2], "val": FOLDERS[2:]}),
        ("train: [images/a, images/b]\nval: images/c\ntest: images/c", {"train": FOLDERS[:2], "val": FOLDERS[2:]}),
    ],
)
def test_an_image_of_two_splits_is_held_out_unless_none_would_be_left(project, text, expected):
    put_yolo(project, FOLDERS, {"data.yaml": f"{text}\n{NAMES}"})
    published(project)
    assert by_split(project) == expected


def test_darknets_obj_data_names_the_lists_and_the_classes(project):
    text = "classes = 1\ntrain = data/part1.txt\nvalid = data/part2.txt\nnames = data/pets.names\nbackup = backup/\n"
    lists = {"part1.txt": "data/obj/1.png", "part2.txt": "data/obj/2.png", "coco.names": "person", "pets.names": "cat"}
    put_yolo(project, ["obj/1.png", "obj/2.png", "obj/3.png"], lists | {"obj.data": text})
    run_inferred(project)
    assert by_split(project) == {"train": ["obj/1.png"], "valid": ["obj/2.png"]}
    assert class_names(project) == ["cat"]


@pytest.mark.parametrize("valid", ["test.txt", "valid.txt"])
def test_darknets_test_list_keeps_its_split(project, valid):
    lists = {"train.txt": FLAT[0], "test.txt": FLAT[1], "valid.txt": FLAT[2]}
    put_yolo(project, FLAT, lists | {"obj.data": f"classes = 1\ntrain = train.txt\nvalid = {valid}\n"})
    published(project)
    assert by_split(project) == {"train": FLAT[:1], "test": FLAT[1:2]} | (
        {"valid": FLAT[2:]} if "valid" in valid else {}
    )


def test_one_description_above_the_partitions_divides_each(project):
    images = [f"2024-01-0{day}/{key}" for day in "12" for key in OUTER[:2]]
    put_yolo(project, images, {"data.yaml": f"train: a/images\nval: b/images\n{NAMES}"})
    init_and_run(project)
    assert (by_split(project), project.notes) == ({"train": images[::2], "val": images[1::2]}, "")


@pytest.mark.parametrize(
    ("text", "images", "path"),
    [
        ("train: images\nval: fold9.txt", FLAT, "fold9.txt"),
        ("train: a/images\nval: /mnt/set/z/images", OUTER[:2], "/mnt/set/z/images"),
        ("train: /mnt/a/images\nval: /mnt/b/images", FLAT, "/mnt/a/images"),
    ],
)
def test_a_description_that_cannot_be_followed_blocks_until_the_splits_are_merged(project, text, images, path):
    put_yolo(project, images, {"data.yaml": f"{text}\n{NAMES}"})
    project.spec()
    assert f'data.yaml gives "{path}"' in refusal(project)

    published(project, source={"splits": False})
    assert by_split(project) == {"train": images}


def test_a_listed_image_that_is_absent_is_a_bad_record_and_no_namesake_takes_its_place(project):
    lists = {"one.txt": "images/a/1.png", "two.txt": "images/b/2.png\nimages/b/1.png"}
    put_yolo(
        project, ["images/a/1.png", "images/b/2.png"], lists | {"data.yaml": f"train: one.txt\nval: two.txt\n{NAMES}"}
    )
    assert reasons(project, published(project, **LENIENT)) == ["image not found"]
    assert by_split(project) == {"train": ["images/a/1.png"], "val": ["images/b/2.png"]}


def test_of_several_descriptions_the_spec_has_to_choose(project):
    first = f"train: fold1.txt\nval: fold2.txt\n{NAMES}"
    put_yolo(project, FLAT, FOLDS | {"k1.yaml": first, "k2.yaml": first.replace("fold1", "fold3")})
    project.spec()
    assert '"k1.yaml", "k2.yaml" describe' in refusal(project)

    published(project, source={"options": {"data": "k2.yaml"}})
    assert by_split(project) == {"train": FLAT[2:], "val": FLAT[1:2]}


@pytest.mark.parametrize("features", [None, {"image/filename": "string"}])
def test_a_change_to_the_description_or_to_a_list_outside_the_pattern_is_new_data(project, features):
    put_yolo(project, FLAT, FOLDS | {"data.yaml": f"train: fold1.txt\nval: fold2.txt\n{NAMES}"})
    published(project, features, uri="*/*")
    project.put("fold2.txt", "./images/3.png\n")
    project.run()
    assert by_split(project) == {"train": FLAT[:1], "val": FLAT[2:]}

    project.put("data.yaml", f"train: fold2.txt\nval: fold1.txt\n{NAMES}")
    project.run()
    assert by_split(project) == {"train": FLAT[2:], "val": FLAT[:1]}


def test_the_labels_in_labels_come_before_a_caption_beside_the_image(project):
    put_yolo(project, ["train/images/1.png"], {"train/images/1.txt": "A cat."})
    put_all(project, {"Labels/x/1.txt": BOX, "x/1.png": picture(), "x/1.txt": BOX})
    published(project, source={"format": "yolo"})
    assert [row["image/object/class/label"] for row in project.rows()] == [[0], [0]]


def notes(*names):
    return json.dumps({"categories": [{"id": at, "name": name} for at, name in enumerate(names)]})


LISTS = {
    "notes.json": notes("dog", "cat"),
    "data.yaml": "names: [dog, cat]\n",
    "obj.names": "dog\ncat\n",
    "labels/classes.txt": "dog\n",
}


@pytest.mark.parametrize("file", LISTS)
def test_two_lists_of_classes_that_disagree_block_and_are_both_named(project, file):
    put_yolo(project, FLAT, {"classes.txt": "cat\ndog\n", file: LISTS[file]})
    project.spec()
    words = refusal(project).split(" number the classes differently")[0].split()
    assert {words[-3], words[-1]} == {file, "classes.txt"}

    published(project, source={"options": {"names": ["cat", "dog"]}})
    assert class_names(project) == ["cat", "dog"]


def test_label_studios_notes_alone_name_the_classes(project):
    put_yolo(project, FLAT, {"notes.json": notes("dog", "cat")})
    run_inferred(project)
    assert class_names(project) == ["dog", "cat"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("names: " + "[" * 200_000, "nested deeper than the limit of 64 levels"),
        (NAMES + "# A remark.\n" * 100_000 + "val: images", "more than the limit of 1 MiB"),
        (NAMES + "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "the limit"),
        (f"nc: 2\n{NAMES}", "`nc` is 2"),
    ],
    ids=["deep", "large", "aliases", "miscounted"],
)
def test_a_description_that_is_unsound_is_refused_by_name(project, text, said):
    put_yolo(project, FLAT, {"data.yaml": text})
    project.spec()
    message = refusal(project)
    assert "data.yaml" in message
    assert said in message


def test_two_label_files_that_fit_one_image_equally_well_are_both_named(project):
    project.put("classes.txt", "cat")
    put_all(project, {"images/b/1.png": picture(), "b/labels/1.txt": BOX, "b/images/1.txt": BOX})
    project.spec(source={"format": "yolo"})

    assert "b/images/1.txt and b/labels/1.txt both belong to images/b/1.png" in refusal(project)


@pytest.mark.parametrize(
    "text",
    [
        "train: images/a\nval: images/b",
        "  train: images/a\n  val: images/b\n  names: [cat]",
        "{train: images/a, val: images/b, names: [cat]}",
        json.dumps({"train": "images/a", "val": "images/b", "names": ["cat"]}),
    ],
    ids=["no names", "indented", "flow", "json"],
)
def test_any_style_of_yaml_describes_the_source(project, text):
    settings = {"args.yaml": "train: true\nval: 0.2", "helm.yaml": "test: {{ [ }"}
    put_yolo(project, FOLDERS, {"pets.yaml": text, "classes.txt": "cat"} | settings)
    run_inferred(project)
    assert by_split(project) == {"train": FOLDERS[:1], "val": FOLDERS[1:2]}


@pytest.mark.parametrize(
    ("images", "files"), [(["images/train/1.png", "images/val/1.png"], {}), (FLAT[:2], {"val.txt": FLAT[1]})]
)
def test_folders_and_lists_hold_out_where_the_description_holds_nothing_out(project, images, files):
    put_yolo(project, images, files | {"data.yaml": f"train: images\nval: images\n{NAMES}"})
    published(project)
    assert by_split(project) == {"train": images[:1], "val": images[1:]}


def test_a_label_file_of_too_many_lines_is_a_bad_record(project):
    put_yolo(project, FLAT, {"labels/1.txt": BOX * 70_000})
    result = published(project, **LENIENT)
    assert "the limit is 65,536" in project.quarantine(result)[0].message


def test_many_objects_close_a_chunk_and_none_is_lost(project, monkeypatch):
    monkeypatch.setattr("tfr_ops.readers.pictures.detection.MAX_OBJECTS", 1)
    put_yolo(project, FLAT, {"val.txt": FLAT[1]})
    published(project)
    assert by_split(project) == {"train": FLAT[::2], "val": FLAT[1:2]}
