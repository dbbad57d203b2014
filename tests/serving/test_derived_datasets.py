"""A dataset whose source is another one takes the raw records of that, through the transforms of both."""

import shutil

import pytest

import tfr_ops
from tests.support.project import Project
from tfr_ops import UsageError
from tfr_ops.plan.parent import Parent

RAW = {"id": "int64", "city": "string", "price": {"type": "float32", "column": "Unit Price"}, "email": "string"}
PARENT_STEPS = [{"vocabulary": {"features": ["city", "email"], "grow": True}}, {"standardize": "price"}]
CHILD = {"id": "int64", "town": {"type": "int64", "column": "City"}, "price": "float64"}
CHILD_STEPS = [{"derive": {"double": "2 * price"}}, {"hash": {"features": "town", "buckets": 50}}]


def request(number, city):
    return {"id": number, "city": city, "Unit Price": f"{number},5"}


def put_day(parent, day, cities, first=0):
    lines = "".join(f"{first + row};{city};{first + row},5;u{first + row}@x.org\n" for row, city in enumerate(cities))
    parent.put(f"{day}/part.csv", "id;city;Unit Price;email\n" + lines)
    assert parent.run(day).status == "published"


def start(folder, steps=PARENT_STEPS):
    folder.mkdir()
    parent = Project(folder, str(folder))
    parent.spec(RAW, uri="{partition}/", source={"decimal": ","}, transforms=steps)
    return parent


def derived_from(parent, name, features=CHILD, steps=CHILD_STEPS, uri="{partition}"):
    (folder := parent.folder.parent / name).mkdir()
    child = Project(folder, str(folder))
    child.raw = parent.dataset
    child.spec(features, uri=uri, source={"ignore": "*"}, transforms=steps)
    return child


@pytest.fixture
def parent(tmp_path):
    parent = start(tmp_path / "parent")
    put_day(parent, "a", ["Oslo", "Oslo", "Lima", "Bern"])
    return parent


def stored(project, number):
    [batch] = tfr_ops.open_dataset(project.dataset).to_numpy(where=f"id = {number}")
    return {name: values.tolist() for name, values in batch.items()}


def served(project, record):
    return {name: values.tolist() for name, values in tfr_ops.open_dataset(project.dataset).preprocess(record).items()}


def test_a_raw_request_gives_the_stored_values_even_once_the_parent_is_gone(parent):
    child = derived_from(parent, "child")
    child.run("a")
    features = {"id": "int64", "double": "float32"}
    grandchild = derived_from(child, "grandchild", features, [{"min_max": "double"}])
    grandchild.run("a")
    shutil.rmtree(parent.dataset)

    assert served(child, request(2, "Lima")) == stored(child, 2)
    assert served(grandchild, {"id": 2, "Unit Price": "2,5"}) == stored(grandchild, 2)


@pytest.mark.tensorflow
def test_the_layer_applies_the_parents_transforms_too(parent):
    child = derived_from(parent, "child")
    child.run("a")
    layer = tfr_ops.open_dataset(child.dataset).preprocessing_layer()

    batch = layer({name: [value] for name, value in request(2, "Lima").items()})

    assert sorted(layer.input_signature) == ["city", "id", "price"]
    assert {name: values.numpy().tolist() for name, values in batch.items()} == stored(child, 2)


def test_it_follows_the_parents_ids_as_they_grow_and_copies_no_others(parent):
    child = derived_from(parent, "child")
    child.run("a")
    put_day(parent, "b", ["Rome", "Oslo"], first=4)

    assert [child.run(day).status for day in "aba"] == ["unchanged", "published", "unchanged"]
    assert served(child, request(4, "Rome")) == stored(child, 4)
    assert tfr_ops.open_dataset(child.dataset).constants == {}
    store = child.catalog.store
    assert not any(b"@x.org" in store.read(info.key) for info in store.list("constants/"))


def refit(parent):
    put_day(parent, "b", ["Oslo"] * 4, first=100)
    assert parent.cli("run", parent.path, "--refit").exit_code == 0


def test_partitions_from_two_fits_of_the_parent_are_never_mixed(parent):
    child = derived_from(parent, "child")
    child.run("a")
    refit(parent)

    with pytest.raises(UsageError, match=r'its source now has other transforms or constants for "price".* --rebuild'):
        child.run("b")
    assert child.cli("run", child.path, "--rebuild", "--partition", "b").exit_code == 0
    assert [served(child, request(number, "Oslo")) for number in (0, 100)] == [stored(child, 0), stored(child, 100)]


def test_a_dataset_without_partitions_follows_a_refit_by_itself(parent):
    child = derived_from(parent, "child", uri="")
    child.run()
    refit(parent)

    assert [child.run().status for _ in range(2)] == ["published", "unchanged"]
    assert served(child, request(0, "Oslo")) == stored(child, 0)


def test_a_refit_of_what_it_does_not_read_needs_no_rebuild(parent):
    child = derived_from(parent, "child", {"id": "int64", "city": "int64"}, [])
    child.run("a")
    refit(parent)

    assert child.run("b").status == "published"
    assert served(child, request(2, "Lima")) == stored(child, 2)


def test_mix_sees_the_vocabularies_of_the_parents(parent, tmp_path):
    other_parent = start(tmp_path / "other")
    put_day(other_parent, "a", ["Lima", "Lima", "Oslo", "Bern"])
    children = [derived_from(parent, "first"), derived_from(other_parent, "second")]
    mixed = tfr_ops.mix([(tfr_ops.open_dataset(child.run("a").dataset), 1) for child in children])

    with pytest.raises(UsageError, match=r'"town" differs .* its vocabularies'):
        mixed.to_numpy(features=["town"])
    assert len(next(iter(mixed.to_numpy(features=["double"])))["double"]) == 8


def test_skew_reads_the_parents_raw_requests(parent, tmp_path):
    child = derived_from(parent, "child")
    child.run("a")
    (tmp_path / "logs.csv").write_text("id;city;Unit Price\n1;Oslo;1,5\n2;Lima;2,5\n")

    result = child.cli("skew", child.dataset, tmp_path / "logs.csv", "--json")

    assert result.exit_code == 0 and '"compared":["id","town","price","double"]' in result.stdout.replace(" ", "")


def test_skew_says_so_when_the_parents_filter_drops_all_requests(tmp_path):
    parent = start(tmp_path / "parent", [{"filter": "price < 50"}, *PARENT_STEPS])
    put_day(parent, "a", ["Oslo", "Lima"])
    child = derived_from(parent, "child")
    child.run("a")
    (tmp_path / "logs.csv").write_text("id;city;Unit Price\n" + "1;Oslo;100,5\n" * 50)

    result = child.cli("skew", child.dataset, tmp_path / "logs.csv")

    assert result.exit_code == 3 and "filters drop 100%" in result.output


def test_the_parents_formulas_keep_their_order_and_its_other_labels_stay_its_own(tmp_path):
    (folder := tmp_path / "parent").mkdir()
    parent = Project(folder, str(folder))
    parent.put("a/part.csv", "id,x,kind,pet\n0,1,big,cat\n1,2,small,dog\n")
    formulas = {"x": "x * 100", "a": "x + 1", "is_cat": "pet = 'cat'"}
    features = {"id": "int64", "x": "int64", "kind": "class_label", "pet": "class_label"}
    parent.spec(features, uri="{partition}/", transforms=[{"derive": formulas}])
    parent.run("a")
    child = derived_from(parent, "child", {"id": "int64", "a": "int64", "is_cat": "bool", "kind": "class_label"}, [])
    child.run("a")

    assert served(child, {"id": 0, "x": 1, "kind": "big", "pet": "cat"}) == stored(child, 0)
    assert b"dog" not in child.catalog.store.read(child.catalog.version().contract.constants)


IN_PLACE = """
import pyarrow.compute as pc
def shift(table):
    return table.set_column(0, "id", pc.add(table["id"], pc.cast(pc.greater(table["price"], 0), "int64")))
def same(table):
    return table
"""


@pytest.mark.parametrize(("function", "needs_rebuild"), [("shift", True), ("same", False)])
def test_a_refit_bears_on_what_a_function_has_changed_in_place_and_on_nothing_else(tmp_path, function, needs_rebuild):
    parent = start(tmp_path / "parent", [*PARENT_STEPS, {"python": f"in_place:{function}"}])
    (parent.folder / "in_place.py").write_text(IN_PLACE)
    put_day(parent, "a", ["Oslo", "Oslo", "Lima", "Bern"])
    child = derived_from(parent, "child", {"id": "int64"}, [])
    child.run("a")
    refit(parent)

    assert child.cli("run", child.path, "--partition", "b").exit_code == (2 if needs_rebuild else 0)


def test_a_rollback_keeps_the_ids_that_the_parent_has_given_since(parent):
    child = derived_from(parent, "child")
    child.run("a")
    put_day(parent, "b", ["Rome", "Oslo"], first=4)
    child.run("b")
    expected = stored(child, 4)

    assert child.cli("rollback", child.dataset, "--to", 1).exit_code == 0
    assert served(child, request(4, "Rome")) == expected


@pytest.mark.parametrize("is_refitted", [False, True])
def test_a_version_that_has_not_recorded_its_parent_is_held_against_the_builds_that_it_read(
    parent, monkeypatch, is_refitted
):
    child = derived_from(parent, "child")
    with monkeypatch.context() as as_in_format_2:
        as_in_format_2.setattr(Parent, "added_to", lambda self, constants: constants)
        child.run("a")
    refit(parent) if is_refitted else put_day(parent, "b", ["Rome"], first=4)

    assert child.cli("run", child.path, "--partition", "b").exit_code == (2 if is_refitted else 0)
    assert is_refitted or served(child, request(2, "Lima")) == stored(child, 2)


@pytest.mark.audio
def test_a_clip_is_resampled_as_the_child_declares(tmp_path):
    import numpy as np
    import soundfile

    (folder := tmp_path / "parent").mkdir()
    parent = Project(folder, str(folder))
    soundfile.write(clip := folder / "clip.wav", np.sin(np.arange(16_000) / 9), 16_000)
    parent.put("a/clip.wav", clip.read_bytes())
    parent.put("a/part.csv", "id,clip\n0,clip.wav\n")
    parent.spec({"id": "int64", "clip": {"type": "audio", "sample_rate": 16_000}}, uri="{partition}/")
    parent.run("a")
    child = derived_from(parent, "child", {"id": "int64", "clip": {"type": "audio", "sample_rate": 8_000}}, [])
    child.run("a")

    assert served(child, {"id": 0, "clip": clip}) == stored(child, 0)
