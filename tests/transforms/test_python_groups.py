"""`python` with `group_by`, `expands` and `depends_on`, and `run --force`."""

from collections import Counter

import pytest

import tfr_ops
from tests.support.stepping import shrink_units

CODE = """
from pathlib import Path
import pyarrow as pa

def count(table):
    visits = range(1, len(table) + 1)
    return table.append_column("count", pa.array([len(table)] * len(table))).append_column("visit", pa.array(visits))

def repeat(table):
    return table.take([row for row, times in enumerate(table["time"].to_pylist()) for _ in range(times % 3)])

def add(table):
    return table.append_column("extra", pa.array([int(Path(__file__).with_name("extra.txt").read_text())] * len(table)))
"""


def start(project, rows, **options):
    (project.folder / "steps.py").write_text(CODE)
    project.put(
        "a.csv", "user,time\n" + "".join(f"u{time % 7 * (time % 2)},{time}\n" for time in reversed(range(rows)))
    )
    project.spec({"user": "string", "time": "int64"}, source={"unit_size": 2000}, transforms=[{"python": options}])
    return project.run()


def test_each_group_comes_whole_and_in_order_although_the_partition_takes_many_units(project, monkeypatch):
    shrink_units(monkeypatch, 8_000)

    start(
        project,
        2000,
        function="steps:count",
        features={"count": "int64", "visit": "int64"},
        group_by="user",
        order_by="time",
    )

    rows, seen = sorted(project.rows(), key=lambda row: row["time"]), Counter()
    totals = Counter(row["user"] for row in rows)
    for row in rows:
        seen[row["user"]] += 1
        assert (row["count"], row["visit"]) == (totals[row["user"]], seen[row["user"]])
    with pytest.raises(tfr_ops.UsageError, match=r"transforms\.0\.python .* works on groups"):
        tfr_ops.open_dataset(project.dataset).preprocess(rows[0], code=project.folder)


def test_only_a_function_that_expands_may_add_records_and_they_are_counted(project):
    result = start(project, 9, function="steps:repeat", expands=True)

    assert result.records.model_dump() == {"read": 9, "added": 3, "quarantined": 0, "filtered": 3, "published": 9}
    assert sorted(row["time"] for row in project.rows()) == [1, 2, 2, 4, 5, 5, 7, 8, 8]
    with pytest.raises(tfr_ops.UsageError, match="declare `expands: true`"):
        start(project, 9, function="steps:repeat")


@pytest.mark.parametrize("depends_on", [[], ["extra.txt"]])
def test_a_file_that_the_function_reads_counts_if_it_is_declared_or_the_run_is_forced(project, depends_on):
    (project.folder / "extra.txt").write_text("1")
    start(project, 3, function="steps:add", features={"extra": "int64"}, depends_on=depends_on)
    (project.folder / "extra.txt").write_text("2")

    statuses = [tfr_ops.run(project.path, workers=1, force=force).status for force in (False, True, True, False)]

    assert statuses == ["published" if at == (not depends_on) else "unchanged" for at in range(4)]
    assert {row["extra"] for row in project.rows()} == {2}


SUMS = """
import pyarrow as pa
import pyarrow.compute as pc

def total(table):
    return table.append_column("total", pa.array([pc.sum(table["x"]).as_py()] * len(table)))

def merge(table):
    return total(table)[:1]

def copy(table):
    return table.take([row for row in range(len(table)) for _ in range(10)])
"""
TOTAL = {"function": "sums:total", "group_by": "user", "features": {"total": "int64"}}


def summed(project, step, *then, **sections):
    (project.folder / "sums.py").write_text(SUMS)
    project.spec({"user": "string", "x": "int64"}, transforms=[{"python": step}, *then], **sections)
    return project.run()


def test_a_group_does_not_span_the_sources_splits(project):
    project.put("train.csv", "user,x\na,1\na,2\n"), project.put("test.csv", "user,x\na,100\n")

    summed(project, TOTAL)

    assert [[row["total"] for row in project.rows(split)] for split in ("train", "test")] == [[3, 3], [100]]


@pytest.mark.parametrize(
    "splits",
    [
        {"fractions": {"train": 0.5, "eval": 0.5}},
        {"fractions": {"train": 0.5, "eval": 0.5}, "stratify": "user"},
        {"where": {"eval": "x >= 150"}},
    ],
)
def test_a_group_does_not_span_the_specs_splits(project, passes, splits):
    project.put("a.csv", "user,x\n" + "".join(f"u{x % 4},{x}\n" for x in range(200)))

    summed(project, TOTAL, source=passes, splits=splits)

    for rows in (project.rows("train"), project.rows("eval")):
        assert len(rows) >= 50
        assert all(row["total"] == sum(it["x"] for it in rows if it["user"] == row["user"]) for row in rows)


def test_a_split_by_what_a_group_gives_is_refused_and_groups_that_are_merged_in_parts_are_named(project):
    project.put("a.csv", "user,x\n" + "".join(f"u{x % 4},{x}\n" for x in range(200)))
    with pytest.raises(tfr_ops.UsageError, match="so that no group spans splits"):
        summed(project, TOTAL, splits={"where": {"eval": "total > 5"}})

    result = summed(project, TOTAL | {"function": "sums:merge"}, splits={"fractions": {"train": 0.5, "eval": 0.5}})

    assert any("give splits `by: [user]`" in note for note in result.notes)


def test_the_copies_of_a_record_share_its_split_and_are_sampled_one_by_one(project):
    project.put("a.csv", "user,x\n" + "".join(f"u,{x}\n" for x in range(200)))
    splits = {"fractions": {"train": 0.5, "eval": 0.5}}

    summed(project, {"function": "sums:copy", "expands": True}, {"sample": 0.5}, splits=splits)

    train, held_out = (Counter(row["x"] for row in project.rows(split)) for split in ("train", "eval"))
    assert (train.keys() & held_out.keys(), len(train + held_out) > 190) == (set(), True)
    assert 900 < (train + held_out).total() < 1100


def test_a_split_by_the_groups_key_sees_it_as_the_later_steps_leave_it(project):
    project.put("a.csv", "user,x\n" + "".join(f"{'uU'[x % 2]}{x // 2},{x}\n" for x in range(200)))
    later = [{"derive": {"double": "x * 2", "user": "lower(user)"}}, {"rename": {"user": "who"}}]
    fractions = {"train": 0.5, "eval": 0.5}

    summed(project, TOTAL, *later, splits={"fractions": fractions, "by": "who"})

    train, held_out = ({row["who"] for row in project.rows(split)} for split in fractions)
    assert (len(train | held_out), train & held_out) == (100, set())
    with pytest.raises(tfr_ops.UsageError, match='"double" gets its value only then or later'):
        summed(project, TOTAL, *later, splits={"fractions": fractions, "by": "double"})
