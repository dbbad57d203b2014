"""Real runs on two CPU processes under DDP, Accelerate and Lightning."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

pytestmark = [pytest.mark.torch, pytest.mark.torch_ecosystem]
EVERY_RECORD = list(range(37))


@pytest.fixture
def run_job(shared_ids, tmp_path):
    """Run a program of training_jobs.py once for each set of variables, and return what it wrote."""

    def run(job, *variables):
        command = [sys.executable, "-m", "tests.loaders.training_jobs", job, shared_ids(37, shards=3).uri, tmp_path]
        loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "MASTER_ADDR": "127.0.0.1"}
        root = Path(__file__).parents[2]
        processes = [
            subprocess.Popen(command, env=os.environ | loopback | own, cwd=root, start_new_session=True)
            for own in variables
        ]
        try:
            assert [process.wait(600) for process in processes] == [0] * len(processes)
        finally:
            for process in processes:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        return {path.stem: json.loads(path.read_text()) for path in tmp_path.glob("*.json")}

    return run


def test_ddp_and_accelerate_see_each_record_once_and_other_versions_and_prepared_loaders_are_refused(run_job):
    shared = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}

    seen = run_job("ddp_and_accelerate", *(shared | {"RANK": rank, "LOCAL_RANK": rank} for rank in "01"))

    for name in ("ddp", "accelerate"):
        assert sorted(seen["0"][name] + seen["1"][name]) == EVERY_RECORD
    assert seen["0"]["state"] == seen["1"]["state"]
    for name in ("numpy", "torch", "workers"):
        assert sum("and another opened version" in str(seen[rank][name]) for rank in "01") == 1
    assert all("Give to_numpy this process's `rank`" in seen[rank]["no rank"] for rank in "01")
    assert seen["0"]["alone"] == seen["1"]["alone"] == len(EVERY_RECORD)
    errors = seen["0"]["prepared"] + seen["1"]["prepared"]
    assert len(errors) == 4 and all("out of accelerator.prepare()" in error for error in errors)


def test_lightning_sees_each_record_once_and_its_checkpoints_resume_on_fewer_processes(run_job):
    seen = run_job("lightning", {})

    assert sorted(seen["0"]["0"] + seen["1"]["0"]) == EVERY_RECORD
    assert sorted(seen["0"]["1"] + seen["1"]["1"] + seen["part0"]["1"]) == EVERY_RECORD
    assert len(seen["0"]["1"]) == 8
    for epoch in (seen["end0"]["1"], seen["last0"]["1"], seen["last0"]["2"], seen["part0"]["2"]):
        assert sorted(epoch) == EVERY_RECORD
    assert seen["last0"]["2"] == seen["part0"]["2"] != seen["last0"]["1"]
    assert all("Resume on 2 processes with batch_size=4" in seen[name] for name in ("longer", "shorter"))
