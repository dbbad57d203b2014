"""The CPU time of each interface that users call, on a small and a large dataset of each kind of record.

    python -m benchmarks.interfaces [KIND ...] [--only GROUP ...]

A call's seconds on the small dataset are about its fixed cost. The rest is given for one record, to be set against
`run`, which does the most with each. The groups are commands, loaders, serving and airflow.
"""

import argparse
import json
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

import tfr_ops
from benchmarks.harness import REPOSITORY, measure, median_of, write_spec
from benchmarks.record_kinds import KINDS, REQUESTS

SMALL = 200
REQUEST_BATCH = 64
SINGLE_REQUESTS = 200


class Input(NamedTuple):
    spec: Path
    records: int
    requests: list[dict]

    @property
    def folder(self):
        return self.spec.parent

    @property
    def uri(self):
        return self.folder / "out" / self.spec.stem


def publish_input(kind, folder, records):
    """The dataset has the name of the folder."""
    (folder / "raw").mkdir(parents=True)
    requests = kind.write(folder / "raw", records)
    spec = write_spec(folder, folder.name, source=f"{folder}/raw/", **kind.sections)
    tfr_ops.run(spec, workers=1)
    return Input(spec, records, requests)


def command(*arguments, **options):
    return measure("-m", "tfr_ops", *arguments, **options).cpu_seconds


def commands(given):
    """Yields the name of each, the number of records that it takes, and its seconds. So do the other groups."""

    def anew(target, *arguments):
        shutil.rmtree(target, ignore_errors=True)
        return command(*arguments)

    copy = given.folder / "copy"
    yield "run", given.records, median_of(anew, given.uri, "run", given.spec, "--workers", 1)
    yield "init", given.records, median_of(command, "init", given.folder / "raw")
    for name in ("verify", "show", "head"):
        yield name, given.records, median_of(command, name, given.uri)
    yield "export", given.records, median_of(anew, copy, "export", given.uri, copy)
    for name in ("doctor", "check"):
        yield name, given.records, median_of(command, name, *tfr_ops.open_dataset(given.uri).files("train"))
    if not any(isinstance(value, bytes) for value in given.requests[0].values()):
        logs = given.folder / "logs.jsonl"
        logs.write_text("".join(json.dumps(row, default=str) + "\n" for row in given.requests))
        yield "skew", len(given.requests), median_of(command, "skew", given.uri, logs, exit_codes=(0, 3))


def in_this_process(work, *arguments):
    """The median of its seconds, after a first call for the imports and for what is kept between calls."""

    def seconds():
        began = time.process_time()
        work(*arguments)
        return time.process_time() - began

    seconds()
    return median_of(seconds)


def call_on_each(function, arguments):
    for argument in arguments:
        function(argument)


def loaders(given):
    def drain(make_loader):
        for _ in make_loader("train"):
            pass

    dataset = tfr_ops.open_dataset(given.uri)
    makers = {
        "to_arrow": dataset.to_arrow,
        "to_numpy": partial(dataset.to_numpy, batch_size=256),
        "to_numpy with origins": partial(dataset.to_numpy, batch_size=256, origin=True),
        "to_torch": partial(dataset.to_torch, batch_size=256),
        "to_tf": partial(dataset.to_tf, batch_size=256),
        "to_tf as a graph": partial(dataset.to_tf, batch_size=256, graph=True),
    }
    for name, make_loader in makers.items():
        yield name, given.records, in_this_process(drain, make_loader)
    source = dataset.source("train")
    rows = np.random.default_rng(0).permutation(len(source))[: int(given.records * REQUESTS)].tolist()
    yield "source", len(rows), in_this_process(call_on_each, source.__getitem__, rows)
    yield "source in batches", len(rows), in_this_process(call_on_each, source.__getitems__, in_batches(rows))


def in_batches(items, size=REQUEST_BATCH):
    return [items[first : first + size] for first in range(0, len(items), size)]


def serving(given):
    import tensorflow as tf

    dataset = tfr_ops.open_dataset(given.uri)
    features = [name for name in dataset.features if name != "label"]
    preprocess = partial(dataset.preprocess, features=features)
    batches = in_batches(given.requests)
    singles = in_batches(given.requests[:SINGLE_REQUESTS], 1)
    yield "preprocess", len(given.requests), in_this_process(call_on_each, preprocess, batches)
    yield "preprocess, one by one", len(singles), in_this_process(call_on_each, preprocess, singles)

    exported = str(given.folder / "exported")
    yield "making the layer", given.records, in_this_process(dataset.preprocessing_layer, features)
    layer = dataset.preprocessing_layer(features)
    yield "exporting the layer", given.records, in_this_process(export, layer, exported)
    serve = tf.saved_model.load(exported)
    for name, requests in (("the exported layer", batches), ("the same, one by one", singles)):
        tensors = [as_tensors(rows, layer.serving_signature) for rows in requests]
        yield name, sum(map(len, requests)), in_this_process(call_on_each, serve.serve, tensors)


def export(layer, folder):
    import keras

    archive = keras.export.ExportArchive()
    archive.add_endpoint("serve", lambda request: layer(request), input_signature=[layer.serving_signature])
    archive.write_out(folder, verbose=False)


def as_tensors(rows, signature):
    """The requests as a client would send them to the exported layer."""
    import tensorflow as tf

    tensors = {}
    for name, column in zip(rows[0], pa.Table.from_pylist(rows).columns, strict=True):
        dtype = signature[name].dtype
        tensors[f"{name}_mask"] = tf.constant(column.is_valid().to_pylist())
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.string())
        if pa.types.is_list(column.type):
            lists = tf.ragged.constant(column.to_pylist(), dtype, ragged_rank=1)
            tensors[name] = lists.to_tensor()
            tensors[f"{name}_lengths"] = lists.row_lengths()
        else:
            tensors[name] = tf.constant([0 if value is None else value for value in column.to_pylist()], dtype)
    return {name: tensors[name] for name in signature}


def airflow(*inputs):
    """A list for each input, since one start of Airflow serves them all."""
    result = inputs[0].folder / "airflow.json"
    measure("-m", "benchmarks.in_airflow", result, *(given.spec for given in inputs), folder=REPOSITORY)
    times = json.loads(result.read_text())
    return [[(name, given.records, seconds) for name, seconds in times[given.spec.stem].items()] for given in inputs]


def on_each(group):
    return lambda *inputs: [list(group(given)) for given in inputs]


GROUPS = {"commands": on_each(commands), "loaders": on_each(loaders), "serving": on_each(serving), "airflow": airflow}


def compare(small, large):
    for (name, few, fixed), (_, many, seconds) in zip(small, large, strict=True):
        each = 1e6 * max(seconds - fixed, 0) / (many - few)
        print(f"  {name:36} {fixed:6.2f} {seconds:6.2f} {each:9.1f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kinds", nargs="*", help=f"by default all: {', '.join(KINDS)}")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS, help="the groups of interfaces")
    options = parser.parse_args()
    for name in options.kinds or KINDS:
        kind = KINDS[name]
        with tempfile.TemporaryDirectory() as folder:
            small = publish_input(kind, Path(folder, "small"), SMALL)
            large = publish_input(kind, Path(folder, "large"), kind.large)
            print(f"{name}: s of CPU for {SMALL} and for {kind.large:,} records, and µs for each further one")
            for group in options.only:
                compare(*GROUPS[group](small, large))


if __name__ == "__main__":
    main()
