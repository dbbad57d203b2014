"""Images and clips keep the splits that lists beside their folders give, or the paths in their table."""

import io
import json
import wave

import pytest

from tests.support.formats import checks, picture, published, put_all, run_inferred
from tests.support.pictures import by_split, refusal

PETS = ["cat/1.png", "cat/2.png", "dog/1.png", "dog/my pet.png"]
HELD_OUT = [PETS[1], PETS[3]]
REST = [PETS[0], PETS[2]]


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
        ("labels.csv", ["train/1.png", "test/1.png", "more/1.png"], {"train": [0], "test": [1], "unlisted": [2]}),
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
