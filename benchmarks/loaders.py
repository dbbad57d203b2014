"""Our loaders against tf.data pipelines written by hand and against PyPI's `tfrecord`, on the taxi trips.

python -m benchmarks.loaders [--copies 40] [--batch-size 256]
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tfr_ops
from benchmarks.harness import RUNS, data_folder, in_new_process, write_spec
from benchmarks.images import photo_spec
from benchmarks.taxi import FEATURES, ROWS, TYPES, write_taxi
from tfr_ops.extras import require

TEXT = [name for name, kind in TYPES.items() if kind == "string"]


def publish(folder, copies):
    write_taxi(data_folder(), folder / "taxi.csv", copies * ROWS)
    sections = {"shards": {"target_size": copies * 2**20}, "validation": {"tensorflow": False, "tfdv": False}}
    result = tfr_ops.run(write_spec(folder, "taxi", source="taxi.csv", features=FEATURES, **sections))
    return tfr_ops.open_dataset(result.dataset)


def tensorflow_loaders(dataset, batch_size):
    tf = require("tensorflow")
    files, description, auto = dataset.files(), dataset.feature_spec(), tf.data.AUTOTUNE

    def tuned(records):
        batches = records.batch(batch_size)
        return batches.map(
            lambda records: tf.io.parse_example(records, description), auto, deterministic=False
        ).prefetch(auto)

    single = tf.data.TFRecordDataset(files).map(lambda record: tf.io.parse_single_example(record, description))
    return {
        "to_tf": dataset.to_tf(batch_size=batch_size),
        "to_tf, shuffled": dataset.to_tf(batch_size=batch_size, shuffle=True),
        "graph=True": dataset.to_tf(batch_size=batch_size, graph=True),
        "graph=True, shuffled": dataset.to_tf(batch_size=batch_size, shuffle=True, graph=True),
        "parse_single_example": single.batch(batch_size).prefetch(auto),
        "hand-tuned, one reader": tuned(tf.data.TFRecordDataset(files, buffer_size=2**23)),
        "hand-tuned, parallel reads": tuned(tf.data.TFRecordDataset(files, buffer_size=2**23, num_parallel_reads=auto)),
    }


def torch_loaders(dataset, batch_size):
    from tfrecord.torch.dataset import TFRecordDataset
    from torch.utils.data import ChainDataset, DataLoader

    # It has no defaults, and its batches need equal keys, so a transform fills the gaps.
    fills = {
        name: b"" if feature.type == "string" else np.zeros(1, feature.type)
        for name, feature in dataset.features.items()
    }
    theirs = [
        TFRecordDataset(f"{dataset.uri}/{shard.path}", f"{dataset.uri}/{shard.index}", transform=fills.__or__)
        for shard in dataset.shards()
    ]
    loaders = {"to_numpy": dataset.to_numpy(batch_size=batch_size)}
    for workers in (0, 2):
        options = {"num_workers": workers, "multiprocessing_context": "fork" if workers else None}
        loaders[f"to_torch, {workers} workers"] = DataLoader(dataset.to_torch(batch_size=batch_size), None, **options)
        loaders[f"tfrecord, {workers} workers"] = DataLoader(ChainDataset(theirs), batch_size, **options)
    return loaders


def contents(batches):
    """What must agree, whatever the order: each feature's sorted values."""
    columns = {}
    for batch in batches:
        for name, values in batch.items():
            columns.setdefault(name, []).append(np.asarray(values, object if name in TEXT else None).ravel())
    return {name: np.sort(np.concatenate(parts)) for name, parts in columns.items()}


def seconds(batches):
    """On the clock, and of CPU time with that of finished workers."""
    clock, cpu = time.perf_counter(), sum(os.times()[:4])
    for _ in batches:
        pass
    return time.perf_counter() - clock, sum(os.times()[:4]) - cpu


def measure(make, uri, arguments):
    dataset = tfr_ops.open_dataset(uri)
    records, expected, times = dataset.num_records(), contents(dataset.to_numpy(batch_size=4096)), {}
    for name, batches in make(dataset, arguments.batch_size).items():
        found = contents(batches)  # This pass also warms it up.
        if found.keys() != expected.keys() or not all(np.array_equal(found[name], expected[name]) for name in found):
            sys.exit(f"{name} gives other values than to_numpy.")
        times[name] = clock, cpu = np.median([seconds(batches) for _ in range(RUNS)], axis=0)
        print(f"{name:28} {records / clock:>11,.0f} records/s {cpu / records * 1e6:>7.2f} CPU-µs a record")
    return times


def photos(uri):
    """graph=True against decoding each record in a parallel map, with the same accurate DCT."""
    tf, dataset = require("tensorflow"), tfr_ops.open_dataset(uri)

    def decode(record):
        data = tf.io.parse_single_example(record, {"image": tf.io.FixedLenFeature([], tf.string)})["image"]
        return {"image": tf.io.decode_jpeg(data, 3, dct_method="INTEGER_ACCURATE")}

    records = tf.data.TFRecordDataset(dataset.files(), buffer_size=2**23)
    tuned = records.map(decode, tf.data.AUTOTUNE).batch(64).prefetch(tf.data.AUTOTUNE)
    ours = dataset.to_tf(batch_size=64, features=["image"], graph=True)
    if not all(np.array_equal(one["image"], other["image"]) for one, other in zip(ours, tuned, strict=True)):
        sys.exit("graph=True gives other pixels than the hand-tuned pipeline.")
    own, other = np.median([[seconds(ours), seconds(tuned)] for _ in range(RUNS)], axis=0)
    return other / own


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=40, help="of the 15,002 trips")
    parser.add_argument("--batch-size", type=int, default=256)
    arguments = parser.parse_args()
    times = {}
    # `tfrecord` and TensorFlow cannot share a process, and the former is too slow for the whole table.
    for make, copies in ((tensorflow_loaders, arguments.copies), (torch_loaders, max(1, arguments.copies // 10))):
        with tempfile.TemporaryDirectory() as folder:
            dataset = publish(Path(folder), copies)
            print(f"{dataset.num_records():,} records in {len(dataset.files())} shards", flush=True)
            times |= in_new_process(measure, make, dataset.uri, arguments)
    print("All gave the same values. Each ratio takes the faster form of both sides.")
    pairs = [("to_tf", "parse_single_example"), ("to_tf", "hand-tuned"), ("graph=True", "hand-tuned")]
    for ours, theirs in [*pairs, ("to_torch", "tfrecord")]:
        own, other = (
            np.min([times[name] for name in times if name.startswith(side)], axis=0) for side in (ours, theirs)
        )
        by_clock, by_cpu = other / own
        print(f"{ours} is {by_clock:.2f} times as fast as {theirs}, and {by_cpu:.2f} times by CPU time")
    with tempfile.TemporaryDirectory() as folder:
        spec = photo_spec(Path(folder), "photos", 2000, validation={"tensorflow": False, "tfdv": False})
        by_clock, by_cpu = in_new_process(photos, tfr_ops.run(spec).dataset)
    print(f"On photos, graph=True is {by_clock:.2f} times as fast as hand-tuned, and {by_cpu:.2f} times by CPU time")


if __name__ == "__main__":
    main()
