"""Units on several processes, of which the calling one is one."""

import os

import pytest

from tests.support.tables import FEATURES, table
from tfr_ops import StoreError

CODE = """
import os, signal

def mark(table):
    if os.getpid() != {caller} and {kills}:
        os.kill(os.getpid(), signal.SIGKILL)
    return table.set_column(0, "id", [[os.getpid()] * len(table)])
"""


def marking(project, kills):
    (project.folder / "marks.py").write_text(CODE.format(caller=os.getpid(), kills=kills))
    project.put("a.csv", table(range(900)))
    project.spec(FEATURES, source={"unit_size": 4_000}, transforms=[{"python": "marks:mark"}])


def test_two_workers_are_this_process_and_one_other(project):
    marking(project, kills=False)
    assert project.run(workers=2).records.published == 900
    assert sorted(pid == os.getpid() for pid in {row["id"] for row in project.rows()}) == [False, True]


def test_a_killed_worker_is_a_failure_and_the_next_run_finishes(project):
    marking(project, kills=True)
    with pytest.raises(StoreError, match="A worker was killed"):
        project.run(workers=2)
    assert project.run(workers=1).records.published == 900
