"""A setting changes the check and the level that it names, and no other."""

import numpy as np
import pyarrow as pa
import pytest

from tests.gate.test_faults import DAY, FAULTS, TODAY, shuffled, with_spec
from tests.support.feed import Feed, orders
from tfr_ops import load_spec
from tfr_ops.findings import Counts
from tfr_ops.gate import BuildProfile, History, Policy, judge
from tfr_ops.profiles.profile import Profile
from tfr_ops.spec import Feature
from tfr_ops.spec.validation import Validation
from tfr_ops.validators.enabled import CheckSet

TABLES = {name: fault[0] for name, fault in FAULTS.items()} | {
    "a twentieth": TODAY[:15],
    "shuffled and moved": TODAY.assign(fare=shuffled(TODAY.fare) * 1.6),
    "more Bern, and a new city": TODAY.assign(city=["Rome", *["Bern"] * 89, *TODAY.city[90:]]),
}
OFF_FOR_CITY = {"features": {"city": {"drift": False}}}


@pytest.fixture(scope="module")
def learned():
    return Feed().after(DAY)


def found(feed, table, validation):
    return [" ".join(map(str, topic)) for topic in with_spec(feed, **validation).found(DAY, table)]


@pytest.mark.parametrize(
    ("fault", "validation", "topic"),
    [
        ("a twentieth", {"volume": {"warning": False}}, "volume None error"),
        ("a twentieth", {"volume": {"warning": 2}}, "volume None error"),
        ("times 100", {"drift": {"warning": 0.99}}, "drift fare error"),
        ("times 100", {"features": {"fare": {"drift": {"warning": 0.99}}}}, "drift fare error"),
        ("stuck", {"drift": {"error": 0.9}}, "drift fare warning"),
        ("respelt", {"drift": False}, "domain city error"),
        ("respelt", {"drift": {"ignore": ["city"]}}, "domain city error"),
        ("respelt", OFF_FOR_CITY, "domain city error"),
        ("respelt", {"domain": {"warning": 0.2}}, "domain city error"),
        ("relation", {"drift": False}, "relations fare warning"),
        ("shuffled and moved", {"drift": {"ignore": ["fare"]}}, "relations fare warning"),
        ("sentinel", {"drift": False}, "sentinel fare warning"),
        ("sentinel", {"drift": {"warning": 0.2, "error": 0.5}}, "sentinel fare warning"),
        ("more Bern, and a new city", {"domain": False}, "drift city warning"),
    ],
)
def test_a_setting_leaves_on_what_it_does_not_name(learned, fault, validation, topic):
    assert found(learned, TABLES[fault], validation) == [topic]


@pytest.mark.parametrize(
    ("fault", "validation", "topics"),
    [
        ("half", {"volume": {"warning": False}}, []),
        ("a twentieth", {"volume": {"error": False}}, ["volume None warning"]),
        ("sentinel", {"sentinel": False}, []),
        ("sentinel", {"sentinel": {"ignore": ["fare"]}}, []),
        ("renamed", {"domain": False}, []),
        ("label", {"relations": {"ignore": ["miles", "fare"]}}, []),
    ],
)
def test_a_setting_turns_off_what_it_names(learned, fault, validation, topics):
    assert found(learned, TABLES[fault], validation) == topics


def test_a_number_for_drift_leaves_the_slices_judged():
    feed = Feed(validation={"slices": ["city"], "drift": {"warning": 0.5, "error": 0.9}})
    assert not any(feed.run(day, orders(day, 1000)) for day in range(8))
    table = orders(8, 1000)
    table.loc[table.city == "Bern", "tip"] *= 3

    assert feed.found(8, table) == [("drift", "tip", "warning")]
    assert feed.found(8, orders(8, 1000, tip=lambda rows: rows.tip * 3)) == []


def test_a_features_warning_limit_leaves_the_datasets_error_limit_alone():
    loose = {"fare": {"drift": {"warning": 0.6}}}

    assert Validation(drift={"error": False}, features=loose).setting("drift", "fare").limits == {"warning": 0.6}
    assert Validation(drift={"error": 0.5}, features=loose).setting("drift", "fare").limits == {
        "warning": 0.6,
        "error": 0.5,
    }
    assert Validation(features=loose).setting("drift", "fare").limits == {"warning": 0.6, "error": 0.6}


def test_a_feature_that_drift_ignores_is_still_compared_between_splits():
    features = {"fare": Feature(type="float64")}
    fares = np.random.default_rng(0).normal(10, 1, 500)
    splits = {
        name: Profile.of(pa.table({"fare": fares + shift}), features) for name, shift in [("train", 0), ("eval", 9)]
    }
    build = BuildProfile("1", features, Counts(read=1000, published=1000), splits)

    findings = judge(build, History(), Policy(Validation(drift={"ignore": ["fare"]}))).findings

    assert [finding.topic for finding in findings] == [("skew", "fare", "warning")]


@pytest.mark.parametrize(("check", "other"), [("join", "presence"), ("vocabulary", "domain")])
def test_joins_and_vocabularies_have_settings_of_their_own(check, other):
    assert Validation(**{other: False}).setting(check, "city").learned_levels == {"warning", "error"}
    assert Validation(**{check: False}).setting(check, "city").learned_levels == set()


def test_a_number_for_domain_leaves_the_learned_rule_where_the_schema_has_no_domain(gate):
    labels = ["Oslo", "Lima", "Pune"]
    declared = {"id": "int64", "city": {"type": "class_label", "names": labels}}
    gate.spec(declared, domain={"warning": 0.1, "error": 0.5}, drift=False)
    for day in "1234":
        gate.run(day)

    result = gate.run("5", city=lambda cities: [city.replace("Pune", "Lima") for city in cities])

    assert gate.found(result) == [("domain", "city", "warning")]


def test_published_partitions_keep_the_key_of_their_checks():
    """Or else a rerun would judge them again, and make a version and an asset event of the same data."""
    validation = {"drift": False, "volume": {"warning": False}}
    spec = {"name": "a", "source": "a/", "destination": "b", "features": {"x": "int64"}}
    keys = [CheckSet(load_spec(spec | {"validation": validation | {"tfdv": tfdv}})).key for tfdv in (True, False)]

    assert keys == ["d6810a851dafb821f6de1064", "dd3918bd2b2a7af453f0dbe1"]
