"""Airflow's servers as child processes, on loopback only."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil


class ServerError(Exception):
    pass


class Servers:
    """Leaving it stops all that it started. Each process has a log of its name in `home`."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        home.mkdir(parents=True, exist_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for name in reversed(list(self.processes)):
            self.stop(name)

    def start(self, name: str, command: Sequence[str | Path], **options: Any) -> None:
        with open(self.home / f"{name}.log", "w") as log:
            # In a session of its own, Ctrl-C reaches only this process, which stops the others in order.
            self.processes[name] = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True, **options
            )

    def run(self, name: str, command: Sequence[str | Path], **options: Any) -> None:
        self.start(name, command, **options)
        if self.processes[name].wait():
            self.check()
        del self.processes[name]

    def stop(self, name: str, grace: float = 10) -> None:
        """With all its descendants, some of which Airflow puts in process groups of their own."""
        process, family = self.processes.pop(name), []
        if process.poll() is None:
            family = psutil.Process(process.pid).children(recursive=True)
            if grace:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(grace)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()

    def check(self) -> None:
        for name, process in self.processes.items():
            if process.poll() is not None:
                raise ServerError(f"{name} has stopped. See {self.home / name}.log")

    def wait_for(self, what: str, ready: Callable[[], Any], seconds: float = 600) -> Any:
        """What `ready` returns, once that is true. A refused connection means not yet."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.check()
            with suppress(OSError):
                if answer := ready():
                    return answer
            time.sleep(1)
        raise ServerError(f"Waited {seconds:g} s for {what}. The logs are in {self.home}")


class Airflow:
    """The API server, the scheduler and the DAG processor. `airflow standalone` would serve logs on all interfaces."""

    def __init__(self, servers: Servers, settings: dict[str, str], port: int) -> None:
        self.servers, self.port, self.url = servers, port, f"http://127.0.0.1:{port}"
        self.password, self._token = secrets.token_urlsafe(12), ""
        self._passwords = servers.home / "passwords.json"
        self.settings = settings | {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), settings["PATH"]]),
            "AIRFLOW__API__HOST": "127.0.0.1",
            "AIRFLOW__API__PORT": str(port),
            "AIRFLOW__API__BASE_URL": self.url,
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(self._passwords),
            # On SQLite, a backfill that also unpauses its DAG is often refused.
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
        }

    def start(self, dags: Sequence[str]) -> None:
        """Returns once Airflow knows these DAGs."""
        try:
            socket.create_server(("127.0.0.1", self.port)).close()
        except OSError:
            raise ServerError(f"Port {self.port} is taken. Choose another, as in `make up PORT=8081`.") from None
        self._passwords.touch(mode=0o600)
        self._passwords.write_text(json.dumps({"admin": self.password}))
        self.servers.run("migration", ["airflow", "db", "migrate"], env=self.settings)
        for name in ("api-server", "dag-processor"):
            self.servers.start(name, ["airflow", name], env=self.settings)
        self._start_scheduler()
        login = {"username": "admin", "password": self.password}
        self._token = self.servers.wait_for("Airflow", lambda: self._request("/auth/token", login))["access_token"]
        self.servers.wait_for("the DAGs", lambda: {dag["dag_id"] for dag in self.api("/dags")["dags"]} >= set(dags))

    def restart_crashed_scheduler(self) -> bool:
        """On SQLite, a backfill that meets a lock deletes its runs again. A scheduler that had seen them then crashes,
        and hangs while it shuts down."""
        log = self.servers.home / "scheduler.log"
        with open(log, "rb") as file:
            file.seek(max(0, log.stat().st_size - 2**16))
            if b"ObjectDeletedError" not in (end := file.read()) or b"Exception when executing SchedulerJob" not in end:
                return False
        self.servers.stop("scheduler", grace=0)
        log.replace(log.with_stem("scheduler-crashed"))
        self._start_scheduler()
        return True

    def _start_scheduler(self) -> None:
        self.servers.start("scheduler", ["airflow", "scheduler", "--skip-serve-logs"], env=self.settings)

    def api(self, path: str, body: Any = None, method: str | None = None) -> Any:
        return self._request(f"/api/v2{path}", body, method)

    def _request(self, path: str, body: Any, method: str | None = None) -> Any:
        headers = {"Content-Type": "application/json"} | (
            {"Authorization": f"Bearer {self._token}"} if self._token else {}
        )
        data = None if body is None else json.dumps(body).encode()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(urllib.request.Request(self.url + path, data, headers, method=method), timeout=120) as reply:
            return json.load(reply)
