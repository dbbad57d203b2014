"""The shuffle and the cutting of shards, on the path of a small partition and of a large one."""

from collections import Counter

import numpy as np
import pytest

from tests.support.project import Project, shard_bytes
from tests.support.stepping import Paused, shrink_units, watched_store
from tests.support.tables import FEATURES, ids, table
from tfr_ops.engine import exchange
from tfr_ops.stages import transform


@pytest.fixture(params=["one pass", "sort and write", "with merges"])
def path(request, monkeypatch):
    if request.param != "one pass":
        shrink_units(monkeypatch, 40_000, fan_in=2 if request.param == "with merges" else 64)


def test_shards_are_even_and_each_is_drawn_from_the_whole_partition(project, path):
    project.put("a.csv", table(range(12_000)))
    project.spec(FEATURES, source={"unit_size": 10_000}, shards={"target_size": 100_000})

    result = project.run()

    sizes = [len(data) for data in shard_bytes(result)]
    assert len(sizes) == -(-sum(sizes) // 100_000) > 5
    assert max(sizes) / min(sizes) < 1.15
    order = np.array([row["id"] for row in project.rows()])
    assert sorted(order) == list(range(12_000))
    assert abs(np.corrcoef(order[:-1], order[1:])[0, 1]) < 0.05
    for shard in np.split(order, np.cumsum([it.records for it in result.shards])[:-1]):
        assert abs(shard.mean() - 6_000) < 400


def test_without_a_shuffle_records_keep_the_order_of_the_source(project, path):
    project.put("b.csv", table(range(5_000, 12_000)))
    project.put("a.csv", table(range(5_000)))
    shards = {"target_size": 100_000, "shuffle": False}
    project.spec(
        FEATURES, source={"unit_size": 10_000}, shards=shards, transforms=[{"filter": "id < 7000 OR id % 5 = 0"}]
    )

    sizes = [len(data) for data in shard_bytes(project.run())]

    assert [row["id"] for row in project.rows()] == [i for i in range(12_000) if i < 7000 or i % 5 == 0]
    assert max(sizes) / min(sizes) < 1.25


def test_the_seed_changes_the_order_and_not_the_splits(project):
    project.put("a.csv", table(range(2_000)))
    seen = []
    for seed in (0, 1):
        project.spec(FEATURES, shards={"seed": seed}, splits={"fractions": {"train": 0.8, "eval": 0.2}})
        project.run()
        seen.append([row["id"] for row in project.rows("eval")])

    assert seen[0] != seen[1]
    assert sorted(seen[0]) == sorted(seen[1])
    assert 340 < len(seen[0]) < 460


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
@pytest.mark.tensorflow
def test_tensorflow_reads_compressed_shards(project, compression):
    import tensorflow as tf

    project.put("a.csv", table(range(100)))
    project.spec(FEATURES, shards={"compression": compression})

    records = tf.data.TFRecordDataset([it.uri for it in project.run().shards], compression.upper())

    assert len(list(records)) == 100
    assert ids(project) == list(range(100))


def test_no_unit_reads_from_more_than_a_bounded_number_of_runs(tmp_path, monkeypatch):
    shrink_units(monkeypatch, 20_000, fan_in=4)
    project = Project(tmp_path, str(tmp_path))
    project.put("a.csv", table(range(16_000)))
    project.spec(FEATURES, source={"unit_size": 5_000}, shards={"target_size": 20_000})
    reads, unit = Counter(), None

    def count(operation, key, perform):
        reads[unit] += operation == "read" and "/run-" in key
        return perform()

    run = Paused(project, store=watched_store(project.dataset, count))
    run.runner.run_stage(run.job, "convert")
    passes = []
    while work := transform.next_pass(run.context, run.job):
        passes.append(len(work.units))
        for number in work.units:
            unit = work.folder, number
            transform.run_unit(run.context, run.job, work.folder, number)

    assert passes[0] > 10 * exchange.FAN_IN
    assert len(passes) > 2
    assert max(reads.values()) <= 4 * exchange.FAN_IN
    assert run.judge().publish().records.published == 16_000
