"""`init` on numbers, dates and text that are easily taken for something else."""

import io
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.inference.drafting import init, init_and_run
from tests.support.reading import optional


def test_late_values_decide_the_type_and_a_stray_one_does_not(project):
    project.put("a.csv", "a,b,c\n" + "1,,1\n" * 10_000 + "0.5,7,oops\n")

    assert init_and_run(project)["features"] == {"a": "float32", "b": optional("int64"), "c": "int64"}
    assert '"oops" is not an int64' in project.notes


def test_ambiguous_columns_stay_text_and_the_fix_is_named(project):
    project.put("a.csv", "due;sum\n03/04/2020;1,234\n")

    assert init_and_run(project)["features"] == {"due": "string", "sum": "string"}
    assert "%d/%m/%Y" in project.notes and "source.decimal" in project.notes


def test_a_column_that_is_nested_in_one_file_only_is_kept_as_json(project):
    for name, values in {"a": [[1, 2]], "b": [3]}.items():
        file = io.BytesIO()
        pq.write_table(pa.table({"x": values}), file)
        project.put(name, file.getvalue())

    init_and_run(project)
    assert project.rows() == [{"x": "[1, 2]"}, {"x": "3"}]


def test_long_integers_are_not_rounded_because_of_a_neighbour_with_a_point(project):
    project.put("a.csv", f"n,x\n{2**53 + 1},a\n517.0,b\n,c\n")
    init_and_run(project)
    assert {row["n"] for row in project.rows()} == {2**53 + 1, 517, None}


def test_a_column_of_nearly_all_numbers_is_text_with_a_note_that_shows_the_others(project):
    project.put("a.csv", "id,fare,member\n" + "1,12.5,Yes\n2,3.25,N\n" * 50 + "3,$5,no\n")

    features = init(project)["features"]

    assert (features["fare"], features["member"]) == ("string", "bool")
    assert '1 of 101 values are not numbers, such as "$5"' in project.notes


def test_the_format_that_is_proposed_for_ambiguous_dates_has_their_marks_and_time(project):
    project.put("a.csv", "id,at\n1,01.12.2026 14:30\n")
    init(project)
    assert 'format: "%d.%m.%Y %H:%M"' in project.notes


def test_a_version_keeps_its_trailing_zero(project):
    project.put("a.csv", "id,app_version\n1,4.1\n2,4.10\n")
    init_and_run(project)
    assert [row["app_version"] for row in project.rows()] == ["4.1", "4.10"]


def test_integers_that_pandas_wrote_as_floats_in_one_file_stay_integers(project):
    project.put("a.csv", "n,price,weight\n1,2.0,1\n2,3.0,2\n")
    project.put("b.csv", "n,price,weight\n3.0,4.0,3.00\n,5.0,4\n")

    features = init_and_run(project)["features"]

    assert features == {"n": optional("int64"), "price": "float32", "weight": "float32"}
    assert [row["n"] for row in project.rows()] == [1, 2, 3, None]


@pytest.mark.parametrize(
    ("spelling", "expected"), [("%d/%m/%Y", "%d/%m/%Y"), ("%m/%d/%Y", "%m/%d/%Y"), ("%m/%y/2020", None)]
)
def test_the_dates_of_folders_decide_whether_the_day_comes_first(project, spelling, expected):
    for day in (datetime(2006, 3, 4), datetime(2006, 3, 5)):
        project.put(f"{day:%Y-%m-%d}/a.csv", f"n,day\n1,{day:{spelling}}\n")

    feature = init_and_run(project)["features"]["day"]

    assert feature == ({"type": "timestamp", "format": expected} if expected else {"type": "string"}) | {
        "optional": True
    }


def test_a_column_of_integers_with_gaps_stays_one_where_pandas_wrote_every_file(project):
    project.put("a.csv", "n,x\n" + "6.0,a\n3.0,a\n,a\n" * 20)
    assert init_and_run(project)["features"]["n"] == optional("int64")


def test_a_number_that_may_mean_missing_gets_a_note(project):
    project.put("a.csv", "heat,price\n" + "".join(f"{at / 2 - 5},{at * 30}\n" for at in range(40)) + "-999,999\n")

    assert init(project)["features"] == {"heat": "float32", "price": "int64"}
    assert '"heat": -999 is far from all other values' in project.notes
    assert "price" not in project.notes
