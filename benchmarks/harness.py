"""Whole processes, timed, with their peak memory."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import psutil
import yaml

RUNS = int(os.environ.get("TFR_OPS_BENCH_RUNS", 3))
REPOSITORY = Path(__file__).parents[1]
WITH_TFDV = REPOSITORY / ".tools/stock-tfdv/bin/python"
"""The Python that has TFDV itself and tfx_bsl, for the baselines. `make bench` builds it."""


class Measured(NamedTuple):
    seconds: float
    largest: float
    """The peak of the largest process, in MiB."""
    together: float
    """The peak of all processes together, in MiB."""
    output: str
    cpu_seconds: float = 0
    """Of the process and of the children that it has waited for."""

    @property
    def result(self):
        return json.loads(self.output)

    def __str__(self):
        memory = f"largest process {self.largest:.0f} MiB, all together {self.together:.0f} MiB"
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.1f} s of CPU, {memory}"


def data_folder():
    if not os.environ.get("TFR_OPS_CONFORMANCE_DATA"):
        sys.exit("Set TFR_OPS_CONFORMANCE_DATA to the folder of conformance data; docs/contributing.md lists it.")
    return Path(os.environ["TFR_OPS_CONFORMANCE_DATA"]).absolute()


def measure(*arguments, environment=None, python=sys.executable, folder=None, exit_codes=(0,)):
    """Runs Python with these arguments."""
    os.sync()  # Or this process would pay for the last one's writes.
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began, together, cpu_before = time.perf_counter(), 0, _cpu_of_children()
        command = [str(python), *map(str, arguments)]
        variables = os.environ | (environment or {})
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=variables, cwd=folder)
        peaks, ticks = [0], 0
        while process.poll() is None:
            if ticks % 20 == 0:
                sizes = _memory_of_tree(process.pid)
                together = max(together, sum(now for now, _ in sizes))
                peaks += [peak for _, peak in sizes]
            ticks += 1
            time.sleep(0.01)
        seconds = time.perf_counter() - began
        for file in (output, errors):
            file.seek(0)
        if process.returncode not in exit_codes:
            sys.exit(f"{' '.join(command)} failed:\n{output.read()[-3000:]}\n{errors.read()[-3000:]}")
        return Measured(seconds, max(peaks) / 1024, together / 1024, output.read(), _cpu_of_children() - cpu_before)


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _cpu_of_children():
    times = os.times()
    return times.children_user + times.children_system


def median_of(work, *arguments, **options):
    """The middle one of RUNS measurements."""
    [median] = in_turns(partial(work, *arguments, **options))
    return median


def in_turns(*works, by=None):
    """The median of each, by its seconds or `by` another field of `Measured`.

    They take turns, so that a slow minute of the machine does not fall on one alone.
    """
    rounds = [[work() for work in works] for _ in range(RUNS)]
    return [sorted(runs, key=by and attrgetter(by))[RUNS // 2] for runs in zip(*rounds, strict=True)]


def _memory_of_tree(pid):
    """For each process its resident KiB, now and at its peak so far. Linux only."""
    sizes = []
    with suppress(psutil.Error, OSError, KeyError):
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            status = dict(line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
            sizes.append(tuple(int(status[key].split()[0]) for key in ("VmRSS", "VmHWM")))
    return sizes


def write_spec(folder, name, **sections):
    path = folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump({"name": name, "destination": str(folder / "out"), **sections}, sort_keys=False))
    return path


def publish(spec, *options):
    """`tfr-ops run`, and its result."""
    measured = measure("-m", "tfr_ops", "run", spec, "--json", *options)
    return measured, measured.result


def publish_anew(spec, *options):
    """Into an empty dataset."""
    shutil.rmtree(spec.parent / "out" / spec.stem, ignore_errors=True)
    return publish(spec, *options)[0]


def report(work, figure, goal, met):
    print(f"{work}: {figure} (goal: {goal}) {'met' if met else 'MISSED'}", flush=True)


def at_least(work, ratio, goal):
    report(work, f"{ratio:.2f} times", f"{goal} or more", ratio >= goal)


def at_most(work, value, goal, unit="times"):
    report(work, f"{value:.2f} {unit}", f"{goal} or less", value <= goal)


def compare_sizes(kind, small, large):
    print(f"  once: {small}\n  ten times: {large}")
    at_most(f"ten times the {kind}: time", large.seconds / small.seconds, 11)
    at_most(f"ten times the {kind}: peak memory", large.together / small.together, 1.3)
    at_most(f"ten times the {kind}: largest process", large.largest / 1024, 1.5, "GiB")
