"""A record keeps its split, and its place in a sample, whatever happens to the others and to the spec."""

import random
from collections import Counter

import pytest

from tests.support.project import Project
from tests.support.stepping import shrink_units

FEATURES = {"id": "int64", "price": "float32", "city": "string"}
SPLITS = {"splits": {"fractions": {"train": 0.7, "eval": 0.3}}}
SAMPLE = {"transforms": [{"sample": 0.3}]}
RECORDS = [{"id": n, "price": n % 17, "city": f"c{n % 5}", "extra": n % 3} for n in range(1000)]


def export(project, records, name="a.csv"):
    lines = [",".join(records[0]), *(",".join(map(str, record.values())) for record in records)]
    project.put(name, "\n".join(lines) + "\n")


def chosen(project, sections, key="id"):
    """The records that are held out, or else those that are in the sample."""
    return {int(row[key]) for row in project.rows("eval" if "splits" in sections else None)}


def run(project, features=FEATURES, source=None, **sections):
    project.spec(features, source={"ignore": "*"} | (source or {}), **sections)
    assert project.run().status in ("published", "unchanged")


@pytest.mark.parametrize("sections", [SPLITS, SAMPLE, SPLITS | {"transforms": [{"deduplicate": "id"}]}])
def test_reordering_rows_editing_another_and_moving_to_other_files_change_nothing(project, passes, sections):
    export(project, RECORDS)
    run(project, source=passes, **sections)
    before = chosen(project, sections)
    records = random.Random(0).sample([RECORDS[0] | {"price": 99}, *RECORDS[1:]], len(RECORDS))
    export(project, records[:400]), export(project, records[400:], "b.csv")

    run(project, source=passes, **sections)

    assert 250 < len(before) < 350
    assert chosen(project, sections) - {0} == before - {0}


@pytest.mark.parametrize("sections", [SPLITS, SAMPLE, {"splits": SPLITS["splits"] | {"by_content": True}}])
def test_added_and_derived_features_change_nothing(project, sections):
    export(project, RECORDS)
    run(project, **sections)
    before = chosen(project, sections)
    export(project, RECORDS[::-1])
    derived = {"transforms": [{"derive": {"double": "price * 2"}}, *sections.get("transforms", ())]}

    for features, more in [({"extra": {"type": "int64", "optional": True}}, {}), ({"extra": "string"}, derived)]:
        run(project, features | FEATURES, **sections | more)
        assert chosen(project, sections) == before


@pytest.mark.parametrize(
    "features",
    [
        FEATURES | {"id": "string"},
        FEATURES | {"price": "float64"},
        FEATURES | {"city": {"type": "class_label", "names": [f"c{n}" for n in range(5)]}},
        {"id": "int64", "price": "float32", "town": {"type": "string", "column": "city"}},
    ],
)
def test_a_retyped_or_renamed_feature_changes_nothing(project, features):
    export(project, RECORDS)
    run(project, **SPLITS)
    before = chosen(project, SPLITS)
    export(project, RECORDS[::-1])

    run(project, features, **SPLITS)

    assert chosen(project, SPLITS) == before


def test_a_record_that_comes_again_on_another_day_has_the_same_split(project):
    export(project, RECORDS, "1/a.csv"), export(project, RECORDS[::-1], "2/b.csv")
    project.spec(FEATURES, uri="{partition}/", source={"ignore": "*"}, **SPLITS)

    held_out = [project.run(day) and {row["id"] for row in project.rows("eval", day)} for day in "12"]

    assert held_out[0] == held_out[1]


def test_a_few_copies_share_a_split_and_a_common_value_is_divided(project, monkeypatch):
    shrink_units(monkeypatch, 60_000)
    common = [{"id": -1 - n % 2, "price": 0, "city": "x", "extra": 0} for n in range(4000)]
    export(project, random.Random(0).sample(RECORDS * 3 + common, 7000))

    run(project, **SPLITS)

    held_out = Counter(row["id"] for row in project.rows("eval"))
    assert [held_out.pop(value) for value in (-1, -2)] == pytest.approx([600, 600], abs=120)
    assert set(held_out.values()) == {3}


def test_stratified_records_keep_their_splits_through_reordering(project):
    sections = {"splits": SPLITS["splits"] | {"stratify": "city"}}
    held_out = []
    for records in (RECORDS, RECORDS[::-1]):
        export(project, records)
        run(project, **sections)
        held_out.append(chosen(project, sections))

    assert (held_out[0], len(held_out[0])) == (held_out[1], 300)


def test_a_sample_of_a_sample_is_smaller_in_one_spec_and_in_a_derived_dataset(project, tmp_path):
    export(project, RECORDS)
    run(project, transforms=[{"sample": 0.5}, {"sample": 0.5}])
    derived = Project(tmp_path, str(tmp_path / "derived"))

    run(derived, source={"uri": project.dataset, "format": "dataset"}, transforms=[{"sample": 0.5}])

    assert [len(project.rows()), len(derived.rows())] == pytest.approx([250, 125], abs=40)


def test_every_combination_of_a_few_categories_reaches_both_splits(project):
    project.spec({"a": "int64", "b": "int64"}, uri="{partition}/", **SPLITS)
    for day in range(10):
        export(project, [{"a": n % 4, "b": n // 4 % 6} for n in range(120)], f"{day}/a.csv")
        project.run(str(day))

    assert [len({tuple(row.values()) for row in project.rows(split)}) for split in ("train", "eval")] == [24, 24]
