"""Where the published shards could give other records, a rebuild with appended steps needs the source."""

import json

import pytest

from tests.support.appending import BY_CONDITION, FROM_SHARDS, STEPS, Days
from tests.support.events import as_csv, day, events
from tests.support.project import LIGHT
from tfr_ops import StoreError, load_spec
from tfr_ops.engine.context import Context
from tfr_ops.operations.run.performing import perform
from tfr_ops.operations.run.runner import Runner
from tfr_ops.operations.run.tasks import IngestTask, PlanTask


def test_a_source_that_changes_during_the_rebuild_is_not_taken_for_the_published_one(project):
    days = Days(project)
    days.run([])
    with Runner(Context(load_spec(days.spec(["derive"]))), workers=1) as runner:
        state = perform(runner, IngestTask(rebuild=True)).state
        project.put(f"{day(0)}/b.csv", as_csv(events(9, 20)))
        with pytest.raises(StoreError, match="changed during the rebuild"):
            perform(runner, PlanTask(state=state, stage="transform"))

    days.run(["derive"], "--rebuild")
    days.assert_as_from_source(["derive"])


def test_a_day_that_was_blocked_and_dropped_leaves_no_trace_in_later_histories(project):
    days = Days(project, bad_records={"max_fraction": 0.1})
    days.run(["history"])
    names = ["history", {"derive": {"fails_on_the_first_day": "CAST(if(id < 100, 'x', '1') AS BIGINT)"}}]

    assert FROM_SHARDS in days.run(names, "--rebuild", exit_code=3)
    assert project.cli("drop", project.dataset, "--partition", day(0), "--reason", "bad").exit_code == 0

    with days.gone(0):
        assert "The source is read" in days.run(names, "--rebuild")
        days.assert_as_from_source(names)


def test_an_appended_join_reads_each_days_side_unless_its_window_could_be_closed(project):
    days = Days(project)
    days.run([])
    names = [{"join": STEPS["join"]["join"] | {"source": "sides/{partition}.csv"}}]
    (project.folder / "sides").mkdir()
    (project.folder / f"sides/{day(0)}.csv").write_text("id,shop\n1,here\n")
    with days.gone():
        assert f"no longer holds {day(1)}. " in days.run(names, "--rebuild", exit_code=3)
    (project.folder / f"sides/{day(1)}.csv").write_text("id,shop\n1000001,there\n")

    days.append(names)

    days.assert_as_from_source(names)


def test_the_rules_on_the_source_judge_what_was_observed_of_it(project):
    rule = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "price", "max_value": 50}}
    (project.folder / "raw.json").write_text(
        json.dumps({"name": "raw", "expectations": [rule | {"severity": "warning"}]})
    )
    days = Days(project, count=1, validation=LIGHT | {"source": {"expectations": "raw.json"}})
    days.run([])
    cheap = {"filter": "price < 50"}

    with days.gone():
        assert "In the source" in days.run([cheap], "--rebuild")
        assert "`validation.source` has to see" in days.run([cheap, "drop"], "--rebuild", exit_code=3)


def test_a_changed_or_new_day_is_read_from_the_source_beside_those_that_are_gone(project):
    days = Days(project)
    days.run([])
    for number in (1, 2):
        project.put(f"{day(number)}/b.csv", as_csv(events(number + 5, 20)))

    with days.gone(0):
        output = days.run(["vocabulary"], "--rebuild", "--partition", day(2))

    assert f"{FROM_SHARDS} The source is read for {day(1)} to {day(2)}, since its files" in output
    days.assert_as_from_source(["vocabulary"])
    project.put(f"{day(0)}/b.csv", as_csv(events(9, 20)))
    assert days.run(["vocabulary"]).endswith("1 published, 2 unchanged\n")


def test_the_days_whose_source_is_needed_and_gone_are_named_before_any_work(project):
    days = Days(project, count=4)
    days.run(["filter"])
    stored = list(project.catalog.store.list(""))

    with days.gone(0, 1, 3):
        for names, options, reason in [
            (["derive", "filter"], [], "the earlier steps, their code or the splits have changed"),
            (["filter"], [], "no step was appended"),
            (["filter", "keyless sample"], [], "transforms.1.sample has no `by`"),
            (["filter", "derive"], ["--force"], "--force asks for that"),
            (["filter", "derive"], ["--refit"], "--refit asks for that"),
        ]:
            output = days.run(names, "--rebuild", *options, exit_code=3)
            assert f"no longer holds {day(0)} to {day(1)}, {day(3)}. The source is needed, since {reason}" in output
        days.sections["source"] = {"missing": ["hot"]}
        assert "the way that they are read" in days.run(["filter", "derive"], "--rebuild", exit_code=3)

    assert list(project.catalog.store.list("")) == stored


@pytest.mark.parametrize(
    ("earlier", "appended", "sections", "reason"),
    [
        ("repeat", "derive", {}, "transforms.0.python adds or merges records"),
        ("derive", "python", BY_CONDITION, "records are now split after transforms.1.python"),
        ({"fill_missing": {"user": "nobody"}}, "hash", {}, '`erase` will need fingerprints of "user"'),
        ({"vocabulary": {"features": ["user"], "grow": True, "min_count": 2}}, "derive", {}, "too rare at first"),
    ],
)
def test_the_source_is_needed_where_the_shards_could_give_other_records(project, earlier, appended, sections, reason):
    days = Days(project, **sections)
    for number in range(2):
        days.run([earlier], "--partition", day(number))

    with days.gone(0):
        assert reason in days.run([earlier, appended], "--rebuild", exit_code=3)


def test_no_build_keeps_a_history_of_a_day_that_was_dropped(project):
    days = Days(project)
    days.run(["history"])
    assert project.cli("drop", project.dataset, "--partition", day(0), "--reason", "bad").exit_code == 0

    with days.gone():
        assert "what it looks back on has changed" in days.run(["history", "derive"], "--rebuild", exit_code=3)
