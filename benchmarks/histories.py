"""A 7-day count, a 30-day sum and the last 20 items of each user, on made-up events with all default checks."""

import math
import os
import shutil
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import tfr_ops
from benchmarks.harness import at_most, in_turns, measure, write_spec

EVENTS_A_DAY = 100_000
USERS = 100_000
FEATURES = {"user": "int64", "ts": "timestamp", "item": "int64", "price": "float32"}
HISTORY = {
    "by": ["user"],
    "time": "ts",
    "features": {
        "n7": {"expression": "count(*)", "over": "7d"},
        "spent": {"expression": "sum(price)", "over": "30d"},
        "seen": {"values": "item", "last": 20, "over": "30d"},
    },
}


def day(number):
    return str(date(2024, 1, 1) + timedelta(number))


def write_days(folder, numbers, events, users, hot=0.0):
    """A share of `hot` of the events is of one user."""
    for number in numbers:
        random = np.random.default_rng(number)
        milliseconds = np.sort(random.integers(0, 86_400_000, events))
        columns = {
            "user": np.where(random.random(events) < hot, 0, random.integers(0, users, events)),
            "ts": np.datetime64(day(number), "ms") + milliseconds,
            "item": random.zipf(1.2, events) % 50_000,
            "price": random.lognormal(2, 0.7, events).round(2).astype(np.float32),
        }
        (folder / "raw" / day(number)).mkdir(parents=True)
        pq.write_table(pa.table(columns), folder / "raw" / day(number) / "events.parquet")


def spec_of(folder, name, transforms, **sections):
    source = f"{folder}/raw/{{partition}}/"
    return write_spec(folder, name, source=source, features=FEATURES, transforms=transforms, **sections)


def run(spec, *numbers):
    named = [option for number in numbers for option in ("--partition", day(number))]
    return measure("-m", "tfr_ops", "run", spec, "--workers", 1, *named)


def run_anew(spec):
    shutil.rmtree(spec.parent / "out" / spec.stem, ignore_errors=True)
    return run(spec)


def histories(folder, scale):
    write_days(folder, range(30), int(EVENTS_A_DAY * scale), int(USERS * scale))
    specs = spec_of(folder, "plain", []), spec_of(folder, "events", [{"history": HISTORY}])
    duckdb = partial(measure, Path(__file__).parent / "baselines/duckdb_histories.py", folder / "raw")
    without, ours, query = in_turns(*(partial(run_anew, spec) for spec in specs), duckdb, by="cpu_seconds")
    theirs = query.result
    table = tfr_ops.open_dataset(folder / "out/events").to_arrow(features=list(HISTORY["features"])).read_all()
    sums = [pc.sum(column).as_py() for column in (table["n7"], table["spent"], pc.list_value_length(table["seen"]))]
    assert all(math.isclose(*pair, rel_tol=1e-6) for pair in zip(sums, theirs["sums"], strict=True)), sums
    added = ours.cpu_seconds - without.cpu_seconds
    print(f"  CPU without: {without.cpu_seconds:.1f} s; added: {added:.1f} s; DuckDB: {theirs['cpu_seconds']:.1f} s")
    at_most("the CPU that the three features add, against DuckDB alone", added / theirs["cpu_seconds"], 2)


def last_day(folder, spec, number, by="cpu_seconds"):
    """The middle one of several runs of a day that is new."""
    dataset = folder / "out/events"
    shutil.copytree(dataset, folder / "before", copy_function=os.link)

    def run_again():
        shutil.rmtree(dataset)
        shutil.copytree(folder / "before", dataset, copy_function=os.link)
        return run(spec, number)

    [median] = in_turns(run_again, by=by)
    shutil.rmtree(folder / "before")
    return median


def day_300(folder, scale):
    write_days(folder, range(300), int(EVENTS_A_DAY * scale), int(USERS * scale))
    spec = spec_of(folder, "events", [{"history": HISTORY}])
    run(spec, *range(30))
    early = last_day(folder, spec, 30)
    run(spec, *range(31, 299))
    late = last_day(folder, spec, 299)
    print(f"  day 31: {early.cpu_seconds:.2f} s of CPU; day 300: {late.cpu_seconds:.2f} s")
    at_most("day 300 against day 31", late.cpu_seconds / early.cpu_seconds, 1.2)


def ten_times_events(folder, scale):
    """The 30th day's peak. The days before it keep no record but one in 1,000, which changes none of their trails."""
    steps = [{"history": HISTORY}, {"filter": f"ts >= '{day(29)}' OR epoch_ms(ts) % 1000 = 0"}]
    quiet = {"volume": False}
    peaks = {}
    for times, hot in ((1, 0.0), (10, 0.0), (10, 0.1)):
        write_days(folder, range(30), int(EVENTS_A_DAY * scale * times), int(USERS * scale * times), hot)
        spec = spec_of(folder, "events", steps, validation=quiet)
        run(spec, *range(29))
        peaks[times, hot] = last_day(folder, spec, 29, by="together")
        print(f"  {times} times, {hot:.0%} on one key: {peaks[times, hot]}")
        for name in ("raw", "out"):
            shutil.rmtree(folder / name)
    once = peaks[1, 0.0].together
    at_most("ten times the events: peak memory", peaks[10, 0.0].together / once, 1.3)
    at_most("with a tenth of them on one key", peaks[10, 0.1].together / once, 1.3)
