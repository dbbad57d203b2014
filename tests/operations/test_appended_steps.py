"""Steps that are appended to `transforms` are applied to the published shards, and give what the source would."""

import json
import random
from contextlib import suppress

import pytest

from tests.support.appending import AT_RANDOM, BY_CONDITION, BY_ID, FROM_SHARDS, SECRET, STEPS, Days, manifests
from tests.support.events import as_csv, day, events
from tests.support.images import encoded, textured
from tests.support.stepping import FailAt, shrink_units, watched_store
from tests.support.tokens import TOKENIZE, json_lines, random_texts, write_tokenizer
from tfr_ops import StoreError, load_spec
from tfr_ops.engine.context import Context
from tfr_ops.operations.run.performing import perform, run_tasks
from tfr_ops.operations.run.runner import Runner
from tfr_ops.operations.run.tasks import IngestTask, PlanTask, PublishTask, RunState, Started, ValidateTask, WorkTask
from tfr_ops.stages.ingest import units
from tfr_ops.validators.pictures import ShardLooks


@pytest.mark.parametrize(
    ("rebuilds", "sections"),
    [
        ([[], ["derive", "filter", "sample"], ["vocabulary"], ["standardize", "drop"]], AT_RANDOM),
        ([["class"], ["python", "deduplicate"], ["join", "hash"]], BY_ID),
        ([["filter", "grow"], ["history", "rank"], ["across"]], BY_CONDITION),
        ([["deduplicate", "history"], ["standardize"]], {}),
        (
            [["join", "keyless sample", "vocabulary"], ["repeat", "drop"]],
            {"shards": {"compression": "gzip", "seed": 3}},
        ),
    ],
)
def test_the_builds_are_those_that_the_source_gives(project, rebuilds, sections):
    days = Days(project, **sections)
    names = rebuilds[0]
    days.run(names)
    for appended in rebuilds[1:]:
        names = [*names, *appended]
        days.append(names)

    assert days.run(names).endswith("2 unchanged\n")
    days.assert_as_from_source(names)
    assert project.cli("verify", project.dataset).exit_code == 0


@pytest.mark.parametrize("seed", range(3))
def test_any_steps_give_the_records_of_the_source_or_are_refused(project, seed):
    chance = random.Random(seed)
    choices = ["derive", "filter", "python", "rank", "sample", "deduplicate", "across", "history", "join", "class"]
    names = [*chance.sample(choices, 4), chance.choice(["vocabulary", "hash", "drop"])]
    days = Days(project, seed=seed, **chance.choice([{}, AT_RANDOM, BY_ID, BY_CONDITION]))
    days.run(names[: chance.randrange(5)])

    with days.gone():
        result = project.cli("run", days.spec(names), "--rebuild", "--workers", 1)

    if FROM_SHARDS not in result.output:
        assert "The source is needed" in result.output
        days.run(names, "--rebuild")
    days.assert_as_from_source(names)


def test_a_large_partition_is_cut_into_the_same_shards_by_tasks_in_any_order(project, monkeypatch):
    shrink_units(monkeypatch, 3000)
    monkeypatch.setattr(units, "_SMALL_SIZE", 0)
    days = Days(project, shards={"target_size": 700}, airflow={"units_per_task": 1}, source={"unit_size": 1000})
    names = [{"filter": "id % 100 NOT BETWEEN 10 AND 45"}, "derive", "join", "vocabulary"]  # It empties a whole part.
    days.run(names[:1])

    with days.gone(), Runner(Context(load_spec(days.spec(names))), workers=1) as runner:
        started = perform(runner, IngestTask(state=RunState(run_id="run", max_shares=9), rebuild=True))
        state = Started.model_validate_json(started.to_bytes()).state
        for share in reversed(started.shares):
            perform(runner, WorkTask(state=state, stage="convert", share=share))
        for share in perform(runner, PlanTask(state=state, stage="transform")).shares:
            perform(runner, WorkTask(state=state, stage="transform", share=share))
        assert perform(runner, ValidateTask(state=state)).status == "passed"
        assert perform(runner, PublishTask(state=state)).status == "published"

    assert all(len(manifest.shards) > 2 and len(manifest.places) > 1 for manifest in manifests(project))
    days.assert_as_from_source(names)


@pytest.mark.tokenizers
def test_published_texts_are_tokenized_and_then_packed_as_sequence_examples(project):
    days = Days(project, count=0, shards={"record": "sequence_example"}, **AT_RANDOM)
    days.features = {"text": "string"}
    write_tokenizer(project.folder)
    project.put("a/a.jsonl", json_lines({"text": text} for text in random_texts(random.Random(0), 80)))
    names = [{"tokenize": TOKENIZE}, {"pack": {"features": ["ids"], "length": 32}}]
    days.run([])

    days.append(names[:1])
    days.append(names)

    days.assert_as_from_source(names)


def test_a_dataset_without_partitions_keeps_the_constants_of_its_only_source(project):
    days = Days(project, count=1, **AT_RANDOM)
    days.uri = f"{day(0)}/"
    days.run(["vocabulary"])

    days.append(["vocabulary", "standardize"])
    days.append(["vocabulary", "standardize", "filter"])

    assert "unchanged" in days.run(["vocabulary", "standardize", "filter"])
    assert project.rows() == days.from_source(["vocabulary", "standardize", "filter"]).rows()
    with days.gone():
        assert "no longer holds the data" in days.run(["filter"], "--rebuild", exit_code=3)


@pytest.mark.parametrize("was_tried", [False, True], ids=["at once", "after a try from the source"])
def test_constants_of_the_first_day_are_kept_once_raw_data_is_gone(project, was_tried):
    days = Days(project, count=3)
    earlier = ["standardize", "vocabulary"]
    for number in range(3):
        days.run(earlier, "--partition", day(number))
    before = project.rows()
    names = [*earlier, "derive", {"min_max": "cents"}]
    if was_tried:
        with Runner(Context(load_spec(days.spec(names))), workers=1) as runner:
            state = perform(runner, IngestTask(rebuild=True)).state
            perform(runner, PlanTask(state=state, stage="transform"))

    with days.gone(0):
        assert "The earlier steps keep their constants" in days.run(names, "--rebuild")
        assert [{name: row[name] for name in before[0]} for row in project.rows()] == before
        assert days.run(names).endswith("2 unchanged\n")
    days.run(names, "--partition", day(1), "--force")
    assert [{name: row[name] for name in before[0]} for row in project.rows()] == before

    assert "a rebuild fits transforms.0.standardize anew" in days.run([*names, "filter"], "--rebuild")
    assert project.rows() == days.from_source([*names, "filter"]).rows()


def test_images_keep_what_was_measured_of_them_in_the_source(project):
    days = Days(project, count=0, source={"format": "image_folder"}, shards={"target_size": 9000}, **AT_RANDOM)
    days.features = {"image": "image", "label": "class_label", "filename": "string"}
    for number in range(20):
        project.put(f"a/class-{number % 2}/{number}.jpg", encoded(textured(number)))
    names = [{"resize": {"size": [64, 64]}}, {"filter": "filename NOT LIKE '%3.jpg'"}, {"resize": {"size": [32, 32]}}]
    days.run(names[:1])

    days.append(names)

    fresh = days.from_source(names)
    ours, theirs = (
        [(shard.sha256, ShardLooks.beside(dataset.catalog.store, shard)) for shard in manifests(dataset)[0].shards]
        for dataset in (project, fresh)
    )
    assert ours == theirs
    assert sum(len(looks.features["image"].rows) for _, looks in ours) == 18


def test_values_that_a_join_keeps_outlast_a_changed_side(project):
    days = Days(project, count=1)
    join = {"join": STEPS["join"]["join"] | {"changes": "keep"}}
    days.run([join])
    shops = {row["id"]: row["shop"] for row in project.rows()}
    (project.folder / "side.csv").write_text(as_csv([{"id": 1, "shop": "moved"}]))

    days.append([join, "derive"])
    assert "unchanged" in days.run([join, "derive"])
    days.run([join, "derive"], "--force")

    assert {row["id"]: row["shop"] for row in project.rows()} == shops


def test_erased_records_stay_out_and_others_can_still_be_erased(project):
    days = Days(project)
    days.run(["history"])
    before = project.rows()
    days.erase("user=ann")

    days.append(["history", "hash"])
    assert {row["id"] for row in project.rows()} == {row["id"] for row in before if row["user"] != "ann"}
    days.erase("user=bo")
    days.append(["history", "hash", "derive"])
    days.erase("user=hot")

    assert {row["id"] for row in project.rows()} == {
        row["id"] for row in before if row["user"] not in ("ann", "bo", "hot")
    }
    assert all(manifest.counts.balanced for manifest in manifests(project))
    fresh = days.from_source(["history", "hash", "derive"])
    for user in ("ann", "bo", "hot"):
        days.erase(f"user={user}", fresh)
    assert project.rows() == fresh.rows()
    for dataset in (project, fresh):
        days.run(["history", "hash", "derive"], project=dataset)
    assert project.rows() == fresh.rows()


def test_a_value_that_an_appended_step_drops_is_not_carried_over(project):
    days = Days(project, count=1)
    rows = [events(0, 1)[0] | cell for cell in ({"item": "7.65432E+15"}, {"price": "gratis"})]
    project.put(f"{day(0)}/c.csv", as_csv(rows))
    days.run([])

    def stored():
        [manifest] = manifests(project)
        rejects = [reject.model_dump() for file in manifest.quarantine for reject in file.read(project.catalog.store)]
        text = json.dumps(rejects) + manifest.model_dump_json()
        return [value for value in (SECRET, "gratis", "7.65432E+15") if value in text]

    assert len(stored()) == 3
    days.append([{"drop": ["user", "item", "price"]}])
    assert stored() == []


def test_a_rebuild_that_the_store_has_stopped_is_finished_by_a_second_try(project):
    days = Days(project)
    days.run(["history"])
    names = ["history", "vocabulary"]
    tries = 0

    with days.gone():
        while project.catalog.version().action != "rebuild":
            tries += 1
            store = watched_store(project.dataset, FailAt(150 * tries, reply_lost=tries % 2, and_after=True))
            with suppress(StoreError), Runner(Context(load_spec(days.spec(names)), store), workers=1) as runner:
                run_tasks(runner, IngestTask(rebuild=True))

    assert tries > 2
    days.assert_as_from_source(names)
