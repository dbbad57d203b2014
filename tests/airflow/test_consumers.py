"""What reaches those who use a dataset: versions that the command made, and lineage."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from demo import embedded
from tests.airflow import inside
from tests.support.tables import daily, table
from tfr_ops import load_spec
from tfr_ops.operations.run.tasks import Outcome

pytestmark = pytest.mark.airflow


def pinned(spec, *announced):
    from tfr_ops.airflow import version_to_train_on

    return version_to_train_on(spec, [SimpleNamespace(extra={"version": number}) for number in announced])


def test_training_never_takes_a_version_that_was_withdrawn(airflow, project):
    daily(project, {"a": range(5), "b": range(5, 9), "c": range(9, 14)})
    for name in "abc":
        project.run(name)
    assert (airflow.call(pinned, project.path, 1, 2), airflow.call(pinned, project.path)) == (2, 3)

    project.cli("rollback", project.dataset, "--to", 2)

    assert (airflow.call(pinned, project.path, 3), airflow.call(pinned, project.path)) == (4, 4)


def watch_once(spec):
    """The versions that its run announces. A run that has nothing to announce gives up at once."""
    from airflow.models.asset import AssetEvent
    from airflow.utils.session import create_session

    lines = ["from tfr_ops.airflow import watch_dag", f"dag = watch_dag({str(spec)!r})"]
    lines += ["dag.tasks[0].timeout, dag.tasks[0].soft_fail = 0, True"]
    Path(os.environ["AIRFLOW__CORE__DAGS_FOLDER"], "dag.py").write_text("\n".join(lines))
    run = embedded.run_dag(f"{load_spec(spec).name}_watch", None)
    with create_session() as session:
        return [event.extra["version"] for event in session.query(AssetEvent).filter_by(source_run_id=run.run_id)]


def test_a_version_that_the_command_made_gets_one_asset_event(airflow, project, name):
    project.spec({"x": "int64"}, name=name)
    project.put("a.csv", "x\n1\n")
    project.run()
    assert [airflow.call(watch_once, project.path) for _ in range(2)] == [[1], []]


def datasets_in_event(spec, outcome):
    from openlineage.client.serde import Serde

    from tfr_ops.airflow.lineage import describe_run

    found = describe_run(load_spec(spec), outcome)
    return [[Serde.to_dict(dataset) for dataset in side] for side in (found.inputs, found.outputs)]


@pytest.mark.openlineage
def test_lineage_has_the_source_the_version_and_the_assertions_and_no_value(airflow, project):
    daily(project, {"a": range(5)})
    project.put("b/part.csv", table([7]) + "private,1\n")
    results = [project.run("a"), project.run("b")]

    ([source], [output]), ([refused], nothing) = (
        airflow.call(
            datasets_in_event, project.path, Outcome(status=own.status, verdict=own.verdict, version=own.version)
        )
        for own in results
    )

    assert [(own["namespace"], own["name"]) for own in (source, output)] == [
        ("file", project.raw),
        ("file", project.dataset),
    ]
    assert (output["facets"]["version"]["datasetVersion"], output["outputFacets"]["outputStatistics"]["rowCount"]) == (
        "1",
        5,
    )
    assert [own["name"] for own in output["facets"]["schema"]["fields"]] == list(project.rows()[0])
    assertions = refused["inputFacets"]["dataQualityAssertions"]["assertions"]
    assert {own["assertion"]: own["success"] for own in assertions} == {
        "gate": False,
        "integrity": True,
        "bad_records": False,
    }
    assert (nothing, "private" in json.dumps(refused)) == ([], False)


def test_the_asset_event_of_a_day_comes_when_its_window_closes(airflow, project, name):
    clicked = {"clicked": {"type": "bool", "optional": True, "default": False}}
    join = {"source": f"{project.raw}/clicks/{{partition}}/", "by": ["id"], "window": [0, 1], "features": clicked}
    project.spec({"id": "int64"}, uri="views/{partition}/", name=name, transforms=[{"join": join}])
    announced = []
    for day in (1, 2):
        project.put(f"views/2024-01-0{day}/a.csv", f"id\n{day}\n")
        project.put(f"clicks/2024-01-0{day}/a.csv", f"id,clicked\n{day},true\n")
        run = airflow.call(inside.run, str(project.path), f"2024-01-0{day}")
        announced.append((run.state, [event["partition"] for event in run.events]))

    assert announced == [("success", []), ("success", ["2024-01-01"])]
    project.put("views/2024-01-03/a.csv", "id\n3\n")
    project.run("2024-01-03")
    assert airflow.call(watch_once, project.path) == []


def named_by_us_and_by_openlineage():
    from openlineage.client.naming import dataset as naming

    from tfr_ops.airflow.lineage import place

    wasbs = naming.WASBS("raw", "account", "flights")
    secret = "DefaultEndpointsProtocol=http;AccountName=account;AccountKey=a2V5;BlobEndpoint=http://127.0.0.1:1/account"
    pairs = [
        (place("az://raw/flights/{partition}/", options={"connection_string": secret}), wasbs),
        (place("az://raw/flights", options={"account_url": "http://127.0.0.1:1/account", "sas_token": "sig=a"}), wasbs),
        (place("s3://raw/a#1/b.csv"), naming.S3("raw", "a#1/b.csv")),
        (place("gs://raw/flights/*.csv"), naming.GCS("raw", "flights")),
        (place("file:///data/specs/../a#1/"), naming.LocalFileSystem("/data/a#1")),
    ]
    return [(ours, {"namespace": theirs.get_namespace(), "name": theirs.get_name()}) for ours, theirs in pairs]


@pytest.mark.openlineage
@pytest.mark.azure
def test_lineage_names_each_store_by_the_rules_of_openlineage(airflow):
    for ours, theirs in airflow.call(named_by_us_and_by_openlineage):
        assert ours == theirs
