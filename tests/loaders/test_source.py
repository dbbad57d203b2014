"""Random access through `source`."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.loaders.samples import EVERY_TYPE, assert_same, ids, long_only, publish_ids
from tfr_ops import DataError, UsageError
from tfr_ops.storage.s3 import S3Store


def test_a_record_holds_what_a_batch_of_it_alone_would(every_type):
    source = pickle.loads(pickle.dumps(every_type.source(masks=True)))
    batches = list(every_type.to_numpy(batch_size=1, masks=True))

    for records in (list(source), source.__getitems__([0, 1, -1])):
        for record, batch in zip(records, batches, strict=True):
            assert record.keys() == batch.keys() > EVERY_TYPE.keys()
            for name, values in batch.items():
                assert_same(np.array(record[name], object) if values.dtype == object else record[name], values[0, ...])
    inputs, label = every_type.source(features=["tokens"], label="pet", pad_to=4, one_hot=True, where="flag")[0]
    assert (inputs["tokens"].tolist(), label.tolist()) == ([7, 8, 9, 0], [0, 1])


@pytest.mark.parametrize(("compression", "cache"), [("none", False), ("none", True), ("gzip", False)])
def test_any_records_can_be_read_in_any_order(any_project, compression, cache):
    dataset = publish_ids(any_project, 120, shards=40 if cache else 3, compression=compression)
    wanted = np.random.default_rng(0).integers(0, 120, 200)
    source, odd = dataset.source(cache=cache), dataset.source(cache=cache, where="id % 2 = 1")

    assert [record["id"] for record in source.__getitems__(wanted)] == wanted.tolist()
    assert (len(source), source[77]["id"], source.__getitems__([])) == (120, 77, [])
    assert (len(odd), odd[-1]["id"], odd[20]["id"]) == (60, 119, 41)


def test_from_s3_only_the_index_and_the_wanted_records_are_fetched(s3_project, monkeypatch, cache_dir):
    source, fetched, read = publish_ids(s3_project, 60, shards=2, padding=10_000).source(), [], S3Store.read
    monkeypatch.setattr(S3Store, "read", lambda *arguments: fetched.append(read(*arguments)) or fetched[-1])

    assert [record["id"] for record in source.__getitems__([3, 25, 4])] == [3, 25, 4]

    assert sorted(len(data) // 10_000 for data in fetched) == [0, 1, 2] and not cache_dir.exists()


@pytest.mark.parametrize("damaged", ["record", "index", "index of other sizes"])
def test_damage_is_an_error_that_names_the_file(any_project, damaged):
    dataset = publish_ids(any_project, 10)
    [shard], store = dataset.shards(), any_project.catalog.store
    data, size = bytearray(store.read(shard.path)), shard.size // 10
    data[size // 2] ^= 1
    shifted = f"0 {size + 1}\n{size + 1} {size - 1}\n".encode() + store.read(shard.index).split(b"\n", 2)[2]
    store.write(
        *{"record": (shard.path, bytes(data)), "index": (shard.index, b"x")}.get(damaged, (shard.index, shifted))
    )

    with pytest.raises(DataError, match=Path(shard.path if damaged == "record" else shard.index).name):
        list(dataset.source())


def test_mistakes_are_explained(shared_ids):
    with pytest.raises(IndexError, match='no record 20: the split "train" has 20'):
        shared_ids(20).source()[20]
    with pytest.raises(UsageError, match=r'`source` has no argument "shuffle"\. That is an option of to_tf'):
        shared_ids(20).source(shuffle=True)


@pytest.mark.torch
def test_it_is_a_map_style_pytorch_dataset(shared_ids):
    from torch.utils.data import DataLoader

    source = shared_ids(50, shards=3).source()
    assert source[0]["id"] == 0  # The workers are forked with a file already open.

    assert sorted(ids(DataLoader(source, batch_size=8, shuffle=True, num_workers=2))) == list(range(50))


@long_only
@pytest.mark.grain
def test_a_grain_pipeline_gives_jax_each_record_once_across_a_checkpoint(shared_ids):
    program = """
import sys

sys.modules["tensorflow"] = None
import grain, jax, tfr_ops

def new():
    source = tfr_ops.open_dataset(sys.argv[1]).source("train", features=["id"])
    return iter(grain.MapDataset.source(source).shuffle(seed=1).batch(8).to_iter_dataset())

first, second, step = new(), new(), jax.jit(lambda batch: batch["id"])
batches = [next(first), next(first)]
second.set_state(first.get_state())
print(*(number for batch in [*batches, *second] for number in step(batch)))
"""
    command = [sys.executable, "-c", program, shared_ids(50, shards=3).uri]

    seen = list(map(int, subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=600).stdout.split()))

    assert seen != sorted(seen) == list(range(50))
