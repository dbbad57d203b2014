"""The order of records across ranks, workers and epochs."""

import itertools

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.loaders.samples import ids
from tfr_ops.catalog import Shard
from tfr_ops.document import sha256
from tfr_ops.loaders.options import LoaderOptions
from tfr_ops.loaders.plan import RankPlan
from tfr_ops.loaders.selection import RecordSelection
from tfr_ops.loaders.shares import RankLayout


def planned(counts, options, worker=0, workers=1, limit=3):
    """Yield the batches of a worker, each as (shard, record) pairs."""
    shards = [
        Shard(path=str(at), split="train", records=count, size=2**28, sha256="", compression="none", index="")
        for at, count in enumerate(counts)
    ]
    layout = RankLayout(options.world_size, options.batch_size, options.drop_remainder)
    seed = (options.seed, options.epoch) if options.shuffle else None
    plan = RankPlan([RecordSelection(None, None, 1, shards)], [sum(counts)], (), layout, options.rank, seed)
    slices = plan.streams[0].slices
    for chunk in plan.chunks(range(worker, plan.share.batches, workers), limit):
        assert set(chunk.slices) <= set(chunk.needed[0])
        records = ((int(slices[at].shard.path), int(row)) for at, row in zip(chunk.slices, chunk.rows, strict=True))
        yield from (list(itertools.islice(records, size)) for size in chunk.sizes)


@pytest.mark.parametrize(("shuffle", "digest"), [(False, "218e4739b91752da"), (True, "69fc823498b19558")])
def test_the_order_in_which_users_have_saved_positions_changes_only_with_the_states_format(shuffle, digest):
    orders = [
        list(planned([31, 2, 17, 40, 9, 1, 25, 33, 12, 8, 21], LoaderOptions(**options, rank=rank)))
        for size, ranks, drop in itertools.product((2, 7, 33), (1, 2, 3, 8), (False, True))
        for options in [{"batch_size": size, "world_size": ranks, "shuffle": shuffle, "drop_remainder": drop}]
        for options in (options, options | {"seed": 5, "epoch": 2})
        for rank in range(ranks)
    ]

    assert sha256(repr(orders).encode())[:16] == digest


@settings(max_examples=200)
@given(
    st.lists(st.integers(1, 30), min_size=1, max_size=12),
    st.integers(1, 9),
    st.integers(1, 8),
    st.integers(1, 4),
    st.booleans(),
    st.booleans(),
)
def test_each_record_comes_once_and_all_ranks_get_the_same_number_of_batches(
    counts, size, ranks, workers, shuffle, drop
):
    total = sum(counts)
    assume(drop or (total >= ranks and (size > 1 or total % ranks == 0)))
    seen = []
    for rank in range(ranks):
        options = LoaderOptions(batch_size=size, rank=rank, world_size=ranks, shuffle=shuffle, drop_remainder=drop)
        batches = list(planned(counts, options))
        assert len(batches) == (total // (size * ranks) if drop else -(-total // (size * ranks)))
        assert all(len(batch) == size if drop else 0 < len(batch) <= size for batch in batches)
        for worker in range(workers):
            assert list(planned(counts, options, worker, workers, limit=2)) == batches[worker::workers]
        seen += itertools.chain(*batches)

    everything = [(shard, row) for shard, count in enumerate(counts) for row in range(count)]
    assert len(seen) == len(set(seen)) == total - drop * (total % (size * ranks))
    assert set(seen) <= set(everything)
    assert shuffle or seen == everything[: len(seen)]


def test_drop_remainder_drops_different_records_in_each_epoch():
    epochs = [
        planned([10], LoaderOptions(batch_size=6, shuffle=True, drop_remainder=True, epoch=epoch))
        for epoch in range(12)
    ]

    assert len({record for [batch] in epochs for record in batch}) == 10


def test_3_shards_give_8_ranks_the_same_number_of_batches(shared_ids, load):
    dataset = shared_ids(99, shards=3)

    ranks = [list(load(dataset, "train", batch_size=4, rank=rank, world_size=8, shuffle=True)) for rank in range(8)]

    assert [len(batches) for batches in ranks] == [4] * 8
    assert sorted(ids(itertools.chain(*ranks))) == list(range(99))


def test_by_default_one_pass_keeps_the_order_and_the_short_batch(shared_ids, load):
    loader = load(shared_ids(50, shards=3), "train", batch_size=16)

    assert [len(batch["id"]) for batch in loader] == [16, 16, 16, 2]
    assert (len(loader), ids(loader)) == (4, list(range(50)))


def test_a_shuffle_mixes_shards_and_follows_the_seed_and_the_epoch(shared_ids, load):
    dataset = shared_ids(400, shards=4)
    loader = load(dataset, "train", batch_size=40, shuffle=True, seed=5)

    first, second = ids(loader), ids(loader)

    assert first != second and sorted(first) == sorted(second) == list(range(400))
    assert {number // 100 for number in first[:40]} == {0, 1, 2, 3}
    assert second == ids(dataset.to_numpy(batch_size=40, shuffle=True, seed=5, epoch=1))
    assert first != ids(dataset.to_numpy(batch_size=40, shuffle=True, seed=6))


def test_an_epoch_resumes_at_a_saved_position(shared_ids, load):
    dataset = shared_ids(200, shards=4)
    options = {"batch_size": 8, "shuffle": True, "epoch": 3, "rank": 1, "world_size": 2}

    assert ids(load(dataset, "train", first_batch=5, **options)) == ids(load(dataset, "train", **options))[40:]


@pytest.mark.parametrize("method", ["to_numpy", pytest.param("to_torch", marks=pytest.mark.torch)])
def test_the_epoch_after_a_resumed_one_is_complete(shared_ids, method):
    loader = getattr(shared_ids(20), method)(batch_size=4, first_batch=3)

    assert [ids(loader), ids(loader)] == [list(range(12, 20)), list(range(20))]
