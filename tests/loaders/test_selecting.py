"""Choosing records with `last` and `where`, and querying them through `to_arrow`."""

from datetime import datetime

import pytest

import tfr_ops
from tests.loaders.samples import ids, publish, publish_ids
from tfr_ops import DataError, UsageError


def test_last_keeps_the_newest_partitions_whatever_the_order_of_publishing(project):
    for day in (3, 1, 2):
        publish(project, {"id": "int64"}, {"id": [day]}, partition=f"2024-01-0{day}")

    assert [ids(tfr_ops.open_dataset(project.dataset, last=last).to_numpy()) for last in (2, 7)] == [[2, 3], [1, 2, 3]]
    for arguments in ({"last": 0}, {"last": "7"}, {"last": 1, "partitions": ["2024-01-01"]}):
        with pytest.raises(UsageError, match="last"):
            tfr_ops.open_dataset(project.dataset, **arguments)


def test_last_orders_numbered_partitions_by_their_numbers(project):
    for number in (9, 10):
        publish(project, {"id": "int64"}, {"id": [number]}, partition=f"batch-{number}")

    assert tfr_ops.open_dataset(project.dataset, last=1).partitions == ["batch-10"]


def test_where_gives_full_batches_a_known_length_and_equal_ranks(shared_ids, load):
    options = {"features": ["id"], "where": "id % 3 = 0 AND id >= 30", "batch_size": 4, "shuffle": True}
    ranks = [load(shared_ids(99, shards=3), rank=rank, world_size=2, **options) for rank in (0, 1)]
    batches = [list(loader) for loader in ranks]

    assert [[len(batch["id"]) for batch in own] for own in batches] == [[4, 4, 4], [4, 4, 3]]
    assert (len(ranks[0]), sorted(ids(batches[0] + batches[1]))) == (3, list(range(30, 99, 3)))
    assert list(load(shared_ids(99, shards=3), where="false")) == []


def test_where_sees_stored_values_even_of_features_that_are_not_loaded(every_type):
    for where, expected in [("pet = 'goat'", [0]), ("delay IS NULL", [2**53 + 1]), ("len(tokens) = 1", [-(2**63)])]:
        assert ids(every_type.to_numpy(features=["id"], where=where)) == expected


def test_an_invalid_where_is_explained(every_type):
    for where, message in [("dely > 0", 'Did you mean "delay"'), ("id", "true or false"), ("random() < 1", "differs")]:
        with pytest.raises(UsageError, match=f"^where=.*{message}"):
            every_type.to_numpy(where=where)
    with pytest.raises(DataError, match=r"tfrecord, record 0: where=.* fails"):
        every_type.to_numpy(where="city::INT > 0")


def test_to_arrow_keeps_text_timestamps_class_names_and_nulls(every_type):
    table = every_type.to_arrow("train", features=["city", "at", "pet", "delay", "tokens"]).read_all()

    assert table.to_pydict() | {"at": table["at"][0].as_py()} == {
        "city": ["Köln", "", None],
        "at": datetime(2013, 2, 4, 17, 46, 40, 1),
        "pet": ["goat", None, "cat"],
        "delay": [0, None, 2.5],
        "tokens": [[7, 8, 9], [], [1]],
    }
    assert every_type.to_arrow(where="false").read_all().shape == (0, len(every_type.features))


def test_duckdb_and_pandas_query_a_version(any_project):
    import duckdb

    dataset = publish_ids(any_project, 100, shards=3, compression="gzip")

    assert duckdb.from_arrow(dataset.to_arrow(where="id < 50")).sum("id").fetchall() == [(1225,)]
    assert dataset.to_arrow(features=["id"]).read_pandas()["id"].tolist() == list(range(100))


@pytest.mark.grain
def test_polars_queries_a_version(every_type):
    import polars

    assert polars.DataFrame(every_type.to_arrow())["pet"].to_list() == ["goat", None, "cat"]
