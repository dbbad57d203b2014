"""The sensor lists a source as a run does."""

import pyarrow as pa
import pytest

from tests.support.project import Project
from tests.support.tables import FEATURES, daily
from tfr_ops import load_spec
from tfr_ops.spec.airflow import Wait

pytestmark = pytest.mark.airflow


def has_arrived(path, partition):
    from tfr_ops.airflow.sensor import look_at

    return look_at(load_spec(path), partition, Wait()) == (None, False)


@pytest.mark.delta
def test_the_sensor_looks_at_the_version_of_a_table_that_the_spec_names(airflow, project):
    from deltalake import write_deltalake

    for day in "ab":
        write_deltalake(project.raw, pa.table({"day": [day], "n": [1]}), partition_by=["day"], mode="overwrite")
    project.spec({"n": "int64"}, uri="day={partition}/", source={"format": "delta", "options": {"version": 0}})
    assert [airflow.call(has_arrived, project.path, day) for day in "ab"] == [True, False]


def test_the_sensor_waits_for_a_partition_of_another_dataset(airflow, project, tmp_path):
    (folder := tmp_path / "child").mkdir()
    child = Project(folder, str(folder))
    child.spec(FEATURES, source={"uri": f"{project.dataset}/{{partition}}", "format": "dataset"})
    assert not airflow.call(has_arrived, child.path, "a")
    daily(project, {"a": range(5)})
    project.run("a")
    assert [airflow.call(has_arrived, child.path, day) for day in "ab"] == [True, False]
