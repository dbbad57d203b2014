"""The CPU time that some specs take in Airflow: to parse each, to run its DAG, and to open its pages.

    python -m benchmarks.in_airflow RESULT.json SPEC ...

It is a process of its own, since Airflow takes over the environment and the output of the one that it runs in.
"""

import json
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.dag_parsing import write_dags
from benchmarks.harness import median_of
from benchmarks.pages import cpu_seconds, open_pages, signed_in_browser
from demo import embedded
from tests.airflow import site
from tfr_ops import load_spec


def seconds_of(work):
    began = cpu_seconds()
    work()
    return cpu_seconds() - began


def parse(folder):
    from airflow.dag_processing.dagbag import DagBag

    assert not DagBag(folder).import_errors


def run_anew(spec):
    shutil.rmtree(spec.dataset, ignore_errors=True)
    assert embedded.run_dag(spec.name, None).state == "success"


def times_by_name(home, paths):
    dags = write_dags(home / "dags", [path.read_text() for path in paths])
    embedded.start(embedded.airflow_settings(home / "airflow", dags), home / "log")
    parse(dags)  # For the imports.
    times = {}
    for path in paths:
        spec = load_spec(path)
        alone = write_dags(home / spec.name, [path.read_text()])
        times[spec.name] = {
            "parsing the DAG": median_of(seconds_of, partial(parse, alone)),
            "running the DAG": median_of(seconds_of, partial(run_anew, spec)),
        }
    site.register(*paths)
    with signed_in_browser() as (page, url):
        for name, seconds in times.items():
            seconds |= {path: cpu for path, (_, cpu) in open_pages(page, url, name)}
    return times


if __name__ == "__main__":
    result, *paths = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        result.write_text(json.dumps(times_by_name(Path(folder), paths)))
