"""Many small partitions: a day of a backfill, a run with nothing to do, and a loader's first batch from S3.

S3 is MinIO, which must be on PATH, and each request to it is delayed by 20 ms. The cache is empty.
"""

import os
import random
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import date, timedelta
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import psutil

import tfr_ops
from benchmarks import loaders_shuffle
from benchmarks.harness import at_most, data_folder, in_new_process, median_of, write_spec
from benchmarks.history import command
from benchmarks.taxi import FEATURES
from tests.support.project import LIGHT
from tests.support.proxy import proxy
from tests.support.s3_server import CREDENTIALS, s3_server
from tests.support.store_calls import store_calls
from tfr_ops.profiles.window import WINDOW
from tfr_ops.storage import fetch_ahead, open_store

ROWS = 100
TIMED_DAYS = 40
PARTITIONS = 3000
WIDE_ROWS = 400_000
FEW_COLUMNS = ["company", "payment_type", "fare", "trip_miles", "trip_seconds"]
BUCKET = "small"
LOADER = {"batch_size": 256, "shuffle": True}


def small_partitions(folder, scale):
    days = write_days(folder, max(round(PARTITIONS * scale), WINDOW + TIMED_DAYS + 1))
    for columns in (FEW_COLUMNS, list(FEATURES)):
        seconds = in_new_process(backfill, folder, days, columns)
        at_most(f"a day of {ROWS} rows and {len(columns)} columns, all checks", seconds * 1000, 54, "CPU-ms")

    spec = spec_of(folder, "many", ["fare", "trip_seconds"], validation=LIGHT)
    command("run", spec, "--workers", 1)
    with store_calls() as calls:
        assert command("run", spec).endswith(f"{len(days):,} unchanged\n")
    at_most(f"a run with nothing to do, {len(days):,} partitions", len(calls) / len(days), 3, "store calls each")
    requests, seconds = first_batches(folder, folder / "out/many")
    at_most("the first shuffled batch from S3", requests, 150, "requests")
    at_most("a shuffled resume from S3", seconds, 2, "s")


def large_resume(folder, scale):
    """The same resume in three days of large shards."""
    for compression in ("none", "gzip"):
        dataset = loaders_shuffle.publish(folder, compression, round(WIDE_ROWS * scale), padding=1000)
        _, seconds = first_batches(folder, dataset)
        at_most(f"a shuffled resume from S3, rows of 1 kB, compression {compression}", seconds, 2, "s")
        shutil.rmtree(dataset)


def write_days(folder, count):
    """Each has other trips than the days near it."""
    header, *trips = (data_folder() / "taxi/taxi.csv").read_text().splitlines()
    random.Random(0).shuffle(trips)
    days = [str(date(2015, 1, 1) + timedelta(number)) for number in range(count)]
    for number, day in enumerate(days):
        start = number % (len(trips) // ROWS) * ROWS
        (folder / "raw" / day).mkdir(parents=True)
        (folder / "raw" / day / "trips.csv").write_text("\n".join([header, *trips[start : start + ROWS], ""]))
    return days


def spec_of(folder, name, columns, **sections):
    source = {"uri": "raw/{partition}/", "ignore": ["*"]}
    return write_spec(
        folder, name, source=source, features={column: FEATURES[column] for column in columns}, **sections
    )


def backfill(folder, days, columns):
    """The CPU seconds of a day once the gate has its full history, with those of the checks' own processes."""
    spec = spec_of(folder, f"columns{len(columns)}", columns)
    dataset = folder / "out" / spec.stem
    history = dataset.with_suffix(".history")

    def run(names):
        output = command("run", spec, "--workers", 1, *(f"--partition={name}" for name in names))
        assert output.endswith(f"{len(names)} published\n")

    def seconds_of_a_day():
        shutil.rmtree(dataset)
        shutil.copytree(history, dataset)
        began = cpu_seconds()
        run(days[WINDOW : WINDOW + TIMED_DAYS])
        return (cpu_seconds() - began) / TIMED_DAYS

    run(days[:WINDOW])
    shutil.copytree(dataset, history)
    return median_of(seconds_of_a_day)


def cpu_seconds():
    children = (child.cpu_times() for child in psutil.Process().children(recursive=True))
    return time.process_time() + sum(times.user + times.system for times in children)


def first_batches(folder, dataset):
    """From S3: the requests for the first batch of an epoch, and the seconds for that of a resume in its middle."""
    import boto3

    (folder / "small").mkdir(exist_ok=True)
    small = loaders_shuffle.publish(folder / "small", "gzip", 10, padding=10)
    loader = tfr_ops.open_dataset(dataset).to_numpy(**LOADER)
    loader.set_epoch(0, first_batch=len(loader) // 2)
    with (
        tempfile.TemporaryDirectory(dir=folder) as server,
        s3_server(Path(server)) as direct,
        proxy(direct, delay=0.02) as slow,
    ):
        with patch.dict(os.environ, CREDENTIALS, AWS_ENDPOINT_URL=direct):
            boto3.client("s3", endpoint_url=direct).create_bucket(Bucket=BUCKET)
            upload(dataset)

        def first_batch(state):
            slow.counts.clear()
            with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(1, get_context("spawn")) as process:
                seconds = process.submit(seconds_to_first_batch, slow.endpoint, small, cache, state).result()
            return seconds, slow.counts.total()

        requests = median_of(lambda: first_batch(None)[1])
        seconds, _ = median_of(first_batch, loader.state_dict())
    return requests, seconds


def upload(dataset):
    """Only what a loader may read."""
    patterns = "latest", "versions/*", "pages/*", "builds/*/manifest.json", "builds/*/*.tfrecord*", "builds/*/*.index"
    paths = [path for pattern in patterns for path in dataset.glob(pattern)]
    store = open_store(f"s3://{BUCKET}/data")
    list(fetch_ahead(lambda path: store.write(str(path.relative_to(dataset)), path.read_bytes()), paths, ahead=4))


def seconds_to_first_batch(endpoint, small, cache, state):
    """From opening the dataset, in a new process. A batch of a small dataset has loaded the kernels."""
    os.environ.update(CREDENTIALS, AWS_ENDPOINT_URL=endpoint)
    next(iter(tfr_ops.open_dataset(small, cache_dir=cache).to_numpy(**LOADER)))
    began = time.perf_counter()
    loader = tfr_ops.open_dataset(f"s3://{BUCKET}/data", cache_dir=cache).to_numpy(**LOADER)
    if state:
        loader.load_state_dict(state)
    next(iter(loader))
    return time.perf_counter() - began
