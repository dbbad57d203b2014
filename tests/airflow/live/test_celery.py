"""CeleryExecutor on Postgres and Redis, with two workers that share no folder but the DAGs'."""

import json
import os
import shutil
import subprocess
import sys
from datetime import date
from urllib.parse import quote

import psutil
import pytest
import yaml

from demo.data import write_flights
from demo.embedded import REPOSITORY, airflow_settings
from demo.servers import Airflow
from tests.airflow.test_runs import connection
from tests.support.project import LIGHT
from tests.support.s3_server import free_port
from tfr_ops.catalog import Catalog
from tfr_ops.storage import open_store

pytestmark = [pytest.mark.live, pytest.mark.airflow]

DAYS = [date(2013, 1, day) for day in range(14, 17)]


def write_specs(dags, bucket, alerts):
    (dags / "specs").mkdir(parents=True)
    for file in (REPOSITORY / "dags").glob("tfr_ops_*.py"):
        shutil.copy(file, dags)
    flights = yaml.safe_load((REPOSITORY / "dags/specs/flights.yaml").read_text())
    flights |= {
        "source": flights["source"] | {"uri": f"{bucket}/raw/flights/{{partition}}/", "unit_size": "48KiB"},
        "destination": f"{bucket}/${{DESTINATION:-airflow}}",
        "shards": {"target_size": "64KiB"},
        "validation": LIGHT,
        "alerts": [alerts],
    }
    wait = {"late_after": "0s", "every": "20s", "timeout": "2d"}
    settings = {
        "flights": {"schedule": "@daily", "start_date": "2013-01-01", "wait": wait, "units_per_task": 1},
        "fragile": {"retries": 0},
        "unanswered": {"approval": {"timeout": "5s"}},
    }
    for name, own in settings.items():
        content = flights | {"name": name, "airflow": {"aws_conn_id": "lake", "retry_delay": "1s"} | own}
        if name == "unanswered":  # The cancelled flights become bad records, and none is allowed.
            content |= {"features": flights["features"] | {"dep_time": "int64"}, "bad_records": {"max_fraction": 0}}
        (dags / f"specs/{name}.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    (dags / "specs/broken.yaml").write_text("name: broken\nsauce: raw/\n")


@pytest.fixture
def cluster(program, tmp_path, bucket, s3_endpoint, postgres, redis, servers, webhook, configure):
    configure(tmp_path / "airflow")
    program("minio")  # Only it settles races between writers as S3 does.
    write_flights(bucket, DAYS)
    write_specs(tmp_path / "dags", bucket, webhook.url)
    settings = airflow_settings(tmp_path / "airflow", tmp_path / "dags") | {
        "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"postgresql+psycopg2://{postgres}",
        "AIRFLOW__CELERY__BROKER_URL": redis,
        "AIRFLOW__CELERY__WORKER_CONCURRENCY": "2",
        "AIRFLOW__CELERY__OPERATION_TIMEOUT": "60",
        # How soon the scheduler gives up the tasks of a dead worker.
        "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "30",
        "AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT": "60",
        "AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT_CHECK_INTERVAL": "10",
        "AIRFLOW_CONN_LAKE": connection(s3_endpoint),
        "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
    }
    airflow = Airflow(servers, settings, free_port())
    airflow.start(["flights", "fragile", "unanswered"])
    for name in ("worker1", "worker2"):
        (home := tmp_path / name).mkdir()
        command = ["airflow", "celery", "worker", "--skip-serve-logs", "--celery-hostname", name]
        servers.start(name, command, env=airflow.settings | {"AIRFLOW_HOME": str(home), "TMPDIR": str(home)}, cwd=home)
    yield airflow
    servers.__exit__()  # Before the database goes.


def steps_on(servers, worker):
    """The processes of steps that it is running."""
    family = psutil.Process(servers.processes[worker].pid).children(recursive=True)
    return [it for it in family if "tfr_ops.operations.run" in (it.as_dict(["cmdline"])["cmdline"] or ())]


def stored_shards(dataset):
    catalog = Catalog.open(dataset)
    version = catalog.version()
    return {
        day: [(shard.split, open_store(dataset).read(shard.path)) for shard in catalog.manifest_of(version, day).shards]
        for day in version.partitions
    }


def test_a_backfill_survives_a_killed_worker_and_failures_alert(cluster, servers, bucket, webhook, tmp_path):
    """One test, since the cluster takes a minute to start."""
    period = {"from_date": f"{DAYS[0]}T00:00:00Z", "to_date": f"{DAYS[-1]}T00:00:00Z"}
    cluster.api("/backfills", {"dag_id": "flights", "max_active_runs": 2, **period})
    catalog, running = Catalog.open(f"{bucket}/airflow/flights"), []

    def states():
        found = [run["state"] for run in cluster.api("/dags/flights/dagRuns?run_type=backfill")["dag_runs"]]
        running.append(found.count("running"))
        return found

    servers.wait_for("2 runs", lambda: states().count("running") == 2 and steps_on(servers, "worker1"), 1200)
    servers.stop("worker1", grace=0)
    servers.wait_for("the backfill", lambda: set(states()) <= {"success", "failed"}, 1800)

    assert (states(), max(running)) == (["success"] * len(DAYS), 2)
    tries = cluster.api("/dags/flights/dagRuns/~/taskInstances?try_number=2")["task_instances"]
    assert tries, "no task was lost with the worker"
    assert cluster.api("/dags/flights/dagRuns/~/taskInstances?task_id=convert")["total_entries"] > len(DAYS)
    events = cluster.api("/assets/events?source_dag_id=flights")["asset_events"]
    assert sorted(event["extra"]["version"] for event in events) == list(range(1, len(DAYS) + 1))
    command = [sys.executable, "-m", "tfr_ops", "run", tmp_path / "dags/specs/flights.yaml", "--json"]
    output = subprocess.check_output(command, env=os.environ | {"DESTINATION": "command"})
    assert [json.loads(line)["status"] for line in output.splitlines()] == ["published"] * len(DAYS)
    assert stored_shards(catalog.uri) == stored_shards(f"{bucket}/command/flights")

    def trigger(dag_id):
        run = cluster.api(f"/dags/{dag_id}/dagRuns", {"logical_date": f"{DAYS[0]}T12:00:00Z"})
        return lambda: cluster.api(f"/dags/{dag_id}/dagRuns/{quote(run['dag_run_id'])}")["state"] == "failed"

    failed = trigger("fragile")
    step = servers.wait_for("a step", lambda: steps_on(servers, "worker2"))[0]
    step.parent().kill()
    servers.wait_for("the killed run", failed)
    servers.wait_for("its alert", lambda: any(title.startswith("fragile failed in ") for title in webhook.titles()))

    servers.wait_for("the approval to time out", trigger("unanswered"))
    assert Catalog.open(f"{bucket}/airflow/unanswered").latest_number() == 0

    # Yesterday's scheduled run has no data, and its sensor has looked for it many times by now.
    late, killed, *others = webhook.titles()
    assert (late.endswith(" is late"), killed.startswith("fragile failed in ")) == (True, True)
    assert others == [f"unanswered {DAYS[0]} is blocked", "unanswered failed in approve"]
    (error,) = cluster.api("/importErrors")["import_errors"]
    assert 'broken.yaml, line 2: unknown key "sauce"' in error["stack_trace"]
