"""Scaling, a vocabulary, buckets and hashes on the taxi data, beside TensorFlow Transform.

    python -m benchmarks.transform [--times N]

It needs TFR_OPS_CONFORMANCE_DATA. Both sides read one CSV, fit, transform and write TFRecords, as whole processes on
one core. Ours also reads its shards back for the gate's statistics.
TensorFlow Transform gets an environment of its own.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import tfr_ops
from benchmarks.harness import in_turns, measure, publish_anew
from tfr_ops.records.codec import decode
from tfr_ops.records.framing import payloads, read_frames

ENVIRONMENT = Path(__file__).parents[1] / ".tools/transform"
FEATURES = {
    "row": "int64",
    "fare": "float32",
    "tips": "float32",
    "trip_miles": "float32",
    "company": "string",
    "payment_type": "string",
}
TRANSFORMS = [
    {"standardize": ["fare"]},
    {"min_max": ["tips"]},
    {"bucketize": {"features": ["trip_miles"], "quantiles": 10}},
    {"vocabulary": {"features": ["company"], "oov_id": -1}},
    {"hash": {"features": ["payment_type"], "buckets": 1000}},
]


def their_python():
    python = ENVIRONMENT / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "uv", "venv", "-q", ENVIRONMENT], check=True)
        install = [
            "pip",
            "install",
            "-q",
            "--compile-bytecode",
            "--python",
            python,
            "tensorflow-transform==1.16.0",
            "dill",
            "setuptools<80",
        ]
        subprocess.run([sys.executable, "-m", "uv", *install], check=True)
    return python


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--times", type=int, default=67, help="how often the 15,002 rows are repeated")
    times, data = parser.parse_args().times, os.environ.get("TFR_OPS_CONFORMANCE_DATA")
    if not data:
        print("Skipped: set TFR_OPS_CONFORMANCE_DATA.")
        return
    taxi = pd.concat([pd.read_csv(Path(data, "taxi/taxi.csv")).fillna({"company": "none"})] * times)
    with tempfile.TemporaryDirectory() as folder:
        source, spec = Path(folder, "taxi.csv"), Path(folder, "ours.yaml")
        taxi.assign(row=range(len(taxi)))[list(FEATURES)].to_csv(source, index=False)
        settings = {"name": "ours", "source": str(source), "destination": f"{folder}/out", "features": FEATURES}
        spec.write_text(
            yaml.safe_dump(settings | {"transforms": TRANSFORMS, "validation": {"tensorflow": False, "tfdv": False}})
        )
        script = Path(__file__).with_name("transform_with_tft.py")
        runs = in_turns(
            partial(publish_anew, spec, "--workers", 1),
            partial(measure, script, source, folder, python=their_python()),
            by="cpu_seconds",
        )
        ours, theirs = (run.cpu_seconds for run in runs)
        dataset = tfr_ops.open_dataset(Path(folder, "out/ours"))
        our_rows = pd.DataFrame(next(iter(dataset.to_numpy(batch_size=len(taxi))))).set_index("row").sort_index()
        frames = read_frames([Path(folder, "theirs").read_bytes()], "theirs")
        their_rows = (
            pd.concat(decode(payloads(own), dataset.features).to_pandas() for own in frames)
            .set_index("row")
            .sort_index()
        )
    for name in ("fare", "tips"):
        print(f"{name}: the largest difference is {np.abs(our_rows[name] - their_rows[name]).max():.1e}")
    for name in ("trip_miles", "company", "payment_type"):
        pairs = set(zip(our_rows[name], their_rows[name], strict=True))
        same_groups = len(pairs) == our_rows[name].nunique() == their_rows[name].nunique()
        same_ids = np.mean(our_rows[name] == their_rows[name])
        print(f"{name}: {same_ids:.2%} have the same id; the same groups: {same_groups}")
    print(f"{len(taxi):,} rows: {ours:.1f} s of CPU against {theirs:.1f} s, {theirs / ours:.1f} times as fast")


if __name__ == "__main__":
    main()
