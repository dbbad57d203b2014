"""A task's process for its step."""

import threading
import time

import pytest

from tfr_ops import StoreError, load_spec
from tfr_ops.operations.run.tasks import IngestTask


def killed_step(spec):
    import psutil

    from tfr_ops.airflow.child import run_task

    def kill():
        while not (steps := [it for it in psutil.Process().children() if "tfr_ops.operations.run" in it.cmdline()]):
            time.sleep(0.01)
        steps[0].kill()

    threading.Thread(target=kill, daemon=True).start()
    run_task(spec, IngestTask())


@pytest.mark.airflow
def test_a_killed_step_is_a_failure_that_a_retry_may_fix(airflow, project):
    with pytest.raises(StoreError, match=r"was killed \(SIGKILL\), perhaps for lack of memory"):
        airflow.call(killed_step, load_spec(project.spec({"x": "int64"})))
