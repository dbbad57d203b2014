"""`tfr-ops check`, on files that the tests write byte by byte."""

import gzip
import json

import numpy as np
import pytest

import tfr_ops
from tests.support import schema_rules, wire
from tests.support.photos import jpeg, photo
from tests.support.webhook import webhook_server

pytestmark = pytest.mark.tensorflow

SCHEMA = """
feature { name: "id" type: INT presence { min_fraction: 1 } shape { dim { size: 1 } } }
feature { name: "fare" type: FLOAT presence { min_fraction: 1 min_count: 1 } float_domain { min: 0 } }
feature { name: "city" type: BYTES value_count { min: 1 max: 1 } string_domain { value: ["Oslo", "Lima", "Pune"] } }
"""


def trips(seed=0, count=600, **changes):
    """A change makes a record's Feature from its number and its usual value. None leaves the feature out."""
    random = np.random.default_rng(seed)
    usual = {
        "id": (wire.ints, range(seed * count, seed * count + count)),
        "fare": (wire.floats, random.lognormal(2, 0.5, count).round(2)),
        "city": (wire.strings, random.choice([b"Oslo", b"Lima", b"Pune"], count, p=[0.6, 0.3, 0.1]).tolist()),
    }
    records = []
    for at in range(count):
        features = {name: kind(values[at]) for name, (kind, values) in usual.items()}
        for name, change in changes.items():
            features[name] = change and change(at, usual[name][1][at] if name in usual else None)
        records.append(wire.example({name: feature for name, feature in features.items() if feature is not None}))
    return wire.tfrecord(records)


@pytest.fixture
def check(project):
    def run(data, schema=None, baseline=None, **options):
        project.put("files/a.tfrecord", data)
        if schema:
            project.put("schema.pbtxt", schema)
            options["schema"] = f"{project.raw}/schema.pbtxt"
        if baseline:
            project.put("baseline/a.tfrecord", baseline)
            options["baseline"] = f"{project.raw}/baseline"
        return tfr_ops.check(f"{project.raw}/files", **options)

    return run


def found(result):
    return [(finding.check, finding.feature, finding.severity) for finding in result.findings]


def rule(kind, **kwargs):
    return {"type": f"expect_{kind}", "kwargs": kwargs}


@pytest.mark.tfdv
@pytest.mark.gx
def test_sound_files_pass_and_nothing_but_the_report_is_written(any_project):
    project = any_project
    project.put("a-0.tfrecord", trips(0))
    project.put("a-1.tfrecord.gz", gzip.compress(trips(1)))
    project.put("schema.pbtxt", SCHEMA)
    project.put("suite.json", json.dumps({"expectations": [rule("column_values_to_be_unique", column="id")]}))
    rules = "--schema", f"{project.raw}/schema.pbtxt", "--expectations", f"{project.raw}/suite.json"
    store = tfr_ops.storage.open_store(project.root)
    before = {info.key for info in store.list()}

    ended = project.cli("check", f"{project.raw}/a-*", *rules, "-o", f"{project.root}/report.html", "--json")

    printed = json.loads(ended.stdout)
    assert (ended.exit_code, printed["status"], printed["records"], printed["findings"]) == (0, "passed", 1200, [])
    assert {info.key for info in store.list()} - before == {"report.html"}
    page = store.read("report.html").decode()
    assert all(text in page for text in ("<h2>Passed</h2>", "valid records in 2 files", "to_be_unique(id)", "Lima"))


@pytest.mark.parametrize(
    ("data", "topic", "records"),
    [
        (wire.flipped(trips(), 20), ("checksum", None), 599),
        (trips()[:-7], ("cut short", None), 599),
        (trips() + wire.tfrecord([b"\xff\xff not an Example"]), ("not an Example", None), 600),
        (trips(fare=lambda at, fare: wire.floats(fare) if at else wire.strings(b"9")), ("type", "fare"), 599),
        (b"id,fare\n1,2\n", ("unreadable", None), 0),
    ],
)
def test_damage_is_an_error_with_its_place_and_the_other_records_are_judged(project, data, topic, records):
    project.put("a.tfrecord", data)

    ended = project.cli("check", project.raw, "--json", "-o", project.folder / "report.html")

    printed = json.loads(ended.stdout)
    [finding] = printed["findings"]
    assert (ended.exit_code, (finding["check"], finding["feature"]), printed["records"]) == (3, topic, records)
    assert "a.tfrecord, record" in finding["message"]
    page = (project.folder / "report.html").read_text()
    assert ("Blocked by 1 error" in page, "tfr-ops accept" in page) == (True, False)


def test_a_file_without_records_is_an_error(check):
    assert check(b"").status == "blocked"


def test_a_broken_image_is_found_and_the_report_shows_the_others(check, tmp_path):
    images = [jpeg(photo(seed)) for seed in range(12)]
    images[3] = images[3][:900]
    data = wire.tfrecord(wire.example({"image": wire.strings(image), "label": wire.ints(1)}) for image in images)

    result = check(data, report=tmp_path / "report.html")

    assert (found(result), result.records) == ([("damaged image", "image", "error")], 11)
    assert (tmp_path / "report.html").read_text().count("data:image/jpeg") == 11


@pytest.mark.tfdv
@pytest.mark.parametrize(
    ("changes", "topics", "text"),
    [
        ({"fare": lambda at, fare: wire.floats(fare if at else -3)}, ["range fare"], "lowest value is -3"),
        ({"city": lambda at, city: wire.strings(city if at else b"Bern")}, ["domain city"], '"Bern" (1)'),
        ({"id": lambda at, _: wire.floats(at + 0.5)}, ["type id"], "give it `type: FLOAT`"),
        ({"fare": lambda at, fare: wire.floats(fare) if at else None}, ["presence fare"], "min_fraction: 0.99"),
        ({"fare": None}, ["presence fare"], "lifecycle_stage: DEPRECATED"),
        ({"tip": lambda *_: wire.floats(1)}, ["schema tip"], 'add `feature { name: "tip" type: FLOAT }`'),
        (
            {"fare": None, "fare_usd": lambda *_: wire.floats(1)},
            ["presence fare", "schema fare_usd"],
            '`name: "fare"` -> `name: "fare_usd"`',
        ),
        ({"id": lambda at, _: wire.ints(*range(1 + at % 2))}, ["shape id"], "shape"),
        ({"city": lambda at, city: wire.strings(*[city][:at])}, ["shape city"], "fewer values"),
    ],
)
def test_an_anomaly_under_the_schema_comes_with_its_edit(check, changes, topics, text):
    result = check(trips(**changes), SCHEMA)

    assert sorted({f"{it.check} {it.feature}" for it in result.findings if it.severity == "error"}) == topics
    assert text in result.findings[0].message
    assert "rebuild" not in result.findings[0].message


@pytest.mark.tfdv
def test_an_empty_list_is_present_for_tfdv_and_missing_for_an_expectation(check):
    data = trips(fare=lambda at, fare: wire.floats(*[fare][: at % 10]))
    blanks = rule("column_proportion_of_non_null_values_to_be_between", column="fare", min_value=0.9, max_value=0.9)

    assert check(data, SCHEMA, expectations=[blanks]).findings == []


@pytest.mark.tfdv
def test_sequence_examples_are_judged_by_tfdvs_form_of_their_schema(check):
    steps = 'feature { name: "clicks" type: INT int_domain { max: 5 } }'
    schema = f'feature {{ name: "user" type: INT }} feature {{ name: "##SEQUENCE##" struct_domain {{ {steps} }} }}'

    def sessions(highest):
        lists = {"clicks": [wire.ints(1), wire.ints(), wire.ints(2, highest)]}
        return wire.tfrecord(wire.sequence_example({"user": user}, lists) for user in (wire.ints(1), wire.NO_KIND))

    assert found(check(sessions(5), schema)) == []
    assert found(check(sessions(6), schema)) == [("range", "clicks", "error")]


@pytest.mark.tfdv
@pytest.mark.parametrize(("rules", "topics"), schema_rules.CASES)
def test_each_kind_of_rule_in_a_schema_is_applied(check, rules, topics):
    baseline = wire.tfrecord(schema_rules.examples(earlier=True)) if "comparator" in rules else None

    result = check(wire.tfrecord(schema_rules.examples()), schema_rules.schema(rules), baseline)

    assert sorted({f"{it.check} {it.feature}" for it in result.findings if it.severity == "error"}) == topics


@pytest.mark.tfdv
@pytest.mark.parametrize(("rules", "topics"), schema_rules.SEQUENCE_CASES)
def test_each_kind_of_rule_on_a_feature_list_is_applied(check, rules, topics):
    result = check(wire.tfrecord(schema_rules.sequences()), schema_rules.sequence_schema(rules))

    assert sorted({f"{it.check} {it.feature}" for it in result.findings}) == topics


@pytest.mark.tfdv
def test_a_feature_list_without_any_step_has_none_of_a_wrong_size(check):
    data = wire.tfrecord([wire.sequence_example({"user": wire.ints(1)}, {"item": []})])
    schema = schema_rules.sequence_schema("item: value_counts { value_count {} value_count { min: 1 max: 1 } }")

    assert check(data, schema).findings == []


@pytest.mark.tfdv
def test_a_feature_on_the_other_side_of_a_sequence_example_is_an_error(check):
    lists = 'feature { name: "##SEQUENCE##" struct_domain { feature { name: "user" type: INT } } }'
    data = wire.tfrecord([wire.sequence_example({"user": wire.ints(1)}, {"clicks": [wire.ints(1)]})])

    result = check(data, f'feature {{ name: "clicks" type: INT }} {lists}')

    assert found(result) == [("type", "clicks", "error"), ("type", "user", "error")]


@pytest.mark.tfdv
def test_distinct_values_are_estimated_where_they_are_many(check):
    schema = SCHEMA.replace(
        '"id" type: INT', '"id" type: INT int_domain { is_categorical: true } unique_constraints { min: 1 max: 9 }'
    )

    [finding] = check(trips(count=50_000), schema).findings

    assert int(finding.message.split()[-1].rstrip(".")) == pytest.approx(50_000, rel=0.03)


@pytest.mark.tfdv
def test_rules_on_text_say_when_a_feature_is_not_text(check):
    schema = SCHEMA.replace('"city" type', '"city" drift_comparator { infinity_norm { threshold: 0.5 } } type')

    result = check(trips(city=lambda at, city: wire.strings(city if at else b"K\xf6ln")), schema, baseline=trips(1))

    assert "bytes that are not all text" in result.findings[0].message
    assert any("comparators were not applied" in note for note in result.notes)


@pytest.mark.gx
def test_expectations_fail_on_values_on_a_lost_feature_and_on_all_files_together(check, project):
    project.put("files/b.tfrecord", trips(0, count=1))
    expectations = [
        rule("column_values_to_be_between", column="fare", max_value=20) | {"severity": "warning"},
        rule("column_values_to_be_unique", column="id"),
        rule("column_values_to_not_be_null", column="tip"),
        rule("table_columns_to_match_ordered_list", column_list=["id", "fare", "city"]),
        rule("table_row_count_to_equal", value=601),
    ]

    result = check(trips(), expectations=expectations)

    severities = {feature: severity for check, feature, severity in found(result) if check == "expectation"}
    assert severities == {"id": "error", "tip": "error", "fare": "warning"}


@pytest.mark.parametrize("baseline", [trips(0), trips(1), trips(2, count=6000), trips(3, count=60)])
def test_honest_files_do_not_drift_from_a_baseline_of_any_size(check, baseline):
    assert check(trips(0), baseline=baseline).findings == []


@pytest.mark.parametrize(
    ("changes", "topic"),
    [
        ({"fare": lambda _, fare: wire.floats(100 * fare)}, ("drift", "fare", "error")),
        ({"fare": lambda _, fare: wire.floats(2 * fare)}, ("drift", "fare", "warning")),
        ({"fare": lambda _, fare: wire.ints(round(fare))}, ("type", "fare", "error")),
        ({"fare": lambda at, fare: wire.floats(fare) if at % 4 == 0 else None}, ("presence", "fare", "error")),
        ({"fare": None}, ("presence", "fare", "error")),
        ({"city": lambda _, city: wire.strings(city.upper())}, ("domain", "city", "error")),
        ({"city": lambda at, city: wire.strings(b"Pune" if at % 4 else city)}, ("drift", "city", "warning")),
    ],
)
def test_drift_against_the_baseline_is_found(check, changes, topic):
    assert found(check(trips(0, **changes), baseline=trips(1))) == [topic]


@pytest.mark.tfdv
def test_the_schemas_drift_comparator_gets_the_baseline(check):
    schema = SCHEMA.replace('"city" type', '"city" drift_comparator { infinity_norm { threshold: 0.05 } } type')
    shifted = trips(0, city=lambda at, city: wire.strings(city if at % 5 else b"Lima"))

    assert ("drift", "city", "error") in found(check(shifted, schema, baseline=trips(1)))
    assert found(check(trips(0), schema, baseline=trips(0))) == []


def test_a_baseline_without_files_is_refused_or_else_warned_of(check, project):
    check(trips(0), baseline=trips(1))
    files, baseline, absent = (f"{project.raw}/{name}" for name in ("files", "baseline", "absent/"))

    with pytest.raises(tfr_ops.UsageError, match="There is no file at"):
        tfr_ops.check(files, baseline=absent)
    for places, outcome in [([absent], "drift was not judged"), ([absent, baseline], "against the rest")]:
        result = tfr_ops.check(files, baseline=places, allow_missing_baseline=True)
        assert (result.status, found(result)) == ("passed", [("baseline", None, "warning")])
        assert absent in result.findings[0].message and outcome in result.findings[0].message


def test_findings_are_sent_to_the_alerts_and_raised_on_request(check):
    with webhook_server() as webhook:
        check(trips(), alerts=webhook.url).raise_for_status()
        damaged = check(trips()[:-7], alerts=[webhook.url])

    assert [title.endswith("files failed its check") for title in webhook.titles()] == [True]
    with pytest.raises(tfr_ops.DataError, match="cut short"):
        damaged.raise_for_status()


@pytest.mark.gx
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"expectations": [rule("column_values_to_be_uniqe", column="id")]}, "Did you mean"),
        ({"expectations": "no-suite.json"}, "expectations: there is no file"),
        ({"schema": "name: 3"}, "schema: .* is not a TFDV schema"),
        ({"alerts": ["nowhere"]}, "Apprise does not know"),
    ],
)
def test_a_wrong_argument_is_refused(check, options, message):
    with pytest.raises(tfr_ops.UsageError, match=message):
        check(trips(), **options)


@pytest.mark.parametrize("wrong", [{"files": None}, {"files": [3]}, {"baseline": 3}, {"schema": object()}])
def test_what_is_no_location_is_refused(tmp_path, wrong):
    [argument] = wrong

    with pytest.raises(tfr_ops.UsageError, match=f"{argument}: "):
        tfr_ops.check(**{"files": tmp_path} | wrong)


@pytest.mark.tfdv
def test_a_fault_of_the_schema_itself_is_explained(check):
    [finding] = check(trips(), SCHEMA.replace("type: FLOAT", "")).findings

    assert (finding.feature, "type" in finding.message) == ("fare", True)


@pytest.mark.gx
def test_an_expectation_on_a_list_fails_without_advice_on_a_spec(check):
    data = trips(fare=lambda _, fare: wire.floats(fare, fare))

    [finding] = check(data, expectations=[rule("column_values_to_be_between", column="fare", min_value=0)]).findings

    assert finding.message.endswith('"fare" is a list.')
