"""Data that was dropped or rolled back returns only through `accept`, however it is built again."""

import pyarrow as pa
import pytest

from tests.support.photos import jpeg, photo
from tests.support.tables import FEATURES, daily, ids, table
from tfr_ops.plan import keys


def undo(project, how):
    project.cli(*(["drop", project.dataset, "--partition", "2"] if how == "drop" else ["rollback", project.dataset]))


def assert_stays_out_until_accepted(project, partition="2"):
    result = project.run(partition)
    assert (result.status, [finding.check for finding in result.findings]) == ("blocked", ["retired"])
    assert project.cli("accept", project.dataset, "--partition", partition, "--reason", "fine").exit_code == 0
    assert project.run(partition).status == "unchanged"


def joined(project, side, **options):
    for day in (1, 2):
        project.put(f"days/{day}/a.csv", table(range(10 * day, 10 * day + 5)))
    label = {"label": {"type": "int64", "optional": True}}
    join = {"source": f"{project.raw}/{side}", "by": ["id"], "features": label} | options
    project.spec(FEATURES, uri="days/{partition}/", transforms=[{"join": join}])
    project.run("1"), project.run("2")


@pytest.mark.parametrize("how", ["drop", "rollback"])
@pytest.mark.parametrize(("side", "file"), [("labels/{partition}/", "labels/2/a.csv"), ("labels.csv", "labels.csv")])
def test_a_late_label_or_a_changed_side(project, how, side, file):
    project.put(file, "id,label\n20,1\n")
    joined(project, side)
    undo(project, how)

    project.put(file, "id,label\n20,0\n21,1\n")

    assert_stays_out_until_accepted(project)
    project.put("days/2/a.csv", table(range(20, 26)))
    assert project.run("2").status == "published"


@pytest.mark.parametrize("how", ["drop", "rollback"])
def test_the_same_records_in_other_files_and_another_order(project, how):
    daily(project, {"1": [1], "2": range(10)})
    project.run("1"), project.run("2")
    undo(project, how)

    project.put("2/part.csv", table([9, 3, 1, 7, 5])), project.put("2/rest.csv", table([8, 6, 4, 2, 0]))

    assert_stays_out_until_accepted(project)


@pytest.mark.parametrize(
    "change",
    [{"features": FEATURES | {"new": {"type": "int64", "optional": True}}}, {"transforms": [{"filter": "id > 0"}]}],
)
def test_a_changed_spec(project, change):
    daily(project, {"1": [1], "2": range(10)})
    project.run("1"), project.run("2")
    undo(project, "drop")

    daily(project, {}, **change)
    project.run("1")

    assert ([finding.check for finding in project.run("2").findings][:1], ids(project)) == (["retired"], [1])


@pytest.mark.delta
def test_a_delta_table_that_compacts_its_files(project):
    import deltalake

    for day, numbers in [("1", [1]), ("2", [2, 3]), ("2", [4, 5])]:
        rows = pa.table({"id": numbers, "day": [day] * len(numbers)})
        deltalake.write_deltalake(project.raw, rows, mode="append", partition_by=["day"])
    project.spec({"id": "int64"}, uri="day={partition}/", source={"format": "delta", "ignore": "day"})
    project.run("1"), project.run("2")
    undo(project, "drop")

    deltalake.DeltaTable(project.raw).optimize.compact()

    assert_stays_out_until_accepted(project)


def test_data_that_came_in_with_a_rebuild(project):
    daily(project, {"1": [1], "2": [2]}, transforms=[{"standardize": "size"}])
    project.cli("run", project.path, "--workers", 1)
    project.put("2/part.csv", table([2, 666]))
    project.cli("run", project.path, "--refit", "--workers", 1)

    undo(project, "rollback")

    assert_stays_out_until_accepted(project)


def test_the_same_file_uploaded_again_and_read_with_a_further_feature(project):
    daily(project, {"1": [1], "2": range(10)})
    project.run("1"), project.run("2")
    undo(project, "drop")

    daily(
        project, {"2": range(10)}, features=FEATURES | {"town": {"type": "string", "column": "city", "optional": True}}
    )

    assert_stays_out_until_accepted(project)


def test_labels_that_were_rolled_back_when_another_comes(project):
    project.put("labels.csv", "id,label\n20,1\n")
    joined(project, "labels.csv", changes="apply")
    project.put("labels.csv", "id,label\n20,666\n")
    project.run("2")
    undo(project, "rollback")

    project.put("labels.csv", "id,label\n20,666\n21,1\n")

    assert_stays_out_until_accepted(project)
    project.put("labels.csv", "id,label\n20,2\n")
    assert project.run("2").status == "published"


def test_corrected_data_publishes_and_so_does_a_mended_spec_after_its_rollback(project):
    daily(project, {"2": [1, 2]})
    project.run("2")
    undo(project, "drop")
    daily(project, {"2": [1, 3]})
    assert project.run("2").status == "published"

    daily(project, {}, features=FEATURES | {"size": "float64"}, transforms=[{"filter": "id > 1"}])
    project.run("2")
    undo(project, "rollback")
    assert project.run("2").status == "blocked"
    daily(project, {}, features=FEATURES | {"size": "float64"}, transforms=[{"filter": "id > 0"}])
    assert project.run("2").status == "published"


def test_a_readers_fix_reaches_resized_images_and_brings_no_dropped_day_back(project, monkeypatch):
    for day in "12":
        project.put(f"{day}/cat/a.jpg", jpeg(photo(int(day))))
    project.spec(uri="{partition}/", transforms=[{"resize": {"size": [16, 16]}}])
    project.run("1"), project.run("2")
    undo(project, "drop")
    before = project.rows()

    monkeypatch.setattr(keys, "READER_REVISION", keys.READER_REVISION + 1)
    monkeypatch.setattr("tfr_ops.readers.image_folder.reader.ImageFolderReader.read", shouting_names())

    assert project.run("1").status == "published"
    assert [row["filename"] for row in project.rows()] == [row["filename"].upper() for row in before]
    assert_stays_out_until_accepted(project)


def shouting_names():
    from tfr_ops.readers.image_folder.reader import ImageFolderReader

    read = ImageFolderReader.read

    def fixed(self, pieces):
        for chunk in read(self, pieces):
            names = pa.array([name.upper() for name in chunk.table["filename"].to_pylist()])
            chunk.table = chunk.table.set_column(chunk.table.column_names.index("filename"), "filename", names)
            yield chunk

    return fixed
