"""`tfr-ops init` prints a spec that runs as it is."""

import csv
import gzip
import io
import json
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from tests.inference.drafting import init, init_and_run, png
from tests.support.project import LIGHT
from tests.support.reading import optional
from tfr_ops.inference.layout import date_pattern
from tfr_ops.readers.drafting import sample

COLUMNS = {
    "count": (["1", "-2"], "int64"),
    "big": ([str(2**53 + 1), "NA"], optional("int64")),
    "huge": (["1" * 25, "2"], "string"),
    "code": (["007", "0870"], "string"),
    "zip": (["10001", "94110"], "string"),
    "land": (["NA", "NO"], "string"),
    "price": (["12.45", "3"], "float32"),
    "exact": (["16777217.0", "1"], "float64"),
    "digits": (["0.620390625", ""], optional("float64")),
    "paid": (["TRUE", "false"], "bool"),
    "member": (["Y", "n"], "bool"),
    "side": (["N", "N"], "string"),
    "at": (["2024-01-31T10:00:00Z", "2024-02-01"], "timestamp"),
    "due": (["31/01/2024", "01/02/2024"], {"type": "timestamp", "format": "%d/%m/%Y"}),
    "box": (["[1, 2]", "[3, 4]"], {"type": "int64", "shape": [2]}),
    "points": (["[[0.5, 1], [2, 3]]", "[[4, 5]]"], {"type": "float32", "shape": [None, 2]}),
    "tags": (["['1', 'b']", "[]"], {"type": "string", "shape": [None]}),
    "aside": (["[not a list]", "[nor this]"], "string"),
    "label": (["no", "cat: 1"], {"type": "class_label", "names": ["cat: 1", "no"]}),
    "blank": (["", ""], optional("string")),
    "__a: #b": (["x", "y"], {"type": "string", "column": "__a: #b"}),
}


def test_each_column_gets_the_narrowest_type_that_keeps_its_values(any_project):
    text = io.StringIO()
    csv.writer(text).writerows([COLUMNS, *zip(*(values for values, _ in COLUMNS.values()), strict=True)])
    any_project.put("a.csv", text.getvalue())

    spec = init_and_run(any_project)

    assert list(spec["features"].values()) == [feature for _, feature in COLUMNS.values()]
    assert spec.keys() == {"name", "source", "destination", "features"}
    first = [any_project.rows()[0][name] for name in ("big", "code", "land", "exact", "digits")]
    assert first == [2**53 + 1, "007", "NA", 16777217, 0.620390625]


@pytest.mark.parametrize(
    ("cells", "odd"),
    [
        ([*range(1, 12), "#DIV/0!"], "#DIV/0!"),
        ([f"${number}.50" for number in range(12)], "$0.50"),
        ([f"{number} kg" for number in range(12)], "0 kg"),
        (["\uff11\uff12"] * 12, "\uff11\uff12"),
        ([f"00{number}" for number in range(12)], None),
        (["12", "A7", "B2"] * 4, None),
    ],
)
def test_text_that_is_mostly_numbers_gets_a_comment(project, cells, odd):
    project.put("a.csv", "id,amount\n" + "".join(f"{at},{cell}\n" for at, cell in enumerate(cells)))

    [line] = [line for line in project.cli("init", project.raw).stdout.splitlines() if "amount:" in line]

    assert line.startswith("  amount: string")
    assert f'like numbers, but "{odd}" is none' in line if odd else "like numbers" not in line


def test_the_spec_runs_wherever_it_is_saved(project, tmp_path, monkeypatch):
    project.put("my sales (2).csv.gz", gzip.compress(b"n\n1\n"))
    monkeypatch.chdir(project.raw)
    printed = project.cli("init", "my sales (2).csv.gz").stdout
    project.path.write_text(printed + f"validation: {json.dumps(LIGHT)}\n")
    monkeypatch.chdir(tmp_path)

    assert project.run().dataset == f"{project.raw}/datasets/my_sales_2"


def test_the_default_destination_is_never_inside_the_source(project, monkeypatch):
    project.put("a.csv", "n\n1\n")
    monkeypatch.chdir(project.raw)
    assert yaml.safe_load(project.cli("init", ".").stdout)["destination"] == f"{project.root}/datasets"


def test_a_large_source_is_sampled_from_all_over(project, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_SIZE", 48_000)
    project.put("a.csv", "a,label\n" + "1,x\n" * 50_000 + "0.5,y\n")
    printed = project.cli("init", project.raw).stdout

    assert "a sample of" in printed
    assert yaml.safe_load(printed)["features"] == {"a": "float32", "label": "class_label"}


def test_what_a_spreadsheet_saved_is_written_down(project):
    project.put("a.csv", "Bericht\n\nOrt;Betrag;Zahl\nKöln;1.234,5;1.000\nBonn;2,5;7\n".encode("cp1252"))

    source = init_and_run(project)["source"]

    assert (source["decimal"], source["encoding"]) == (",", "windows-1252")
    assert project.rows()[0] == {"Ort": "Köln", "Betrag": 1234.5, "Zahl": 1000}


@pytest.mark.parametrize(("first", "rows"), [("5.1,3.5,setosa", 2), ("land,2019,2020", 1), ("0,1,2", 1)])
def test_a_first_row_of_numbers_is_a_record_unless_they_are_years_or_count_columns(project, first, rows):
    project.put("a.csv", f"{first}\n4.9,3.0,7\n")
    init_and_run(project)
    assert len(project.rows()) == rows


def test_json_keeps_its_strings_and_its_nesting_gives_dotted_names(project):
    records = [
        {"id": 1, "sku": "12", "user": {"age": 3}, "items": [{"n": 1}, {"n": 2}], "odd": [[1], [2, 3]]},
        {"id": 2, "sku": "13", "user": None, "items": [], "odd": []},
    ]
    project.put("a.json", json.dumps(records, indent=1))

    assert init_and_run(project)["features"] == {
        "id": "int64",
        "sku": "string",
        "user.age": optional("int64"),
        "items.n": {"type": "int64", "shape": [None]},
        "odd": {"type": "string", "format": "json"},
    }


def test_date_folders_become_partitions_and_other_folders_columns(project):
    for day in (9, 10):
        project.put(f"year=2020/month=1/day={day}/shop=a/part.csv", "n,order_id\n1,x\n")
    project.put("notes.txt", "Not data.")

    spec = init_and_run(project)

    assert spec["source"]["uri"].endswith("/year={partition:%Y}/month={partition:%-m}/day={partition:%-d}/**/*.csv")
    assert "validation" not in spec
    (row,) = project.rows(partition="2020-01-09")
    assert row == {"n": 1, "order_id": "x", "year": 2020, "month": 1, "day": 9, "shop": "a"}


@pytest.mark.parametrize(
    ("keys", "pattern"),
    [
        (["2013-02-07/a", "2013-02-08/b/c"], "{partition:%Y-%m-%d}/"),
        (["logs/2013/02/07/14/a"], "logs/{partition:%Y/%m/%d/%H}/"),
        (["dt=20130207/a"], "dt={partition:%Y%m%d}/"),
        (["2013-02/a"], "{partition:%Y-%m}/"),
        (["2013-02-07/a", "old/a"], ""),
        (["20139999/a"], ""),
        (["eu/2013-02-07/a", "us/2013-02-07/a"], ""),
    ],
)
def test_a_date_pattern_is_proposed_only_if_it_covers_every_file(keys, pattern):
    assert date_pattern(keys) == pattern


def test_parquet_keeps_its_types_and_image_bytes_are_an_image(project):
    columns = {"image": [{"bytes": png("red")}], "n": ["12"], "x": [0.1], "at": [datetime(2020, 1, 1)], "b": [b"\xff"]}
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    project.put("a", file.getvalue())

    assert list(init_and_run(project)["features"].values()) == ["image", "string", "float64", "timestamp", "bytes"]


def test_tfrecords_and_datasets_give_their_features_back(project):
    project.put("a.csv", 'n,box,words,file\n1,"[1, 2]","[a]",a.png\n,"[3, 4]","[b, c]",a.png\n')
    project.put("a.png", png("red"))
    features = {"n": optional("int64"), "box": {"type": "float32", "shape": [2]}, "file": "image"}
    features["words"] = {"type": "string", "shape": [None]}
    project.spec(features)
    shard = project.run().shards[0].uri

    assert init(project, shard)["features"] == init(project, project.dataset)["features"] == features


@pytest.mark.parametrize(
    ("content", "code", "said"), [(None, 2, "does not exist"), ("a,b\n", 3, "no records"), (b"PK\x03\x04", 3, "zip")]
)
def test_a_source_with_nothing_to_infer_from_says_why(project, content, code, said):
    if content:
        project.put("a.csv", content)
    result = project.cli("init", f"{project.raw}/a.csv")
    assert (result.exit_code, said in result.stderr) == (code, True)


@pytest.mark.parametrize(
    ("source", "records"),
    [
        ("taxi", 15_002),
        ("taxi/taxi.parquet", 10_000),
        ("tfrecords/taxi-0*.gz", 15_000),
        ("tfrecords/taxi-sequence-examples.gz", 15_000),
        ("coco", 2),
        ("images/exif", 8),
        ("images/formats", 14),
        ("images/cats-and-goats", 6),
        *((f"csv-spectrum/{name}.csv", 1) for name in ("comma_in_quotes", "json", "simple", "simple_crlf")),
        *((f"csv-spectrum/{name}.csv", 2) for name in ("empty", "escaped_quotes", "quotes_and_newlines", "utf8")),
        *((f"csv-spectrum/{name}.csv", 3) for name in ("newlines", "newlines_crlf")),
    ],
)
def test_public_data_goes_through_init_and_run(project, conformance_data, source, records):
    init_and_run(project, conformance_data / source)
    counts = project.catalog.version().partitions[""].counts
    assert (counts.read, counts.published) == (records, records)


@pytest.mark.parametrize(
    ("name", "column", "first"),
    [
        ("alltypes_plain", "timestamp_col", datetime(2009, 3, 1)),
        ("binary", "foo", b"\0"),
        ("int64_decimal", "value", 1),
        ("list_columns", "int64_list", "[1, 2, 3]"),
        ("nested_lists.snappy", "a", '[[["a", "b"], ["c"]], [null, ["d"]]]'),
        ("null_list", "emptylist", []),
        ("nulls.snappy", "b_struct.b_c_int", None),
    ],
)
def test_parquets_own_samples_go_through_init_and_run(project, conformance_data, name, column, first):
    path = conformance_data / f"parquet/{name}.parquet"
    init_and_run(project, path)
    assert (len(project.rows()), project.rows()[0][column]) == (pq.read_metadata(path).num_rows, first)


def test_feature_lists_have_a_variable_length(project, conformance_data):
    features = init(project, conformance_data / "tfrecords/taxi-sequence-examples.gz")["features"]
    assert features["s"]["shape"][0] is None


def test_one_file_in_another_encoding_does_not_garble_the_others(project):
    for name, encoding in {"a.csv": "utf-8", "b.csv": "cp1252"}.items():
        project.put(name, "id,city\n1,Zürich\n".encode(encoding))

    init_and_run(project)

    assert [row["city"] for row in project.rows()] == ["Zürich"] * 2
    assert "`encoding: mixed`" in project.notes


def test_one_file_from_a_european_spreadsheet_among_others(project):
    project.put("2026-12-02/a.csv", "day,price\n" + "2026-12-02,125.5\n" * 20)
    project.put("2026-12-03/a.csv", "day;price\n03/12/2026;1.125,5\n")

    spec = init_and_run(project)

    assert spec["features"] == {
        "day": {"type": "timestamp", "format": "%d/%m/%Y", "optional": True},
        "price": {"type": "float32", "optional": True},
    }
    assert project.rows()[-1] == {"day": datetime(2026, 12, 3), "price": 1125.5}
    assert "2026-12-03/a.csv has decimal commas" in project.notes
