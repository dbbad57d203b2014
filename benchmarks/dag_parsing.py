"""How long Airflow takes to parse a folder of specs, beyond its own import."""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

DAGS = Path(__file__).parent.parent / "dags"


def write_dags(folder, specs):
    """A folder of DAGs as users have it, with these texts as its specs."""
    (folder / "specs").mkdir(parents=True)
    for file in DAGS.glob("tfr_ops_*.py"):
        shutil.copy(file, folder)
    for number, text in enumerate(specs):
        (folder / f"specs/{number}.yaml").write_text(text)
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--specs", type=int, default=100)
    count = parser.parse_args().specs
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
    print(f"Airflow's import: {imported - start:.2f} s")
    print(f"{count} specs with S3 stores: {parsed - imported:.2f} s ({cpu:.2f} s of CPU), with no network call")


if __name__ == "__main__":
    main()
