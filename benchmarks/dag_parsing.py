"""How long Airflow takes to parse a folder of specs, beyond its own import."""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import in_new_process, median_of

DAGS = Path(__file__).parent.parent / "dags"


def write_dags(folder, specs):
    """A folder of DAGs as users have it, with these texts as its specs."""
    (folder / "specs").mkdir(parents=True)
    for file in DAGS.glob("tfr_ops_*.py"):
        shutil.copy(file, folder)
    for number, text in enumerate(specs):
        (folder / f"specs/{number}.yaml").write_text(text)
    return folder


def parse(count):
    """The seconds that the specs take, by the clock and of CPU, and those of Airflow's import."""
    with tempfile.TemporaryDirectory() as home:
        flights = (DAGS / "specs/flights.yaml").read_text()
        specs = [flights.replace("name: flights", f"name: flights-{number}") for number in range(count)]
        folder = write_dags(Path(home, "dags"), specs)
        os.environ.update(AIRFLOW_HOME=home, AIRFLOW__LOGGING__LOGGING_LEVEL="ERROR", TFR_OPS_DEMO_ROOT="s3://bucket")
        calls = []
        sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and calls.append(event))

        start = time.perf_counter()
        from airflow.dag_processing.dagbag import DagBag
        from airflow.sdk import DAG  # noqa: F401

        imported, cpu = time.perf_counter(), time.process_time()
        bag = DagBag(folder)
        parsed, cpu = time.perf_counter(), time.process_time() - cpu
    assert (len(bag.dags), bag.import_errors, calls) == (count, {}, [])
    return parsed - imported, cpu, imported - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--specs", type=int, default=100)
    count = parser.parse_args().specs
    seconds, cpu, importing = median_of(in_new_process, parse, count)
    print(f"Airflow's import: {importing:.2f} s")
    print(f"{count} specs with S3 stores: {seconds:.2f} s ({cpu:.2f} s of CPU), with no network call")


if __name__ == "__main__":
    main()
