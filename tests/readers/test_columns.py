"""Which files and columns a spec means, and the findings on the others."""

import io
import os
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import wire
from tests.support.reading import optional, read
from tfr_ops.errors import UsageError
from tfr_ops.readers.listing.files import Listing


def test_an_absent_required_column_blocks_with_the_nearest_name(project):
    project.put("a.csv", "id,distnace\n1,2\n")
    project.spec({"id": "int64", "distance": "int64"}, bad_records={"max_fraction": 1})

    result = project.run()

    finding = next(found for found in result.findings if found.check == "columns")
    assert (result.status, finding.severity, finding.feature) == ("blocked", "error", "distance")
    assert finding.message.startswith('a.csv has no column "distance". Did you mean "distnace"?')
    assert '`column: ["distance", "distnace"]`' in finding.message
    assert "bad_records" not in [found.check for found in result.findings]


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": "id,Weight kg\n1,10\n", "b.csv": "id,mass\n2,20\n", "c.csv": "id,mass,weight_kg\n3,0,30\n4,40,\n"},
        {
            "a.jsonl": '{"id":1,"weight_kg":10}\n{"id":2,"mass":"20"}\n'
            '{"id":3,"mass":0,"weight_kg":30}\n{"id":4,"mass":40}'
        },
        {
            "a": wire.tfrecord(
                wire.example({"id": wire.ints(n), name: wire.ints(10 * n)})
                for n, name in enumerate(["weight_kg", "mass"] * 2, 1)
            )
        },
    ],
    ids=["csv", "jsonl", "tfrecord"],
)
def test_a_renamed_column_is_read_under_any_of_its_names(tmp_path, files):
    features = {"id": "int64", "weight": {"type": "int64", "column": ["weight_kg", "mass"]}}
    assert read(tmp_path, files, features).clean == [{"id": n, "weight": 10 * n} for n in range(1, 5)]


def test_a_new_name_for_a_column_needs_no_rebuild(project):
    project.put("1/a.csv", "old\n1\n")
    project.put("2/a.csv", "new\n2\n")
    project.spec({"old": "int64"}, uri="{partition}/")
    assert [project.run(day).status for day in "12"] == ["published", "blocked"]

    project.spec({"old": {"type": "int64", "column": ["old", "new"]}}, uri="{partition}/")

    assert (project.run("2").findings, project.rows()) == ([], [{"old": 1}, {"old": 2}])


def test_an_absent_optional_column_and_an_undeclared_one_are_warnings(tmp_path):
    features = {"id": "int64", "tip": optional("float32")}
    result = read(tmp_path, "id,tips,note_1\n1,2,x\n", features, ignore="note_*")

    assert result.rows == [{"id": 1, "tip": None}]
    absent, undeclared = result.findings
    assert (absent.check, absent.severity, absent.feature) == ("absent_column", "warning", "tip")
    assert 'Did you mean "tips"?' in absent.message
    assert (undeclared.check, undeclared.severity, undeclared.values) == ("undeclared_column", "warning", ("tips",))


def test_an_old_and_a_new_name_with_a_feature_each_are_advised_to_become_one(tmp_path):
    (absent,) = read(tmp_path, "new\n1\n", {"old": optional("int64"), "new": optional("int64")}).findings

    assert absent.message.endswith('"old". If it was renamed, keep one feature, with both names under `column`.')


def test_columns_that_differ_only_in_case_stay_apart(tmp_path):
    assert read(tmp_path, "a,A,a\n1,2,3\n", dict.fromkeys(["A", "a", "a_2"], "int64")).clean == [
        {"A": 2, "a": 1, "a_2": 3}
    ]


def test_the_source_can_name_its_own_words_for_missing(tmp_path):
    rows = read(tmp_path, "a,b\n?,-999\n", {"a": optional("string"), "b": optional("int64")}, missing=["?", -999]).clean
    assert rows == [{"a": None, "b": None}]


@pytest.mark.parametrize("content", ["id\n1\n", '{"id": 1}'])
def test_hive_folders_are_columns(tmp_path, content):
    files = {"year=2020/city=S%C3%A3o/a": content, "year=2021/city=__HIVE_DEFAULT_PARTITION__/a": content}
    rows = read(tmp_path, files, {"id": "int64", "year": "int64", "city": optional("string")}).clean
    assert rows == [{"id": 1, "year": 2020, "city": "São"}, {"id": 1, "year": 2021, "city": None}]


def test_what_other_tools_leave_beside_the_data_is_skipped(s3_project):
    for key in ("_SUCCESS", ".DS_Store", "._a.csv", ".a.csv.crc", "a.csv.crc", "_temporary/0/a.csv", "README.md"):
        s3_project.put(key, b"\x00\x05junk")
    s3_project.put("folder/", b"")
    s3_project.put("empty.csv", b"")
    s3_project.put("folder/a.csv", "id\n1\n")
    s3_project.spec({"id": "int64"})

    assert s3_project.run().records.read == 1
    assert s3_project.rows() == [{"id": 1}]


@pytest.mark.parametrize(
    ("pattern", "keys", "partitions"),
    [
        ("{partition}/", ["eu/a.csv", "eu2/b/a.csv"], ["eu", "eu2"]),
        ("{partition:%Y/%m/%d}/*.csv", ["2013/02/07/a.csv", "2013/02/08/a.csv"], ["2013-02-07", "2013-02-08"]),
        (
            "d={partition:%Y%m%d}/h={partition:%H}",
            ["d=20130207/h=01/a", "d=20130207/h=14/a"],
            ["2013-02-07T01", "2013-02-07T14"],
        ),
        ("log-{partition:%Y-%-m}.csv", ["log-2013-1.csv", "log-2013-11.csv"], ["2013-01-01", "2013-11-01"]),
    ],
)
def test_partitions_are_found_by_name_or_by_date(project, pattern, keys, partitions):
    for key in [*keys, "_SUCCESS"]:
        project.put(key, "id\n1\n")
    listing = Listing(f"{project.raw}/{pattern}")

    assert listing.partitions() == partitions
    assert [[info.key for info in listing.objects(name)] for name in partitions] == [[key] for key in keys]


def test_a_partition_under_a_date_pattern_must_be_a_date(project):
    with pytest.raises(UsageError, match="like 2013-02-07"):
        Listing(f"{project.raw}/{{partition:%Y/%m/%d}}/").partition_name("yesterday")


def test_a_number_for_missing_is_found_however_it_is_written_or_stored(tmp_path):
    stored = io.BytesIO()
    pq.write_table(pa.table({"n": [-999, 2], "x": pa.array([-999, 2], pa.float32()), "s": ["-999.0", "-999"]}), stored)
    features = {"n": optional("int64"), "x": optional("float64"), "s": optional("string")}

    for number, content in enumerate([stored.getvalue(), "n;x;s\n-999,0;-999,00;-999.0\n2;2,0;-999\n"]):
        rows = read(tmp_path / str(number), content, features, missing=-999).clean
        assert rows == [{"n": None, "x": None, "s": "-999.0"}, {"n": 2, "x": 2, "s": None}]


def test_a_dataset_inside_its_own_source_is_not_read(project):
    project.put("a.csv", "id\nx\n")
    project.spec({"id": "int64"}, destination=f"{project.raw}/out")
    assert project.run().status == "blocked"
    project.put("a.csv", "id\n1\n")

    assert [(run.status, run.records.read) for run in (project.run(), project.run())] == [
        ("published", 1),
        ("unchanged", 1),
    ]


def test_a_delta_table_that_may_hold_replaced_rows_is_refused(project):
    for key in ("a.parquet", f"_delta_log/{0:020}.json"):
        project.put(key, "")
    assert len(Listing(project.raw).objects("")) == 1
    project.put(f"_delta_log/{1:020}.json", "")

    with pytest.raises(UsageError, match="Delta table"):
        Listing(project.raw).objects("")
    assert len(Listing(f"{project.raw}/**/*.parquet").objects("")) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_that_is_not_utf8_is_named(project):
    project.put("a.csv", "id\n1\n")
    os.rename(f"{project.raw}/a.csv", os.fsencode(project.raw) + b"/caf\xe9.csv")

    result = project.cli("run", project.spec({"id": "int64"}))

    assert (result.exit_code, "caf\\xe9.csv" in result.stderr) == (3, True)


def test_a_delta_table_is_refused_one_partition_at_a_time_too(project):
    for key in ("day=1/a.parquet", f"_delta_log/{1:020}.json"):
        project.put(key, "")
    with pytest.raises(UsageError, match="Delta table"):
        Listing(f"{project.raw}/day={{partition}}/").objects("1")


def test_a_file_comes_before_those_that_add_to_its_name(project):
    names = ["orders.csv", "orders (corrected).csv", "orders-v2.csv", "orders_final.csv.gz"]
    for name in names:
        project.put(name, "")
    assert [info.key for info in Listing(project.raw).objects("")] == names


def test_with_newest_only_a_later_export_replaces_the_first_whatever_its_name(project):
    project.spec({"id": "int64"}, source={"newest_only": True})
    for moment, (name, ids) in enumerate({"z.csv": [1, 2], "a.csv": [1]}.items()):
        project.put(name, "\n".join(map(str, ["id", *ids])))
        os.utime(f"{project.raw}/{name}", (moment, moment))
        project.put("README.md", "Newer still.")

        assert (project.run().status, sorted(row["id"] for row in project.rows())) == ("published", ids)


def test_mixed_encodings_can_be_confirmed_without_garbling_either(tmp_path):
    files = {name: "city\nZürich\n".encode(name) for name in ("cp1252", "utf-8")}
    assert read(tmp_path, files, {"city": "string"}, encoding="mixed").clean == [{"city": "Zürich"}] * 2


def test_the_advice_on_an_unclear_date_fits_its_spelling(tmp_path):
    [reject] = read(tmp_path, "day\n04.03.2026 00:02\n", {"day": "timestamp"}).rejects
    assert '`format: "%d.%m.%Y %H:%M"`' in reject.message
