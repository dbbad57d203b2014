"""`standardize`, `min_max`, `vocabulary` and the numbering of classes: what is fitted, and when it is frozen."""

import numpy as np
import pytest

import tfr_ops
from tfr_ops.engine.context import Context
from tfr_ops.errors import UsageError
from tfr_ops.operations.run.runner import Runner
from tfr_ops.spec.load import load_spec
from tfr_ops.stages import convert, ingest, publish

FEATURES = {"id": "int64", "x": "float64", "city": "string", "pet": "class_label"}
FITS = [{"derive": {"y": "id"}}, {"standardize": ["x"]}, {"min_max": "y"}, {"vocabulary": ["city"]}]
SPLITS = {"where": {"eval": "id >= 200"}}


def csv(ids, pets=("cat", "goat")):
    def city(i):
        return "Bern" if i >= 200 else "Oslo" if i % 3 else "Lima"

    return "id,x,city,pet\n" + "".join(f"{i},{1e9 + i * i},{city(i)},{pets[i % len(pets)]}\n" for i in ids)


def constants(project):
    return tfr_ops.open_dataset(project.dataset).constants


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


def test_constants_come_from_the_train_split_alone(project, passes):
    project.put("a.csv", csv(range(260)))
    project.spec(FEATURES, source=passes, transforms=FITS, splits=SPLITS)
    project.run()

    x = 1e9 + np.arange(260) ** 2
    assert constants(project) == {
        "x": {"standardize": pytest.approx({"mean": x[:200].mean(), "std": x[:200].std()}, rel=1e-11)},
        "y": {"min_max": {"min": 0, "max": 199}},
        "city": {"vocabulary": {"values": ["Oslo", "Lima"], "oov_id": 0, "num_ids": 3}},
        "pet": {"class_names": {"names": ["cat", "goat"]}},
    }
    rows = by_id(project.rows())
    assert [row["x"] for row in rows] == pytest.approx((x - x[:200].mean()) / x[:200].std(), abs=1e-9)
    assert [row["y"] for row in rows] == pytest.approx(np.arange(260) / 199)
    assert [row["city"] for row in rows] == [1 if i % 3 else 2 for i in range(200)] + [0] * 60


def test_constants_stay_frozen_for_later_partitions(project, passes):
    project.put("1/a.csv", csv(range(101)))
    project.put("2/a.csv", csv(range(100, 260), pets=["goat"] * 159 + ["yak"]))
    project.spec(FEATURES, uri="{partition}/", source=passes, transforms=FITS)
    project.run("1")
    first = constants(project)

    later = project.run("2")

    assert constants(project) == first
    assert [row["y"] for row in by_id(project.rows(partition="2"))][::158] == pytest.approx([1, 2.59])
    [reject] = project.quarantine(later)
    assert (reject.line, reject.feature, reject.reason) == (61, "pet", "unknown class")
    assert project.run("1").status == "unchanged"


def test_a_first_run_that_loses_is_transformed_again_under_the_winners_constants(project, passes):
    project.put("1/a.csv", csv(range(101)))
    project.put("2/a.csv", csv(range(100, 200), pets=["goat"]))
    project.spec(FEATURES, uri="{partition}/", source=passes, transforms=FITS)
    context = Context(load_spec(project.path))
    with Runner(context, workers=1) as runner:
        loser = ingest.ingest(context, "2")
        verdict = runner.judge(loser)
        project.run("1")
        winners = constants(project)

        with pytest.raises(publish.CommitConflict):
            publish.publish(context, loser, verdict)
        result = runner.publish(loser, verdict)

    assert (result.status, result.version, constants(project)) == ("published", 2, winners)
    rows = by_id(project.rows(partition="2"))
    assert [row["y"] for row in rows] == pytest.approx(np.arange(100, 200) / 100)
    assert {row["pet"] for row in rows} == {"goat"}


def test_parts_that_were_stored_for_a_fit_serve_other_transforms_splits_and_checks(project, monkeypatch):
    project.put("a.csv", csv(range(260)))
    project.spec(FEATURES)
    project.run()
    monkeypatch.setattr(convert, "run_unit", lambda *_: pytest.fail("converted again"))
    changes = {}
    for change in ({"transforms": FITS}, {"splits": SPLITS}, {"bad_records": {"max_fraction": 0}}):
        project.spec(FEATURES, **(changes := changes | change))
        assert project.run().status == "published"

    project.spec(FEATURES | {"id": "float32"})
    with pytest.raises(pytest.fail.Exception, match="converted again"):
        project.run()


def test_a_fit_sees_the_steps_before_it(project, passes):
    project.put("a.csv", csv(range(260)))
    transforms = [
        {"derive": {"y": "id * 2", "unused": "id + 1"}},
        {"filter": "id >= 100"},
        {"drop": "x"},
        {"rename": {"y": "z", "city": "x"}},
        {"min_max": "z"},
        {"select": ["z", "x"]},
        {"standardize": "z"},
    ]
    project.spec(FEATURES, source=passes, transforms=transforms)
    project.run()

    fitted = constants(project)["z"]
    assert fitted["min_max"] == {"min": 200, "max": 518}
    assert fitted["standardize"] == pytest.approx({"mean": 0.5, "std": np.linspace(0, 1, 160).std()})


@pytest.mark.parametrize("then", [[], [{"deduplicate": "id"}]])
def test_a_partition_that_is_all_filtered_out_is_blocked_and_freezes_no_constants(project, passes, then):
    project.put("1/a.csv", csv(range(200, 400)))
    project.put("2/a.csv", csv(range(11)))
    project.spec(FEATURES, uri="{partition}/", source=passes, transforms=[{"filter": "id < 200"}, *then, *FITS])

    empty = project.run("1")

    assert (empty.status, [finding.check for finding in empty.findings], empty.records.filtered) == (
        "blocked",
        ["empty"],
        200,
    )
    assert project.run("2").status == "published"
    assert constants(project)["y"] == {"min_max": {"min": 0, "max": 10}}
    assert project.run("1").status == "blocked"


def test_a_source_without_records_is_blocked_where_there_is_something_to_fit(project):
    project.put("a.csv", csv([]))
    project.spec(FEATURES)

    assert project.run().status == "blocked"


def test_a_partition_without_train_records_waits_for_one_that_has_some(project, passes):
    project.put("early/a.csv", csv(range(101)))
    project.put("late/a.csv", csv(range(200, 400)))
    project.spec(FEATURES, uri="{partition}/", source=passes, transforms=FITS, splits=SPLITS)

    blocked = project.run("late")

    assert blocked.status == "blocked"
    assert {(finding.check, finding.feature) for finding in blocked.findings} == {
        ("constants", name) for name in ("x", "y", "city")
    }
    assert "Publish a partition that has some first" in blocked.findings[0].message
    assert [project.run(name).status for name in ("early", "late")] == ["published"] * 2
    assert min(row["y"] for row in project.rows("eval")) == 2


def test_lists_share_constants_and_missing_values_stay_missing(project):
    features = {
        "sizes": {"type": "int64", "shape": [None], "optional": True},
        "words": {"type": "string", "shape": [None], "optional": True},
        "x": {"type": "float32", "optional": True, "default": 0},
        "same": "float32",
    }
    project.put(
        "a.csv", 'sizes,words,x,same\n"[0, 4]","[""b"", ""a"", ""b""]",2,0.1\n,,,0.1\n[],[],4,0.1\n[1],[],inf,0.1\n'
    )
    transforms = [{"min_max": "sizes"}, {"vocabulary": "words"}, {"standardize": ["x", "same"]}]
    project.spec(features, transforms=transforms, shards={"shuffle": False})
    project.run()

    assert [tuple(row.values()) for row in project.rows()] == [
        ([0, 1], [1, 2, 1], -1, 0),
        (None, None, None, 0),
        ([], [], 1, 0),
        ([0.25], [], float("inf"), 0),
    ]
    assert project.catalog.version().contract.features["x"].default == -3  # It still stands for an x of 0.


@pytest.mark.parametrize(
    ("options", "ids", "num_ids", "default"),
    [
        ({}, [4, 2, 2, 1, 1, 1, 3, 3, None], 5, None),
        ({"size": 2}, [0, 2, 2, 1, 1, 1, 0, 0, None], 3, None),
        ({"min_count": 2, "oov_id": -1}, [-1, 1, 1, 0, 0, 0, 2, 2, None], 3, -1),
        ({"min_count": 9, "oov_id": 1}, [1] * 8 + [None], 2, 1),
    ],
)
def test_a_vocabulary_numbers_by_frequency_and_then_by_value(project, options, ids, num_ids, default):
    project.put("a.csv", "id,code\n" + "".join(f"0,{code}\n" for code in [5, 7, 7, 9, 9, 9, 10, 10, ""]))
    features = {"id": "int64", "code": {"type": "int64", "optional": True}}
    project.spec(features, transforms=[{"vocabulary": {"features": "code", **options}}], shards={"shuffle": False})
    project.run()

    assert [row["code"] for row in project.rows()] == ids
    assert constants(project)["code"]["vocabulary"]["num_ids"] == num_ids
    assert project.catalog.version().contract.features["code"].default == default


def test_classes_are_numbered_after_the_transforms_from_all_splits_and_the_default(project, passes):
    project.put("a.csv", csv(range(200), pets=["10", "9", "yak"]) + csv([200], pets=["100"]).partition("\n")[2])
    pet = {"type": "class_label", "optional": True, "default": "0"}
    project.spec(FEATURES | {"pet": pet}, source=passes, transforms=[{"filter": "pet <> 'yak'"}], splits=SPLITS)
    project.run()

    assert tfr_ops.open_dataset(project.dataset).class_names("pet") == ["0", "9", "10", "100"]


def test_a_class_label_that_is_added_later_needs_its_names(project):
    project.put("1/a.csv", "id\n1\n")
    project.put("2/a.csv", "id,pet\n2,cat\n")
    project.spec({"id": "int64"}, uri="{partition}/")
    project.run("1")

    project.spec({"id": "int64", "pet": {"type": "class_label", "optional": True}}, uri="{partition}/")
    with pytest.raises(UsageError, match='"pet" was added without `names`'):
        project.run("2")
    project.spec(
        {"id": "int64", "pet": {"type": "class_label", "optional": True, "names": ["cat"]}}, uri="{partition}/"
    )
    assert project.run("2").status == "published"


@pytest.mark.parametrize("step", ["cast", "derive", "join"])
def test_a_record_that_an_earlier_step_quarantines_has_no_part_in_the_constants(project, step):
    project.put("main/a.csv", "a,x\n1,1\n2,2\nbad,600\n"), project.put("side.csv", "a,b\n1,1\n2,2\n")
    options = {
        "cast": {"a": "int64"},
        "derive": {"b": "CAST(a AS INT)"},
        "join": {"source": f"{project.raw}/side.csv", "by": "a", "features": {"b": "int64"}},
    }
    transforms = [{step: options[step]}, {"min_max": "x"}]
    project.spec({"a": "string", "x": "float32"}, uri="main/", transforms=transforms, bad_records={"max_fraction": 1})

    assert (project.run().records.quarantined, constants(project)["x"]["min_max"]["max"]) == (1, 2)
