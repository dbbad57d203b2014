"""The parts of `make up` that need no server."""

import pytest

from demo.servers import Airflow, ServerError, Servers
from demo.up import own_settings


def dags_in(folder):
    from airflow.dag_processing.dagbag import DagBag

    bag = DagBag(folder)
    return list(bag.dags), bag.import_errors


@pytest.mark.airflow
def test_a_folder_of_specs_takes_the_place_of_the_demo(airflow, tmp_path):
    (specs := tmp_path / "it's mine").mkdir()
    with pytest.raises(ServerError, match="has none"):
        own_settings(tmp_path, specs)
    (specs / "a.yaml").write_text("{name: mine, source: raw/, destination: out, features: {x: int64}}")

    settings = own_settings(tmp_path, specs)

    assert airflow.call(dags_in, settings["AIRFLOW__CORE__DAGS_FOLDER"]) == (["mine"], {})


def test_a_scheduler_that_crashed_and_hangs_is_replaced(tmp_path):
    program = tmp_path / "airflow"
    program.write_text("#!/bin/sh\nexec /bin/sleep 600\n")
    program.chmod(0o755)
    with Servers(tmp_path) as servers:
        airflow = Airflow(servers, {"PATH": ""}, port=1)
        airflow.settings["PATH"] = str(tmp_path)
        servers.start("scheduler", [program])
        hanging = servers.processes["scheduler"]
        assert not airflow.restart_crashed_scheduler()

        (tmp_path / "scheduler.log").write_text("Exception when executing SchedulerJob\nObjectDeletedError\n")

        assert [airflow.restart_crashed_scheduler() for _ in range(2)] == [True, False]
        assert (hanging.poll(), servers.processes["scheduler"].poll()) == (-9, None)
