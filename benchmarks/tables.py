"""Tables: whole runs against the careful script, convert against a loop, start-up, two workers, ten times the input."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import (
    WITH_TFDV,
    at_least,
    at_most,
    compare_sizes,
    data_folder,
    in_turns,
    measure,
    median_of,
    publish,
    publish_anew,
    write_spec,
)
from benchmarks.taxi import FEATURES, write_taxi, write_taxi_json, write_taxi_parquet
from tfr_ops.records.codec import decode
from tfr_ops.records.framing import payloads, read_frames
from tfr_ops.records.hashing import hash_rows
from tfr_ops.spec import Feature
from tfr_ops.storage import open_store

NO_GATE = {"tensorflow": False, "tfdv": False}
BUSY = {
    "transforms": [{"filter": "fare > 0"}, {"derive": {"big_tip": "tips > 0.2 * fare"}}],
    "splits": {"fractions": {"train": 0.9, "eval": 0.1}},
    "validation": {
        "expectations": [
            {"type": f"expect_column_values_to_{kind}", "kwargs": options}
            for kind, options in [
                ("be_between", {"column": "fare", "min_value": 0, "max_value": 10_000}),
                ("be_between", {"column": "trip_start_hour", "min_value": 0, "max_value": 23}),
                ("not_be_null", {"column": "payment_type"}),
                ("be_in_set", {"column": "trip_start_day", "value_set": [*range(1, 8)]}),
                ("be_between", {"column": "trip_miles", "min_value": 0, "mostly": 0.99}),
            ]
        ]
    },
}


def fingerprint(paths, declared=FEATURES):
    """Equal for the same records in any order."""
    features = {name: Feature(**settings) for name, settings in declared.items()}
    count, total = 0, 0
    for path in map(Path, paths):
        for frames in read_frames(open_store(str(path.parent)).stream(path.name), path.name):
            count += len(frames)
            total += int(np.sum(hash_rows(decode(payloads(frames), features).columns)))
    return count, total % 2**64


def taxi_spec(folder, name, rows, **sections):
    write_taxi(data_folder(), folder / f"{name}.csv", rows)
    return write_spec(folder, name, source=f"{name}.csv", features=FEATURES, **sections)


def warm_up(folder):
    """Numba compiles on first use, once for each installation."""
    publish(taxi_spec(folder, "warm", 100_000, **BUSY))


def careful_script(source):
    (output := source.parent / "careful").mkdir(exist_ok=True)
    return measure("-m", "benchmarks.baselines.careful_script", source, output, python=WITH_TFDV)


def compare_with_careful_script(work, folder, ours, careful, goal):
    print(f"  tfr-ops, {ours.result['records']['read']:,} rows: {ours}\n  the careful script: {careful}")
    published = fingerprint(shard["uri"] for shard in ours.result["shards"])
    assert published == fingerprint((folder / "careful").glob("*.tfrecord"))
    at_least(f"{work} to a published version", careful.seconds / ours.seconds, goal)


def whole_runs(folder, scale):
    specs = taxi_spec(folder, "plain", 3_000_000 * scale), taxi_spec(folder, "busy", 3_000_000 * scale, **BUSY)
    plain, busy, careful = in_turns(
        *(partial(publish_anew, spec) for spec in specs), partial(careful_script, folder / "plain.csv")
    )
    compare_with_careful_script("CSV", folder, plain, careful, 5)
    print(f"  with a filter, a derived feature, splits and expectations: {busy}")
    assert busy.result["records"]["filtered"] > 0
    at_least("the same with transforms and expectations", careful.seconds / busy.seconds, 3.5)


def other_format(work, write, source, scale):
    write(data_folder(), source, 3_000_000 * scale)
    spec = write_spec(source.parent, "taxi", source=source.name, features=FEATURES)
    ours, careful = in_turns(partial(publish_anew, spec), partial(careful_script, source))
    compare_with_careful_script(work, source.parent, ours, careful, 4)


def json_lines(folder, scale):
    other_format("JSON Lines", write_taxi_json, folder / "taxi.jsonl", scale)


def parquet(folder, scale):
    other_format("Parquet", write_taxi_parquet, folder / "taxi.parquet", scale)


def start_up(folder, scale):
    spec = taxi_spec(folder, "again", 15_000, **BUSY)
    publish(spec)
    assert publish(spec)[1]["status"] == "unchanged"
    at_most("a rerun with nothing changed", median_seconds("run", spec), 2, "s")
    for command in (["--help"], ["versions", folder / "out/again"], ["show", folder / "out/again"]):
        at_most(f"tfr-ops {command[0]}", median_seconds(*command), 1, "s")


def median_seconds(*command):
    return median_of(measure, "-m", "tfr_ops", *command).seconds


def stage_seconds(spec, workers, *stages):
    shutil.rmtree(spec.parent / "out", ignore_errors=True)
    return float(measure("-m", "benchmarks.stages", spec, workers, *stages).output)


def convert_alone(folder, scale):
    spec = taxi_spec(folder, "convert", 3_000_000 * scale, validation=NO_GATE)
    rows = write_taxi(data_folder(), folder / "tenth.csv", 300_000 * scale)
    loop = float(
        median_of(measure, "-m", "benchmarks.baselines.example_loop", folder / "tenth.csv", folder / "loop").output
    )
    seconds = median_of(stage_seconds, spec, 1, "convert")
    count, total = fingerprint((folder / "out").rglob("*.tfrecord"))
    assert total == fingerprint([folder / "loop"])[1] * (count // rows) % 2**64
    print(f"  convert: {count / seconds:,.0f} rows/s on one worker; the loop: {rows / loop:,.0f} rows/s")
    at_least("convert alone, per core", (count / seconds) / (rows / loop), 20)


def two_workers(folder, scale):
    spec = taxi_spec(folder, "workers", 6_000_000 * scale, transforms=BUSY["transforms"])
    one, two = in_turns(*(partial(stage_seconds, spec, workers, "convert", "transform") for workers in (1, 2)))
    print(f"  convert and transform: {one:.1f} s on one worker, {two:.1f} s on two")
    at_least("1 worker to 2", one / two, 1.75)


def ten_times_rows(folder, scale):
    specs = [taxi_spec(folder, f"x{factor}", 1_000_000 * scale * factor) for factor in (1, 10)]
    compare_sizes("rows", *in_turns(*(partial(publish_anew, spec) for spec in specs)))
