"""Rollbacks and refits give no number a second meaning."""

import pytest

import tfr_ops
from tests.support.stepping import Paused

FEATURES = {"item": "string", "price": "float32"}
SCALED = {"standardize": ["price"]}
GROWING = {"vocabulary": {"features": ["item"], "grow": True}}


def spec(project, *transforms, features=FEATURES):
    project.spec(features, uri="{partition}/", transforms=list(transforms), shards={"shuffle": False})


def put(project, day, items):
    project.put(f"{day}/a.csv", "item,price\n" + "".join(f"{item},{n + int(day)}\n" for n, item in enumerate(items)))
    return day


def command(project, name, *options):
    result = project.cli(name, project.path, *options)
    assert result.exit_code == 0, result.output


def numbers(project, partition):
    dataset = tfr_ops.open_dataset(project.dataset, partitions=[partition])
    return next(iter(dataset.to_numpy()))["item"].tolist()


def served(project, item):
    return tfr_ops.open_dataset(project.dataset).preprocess([{"item": item}], ["item"])["item"].item()


@pytest.mark.parametrize("inserted", [[], [{"filter": "price > 0"}]])
@pytest.mark.parametrize("is_class", [False, True])
def test_an_id_stays_taken_when_the_rebuild_before_it_is_rolled_back(project, inserted, is_class):
    features = FEATURES | {"item": {"type": "class_label", "grow": True}} if is_class else FEATURES
    steps = [SCALED] if is_class else [SCALED, GROWING]
    spec(project, *steps, features=features)
    project.run(put(project, "1", "abc")), project.run(put(project, "2", "abc"))
    spec(project, *inserted, *steps, features=features)
    command(project, "run", "--refit")
    project.run(put(project, "3", "d"))
    [taken] = numbers(project, "3")

    command(project, "rollback", "--to", 2)
    command(project, "rollback", "--to", 1)
    command(project, "gc", "--keep", 1, "--grace-hours", 0, "--delete")
    spec(project, *steps, features=features)
    project.run(put(project, "4", "Ad"))

    assert (numbers(project, "4"), served(project, "d")) == ([taken + 1, taken], taken)
    assert tfr_ops.open_dataset(project.dataset).constants["price"]["standardize"]["mean"] == 2
    assert project.run("1").status == "unchanged"


def test_ids_stay_taken_after_a_rollback_to_before_there_were_any(project):
    spec(project)
    project.run(put(project, "1", "mn"))
    spec(project, GROWING)
    command(project, "run", "--rebuild")
    command(project, "rollback")
    command(project, "gc", "--keep", 1, "--grace-hours", 0, "--delete")
    assert tfr_ops.open_dataset(project.dataset).constants == {}
    put(project, "1", "amn")

    command(project, "run", "--rebuild")

    assert numbers(project, "1") == [3, 1, 2]


@pytest.fixture
def frozen(project):
    """The vocabulary is a, b, c, and the second day has z as unknown. A refit appends z."""
    spec(project, {"vocabulary": ["item"]})
    project.run(put(project, "1", "aaaabbbcc")), project.run(put(project, "2", "z"))
    return project


def test_rolling_back_a_refit_restores_a_vocabulary_that_does_not_grow(frozen):
    command(frozen, "run", "--refit")
    assert (numbers(frozen, "2"), served(frozen, "z")) == ([4], 4)

    command(frozen, "rollback")

    assert (numbers(frozen, "2"), served(frozen, "z")) == ([0], 0)


def test_a_run_that_a_refit_overtakes_gets_its_numbers(frozen):
    slow = Paused(frozen, put(frozen, "3", "z")).judge()
    command(frozen, "run", "--refit")

    slow.publish()

    assert (numbers(frozen, "2"), numbers(frozen, "3"), served(frozen, "z")) == ([4], [4], 4)


def test_a_run_that_the_rollback_of_a_refit_overtakes_gets_the_old_numbers(frozen):
    command(frozen, "run", "--refit")
    slow = Paused(frozen, put(frozen, "3", "z")).judge()
    command(frozen, "rollback")

    slow.publish()

    assert (numbers(frozen, "2"), numbers(frozen, "3"), served(frozen, "z")) == ([0], [0], 0)


@pytest.mark.parametrize("at_first", [{}, {"item": {"type": "class_label", "optional": True, "grow": True}}])
def test_classes_stay_taken_after_a_rollback_to_before_their_first_value(project, at_first):
    project.put("1/a.csv", "item,price\n,1\n")
    project.spec({"price": "float32"} | at_first, uri="{partition}/", source={"ignore": "*"})
    project.run("1")
    spec(project, features=FEATURES | {"item": {"type": "class_label", "optional": True, "grow": True}})
    project.run(put(project, "2", "mn"))

    command(project, "rollback")
    command(project, "gc", "--keep", 1, "--grace-hours", 0, "--delete")
    project.run(put(project, "3", "an"))

    assert numbers(project, "3") == [2, 1]


@pytest.mark.parametrize("is_class", [False, True])
def test_grown_ids_follow_a_renamed_feature(project, is_class):
    kind = {"type": "class_label", "grow": True} if is_class else {"type": "string"}

    def grown(name, *steps, declared="item"):
        vocabulary = [] if is_class else [{"vocabulary": {"features": [name], "grow": True}}]
        spec(project, *steps, *vocabulary, features={declared: kind | {"column": "item"}, "price": "float32"})
        command(project, "run", "--rebuild")
        [table] = tfr_ops.open_dataset(project.dataset).constants[name].values()
        return "".join(table["names" if is_class else "values"])

    put(project, "1", "mn"), grown("item")
    put(project, "1", "amn")

    assert grown("label", {"rename": {"item": "label"}}) == grown("thing", declared="thing") == "mna"


def test_growth_that_was_turned_off_in_so_many_words_can_be_turned_on(project):
    for grow, day in [(False, "1"), (True, "2")]:
        spec(project, {"vocabulary": {"features": ["item"], "grow": grow}})
        project.run(put(project, day, day))

    assert numbers(project, "2") == [2]
