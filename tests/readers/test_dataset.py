"""A published dataset as the source of another."""

import pytest

from tests.support import wire
from tests.support.project import Project
from tfr_ops.errors import UsageError
from tfr_ops.storage import open_store

FEATURES = {
    "id": "int64",
    "exact": {"type": "float64", "optional": True},
    "kind": "class_label",
    "when": "timestamp",
    "grid": {"type": "tensor", "dtype": "int16", "shape": [2]},
}
SPLITS = {"fractions": {"train": 0.5, "eval": 0.5}}


def publish(project, day, ids, **sections):
    rows = "".join(f'{i},{i / 10 if i % 3 else ""},{"ab"[i % 2]},2013-02-07 10:00,"[{i}, -1]"\n' for i in ids)
    project.put(f"{day}/a.csv", f"id,exact,kind,when,grid\n{rows}")
    project.spec(FEATURES, uri="{partition}/", splits=SPLITS, **sections)
    return project.run(day)


def downstream(project, pattern="", **source):
    folder = project.folder / "second"
    folder.mkdir()
    second = Project(folder, f"{project.root}/second")
    second.raw = project.dataset
    second.spec(FEATURES, uri=pattern, source=source)
    return second


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


def test_only_the_latest_versions_shards_are_read_with_their_splits_and_types(any_project):
    publish(any_project, "mon", range(100, 110))
    publish(any_project, "mon", range(20), shards={"compression": "gzip"})
    publish(any_project, "tue", range(20, 40))
    open_store(any_project.dataset).write("stray.tfrecord", wire.tfrecord([wire.example({"id": wire.ints(-1)})]))
    second = downstream(any_project)

    result = second.run()

    assert (result.records.read, result.findings) == (40, [])
    for split in SPLITS["fractions"]:
        assert by_id(second.rows(split)) == by_id(any_project.rows(split)) != []
    assert second.run().status == "unchanged"


def test_a_partition_follows_its_own_upstream_partition_alone(project):
    publish(project, "mon", range(10))
    second = downstream(project, "{partition}")
    second.run("mon")

    publish(project, "tue", range(10, 14))

    assert (second.run("mon").status, second.run("tue").records.published) == ("unchanged", 4)
    assert second.run("wed").status == "blocked"
    publish(project, "mon", range(6))
    assert second.run("mon").records.published == 6


def test_a_damaged_upstream_shard_blocks_and_cannot_be_accepted(project):
    shard = publish(project, "mon", range(10)).shards[0].uri
    store, key = open_store(project.dataset), shard.removeprefix(f"{project.dataset}/")
    store.write(key, wire.flipped(store.read(key), -6))

    result = downstream(project).run()

    [finding] = [found for found in result.findings if found.check == "source"]
    assert (result.status, finding.acceptable) == ("blocked", False)
    assert shard in finding.message


def test_the_leftovers_of_a_dataset_that_never_published_are_not_a_source(project):
    project.put("a.csv", "id\n1\nx\n")
    project.spec({"id": "int64"})
    assert project.run().status == "blocked"

    with pytest.raises(UsageError, match="has no published version"):
        downstream(project).run()


def test_a_glob_inside_a_dataset_is_refused_since_it_would_read_work_files_too(project):
    publish(project, "mon", range(4))
    project.spec(FEATURES, source={"uri": f"{project.dataset}/**/*.tfrecord*"}, name="other")

    with pytest.raises(UsageError, match="would also read its work files"):
        project.run()


def test_a_dataset_is_not_read_as_loose_tfrecords_nor_a_folder_as_a_dataset(project):
    publish(project, "mon", range(4))
    with pytest.raises(UsageError, match="Give the source `format: dataset`"):
        downstream(project, format="tfrecord").run()

    project.spec(FEATURES, source={"format": "dataset"}, name="other")
    with pytest.raises(UsageError, match="is not a dataset of tfr-ops"):
        project.run()
