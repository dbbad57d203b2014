"""Made-up records of several kinds, each with the spec that a user would write for it."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import data_folder
from benchmarks.images import write_photos

REQUESTS = 0.02
"""The share of the records that is served, and that is read at random."""


class Kind(NamedTuple):
    large: int
    """The number of records in its large dataset."""
    write: Any
    """Writes this many records into the folder, and returns some of them as requests."""
    sections: dict
    """Those of its spec."""


def write_parquet(folder, columns):
    table = pa.table(columns)
    pq.write_table(table, folder / "data.parquet", row_group_size=20_000)
    return table[: int(len(table) * REQUESTS)].to_pylist()


def write_orders(folder, count):
    random = np.random.default_rng(count)
    columns = {
        "shop": [f"shop {number}" for number in random.zipf(1.3, count) % 5000],
        "buyer": [f"{number:012x}" for number in random.integers(2**40, size=count)],
        "at": np.datetime64("2026-03-01", "s") + random.integers(86_400, size=count),
        "amount": random.lognormal(3, 1, count).round(2),
        "items": random.poisson(3, count),
    }
    return write_parquet(folder, columns)


def write_baskets(folder, count):
    random = np.random.default_rng(count)
    offsets = np.append(0, np.cumsum(random.geometric(1 / 60, count))).astype(np.int32)
    words = pa.array([f"item-{number}" for number in range(30_000)])
    columns = {
        "items": pa.ListArray.from_arrays(offsets, words.take(random.zipf(1.1, offsets[-1]) % len(words))),
        "seconds": pa.ListArray.from_arrays(offsets, random.integers(4000, size=offsets[-1])),
    }
    return write_parquet(folder, columns)


def write_embeddings(folder, count):
    random = np.random.default_rng(count)
    values = random.standard_normal(count * 384, np.float32)
    return write_parquet(folder, {"id": np.arange(count), "vector": pa.FixedSizeListArray.from_arrays(values, 384)})


def write_pictures(folder, count):
    write_photos(data_folder(), folder, count)
    return [{"image": path.read_bytes()} for path in sorted(folder.glob("*/*"))[: int(count * REQUESTS)]]


def write_clicks(folder, count):
    random = np.random.default_rng(count)
    columns = {"clicked": random.random(count) < 0.2}
    for name in COUNTERS:
        columns[name] = pa.array(random.geometric(0.05, count), mask=random.random(count) < 0.2)
    codes = pa.array([f"{number:08x}" for number in random.integers(2**32, size=2000)])
    for name in CODES:
        columns[name] = codes.take(random.zipf(1.3, count) % len(codes))
    return write_parquet(folder, columns)


def write_reviews(folder, count):
    random = np.random.default_rng(count)
    words = np.array([f"Wört{number}" for number in range(5000)])
    lengths = random.geometric(1 / 40, count)
    columns = {
        "text": [" ".join(words[random.zipf(1.2, length) % len(words)]) for length in lengths],
        "tags": [words[random.integers(50, size=length % 4)].tolist() for length in lengths],
        "posted": np.datetime_as_string(np.datetime64("2026-03-01", "s") + random.integers(86_400, size=count)),
        "mood": random.choice(MOODS, count),
    }
    return write_parquet(folder, columns)


def write_tracks(folder, count):
    random = np.random.default_rng(count)
    offsets = np.append(0, np.cumsum(random.integers(20, 200, count))).astype(np.int32)
    columns = {"rider": random.integers(5000, size=count)}
    for name in ("speed", "slope"):
        columns[name] = pa.ListArray.from_arrays(offsets, random.standard_normal(offsets[-1], np.float32))
    return write_parquet(folder, columns)


def write_scans(folder, count):
    random = np.random.default_rng(count)
    pixels = pa.FixedSizeListArray.from_arrays(random.integers(256, size=count * 784, dtype=np.uint8), 784)
    return write_parquet(folder, {"pixels": pixels, "digit": random.integers(10, size=count)})


COUNTERS = [f"counter{number}" for number in range(13)]
CODES = [f"code{number}" for number in range(26)]
MOODS = ["angry", "calm", "glad"]
KINDS = {
    "orders": Kind(
        500_000,
        write_orders,
        {
            "features": {"shop": "string", "buyer": "string", "at": "timestamp", "amount": "float32", "items": "int64"},
            "transforms": [
                {"derive": {"hour": 'hour("at")', "each": "amount / (items + 1)"}},
                {"vocabulary": "shop"},
                {"hash": {"features": ["buyer"], "buckets": 10_000}},
                {"standardize": "amount"},
            ],
        },
    ),
    "baskets": Kind(
        100_000,
        write_baskets,
        {
            "features": {"items": {"type": "string", "shape": [None]}, "seconds": {"type": "int64", "shape": [None]}},
            "transforms": [{"vocabulary": "items"}],
        },
    ),
    "embeddings": Kind(
        100_000, write_embeddings, {"features": {"id": "int64", "vector": {"type": "float32", "shape": [384]}}}
    ),
    "pictures": Kind(
        1500,
        write_pictures,
        {"features": {"image": "image", "label": "class_label"}, "transforms": [{"resize": {"size": [160, 160]}}]},
    ),
    "clicks": Kind(
        100_000,
        write_clicks,
        {
            "features": {
                "clicked": "bool",
                **{name: {"type": "int64", "optional": True} for name in COUNTERS},
                **dict.fromkeys(CODES, "string"),
            },
            "transforms": [
                {"derive": {name: f"ln(1 + coalesce({name}, 0))" for name in COUNTERS}},
                {"vocabulary": CODES[:13]},
                {"hash": {"features": CODES[13:], "buckets": 100_000}},
            ],
        },
    ),
    "reviews": Kind(
        50_000,
        write_reviews,
        {
            "features": {
                "text": "string",
                "tags": {"type": "string", "shape": [None]},
                "posted": "timestamp",
                "mood": {"type": "class_label", "names": MOODS},
            },
            "transforms": [{"derive": {"text": "lower(text)", "letters": "length(text)", "day": "isodow(posted)"}}],
        },
    ),
    "tracks": Kind(
        50_000,
        write_tracks,
        {
            "features": {
                "rider": "int64",
                "speed": {"type": "float32", "shape": [None]},
                "slope": {"type": "float32", "shape": [None]},
            },
            "transforms": [{"standardize": "speed"}],
            "shards": {"record": "sequence_example"},
        },
    ),
    "scans": Kind(
        50_000,
        write_scans,
        {"features": {"pixels": {"type": "tensor", "dtype": "uint8", "shape": [784]}, "digit": "int64"}},
    ),
}
