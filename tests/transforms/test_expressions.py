"""`filter` and `derive`, and the SQL that they share."""

import subprocess
import sys
from datetime import datetime

import pytest

from tfr_ops.errors import UsageError
from tfr_ops.expressions import expression as sql

FEATURES = {
    "n": "int64",
    "x": {"type": "float32", "optional": True},
    "wide": "float64",
    "city": "string",
    "at": "timestamp",
    "box": {"type": "int64", "shape": [4]},
    "label": {"type": "class_label", "names": ["cat", "goat"]},
    "image/width": "int64",
}
RECORD = {
    "n": [3],
    "x": [None],
    "wide": [16777217.0],
    "city": ["Oslo"],
    "at": [datetime(2020, 1, 2, 23, 30)],
    "box": [[1, 2, 4, 8]],
    "label": ["goat"],
    "image/width": [10],
}


@pytest.mark.parametrize(
    ("options", "feature", "value"),
    [
        ("n + 1", {"type": "int64"}, 4),
        ("N - 1", {"type": "int64"}, 2),
        ("list_sum(box)", {"type": "int64"}, 15),
        ("n / 2", {"type": "float32"}, 1.5),
        ("n * 0.5", {"type": "float32"}, 1.5),
        ("wide * 1", {"type": "float64"}, 16777217.0),
        ('epoch("at")', {"type": "float64"}, 1578007800.0),
        (""" "at" > TIMESTAMPTZ '2020-01-03 01:00:00+02:00'""", {"type": "bool"}, True),
        ("n > 2", {"type": "bool"}, True),
        (True, {"type": "bool"}, True),
        (7, {"type": "int64"}, 7),
        ("city.upper() || '-' || label", {"type": "string"}, "OSLO-goat"),
        ("encode(city)", {"type": "bytes"}, b"Oslo"),
        ('"at"::date', {"type": "timestamp"}, datetime(2020, 1, 2)),
        ('hour("at"::timestamptz)', {"type": "int64"}, 23),
        ("to_timestamp(n)", {"type": "timestamp"}, datetime(1970, 1, 1, 0, 0, 3)),
        ('"image/width" * 2', {"type": "int64"}, 20),
        ("label", {"type": "class_label", "names": ["cat", "goat"]}, "goat"),
        ("[n, n + 1]", {"type": "int64", "shape": [2]}, [3, 4]),
        ("[[n, 1], [2, 3]]", {"type": "int64", "shape": [2, 2]}, [3, 1, 2, 3]),
        ("[v / 2 for v in box]", {"type": "float32", "shape": [4]}, [0.5, 1, 2, 4]),
        ("[v for v in box if v > 2]", {"type": "int64", "shape": [None]}, [4, 8]),
        ("string_split(city, 's')", {"type": "string", "shape": [None]}, ["O", "lo"]),
        ("x * 2", {"type": "float32", "optional": True}, None),
        ({"expression": "n / 3", "type": "float64"}, {"type": "float64"}, 1.0),
        ({"expression": "box[1:2]", "shape": [2]}, {"type": "int64", "shape": [2]}, [1, 2]),
        ({"expression": "nullif(n, 3)", "default": -1}, {"type": "int64", "optional": True, "default": -1}, None),
        ({"expression": "NULL", "type": "string", "optional": True}, {"type": "string", "optional": True}, None),
        (
            {"expression": "box", "type": "tensor", "dtype": "uint8"},
            {"type": "tensor", "dtype": "uint8", "shape": [4]},
            [1, 2, 4, 8],
        ),
    ],
)
def test_a_derived_feature_takes_its_type_from_the_expression(steps, options, feature, value):
    derive = steps(FEATURES, {"derive": {"new": options}})

    assert derive.features["new"] == feature
    assert derive(**RECORD)["new"] == [value]


@pytest.mark.parametrize(
    ("expression", "optional"),
    [
        ("x > 15", True),
        ("abs(x)", True),
        ("coalesce(x, 0) > 15", False),
        ("ifnull(x, n)", False),
        ("coalesce(x, x + 1)", True),
        ("x IS NULL", False),
        ("x IS DISTINCT FROM 1", False),
        ("greatest(x, 0)", False),
        ("concat(city, x)", False),
        ("CAST(x AS VARCHAR)", True),
        ("CASE WHEN x > 1 THEN 'big' ELSE 'small' END", False),
        ("CASE WHEN x > 1 THEN 'big' WHEN x <= 1 THEN 'small' END", True),
        ("CASE WHEN x IS NULL THEN 0 ELSE x END", False),
        ("CASE WHEN x > 0 AND n > 0 THEN x ELSE 0 END", False),
        ("CASE WHEN x > 0 OR n > 0 THEN x ELSE 0 END", True),
        ("if(x IS NOT NULL, x, 0)", False),
        ("if(n > 0, x, 0)", True),
    ],
)
def test_a_derived_feature_is_optional_only_if_a_missing_input_can_make_it_so(steps, expression, optional):
    derive = steps(FEATURES, {"derive": {"new": expression}})

    assert derive.features["new"].get("optional", False) == optional
    assert (derive(**RECORD)["new"] == [None]) == optional
    assert derive.bad == []


def test_an_expression_sees_those_above_it_and_their_order_is_in_the_key(steps):
    first = steps({"n": "int64"}, {"derive": {"n": "n + 1", "m": "n * 2"}})
    second = steps({"n": "int64"}, {"derive": {"m": "n * 2", "n": "n + 1"}})

    assert (first(n=[1]), second(n=[1])) == ({"n": [2], "m": [4]}, {"n": [2], "m": [2]})
    assert first.plan.key != second.plan.key


@pytest.mark.parametrize(
    ("expression", "reason", "message_part"),
    [
        ("nullif(n, 0)", "missing", "optional: true"),
        ("1 / n", "not finite", "dividing by 0"),
        ("[1 / n]", "not finite", "dividing by 0"),
        ("(2 - n) * 4611686018427387904 + (2 - n) * 4611686018427387904 // 4", "expression failed", "Overflow"),
        ("CAST(if(n = 0, 'x', '1') AS INT) IN (1, 2, 3, 4, 5, 6, 7)", "expression failed", "'x'"),
    ],
)
def test_a_record_on_which_an_expression_fails_is_quarantined_alone(steps, expression, reason, message_part):
    derive = steps({"n": "int64"}, {"derive": {"new": expression}})

    assert derive(n=[1, 0, 2])["n"] == [1, 2]
    [bad] = derive.bad
    assert (bad.order, bad.feature, bad.reason, derive.filtered) == (1, "new", reason, 0)
    assert message_part in bad.message


def test_an_infinity_that_was_in_the_input_passes_through(steps):
    assert steps({"x": "float32"}, {"derive": {"y": "x * 2"}})(x=[float("inf")])["y"] == [float("inf")]


def test_a_column_where_every_record_fails_takes_a_few_queries(steps, monkeypatch):
    queries, run = [], sql._run
    monkeypatch.setattr(sql, "_run", lambda *arguments: queries.append(1) or run(*arguments))
    derive = steps({"city": "string"}, {"derive": {"new": "city::int"}})

    assert derive(city=["Oslo"] * 2000) == {"city": [], "new": []}
    assert len(derive.bad) == 2000
    assert len(queries) < 10


def test_a_filter_drops_what_is_false_or_unknown_and_quarantines_what_fails(steps):
    keep = steps({"code": {"type": "string", "optional": True}}, {"filter": "code <> 'none' AND code::int > 1"})

    assert keep(code=["2", "1", None, "none", "x"]) == {"code": ["2"]}
    assert (keep.filtered, [bad.order for bad in keep.bad]) == (3, [4])


@pytest.mark.parametrize(
    ("transform", "message_part"),
    [
        ({"filter": "citty = 'Oslo'"}, 'no feature "citty". Did you mean "city"?'),
        ({"filter": 'city = "Oslo"'}, "single quotes, as 'Oslo'"),
        ({"filter": "image/width > 1"}, 'double quotes, as "image/width"'),
        ({"filter": """n > 0 AND "at" > '31.01.2024'"""}, "expected format is"),
        ({"filter": """ "at" > '2020-01-03T01:00:00+02:00'"""}, "would ignore the offset"),
        ({"filter": "n = 'x'"}, "Could not convert"),
        ({"filter": " + ".join(["n"] * 600) + " > 0"}, "nested too deeply"),
        ({"filter": "n >"}, "syntax error"),
        ({"filter": ""}, "it is empty"),
        ({"filter": "n + 1"}, "must be true or false"),
        ({"filter": ["n > 1"]}, "must be a valid string"),
        ({"filter": "n > avg(n)"}, "aggregates records"),
        ({"filter": "random() < 0.5"}, "use `sample`"),
        ({"filter": '"at" < now()'}, "now differs between runs"),
        ({"filter": '"at" < current_date'}, "current_date differs between runs"),
        ({"filter": 'age("at") < INTERVAL 1 DAY'}, "age differs between runs"),
        ({"filter": "__order > 1"}, 'no feature "__order"'),
        ({"filter": "true), (false"}, "one expression"),
        ({"derive": {"new": "lag(n) OVER ()"}}, "more than the named features"),
        ({"derive": {"new": "unnest(box)"}}, "adds records"),
        ({"derive": {"new": "generate_subscripts(box, 1)"}}, "adds records"),
        ({"derive": {"new": "city + 1"}}, "No function matches"),
        ({"derive": {"new": "getenv('HOME')"}}, "getenv differs"),
        ({"derive": {"new": "current_setting('temp_directory')"}}, "current_setting differs"),
        ({"derive": {"new": '"at" - "at"'}}, "INTERVAL, which no feature can hold"),
        ({"derive": {"new": "[[v] for v in box]"}}, "Give their `shape`"),
        ({"derive": {"new": {"expression": "n", "type": "int"}}}, 'Did you mean "int64"?'),
        ({"derive": {"new": {"expression": "n + 1", "shape": [2]}}}, "does not fit [2]"),
        ({"derive": {"new": {"expression": "encode(city)", "type": "image"}}}, "cannot make an image"),
        ({"derive": {"new": {"expr": "n"}}}, 'unknown key "expr"'),
        ({"derive": {"__id": "n"}}, "cannot name a feature"),
        ({"derive": "n + 1"}, "must be a mapping"),
    ],
)
def test_an_invalid_expression_is_a_spec_error_with_its_location(steps, transform, message_part):
    with pytest.raises(UsageError, match=r"transforms\[0\]") as raised:
        steps(FEATURES, transform)

    assert message_part in str(raised.value)


def test_duckdb_reads_no_file_even_if_the_expression_check_is_bypassed(steps, tmp_path):
    import duckdb

    (tmp_path / "private.txt").write_text("private")
    query = f"SELECT content FROM read_text('{tmp_path}/private.txt')"

    with pytest.raises(UsageError, match="subquery"):
        steps(FEATURES, {"derive": {"new": f"({query})"}})
    with pytest.raises(duckdb.PermissionException):
        sql._connection().execute(query)
    with pytest.raises(duckdb.InvalidInputException):
        sql._connection().execute("SET enable_external_access = true")


def test_checking_expressions_does_not_load_pandas(project):
    project.spec(FEATURES, transforms=[{"filter": "n + 1 > 0"}, {"derive": {"new": "abs(x)"}}])
    script = (
        "import sys; from tfr_ops.spec.load import load_spec; from tfr_ops.plan.compiler import compile_plan; "
        "spec = load_spec(sys.argv[1]); compile_plan(spec, spec.features); print('pandas' in sys.modules)"
    )

    assert subprocess.check_output([sys.executable, "-c", script, project.path], text=True) == "False\n"
