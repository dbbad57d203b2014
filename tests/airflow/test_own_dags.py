"""`dataset_tasks` and `CheckOperator` in a team's own DAG, and where each stage runs."""

import textwrap

import pytest

from tests.airflow import inside
from tests.airflow.test_dags import spec, stored_dag
from tests.airflow.test_runs import DAY, connection, daily, table
from tests.support import wire
from tests.support.project import Project, shard_bytes
from tests.support.stepping import shrink_units
from tfr_ops import UsageError

pytestmark = pytest.mark.airflow

OWN_DAG = """
from airflow.sdk import DAG, TaskGroup, task
from airflow.sdk.exceptions import AirflowSkipException
from tests.airflow.inside import NOTIFIED, recorder
from tfr_ops.airflow import CheckOperator, dataset_tasks

@task
def train(given):
    NOTIFIED.append(given)

@task
def nothing_today():
    raise AirflowSkipException

with DAG({name!r}):
{body}
"""


def run_own(airflow, name, body, day=DAY, **options):
    text = OWN_DAG.format(name=name, body=textwrap.indent(textwrap.dedent(body), "    "))
    return airflow.call(inside.run, name, day, text=text, **options)


def test_the_next_task_gets_the_version_whether_or_not_it_is_new_and_none_if_it_is_blocked(airflow, project, name):
    project.put(f"{DAY}/part.csv", table())
    daily(project, name)
    body = f"train(dataset_tasks({str(project.path)!r}, group_id='data').output)"

    first, again = (run_own(airflow, name, body) for _ in range(2))
    project.put(f"{DAY}/part.csv", table(10) + "11,oops\n")
    blocked = run_own(airflow, name, body)

    output = {"dataset": project.dataset, "version": 1, "partition": DAY}
    assert (first.notified, first.events, again.notified, again.events) == ([output], [output], [output], [])
    assert (blocked.state, blocked.failed(), blocked.notified) == ("failed", ["data.validate"], [])


def test_two_datasets_follow_each_other_in_nested_groups_on_the_partition_that_is_given(airflow, tmp_path, name):
    projects = []
    for number in range(2):
        (tmp_path / str(number)).mkdir()
        projects.append(Project(tmp_path / str(number), str(tmp_path / str(number))))
        projects[-1].put("2013-02-06/part.csv", table(100 + number))
        daily(projects[-1], f"data.{number}", {"wait": True})
    body = f"""
    with TaskGroup("prepare"):
        paths = {[str(project.path) for project in projects]}
        first, second = (dataset_tasks(path, partition="{{{{ macros.ds_add(ds, -1) }}}}") for path in paths)
    first >> second
    train([first.output["partition"], second.output["dataset"]])
    """

    run = run_own(airflow, name, body)

    assert run.notified == [["2013-02-06", projects[1].dataset]], run.log
    assert [len(project.rows()) for project in projects] == [100, 101]
    assert "prepare.data_1.publish" in run.tasks


def test_a_group_after_a_skipped_task_is_skipped(airflow, project, name):
    daily(project, name, {"approval": True})

    run = run_own(airflow, name, f"nothing_today() >> dataset_tasks({str(project.path)!r}) >> train(1)")

    assert (run.state, {state for states in run.tasks.values() for state in states}) == ("success", {"skipped"})


def test_a_blocked_build_fails_a_task_that_raises_for_its_status(project):
    project.put("part.csv", table(10) + "11,oops\n")
    project.spec({"id": "int64", "x": "float32"})

    with pytest.raises(Exception, match=r"(?s)data is blocked.*oops.*Report:") as raised:
        project.run().raise_for_status()
    project.put("part.csv", table(10))

    assert raised.value.exit_code == 3
    assert project.run().raise_for_status().version == 1


def task_settings(content, **options):
    tasks = stored_dag(content, **options).tasks
    return {task.task_id: (task.queue, task.executor_config) for task in tasks}


def test_a_dag_has_the_passes_that_its_plan_can_need(airflow):
    plain = airflow.call(task_settings, spec())
    fitted = airflow.call(task_settings, spec() | {"transforms": [{"standardize": ["x"]}]})

    stages = {"ingest", "convert", "plan_transform", "transform", "plan_validate", "validate_shards", "validate"}
    assert plain.keys() == stages | {"publish"}
    assert fitted.keys() - plain.keys() == {"plan_pass2", "transform_pass2", "plan_pass3", "transform_pass3"}


def test_passes_that_have_no_task_are_shared_among_those_of_the_last(airflow, tmp_path, name, monkeypatch):
    shrink_units(monkeypatch, 8000, fan_in=2)
    local, mapped = (Project(tmp_path, str(tmp_path / where)) for where in ("local", "airflow"))
    for project in (local, mapped):
        for number in range(7):
            project.put(f"{DAY}/{number}.csv", table(150, number * 150))
        daily(project, name, {"units_per_task": 4}, source={"unit_size": 100}, shards={"target_size": 8000})
        if project is local:
            expected = shard_bytes(local.run(DAY))

    run = airflow.run(mapped, DAY, unit_size=8000, fan_in=2)

    assert (run.state, len(run.tasks["transform"]) > 1) == ("success", True), run.log
    assert '"goes_on": true' in run.stored
    assert shard_bytes(mapped.run(DAY)) == expected


def test_a_stage_goes_to_its_own_queue_or_pod(airflow):
    content = spec(queue="cpu", stages={"transform": {"queue": "gpu"}})
    pod = {"pod_template_file": "/pods/large.yaml"}

    tasks = airflow.call(task_settings, content, stages={"validate": {"executor_config": pod}})

    assert {name for name, (queue, _) in tasks.items() if queue != "cpu"} == {"plan_transform", "transform"}
    assert {name for name in tasks if tasks[name][1] == pod} == {"plan_validate", "validate_shards", "validate"}
    with pytest.raises(UsageError, match='Did you mean "transform"'):
        airflow.call(task_settings, content, stages={"transfrom": {}})


def test_a_small_partition_is_transformed_on_the_queue_of_that_stage_too(airflow, project, name):
    project.put(f"{DAY}/part.csv", table())
    daily(project, name, {"stages": {"transform": {"queue": "gpu"}}})

    run = airflow.run(project, DAY)

    assert (run.state, run.tasks["transform"], len(project.rows())) == ("success", ["success"], 200)


@pytest.mark.tensorflow
def test_the_check_stops_the_dag_at_a_damaged_file_in_a_bucket(airflow, s3_project, s3_endpoint, name, webhook):
    records = wire.tfrecord(wire.example({"x": wire.ints(number)}) for number in range(50))
    s3_project.put(f"{DAY}/a.tfrecord", wire.flipped(records, 14))
    body = f"""
    CheckOperator(
        files="{s3_project.raw}/{{{{ ds }}}}/",
        baseline="{s3_project.raw}/the-day-before-the-first/",
        report="{s3_project.root}/{{{{ ds }}}}.html",
        aws_conn_id="lake",
        alerts=[{webhook.url!r}],
        notifiers=[recorder()],
        retries=2,
    ) >> train(1)
    """

    run = run_own(airflow, name, body, environment={"AIRFLOW_CONN_LAKE": connection(s3_endpoint)})

    assert (run.failed(), run.tries["check"], run.tasks["train"]) == (["check"], 1, ["upstream_failed"]), run.log
    [notified] = run.notified
    [alert] = webhook.received
    for text in (notified, alert["message"], run.log):
        assert "a.tfrecord, record 0" in text
        assert "so drift was not judged" in text
        assert f"Report: {s3_project.root}/{DAY}.html" in text
        assert f"Run: http://localhost:8080/dags/{name}/runs/" in text
    assert "token-secret" not in run.stored
