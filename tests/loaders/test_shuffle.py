"""How well `shuffle=True` mixes, and what it fetches to do so."""

import itertools
from collections import Counter

import numpy as np
import pytest

import tfr_ops
from tests.loaders.samples import ids, publish_ids
from tfr_ops import DataError, UsageError
from tfr_ops.catalog import Shard
from tfr_ops.loaders.plan import RankPlan
from tfr_ops.loaders.selection import RecordSelection
from tfr_ops.loaders.shares import RankLayout
from tfr_ops.storage import S3Store
from tfr_ops.storage.local import LocalStore

MIB = 2**20
BOTH_COMPRESSIONS = pytest.mark.parametrize("compression", ["none", "gzip"])


def plan_of(shapes, compression="none", rank=0, ranks=1, quota=None, epoch=0):
    """Plan batches of 256 for shards of these (records, bytes), which need not exist."""
    shards = [
        Shard(path=str(at), split="train", records=records, size=size, sha256="", compression=compression, index="")
        for at, (records, size) in enumerate(shapes)
    ]
    selection = RecordSelection(None, None, 1, shards)
    return RankPlan([selection], [quota or selection.records], (), RankLayout(ranks, 256, True), rank, (0, epoch))


def sampled_batches(plan, count=8):
    """Yield batches from all over the epoch, as each record's shard and row."""
    shards = np.array([part.stored_number for part in plan.streams[0].slices])
    for chunk in plan.chunks(range(0, plan.share.batches, max(plan.share.batches // count, 1)), 1):
        yield shards[chunk.slices], chunk.rows


@BOTH_COMPRESSIONS
@pytest.mark.parametrize(("rank", "ranks"), [(0, 1), (2, 3)])
@pytest.mark.parametrize(
    ("shapes", "usual_shards", "largest_share"),
    [
        pytest.param([(2_200_000, 105 * MIB)] * 3, 3, 0.55, id="three days of narrow rows"),
        pytest.param([(20_000, 4096 * MIB)] * 6, 6, 0.4, id="huge shards"),
        pytest.param([(1_000, 128 * MIB)] * 300, 18, 0.25, id="default shards of images"),
        pytest.param([(20, 2_000)] * 3000, 25, 0.1, id="tiny shards"),
        pytest.param([(100_000, 5 * MIB), *[(100, 5_000)] * 1000], 20, 0.8, id="one large among tiny ones"),
    ],
)
def test_batches_mix_many_shards_whatever_their_size(shapes, usual_shards, largest_share, rank, ranks, compression):
    batches = [Counter(shards.tolist()) for shards, _ in sampled_batches(plan_of(shapes, compression, rank, ranks))]

    assert np.median([len(batch) for batch in batches]) >= usual_shards
    assert max(max(batch.values()) for batch in batches) <= largest_share * 256


@BOTH_COMPRESSIONS
def test_a_small_part_of_a_dataset_mixes_its_shards_and_comes_from_anywhere_in_them(compression):
    shapes = [(2_200_000, 105 * MIB)] * 3
    plans = (plan_of(shapes, compression, quota=20_000, epoch=epoch) for epoch in range(12))

    batches = [next(sampled_batches(plan)) for plan in plans]

    assert all(len(set(shards)) == 3 for shards, _ in batches)
    assert set(np.concatenate([rows for _, rows in batches]) // 550_000) == {0, 1, 2, 3}


def test_a_window_is_small_whatever_the_size_of_the_shards():
    stream = plan_of([(50_000_000, 4096 * MIB)] * 2).streams[0]

    assert np.diff(stream.edges).max() <= 2**21


@pytest.mark.tensorflow
@pytest.mark.parametrize("graph", [False, True])
def test_each_rank_mixes_all_shards_even_if_there_is_one_for_each(shared_ids, graph):
    dataset = shared_ids(840, shards=3)

    ranks = [ids(dataset.to_tf(shuffle=True, rank=rank, world_size=3, graph=graph)) for rank in range(3)]

    assert all({number // 280 for number in seen[:64]} == {0, 1, 2} for seen in ranks)
    assert sorted(itertools.chain(*ranks)) == list(range(840))


@pytest.fixture
def small_blocks(monkeypatch):
    """Blocks of 7 records, so that a small dataset has several windows."""
    monkeypatch.setattr("tfr_ops.loaders.blocks.BLOCK_RECORDS", 7)
    monkeypatch.setattr("tfr_ops.loaders.block_fetcher._INDEX_REQUEST_BYTES", 1000)
    monkeypatch.setattr("tfr_ops.loaders.block_fetcher._STREAM_REQUEST_BYTES", 1000)


@BOTH_COMPRESSIONS
@pytest.mark.parametrize("where", [None, "id % 3 > 0"])
def test_blocks_give_each_record_once_and_resume_exactly(any_project, small_blocks, tmp_path, compression, where):
    dataset = publish_ids(any_project, 480, shards=3, compression=compression)
    options = {"batch_size": 16, "shuffle": True, "where": where, "world_size": 2}

    first, second = (ids(dataset.to_numpy(rank=rank, **options)) for rank in (0, 1))

    assert sorted(first + second) == [number for number in range(480) if number % 3 or not where]
    elsewhere = tfr_ops.open_dataset(dataset.uri, cache_dir=tmp_path / "empty")
    assert ids(elsewhere.to_numpy(rank=1, first_batch=9, **options)) == second[9 * 16 :]


@pytest.mark.tensorflow
@BOTH_COMPRESSIONS
@pytest.mark.parametrize("where", [None, "id % 3 > 0"])
def test_blocks_give_each_record_once_in_a_graph(project, small_blocks, compression, where):
    dataset = publish_ids(project, 480, shards=3, compression=compression)

    ranks = [ids(dataset.to_tf(shuffle=True, where=where, rank=rank, world_size=2, graph=True)) for rank in (0, 1)]

    assert sorted(itertools.chain(*ranks)) == [number for number in range(480) if number % 3 or not where]


@BOTH_COMPRESSIONS
def test_shards_larger_than_the_cache_stay_within_it_and_are_fetched_once(
    s3_project, small_blocks, cache_dir, monkeypatch, compression
):
    shards = publish_ids(s3_project, 1400, shards=2, padding=1000, compression=compression).shards()
    limit, sizes, fetched, read = 700_000, [], Counter(), S3Store.read
    dataset = tfr_ops.open_dataset(s3_project.dataset, cache_size=limit)

    def counted(self, key, *span, **options):
        data = read(self, key, *span, **options)
        fetched[key, span] += len(data)
        return data

    monkeypatch.setattr(S3Store, "read", counted)
    seen = []
    # With a transform a chunk is one batch. Otherwise it would be all of such a small window.
    for batch in dataset.to_numpy(batch_size=8, shuffle=True, threads=1, transform=lambda record, _: record):
        seen += batch["id"].tolist()
        sizes.append(int((cache_dir / "usage.lock").read_text()))

    assert sorted(seen) == list(range(1400)) and max(sizes) <= limit
    for shard in shards:
        assert sum(size for (key, _), size in fetched.items() if key == shard.path) == shard.size


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_the_workers_of_a_data_loader_decompress_each_shard_once(project, small_blocks, monkeypatch, tmp_path):
    from torch.utils.data import DataLoader

    dataset = publish_ids(project, 480, shards=3, compression="gzip")
    log, stream = tmp_path / "streams", LocalStore.stream

    def noted(self, key, **options):
        with open(log, "a") as file:
            print(key, file=file)
        return stream(self, key, **options)

    monkeypatch.setattr(LocalStore, "stream", noted)
    batches = DataLoader(dataset.to_torch(batch_size=8, shuffle=True), batch_size=None, num_workers=3)

    assert ids(batches) == ids(dataset.to_numpy(batch_size=8, shuffle=True))
    assert Counter(log.read_text().split()) == {shard.path: 1 for shard in dataset.shards()}


@pytest.mark.parametrize("damaged", ["path", "index"])
def test_damage_to_a_shard_that_is_read_in_blocks_is_named(any_project, small_blocks, damaged):
    dataset = publish_ids(any_project, 70)
    store, key = any_project.catalog.store, getattr(dataset.shards()[0], damaged)
    sound = store.read(key)
    store.write(key, sound[:100] + b"x" + sound[101:] if damaged == "path" else sound[:-20])

    with pytest.raises(DataError, match=f"{key}.*damaged after it was published"):
        list(dataset.to_numpy(shuffle=True))
    store.write(key, sound)
    assert sorted(ids(dataset.to_numpy(shuffle=True))) == list(range(70))


def test_damaged_blocks_and_offsets_in_the_cache_are_fetched_again(s3_project, small_blocks, cache_dir):
    dataset = publish_ids(s3_project, 70)
    expected = ids(dataset.to_numpy(shuffle=True))
    for path in [*cache_dir.glob("*.shard"), *cache_dir.glob("*.offsets")]:
        path.write_bytes(path.read_bytes()[:-1] + b"x")

    assert ids(dataset.to_numpy(shuffle=True)) == expected


def test_a_state_from_within_an_epoch_of_the_earlier_shuffle_is_refused(shared_ids):
    def saved_earlier(batches, **options):
        loader = shared_ids(20).to_numpy(batch_size=4, **options)
        list(itertools.islice(loader, batches))
        return loader, loader.state_dict() | {"format": 1}

    loader, state = saved_earlier(2, shuffle=True)
    with pytest.raises(UsageError, match=r"shuffled in another order.*pass epoch=0"):
        loader.load_state_dict(state)
    for (loader, state), left in [(saved_earlier(2), 12), (saved_earlier(None, shuffle=True), 20)]:
        loader.load_state_dict(state)
        assert len(ids(loader)) == left
