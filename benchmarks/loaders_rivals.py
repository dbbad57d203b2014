"""`to_torch` against MosaicML Streaming, WebDataset and Grain on ArrayRecord, shuffled, from disk and from S3.

They need an environment of their own, and MinIO on PATH:
pip install . mosaicml-streaming webdataset grain psutil
python -m benchmarks.loaders_rivals [--copies 4] [--photos 2000]

Each loader runs in one process with no DataLoader workers, which would only add CPU time. Every pass over S3 starts
with an empty cache, and each request is delayed by 20 ms.
"""

import argparse
import io
import itertools
import json
import os
import pickle
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import tfr_ops
from benchmarks.harness import data_folder, in_new_process, median_of, write_spec
from benchmarks.images import photo_spec
from benchmarks.taxi import FEATURES, ROWS, TYPES, write_taxi
from tests.support.proxy import proxy
from tests.support.s3_server import CREDENTIALS, s3_server
from tfr_ops.storage import S3Access, StoreAccess, fetch_ahead, open_store

SHARD_BYTES, BUCKET = 4 * 2**20, "bench"
SECTIONS = {"shards": {"target_size": SHARD_BYTES}, "validation": {"tensorflow": False, "tfdv": False}}
COLUMNS = {
    "table": {name: "str" if kind == "string" else kind for name, kind in TYPES.items()},
    "photos": {"image": "bytes", "label": "int64"},
}
BATCH_SIZES, CHECKED = {"table": 256, "photos": 64}, {"table": "trip_seconds", "photos": "label"}


def write_formats(spec, kind, folder):
    """Publish the spec, and write the same records in each rival's format. Return their number and a checksum."""
    from array_record.python.array_record_module import ArrayRecordWriter
    from streaming import MDSWriter
    from webdataset import ShardWriter

    dataset = tfr_ops.open_dataset(tfr_ops.run(spec).dataset)
    os.symlink(dataset.uri, folder / "tfr-ops")
    rows = [
        {
            name: value.decode() if COLUMNS[kind][name] == "str" else value
            for name, value in zip(batch, row, strict=True)
        }
        for batch in dataset.to_numpy(batch_size=4096, features=list(COLUMNS[kind]), decode_images=False)
        for row in zip(*(values.tolist() for values in batch.values()), strict=True)
    ]
    for name in ("webdataset", "grain"):
        (folder / name).mkdir()
    with MDSWriter(out=str(folder / "mosaic"), columns=COLUMNS[kind], size_limit=SHARD_BYTES) as writer:
        for row in rows:
            writer.write(row)
    per_shard = -(-len(rows) // len(dataset.files()))
    with ShardWriter(f"{folder}/webdataset/%05d.tar", maxcount=per_shard, verbose=0) as writer:
        for key, row in enumerate(rows):
            parts = {"json": row} if kind == "table" else {"jpg": row["image"], "cls": row["label"]}
            writer.write({"__key__": f"{key:08d}", **parts})
    for start in range(0, len(rows), per_shard):
        writer = ArrayRecordWriter(f"{folder}/grain/{start:08d}.array_record", "group_size:1,uncompressed")
        for row in rows[start : start + per_shard]:
            writer.write(pickle.dumps(row))
        writer.close()
    return len(rows), sum(row[CHECKED[kind]] for row in rows)


def decoded(row):
    return row | {"image": np.array(Image.open(io.BytesIO(row["image"])))} if "image" in row else row


# Each of these returns an iterator of batches and a function that gives its state, if it has one.


def ours(uri, kind, cache, state):
    dataset = tfr_ops.open_dataset(uri, cache_dir=cache)
    loader = dataset.to_torch(batch_size=BATCH_SIZES[kind], features=list(COLUMNS[kind]), shuffle=True)
    if state:
        loader.load_state_dict(state)
    return iter(loader), loader.state_dict


def mosaic(uri, kind, cache, state):
    from streaming import StreamingDataLoader, StreamingDataset

    class Decoded(StreamingDataset):
        def __getitem__(self, at):
            return decoded(super().__getitem__(at))

    place = {"remote": uri, "local": cache} if "://" in uri else {"local": f"{cache}/link"}
    if "://" not in uri:  # It refuses a folder that an earlier instance has used.
        os.symlink(uri, place["local"])
    loader = StreamingDataLoader(Decoded(**place, shuffle=True, batch_size=BATCH_SIZES[kind]), BATCH_SIZES[kind])
    if state:
        loader.load_state_dict(state)
    return iter(loader), loader.state_dict


def webdataset(uri, kind, cache, state):
    import boto3
    from torch.utils.data import DataLoader
    from webdataset import WebDataset

    store = open_store(uri)
    urls = sorted(store.uri(found.key) for found in store.list())
    if "://" in uri:
        sign = boto3.client("s3").generate_presigned_url
        keys = (url.removeprefix(f"s3://{BUCKET}/") for url in urls)
        urls = [f"pipe:curl -s '{sign('get_object', {'Bucket': BUCKET, 'Key': key})}'" for key in keys]
    samples = WebDataset(urls, shardshuffle=100).shuffle(1000).decode("rgb8")
    rows = samples.map(lambda one: one["json"] if kind == "table" else {"image": one["jpg"], "label": one["cls"]})
    return iter(DataLoader(rows, BATCH_SIZES[kind])), None


def grain(uri, kind, cache, state):
    import grain

    store = open_store(uri)
    keys = sorted(found.key for found in store.list())
    if "://" in uri:  # ArrayRecord does not read S3.
        list(fetch_ahead(lambda key: Path(cache, key).write_bytes(store.read(key)), keys))
    source = grain.sources.ArrayRecordDataSource([f"{cache if '://' in uri else uri}/{key}" for key in keys])
    rows = grain.MapDataset.source(source).shuffle(seed=0).map(lambda record: decoded(pickle.loads(record)))
    # Grain's advice for local data and work that holds the GIL.
    batches = iter(rows.batch(BATCH_SIZES[kind]).to_iter_dataset(grain.ReadOptions(num_threads=0)))
    if state:
        batches.set_state(state)
    return batches, batches.get_state


LOADERS = {"tfr-ops": ours, "mosaic": mosaic, "webdataset": webdataset, "grain": grain}


def measure(name, uri, local, kind, records):
    """Return the count and checksum of a pass, its CPU and clock seconds, and the seconds to a resumed batch."""

    def start(place, state=None):
        return LOADERS[name](place, kind, tempfile.mkdtemp(dir=Path(local).parent), state)

    batches, save = start(local)  # This also warms up the imports.
    for _ in itertools.islice(batches, records // BATCH_SIZES[kind] // 2 if save else 1):
        pass
    state = json.loads(json.dumps(save())) if save else None
    del batches, save
    clock, cpu, count, checksum = time.perf_counter(), sum(os.times()[:4]), 0, 0
    for batch in start(uri)[0]:
        assert kind == "table" or tuple(batch["image"].shape[1:]) == (224, 224, 3)
        count, checksum = count + len(batch[CHECKED[kind]]), checksum + int(batch[CHECKED[kind]].sum())
    cpu, clock, began = sum(os.times()[:4]) - cpu, time.perf_counter() - clock, time.perf_counter()
    if state:
        next(start(uri, state)[0])
    return (count, checksum), cpu, clock, state and time.perf_counter() - began


def compare(kind, folder, expected, uploads):
    for path in (path for name in LOADERS for path in (folder / name).rglob("*") if path.is_file()):
        uploads.write(f"{kind}/{path.relative_to(folder)}", path.read_bytes())
    for place, root in (("disk", folder), ("S3", f"s3://{BUCKET}/{kind}")):
        print(f"{kind}, {expected[0]:,} records, from {place}")
        times = {}
        for name in LOADERS:
            arguments = name, f"{root}/{name}", str(folder / name), kind, expected[0]
            found, cpu, clock, resume = median_of(in_new_process, measure, *arguments)
            assert found == expected, f"{name} gave other records"
            times[name] = cpu, clock
            resumed = f"first resumed batch after {resume:.2f} s" if resume else "cannot resume"
            print(
                f"  {name:11}{cpu / found[0] * 1e6:9.1f} CPU-µs a record{found[0] / clock:11,.0f} a second, {resumed}"
            )
        own = times.pop("tfr-ops")
        by_cpu, by_clock = (min(rival[at] for rival in times.values()) / own[at] for at in (0, 1))
        print(f"  {by_cpu:.2f} times the best rival by CPU time, {by_clock:.2f} times by the clock", flush=True)


def main():
    import boto3

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=4, help="of the 15,002 trips")
    parser.add_argument("--photos", type=int, default=2000)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as name,
        s3_server(folder := Path(name)) as direct,
        proxy(direct, delay=0.02) as slow,
    ):
        os.environ.update(
            CREDENTIALS, AWS_ENDPOINT_URL=slow.endpoint, S3_ENDPOINT_URL=slow.endpoint, NO_GCE_CHECK="true"
        )
        boto3.client("s3").create_bucket(Bucket=BUCKET)
        write_taxi(data_folder(), folder / "taxi.csv", arguments.copies * ROWS)
        specs = {
            "table": write_spec(folder, "taxi", source="taxi.csv", features=FEATURES, **SECTIONS),
            "photos": photo_spec(folder, "crops", arguments.photos, **SECTIONS),
        }
        for kind, spec in specs.items():
            (folder / kind).mkdir()
            expected = write_formats(spec, kind, folder / kind)
            compare(kind, folder / kind, expected, open_store(f"s3://{BUCKET}", StoreAccess(S3Access(direct))))


if __name__ == "__main__":
    main()
