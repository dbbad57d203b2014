"""Filling Numba's cache ahead of the first run, by running a few small partitions."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from tfr_ops.errors import DataError
from tfr_ops.loaders import Dataset, open_dataset
from tfr_ops.media.looks import measure
from tfr_ops.operations.run.local import run
from tfr_ops.spec.features import STEP_LENGTHS

_FEATURES = {"id": "int64", "size": {"type": "float32", "optional": True}, "city": "string"}
_ROWS: list[dict[str, Any]] = [
    {"id": number, "size": number / 4, "city": f'city "{number % 7}"'} for number in range(200)
]


def fill_cache() -> None:
    with tempfile.TemporaryDirectory() as folder:
        _use_kernels(Path(folder))


def _publish(folder: Path, name: str, source: str, **sections: Any) -> Dataset:
    spec = {"name": name, "source": source, "destination": str(folder), "features": _FEATURES}
    spec["validation"] = {"tensorflow": False, "tfdv": False}
    result = run(spec | sections, workers=1)
    if result.status != "published":
        raise DataError(f"{name} is {result.status}: {result.findings}")
    return open_dataset(result.dataset, cache_dir=folder / "cache")


def _use_kernels(folder: Path) -> None:
    lines = [f'{row["id"]},{row["size"]},"city ""{row["id"] % 7}"""\n' for row in _ROWS]
    (folder / "rows.csv").write_text("id,size,city\n" + "".join(lines))
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in _ROWS))
    splits = {"by": ["id"], "fractions": {"train": 0.8, "eval": 0.2}}
    table = _publish(folder, "csv", str(folder / "rows.csv"), splits=splits)
    _publish(folder, "jsonl", str(folder / "rows.jsonl"), transforms=[{"hash": {"features": ["city"], "buckets": 9}}])
    _publish(folder, "tfrecord", table.files("train")[0])
    _use_kernels_of_sequences(folder)
    (folder / "events.jsonl").write_text('{"user": 1, "time": "2024-01-31T00:00:00"}\n')
    history = {"by": ["user"], "time": "time", "features": {"earlier": {"expression": "count(*)"}}}
    events = {"user": "int64", "time": "timestamp"}
    _publish(folder, "events", str(folder / "events.jsonl"), features=events, transforms=[{"history": history}])
    (folder / "vectors.jsonl").write_text('{"single": [1, 2], "double": 1}\n')
    floats = {"single": {"type": "float32", "shape": [2]}, "double": "float64"}
    _publish(folder, "vectors", str(folder / "vectors.jsonl"), features=floats)
    for channels in (1, 4):
        measure(np.zeros((300, 300, channels), np.uint8), (300, 300), b"")
    for shuffle in (False, True):
        list(table.to_numpy("train", shuffle=shuffle, rank=0, world_size=1))


def _use_kernels_of_sequences(folder: Path) -> None:
    (folder / "steps.jsonl").write_text('{"clicks": [1, 2]}\n')
    integers = {"type": "int64", "shape": [None]}
    shards = {"record": "sequence_example"}
    written = _publish(folder, "steps", str(folder / "steps.jsonl"), features={"clicks": integers}, shards=shards)
    list(written.to_numpy("train", rank=0, world_size=1))
    packing = [{"pack": {"features": ["clicks"], "length": 4}}]
    _publish(folder, "packed", str(folder / "steps.jsonl"), features={"clicks": integers}, transforms=packing)
    with_lengths = {"clicks": integers, "clicks" + STEP_LENGTHS: integers}
    _publish(folder, "ragged", written.files("train")[0], features=with_lengths, shards=shards)
