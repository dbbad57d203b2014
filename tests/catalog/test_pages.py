"""Format 2: versions share the pages that list their partitions."""

import hashlib
import json
import pickle
import random
from pathlib import Path

import pytest

import tfr_ops
from tests.support.stepping import watched_store
from tests.support.tables import daily, ids
from tfr_ops.catalog import Catalog, history, pages
from tfr_ops.catalog.retention import RetentionPolicy, collect
from tfr_ops.catalog.version import Change


@pytest.fixture
def small_pages(monkeypatch):
    """A few partitions then make a tree of several levels."""
    monkeypatch.setattr(pages, "MAX_RECENT", 2)
    monkeypatch.setattr(pages, "MAX_PAGE_SIZE", 3)


def setter(project):
    """A function that commits entries with these sizes, or removes those whose size is None."""
    daily(project, {"first": [1]})
    project.run("first")
    catalog = project.catalog
    first = catalog.version()
    entry = first.partitions["first"]

    def commit(sizes):
        entries = {name: size and entry.model_copy(update={"splits": {"train": size}}) for name, size in sizes.items()}
        return catalog.commit(lambda _: Change("publish", None, first.contract, None, entries, {}, {})).version

    return commit


def sizes_of(version):
    return {name: entry.splits["train"] for name, entry in version.partitions.items()}


@pytest.mark.parametrize("seed", range(3))
def test_every_kept_version_holds_what_a_plain_dict_would_through_commits_and_gc(project, small_pages, seed):
    commit, draw = setter(project), random.Random(seed)
    expected = {1: {"first": 1}}
    for number in range(2, 70):
        names = draw.sample([f"{letter}{digit}" for letter in "aé" for digit in range(20)], draw.choice([1, 1, 1, 9]))
        changes = {
            name: None if draw.random() < (0.1 if number < 50 else 0.9) else draw.randint(1, 99) for name in names
        }
        commit(changes)
        expected[number] = {name: size for name, size in (expected[number - 1] | changes).items() if size}
        if number % 15 == 0:
            collect(project.catalog, RetentionPolicy(keep=draw.randint(1, 9)))

    versions = list(project.catalog.history())
    for version in versions:
        wanted = expected[version.version]
        assert {name: version.partitions[name].splits["train"] for name in wanted} == wanted
        assert list(sizes_of(version).items()) == sorted(wanted.items())
        assert (len(version.partitions), version.splits["train"]) == (len(wanted), sum(wanted.values()))
        assert "absent" not in version.partitions
    collect(project.catalog, RetentionPolicy(keep=1))
    used = set()
    list(project.catalog.version().partitions.walk(used))
    assert {info.key for info in project.catalog.store.list("pages/")} == used


def test_a_version_takes_as_much_room_at_1000_partitions_as_at_100(project):
    commit, store = setter(project), project.catalog.store

    def bytes_for_32_more(start):
        commit(dict.fromkeys((f"{number:04}" for number in range(start)), 1))
        before = sum(info.size for folder in ("versions/", "pages/") for info in store.list(folder))
        for number in range(start, start + 32):
            commit({f"{number:04}": 1})
        return sum(info.size for folder in ("versions/", "pages/") for info in store.list(folder)) - before

    small, large = bytes_for_32_more(100), bytes_for_32_more(1000)

    assert large < 1.15 * small


def test_versions_and_gc_read_no_page_twice(project, small_pages):
    commit = setter(project)
    for number in range(40):
        commit({str(number): 1})
    reads = []

    def note(operation, key, perform):
        reads.extend([key] if operation == "read" and key.startswith("pages/") else [])
        return perform()

    catalog = Catalog(watched_store(project.dataset, note))
    assert [len(version.partitions) for version in catalog.history()] == list(range(1, 42))
    assert reads == []
    collect(catalog, RetentionPolicy())
    assert len(reads) == len(set(reads)) > 10


def publish_days(project, count):
    daily(project, {f"day{number}": [number] for number in range(count)})
    assert project.cli("run", project.path).exit_code == 0


def test_a_dataset_with_pages_rolls_back_drops_rebuilds_and_loads(any_project, small_pages, tmp_path):
    project = any_project
    publish_days(project, 7)
    assert project.cli("rollback", project.dataset, "--to", 4).exit_code == 0
    assert project.cli("drop", project.dataset, "--partition", "day0").exit_code == 0
    assert project.cli("gc", project.dataset, "--keep", 1, "--delete").exit_code == 0

    assert list(project.catalog.version().retired) == ["day0", "day4", "day5", "day6"]
    assert [project.run(day).status for day in ("day1", "day5")] == ["unchanged", "blocked"]
    daily(project, {}, transforms=[{"derive": {"id": "id + 10"}}])
    assert project.cli("run", project.path, "--rebuild").exit_code == 0
    assert project.cli("gc", project.dataset, "--keep", 1, "--delete").exit_code == 0
    [batch] = tfr_ops.open_dataset(project.dataset, cache_dir=tmp_path / "cache").to_numpy()
    assert sorted(batch["id"].tolist()) == [11, 12, 13]
    assert project.cli("verify", project.dataset).exit_code == 0


def test_gc_during_a_commit_keeps_the_pages_that_it_has_written(project, small_pages):
    publish_days(project, 6)

    def collect_first(operation, key, perform):
        if operation == "create" and key.startswith("versions/"):
            collect(project.catalog, RetentionPolicy(keep=1, grace_hours=0))
        return perform()

    history.drop(Catalog(watched_store(project.dataset, collect_first)), ["day0"], {})

    assert ids(project) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("fate", ["changed", "deleted"])
def test_verify_names_a_damaged_page_and_gc_then_deletes_nothing(project, small_pages, fate):
    publish_days(project, 3)
    [page] = Path(project.dataset, "pages").iterdir()
    page.unlink() if fate == "deleted" else page.write_text(page.read_text().replace("day1", "day7"))

    verified = project.cli("verify", project.dataset)

    assert (verified.exit_code, page.name in verified.stdout) == (3, True)
    assert project.cli("gc", project.dataset, "--keep", 1, "--delete").exit_code != 0
    assert len(list(Path(project.dataset, "builds").iterdir())) == 3


def test_the_page_on_the_format_is_enough_to_list_the_partitions_and_a_reader_of_format_1_finds_none(project):
    commit = setter(project)
    folder = Path(project.dataset)

    def read(number):
        return json.loads((folder / f"versions/{number:08d}.json").read_text())

    def entries(path):
        data = (folder / path).read_bytes()
        assert path.endswith(f"-{hashlib.sha256(data).hexdigest()[:24]}.json")
        page = json.loads(data)
        return page["entries"] | {
            name: entry for below in page["pages"].values() for name, entry in entries(below).items()
        }

    small = read(commit({str(number): 1 for number in range(15)}).version)
    commit({str(number): 2 for number in range(100)})
    large = read(commit({"7": 3}).version)

    assert (small["format_version"], len(small["partitions"])) == (1, 16)
    assert (large["format_version"], "partitions" in large, large["splits"]) == (2, False, {"train": 202})
    listed = entries(large["partition_pages"]["root"]) | large["partition_pages"]["recent"]
    assert {name: entry["splits"]["train"] for name, entry in listed.items()} == sizes_of(project.catalog.version())


@pytest.mark.parametrize("read_at_once", [0, 100])
def test_an_open_dataset_can_be_pickled(project, small_pages, monkeypatch, read_at_once):
    monkeypatch.setattr("tfr_ops.loaders.partitions._READ_AT_ONCE", read_at_once)
    publish_days(project, 4)

    copy = pickle.loads(pickle.dumps(tfr_ops.open_dataset(project.dataset)))

    assert (len(copy.partitions), len(copy.shards())) == (4, 4)


def test_an_open_dataset_outlasts_the_pages_of_its_version(project, small_pages):
    publish_days(project, 3)
    dataset = tfr_ops.open_dataset(project.dataset)
    publish_days(project, 6)
    collect(project.catalog, RetentionPolicy(keep=1))

    assert len(dataset.shards()) == 3
