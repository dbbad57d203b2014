"""`to_tf(graph=True)`."""

import gc
import itertools
import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import tfr_ops
from tests.loaders.samples import assert_same, encoded, ids, long_only, noise, optional, publish, publish_ids
from tfr_ops import DataError, UsageError

pytestmark = pytest.mark.tensorflow


def assert_as_without_graph(dataset, tolerance=0, **options):
    import tensorflow as tf

    graph, python = dataset.to_tf(graph=True, **options), dataset.to_tf(**options)
    assert (graph.element_spec, len(graph)) == (python.element_spec, len(python))
    found, expected = (tf.nest.flatten(list(data), expand_composites=True) for data in (graph, python))
    for ours, theirs in zip(found, expected, strict=True):
        if tolerance and ours.dtype == tf.uint8:
            assert np.abs(ours.numpy().astype(int) - theirs.numpy()).max() <= tolerance
        else:
            assert_same(ours.numpy(), theirs.numpy())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 1, "masks": True},
        {"ragged": True, "masks": True, "batch_size": 2, "drop_remainder": True},
        {"pad_to": 4, "masks": True, "decode_images": False},
        {"label": ["object/class", "pet"], "one_hot": True, "where": "pet IS NOT NULL", "features": ["id"]},
        {"label": "object/class", "one_hot": True, "ragged": True, "features": ["id"]},
    ],
    ids=str,
)
def test_every_type_has_the_values_and_shapes_of_the_python_pipeline(every_type, options):
    assert_as_without_graph(every_type, **options)


def test_tensors_of_every_dtype_and_defaults_of_several_steps_are_the_same(project):
    dtypes = "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 float32 float64".split()  # noqa: SIM905
    features = {dtype: optional("tensor", dtype=dtype, shape=[2], default=1) for dtype in dtypes}
    features["steps"] = optional("tensor", dtype="int16", shape=[None, 2], default=[[1, 2]])
    features["exact"] = optional("float64", shape=[None], default=[0.1, 0.2])
    features["flags"] = optional("bool", shape=[None], default=True)
    columns = {dtype: [[0, 3], None, [1, 0]] for dtype in dtypes} | {"bool": [[False, True], None, [True, False]]}
    columns |= {"steps": [[], None, [3, 4, 5, 6]], "exact": [[], None, [1e-300]], "flags": [[], None, [False, True]]}

    assert_as_without_graph(publish(project, features, columns), masks=True)


def test_images_of_several_sizes_are_the_same_and_resized_ones_differ_by_at_most_1(project):
    images = [encoded(noise(40, 61), "JPEG"), None, encoded(noise(17, 80)[..., 0], "JPEG"), encoded(noise(9, 9))]
    dataset = publish(project, {"photo": optional("image")}, {"photo": images})

    assert_as_without_graph(dataset, masks=True)
    assert_as_without_graph(dataset, masks=True, batch_size=1)
    assert_as_without_graph(dataset, tolerance=1, image_size=(16, 24), masks=True)


@pytest.mark.parametrize(
    "options", [{}, {"first_batch": 2}, {"drop_remainder": True}, {"where": "id % 5 > 1"}], ids=str
)
def test_ranks_get_the_batches_of_the_python_pipeline(shared_ids, options):
    dataset = shared_ids(99, shards=3)

    for rank in (2, 7):  # 99 records leave 3 for the last step, so the last two steps share theirs.
        own = {"batch_size": 2, "features": ["id"], "rank": rank, "world_size": 8, **options}
        found, expected = (
            [ids([batch]) for batch in data] for data in (dataset.to_tf(graph=True, **own), dataset.to_numpy(**own))
        )
        assert found == expected


def test_a_mix_is_that_of_the_python_pipeline(shared_ids):
    mixed = tfr_ops.mix([(shared_ids(99, shards=3), 5), (shared_ids(20), 2), (shared_ids(4), 1)], stop="all_exhausted")
    options = {"batch_size": 8, "rank": 1, "world_size": 2}

    assert ids(mixed.to_tf(graph=True, **options)) == ids(mixed.to_numpy(**options))


def test_model_fit_knows_the_length(every_type):
    import keras

    inputs = {"exact": keras.Input((), name="exact")}
    model = keras.Model(inputs, keras.layers.Dense(1)(inputs["exact"][:, None]))
    model.compile("sgd", "mae")

    history = model.fit(
        every_type.to_tf(batch_size=2, features="exact", label="delay", graph=True), epochs=2, verbose=0
    )

    assert (history.params["steps"], model.optimizer.iterations.numpy()) == (2, 4)


def test_each_loop_is_a_new_epoch_that_can_be_resumed(shared_ids):
    import tensorflow as tf

    def new(**options):
        return shared_ids(400, shards=4).to_tf(batch_size=30, shuffle=True, graph=True, **options)

    data = new()
    epochs = [ids(data) for _ in range(3)]

    assert len(set(map(tuple, [*epochs, ids(new(seed=1))]))) == 4 and sorted(epochs[2]) == list(range(400))
    assert {number // 100 for number in epochs[0][:30]} == {0, 1, 2, 3}
    resumed = new(epoch=2, first_batch=4)
    assert ids(resumed) == epochs[2][120:]
    with pytest.raises(tf.errors.OpError, match=r"Continue with to_tf\(\.\.\., epoch=3\)"):
        list(resumed)
    ranks = [new(rank=rank, world_size=3, drop_remainder=True) for rank in range(3)]
    assert [len(set(ids(itertools.chain(*ranks)))), len(set(ids(itertools.chain(*ranks * 5))))] == [360, 400]


def test_workers_with_their_own_global_seeds_have_the_same_order(shared_ids):
    import tensorflow as tf

    orders = []
    for seed in (1, 2, None):
        tf.random.set_seed(seed)
        orders.append(ids(shared_ids(99, shards=3).to_tf(shuffle=True, graph=True)))

    assert orders[0] == orders[1] == orders[2]


@pytest.mark.parametrize("shuffle", [False, True])
def test_an_iterator_on_s3_data_is_restored_from_a_checkpoint(s3_project, tmp_path, shuffle):
    import tensorflow as tf

    dataset = publish_ids(s3_project, 90, shards=3, compression="gzip")
    first, second = (iter(dataset.to_tf(batch_size=7, shuffle=shuffle, graph=True)) for _ in range(2))
    seen = ids(itertools.islice(first, 5))

    tf.train.Checkpoint(data=second).read(tf.train.Checkpoint(data=first).write(str(tmp_path / "checkpoint")))

    rest = ids(second)
    assert rest == ids(first) and sorted(seen + rest) == list(range(90))
    with pytest.raises(UsageError, match="larger cache_size"):
        tfr_ops.open_dataset(dataset.uri, cache_size=100).to_tf(graph=True)


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_damaged_staged_file_is_fetched_again_and_never_loses_records_in_silence(project, cache_dir, shuffle):
    import tensorflow as tf

    dataset = publish_ids(project, 20, shards=2, compression="gzip")
    data = dataset.to_tf(graph=True, shuffle=shuffle)
    staged = min((cache_dir / "staged").glob("*.tfrecord"))
    sound = staged.read_bytes()

    for damaged in (b"", sound[: len(sound) // 2], sound[:50] + b"x" + sound[51:]):
        staged.write_bytes(damaged)
        with pytest.raises(tf.errors.OpError):
            list(data)
        assert sorted(ids(dataset.to_tf(graph=True, shuffle=shuffle))) == list(range(20))


def test_staged_files_count_towards_the_cache_and_stay_while_they_are_in_use(project, cache_dir):
    publish_ids(project, 40, shards=4, padding=10_000, compression="gzip")
    dataset = tfr_ops.open_dataset(project.dataset, cache_size=250_000)

    def half(rank):
        return dataset.to_tf(graph=True, rank=rank, world_size=2)

    in_use = iter(half(0).map(lambda batch: batch))
    gc.collect()
    list(dataset.to_numpy())
    assert ids(in_use) == list(range(20))
    del in_use
    gc.collect()
    assert ids(half(1)) == list(range(20, 40))
    assert sum(path.stat().st_size for path in cache_dir.rglob("*") if path.is_file()) <= 250_000
    with pytest.raises(UsageError, match="larger cache_size"):
        dataset.to_tf(graph=True)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_shuffled_mix_gives_all_of_each_dataset_in_time(shared_ids, ranks):
    mixed = tfr_ops.mix([(shared_ids(99, shards=3), 2), (shared_ids(20), 1)])
    shares = [mixed.to_tf(shuffle=True, graph=True, rank=rank, world_size=ranks) for rank in range(ranks)]

    epochs = [Counter(ids(itertools.chain(*shares))) for _ in range(24)]

    assert set().union(*epochs) == set(range(99))
    for epoch in epochs:  # Both datasets have the ids below 20.
        assert epoch.total() == 60 and all(0 < epoch[number] <= 2 for number in range(20))
        assert all(epoch[number] <= 1 for number in range(20, 99))


def test_a_shuffled_mix_repeats_other_records_in_each_epoch(shared_ids):
    mixed = tfr_ops.mix([(shared_ids(20), 3), (shared_ids(4), 1)], stop="all_exhausted")
    data = mixed.to_tf(shuffle=True, graph=True)

    epochs = [tuple(np.bincount(ids(data))[:4] - 1) for _ in range(8)]

    assert all(sorted(epoch) == [1, 2, 2, 2] for epoch in epochs) and len(set(epochs)) > 1


def test_faults_are_errors_as_in_the_python_pipeline(every_type, project):
    import tensorflow as tf

    for options, message in [({"label": "pet"}, "label `pet` is missing"), ({"pad_to": 2}, "longer than pad_to")]:
        with pytest.raises(tf.errors.OpError, match=message):
            list(every_type.to_tf(graph=True, **options))
    with pytest.raises(UsageError, match=r"Use `\.map`"):
        every_type.to_tf(graph=True, transform=lambda record, _: record)
    assert list(every_type.to_tf(graph=True, where="false")) == []
    dataset = publish_ids(project, 10)
    os.truncate(dataset.files()[0], dataset.shards()[0].size // 2)
    with pytest.raises(DataError, match="holds 5 records"):
        dataset.to_tf(graph=True)


@long_only
def test_two_service_workers_in_another_process_give_each_record_once(shared_ids):
    isolated = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("Without a network namespace, the service cannot be kept on loopback")
    command = [*isolated, sys.executable, "-m", "tests.loaders.data_service", shared_ids(400, shards=4).uri]

    done = subprocess.run(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2], check=True, timeout=600)

    assert [sorted(seen) for seen in json.loads(done.stdout)] == [list(range(400))] * 2
