"""`deduplicate`, `sample` and the splits."""

from collections import Counter

import numpy as np
import pytest

from tests.support.project import shard_bytes
from tfr_ops.errors import UsageError
from tfr_ops.transforms.deduplicate import Deduplicate

FEATURES = {"id": "int64", "key": "int64", "label": "string"}
HALVES = {"train": 0.5, "eval": 0.5}


def columns(ids):
    return {"id": list(ids), "key": [i % 50 for i in ids], "label": ["rare" if i % 30 == 0 else "usual" for i in ids]}


def csv(ids):
    return "id,key,label\n" + "".join(
        f"{i},{key},{label}\n" for i, key, label in zip(*columns(ids).values(), strict=True)
    )


def test_the_first_record_of_each_key_in_the_source_is_kept(project, passes):
    project.put("a.csv", csv(range(20)))
    project.put("b.csv", csv(range(20, 300)))
    project.spec(FEATURES, source=passes, transforms=[{"deduplicate": ["key"]}], shards={"shuffle": False})

    result = project.run()

    assert [row["id"] for row in project.rows()] == list(range(50))
    assert (result.records.read, result.records.filtered) == (300, 250)


@pytest.mark.parametrize("before", [[], [{"derive": {"twice": "2 * price"}}]], ids=["as stored", "rewritten"])
@pytest.mark.parametrize(("keep", "price", "warned"), [(None, 1, [40]), ("first", 1, []), ("last", 2, [])])
def test_a_corrected_file_beside_the_original_is_never_dropped_silently(project, passes, before, keep, price, warned):
    project.put("day.csv", "id,price\n" + "".join(f"{n},1\n" for n in range(300)))
    project.put("day_corrected.csv", "id,price\n" + "".join(f"{n},{1 + (n < 40)}\n" for n in range(300)))
    transforms = [*before, {"deduplicate": {"by": "id", "keep": keep}}]
    project.spec({"id": "int64", "price": "int64"}, source=passes, transforms=transforms)

    result = project.run()

    assert {row["id"]: row["price"] for row in project.rows()} == {n: price if n < 40 else 1 for n in range(300)}
    assert [finding.count for finding in result.findings] == warned


@pytest.mark.parametrize("options", [None, True, [], {}])
@pytest.mark.parametrize("collide", [False, True])
def test_without_a_key_whole_records_are_compared_by_their_values(steps, monkeypatch, options, collide):
    if collide:
        monkeypatch.setattr(Deduplicate, "group_keys", lambda self, table: np.zeros(len(table), np.uint64))
    features = {"words": {"type": "string", "shape": [None], "optional": True}, "n": "int64"}
    words = [["a", "b"], ["ab"], [], None, ["a", "b"], None, [], ["ab"]]

    kept = steps(features, {"deduplicate": options})(words=words, n=[0] * 7 + [1])

    assert kept == {"words": [["a", "b"], ["ab"], [], None, ["ab"]], "n": [0, 0, 0, 0, 1]}


def test_a_key_that_all_records_share_is_prefiltered_before_grouping(project, passes, monkeypatch):
    sizes, apply = [], Deduplicate.apply
    monkeypatch.setattr(
        Deduplicate, "apply", lambda self, table, bad: sizes.append(len(table)) or apply(self, table, bad)
    )
    project.put("a.csv", csv(range(0, 15_000, 50)))
    project.spec(FEATURES, source=passes, transforms=[{"deduplicate": "key"}])

    assert project.run().records.published == 1
    assert sizes[-1] < 10


def test_a_sample_is_the_same_on_every_run_and_independent_of_the_split(steps):
    def sampled(options):
        sample = steps(FEATURES, {"sample": options}, splits={"fractions": HALVES})
        return sample(**columns(range(4000)))["id"], Counter(sample.splits)

    ids, splits = sampled(0.25)

    assert 900 < len(ids) < 1100
    assert 430 < splits["eval"] < 570
    assert sampled(0.25)[0] == ids != sampled({"fraction": 0.25, "seed": 1})[0]
    assert set(sampled(0.1)[0]) < set(ids)


def test_a_sample_by_key_takes_whole_keys(steps):
    kept = Counter(steps(FEATURES, {"sample": {"fraction": 0.5, "by": "key"}})(**columns(range(500)))["key"])

    assert 15 < len(kept) < 35
    assert set(kept.values()) == {10}


def test_a_key_lands_in_one_split_on_any_day(project, passes):
    project.put("1/a.csv", csv(range(150)))
    project.put("2/b.csv", csv(range(1000, 875, -1)))
    project.spec(FEATURES, uri="{partition}/", source=passes, splits={"by": "key", "fractions": HALVES})
    project.run("1"), project.run("2")

    train, held_out = ({row["key"] for row in project.rows(split)} for split in HALVES)

    assert sorted([*train, *held_out]) == list(range(50))
    assert 15 < len(train) < 35


def test_a_key_may_be_dropped_from_the_shards(steps):
    kept, dropped = (
        steps(FEATURES, *transforms, splits={"by": "key", "fractions": HALVES})
        for transforms in ([], [{"drop": "key"}])
    )
    kept(**columns(range(100))), dropped(**columns(range(100)))

    assert kept.splits == dropped.splits


@pytest.mark.parametrize(
    ("splits", "expected"),
    [
        (
            {"where": {"test": "id >= 8", "eval": "id >= 6"}},
            {"train": [0, 1, 2, 3, 4, 5], "eval": [6, 7], "test": [8, 9]},
        ),
        ({"where": {"eval": "id >= 6", "test": "id >= 8"}}, {"train": [0, 1, 2, 3, 4, 5], "eval": [6, 7, 8, 9]}),
        ({"where": {"train": "id < 2", "eval": "id > 7"}}, {"train": [0, 1], "eval": [8, 9]}),
        ({"where": {"test": "id > 1"}, "fractions": {"eval": 1}}, {"eval": [0, 1], "test": list(range(2, 10))}),
    ],
)
def test_a_record_goes_to_the_first_split_whose_condition_holds(steps, splits, expected):
    split, found = steps(FEATURES, splits=splits), {}
    for number, name in zip(split(**columns(range(10)))["id"], split.splits, strict=True):
        found.setdefault(name, []).append(number)

    assert found == expected
    assert split.filtered == 10 - sum(map(len, expected.values()))


def test_a_split_by_time_is_published_and_its_order_is_in_the_key(project, passes):
    project.put("a.csv", "id,day\n" + "".join(f"{i},2024-01-{i % 30 + 1:02d}\n" for i in range(300)))
    where = {"test": "day >= '2024-01-28'", "eval": "day >= '2024-01-22'"}
    project.spec({"id": "int64", "day": "timestamp"}, source=passes, splits={"where": where})
    project.run()
    assert project.catalog.version().splits == {"train": 210, "eval": 60, "test": 30}

    project.spec({"id": "int64", "day": "timestamp"}, source=passes, splits={"where": dict(reversed(where.items()))})
    project.run()
    assert project.catalog.version().splits == {"train": 210, "eval": 90}


def test_each_stratum_is_divided_in_the_given_fractions(project, passes):
    project.put("a.csv", csv(range(300)))
    project.spec(FEATURES, source=passes, splits={"stratify": "label", "fractions": {"train": 0.8, "eval": 0.2}})
    project.run()

    held_out = Counter(row["label"] for row in project.rows("eval"))

    assert held_out["rare"] == 2
    assert abs(held_out["usual"] - 58) <= (3 if passes else 0)  # One record for each unit that the stratum spans.
    assert sorted(row["id"] for row in project.rows()) == list(range(300))


def test_strata_of_one_record_are_still_divided(steps):
    split = steps(FEATURES, splits={"stratify": "id", "fractions": {"train": 0.9, "eval": 0.1}})
    split(**columns(range(2000)))

    assert 160 < split.splits.count("eval") < 240


def test_several_groupings_and_fits_in_one_spec_give_the_same_bytes_on_any_path(project, monkeypatch):
    project.put("a.csv", csv([*range(200), *range(100)]))
    transforms = [{"deduplicate": None}, {"min_max": "id"}, {"deduplicate": ["key", "label"]}, {"vocabulary": "label"}]
    project.spec(FEATURES, transforms=transforms, splits={"by": "key", "fractions": HALVES})
    at_once = project.run()
    monkeypatch.setattr("tfr_ops.engine.exchange.UNIT_SIZE", 3000)
    project.spec(
        FEATURES,
        name="again",
        source={"unit_size": 500},
        transforms=transforms,
        splits={"by": "key", "fractions": HALVES},
    )

    assert at_once.records.published == 55
    assert shard_bytes(project.run()) == shard_bytes(at_once)


@pytest.mark.parametrize(
    ("transforms", "splits", "message_part"),
    [
        ([], {"by": "key"}, '"fractions" is required'),
        ([], {"fractions": {"train": 0.8, "eval": 0.1}}, "add up to 0.9"),
        ([], {"by": "key", "stratify": "label", "fractions": HALVES}, "Only one can hold"),
        ([], {"stratify": "lable", "fractions": HALVES}, 'Did you mean "label"?'),
        ([], {"where": {"eval": "id + 1"}}, "splits.where.eval: `id + 1`: it must be true or false"),
        ([{"min_max": "id"}], {"fractions": {"fit": 1}}, 'come from the split "train"'),
        ([{"min_max": "id"}, {"derive": {"z": "id"}}], {"where": {"eval": "z > 1"}}, "before transforms.0.min_max"),
    ],
)
def test_invalid_splits_are_a_spec_error(steps, transforms, splits, message_part):
    with pytest.raises(UsageError) as raised:
        steps(FEATURES, *transforms, splits=splits)

    assert message_part in str(raised.value)
