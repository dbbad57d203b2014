"""Images and clips keep the splits that lists beside their folders give, or the paths in their table."""

import io
import json
import wave

import pytest

from tests.support.formats import LENIENT, checks, picture, published, put_all, run_inferred
from tests.support.pictures import by_split, refusal

PETS = ["cat/1.png", "cat/2.png", "dog/1.png", "dog/my pet.png"]
HELD_OUT = [PETS[1], PETS[3]]
REST = [PETS[0], PETS[2]]
WITH_A_REST = {"train": [0], "test": [1], "unlisted": [2]}


def clip():
    with wave.open(out := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(b"\1\0" * 160)
    return out.getvalue()


def lines(keys, form="{}"):
    return "".join(form.format(key, key.removesuffix(".png")) + "\n" for key in keys)


def put_pets(project, files, folder=""):
    put_all(project, {folder + key: picture() for key in PETS} | files)


@pytest.mark.audio
def test_speech_commands_lists_hold_clips_out(project):
    keys = ["no/a.wav", "no/b.wav", "yes/a.wav", "yes/b.wav"]
    put_all(project, dict.fromkeys(keys, clip()))
    put_all(project, {"testing_list.txt": "no/b.wav\nup/a.wav\n", "validation_list.txt": "yes/a.wav\n"})

    assert run_inferred(project)["source"]["format"] == "audio_folder"

    assert by_split(project, "filename") == {"train": [keys[0], keys[3]], "test": [keys[1]], "validation": [keys[2]]}


@pytest.mark.parametrize("uri", ["**/*.png", "*/*.png"])
def test_a_glob_of_the_images_does_not_hide_the_lists_beside_them(project, uri):
    put_pets(project, {"testing_list.txt": lines(HELD_OUT)})

    published(project, uri=uri)

    assert by_split(project, "filename") == {"train": REST, "test": HELD_OUT}


SPELLINGS = {  # The images' folder, and the lists.
    "food-101": (
        "images/",
        {
            "meta/train.txt": lines(REST, "{1}"),
            "meta/test.txt": lines(HELD_OUT, "{1}"),
            "meta/test.json": json.dumps({"cat": ["cat/2"], "dog": ["dog/my pet"]}),
        },
    ),
    "mit indoor": ("Images/", {"TrainImages.txt": lines(REST), "TestImages.txt": lines(HELD_OUT)}),
    "ucf": (
        "UCF/",
        {"lists/trainlist01.txt": lines(REST, "{1}.avi 1"), "lists/testlist01.txt": lines(HELD_OUT, "{1}.avi")},
    ),
    "only the held out": ("", {"test_list.txt": lines(HELD_OUT, "/{} 7")}),
    "numbered": ("", {"test.lst": lines(HELD_OUT, "12\t{}")}),
    "windows": ("", {"test_files.txt": lines(HELD_OUT, "C:/pets/{}\r").replace("/", "\\")}),
    "one for each class": ("", {"cat_test.txt": lines(HELD_OUT[:1]), "dog_test.txt": lines(HELD_OUT[1:])}),
    "a word on each line": ("", {"split.txt": lines(REST, "{} train") + lines(HELD_OUT, "{} test")}),
    "json": ("", {"splits.json": json.dumps({"train": REST, "test": HELD_OUT})}),
    "json with longer keys": ("", {"splits.json": json.dumps({"train_files": REST, "test_files": HELD_OUT})}),
    "json of labels": ("", {"test.json": json.dumps(dict.fromkeys(HELD_OUT, 1))}),
    "json of splits": ("", {"splits.json": json.dumps(dict.fromkeys(REST, "train") | dict.fromkeys(HELD_OUT, "test"))}),
    "yaml": ("", {"splits.yaml": f"seed: 1\ntrain: {REST}\ntest: {HELD_OUT}"}),
    "folders of lists": ("", {"splits/train/list.txt": lines(REST), "splits/test/list.txt": lines(HELD_OUT)}),
}


@pytest.mark.parametrize(("folder", "lists"), SPELLINGS.values(), ids=SPELLINGS)
def test_lists_beside_class_folders_give_the_splits(project, folder, lists):
    put_pets(project, lists, folder)

    assert run_inferred(project)["source"]["format"] == "image_folder"

    expected = {"train": REST, "test": HELD_OUT}
    assert by_split(project, "filename") == {split: [folder + key for key in keys] for split, keys in expected.items()}
    assert [row["label"] for row in project.rows("test")] == ["cat", "dog"]


def test_what_no_list_names_is_kept_apart_where_train_is_listed(project):
    put_pets(project, {"train.txt": lines(REST), "test.txt": lines([PETS[1], "emu/1.png"])})
    assert checks(published(project)) == {"source_splits", "listed_absent"}
    assert by_split(project, "filename") == {"train": REST, "test": [PETS[1]], "unlisted": [PETS[3]]}


def test_a_list_carves_its_split_out_of_the_folders(project):
    keys = ["testing/cat/1.png", "train/cat/1.png", "train/cat/2.png"]
    put_all(project, dict.fromkeys(keys, picture()) | {"val.txt": "train/cat/2.png", "test.txt": "cat/1.png 0"})
    published(project)
    assert by_split(project, "filename") == {"testing": keys[:1], "train": keys[1:2], "val": keys[2:]}


def test_folds_block_until_the_spec_chooses_one(project):
    folds = {"train1": REST, "test1": HELD_OUT, "train2": HELD_OUT, "test2": REST}
    put_pets(project, {f"labels/{name}.txt": lines(keys) for name, keys in folds.items()})
    project.spec()
    assert '"labels/test1.txt", "labels/test2.txt"' in refusal(project)

    published(project, source={"options": {"lists": ["labels/*2.txt"]}})
    assert by_split(project, "filename") == {"train": HELD_OUT, "test": REST}


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("test.txt", "1.png\n"),
        ("test.txt", "emu/7.png\n"),
        ("train_test_split.txt", "1 0\n2 1\n3 0\n4 1\n"),
        ("list_eval_partition.txt", lines(REST, "{} 0") + lines(HELD_OUT, "{} 2")),
    ],
    ids=["two namesakes", "no such image", "cub", "celeba"],
)
def test_a_list_that_cannot_be_followed_blocks_until_the_splits_are_merged(project, file, text):
    put_pets(project, {file: text})
    project.spec()
    assert file in refusal(project)

    published(project, source={"splits": False})
    assert by_split(project, "filename") == {"train": PETS}


def test_a_note_that_is_named_like_a_list_is_none(project):
    put_pets(project, {"train_log.txt": "Began.\n1 epoch is done\nEnded.\n", "test_notes.txt": "To do.\n"})
    assert published(project).findings == []
    assert by_split(project, "filename") == {"train": PETS}


def put_table(project, table, keys, content):
    put_all(project, dict.fromkeys(keys, content))
    rows = [{"file_name": key, "row": at} for at, key in enumerate(keys)]
    as_csv = "file_name,row\n" + "".join(f"{row['file_name']},{row['row']}\n" for row in rows)
    project.put(table, as_csv if table.endswith(".csv") else "\n".join(map(json.dumps, rows)))


@pytest.mark.parametrize(
    ("table", "keys", "expected"),
    [
        ("metadata.jsonl", ["train/1.png", "test/1.png"], {"train": [0], "test": [1]}),
        ("metadata.csv", ["data/val/train/1.png", "data/train/bus/1.png"], {"train": [1], "val": [0]}),
        ("metadata.csv", ["train_1.png", "test_1.png"], {"train": [0], "test": [1]}),
        ("metadata.csv", ["all/1.png", "test/1.png"], {"train": [0], "test": [1]}),
        ("labels.csv", ["train_images/1.png", "test_images/1.png"], {"train": [0], "test": [1]}),
        ("labels.csv", ["train/a/1.png", "test/a/1.png", "more/a/1.png"], WITH_A_REST),
        ("labels.csv", ["train_images/1.png", "test_images/1.png", "more/1.png"], WITH_A_REST),
        ("metadata.csv", ["train-clean-100/1.png", "test-other/1.png", "noise/1.png"], WITH_A_REST),
        (
            "labels.csv",
            ["bullet_train/1.png", "test_tube/1.png", *(f"{n}/1.png" for n in "abc")],
            {"train": [*range(5)]},
        ),
        ("metadata.csv", ["train/1.png", "test tube/1.png", "bus/1.png"], {"train": [0, 1, 2]}),
        ("labels.csv", ["valid/1.png", "invalid/1.png"], {"train": [0, 1]}),
        pytest.param(
            "metadata.csv", ["train/1.wav", "test/1.wav"], {"train": [0], "test": [1]}, marks=pytest.mark.audio
        ),
    ],
)
def test_a_table_keeps_the_splits_of_the_files_that_it_names(project, table, keys, expected):
    put_table(project, table, keys, clip() if keys[0].endswith(".wav") else picture())
    spec = run_inferred(project)
    assert by_split(project, "row") == expected
    assert spec["source"].get("splits", False) == (len(expected) > 1)


@pytest.mark.parametrize(("setting", "expected"), [(None, {"train": [0], "test": [1]}), (False, {"train": [0, 1]})])
def test_the_paths_give_splits_unless_the_spec_merges_them(project, setting, expected):
    put_table(project, "metadata.jsonl", ["train/1.png", "test/1.png"], picture())
    published(project, {"file_name": "image", "row": "int64"}, source={"splits": setting})
    assert by_split(project, "row") == expected


def test_the_names_of_tables_come_before_the_paths_in_them(project):
    put_table(project, "train.csv", ["train/1.png", "test/2.png"], picture())
    put_table(project, "val.csv", ["train/3.png"], picture())
    run_inferred(project)
    assert by_split(project, "row") == {"train": [0, 1], "val": [0]}


TABLE = {"file_name": "image", "row": "int64"}


@pytest.mark.parametrize(("setting", "expected"), [(True, WITH_A_REST), (False, {"train": [0, 1, 2]})])
def test_folders_that_may_be_splits_or_classes_block_until_the_spec_says_which(project, setting, expected):
    put_table(project, "labels.csv", ["train/1.png", "test/1.png", "car/1.png"], picture())
    assert "a split or a class" in project.cli("init", project.raw).stderr
    project.spec(TABLE)
    assert '"labels.csv" name files in a folder that is named for test' in refusal(project)

    published(project, TABLE, source={"splits": setting})
    assert by_split(project, "row") == expected


@pytest.mark.parametrize("paths", [["test/1.png"], ["test/bus/1.png", "test/train/1.png"]])
def test_a_partition_that_names_only_held_out_files_never_goes_into_train(project, paths):
    put_all(project, {f"day/{path}": picture() for path in paths} | {"day/a.csv": "file_name\n" + lines(paths)})
    project.spec({"file_name": "image"}, uri="{partition}/a.csv")
    assert "source_splits" in checks(blocked := project.run("day"))
    assert blocked.status == "blocked"

    project.spec({"file_name": "image"}, uri="{partition}/a.csv", source={"splits": True})
    project.run("day")
    assert project.catalog.version().splits == {"test": len(paths)}


def test_a_list_in_json_lines_holds_images_out(project):
    put_pets(project, {"test.jsonl": lines([json.dumps({"label": "a pet", "file": key}) for key in HELD_OUT])})
    published(project, source={"format": "image_folder"})
    assert by_split(project, "filename") == {"train": REST, "test": HELD_OUT}


@pytest.mark.parametrize("file", ["test.txt", "splits/test/list.txt"])
def test_a_list_above_the_partitions_holds_out_only_the_files_that_it_names(project, file):
    put_pets(project, {}, "mon/")
    put_pets(project, {file: "mon/cat/2.png\n"}, "tue/")
    project.spec(uri="{partition}/", source={"format": "image_folder"})
    assert [project.run(day).findings for day in ("mon", "tue")] == [[], []]
    assert by_split(project, "filename")["test"] == ["mon/cat/2.png"]

    project.put(file, "tue/dog/1.png\n")
    assert [project.run(day).status for day in ("mon", "tue")] == ["published"] * 2
    assert by_split(project, "filename")["test"] == ["tue/dog/1.png"]


@pytest.mark.parametrize(
    "files",
    [
        {"eval_results.csv": lines([PETS[0]], "{},0.9")},
        {"eval.txt": lines([*PETS, "train/1.png"])},
        {"cat.txt": lines(PETS[:2]), "train.txt": "train/1.png"},
        {"splits.yaml": "train: 2\ntest: 1"},
    ],
    ids=["predictions", "all images", "a list for each class", "settings"],
)
def test_a_file_that_divides_nothing_leaves_all_in_train(project, files):
    put_pets(project, files | {"train/1.png": picture()})
    assert published(project, source={"format": "image_folder"}).findings == []
    assert by_split(project, "filename") == {"train": [*PETS, "train/1.png"]}


def test_a_list_that_may_be_a_class_or_a_split_blocks(project):
    put_pets(project, {"test/3.png": picture(), "cat.txt": lines(PETS[:2]), "test.txt": "test/3.png"})
    project.spec()
    assert "test.txt may list a split, or a class as cat.txt does" in refusal(project)


@pytest.mark.parametrize(
    "files",
    [{"train.csv": "1.png,cat", "test.csv": "1.png,dog"}, {"val.csv": "9.png"}, {"train_test_split.txt": "1 0\n2 1"}],
    ids=["namesakes", "another download", "numbers"],
)
def test_lists_do_not_block_where_the_folders_settle_the_splits(project, files):
    put_pets(project, {}, "train/")
    put_pets(project, files, "test/")
    published(project, source={"format": "image_folder"})
    assert project.catalog.version().splits == {"train": 4, "test": 4}


def test_the_way_out_of_an_unclear_list_keeps_the_folders_apart(project):
    put_pets(project, {}, "train/")
    put_pets(project, {"val.txt": "1.png"}, "test/")
    project.spec()
    message = refusal(project)
    assert ("`options: {lists: []}`" in message, "splits: false" in message) == (True, False)

    published(project, source={"options": {"lists": []}})
    assert project.catalog.version().splits == {"train": 4, "test": 4}


def test_a_list_of_one_line_many_times_is_read_once(project):
    put_pets(project, {"test.txt": lines([PETS[1], "emu/7.png"]) * 10_000})
    assert published(project).findings[0].message.endswith(": 1.")


def put_coco(project, paths, files=(), stated=(None, None)):
    images = [
        {"id": at, "file_name": path, "split": split}
        for at, (path, split) in enumerate(zip(paths, stated, strict=True))
    ]
    content = {"images": images, "annotations": [], "categories": [{"id": 1, "name": "cat"}]}
    put_all(project, dict.fromkeys(paths, picture()) | dict(files) | {"a.json": json.dumps(content)})


@pytest.mark.parametrize(
    ("paths", "files", "stated"),
    [
        (["1.png", "2.png"], {"train.txt": "1.png", "test.txt": "/mnt/set/2.png"}, [None, None]),
        (["1.png", "2.png"], {"splits.json": json.dumps({"test": ["2.png"]})}, [None, None]),
        (["train/1.png", "test/1.png"], {}, [None, None]),
        (["1.png", "2.png"], {}, ["train", "Test"]),
    ],
    ids=["lists", "json", "paths", "stated"],
)
def test_one_coco_file_keeps_the_splits_of_its_images(project, paths, files, stated):
    put_coco(project, paths, files, stated)
    assert run_inferred(project)["source"]["format"] == "coco"
    assert by_split(project) == {"train": paths[:1], "test": paths[1:]}


def test_a_bad_coco_image_does_not_shift_the_splits_of_the_others(project):
    put_coco(project, ["1.png", "2.png", "3.png"], {"1.png": b"cut"}, ["train", "test", "train"])
    published(project, **LENIENT)
    assert by_split(project) == {"train": ["3.png"], "test": ["2.png"]}


@pytest.mark.parametrize("file", ["ImageSets/test.txt", "test.txt"])
def test_voc_follows_lists_outside_main(project, file):
    for name in "ab":
        put_all(project, {f"JPEGImages/{name}.png": picture(), f"Annotations/{name}.xml": "<annotation/>"})
    project.put(file, "b\n")
    assert run_inferred(project)["source"]["format"] == "voc"
    assert by_split(project) == {"train": ["JPEGImages/a.png"], "test": ["JPEGImages/b.png"]}
