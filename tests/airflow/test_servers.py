"""`make up` outlives a crash that Airflow's scheduler can have on SQLite."""

from demo.servers import Airflow, Servers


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
