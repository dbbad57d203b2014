"""The plugin's routes, on Airflow's own database and login."""

import re
from unittest.mock import patch

import pytest

from tfr_ops.airflow.pages import charts
from tfr_ops.airflow.pages.overview import overview
from tfr_ops.catalog import Acceptance
from tfr_ops.stages.accept import accept

GOOD, BAD = "x\n1\n2\n", "x\n1\n<script>\n"


def get(paths, *, logged_in=True, allowed=True):
    from airflow.api_fastapi.app import init_auth_manager
    from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
    from starlette.testclient import TestClient

    from tfr_ops.airflow.pages.routes import app

    manager = init_auth_manager()
    token = manager.generate_jwt(SimpleAuthManagerUser(username="reader", role="viewer"))
    client = TestClient(app, cookies={"_token": token} if logged_in else {})
    with patch.object(type(manager), "is_authorized_dag", lambda *_, **__: allowed):
        return [(reply.status_code, reply.text, dict(reply.headers)) for reply in map(client.get, paths)]


def all_routes(**values):
    from tfr_ops.airflow.pages.routes import app

    return [route.path.format(**values) for route in app.routes]


@pytest.mark.airflow
def test_every_route_needs_a_login_and_access_to_the_dag(airflow, project, name):
    project.put("2013-02-07/a.csv", BAD)
    project.spec({"x": "int64"}, uri="{partition}/", name=name)
    project.dataset = f"{project.root}/datasets/{name}"
    airflow.run(project, "2013-02-07")
    last = project.catalog.last_run("2013-02-07")
    project.catalog.store.write(
        project.catalog.verdict_key(last.verdict, "report.html"), b"<script>the report</script>"
    )
    query = f"?run_id={last.run_id.replace('+', '%2B')}"
    paths = [path + query for path in airflow.call(all_routes, dag_id=name, verdict=last.verdict)]

    index, dataset, *reports = airflow.call(get, paths)
    assert [status for status, _, _ in (index, dataset, *reports)] == [200] * 4
    assert name in index[1]
    assert re.search(rf'class="day blocked" href="./reports/{last.verdict}"', dataset[1])
    assert "<script>" not in dataset[1]
    for _, text, headers in reports:
        assert "the report" in text
        assert headers["content-security-policy"].startswith("default-src 'none';")

    assert [status for status, _, _ in airflow.call(get, paths, logged_in=False)] == [401] * 4
    index, *others = airflow.call(get, paths, allowed=False)
    assert (name in index[1], [status for status, _, _ in others]) == (False, [403] * 3)
    unknown = ["/another/", f"/{name}/reports/none", f"/{name}/report?run_id=none", "/openapi.json", "/docs"]
    assert [status for status, _, _ in airflow.call(get, unknown)] == [404] * 5


def test_the_overview_gives_each_day_its_latest_verdict_and_pages_back(project):
    project.spec({"x": "int64"}, uri="{partition}/")
    for day, texts in {"01-31": [GOOD], "02-01": [BAD], "02-02": [GOOD, BAD], "02-03": [BAD]}.items():
        for text in texts:
            project.put(f"2013-{day}/a.csv", text)
            result = project.run(f"2013-{day}")
    accept(project.catalog, result.verdict, Acceptance(who="tester", why="known", mode="once"))

    latest = overview(project.catalog, 3)
    assert [(entry.status, entry.published and entry.published.version) for entry in latest.entries] == [
        ("blocked", None),
        ("blocked", 2),
        ("accepted", 3),
    ]
    first_week = charts.months(latest.entries)["February 2013"][0]
    assert [(day, entry is not None) for day, entry in first_week[3:]] == [(0, False), (1, True), (2, True), (3, True)]
    earlier = overview(project.catalog, 3, before="2013-02-01")
    assert (latest.has_earlier, earlier.has_earlier) == (True, False)
    assert [(entry.name, entry.status, entry.records) for entry in earlier.entries] == [("2013-01-31", "published", 2)]


def test_a_dataset_without_partitions_is_charted_by_version(project):
    project.spec({"x": "int64"})
    for text in (GOOD, GOOD + "3\n4\n"):
        project.put("a.csv", text)
        project.run()
    entries = overview(project.catalog, 10, versions=10).entries
    bars = charts.volume(entries).series["records"]
    assert [(bar.entry.name, bar.value, bar.y) for bar in bars] == [("version 1", 2, 50), ("version 2", 4, 0)]
    assert charts.months(entries) == {}


def test_the_overview_passes_over_versions_that_gc_removed(project):
    project.spec({"x": "int64"})
    for count in range(1, 4):
        project.put("a.csv", GOOD + "3\n" * count)
        project.run()
    project.cli("gc", project.dataset, "--keep", 2, "--delete")

    assert [it.version for it in overview(project.catalog, 10, versions=10).versions] == [3, 2]
