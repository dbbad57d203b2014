"""The manual's settings and commands for many machines, with TLS, on loopback."""

import os
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from tests.support.certificates import write_certificates
from tests.support.tables import FEATURES, table

pytestmark = pytest.mark.dask

MANUAL = (Path(__file__).parents[2] / "docs/guides/cluster.md").read_text()
SETTINGS, COMMANDS = re.findall(r"```\w+\n(.*?)```", MANUAL.partition("## Set up many machines")[2], re.DOTALL)
SCHEDULER, WORKER, RUN = COMMANDS.splitlines()
ADDRESS = "tls://scheduler.internal:8786"


def settings_in(folder):
    return SETTINGS.replace("/etc/dask-tls", str(folder))


@contextmanager
def started(command, folder, ready):
    """Gives the match of `ready` in the command's log, once it is there."""
    assert "--dashboard-address 127.0.0.1:" in command  # Without it, Dask would listen on every interface.
    program, role, *options = shlex.split(command)
    environment = os.environ | {"DASK_CONFIG": str(folder / "tls.yaml"), "DASK_TEMPORARY_DIRECTORY": str(folder)}
    log = folder / f"{role}.log"
    with open(log, "w") as output:
        words = [Path(sys.executable).with_name(program), role, *options]
        process = subprocess.Popen(words, cwd=folder, env=environment, stderr=output, start_new_session=True)
    with process:
        try:
            while not (match := re.search(ready, log.read_text())):
                assert process.poll() is None, log.read_text()
                time.sleep(0.05)
            yield match
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    write_certificates(folder)
    (folder / "tls.yaml").write_text(settings_in(folder))
    return folder


@pytest.fixture(scope="module")
def address(folder):
    """That of the manual's scheduler, on a free port, with one worker."""
    scheduler = SCHEDULER.replace(ADDRESS, "tls://127.0.0.1:0").replace(":8787", ":0")
    with started(scheduler, folder, r"Scheduler at: +(\S+)\n") as match:
        worker = WORKER.replace(ADDRESS, match[1]).replace("--nworkers 16", "--nworkers 1")
        with started(worker, folder, "Registered to"):
            yield match[1]


@pytest.fixture
def run(project):
    """Types the manual's command on a machine with these settings."""
    import dask
    import distributed  # noqa: F401 (It adds its defaults to the settings, which must not be undone with ours.)

    project.put("a.csv", table(range(200)))
    spec = project.spec(FEATURES)

    def typed(address, settings):
        _, *words = shlex.split(RUN.replace(ADDRESS, address).replace("orders.yaml", str(spec)))
        with dask.config.set(flattened(yaml.safe_load(settings))):
            return project.cli(*words)

    return typed


def flattened(settings, prefix=""):
    """With dotted keys, so that Dask's other settings stay."""
    flat = {}
    for key, value in settings.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def test_the_manuals_cluster_runs_a_partition_over_tls(run, address, folder, project):
    result = run(address, settings_in(folder))

    assert (result.exit_code, result.stderr, len(project.rows())) == (0, "", 200), result.output
    assert "tfr_ops.dask_preload" in (folder / "worker.log").read_text()


@pytest.mark.parametrize(
    ("fault", "exit_code", "advice"),
    [
        ("another authority", 1, "one authority has signed"),
        ("no files", 2, "cannot be loaded"),
        ("no certificate of its own", 2, "needs certificates"),
        ("tcp://", 1, "does not need tls://"),
    ],
)
def test_a_machine_without_the_right_certificate_is_told_so(
    run, address, folder, tmp_path, monkeypatch, fault, exit_code, advice
):
    monkeypatch.setattr("tfr_ops.engine.dask._CONNECT_SECONDS", 0.2)
    settings = settings_in(tmp_path)
    if fault == "another authority":
        write_certificates(tmp_path)
    elif fault == "no certificate of its own":
        settings = settings_in(folder).partition("client:")[0]
    elif fault == "tcp://":
        settings = "{}"
        address = address.replace("tls://", "tcp://")

    result = run(address, settings)

    assert (result.exit_code, advice in result.stderr) == (exit_code, True), result.output
