"""Splits that miss their fractions, and held-out records that move."""

import json

import pytest

from tests.support.tables import ids

FRACTIONS = {"fractions": {"train": 0.8, "eval": 0.2}}
FEATURES = {"id": "int64", "user": {"type": "int64", "optional": True}, "note": "string"}


def rows(count=2000, first_note="a", user=lambda n: n // 2):
    return "id,user,note\n" + "".join(f"{n},{user(n)},{'a' if n else first_note}\n" for n in range(count))


def warnings(result):
    return [finding.message for finding in result.findings if finding.check == "splits"]


@pytest.mark.parametrize(("missing_keys", "share"), [("spread", 0.2), ("train", 0.12)])
def test_missing_keys_that_tip_the_splits_are_a_warning_and_have_an_option(project, missing_keys, share):
    project.put("a.csv", rows(user=lambda n: "" if n % 5 < 2 else n))
    project.spec(FEATURES, splits=FRACTIONS | {"by": "user"})
    [message] = warnings(project.run())
    assert "user is missing from 40% of the records" in message

    project.spec(FEATURES, name="other", splits=FRACTIONS | {"by": "user", "missing_keys": missing_keys})
    project.dataset = project.dataset.replace("datasets/data", "datasets/other")

    assert warnings(project.run()) == []
    assert len(ids(project, split="eval")) / 2000 == pytest.approx(share, abs=0.03)


def test_a_key_with_few_values_is_a_warning_unless_that_is_meant(project):
    project.put("a.csv", rows(user=lambda n: 7))
    project.spec(FEATURES, splits=FRACTIONS | {"by": "user"})
    assert "not 20%" in warnings(project.run())[0]

    project.spec(
        FEATURES, splits=FRACTIONS | {"by": "user"}, validation={"tensorflow": False, "tfdv": False, "splits": False}
    )
    assert warnings(project.run()) == []


def test_small_partitions_raise_no_false_alarm(project):
    for day in range(25):
        project.put(f"{day}/a.csv", rows(count=1 + 2 * day))
    project.spec(FEATURES, uri="{partition}/", splits=FRACTIONS)

    assert [message for day in range(25) for message in warnings(project.run(str(day)))] == []


def test_other_fractions_move_records_and_the_gate_and_diff_say_how_many(project):
    project.put("a.csv", rows())
    project.spec(FEATURES, splits={"fractions": {"train": 0.5, "eval": 0.5}})
    project.run()
    before = set(ids(project, split="eval"))
    project.spec(FEATURES, splits=FRACTIONS)

    [message] = warnings(project.run())

    moved = len(before - set(ids(project, split="eval")))
    assert f"{moved} of {len(before):,} sampled eval records" in message
    assert "membership changed" in project.cli("diff", project.dataset).stdout


def test_a_rebuild_with_a_retyped_key_and_refitted_constants_says_that_membership_changed(project):
    project.put("a/a.csv", rows())
    sections = {"uri": "{partition}/", "splits": FRACTIONS | {"by": "user"}, "transforms": [{"standardize": "id"}]}
    project.spec(FEATURES, **sections)
    project.run("a")
    project.spec(FEATURES | {"user": {"type": "string", "optional": True}}, **sections)

    assert "Split membership changed" in project.cli("run", project.path, "--rebuild").stdout
    assert list(json.loads(project.cli("diff", project.dataset, "--json").stdout)["membership"]) == ["a"]


@pytest.mark.parametrize("how", [{}, {"stratify": "note"}])
def test_appended_rows_and_equal_records_in_both_splits_are_no_change(project, how):
    project.spec({"user": "int64", "note": "string"}, source={"ignore": "id"}, splits=FRACTIONS | how)
    for count in (1000, 1100):
        project.put("a.csv", rows(count, user=lambda n: n % 700))
        assert warnings(project.run()) == []


def test_a_record_keeps_its_split_by_content_when_the_spec_gains_a_feature_that_it_lacks(project):
    project.put("a.csv", rows(200))
    held_out = []
    for more in ({}, {"later": {"type": "int64", "optional": True}}):
        project.spec(FEATURES | more, splits=FRACTIONS | {"by_content": True})
        project.run()
        held_out.append(ids(project, split="eval"))

    assert held_out[0] == held_out[1] != []
