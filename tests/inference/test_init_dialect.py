"""`init` writes down the dialect and notation that all files share, and a later file that differs is reported."""

from datetime import datetime

import pytest

from tests.inference.drafting import init, init_and_run
from tests.support.reading import read

PLAIN = {"delimiter": ",", "header": 1, "quoting": "double", "trim": False}
FIRST = "id,city,price\n1,Zürich,2.5\n"


def options_of(spec):
    return {key: value for key, value in spec["source"].items() if key not in ("uri", "format")}


@pytest.mark.parametrize(
    ("data", "options", "row"),
    [
        (FIRST, {"decimal": ".", "thousands": ""}, [1, "Zürich", 2.5]),
        ("a\tb\n1\tx\n".encode("utf-16"), {"delimiter": "tab"}, [1, "x"]),
        ("a,b\n1,x\n".encode("utf-16-le"), {"encoding": "utf-16-le"}, [1, "x"]),
        ("a,b\n1,Wrocław\n".encode("cp1250"), {"encoding": "windows-1250"}, [1, "Wrocław"]),
        ("a,b\n1,東京の天気\n".encode("cp932"), {"encoding": "cp932"}, [1, "東京の天気"]),
        ("Sales\n\na;b\nx;1.234,5\n", {"delimiter": ";", "header": 3, "decimal": ",", "thousands": "."}, ["x", 1234.5]),
        ("sep=;\na;b\nx;1 234,5\n", {"delimiter": ";", "header": 2, "decimal": ",", "thousands": " "}, ["x", 1234.5]),
        ('a,b\nx,"1,234.5"\n', {"decimal": ".", "thousands": ","}, ["x", 1234.5]),
        ('a,b\n"1 234.5","1,234.5"\n', {"decimal": "."}, [1234.5, 1234.5]),
        ('\n"a\nb",c\nx,y\n', {"header": 2}, ["x", "y"]),
        ('a, b\n1, "say \\"hi\\""\n', {"quoting": "backslash", "trim": True}, [1, 'say "hi"']),
        ("1|x\n2|y\n", {"delimiter": "|", "header": ["column_1", "column_2"]}, [1, "x"]),
    ],
)
def test_the_dialect_is_written_into_a_spec_that_runs(project, data, options, row):
    project.put("a.csv", data)

    assert options_of(init_and_run(project)) == PLAIN | options
    assert list(project.rows()[0].values()) == row


@pytest.mark.parametrize(
    ("second", "left_out"),
    [
        (FIRST.replace(",", "|"), {"delimiter", "decimal", "thousands"}),
        ("Sales\n" + FIRST, {"header"}),
        (FIRST.replace(",", ", "), {"trim"}),
        (FIRST.replace("Zürich", '"\\"x\\""'), {"quoting"}),
        (FIRST.encode("cp1252"), set()),
        (FIRST.encode("utf-16"), set()),
        (FIRST.replace("2.5", '"2,5"'), {"decimal", "thousands"}),
        (FIRST.replace("ü", "u"), set()),
        ("", set()),
    ],
)
def test_an_option_in_which_the_files_differ_is_left_out(project, second, left_out):
    project.put("a.csv", FIRST)
    project.put("b.csv", second)
    assert {*PLAIN, "decimal", "thousands"} - options_of(init_and_run(project)).keys() == left_out


def test_a_guessed_encoding_comes_with_a_value_to_check(project):
    project.put("a.csv", "id,city\n1,Wrocław\n".encode("cp1250"))

    [line] = [line for line in project.cli("init", project.raw).stdout.splitlines() if "encoding:" in line]

    assert line.startswith('  encoding: windows-1250  # A guess. Check that it reads these right: "Wrocław".')
    assert line.endswith('With windows-1252 they are "Wroc³aw".')


def test_a_file_with_rows_in_utf8_and_in_windows_1252_gets_mixed(project):
    project.put("a.csv", "id,city\n1,Köln\n2,Köln\n".encode("cp1252") + "3,Köln\n".encode())

    assert init_and_run(project)["source"]["encoding"] == "mixed"
    assert [row["city"] for row in project.rows()] == ["Köln"] * 3


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16-le"])
def test_the_encoding_of_json_is_written_too(project, encoding):
    project.put("data", '{"id": 1, "city": "Zürich"}\n'.encode(encoding))

    assert init_and_run(project)["source"]["encoding"] == encoding
    assert project.rows() == [{"id": 1, "city": "Zürich"}]


def test_files_that_differ_in_the_order_of_day_and_month_get_no_format(project):
    project.put("a.csv", "day\n" + "31/01/2024\n" * 1000)
    project.put("b.csv", "day\n01/31/2024\n03/04/2024\n")

    assert init_and_run(project)["features"] == {"day": "timestamp"}
    assert project.rows()[-1] == {"day": datetime(2024, 3, 4)}
    assert "b.csv the month" in project.notes


@pytest.mark.parametrize(
    ("first", "later", "said"),
    [
        (FIRST, FIRST.replace(",", ";"), 'has the delimiter ";", but source.delimiter is ",". Correct the spec, or'),
        ("1,x\n2,y\n", "1;x\n", 'has the delimiter ";", but source.delimiter is ","'),
        (FIRST, "Sales\n" + FIRST, "has its header in line 2, but source.header is 1."),
        ("Sales\n" + FIRST, FIRST + "2,x,1\n", "has its header in line 1, but source.header is 2."),
        (FIRST, "sep=;\n" + FIRST.replace(",", ";"), "remove source.delimiter and source.header"),
        (FIRST, FIRST.replace(",", ", "), "source.trim is false"),
        (FIRST, FIRST.replace("Zürich", '"a \\"b\\""'), "source.quoting to backslash"),
        (FIRST, FIRST.replace("2.5", '"1,250"'), "source.decimal"),
        (FIRST, FIRST.replace("2.5", '"1,250.5"'), "source.thousands"),
        (FIRST, FIRST.encode("cp1252"), "`encoding: windows-1252`"),
        (FIRST.encode("cp1252"), FIRST, "source.encoding is windows-1252"),
        (FIRST.encode("utf-16-le"), FIRST, "`encoding: utf-8`"),
    ],
)
def test_a_later_file_that_differs_gets_a_message_that_names_the_option(project, tmp_path, first, later, said):
    project.put("a.csv", first)
    spec = init(project)

    result = read(tmp_path / "later", later, spec["features"], **options_of(spec))

    assert said in (result.findings or result.rejects)[0].message
