"""Parquet."""

import io
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.reading import optional, read
from tfr_ops.readers.conform import conform
from tfr_ops.readers.parquet import batches as parquet_batches
from tfr_ops.readers.parquet.reader import ParquetReader
from tfr_ops.spec import Feature, Source
from tfr_ops.storage import open_store

EXPORTS = Path(__file__).parents[1] / "fixtures/exports"


def parquet(columns, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(columns) if isinstance(columns, dict) else columns, file, **options)
    return file.getvalue()


def test_zero_false_and_empty_text_are_values_and_null_is_missing(project):
    columns = {"i": [0, 1, None], "f": [0.0, 1.0, None], "b": [False, True, None], "s": ["", "x", None]}
    project.put("a.parquet", parquet(columns))
    kinds = {"i": "int64", "f": "float32", "b": "bool", "s": "string"}
    project.spec({name: optional(kind) for name, kind in kinds.items()}, shards={"shuffle": False})

    assert project.run().status == "published"
    assert project.rows() == pa.table(columns).to_pylist()


def test_structs_lists_maps_decimals_times_and_dictionaries(tmp_path):
    columns = {
        "user": [{"name": "a", "home": {"zip": 7}}, None],
        "boxes": [[{"x": 1, "y": 2}, {"x": 3, "y": 4}], []],
        "counts": pa.array([[("k", 5)], None], pa.map_(pa.string(), pa.int64())),
        "price": [Decimal("1.10"), Decimal("-2.25")],
        "at": pa.array([0, 1000], pa.timestamp("ms", "Europe/Oslo")),
        "kind": pa.array(["x", "y"]).dictionary_encode(),
        "blob": [b"\xff", b""],
    }
    features = {
        "user.home.zip": optional("int64"),
        "price": "float64",
        "at": "timestamp",
        "kind": "string",
        "blob": "bytes",
    }
    features |= dict.fromkeys(["boxes.y", "counts.value"], optional("int64", shape=[None]))

    result = read(tmp_path, parquet(columns), features, ignore=["user", "counts.key"])

    assert [list(row.values()) for row in result.rows] == [
        [7, 1.1, datetime(1970, 1, 1), "x", b"\xff", [2, 4], [5]],
        [None, -2.25, datetime(1970, 1, 1, 0, 0, 1), "y", b"", [], None],
    ]
    assert [(found.check, found.values) for found in result.findings] == [("undeclared_column", ("boxes.x",))]


def test_small_files_may_differ_in_their_types_and_faults_name_their_own_file(tmp_path):
    files = {"a": parquet({"x": [1.0, 2.0]}), "b": parquet({"x": [3.0, 3.5]}), "c": parquet({"X": ["4"]}), "d": b""}
    result = read(tmp_path, files, {"x": "int64"})

    assert [row["x"] for row in result.rows] == [1, 2, 3, 4]
    assert [reject.describe() for reject in result.rejects] == ['b, record 1, column "x": "3.5" is not an int64.']


def test_a_truncated_file_is_named_and_the_others_are_read(tmp_path):
    data = parquet({"x": [1]})
    result = read(tmp_path, {"a.parquet": data[:-9], "b.parquet": data}, {"x": "int64"})

    assert result.rows == [{"x": 1}]
    assert [(found.severity, found.message[:35]) for found in result.findings] == [
        ("error", "a.parquet cannot be read as Parquet")
    ]


def test_a_large_file_is_cut_between_row_groups_and_shuffled_as_if_it_were_whole(any_project):
    days = ["02/01/2020"] * 2999 + ["13/01/2020"]
    any_project.put("a.parquet", parquet({"x": [*map(str, range(2999)), "?"], "day": days}, row_group_size=500))
    results = []
    for unit_size in ("5kB", "1MB"):
        any_project.spec({"x": "int64", "day": "timestamp"}, source={"unit_size": unit_size})
        assert [reject.index for reject in any_project.quarantine(any_project.run())] == [2999]
        results.append(any_project.rows())

    assert results[0] == results[1]
    assert {row["day"] for row in results[0]} == {datetime(2020, 1, 2)}
    assert sorted(row["x"] for row in results[0]) == list(range(2999))


def test_sparks_int96_times_are_read_as_spark_means_them(tmp_path, conformance_data):
    (tmp_path / "a").write_bytes((conformance_data / "parquet/int96_from_spark.parquet").read_bytes())
    store = open_store(str(tmp_path))
    reader = ParquetReader(store, Source(uri=str(tmp_path)), {"a": Feature(type="timestamp", optional=True)})
    chunk = next(reader.read(list(reader.plan(list(store.list())))))

    micros = next(conform(chunk, reader)).table["a"].cast(pa.int64()).to_pylist()
    assert (micros[0], micros[2], micros[4:]) == (1704141296123456, 253402225200000000, [None, 9089380393200000000])


@pytest.mark.parametrize("options", [{}, {"use_dictionary": False}, {"data_page_version": "2.0"}])
def test_a_page_that_fails_its_checksum_blocks_the_run(project, options):
    data = parquet(
        {"x": ["one", "two"]}, compression="none", write_statistics=False, write_page_checksum=True, **options
    )
    project.put("a.parquet", data)
    project.put("b.parquet", data.replace(b"two", b"twx"))
    project.spec({"x": "string"}, bad_records={"max_fraction": 0.9})

    result = project.run()

    assert result.status == "blocked"
    assert result.findings[0].message.startswith("b.parquet is damaged: a page does not match its checksum")


@pytest.mark.parametrize("encoding", ["DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"])
def test_the_delta_encodings_of_trino_and_duckdb(tmp_path, encoding):
    data = parquet({"x": ["a", None, "ab"]}, use_dictionary=False, column_encoding=encoding)
    assert [row["x"] for row in read(tmp_path, data, {"x": optional("string")}).clean] == ["a", None, "ab"]


def vectors(*rows):
    kind = {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
    return pa.array(rows, pa.struct(kind))


LISTS = {"type": "float32", "shape": [None], "optional": True}


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        ({"v": LISTS}, [[[0, 0, 7, 0]], [[1, 2]]]),
        ({"v.values": LISTS}, [[[0, 0, 7, 0]], [[1, 2]]]),
        ({"v.values": LISTS, "v.indices": LISTS}, [[[7], [2]], [[1, 2], None]]),
    ],
)
def test_a_sparse_vector_has_its_zeros_unless_its_indices_are_read(tmp_path, features, expected):
    data = parquet({"v": vectors((0, 4, [2], [7]), (1, None, None, [1, 2]))})
    assert [list(row.values()) for row in read(tmp_path, data, features).rows] == expected


@pytest.mark.parametrize("vector", [(0, 4, [4], [7]), (0, 4, [-1], [7]), (0, 4, [1, 2], [7]), (0, 2**31 - 1, [], [])])
def test_an_impossible_sparse_vector_is_an_error(tmp_path, vector):
    [finding] = read(tmp_path, parquet({"v": vectors(vector)}), {"v": LISTS}).findings
    assert (finding.severity, 'column "v" has a sparse vector' in finding.message) == ("error", True)


def test_durations_are_microseconds_whatever_the_files_unit(tmp_path):
    counts = {"ms": [2], "ns": [2_000_000, 1], "s": [1], "us": [-5]}
    files = {unit: parquet({"x": pa.array(values, pa.duration(unit))}) for unit, values in counts.items()}

    result = read(tmp_path, files, {"x": "int64"})

    assert [row["x"] for row in result.rows] == [2000, 2000, 1_000_000, -5]
    assert [reject.message for reject in result.rejects] == ['"0.001" is not an int64.']


@pytest.mark.parametrize("frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "2M", "W", "W-MON", "W-SAT", "D", "h", "min", "ms"])
def test_a_period_is_its_start_as_a_timestamp_and_its_count_as_an_int64(tmp_path, frequency):
    periods = pd.PeriodIndex(["1960-05-04 03:02", "2024-01-31 23:59"], freq=frequency)
    data = pd.DataFrame({"x": periods}).to_parquet()

    assert [row["x"] for row in read(tmp_path, data, {"x": "timestamp"}).clean] == list(periods.start_time)
    assert [row["x"] for row in read(tmp_path, data, {"x": "int64"}).clean] == list(periods.asi8)


def test_a_spec_may_read_hugging_faces_labels_as_numbers_or_under_other_names(tmp_path):
    data = (EXPORTS / "huggingface.parquet").read_bytes()
    for feature, expected in (("int64", [1, 0, -1]), (optional("class_label", names=["a", "b"]), ["b", "a", None])):
        assert [row["label"] for row in read(tmp_path, data, {"label": feature}).rows] == expected


TEXTS = [""] * 3000 + ["x" * 2000] * 3000
PLAIN = {"use_dictionary": False, "compression": "zstd"}


@pytest.mark.parametrize(
    ("values", "options"),
    [
        pytest.param(TEXTS, {}, id="repeated"),
        pytest.param(["x" * 50_000] * 100, {}, id="one long value"),
        pytest.param(pa.array(TEXTS).dictionary_encode(), {}, id="categorical"),
        pytest.param([[text] * bool(text) for text in TEXTS], {}, id="in lists"),
        pytest.param([{"text": text} for text in TEXTS], {}, id="in structs"),
        pytest.param([""] * 90_000 + ["x" * 500] * 9000, PLAIN, id="plain"),
        pytest.param([[0] * (len(text) // 20) for text in TEXTS * 2], {}, id="zeros"),
        pytest.param(vectors(*[(0, 5000, [], [])] * 100), {}, id="sparse vectors"),
        pytest.param(TEXTS, PLAIN | {"column_encoding": "DELTA_BYTE_ARRAY"}, id="delta"),
    ],
)
def test_reads_and_chunks_are_bounded_by_their_decoded_bytes(tmp_path, monkeypatch, values, options):
    monkeypatch.setattr(parquet_batches, "CHUNK_SIZE", 2**17)
    monkeypatch.setattr(parquet_batches, "_READ_SIZE", 2**19)
    reads, iter_batches = [], pq.ParquetFile.iter_batches

    def measured(*arguments, **options):
        for batch in iter_batches(*arguments, **options):
            reads.append(batch.nbytes)
            yield batch

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", measured)
    (tmp_path / "a").write_bytes(parquet({"x": values}, **options))
    store = open_store(str(tmp_path))
    reader = ParquetReader(store, Source(uri=str(tmp_path)), {})

    chunks = list(reader.read(list(reader.plan(list(store.list())))))

    assert max(reads) < 2**20 and max(chunk.table.nbytes for chunk in chunks) < 2**18
    assert not any(pa.types.is_dictionary(chunk.table.schema.types[0]) for chunk in chunks)
    assert [position for chunk in chunks for position in chunk.positions] == list(range(len(values)))
