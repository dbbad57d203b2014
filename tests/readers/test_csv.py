"""CSV as programs, people and spreadsheets save it."""

import bz2
import csv
import gzip
import io
import json
from datetime import datetime

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.reading import optional, read

FEATURES = {"id": "int64", "home_city": "string", "price": optional("float64"), "day": "timestamp"}
CLEAN = "id,home_city,price,day\n1,Zürich,1234.5,2024-01-31\n2,São Paulo,,2024-03-04\n"
ROWS = [
    {"id": 1, "home_city": "Zürich", "price": 1234.5, "day": datetime(2024, 1, 31)},
    {"id": 2, "home_city": "São Paulo", "price": None, "day": datetime(2024, 3, 4)},
]
HEADER, BODY = CLEAN.split("\n", 1)
SEMICOLONS = CLEAN.replace(",", ";")
VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS.replace("1234.5", "1234,5"),
    "thousands points": SEMICOLONS.replace("1234.5", "1.234,50"),
    "thousands spaces": SEMICOLONS.replace("1234.5", "1\N{NO-BREAK SPACE}234,5"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "a byte order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-32": CLEAN.encode("utf-32"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.rstrip(),
    "a title": "Sales, by city\n\n" + CLEAN,
    "a title with empty cells": "Sales,,,\n,,,\nExported,today,,\n" + CLEAN,
    "a sep line": "sep=;\n" + SEMICOLONS,
    "empty rows": f'{HEADER}\n\n  \n,,,\n{BODY}"","","",""\n\n',
    "another case": "ID, Home City ,PRICE,Day\n" + BODY,
    "another order": "".join(",".join(reversed(line.split(","))) + "\n" for line in CLEAN.splitlines()),
    "spaces after commas": CLEAN.replace(",", ", ").replace("Zürich", '"Zürich"'),
    "all in quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "a comma ends each line": CLEAN.replace("\n", ",\n"),
    "a comma ends each row": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "a comma ends the header": HEADER + ",\n" + BODY,
    "day first": CLEAN.replace("2024-01-31", "31/01/2024").replace("2024-03-04", "04/03/2024"),
    "month first": CLEAN.replace("2024-01-31", "1/31/2024").replace("2024-03-04", "3/4/2024"),
    "gzip": gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode()),
    "zstd": pa.compress(CLEAN.encode("utf-16"), "zstd", asbytes=True),
    "bzip2": bz2.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_gives_the_records_of_the_clean_file(tmp_path, name):
    assert read(tmp_path, VARIANTS[name], FEATURES).clean == ROWS


def test_files_that_share_a_unit_are_each_read_their_own_way(tmp_path):
    files = {f"{name}.csv": data for name, data in VARIANTS.items()}
    assert read(tmp_path, files, FEATURES).clean == ROWS * len(files)


@pytest.mark.parametrize("row", ["3,,\n", "3\n"])
def test_a_row_with_only_its_id_has_the_other_features_missing(tmp_path, row):
    features = {"id": "int64", "a": optional("string"), "b": optional("float32")}
    assert read(tmp_path, "id,a,b\n" + row, features).clean == [{"id": 3, "a": None, "b": None}]


def test_codes_and_na_are_kept_in_a_string_and_na_is_missing_in_a_number(tmp_path):
    rows = read(
        tmp_path, "code,land,n\n007,NA,NA\n0870, x ,1\n", {"code": "string", "land": "string", "n": optional("int64")}
    ).clean
    assert rows == [{"code": "007", "land": "NA", "n": None}, {"code": "0870", "land": " x ", "n": 1}]


def test_a_column_that_is_blank_for_long_keeps_its_declared_type(tmp_path):
    rows = read(tmp_path, "id,x\n" + "1,\n" * 200_000 + "2,007\n", {"id": "int64", "x": optional("string")}).clean
    assert (len(rows), rows[0]["x"], rows[-1]["x"]) == (200_001, None, "007")


def test_each_malformed_row_is_named_by_its_line_and_costs_no_other(tmp_path):
    lines = ["Report", "id,a,b", '1,"two', 'lines",x', '2,"open,x', "3,a,x", '4,"b",x', "5,a", "6,a,b,c", "", "id,a,b"]
    lines += ["seven,a,b", '8,"never closed,x', "9,a,x", "Total,,"]
    result = read(tmp_path, "\n".join(lines), {"id": "int64", "a": "string", "b": "string"})

    assert [row["id"] for row in result.rows] == [1, 3, 4, 9]
    assert result.faults == [
        (5, "unclosed quote"),
        (8, "wrong number of cells"),
        (9, "wrong number of cells"),
        (11, "repeated header"),
        (12, "not an int64"),
        (13, "unclosed quote"),
        (15, "totals row"),
    ]
    assert result.rejects[4].describe() == 'data, line 12, column "id": "seven" is not an int64.'
    assert json.loads(result.rejects[4].record) == {"id": "seven", "a": "a", "b": "b"}


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a;x\n1;1.234\n2;0,5\n", {}, [1234, 0.5]),
        ("a;x\n1;1.234\n2;0.5\n", {}, [1.234, 0.5]),
        ("a,x\n1,1.234\n", {}, [1.234]),
        ('a,x\n1,"1,234"\n2,"12,34,567"\n', {}, [1234, 1234567]),
        ("a;x\n1;1.234\n", {"decimal": ","}, [1234]),
        ("a;x\n1;1,234\n", {"thousands": "."}, [1.234]),
        ("a,x\n1,1_234.5\n", {"thousands": "_"}, [1234.5]),
        ('a,x\n1,1 234.5\n2,"1,234"\n', {"thousands": ","}, [1234.5, 1234]),
    ],
)
def test_a_files_other_numbers_or_the_spec_decide_what_a_mark_means(tmp_path, text, options, expected):
    assert [row["x"] for row in read(tmp_path, text, {"a": "int64", "x": "float64"}, **options).clean] == expected


@pytest.mark.parametrize(
    "text", ["a;x\n1;1.234\n", "a;x\n1;1,234\n", 'a,x\n1,"1,234"\n', "a;x\n1;2.5\n" + "1;2,5\n" * 9]
)
def test_a_mark_that_could_mean_two_things_asks_for_the_option(tmp_path, text):
    (reject,) = read(tmp_path, text, {"a": "int64", "x": "float64"}).rejects
    assert (reject.line, "source.decimal" in reject.message) == (2, True)


def test_one_stray_comma_does_not_turn_decimals_into_thousands(tmp_path):
    result = read(tmp_path, "a\tx\n" + "1\t1.234\n" * 50 + "1\t2,5\n", {"x": "float64"})
    assert 1234 not in [row["x"] for row in result.rows]


def test_an_ambiguous_date_asks_for_the_format(tmp_path):
    files = {"a.csv": "day\n03/04/2020\n13/04/2020\n", "b.csv": "day\n03/04/2020\n"}
    result = read(tmp_path, files, {"day": "timestamp"})

    assert [row["day"].day for row in result.rows] == [3, 13]
    assert result.rejects[0].describe().startswith('b.csv, line 2, column "day": "03/04/2020" is a date whose')
    assert 'format: "%d/%m/%Y"' in result.rejects[0].message
    assert len(read(tmp_path, files, {"day": {"type": "timestamp", "format": "%d/%m/%Y"}}).clean) == 3


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('a,b\n1,"say \\"hi\\""\n', {}),
        ('a b\n1   "say ""hi"""\n', {"delimiter": "space"}),
        ('1,say "hi"\n', {"header": ["a", "b"]}),
        ('a,b\nx,y\na,b\n1,say "hi"\n', {"header": 3}),
        ('a,b\n1,  say "hi" \n', {"trim": True}),
    ],
)
def test_options_of_the_dialect(tmp_path, text, options):
    assert read(tmp_path, text, {"a": "int64", "b": "string"}, **options).clean == [{"a": 1, "b": 'say "hi"'}]


def test_quotes_can_be_ordinary_characters(tmp_path):
    assert read(tmp_path, 'a\tb\n"x" y\t"\n', {"a": "string"}, quoting="none").rows == [{"a": '"x" y'}]


def test_records_above_the_header_are_not_dropped_silently(tmp_path):
    (finding,) = read(tmp_path, BODY.replace(",,", ",1,") + CLEAN, FEATURES).findings
    assert (finding.severity, "header: 3" in finding.message) == ("error", True)


@settings(max_examples=60)
@given(
    st.lists(st.lists(st.text('ab,;\t"\n\r \\é'), min_size=2, max_size=2), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
)
def test_what_pythons_csv_module_writes_comes_back(tmp_path_factory, cells, delimiter):
    text, rows = io.StringIO(), [[str(number), *row] for number, row in enumerate(cells)]
    csv.writer(text, delimiter=delimiter).writerows([["n", "x", "y"], *rows])
    result = read(tmp_path_factory.mktemp("csv"), text.getvalue(), dict.fromkeys("nxy", optional("string")), trim=False)
    assert [[value or "" for value in row.values()] for row in result.clean] == rows


def test_csv_spectrum_equals_its_json(tmp_path, conformance_data):
    paths = sorted((conformance_data / "csv-spectrum").glob("*.csv"))
    assert len(paths) == 11
    for path in paths:
        expected = json.loads(path.with_suffix(".json").read_text("utf-8"))
        data = path.read_bytes()
        if path.stem.endswith("_crlf") and b"\r" not in data:  # Git takes the CRs out of these on some checkouts.
            data = data.replace(b"\n", b"\r\n")
        assert read(tmp_path, data, dict.fromkeys(expected[0], "string")).clean == expected, path.name


def test_a_file_that_ends_before_the_line_of_its_header_is_not_taken_for_empty(tmp_path):
    result = read(tmp_path, {"a": "n\n1\n", "b": "Title\n\nn\n2\n", "c": ""}, {"n": "int64"}, header=3)
    assert result.rows == [{"n": 2}]
    assert [(found.severity, found.message[:24]) for found in result.findings] == [
        ("error", "a ends before its header")
    ]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "rows",
    [[["1", "a\rb", "x"], ["2", "c", "y"]], [["1", "a\rb"], ["2", "c\r\rd e"]], [["\ra", "1"]] * 2, [["a\rb"], ["c"]]],
)
def test_a_lone_cr_among_lines_that_end_in_lf_is_part_of_its_cell(tmp_path, rows, line_end):
    names = list("abc")[: len(rows[0])]
    rows = [["0"] * len(names), *rows]
    text = "".join(",".join(row) + line_end for row in [names, *rows])
    assert [list(row.values()) for row in read(tmp_path, text, dict.fromkeys(names, "string")).clean] == rows


@pytest.mark.parametrize(
    "text", ["a,b\n1,x\r2,y\r\n3,z\r", "a,b\n\r1,x\n\r2,y\n\r3,z", "a,b\r\r\n1,x\r\r\n2,y\r\r\n3,z"]
)
def test_a_lone_cr_between_whole_rows_ends_a_line(tmp_path, text):
    rows = read(tmp_path, text, {"a": "string", "b": "string"}).clean
    assert rows == [{"a": "1", "b": "x"}, {"a": "2", "b": "y"}, {"a": "3", "b": "z"}]


def test_a_file_with_lone_crs_gives_the_same_records_when_it_is_cut(project):
    project.put("a.csv", "id,text\n" + "".join(f"{at},a\rb\rc\n" for at in range(600)))
    project.spec({"id": "int64", "text": "string"}, source={"unit_size": 1001}, shards={"shuffle": False})
    project.run()
    assert project.rows() == [{"id": at, "text": "a\rb\rc"} for at in range(600)]
