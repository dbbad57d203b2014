"""What an export says about its own files is obeyed."""

import gzip
import json
import uuid

import pytest

from tests.support import wire
from tests.support.formats import published, put_all, run_inferred, zipped
from tfr_ops.errors import UsageError

ID = {"id": "int64"}


def rows(*ids):
    return "".join(f'{{"id": {id}}}\n' for id in ids)


def ids(project):
    return sorted(row["id"] for row in project.rows())


def errors(project, partition=None, **spec):
    project.spec(ID, **spec)
    result = project.run(partition)
    assert result.status == "blocked"
    return " ".join(finding.message for finding in result.findings if finding.severity == "error")


@pytest.mark.parametrize(
    ("name", "numbers", "missing"),
    [
        ("data-{:05}-of-00004.jsonl", [0, 1, 3], "data-00002-of-00004.jsonl"),
        ("data-{:05}-of-00004.jsonl", [0, 1, 2], "data-00003-of-00004.jsonl"),
        ("a/out.jsonl-{:05}-of-00004", [1, 2, 3], "a/out.jsonl-00000-of-00004"),
        ("part-{}-of-4.jsonl", [1, 2, 4], "part-3-of-4.jsonl"),
        ("x_{:03}of004.jsonl", [0, 2, 3], "x_001of004.jsonl"),
        ("part_{:03}_of_004.jsonl", [1, 2, 4], "part_003_of_004.jsonl"),
        ("data-{0:05}-of-00004-{0}123456789abcdef.jsonl", [0, 2, 3], "data-00001-of-00004-*.jsonl"),
    ],
)
def test_a_set_of_shards_that_lacks_one_blocks_until_it_comes(project, name, numbers, missing):
    put_all(project, {name.format(number): rows(number) for number in numbers})

    assert f'a file is missing: "{missing}"' in errors(project)

    [absent] = set(range(1, 5) if 4 in numbers else range(4)) - set(numbers)
    project.put(name.format(absent), rows(absent))
    assert project.run().records.published == 4


def test_a_missing_shard_is_noticed_inside_an_archive_and_beside_a_whole_set(project):
    whole = {f"a/data-0000{number}-of-00002.jsonl": rows(number) for number in range(2)}
    project.put("all.zip", zipped(whole | {"b/data-00000-of-00002.jsonl": rows(2)}))

    assert "b/data-00001-of-00002.jsonl" in errors(project)


@pytest.mark.parametrize("uri", ["data-0000[01]-of-00004.jsonl", "data-00000-of-00004.jsonl"])
def test_a_uri_may_choose_some_shards(project, uri):
    put_all(project, {f"data-0000{number}-of-00004.jsonl": rows(number) for number in range(2)})

    assert not published(project, ID, uri=uri).findings


@pytest.mark.parametrize(
    "names",
    [
        [f"part_{number}_of_12.jsonl" for number in range(1, 13)],
        ["x-00000-of-00002-a3f9c2d1.jsonl", "x-00001-of-00002-be0012ff.jsonl"],
        ["x-00000-of-00002_1700000000.jsonl", "x-00001-of-00002_1700000001.jsonl"],
        ["week_01_of_2024.jsonl", "day_10_of_30.jsonl"],
    ],
)
def test_whole_sets_and_names_that_are_no_shards_are_read(project, names):
    put_all(project, {name: rows(at) for at, name in enumerate(names)})

    assert published(project, ID).records.published == len(names)


def test_one_set_of_shards_may_be_divided_among_folders(project):
    folders = ["train", "train", "test"]
    put_all(project, {f"{folder}/x-0000{at}-of-00003.jsonl": rows(at) for at, folder in enumerate(folders)})

    assert published(project, ID).records.published == 3


def test_the_shards_of_two_exports_under_one_name_block(project):
    project.put("x-00000-of-00001.jsonl", rows(1, 2))
    put_all(project, {f"x-0000{at}-of-00002.jsonl": rows(at + 1) for at in range(2)})

    assert '"x-00000-of-00001.jsonl", "x-00000-of-00002.jsonl" are shards of several' in errors(project)


def spark_part(number, folder=""):
    return f"{folder}part-0000{number}-{uuid.UUID(int=number)}-c000.json"


def spark_batch(*names):
    entries = [json.dumps({"path": f"s3a://elsewhere/sink/{name}", "size": 1, "action": "add"}) for name in names]
    return "\n".join(["v1", *entries])


@pytest.mark.parametrize(
    ("uri", "partition"), [("", None), ("**/*.json", None), ("day={partition}/", "1"), ("day=1/", None)]
)
def test_a_part_that_sparks_log_does_not_list_is_left_out(any_project, uri, partition):
    parts = [spark_part(number, "day=1/") for number in range(4)]
    put_all(any_project, {part: rows(number) for number, part in enumerate(parts)})
    log = {"8": spark_batch(parts[0]), "9.compact": spark_batch(*parts[:2]), "10": spark_batch(parts[3])}
    put_all(any_project, {f"_spark_metadata/{name}": batch for name, batch in log.items()})
    any_project.spec(ID, uri=uri, source={"ignore": ["day"]})

    result = any_project.run(partition)

    assert ids(any_project) == [0, 1, 3]
    assert ["does not list" in note for note in result.notes] == [True]


def test_a_part_that_sparks_log_lists_must_be_there(project):
    put_all(project, {spark_part(0): rows(0), "_spark_metadata/0": spark_batch(spark_part(0), spark_part(1))})

    assert f'a file is missing: "{spark_part(1)}"' in errors(project)


def test_a_folder_that_sparks_log_lists_must_be_there(project):
    parts = [spark_part(number, f"k={number}/") for number in range(2)]
    put_all(project, {parts[0]: rows(0), "_spark_metadata/0": spark_batch(*parts)})

    assert f'a file is missing: "{parts[1]}"' in errors(project)


def test_sparks_log_is_obeyed_inside_an_archive(project):
    files = {spark_part(0): rows(0), spark_part(1): rows(1), "_spark_metadata/0": spark_batch(spark_part(0))}
    project.put("sink.zip", zipped({f"sink/{name}": data for name, data in files.items()}))

    published(project, ID)

    assert ids(project) == [0]


def test_a_delta_table_inside_an_archive_is_refused(project):
    log = {f"t/_delta_log/{number:020}.json": "{}" for number in range(2)}
    project.put("t.zip", zipped(log | {"t/old.parquet": "PAR1", "t/new.parquet": "PAR1"}))
    project.spec(ID)

    with pytest.raises(UsageError, match=r"holds a Delta table.*Unpack it"):
        project.run()


def test_the_files_of_overwritten_and_failed_databricks_jobs_are_left_out(project):
    parts = {job: f"part-00000-tid-{job}-{uuid.UUID(int=job)}-1-1-c000.json" for job in (11, 22, 33, 44)}
    put_all(project, {part: rows(job) for job, part in parts.items()})
    put_all(project, {f"_started_{job}": "" for job in (11, 22, 33)})  # A vacuum has removed the markers of 44.
    project.put("_committed_11", json.dumps({"added": [parts[11]], "removed": []}))
    project.put("_committed_22", json.dumps({"added": [parts[22]], "removed": [parts[11]]}))

    published(project, ID)

    assert ids(project) == [22, 44]


def dynamodb_export(project, listed, present):
    export = "AWSDynamoDB/01700000000000-1a2b3c4d/"
    keys = {letter: f"{export}data/{letter * 26}.json.gz" for letter in listed + present}
    put_all(project, {keys[letter]: gzip.compress(rows(ord(letter)).encode()) for letter in present})
    project.put(f"{export}_started", "")
    if listed:
        entries = [json.dumps({"itemCount": 1, "dataFileS3Key": f"backups/{keys[letter]}"}) for letter in listed]
        project.put(f"{export}manifest-files.json", "\n".join(entries))
        project.put(f"{export}manifest-summary.json", '{"version": "2020-06-30", "itemCount": 2}')
        put_all(project, {f"{export}manifest-{name}.md5": "bWQ1" for name in ("files", "summary")})


def test_dynamodbs_manifests_are_no_records(project):
    dynamodb_export(project, listed="ab", present="abc")

    assert run_inferred(project)["features"] == ID
    assert ids(project) == [ord("a"), ord("b")]


@pytest.mark.parametrize(("listed", "cause"), [("ab", "a file is missing"), ("", "has not finished")])
def test_a_dynamodb_export_that_is_incomplete_blocks(project, listed, cause):
    dynamodb_export(project, listed, present="a")

    assert cause in errors(project)


@pytest.mark.parametrize(("prefix", "name"), [("orders_", "000{}_part_00"), ("u_", "00{}"), ("", "k=1/000{}_part_00")])
def test_redshifts_manifest_leaves_out_the_parts_of_an_earlier_unload(project, prefix, name):
    put_all(project, {prefix + name.format(number): f"id\n{number}\n" for number in range(3)})
    urls = [{"url": f"s3://bucket/unload/{prefix}{name.format(number)}"} for number in range(2)]
    project.put(f"{prefix}manifest", json.dumps({"entries": urls}))

    published(project, ID)

    assert ids(project) == [0, 1]


def tfds_version(project, folder, id, described=True):
    project.put(f"{folder}/toy-train.tfrecord-00000-of-00001", wire.tfrecord([wire.example({"id": wire.ints(id)})]))
    if described:
        project.put(f"{folder}/dataset_info.json", "{}")


@pytest.mark.parametrize("uri", ["", "**/*.tfrecord-*"])
def test_only_the_highest_complete_version_of_a_tensorflow_dataset_is_read(project, uri):
    tfds_version(project, "toy/1.9.0", 9)
    tfds_version(project, "toy/1.10.0", 10)
    tfds_version(project, "toy/incomplete.Xy12Ab_2.0.0", 20, described=False)

    assert any("older or unfinished" in note for note in published(project, ID, uri=uri).notes)
    assert ids(project) == [10]


def test_two_configs_of_a_tensorflow_dataset_block(project):
    tfds_version(project, "toy/small/1.0.0", 1)
    tfds_version(project, "toy/large/1.0.0", 2)

    assert '"toy/large/", "toy/small/" are different TensorFlow datasets' in errors(project)


def test_folders_that_are_only_named_like_versions_are_all_read(project):
    put_all(project, {"app/1.0.0/log.jsonl": rows(1), "app/2.0.0/log.jsonl": rows(2)})

    assert published(project, ID).records.published == 2
