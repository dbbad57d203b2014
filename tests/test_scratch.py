"""What a run keeps in TMPDIR is private, and does not outlast a kill."""

import os
import stat
import subprocess
import sys
import tempfile

import pytest

KILL = """
import os, signal
def kill(table):
    os.kill(os.getpid(), signal.SIGKILL)
"""
RUN_WITH_WORK_ON_DISK = """
import sys, tfr_ops
from tfr_ops.storage import scratch
scratch._MAX_HELD = 0
tfr_ops.run(sys.argv[1], workers=1)
"""


@pytest.fixture
def tmpdir_of_runs(tmp_path, monkeypatch):
    folder = tmp_path / "tmp"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_the_records_of_a_killed_run_are_private_and_the_next_run_sweeps_them(project, tmpdir_of_runs):
    (project.folder / "steps.py").write_text(KILL)
    project.put("a.csv", "x\n1\n")
    project.spec({"x": "int64"}, transforms=[{"deduplicate": "x"}, {"python": "steps:kill"}])
    command = [sys.executable, "-c", RUN_WITH_WORK_ON_DISK, project.path]

    killed = subprocess.run(command, env=os.environ | {"TMPDIR": str(tmpdir_of_runs)}, umask=0o022)

    [left] = tmpdir_of_runs.glob("tfr-ops-*")
    assert (killed.returncode, stat.S_IMODE(left.stat().st_mode), any(left.glob("files/*"))) == (-9, 0o700, True)
    project.spec({"x": "int64"})
    project.run()
    assert list(tmpdir_of_runs.glob("tfr-ops-*")) == []


def test_the_run_after_a_kill_deletes_the_parts_that_hold_hashed_values(project, tmpdir_of_runs):
    (project.folder / "steps.py").write_text(
        KILL.replace("    os.kill", "    if 'KILL' not in os.environ: return table\n    os.kill")
    )
    project.put("a.csv", "x,email\n1,ann@example.com\n")
    transforms = [{"standardize": "x"}, {"python": "steps:kill"}, {"hash": {"features": "email", "buckets": 9}}]
    project.spec({"x": "int64", "email": "string"}, transforms=transforms)
    command = [sys.executable, "-m", "tfr_ops", "run", project.path, "--workers", "1"]
    subprocess.run(command, env=os.environ | {"KILL": "", "TMPDIR": str(tmpdir_of_runs)})
    store = project.catalog.store

    def holds_the_address():
        return any(b"ann@example.com" in store.read(info.key) for info in store.list())

    assert (holds_the_address(), project.run().status, holds_the_address()) == (True, "published", False)


def test_a_sweep_leaves_the_folders_of_living_runs_and_of_others(tmpdir_of_runs):
    from tfr_ops.scratch import scratch_folder, sweep

    old, young, other = (tmpdir_of_runs / f"tfr-ops-{name}" for name in ("work-old", "work-young", "checkout"))
    for folder in (old, young, other):
        folder.mkdir()
    os.utime(old, (0, 0)), os.utime(other, (0, 0))

    with scratch_folder() as living:
        sweep()
        assert [folder.exists() for folder in (living, old, young, other)] == [True, False, True, True]
