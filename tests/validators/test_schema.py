"""The schema: where it comes from, what it finds, and when it changes."""

import sys
from pathlib import Path

import pyarrow as pa
import pytest

from tests.support.gate import load_proto
from tfr_ops.engine.context import Context
from tfr_ops.errors import UsageError
from tfr_ops.operations.run.runner import Runner
from tfr_ops.records.arrays import joined
from tfr_ops.records.codec import encode
from tfr_ops.records.framing import frame
from tfr_ops.spec import Feature, load_spec
from tfr_ops.stages import ingest
from tfr_ops.validators.tfdv.protos import protos

pytestmark = pytest.mark.tfdv

NUMBERS = {"fare": "float32", "seats": "int64", "big": "float64"}


def stored_schema(gate):
    catalog = gate.project.catalog
    return load_proto(catalog.store.uri(catalog.latest().tfdv_schema), protos("schema").Schema)


def feature_of(schema, name):
    return next(entry for entry in schema.feature if entry.name == name)


def first_are(*values):
    return lambda usual: [*values, *usual[len(values) :]]


def write_schema(gate, text):
    (gate.project.folder / "schema.pbtxt").write_text(text)


def city_schema(values):
    listed = " ".join(f'value: "{value}"' for value in values)
    return f'feature {{ name: "city" type: BYTES domain: "cities" }} string_domain {{ name: "cities" {listed} }}'


def test_the_schema_learns_categories_from_the_first_data_and_no_range(gate):
    first = gate.run("1")
    schema = stored_schema(gate)

    assert list(feature_of(schema, "city").string_domain.value) == ["Lima", "Oslo", "Pune"]
    assert not feature_of(schema, "fare").float_domain.HasField("max")
    assert feature_of(schema, "tip").presence.min_fraction == 0
    judged_by = load_proto(gate.file(first, "schema.pbtxt"), protos("schema").Schema)
    assert not feature_of(judged_by, "city").HasField("domain_info")


def test_a_few_new_categories_warn_once_and_leave_the_schema_as_it_is(gate):
    gate.run("1")

    first, again = (gate.run(day, city=first_are("Bern", "Bern")) for day in "23")

    assert (first.status, gate.found(first)) == ("published", [("domain", "city", "warning")])
    assert first.findings[0].values == ('"Bern" (2)',)
    assert again.findings == []
    assert len({version.tfdv_schema for version in gate.project.catalog.history()}) == 1


def test_mostly_new_categories_block_until_they_are_the_new_normal(gate):
    def upper(cities):
        return [city.upper() for city in cities]

    gate.run("1")
    before = stored_schema(gate)
    assert ("domain", "city", "error") in gate.found(gate.run("2", city=upper))
    gate.accept("2")
    assert stored_schema(gate) == before

    gate.run("3", city=upper)
    gate.accept("3", "--new-normal")

    feature_of(before, "city").string_domain.value.extend(["LIMA", "OSLO", "PUNE"])
    assert stored_schema(gate) == before
    assert gate.run("4", city=upper).findings == []


def test_names_in_a_small_first_partition_are_not_taken_for_categories(gate):
    results = [gate.run(day, 60, city=[f"person {day}{at}" for at in range(60)]) for day in "12"]

    assert [it.findings for it in results] == [[], []]


def test_one_bad_string_among_5000_allowed_ones_is_found(gate):
    allowed = [f"city {at}" for at in range(5000)]
    write_schema(gate, city_schema(allowed))
    gate.spec(schema="schema.pbtxt", sections={"shards": {"target_size": "300kB"}})
    assert gate.run("1", 10_000, city=allowed * 2).findings == []

    result = gate.run("2", 10_000, city=[*(allowed * 2)[1:], "zzz"])

    assert (result.status, gate.found(result)) == ("blocked", [("domain", "city", "error")])
    assert result.findings[0].values == ('"zzz" (1)',)
    gate.accept("2", "--new-normal")
    assert list(stored_schema(gate).string_domain[0].value) == [*allowed, "zzz"]


def test_the_teams_schema_judges_the_first_run_and_an_edit_of_it_is_a_new_version(gate):
    write_schema(gate, city_schema(["Oslo", "Lima"]))
    gate.spec(schema="schema.pbtxt")
    assert gate.found(gate.run("1")) == [("domain", "city", "error")]
    write_schema(gate, city_schema(["Oslo", "Lima", "Pune"]))
    assert (gate.project.run("1").version, gate.project.run("1").status) == (1, "unchanged")

    write_schema(gate, city_schema(["Oslo", "Lima", "Pune", "Bern"]))

    assert gate.project.run("1").version == 2
    assert "Bern" in stored_schema(gate).string_domain[0].value


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ('name: "fare" type: INT', ("type", "fare")),
        ('name: "fare" type: FLOAT value_count { min: 2 max: 2 }', ("shape", "fare")),
        ('name: "fare" type: FLOAT float_domain { max: 11 }', ("range", "fare")),
        ('name: "tip" type: FLOAT presence { min_fraction: 1 }', ("presence", "tip")),
        ('name: "gone" type: FLOAT presence { min_count: 1 }', ("presence", "gone")),
    ],
)
def test_a_rule_of_the_teams_schema_blocks_and_the_new_normal_admits_the_build(gate, rule, expected):
    write_schema(gate, f"feature {{ {rule} }}")
    gate.spec(schema="schema.pbtxt")

    assert gate.found(gate.run("1", tip=first_are(None))) == [(*expected, "error")]
    gate.accept("1", "--new-normal")
    assert gate.run("2", tip=first_are(None)).findings == []


def test_a_comparator_in_the_teams_schema_is_given_the_baseline(gate):
    comparator = "drift_comparator { infinity_norm { threshold: 0.1 } }"
    write_schema(gate, city_schema(["Oslo", "Lima", "Pune"]).replace("BYTES", f"BYTES {comparator}"))
    gate.spec(schema="schema.pbtxt")
    assert gate.run("0").findings == gate.run("1").findings == []

    assert gate.found(gate.run("2", city=first_are(*["Oslo"] * 130))) == [("drift", "city", "error")]


def test_a_class_label_may_be_a_number_in_the_teams_schema(gate):
    write_schema(gate, 'feature { name: "city" type: INT int_domain { min: 0 max: 2 } }')
    gate.spec({"city": {"type": "class_label", "names": ["Oslo", "Lima", "Pune", "Bern"]}}, schema="schema.pbtxt")

    assert gate.run("1").findings == []
    assert gate.found(gate.run("2", city=first_are("Bern"))) == [("range", "city", "error")]


def test_declared_ranges_hold_from_the_first_run_and_outlast_a_new_normal(gate):
    gate.spec(NUMBERS, features={"fare": {"max": 0.1}, "seats": {"min": 0.5}, "big": {"min": 0, "max": 0.1}})
    bad = {"fare": [0.1, 0.1, 0.1], "seats": [2, 0, -3], "big": [0, 0.1, 0.2]}

    result = gate.run("1", **bad)

    assert gate.found(result) == [("range", "big", "error"), ("range", "seats", "error")]
    assert result.findings[1].message == "Its lowest value is -3, and the minimum is 1."
    assert result.findings[1].values == ("-3", "0")
    gate.accept("1", "--new-normal")
    assert gate.found(gate.run("2", **bad)) == gate.found(result)
    assert gate.run("3", fare=[0.1] * 3, seats=[1] * 3, big=[0.1] * 3).findings == []


def test_a_large_float64_is_not_taken_for_infinity(gate):
    gate.spec({"big": "float64"})

    assert [gate.run(day, big=[1e308, -1e308, 1, 2, 3, 4]).findings for day in "12"] == [[], []]


@pytest.mark.parametrize("odd", [float("nan"), float("inf")])
def test_nan_blocks_where_the_first_data_had_none(gate, odd):
    def run(day, values):
        frames = frame(encode(pa.table({"x": values}), {"x": Feature(type="float64")}))
        gate.project.put(f"{day}/a.tfrecord", joined(frames).tobytes())
        return gate.found(gate.project.run(day))

    gate.spec({"x": "float64"})
    run("1", [1.0, 2.0])
    assert run("2", [1.0, odd]) == [("nan", "x", "error")]

    gate.spec({"x": "float64"}, features={"x": {"allow_nan": True}})
    assert run("2", [1.0, odd]) == []


def test_a_first_run_that_loses_the_race_is_judged_by_the_winners_schema(gate):
    gate.spec(domain={"error": 0.5})
    gate.project.put("2/a.csv", "id,fare,city,tip\n" + "1,10,Bern,1\n" * 100)
    with Runner(Context(load_spec(gate.project.path)), 1) as runner:
        job = ingest.ingest(runner.context, "2")
        verdict = runner.judge(job)
        gate.run("1")
        result = runner.publish(job, verdict)

    assert ("domain", "city", "error") in gate.found(result)


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "there is no file"), ("feature { nome: 1 }", "is not a TFDV schema"), ("", "describes no feature")],
)
def test_a_wrong_schema_file_is_a_spec_error_before_any_work(gate, text, message):
    if text is not None:
        write_schema(gate, text)
    gate.spec(schema="schema.pbtxt")

    with pytest.raises(UsageError, match=rf"line \d+, validation.schema: .*{message}"):
        gate.run("1")
    assert not list(gate.project.catalog.store.list("conversions/"))


def test_without_tfdv_the_gate_blocks_with_the_reason_and_a_report(gate, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_data_validation", None)
    monkeypatch.setenv("TFR_OPS_TFDV_ENV", str(gate.project.folder / "nowhere"))

    result = gate.run("1")

    assert (result.status, gate.found(result)) == ("blocked", [("tfdv", None, "error")])
    assert "tfr-ops install-tfdv" in Path(result.report).read_text()


@pytest.mark.parametrize(("kind", "most", "value"), [("float64", 90, 90.000001), ("int64", 2**53, 2**53 + 1)])
def test_a_value_just_outside_a_declared_range_is_not_rounded_into_it(gate, kind, most, value):
    gate.spec({"x": kind}, features={"x": {"max": most}})
    assert gate.found(gate.run("1", x=[most] * 500)) == []

    result = gate.run("2", x=[most] * 499 + [value])

    assert gate.found(result) == [("range", "x", "error")]
    assert result.findings[0].message == f"Its highest value is {value:,}, and the maximum is {most:,}."


def test_nan_blocks_where_the_first_data_had_no_value_at_all(gate):
    gate.run("1", tip=None)
    assert gate.found(gate.run("2", tip=lambda tips: ["nan", *tips[1:]])) == [("nan", "tip", "error")]


def test_categories_come_from_the_baseline_where_the_first_data_had_too_few(gate):
    gate.spec(volume=False, domain={"warning": 0})
    assert gate.run("1", 10, city=["Oslo"] * 10).findings == gate.run("2").findings == []

    first, again = (gate.run(day, city=first_are("Bern")) for day in "34")

    assert (gate.found(first), first.findings[0].values) == ([("domain", "city", "warning")], ('"Bern" (1)',))
    assert again.findings == []
    assert ("domain", "city", "error") in gate.found(gate.run("5", city=["OSLO"] * 500))
    gate.accept("5", "--new-normal")
    assert gate.run("6", city=["OSLO"] * 500).findings == []
    assert len({version.tfdv_schema for version in gate.project.catalog.history()}) == 1


def test_names_are_not_taken_for_categories_where_the_first_data_had_too_few(gate):
    gate.spec(volume=False, domain={"warning": 0})
    sizes = {"1": 10, "2": 60, "3": 60}
    results = [gate.run(day, size, city=[f"person {day}{at}" for at in range(size)]) for day, size in sizes.items()]

    assert [it.findings for it in results] == [[], [], []]


def test_a_rebuild_that_changes_only_the_schema_is_committed_once(gate):
    gate.run("2", city=first_are("Bern", "Bern"))
    gate.run("1")
    project = gate.project

    versions = []
    for _ in range(2):
        assert project.cli("run", project.path, "--rebuild", "--workers", 1).exit_code == 0
        versions.append(project.catalog.latest().version)

    assert versions == [3, 3]
    [city] = [entry for entry in stored_schema(gate).feature if entry.name == "city"]
    assert list(city.string_domain.value) == ["Lima", "Oslo", "Pune"]


def test_a_wide_table_is_judged_in_groups_and_its_report_stays_short(gate):
    names = [f"x{number}" for number in range(230)]
    write_schema(gate, city_schema(["Oslo"]) + ' feature { name: "absent" type: INT presence { min_count: 1 } }')
    ranges = {name: {"max": 5} for name in names[::57]}
    gate.spec({"city": "string"} | dict.fromkeys(names, "int64"), schema="schema.pbtxt", features=ranges)

    result = gate.run("1", count=20, **dict.fromkeys(names, range(20)))

    expected = [("range", name, "error") for name in ranges] + [("domain", "city", "error")]
    assert sorted(gate.found(result)) == sorted([*expected, ("presence", "absent", "error")])
    report = Path(result.report).read_text()
    assert "the 200 of 231 features" in report and all(f"<h3>{name}</h3>" in report for name in ranges)
