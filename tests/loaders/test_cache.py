"""Reading from S3 through the cache, and the handling of damaged bytes."""

import fcntl
import multiprocessing
import os
import shutil
import stat
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

import tfr_ops
from tests.loaders.samples import ids, publish_ids
from tfr_ops.loaders.block_fetcher import BlockFetcher
from tfr_ops.loaders.cache import Cache
from tfr_ops.storage import S3Store


@pytest.fixture(scope="module")
def one_shard(shared_s3_project):
    """The URI of 10 records on S3, for tests that change nothing there."""
    with shared_s3_project() as project:
        return publish_ids(project, 10).uri


@pytest.fixture(scope="module")
def two_windows(shared_s3_project):
    """The URI of 340 records on S3, in more shards than a shuffle window holds."""
    with shared_s3_project() as project:
        return publish_ids(project, 340, shards=34).uri


@pytest.fixture
def on_fetch(monkeypatch):
    """Register a function that is called with the key of each shard when its download begins."""

    def watch(function):
        read = S3Store.read

        def watched(self, key, start=0, *rest, **options):
            if ".tfrecord" in key and not start:
                function(key)
            return read(self, key, start, *rest, **options)

        monkeypatch.setattr(S3Store, "read", watched)

    return watch


def size_of(folder):
    """Return the cache's size. Without its lock, the sum could include both an evicted file and its replacement."""
    with open(folder / "usage.lock") as usage:
        fcntl.flock(usage, fcntl.LOCK_EX)
        return sum(path.stat().st_size for path in folder.glob("*.shard*"))


def flip_a_bit(project, shard):
    data = bytearray(project.catalog.store.read(shard.path))
    data[len(data) // 2 + 40] ^= 4
    project.catalog.store.write(shard.path, bytes(data))


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_flipped_bit_is_named_and_never_reaches_a_batch(any_project, cache_dir, compression):
    dataset = publish_ids(any_project, 200, shards=2, compression=compression)
    damaged, seen = dataset.shards()[1], []
    flip_a_bit(any_project, damaged)

    with pytest.raises(tfr_ops.DataError, match=f"{damaged.path}.*damaged after it was published.*tfr-ops verify"):
        for batch in dataset.to_numpy(batch_size=10):
            seen += batch["id"].tolist()

    assert seen == list(range(dataset.shards()[0].records // 10 * 10))
    assert not Cache().path(damaged).exists() and not list(cache_dir.glob("*-part"))


def test_a_shard_replaced_by_another_valid_one_fails_the_hash_check(s3_project):
    dataset = publish_ids(s3_project, 100, shards=2)
    first, second = dataset.shards()
    s3_project.catalog.store.write(second.path, s3_project.catalog.store.read(first.path))

    with pytest.raises(tfr_ops.DataError, match="does not match the SHA-256"):
        list(dataset.to_numpy())


def test_a_deleted_shard_is_named(any_project):
    dataset = publish_ids(any_project, 10)
    any_project.catalog.store.delete([dataset.shards()[0].path])

    with pytest.raises(tfr_ops.DataError, match=r"does not exist\. If `tfr-ops gc` has removed this version"):
        list(dataset.to_numpy())


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-5], lambda data: data[:50] + b"x" + data[51:], lambda data: b""]
)
def test_a_damaged_copy_is_fetched_again_without_ending_the_loop(open_on_s3, one_shard, damage):
    dataset = open_on_s3(one_shard)
    list(dataset.to_numpy())
    copy = Cache().path(dataset.shards()[0])
    sound = copy.read_bytes()

    for read in (
        lambda: ids(dataset.to_numpy()),
        lambda: [record["id"] for record in dataset.source(cache=True)],
        lambda: ids(open_on_s3(one_shard).to_numpy(where="id >= 0")),
    ):
        copy.write_bytes(damage(sound))
        assert read() == list(range(10))
        assert copy.read_bytes() == sound


@pytest.mark.parametrize("replace", [shutil.copyfile, os.replace])
@pytest.mark.parametrize("reader", ["shards", "blocks", "source", pytest.param("graph", marks=pytest.mark.tensorflow)])
def test_a_copy_that_was_swapped_for_another_shards_is_fetched_again(project, cache_dir, monkeypatch, reader, replace):
    monkeypatch.setattr("tfr_ops.loaders.blocks.BLOCK_RECORDS", 5)
    dataset = publish_ids(project, 20, shards=2, compression="gzip")
    read = {
        "shards": lambda: ids(dataset.to_numpy()),
        "blocks": lambda: ids(dataset.to_numpy(shuffle=True)),
        "source": lambda: [record["id"] for record in dataset.source()],
        "graph": lambda: ids(dataset.to_tf(graph=True)),
    }[reader]
    read()
    copies = sorted([*cache_dir.glob("*.shard"), *cache_dir.glob("staged/*.tfrecord")])
    assert copies[0].stat().st_size == copies[-1].stat().st_size

    replace(copies[0], copies[-1])

    assert sorted(read()) == list(range(20))


@pytest.mark.parametrize("shuffle", [False, True])
def test_training_starts_before_the_last_shard_arrives(open_on_s3, two_windows, on_fetch, shuffle):
    dataset = open_on_s3(two_windows)
    last_record = ids(dataset.to_numpy(batch_size=4, shuffle=shuffle))[-1]
    ends = [sum(shard.records for shard in dataset.shards()[: at + 1]) for at in range(34)]
    last = next(shard for shard, end in zip(dataset.shards(), ends, strict=True) if last_record < end)
    Cache().path(last).unlink()
    started, waited = threading.Event(), []
    on_fetch(lambda key: waited.append(started.wait(60)))

    batches = iter(dataset.to_numpy(batch_size=4, shuffle=shuffle))
    first = next(batches)
    started.set()

    assert sorted(ids([first, *batches])) == list(range(340))
    assert waited == [True]


def test_a_dataset_larger_than_the_cache_stays_within_it(s3_project, cache_dir, on_fetch):
    publish_ids(s3_project, 64, shards=16, padding=300_000)
    limit, sizes = 9 * 10**6, []
    loader = tfr_ops.open_dataset(s3_project.dataset, cache_size=limit).to_numpy(batch_size=2, threads=1)
    on_fetch(lambda key: sizes.append(size_of(cache_dir)))

    assert ids(loader) == ids(loader) == list(range(64))
    assert len(sizes) > 16 and limit / 2 < max(sizes) <= limit


def test_a_download_that_ends_during_an_eviction_is_counted(s3_project, cache_dir, on_fetch, monkeypatch):
    first, second, third = publish_ids(s3_project, 3, shards=3, padding=10_000).shards()
    cache, begun, listed = Cache(size=25_000), threading.Event(), threading.Event()

    def fetch(shard):
        BlockFetcher(s3_project.catalog.store, shard, cache).open(range(shard.records)).file.close()

    def list_and_let_it_end(folder, scandir=os.scandir):
        entries = list(scandir(folder))
        listed.set()
        wait([download], timeout=0.5)
        return entries

    on_fetch(lambda key: (begun.set(), listed.wait(60)))
    with ThreadPoolExecutor(1) as pool, monkeypatch.context() as patch:
        download = pool.submit(fetch, first)
        assert begun.wait(60)
        patch.setattr(os, "scandir", list_and_let_it_end)
        Cache(size=1).trim()  # Its smaller size makes it evict.
        download.result()
    fetch(second)
    fetch(third)

    assert set(cache_dir.glob("*.shard*")) == {cache.path(second), cache.path(third)}


def test_a_loop_that_is_collected_during_an_eviction_does_not_wait_for_it(open_on_s3, one_shard, monkeypatch):
    abandoned = [iter(open_on_s3(one_shard).to_numpy(batch_size=2))]
    next(abandoned[0])

    def collect_and_list(folder, scandir=os.scandir):
        abandoned.clear()
        return scandir(folder)

    eviction = threading.Thread(target=Cache(size=1).trim, daemon=True)
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", collect_and_list)
        eviction.start()
        eviction.join(30)

    assert not abandoned and not eviction.is_alive()


def test_a_cache_smaller_than_one_shard_still_serves_and_is_emptied(s3_project, cache_dir):
    publish_ids(s3_project, 8, shards=2, padding=300_000)

    assert sorted(ids(tfr_ops.open_dataset(s3_project.dataset, cache_size=1).to_numpy(shuffle=True))) == list(range(8))
    assert size_of(cache_dir) == 0


def test_processes_that_share_a_cache_fetch_each_shard_once(s3_project, on_fetch, tmp_path):
    dataset, log = publish_ids(s3_project, 120, shards=6), tmp_path / "fetches"
    forks = multiprocessing.get_context("fork")
    together = forks.Barrier(3)

    def note(key):
        with open(log, "a") as file:
            print(key, file=file)

    def train():
        together.wait()
        assert ids(dataset.to_numpy()) == list(range(120))

    on_fetch(note)
    processes = [forks.Process(target=train, daemon=True) for _ in range(3)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(300)

    assert [process.exitcode for process in processes] == [0, 0, 0]
    assert Counter(log.read_text().split()) == {shard.path: 1 for shard in dataset.shards()}


def test_the_partial_file_of_a_killed_download_is_not_trusted(open_on_s3, one_shard, cache_dir):
    dataset = open_on_s3(one_shard)
    cache_dir.mkdir()
    Cache().path(dataset.shards()[0]).with_suffix(".shard-part").write_bytes(b"x" * 50_000)

    assert ids(dataset.to_numpy()) == list(range(10))


def test_eviction_leaves_other_files_alone(open_on_s3, one_shard, cache_dir):
    cache_dir.mkdir()
    (cache_dir / "notes.txt").write_text("mine")

    list(open_on_s3(one_shard, cache_size=1).to_numpy())

    assert (cache_dir / "notes.txt").read_text() == "mine"


def test_a_cache_that_cannot_be_used_is_named(open_on_s3, one_shard, cache_dir):
    dataset = open_on_s3(one_shard)
    cache_dir.write_text("a file")

    with pytest.raises(tfr_ops.StoreError, match=f"Cannot use the cache in {cache_dir}"):
        list(dataset.to_numpy())
    with pytest.raises(tfr_ops.UsageError, match="cache_size='lots' is invalid"):
        open_on_s3(one_shard, cache_size="lots")


def test_a_mapped_copy_that_is_emptied_during_the_loop_is_fetched_again(project):
    """In a process of its own, which reading the map would kill."""
    dataset = publish_ids(project, 40, padding=50_000, compression="gzip")

    def empty_it(record, _):
        if record["id"] == 10:
            os.truncate(Cache().path(dataset.shards()[0]), 0)
        return record

    def train():
        assert ids(dataset.to_numpy(batch_size=2, threads=1, transform=empty_it)) == list(range(40))

    process = multiprocessing.get_context("fork").Process(target=train, daemon=True)
    process.start()
    process.join(300)

    assert process.exitcode == 0


def modes(folder):
    return {stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.rglob("*")]}


@pytest.mark.parametrize("graph", [False, pytest.param(True, marks=pytest.mark.tensorflow)])
def test_the_cache_is_private_to_its_user(open_on_s3, one_shard, cache_dir, graph):
    dataset = open_on_s3(one_shard)
    usual = os.umask(0)
    try:
        list(dataset.to_tf(graph=True) if graph else dataset.to_numpy())
    finally:
        os.umask(usual)

    assert modes(cache_dir) == {0o700, 0o600}


@pytest.mark.parametrize("is_default", [True, False])
def test_a_cache_that_others_could_read_becomes_private(open_on_s3, one_shard, tmp_path, monkeypatch, is_default):
    monkeypatch.delenv("TFR_OPS_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    folder = tmp_path / ("tfr-ops" if is_default else "scratch")
    (folder / "staged").mkdir(parents=True)
    for name in ("usage.lock", "a.shard", "staged/a.tfrecord"):
        (folder / name).touch()
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o755 if path.is_dir() else 0o644)

    open_on_s3(one_shard, cache_dir=None if is_default else folder)

    assert modes(folder) == {0o700, 0o600} | (set() if is_default else {0o755})
    assert modes(folder / "staged") == {0o700, 0o600}
