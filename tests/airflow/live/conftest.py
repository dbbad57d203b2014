"""Real servers, each on a free port of the loopback interface."""

import glob
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from demo.servers import Servers
from tests.conftest import unavailable
from tests.support.s3_server import free_port

QUIET_AIRFLOW = """
[dag_processor]
min_file_process_interval = 3600
refresh_interval = 3600
stale_dag_threshold = 7200
[scheduler]
scheduler_idle_sleep_time = 2
"""


@pytest.fixture
def configure():
    """For an Airflow home. No DAG file changes in these tests, so parsing them again would only take CPU."""

    def write(home):
        home.mkdir(parents=True, exist_ok=True)
        (home / "airflow.cfg").write_text(QUIET_AIRFLOW)

    return write


@pytest.fixture
def program():
    def find(name):
        debian = sorted(glob.glob(f"/usr/lib/postgresql/*/bin/{name}"))
        return shutil.which(name) or (debian[-1] if debian else unavailable(f"{name} is not installed"))

    return find


@pytest.fixture
def servers(tmp_path):
    with Servers(tmp_path / "servers") as started:
        yield started


@pytest.fixture
def postgres(program):
    """The part of its URL after the scheme. It refuses to run as root, so its folder is one that others can reach."""
    port, user = free_port(), {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder, Servers(Path(folder)) as own:
        if user:
            shutil.chown(folder, **user)
        data = ["-D", f"{folder}/data"]
        own.run(
            "initdb", [program("initdb"), *data, "-U", "airflow", "-A", "trust", "-E", "UTF8", "-N"], cwd="/", **user
        )
        listen = ["-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        own.start("postgres", [program("postgres"), *data, *listen], cwd="/", **user)
        own.wait_for("Postgres", lambda: "ready to accept connections" in Path(folder, "postgres.log").read_text())
        yield f"airflow@127.0.0.1:{port}/postgres"


@pytest.fixture
def redis(program, servers):
    port = free_port()
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    servers.start("redis", command, cwd=servers.home)
    return f"redis://127.0.0.1:{port}/0"
