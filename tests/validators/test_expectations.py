"""Great Expectations, over all the records."""

import json
import subprocess
import sys

import pytest

from tfr_ops.errors import UsageError
from tfr_ops.validators.expectations import engine, whole_columns

pytestmark = pytest.mark.gx

SMALL_SHARDS = {"shards": {"target_size": "10kB", "shuffle": False}}


def expect(kind, column=None, severity="critical", **kwargs):
    return {"type": f"expect_{kind}", "severity": severity, "kwargs": ({"column": column} if column else {}) | kwargs}


def judged(gate, expectations, declared=None, sections=SMALL_SHARDS, **columns):
    gate.spec(*filter(None, [declared]), tfdv=False, expectations=expectations, sections=sections)
    return gate.run("1", **columns)


def test_severities_decide_between_blocking_warning_and_a_note_and_nothing_is_printed(gate, capfd):
    result = judged(
        gate,
        [
            expect("column_values_to_be_between", "fare", min_value=0),
            expect("column_values_to_be_in_set", "city", "warning", value_set=["Oslo", "Lima"]),
            expect("column_values_to_be_between", "tip", "info", max_value=1),
        ],
    )

    assert (result.status, gate.found(result)) == ("published", [("expectation", "city", "warning")])
    assert result.findings[0].values == ('"Pune"',)
    assert result.notes[-1].startswith("expect_column_values_to_be_between(tip, max_value=1): ")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("bad", "status"), [(25, "published"), (26, "blocked")])
def test_mostly_counts_over_all_shards_and_not_in_each(gate, bad, status):
    expectation = expect("column_values_to_be_between", "fare", min_value=0, mostly=0.95)

    result = judged(gate, [expectation], fare=[-1] * bad + [1] * (500 - bad))

    assert (result.status, len(result.shards) > 2) == (status, True)
    assert all(
        "26 of 500 records (5.2%) fail; the limit is 5%. Examples: -1." in finding.message
        for finding in result.findings
    )


def test_judging_distinct_values_gives_the_counts_of_judging_every_record(gate, monkeypatch):
    expectations = [
        expect("column_values_to_be_between", "tip", min_value=0),
        expect("column_values_to_not_be_null", "tip"),
        expect("column_values_to_be_in_set", "city", value_set=["Oslo"]),
    ]
    columns = {"tip": [-1, None] + [1] * 248 + [2, "nan"] * 25 + [1] * 200, "city": ["Lima"] + ["Oslo"] * 499}
    expected = judged(gate, expectations, **columns).findings
    monkeypatch.setattr(engine, "MANY_RECORDS", 1)

    assert judged(gate, expectations, **columns).findings == expected
    assert ["1 of 474" in expected[0].message, "26 of 500" in expected[1].message, len(expected)] == [True, True, 3]


@pytest.mark.parametrize("at_once", [10**6, 100])
def test_a_duplicate_key_whose_copies_lie_in_different_shards_is_found(gate, monkeypatch, at_once):
    monkeypatch.setattr(whole_columns, "RECORDS_AT_ONCE", at_once)
    expectations = [
        expect("column_values_to_be_unique", "id"),
        expect("compound_columns_to_be_unique", column_list=["id", "fare"]),
        expect("compound_columns_to_be_unique", column_list=["city", "id"]),
    ]

    result = judged(gate, expectations, id=[*range(499), 0], fare=list(range(500)), city=["Oslo"] * 500)

    assert len(result.shards) > 2
    assert [(it.feature, it.values) for it in result.findings] == [("id", ("0",)), ("city", ('(city: "Oslo", id: 0)',))]
    assert "2 of 500" in result.findings[0].message


def test_expectations_on_whole_columns_and_the_table_see_all_shards(gate):
    met = [
        expect("column_mean_to_be_between", "id", min_value=249.5, max_value=249.5),
        expect("column_median_to_be_between", "id", min_value=249, max_value=250),
        expect("column_unique_value_count_to_be_between", "id", min_value=500),
        expect("column_values_to_be_increasing", "id", strictly=True),
        expect("column_value_z_scores_to_be_less_than", "id", threshold=1.8, double_sided=True),
        expect("column_distinct_values_to_equal_set", "city", value_set=["Oslo", "Lima", "Pune"]),
        expect("table_row_count_to_equal", value=500),
        expect("table_columns_to_match_set", column_set=["id", "fare", "city", "tip"]),
        expect("column_values_to_be_of_type", "fare", type_="float32"),
        expect("column_values_to_be_of_type", "city", type_="str"),
        expect("column_to_exist", "tip"),
    ]
    unmet = [
        expect("column_max_to_be_between", "id", max_value=498),
        expect("table_row_count_to_be_between", min_value=501),
        expect("column_values_to_be_of_type", "city", type_="int"),
    ]

    result = judged(gate, met + unmet, id=list(range(500)))

    assert [it.message.partition("(")[0] for it in result.findings] == [it["type"] for it in unmet]
    assert [it.values for it in result.findings[:2]] == [("499",), ("500",)]


def test_several_columns_at_once_and_a_row_condition(gate):
    expectations = [
        expect("column_pair_values_a_to_be_greater_than_b", column_A="fare", column_B="tip"),
        expect("multicolumn_sum_to_equal", column_list=["fare", "tip"], sum_total=3, mostly=0.5),
        expect(
            "column_values_to_be_between",
            "fare",
            min_value=2,
            row_condition='city == "Lima"',
            condition_parser="pandas",
        ),
        expect(
            "column_values_to_be_null",
            "tip",
            row_condition='col("city") == "Bern"',
            condition_parser="great_expectations",
        ),
    ]

    result = judged(gate, expectations, count=3, fare=[2, 1, 5], tip=[1, 2, 1], city=["Lima", "Oslo", "Lima"])

    assert [it.values for it in result.findings] == [("(1, 2)",)]
    assert result.notes[-1].endswith("applied to no record.")


def test_values_are_seen_as_they_were_written(gate):
    optional = {"optional": True}
    declared = {"small": "float32", "exact": "float64", "at": "timestamp", "raw": "bytes", "kind": "class_label"}
    declared |= {"big": {"type": "int64", **optional}, "zip": {"type": "int64", **optional}}
    expectations = [
        expect("column_values_to_be_between", "small", max_value=0.1),
        expect("column_values_to_be_in_set", "exact", value_set=[16777217.0]),
        expect("column_values_to_be_between", "at", min_value="2020-01-01", max_value="2020-01-02T12:00:00"),
        expect("column_values_to_be_in_set", "at", value_set=["2020-01-02T01:00:00+01:00"]),
        expect("column_distinct_values_to_equal_set", "at", value_set=["2020-01-02"]),
        expect("column_values_to_not_be_in_set", "at", "info", value_set=["2020-01-02"]),
        expect("column_max_to_be_between", "at", min_value="2020-01-02", max_value="2020-01-02T00:00:01Z"),
        expect("column_values_to_be_in_set", "raw", value_set=["abcd"]),
        expect("column_values_to_be_in_set", "kind", value_set=["cat"]),
        expect("column_values_to_be_unique", "big"),
        expect("column_values_to_match_regex", "zip", regex=r"^\d{5}$"),
    ]
    columns = {"small": [0.1] * 3, "exact": [16777217.0] * 3, "at": ["2020-01-02"] * 3, "raw": ["abcd"] * 3}
    columns |= {"kind": ["cat"] * 3, "big": [2**53, 2**53 + 1, None], "zip": [60601, None, 60602]}

    result = judged(gate, expectations, declared, **columns)

    assert (result.status, result.findings) == ("published", [])
    assert "3 of 3 records (100%) fail" in result.notes[-1]


def test_an_expectation_that_cannot_be_evaluated_is_an_error_and_never_a_pass(gate):
    expectations = [
        expect("column_values_to_be_between", "tip", min_value=0),
        expect("column_mean_to_be_between", "tip", min_value=0),
        expect("column_values_to_be_between", "city", "warning", min_value=0),
        expect("column_values_to_match_regex", "city", "info", regex="("),
    ]

    result = judged(gate, expectations, tip=[None] * 500)

    assert [(it.severity, "could not be evaluated" in it.message) for it in result.findings] == [("error", True)] * 4


def test_a_suite_that_great_expectations_wrote_is_used_and_an_edit_of_it_judges_again(gate):
    import great_expectations as gx
    from great_expectations.expectations.row_conditions import Column

    def write(limit):
        expectations = [
            gx.expectations.ExpectColumnValuesToNotBeNull(column="tip"),
            gx.expectations.ExpectColumnValuesToBeBetween(
                column="fare", max_value=limit, severity="warning", row_condition=Column("city") == "Oslo"
            ),
        ]
        suite = gx.ExpectationSuite("trips", expectations)
        (gate.project.folder / "suite.json").write_text(json.dumps(suite.to_json_dict()))

    gx.get_context(mode="ephemeral")
    write(10)
    assert judged(gate, "suite.json", count=2, fare=[5, 50], city=["Oslo", "Lima"]).findings == []
    write(1)
    assert [(it.severity, it.values) for it in gate.project.run("1").findings] == [("warning", ("5",))]


@pytest.mark.parametrize(
    ("expectation", "message"),
    [
        (expect("column_values_to_be_betwen", "fare"), 'Did you mean "expect_column_values_to_be_between"'),
        (expect("column_values_to_be_between", "fare", min_valeu=1), 'Did you mean "min_value"'),
        (expect("column_values_to_be_between", "fair", min_value=1), 'Did you mean "fare"'),
        (expect("column_values_to_be_between", "fare"), "cannot both be None"),
        (expect("column_values_to_be_in_set", "city"), "value_set"),
        (expect("column_values_to_not_be_null", "city", mostly=2), "mostly"),
        (expect("column_values_to_be_increasing", "id"), "shuffle: false"),
        (expect("column_values_to_match_like_pattern", "city", like_pattern="O%"), "SQL"),
        (
            expect("column_values_to_be_null", "id", row_condition="fare.to_csv('x')", condition_parser="pandas"),
            "to_csv",
        ),
        (
            expect(
                "column_values_to_be_null",
                "id",
                row_condition="(city == '`') | id.to_csv() | (city == '`')",
                condition_parser="pandas",
            ),
            'cannot use ".to_csv"',
        ),
        (expect("column_values_to_be_null", "id", row_condition="fair > 1", condition_parser="pandas"), "fare"),
    ],
)
def test_a_wrong_expectation_is_a_spec_error_before_any_work(gate, expectation, message):
    with pytest.raises(UsageError, match=rf"line \d+, validation.expectations\[0\]: .*{message}"):
        judged(gate, [expectation], sections={})
    assert not list(gate.project.catalog.store.list("conversions/"))


@pytest.mark.parametrize("text", ["{", "[]", '{"expectations": []}', '{"expectations": [{"kwargs": {}}]}'])
def test_a_file_that_is_no_suite_is_a_spec_error(gate, text):
    (gate.project.folder / "suite.json").write_text(text)

    with pytest.raises(UsageError, match=r"validation\.expectations: .*suite\.json"):
        judged(gate, "suite.json")


@pytest.mark.tfdv
def test_an_unchanged_rerun_imports_none_of_the_slow_libraries(gate):
    gate.spec(tensorflow=True, expectations=[expect("column_values_to_not_be_null", "fare")])
    gate.run("1")
    script = "import sys, tfr_ops; print(tfr_ops.run(sys.argv[1], '1').status, *sys.modules)"

    status, *modules = subprocess.check_output([sys.executable, "-c", script, gate.project.path], text=True).split()

    assert status == "unchanged"
    assert not {"tensorflow", "tensorflow_metadata", "great_expectations", "pandas", "apache_beam"} & set(modules)
