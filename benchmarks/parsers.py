"""The JSON, list and time parsers against libraries, on generated inputs, by CPU time. Both must give the same values.

For lists and times, the library is a bare call of DuckDB, which handles only clean input.
"""

import argparse
import json
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from benchmarks.baselines import library_json
from tfr_ops.features.cast import cast_column
from tfr_ops.readers.conform import conform
from tfr_ops.readers.jsonl.reader import JsonReader
from tfr_ops.records.codec import arrow_type
from tfr_ops.spec import Feature, Source
from tfr_ops.storage import open_store

WORDS = ["the", "quick", "café", "data", "of", "record", "New York", "pipeline", "and", "tensor"]
SQL_TYPES = {"float32": "FLOAT", "int64": "BIGINT", "string": "VARCHAR"}


def feature(kind, *shape, **options):
    return Feature(type=kind, shape=shape, optional=True, **options)


def json_cases(random):
    """Each with its text and its features."""

    def lines(records):
        return "".join(json.dumps(record) + "\n" for record in records)

    columns = {f"count_{at}": feature("int64") for at in range(9)}
    columns |= {f"amount_{at}": feature("float32") for at in range(7)}
    columns |= dict.fromkeys(["company", "payment"], feature("string"))
    counts, amounts = random.integers(10_000, size=(16_000, 9)), (100 * random.random((16_000, 7))).round(4)
    values = zip(counts.tolist(), amounts.tolist(), random.choice(WORDS, (16_000, 2)).tolist(), strict=True)
    table = [dict(zip(columns, first + second + third, strict=True)) for first, second, third in values]
    yield "a table of 18 columns", lines(table), columns
    broken = [line if at % 1000 else line[:99] for at, line in enumerate(lines(table).splitlines(), 1)]
    yield "with 1 bad line in 1,000", "\n".join(broken), columns
    retyped = [record if at % 1000 else record | {"count_0": "7"} for at, record in enumerate(table)]
    yield "with 1 number in 1,000 in quotes", lines(retyped), columns
    yield "as one indented array", json.dumps(table, indent=2), columns
    texts = [{"id": at, "text": " ".join(random.choice([*WORDS, '"so"\n'], 300))} for at in range(3000)]
    yield "long texts", lines(texts), {"id": feature("int64"), "text": feature("string")}


def list_cases(random):
    """Each with its cells, its feature, and whether to compare with DuckDB's cast to a flat list."""
    vectors = random.normal(size=(3000, 128)).round(6).tolist()
    yield "embeddings", list(map(str, vectors)), feature("float32", 128), True
    yield (
        "embeddings as NumPy prints them",
        [str(row).replace(",", "") for row in vectors],
        feature("float32", 128),
        False,
    )
    ids = [str(random.integers(50_000, size=size).tolist()) for size in random.integers(100, size=10_000)]
    yield "token ids", ids, feature("int64", None), True
    tags = [str(random.choice(WORDS, size).tolist()) for size in random.integers(8, size=50_000)]
    yield "tags as Python prints them", tags, feature("string", None), True
    tokens = [json.dumps(random.choice([*WORDS, ","], 20).tolist()) for _ in range(10_000)]
    yield "words and commas", tokens, feature("string", None), False
    boxes = [str(random.random((size, 4)).round(4).tolist()) for size in random.integers(1, 8, size=20_000)]
    yield "boxes", boxes, feature("float32", None, 4), False


def time_cases(random):
    """Each with its cells, its feature, and how it is written."""
    times = [datetime(2020, 1, 1) + timedelta(seconds=at) for at in random.integers(10**8, size=100_000).tolist()]
    for pattern, declared in [
        ("%Y-%m-%dT%H:%M:%S", False),
        ("%d %b %Y %H:%M", False),
        ("%d/%m/%Y", True),
        ("%m/%d/%Y %I:%M:%S %p", True),
    ]:
        cells = [moment.strftime(pattern) for moment in times]
        yield pattern, cells, feature("timestamp", format=pattern if declared else None), pattern


def json_jobs(folder, text, features):
    (folder / "data.json").write_text(text)
    store = open_store(str(folder))
    reader = JsonReader(store, Source(uri=str(folder)), features)
    pieces = list(reader.plan(list(store.list("data.json"))))

    def ours():
        tables, places = [], []
        for chunk in reader.read(pieces):
            if len(chunk.positions):
                [conformed] = conform(chunk, reader)
                tables.append(conformed.table)
                places.append(chunk.positions[conformed.rows])
        return pa.concat_tables(tables), np.concatenate(places)

    return ours, ("Arrow and msgspec", lambda: library_json.read(store.read("data.json"), features))


def column_jobs(cells, feature, sql):
    table, database = pa.table({"cell": cells}), duckdb.connect(config={"threads": 1})

    def ours():
        return pa.table({"cell": cast_column(table["cell"], feature)[0]}), np.zeros(0)

    def duck():
        values = database.from_arrow(table).project(sql).to_arrow_table().column(0)
        return pa.table({"cell": values.cast(arrow_type(feature))}), np.zeros(0)

    return ours, ("DuckDB", duck) if sql else None


def jobs(folder):
    random = np.random.default_rng(0)
    for name, *case in json_cases(random):
        yield f"JSON, {name}", *json_jobs(folder, *case)
    for name, cells, declared, duckdb_reads_it in list_cases(random):
        sql = f"try_cast(cell AS {SQL_TYPES[declared.type]}[])" if duckdb_reads_it else None
        yield f"lists, {name}", *column_jobs(cells, declared, sql)
    for name, cells, declared, pattern in time_cases(random):
        yield f"times, {name}", *column_jobs(cells, declared, f"try_strptime(cell, '{pattern}')")


def best_of(repeats, job):
    """The result, and the least CPU time."""
    result, seconds = job(), []
    for _ in range(repeats):
        began = time.process_time()
        job()
        seconds.append(time.process_time() - began)
    return result, min(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as folder:
        for name, ours, library in jobs(Path(folder)):
            (table, offsets), seconds = best_of(repeats, ours)
            line = f"{name}: {len(table) / seconds:,.0f} rows/s"
            if library:
                (expected, their_offsets), their_seconds = best_of(repeats, library[1])
                assert (table.to_pydict(), offsets.tolist()) == (expected.to_pydict(), their_offsets.tolist()), name
                line += f"; {library[0]} at {seconds / their_seconds:.2f} times that speed"
            print(line, flush=True)


if __name__ == "__main__":
    main()
