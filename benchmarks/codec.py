"""Our encoder and decoder against tfx_bsl's C++ ones on the taxi trips, by CPU time. Goal: encode 4 times as fast."""

import argparse
import time

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import data_folder
from benchmarks.stock import as_stream, stock_process
from tfr_ops.records.arrays import is_valid, list_array, offsets_of, spans_of
from tfr_ops.records.codec import arrow_schema, decode, encode
from tfr_ops.spec import Feature


def taxi_trips():
    path = data_folder() / "taxi/taxi.csv"
    table = pyarrow.csv.read_csv(path, convert_options=pyarrow.csv.ConvertOptions(strings_can_be_null=True))
    types = {pa.float64(): "float32", pa.string(): "string"}
    features = {field.name: Feature(type=types.get(field.type, "int64"), optional=True) for field in table.schema}
    return table.cast(arrow_schema(features)).combine_chunks(), features


def as_lists(table):
    """What tfx_bsl takes. Making it is not timed."""
    columns = [
        column.chunk(0).cast(pa.binary() if column.type == pa.string() else column.type) for column in table.columns
    ]
    lists = [list_array(column.drop_null(), offsets_of(is_valid(column)), is_valid(column)) for column in columns]
    return pa.RecordBatch.from_arrays(lists, table.column_names)


def assert_agree(table, features, ours):
    """Each side decodes the other's records. tfx_bsl writes a missing value as a feature of no kind."""
    expected = as_lists(table)
    theirs, _ = stock_process().call("tfx_codec:encode", as_stream(expected))
    assert decode(spans_of(pa.array(theirs, pa.large_binary())), features).equals(table)
    stream, _ = stock_process().call("tfx_codec:decode", ours.to_pylist())
    decoded = pa.ipc.open_stream(stream).read_next_batch()
    assert sorted(decoded.schema.names) == sorted(features)
    for name in features:
        assert decoded[name].cast(expected[name].type).equals(expected[name]), name


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rows", type=int, default=300_000, help="How many each side handles, in passes over the file."
    )
    rows = parser.parse_args().rows
    table, features = taxi_trips()
    records = encode(table, features)
    assert_agree(table, features, records)
    jobs = {
        "encode": (lambda: encode(table, features), as_stream(as_lists(table))),
        "decode": (lambda: decode(spans_of(records), features), records.to_pylist()),
    }
    passes = max(1, round(rows / len(table)))
    print(f"{passes} passes over {len(table):,} trips with {len(features)} features. The outputs agree.")
    for name, (our_job, their_input) in jobs.items():
        seconds = []
        for _ in range(passes):
            _, their_seconds = stock_process().call(f"tfx_codec:{name}", their_input)
            seconds.append([cpu_seconds(our_job), their_seconds])
        ours, theirs = len(table) / np.median(seconds, axis=0)
        print(f"{name}: tfr-ops {ours:,.0f} rows/s, tfx_bsl {theirs:,.0f} rows/s, ratio {ours / theirs:.1f}")


def cpu_seconds(job):
    began = time.process_time()
    job()
    return time.process_time() - began


if __name__ == "__main__":
    main()
