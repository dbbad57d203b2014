"""Large text files in pieces, many small ones together, and the limits."""

import gzip
import json
import threading
import tracemalloc
from datetime import datetime

import pyarrow as pa
import pytest

from tests.support.reading import read
from tfr_ops.errors import StoreError
from tfr_ops.limits import MAX_TEXT_RECORD_SIZE
from tfr_ops.readers.csv.reader import CsvReader
from tfr_ops.readers.text.stream import Unreadable, joined_blocks
from tfr_ops.spec import Feature, Source
from tfr_ops.storage.local import LocalStore

FEATURES = {"id": "int64", "text": "string"}


def run_cut(project, data, features, unit_size):
    project.put("data", data)
    project.spec(features, source={"unit_size": unit_size}, bad_records={"max_fraction": 0.5})
    result = project.run()
    assert result.status != "blocked"
    return project.rows(), [(reject.line, reject.reason) for reject in project.quarantine(result)]


@pytest.mark.parametrize("unit_size", [13, 37, 10_000])
def test_quoted_line_breaks_and_line_numbers_do_not_depend_on_where_a_file_is_cut(project, unit_size):
    trap = "a, b\r\n7,looks like a row\r\n8,so does this"
    lines = ["Title", "id,text", f'1,"{trap}"', "x,bad", "", '2,"open', "3,plain", f'4,"{trap}"', "y,bad", "5,last"]
    rows, faults = run_cut(project, "\r\n".join(lines), FEATURES, unit_size)

    assert sorted(tuple(row.values()) for row in rows) == [(1, trap), (3, "plain"), (4, trap), (5, "last")]
    assert faults == [(6, "not an int64"), (8, "unclosed quote"), (13, "not an int64")]


@pytest.mark.parametrize("ending", ["\n", "\r\n\r\n"])
def test_json_lines_give_the_same_shards_however_they_are_cut(project, ending):
    data = ending.join("{oops" if n == 7 else json.dumps({"id": n, "text": "x" * n}) for n in range(12))
    rows, faults = run_cut(project, data, FEATURES, 29)

    assert (rows, faults) == run_cut(project, data, FEATURES, 10_000)
    assert (len(rows), faults) == (11, [(7 * ending.count("\n") + 1, "not JSON")])


def test_one_notation_holds_for_all_pieces_of_a_file(project):
    data = "x;day\n" + "1.250;01/02/2020\n" * 40_000 + "0,5;13/02/2020\n" * 2500
    rows, faults = run_cut(project, data, {"x": "float32", "day": "timestamp"}, "200kB")

    assert {tuple(row.values()) for row in rows} == {(1250, datetime(2020, 2, 1)), (0.5, datetime(2020, 2, 13))}
    assert faults == []


class Watched(LocalStore):
    def __init__(self, root, on_read):
        super().__init__(root)
        self.on_read = on_read

    def read(self, key, start=0, end=None, *, etag=None):
        self.on_read(key, start)
        return super().read(key, start, end, etag=etag)


def csv_reader(folder, on_read=lambda key, start: None, **source):
    store = Watched(folder, on_read)
    reader = CsvReader(store, Source(uri=str(folder), **source), {"id": Feature(type="int64")})
    return reader, list(reader.plan(sorted(store.list(), key=lambda info: info.key)))


def test_small_files_are_not_read_by_planning_and_are_then_fetched_together_into_one_chunk(tmp_path):
    for number in range(40):
        (tmp_path / f"{number:02}.csv").write_text(f"id\n{number}\n")
    together = threading.Barrier(20, timeout=20)
    reader, pieces = csv_reader(tmp_path, lambda key, start: together.wait())

    (chunk,) = reader.read(pieces)

    assert chunk.table["id"].to_pylist() == [str(number) for number in range(40)]
    assert (chunk.files[39].as_py(), chunk.lines[39]) == ("39.csv", 2)


def test_a_large_file_is_cut_unless_it_is_compressed(tmp_path):
    data = b"id\n" + b"".join(b"%d\n" % number for number in range(2000))
    (tmp_path / "a.csv").write_bytes(data)
    (tmp_path / "b.csv").write_bytes(gzip.compress(data))
    assert [piece.key for piece in csv_reader(tmp_path, unit_size=1000)[1]] == ["a.csv"] * 9 + ["b.csv"]


def test_a_line_beyond_the_limit_is_quarantined_without_being_held(tmp_path):
    with open(tmp_path / "a.csv", "wb") as file:
        file.write(b"id\n" + b"1\n" * 200)
        file.seek(5 * MAX_TEXT_RECORD_SIZE)
        file.write(b"\n2\n")
    reader, pieces = csv_reader(tmp_path, unit_size="1GB")
    tracemalloc.start()
    try:
        chunks = list(reader.read(pieces))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert [(reject.line, reject.reason) for chunk in chunks for reject in chunk.rejects] == [(202, "too long")]
    assert (chunks[-1].table["id"].to_pylist(), list(chunks[-1].lines)) == (["2"], [203])
    assert peak < 3 * MAX_TEXT_RECORD_SIZE


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (gzip.compress(b"id\n" + b"1\n2\n" * 1000)[:-12], "damaged or truncated"),
        (pa.compress(b"id\n1\n2\n", "zstd", asbytes=True)[:-2], "damaged or truncated"),
        (
            pa.compress(b"id\n", "zstd", asbytes=True) + pa.compress(b"1\n" * 2**20, "zstd", asbytes=True) * 500,
            "500 times",
        ),
        (b"PK\x03\x04 a workbook", "save the sheet as CSV"),
        (bytes(range(256)), "not text"),
    ],
    ids=["gzip", "zstd", "bomb", "xlsx", "binary"],
)
def test_a_file_that_cannot_be_read_is_an_error_that_names_it(tmp_path, data, said):
    result = read(tmp_path, {"a.csv": data, "b.csv": "id\n7\n"}, {"id": "int64"})

    assert (result.rows[-1], len(result.rows) < 2**20) == ({"id": 7}, True)
    assert [(found.severity, found.message[:6], said in found.message) for found in result.findings] == [
        ("error", "a.csv ", True)
    ]


def test_a_failing_store_is_not_taken_for_a_damaged_file(tmp_path):
    def fail_later(key, start):
        if start:
            raise StoreError("The store is down.")

    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"id\n" + b"1\n" * 2**20, compresslevel=0))
    reader, pieces = csv_reader(tmp_path, fail_later)
    with pytest.raises(StoreError, match="down"):
        list(reader.read(pieces))


def test_joined_blocks_lose_nothing_before_a_fault():
    def cut_file():
        yield from (b"ab", b"cd", b"e")
        raise Unreadable("is cut")

    given = []
    with pytest.raises(Unreadable):
        given.extend(joined_blocks(cut_file(), 3))
    assert given == [b"abcd", b"e", b""]
    assert list(joined_blocks([b"ab", b"cd", b"e"], 3)) == [b"abcd", b"e"]
