"""A large vocabulary lies in pieces, so that new ids and blanks store only what differs."""

import json
import pickle
import shutil
from collections import Counter
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfr_ops
from tests.support.project import Project
from tests.support.stepping import Paused
from tfr_ops import load_spec
from tfr_ops.catalog.constants import blank_ids
from tfr_ops.catalog.holds import mark_for_deletion, name_of_file
from tfr_ops.engine.context import Context
from tfr_ops.storage.local import LocalStore
from tfr_ops.transforms.vocabulary_values import Values, ValuesPiece

LABEL = "transforms.0.vocabulary"
MANY = 12_280  # Ten more fill a piece of 4,096.


def users(start, stop):
    return [f"user-{number:06d}" for number in range(start, stop)]


def put(project, day, names):
    project.put(f"{day}/a.csv", "user\n" + "".join(f"{name}\n" for name in names))
    return day


def spec(project, **options):
    step = {"vocabulary": {"features": ["user"], "grow": True, **options}}
    project.spec({"user": "string"}, uri="{partition}/", transforms=[step], shards={"shuffle": False})


@pytest.fixture
def large(project):
    spec(project)
    project.run(put(project, "1", users(0, MANY)))
    return project


def constants_of(values):
    return {LABEL: {"user": {"values": values, "oov_id": 0, "num_ids": len(values) + 1}}}


def stored(project):
    return {info.key: info.size for info in project.catalog.store.list("constants/")}


def needed(project):
    return project.catalog.constants_format.files(project.catalog.latest().contract.constants)


def format_version(project):
    catalog = project.catalog
    return json.loads(catalog.store.read(catalog.version_key(catalog.latest_number())))["format_version"]


def values(project):
    return tfr_ops.open_dataset(project.dataset).constants["user"]["vocabulary"]["values"]


def ids(project, day):
    return [row["user"] for row in project.rows(partition=day)]


def served(dataset, *names):
    return dataset.preprocess([{"user": name} for name in names], ["user"])["user"].tolist()


def command(project, name, *options):
    result = project.cli(name, project.path, *options)
    assert result.exit_code == 0, result.output


def test_new_ids_store_what_was_added(large):
    large.run(put(large, "2", users(MANY - 1, MANY + 10)))
    before = stored(large)
    large.run(put(large, "3", users(MANY + 5, MANY + 20)))

    assert sum(stored(large).values()) - sum(before.values()) < 1000
    assert ids(large, "3") == list(range(MANY + 6, MANY + 21))
    assert json.loads(json.dumps(values(large))) == users(0, MANY + 20)
    assert format_version(large) == 3
    assert [large.run(day).status for day in "123"] == ["unchanged"] * 3


def test_small_constants_are_one_plain_file(project):
    spec(project)
    project.run(put(project, "1", users(0, 3)))

    [path] = stored(project)
    assert json.loads(project.catalog.store.read(path)) == constants_of(users(0, 3))
    assert format_version(project) == 1


def test_the_path_and_the_number_of_pieces_do_not_depend_on_how_it_grew(project):
    catalog = project.catalog
    grown = users(0, 30_000)
    for start in range(30_000, 33_000, 100):
        path = catalog.put_constants(constants_of(grown + users(start, start + 100)))
        grown = catalog.constants(path)[LABEL]["user"]["values"]

    assert path == catalog.put_constants(constants_of(users(0, 33_000)))
    assert len(catalog.constants_format.files(path)) == 2


def test_a_large_vocabulary_that_an_old_format_stored_whole_keeps_its_path_until_it_grows(project, monkeypatch):
    spec(project)
    with monkeypatch.context() as old_format:
        old_format.setattr("tfr_ops.catalog.constants_format._MIN_IN_PIECES", 10**9)
        project.run(put(project, "1", users(0, MANY)))
    whole = needed(project)

    project.run(put(project, "2", users(0, 2)))
    assert (needed(project), format_version(project)) == (whole, 1)
    project.run(put(project, "3", ["new", *users(0, 1)]))
    assert (ids(project, "3"), format_version(project)) == ([MANY + 1, 1], 3)
    assert project.run("1").status == "unchanged"


def test_gc_frees_the_pieces_that_no_kept_version_needs(large):
    first = set(needed(large))
    large.run(put(large, "1", users(0, MANY + 10)))
    command(large, "gc", "--grace-hours", 0, "--delete")
    assert first < stored(large).keys()

    command(large, "gc", "--keep", 1, "--grace-hours", 0, "--delete")

    assert stored(large).keys() == set(needed(large))
    assert first & stored(large).keys() and first - stored(large).keys()
    command(large, "verify")


def test_a_run_whose_new_piece_gc_has_marked_stores_it_again(large):
    before = stored(large)
    slow = Paused(large, put(large, "2", users(MANY, MANY + 10))).judge()
    [piece] = (path for path in stored(large).keys() - before.keys() if path.endswith(".parquet"))
    mark_for_deletion(large.catalog.store, name_of_file(piece))
    large.catalog.store.delete([piece])

    slow.publish()

    assert piece not in needed(large)
    assert values(large) == users(0, MANY + 10)


def test_a_marked_piece_that_gc_then_kept_stops_nothing(large):
    mark_for_deletion(large.catalog.store, name_of_file(needed(large)[1]))

    assert large.run(put(large, "2", ["new"])).status == "published"
    command(large, "rollback")
    command(large, "run", "--rebuild")
    assert values(large) == [*users(0, MANY), "new"]


def test_a_damaged_piece_is_named(large):
    piece = needed(large)[1]
    large.catalog.store.write(piece, b"other")

    assert piece in large.cli("verify", large.path).output
    with pytest.raises(tfr_ops.DataError, match=piece):
        values(large)


def test_blanking_many_paths_touches_a_piece_once_and_leaves_no_trace_in_it(project, monkeypatch):
    paths = [project.catalog.put_constants(constants_of(users(0, 40_000 + day))) for day in range(10)]
    before = stored(project)
    catalog = project.catalog
    reads = Counter()
    read = LocalStore.read
    monkeypatch.setattr(LocalStore, "read", lambda store, key: reads.update([key]) or read(store, key))

    blanked = [blank_ids(catalog, path, {(LABEL, "user"): users(33_000, 33_001)}) for path in paths]

    assert max(reads.values()) == 1
    [piece] = (path for path in stored(project).keys() - before.keys() if path.endswith(".parquet"))
    assert pq.read_table(pa.BufferReader(catalog.store.read(piece)))["value"].null_count == 1
    expected = [*users(0, 33_000), None, *users(33_001, 40_009)]
    assert blanked[-1] == catalog.put_constants(constants_of(expected))
    assert blank_ids(catalog, blanked[0], {(LABEL, "user"): users(33_000, 33_001)}) == blanked[0]


def test_a_derived_dataset_has_its_own_pieces_and_adds_to_them(large, tmp_path):
    (folder := tmp_path / "child").mkdir()
    child = Project(folder, str(folder))
    child.raw = large.dataset
    child.spec({"user": "int64"}, uri="{partition}")
    child.run("1")
    before = stored(child)
    large.run(put(large, "2", ["new"]))
    child.run("2")
    shutil.rmtree(large.dataset)

    assert len(stored(child)) == len(before) + 1
    dataset = pickle.loads(pickle.dumps(tfr_ops.open_dataset(child.dataset)))
    assert served(dataset, "new", "user-000004", "other") == [MANY + 1, 5, 0]


@pytest.mark.tensorflow
def test_a_saved_layer_holds_the_values_itself(large):
    config = tfr_ops.open_dataset(large.dataset).preprocessing_layer().get_config()
    layer_class = type(tfr_ops.open_dataset(large.dataset).preprocessing_layer())
    shutil.rmtree(large.dataset)

    layer = layer_class.from_config(json.loads(json.dumps(config)))

    assert layer({"user": ["user-012279", "other"]})["user"].numpy().tolist() == [MANY, 0]


def test_only_a_vocabulary_that_does_not_grow_is_cut_at_the_default_size(project, monkeypatch):
    monkeypatch.setattr("tfr_ops.transforms.vocabulary._DEFAULT_SIZE", 2)
    spec(project, grow=False)
    project.run(put(project, "1", "abc"))
    assert values(project) == list("ab")

    spec(project)
    project.run(put(project, "2", "de"))
    assert values(project) == list("abde")

    spec(project, size=20_000_000)
    command(project, "run", "--rebuild")
    assert values(project) == list("abdec")


@st.composite
def in_pieces(draw, elements):
    """A list with blanks, and the same as Values."""
    plain = [draw(st.sampled_from([value, value, None])) for value in draw(st.lists(elements, unique=True))]
    edges = sorted(draw(st.lists(st.integers(0, len(plain)), max_size=4)))
    spans = zip([0, *edges], [*edges, len(plain)], strict=True)
    return plain, Values(ValuesPiece(pa.array(plain[start:stop])) for start, stop in spans)


@pytest.mark.parametrize("collides", [False, True])
@pytest.mark.parametrize(("elements", "kind"), [(st.text("ab", max_size=2), "string"), (st.integers(-3, 3), "int64")])
@given(data=st.data())
def test_values_behave_as_their_list(elements, kind, collides, data):
    plain, pieces = data.draw(in_pieces(elements))
    other_plain, other_pieces = data.draw(in_pieces(elements))
    keys = data.draw(st.lists(elements | st.none()))

    with pytest.MonkeyPatch.context() as patch:
        if collides:
            patch.setattr("tfr_ops.transforms.vocabulary_values.hash_column", lambda array: np.zeros(len(array), "u8"))
        places = pieces.places_of(pa.array(keys, kind)).tolist()

    assert places == [plain.index(key) if key is not None and key in plain else -1 for key in keys]
    assert list(pieces) == [pieces[place] for place in range(len(plain))] == plain == pieces
    assert (pieces == other_pieces) == (plain == other_plain)
    pairs = zip(plain, other_plain, strict=False)
    assert pieces.agrees_with(other_pieces) == all(None in pair or pair[0] == pair[1] for pair in pairs)


def test_many_small_summaries_are_summed_only_now_and_then_and_exactly(project, monkeypatch):
    spec(project, grow=False, min_count=2)
    [step] = Context(load_spec(project.path)).plan.vocabularies
    batches = [users(7 * number, 7 * number + 10) + users(number, number + 1) for number in range(200)]
    summaries = [step.observe(pa.table({"user": batch})) for batch in batches]
    ranked = step._ranked
    sizes = []
    monkeypatch.setattr(step, "_ranked", lambda values, counts: sizes.append(len(values)) or ranked(values, counts))

    fitted = step.fit(reduce(step.merge, summaries))["user"]["values"]

    counts = Counter(name for batch in batches for name in batch)
    assert fitted == sorted((name for name in counts if counts[name] > 1), key=lambda name: (-counts[name], name))
    assert sum(sizes) < 5 * len(counts)
