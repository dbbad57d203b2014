"""A source's own splits are kept, so that its test data never goes into train in silence."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from tests.inference.drafting import png
from tests.loaders.samples import as_tfrecord
from tests.support.formats import run_inferred
from tests.support.pictures import by_split
from tests.support.tables import ids
from tfr_ops.readers.listing.splits import source_splits


@pytest.mark.parametrize(
    ("files", "splits"),
    [
        ("train.csv val.csv test.csv", "train val test"),
        ("Train.CSV.gz TEST.csv", "train test"),
        ("mnist_train.csv mnist_test.csv", "train test"),
        ("newsTrain.jsonl newsTest.jsonl training_2.jsonl", "train test train"),
        ("Split-train/data-00000-of-00001.gz Split-eval/data-00000-of-00001.gz", "train eval"),
        ("split=train/part-0.parquet split=dev/part-0.parquet", "train dev"),
        ("ab_test/train.csv ab_test/val.csv", "train val"),
        ("train/test_results.csv test/test_results.csv", "train test"),
        ("1.0.0/my_test-train.tfrecord-00000-of-00001 1.0.0/my_test-test.tfrecord-00000-of-00001", "train test"),
        (
            "d/train-00000-of-00002-9f3c2ab4e1.parquet d/test-00000-of-00001-77aa01bcde.parquet "
            "d/unsupervised-00000-of-00001-0123abcdef.parquet",
            "train test unsupervised",
        ),
        ("val.csv test.csv rest.csv", "val test train"),
    ],
)
def test_names_give_the_splits(files, splits):
    found = source_splits(files.split(), None)

    assert [found.by_file[file] for file in files.split()] == splits.split()
    assert [finding.check for finding in found.findings] == ["passed_over"]


@pytest.mark.parametrize(
    "files",
    [
        "test.csv",
        "latest.csv train.csv",
        "latest.csv contest.csv interval.csv constraint.csv",
        "test/a.csv test/b.csv",
        "ab_test_1.csv orders.csv",
        "dev/a.csv prod/a.csv",
        "train_delays/test.csv",
    ],
)
def test_a_name_alone_makes_no_split_and_no_warning(files):
    assert source_splits(files.split(), None) == ({}, [])


@pytest.mark.parametrize(
    ("files", "message"),
    [("data.csv test.csv", "`splits: true`"), ("train.csv test.csv more.csv", '"more.csv" is not')],
)
def test_a_file_whose_split_is_in_doubt_is_named(files, message):
    assert message in source_splits(files.split(), None).findings[0].message


def encoded(name, values):
    if name.endswith("parquet"):
        pq.write_table(pa.table({"id": values}), file := io.BytesIO())
        return file.getvalue()
    if name.endswith("tfrecord"):
        return as_tfrecord({"id": "int64"}, {"id": values})
    return (
        "".join(json.dumps({"id": n}) + "\n" for n in values)
        if "json" in name
        else "\n".join(map(str, ["id", *values]))
    )


@pytest.mark.parametrize(
    "pattern", ["{}.csv", "{}/part.jsonl", "data/{}-00000-of-00001.parquet", "Split-{}/a.tfrecord"]
)
def test_every_format_keeps_them_and_init_shows_them(project, pattern):
    for split, values in {"train": [*range(500)], "test": [700, 701]}.items():
        project.put(pattern.format(split), encoded(pattern, values))
    project.spec({"id": "int64"}, source={"unit_size": 700})

    result = project.run()

    assert (ids(project, split="train"), ids(project, split="test")) == ([*range(500)], [700, 701])
    assert (result.findings, "give the splits test, train" in result.notes[0]) == ([], True)
    drafted = project.cli("init", project.raw).stdout
    assert (yaml.safe_load(drafted)["source"]["splits"], "test, train" in drafted) == (True, True)


def test_the_spec_can_merge_them_or_keep_a_lone_one(project):
    for key, value in {"1/train.csv": 1, "1/test.csv": 2, "2/test.csv": 3}.items():
        project.put(key, f"id\n{value}\n")

    for setting, held_out in ((False, []), (True, [2, 3])):
        project.spec({"id": "int64"}, uri="{partition}/", source={"splits": setting})
        assert [(result.findings, result.notes) for result in map(project.run, "12")] == [([], [])] * 2
        assert ids(project, split="test") == held_out


def test_tables_that_name_images_keep_them_too(project):
    for number, split in enumerate(["train", "test"]):
        project.put(f"{split}/{number}.png", png("red"))
        project.put(f"{split}.csv", f"id,photo\n{number},{split}/{number}.png\n")
    project.spec({"id": "int64", "photo": "image"}, transforms=[{"resize": {"size": [4, 4]}}])

    assert (project.run().findings, ids(project, split="train"), ids(project, split="test")) == ([], [0], [1])


def test_partitions_that_are_named_like_splits_are_none(project):
    for name in ("train", "test"):
        project.put(f"{name}/a.csv", "id\n1\n")

    assert "splits" not in yaml.safe_load(project.cli("init", f"{project.raw}/{{partition}}/").stdout)["source"]


def put_card(project, data_files, files):
    front = yaml.safe_dump({"configs": [{"config_name": "default", "data_files": data_files}]})
    project.put("README.md", f"---\n{front}---\n# About")
    for number, file in enumerate(files):
        project.put(file, encoded(file, [number]))


@pytest.mark.parametrize("uri", ["", "**/*.parquet"])
def test_a_dataset_card_gives_the_splits_that_the_names_do_not(project, uri):
    files = ["data/a.parquet", "data/b.parquet"]
    put_card(project, [{"split": "train", "path": "data/a*"}, {"split": "test", "path": files[1:]}], files)
    project.spec({"id": "int64"}, uri=uri)
    assert (project.run().findings, ids(project, split="train"), ids(project, split="test")) == ([], [0], [1])

    put_card(project, {"train": files[1], "test": files[0]}, [])
    project.run()
    assert ids(project, split="test") == [0]


def test_a_dataset_card_does_not_rename_the_splits_that_the_names_give(project):
    put_card(project, {"train": "train.csv", "validation": "dev.csv"}, ["train.csv", "dev.csv"])
    project.spec({"id": "int64"})
    project.run()
    assert ids(project, split="dev") == [1]


def test_a_file_that_a_dataset_card_gives_no_single_split_blocks(project):
    put_card(project, {"train": "a.csv", "test": "b.csv"}, ["a.csv", "b.csv", "c.csv"])
    project.spec({"id": "int64"})
    result = project.run()
    assert result.status == "blocked"
    assert 'README.md divides the files into splits, and gives "c.csv" to none' in result.findings[0].message


@pytest.mark.parametrize("column", ["split", "Data Set"])
def test_init_follows_a_column_that_names_the_splits(project, column):
    project.put("a.csv", f"id,{column}\n1,train\n2,Test\n3,val\n4,\n")

    run_inferred(project)

    assert by_split(project, "id") == {"train": [1, 4], "test": [2], "val": [3]}


def test_init_takes_no_splits_from_a_column_of_other_words(project):
    project.put("a.csv", "id,set\n1,train\n2,test\n3,car\n")

    assert "splits" not in run_inferred(project)
