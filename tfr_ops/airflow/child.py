"""Performing a task in a process of its own, which never imports Airflow.

A pool of processes cannot be started inside a task, but it can there. And if that process is killed for its memory,
Airflow's lives to report it.
"""

import logging
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import cast

from tfr_ops.airflow.connections import dataset_environment, source_environment
from tfr_ops.errors import StoreError, error_of_process
from tfr_ops.operations.run.request import TaskRequest
from tfr_ops.operations.run.tasks import Reply, Task
from tfr_ops.scratch import scratch_folder, sweep
from tfr_ops.spec import Spec

log = logging.getLogger("airflow.task")


def run_task(spec: Spec, task: Task[Reply]) -> Reply:
    """Perform the task, with its output in Airflow's log."""
    settings = source_environment(spec) | dataset_environment(spec)
    sweep()
    with scratch_folder() as folder:
        reply = Path(folder, "reply.json")
        command = [sys.executable, "-P", "-u", "-m", "tfr_ops.operations.run", str(reply)]
        # What a killed process leaves in its temporary folder goes with this one.
        code = _call(command, os.environ | settings | {"TMPDIR": str(folder)}, TaskRequest.of(spec, task).to_line())
        if code < 0:
            raise StoreError(
                f"The process of this task was killed ({signal.Signals(-code).name}), perhaps for lack of memory. "
                "Finished units are kept."
            )
        if not reply.exists():
            raise StoreError(f"The process of this task ended with exit code {code}. Its log says why.")
        answer = reply.read_text("utf-8")
    if code == 0:
        return cast(Reply, task.reply.model_validate_json(answer))
    if "(ExpiredToken)" in answer:  # Keys expire only if renewing them has failed for a while. A retry gets new ones.
        raise StoreError(answer)
    raise error_of_process(code, answer)


def _call(command: list[str], environment: dict[str, str], request: bytes) -> int:
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT)
    assert process.stdin and process.stdout
    with suppress(BrokenPipeError), process:  # It may die before it has read the request.
        try:
            with suppress(BrokenPipeError):
                process.stdin.write(request)
                process.stdin.flush()  # It stays open: by its closing the process knows that this one was killed.
            for line in process.stdout:
                _pass_on(line.decode(errors="replace").rstrip())
            process.wait()
        finally:
            process.kill()
    return process.returncode


def _pass_on(line: str) -> None:
    """Log a line of the process at the level that it starts with, if any."""
    name, _, message = line.partition(": ")
    if level := logging.getLevelNamesMapping().get(name):
        log.log(level, "%s", message)
    else:
        log.info("%s", line)
