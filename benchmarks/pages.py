"""How long the Datasets page takes to open in Chromium at 3,000 partitions on MinIO. Goal: 2 s.

Sixty days are really run. The others repeat their builds under earlier dates, each with a run in Airflow's database.
"""

import argparse
import os
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from itertools import product
from pathlib import Path

import psutil

from benchmarks.harness import RUNS, at_most
from demo import embedded
from tests.airflow import site
from tests.support.browser import chromium_page
from tests.support.project import Project
from tests.support.s3_server import CREDENTIALS, s3_server
from tfr_ops.catalog import LastRun
from tfr_ops.catalog.version import Change
from tfr_ops.storage import fetch_ahead

REAL = 60
PATHS = "", "{}/", "{}/features", "{}/versions", "{}/compare?old=1", "{}/records"
"""The name of a dataset goes in the braces."""


def publish(folder, days):
    import boto3

    boto3.client("s3").create_bucket(Bucket="pages")
    project = Project(folder, "s3://pages")
    features = {"fare": "float32", "tip": {"type": "float32", "optional": True}, "city": "string"}
    project.spec(features, uri="{partition}/", validation={"tensorflow": False, "tfdv": False})
    for at, day in enumerate(days[-REAL:]):
        project.put(f"{day}/a.csv", site.order_rows(at))
        project.run(day)
    catalog = project.catalog
    latest = catalog.version()
    real = list(latest.partitions.values())
    copies = {day: real[at % len(real)] for at, day in enumerate(days[:-REAL])}
    catalog.commit(lambda _: Change("publish", days[0], latest.contract, None, copies, {}, {}))
    runs = (LastRun(partition=day, verdict=own.verdict, build=own.build, passed=True) for day, own in copies.items())
    list(fetch_ahead(catalog.record_run, runs))
    return project


def add_runs(days):
    from airflow.models.dagrun import DagRun
    from airflow.utils.session import create_session

    with create_session() as session:
        for day in days:
            moment = datetime.fromisoformat(day).replace(tzinfo=UTC)
            session.add(DagRun("data", day, logical_date=moment, run_after=moment, state="success", run_type="manual"))


def cpu_seconds():
    """Of the API server, MinIO and the browser together."""
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(own[:4]) for process in family if (own := process.as_dict(["cpu_times"])["cpu_times"]))


@contextmanager
def signed_in_browser():
    """Starts the API server, and gives a page of the browser and the address of the plugin."""
    url, tokens, _ = site.serve()
    try:
        with chromium_page() as page:
            page.context.add_cookies([{"name": "_token", "value": tokens["admin"], "url": url}])
            yield page, f"{url}/tfr-ops"
    finally:
        site.stop()


def open_pages(page, url, dataset):
    """For each page of the dataset its seconds, by the clock and of CPU."""
    from tfr_ops.airflow.pages import cached_reads  # Airflow reads its settings on import.

    page.goto(f"{url}/{dataset}/features")  # The server's imports, and the browser's copy of Plotly.
    page.locator(".main-svg").first.wait_for()
    for path, when in product(PATHS, ("first", "again")):
        if when == "first":
            cached_reads.cache.clear()
        name = f"/{path.format('NAME')}, {when}"
        page.goto("about:blank")
        began = time.perf_counter()
        used = cpu_seconds()
        assert page.goto(f"{url}/{path.format(dataset)}").ok
        yield name, (time.perf_counter() - began, cpu_seconds() - used)
        if page.locator("[data-charts]").count():
            page.locator(".main-svg").first.wait_for()
            yield f"{name}, with charts", (time.perf_counter() - began, cpu_seconds() - used)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--partitions", type=int, default=3000)
    count = parser.parse_args().partitions
    days = [str(date(2024, 6, 30) - timedelta(back)) for back in reversed(range(count))]
    terminal = os.dup(1)
    with tempfile.TemporaryDirectory() as temporary, s3_server(folder := Path(temporary)) as endpoint:
        os.environ.update(CREDENTIALS, AWS_ENDPOINT_URL=endpoint, AWS_EC2_METADATA_DISABLED="true")
        project = publish(folder, days)
        embedded.start(embedded.airflow_settings(folder / "airflow", folder), folder / "airflow.log")
        site.register(project.path)
        add_runs(days)
        with signed_in_browser() as (page, url):
            rounds = [dict(open_pages(page, url, "data")) for _ in range(RUNS)]
    os.dup2(terminal, 1)
    for name in rounds[0]:
        seconds, cpu = sorted(found[name] for found in rounds)[RUNS // 2]
        at_most(f"{name} ({cpu:.2f} s of CPU)", seconds, 2, "s")


if __name__ == "__main__":
    main()
