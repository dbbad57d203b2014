"""How well and how fast `shuffle=True` mixes three days in default shards, from disk and from S3.

python -m benchmarks.loaders_shuffle [--rows 2200000] [--padding 0] [--folder KEEP] [--graph]

Each pass runs in a new process with an empty cache. S3 is MinIO, which must be on PATH, and each request to it is
delayed by 20 ms.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import tfr_ops
from benchmarks.harness import in_new_process, median_of, write_spec
from tests.support.project import LIGHT
from tests.support.proxy import proxy
from tests.support.s3_server import CREDENTIALS, s3_server

DAYS = 3
BUCKET = "shuffle"
BATCH_SIZE = 4096


def publish(folder, compression, rows, padding):
    shards = {"compression": compression}
    features = {"id": "int64", "day": "int64"} | ({"padding": "bytes"} if padding else {})
    spec = write_spec(
        folder, compression, source="raw/{partition}/", features=features, validation=LIGHT, shards=shards
    )
    for day in range(DAYS):
        source = folder / f"raw/day-{day}/rows.parquet"
        if not source.exists():
            source.parent.mkdir(parents=True)
            random = np.random.default_rng(day)
            columns = {"id": np.arange(rows) + day * rows, "day": np.full(rows, day)}
            if padding:
                columns["padding"] = [random.bytes(padding) for _ in range(rows)]
            pq.write_table(pa.table(columns), source)
        dataset = tfr_ops.run(spec, f"day-{day}").dataset
    return Path(dataset)


def one_pass(uri, warm_up, graph):
    def batches(dataset):
        options = {"batch_size": BATCH_SIZE, "features": ["id", "day"], "shuffle": True}
        return dataset.to_tf(graph=True, **options).as_numpy_iterator() if graph else dataset.to_numpy(**options)

    with tempfile.TemporaryDirectory() as cache:
        next(iter(batches(tfr_ops.open_dataset(warm_up, cache_dir=cache))))
        dataset = tfr_ops.open_dataset(uri, cache_dir=cache)
        began = time.perf_counter()
        cpu_began = time.process_time()
        first = None
        one_day = []
        id_sum = 0
        for batch in batches(dataset):
            first = first or time.perf_counter() - began
            one_day.append(batch["day"].min() == batch["day"].max())
            id_sum += int(batch["id"].sum())
        seconds = time.perf_counter() - began
        cpu = time.process_time() - cpu_began
    records = dataset.num_records()
    assert id_sum == records * (records - 1) // 2
    [peak] = [line.split()[1] for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line]
    return cpu, (
        f"{records / seconds:>10,.0f} records/s, {cpu / records * 1e6:.2f} CPU-µs a record, "
        f"first batch after {first:.2f} s, peak {int(peak) // 1024} MiB, "
        f"{sum(one_day)} of {len(one_day)} batches hold one day"
    )


def main():
    import boto3

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_200_000, help="of each day")
    parser.add_argument("--padding", type=int, default=0, help="random bytes in each row")
    parser.add_argument("--folder", type=Path, help="keep the datasets here for the next run")
    parser.add_argument("--graph", action="store_true", help="measure to_tf(graph=True) and not to_numpy")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        s3_server(Path(scratch)) as direct,
        proxy(direct, delay=0.02) as slow,
    ):
        os.environ.update(CREDENTIALS, AWS_ENDPOINT_URL=slow.endpoint)
        client = boto3.client("s3", endpoint_url=direct)
        client.create_bucket(Bucket=BUCKET)
        folder = arguments.folder or Path(scratch)
        (folder / "small").mkdir(parents=True, exist_ok=True)
        warm_up = publish(folder / "small", "gzip", 10, 0)
        for compression in ("none", "gzip"):
            local = publish(folder, compression, arguments.rows, arguments.padding)
            for path in filter(Path.is_file, local.rglob("*")):
                client.upload_file(str(path), BUCKET, f"{compression}/{path.relative_to(local)}")
            for place, uri in (("disk", local), ("S3", f"s3://{BUCKET}/{compression}")):
                _, result = median_of(in_new_process, one_pass, uri, warm_up, arguments.graph)
                print(f"{compression:5}{place:5}{result}", flush=True)


if __name__ == "__main__":
    main()
