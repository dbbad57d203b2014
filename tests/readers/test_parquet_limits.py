"""Parquet files of a few bytes whose rows are very large or very many."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.readers.test_parquet import parquet
from tests.support.reading import read
from tfr_ops.readers.parquet import batches, pages, row_limits

LIMIT = 2**20
TEXTS = {"x": {"type": "string", "shape": [None]}}
NUMBERS = {"x": {"type": "int64", "shape": [None]}}


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    for module in (batches, pages, row_limits):
        monkeypatch.setattr(module, "MAX_RECORD_SIZE", LIMIT)
    monkeypatch.setattr(row_limits, "MAX_RATIO_FROM", LIMIT)


@pytest.mark.parametrize(
    ("rows", "features"),
    [
        pytest.param([[]] * 500 + [["x" * 10_000] * 2000], TEXTS, id="one string many times"),
        pytest.param([[]] * 500 + [[0] * 200_000], NUMBERS, id="a run of numbers"),
        pytest.param([[0]] * 500 + [[None] * 200_000], NUMBERS, id="a run of nulls"),
    ],
)
def test_one_huge_row_among_small_ones_is_refused_before_it_is_decoded(tmp_path, rows, features):
    [finding] = read(tmp_path, parquet({"x": rows}, compression="zstd"), features).findings

    assert "has records beyond the limit of 1 MiB" in finding.message


def test_a_long_list_of_short_strings_is_read_beside_a_long_string(tmp_path):
    rows = [["x" * 10_000], ["a"] * 2000]

    assert read(tmp_path, parquet({"x": rows}, compression="zstd"), TEXTS).clean == [{"x": row} for row in rows]


def test_a_page_beyond_the_limit_and_the_ratio_is_not_opened(tmp_path):
    data = parquet({"x": [""] * 500 + ["x" * 65 * LIMIT]}, compression="zstd", use_dictionary=False)

    [finding] = read(tmp_path, data, {"x": "string"}).findings

    assert "grows to over 500 times" in finding.message


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "brotli", "zstd", "lz4"])
def test_the_pages_give_the_length_of_the_longest_row(version, compression):
    lengths = np.random.default_rng(0).geometric(0.1, (300, 3)) - 1
    rows = [[["a"] * length for length in row] for row in lengths]
    data = parquet({"x": rows}, compression=compression, data_page_version=version, data_page_size=1)
    file = pq.ParquetFile(pa.BufferReader(data))

    most = pages.most_values_in_a_row(
        pa.BufferReader(data), file.metadata.row_group(0).column(0), file.schema.column(0)
    )

    assert most == lengths.clip(1).sum(axis=1).max()


def test_a_file_that_is_read_in_ranges_is_measured_too(tmp_path):
    noise = [np.random.default_rng(0).bytes(LIMIT // 2) + bytes([at]) for at in range(4)]
    data = parquet({"noise": noise, "x": [[], [], [], [0] * 200_000]})

    [finding] = read(tmp_path, data, NUMBERS).findings

    assert "beyond the limit" in finding.message


def test_very_many_rows_in_a_few_bytes_are_refused(tmp_path):
    data = parquet({"x": pa.nulls(2 * LIMIT, pa.int64())}, compression="zstd", write_statistics=False)

    [finding] = read(tmp_path, data, {"x": {"type": "int64", "optional": True}}).findings

    assert "the limit is 500 rows to a byte" in finding.message


def test_constant_columns_are_read_at_any_ratio(tmp_path):
    rows = read(tmp_path, parquet({"x": [[1] * 512] * 500}, compression="zstd"), NUMBERS).clean

    assert rows == [{"x": [1] * 512}] * 500
