"""`init` reads all that a source holds, or says what it leaves out."""

import io
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.inference.drafting import init, init_and_run, png
from tests.support.gate import Gate

RECORDS = "".join(f"2024-03-0{day},{day}.5,{1000 + day}\n" for day in range(1, 8))


def put_parquet(project, table, **options):
    pq.write_table(table, file := io.BytesIO(), **options)
    project.put("a.parquet", file.getvalue())


@pytest.mark.parametrize(
    ("above", "under"),
    [
        ("", "UTC,°C,hPa\n"),
        ("", ",°C,\n"),
        ("", "Ticker,AAPL,AAPL\nDate,,\n"),
        ("Logger 7\n", '"TS","Deg C","RN"\n\n"","Avg",""\n'),
    ],
)
def test_rows_of_units_under_the_header_are_skipped_but_never_a_record_in_their_place(project, above, under):
    project.put("a.csv", f"{above}time,temp,press\n{under}{RECORDS}")

    spec = init_and_run(project)
    assert spec["features"] == {"time": "timestamp", "temp": "float32", "press": "int64"}
    assert (len(project.rows()), "Rows skipped under the header" in project.notes) == (7, True)

    project.put("b.csv", f"{above}time,temp,press\n05-Jan-2024,,\n{RECORDS}")
    assert project.run().records.read == 15


@pytest.mark.parametrize("title", ["Customers,March\n\n", "Customers,\n", "Customers\n"])
@pytest.mark.parametrize("records", ["Al,Oslo\nBo,Bern\n", "Al,1\nBo,2\n"])
def test_a_title_of_words_is_not_taken_for_the_header(project, title, records):
    project.put("a.csv", f"{title}name,home\n{records}")

    assert list(init_and_run(project)["features"]) == ["name", "home"]
    assert [row["name"] for row in project.rows()] == ["Al", "Bo"]


@pytest.mark.parametrize("text", ["name,size\n\nAl,1\nBo,2\n", "name,size\r\r\nAl,big\r\r\nBo,small\r\r\n"])
def test_a_header_with_a_blank_line_under_it_is_no_title(project, text):
    project.put("a.csv", text)
    assert list(init(project)["features"]) == ["name", "size"]


@pytest.mark.parametrize("first", ["Bob,,", "Bob,?,?", "Bob,unknown,7", "Bob,refused,refused"])
def test_a_first_record_without_numbers_is_no_row_of_units(project, first):
    project.put("a.csv", f"name,age,size\n{first}\n" + "Al,30,2\n" * 5 + "Jo,refused,refused\n")

    assert "skip_after_header" not in init(project)["source"]


def test_a_header_that_comes_again_after_a_byte_order_mark_is_no_record(project):
    project.put("a.csv", "\ufeffname,city\nAl,Oslo\n" * 2)
    project.spec({"name": "string", "city": "string"}, bad_records={"max_fraction": 1})

    assert [reject.reason for reject in project.quarantine(project.run())] == ["repeated header"]


def test_a_key_that_is_an_object_in_one_record_keeps_its_plain_values(project):
    values = ["timeout", {"code": 500}, "refused", None]
    project.put(
        "a.jsonl", "".join(json.dumps({"error": own, "user": (own and {"id": 1}) or ""}) + "\n" for own in values)
    )

    assert list(init_and_run(project)["features"]) == ["error", "user.id", "error.code"]
    assert [row["error"] for row in project.rows()][::2] == ["timeout", "refused"]

    project.spec({name: {"type": "int64", "optional": True} for name in ("error.code", "user.id")})
    [finding] = project.run().findings
    assert (finding.check, finding.values) == ("undeclared_column", ("error",))


def test_a_union_of_a_record_and_a_string_keeps_the_strings(project):
    fastavro = pytest.importorskip("fastavro")
    detail = {"type": "record", "name": "Detail", "fields": [{"name": "code", "type": "long"}]}
    schema = {"type": "record", "name": "Row", "fields": [{"name": "error", "type": ["null", "string", detail]}]}
    fastavro.writer(file := io.BytesIO(), schema, [{"error": own} for own in ("timeout", {"code": 500}, None)])
    project.put("a.avro", file.getvalue())
    init_and_run(project)

    assert [(row["error"], row["error.code"]) for row in project.rows()] == [
        ("timeout", None),
        ('{"code": 500}', 500),
        (None, None),
    ]


def test_endings_in_another_case_are_read_and_files_of_other_kinds_are_named(project):
    for name, text in {"a.csv": "x\n1\n", "B.CSV": "x\n2\n", "old.xlsx": "PK", "1.png": png("red")}.items():
        project.put(name, text)
    init_and_run(project)

    assert sorted(row["x"] for row in project.rows()) == [1, 2]
    assert ('such as "old.xlsx"' in project.notes, 'such as "1.png"' in project.notes) == (True, True)


def test_classes_that_all_hold_the_same_folders_may_be_splits(project):
    for path in ("trn/cat", "trn/dog", "tst/cat", "tst/dog"):
        project.put(f"{path}/1.png", png("red"))
    init(project)

    assert 'each holds the folders "cat", "dog"' in project.notes


def test_a_named_index_that_pandas_stored_as_a_range_is_a_column(project):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"x": [1, 2, 3]}, index=pd.RangeIndex(2020, 2026, 2, name="year"))
    put_parquet(project, pa.Table.from_pandas(frame), row_group_size=2)
    init_and_run(project)

    assert [(row["year"], row["x"]) for row in project.rows()] == [(2020, 1), (2022, 2), (2024, 3)]
    project.spec({"x": "int64"})
    assert Gate.found(project.run()) == []


def test_long_whole_decimals_keep_their_digits(project):
    put_parquet(project, pa.table({"id": pa.array([Decimal(10**17 + at) for at in range(3)], pa.decimal128(38, 9))}))
    init_and_run(project)

    assert [row["id"] - 10**17 for row in project.rows()] == [0, 1, 2]


def test_an_infinite_date_is_the_largest_timestamp_and_can_be_shown(project):
    put_parquet(project, pa.table({"until": pa.array([19753, 2**31 - 1], pa.date32())}))

    assert init_and_run(project)["features"] == {"until": "timestamp"}
    first, last = (row["until"] for row in json.loads(project.cli("head", project.dataset, "--json").stdout))
    assert (first[:10], str(2**63 - 1) in last) == ("2024-01-31", True)


@pytest.mark.parametrize(("date", "format"), [("3/15/55", "%m/%d/%y"), ("99.03.01 10:00:00", "%y.%m.%d %H:%M:%S")])
def test_the_format_that_is_suggested_for_a_year_of_two_digits_fits(project, date, format):
    project.put("a.csv", f"when,x\n{date},1\n")
    init(project)

    assert f'format: "{format}"}}.' in project.notes
