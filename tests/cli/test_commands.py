"""The command's output and exit codes."""

import json
import subprocess
import sys

import pytest

from tests.support.s3_server import HAS_MINIO
from tests.support.tables import FEATURES, daily, table


def test_run_prints_one_json_line_for_each_partition_and_goes_on_past_a_blocked_one(project):
    daily(project, {"a": range(3), "c": range(4)})
    project.put("b/part.csv", table([1], bad=1))

    result = project.cli("run", project.path, "--json")

    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.exit_code == 3
    assert [(it["partition"], it["status"]) for it in lines] == [
        ("a", "published"),
        ("b", "blocked"),
        ("c", "published"),
    ]
    assert lines[2]["records"] == {"read": 4, "quarantined": 0, "filtered": 0, "published": 4}
    assert (lines[2]["dataset"], lines[2]["version"]) == (project.dataset, 2)
    assert lines[2]["shards"][0].keys() == {"uri", "split", "records"}
    assert lines[1]["findings"][0].keys() >= {"check", "feature", "severity", "message"}


def test_versions_show_and_head_look_at_a_dataset(any_project):
    daily(any_project, {"a": range(3)}, shards={"shuffle": False})
    any_project.put("b/part.csv", table([1], bad=4))
    any_project.cli("run", any_project.path)

    def as_json(*command):
        return json.loads(any_project.cli(*command, any_project.dataset, "--json").stdout)

    assert [(it["version"], it["records"]) for it in as_json("versions")] == [(1, 3)]
    assert as_json("head", "-n", 2) == [{"id": i, "size": i / 4, "city": f"city {i}"} for i in (0, 1)]
    assert (as_json("show")["splits"], as_json("show")["blocked"]) == ({"train": 3}, ["b"])
    shown = any_project.cli("show", any_project.path).stdout
    assert "Quarantine: 4 records, id: not an int64" in shown
    assert 'b/part.csv, line 4, column "id": "x" is not an int64' in shown
    assert "city 2" in any_project.cli("head", any_project.dataset).stdout


def assert_refused(project, code, message):
    result = project.cli("run", project.path)
    assert (result.exit_code, message in result.output) == (code, True), result.output
    assert "Traceback" not in result.output


def test_a_wrong_spec_names_its_line(project):
    project.path.write_text("name: data\nsource: raw/\ndestination: out\nfeatures: {id: int64}\nshard: {seed: 1}\n")

    assert_refused(project, 2, 'line 5: unknown key "shard". Did you mean "shards"?')


@pytest.mark.parametrize("side", ["source", "destination"])
def test_a_missing_bucket_is_named(s3_project, side):
    s3_project.put("a.csv", table([1]))
    wrong = {"source": {"uri": "s3://absent/raw/"}} if side == "source" else {"destination": "s3://absent"}
    s3_project.spec(FEATURES, **wrong)

    assert_refused(s3_project, 2, 'The bucket "absent" does not exist')
    assert s3_project.catalog.latest() is None


@pytest.mark.skipif(not HAS_MINIO, reason="moto takes any credentials")
def test_wrong_credentials_are_named(s3_project, monkeypatch):
    s3_project.spec(FEATURES)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")

    assert_refused(s3_project, 2, "credentials")


@pytest.mark.parametrize("content", [None, "", "id,size,city\n"])
def test_an_empty_source_is_blocked(any_project, content):
    if content is not None:
        any_project.put("a.csv", content)
    any_project.spec(FEATURES)

    assert_refused(any_project, 3, "holds no")
    assert any_project.catalog.latest() is None


@pytest.mark.parametrize("command", ["versions", "show", "head", "verify", "rollback", "gc", "tag"])
def test_a_path_that_is_no_dataset_is_a_wrong_call(project, command):
    result = project.cli(command, project.dataset)

    assert (result.exit_code, "no published version" in result.stderr) == (2, True)


def test_help_and_an_unchanged_rerun_load_no_heavy_library(project):
    daily(project, {"a": range(3)}, transforms=[{"filter": "id > 0"}])
    project.run("a")
    script = """
import sys, tfr_ops, tfr_ops.cli
heavy = {"tensorflow", "tensorflow_data_validation", "apache_beam", "great_expectations", "airflow"}
tfr_ops.cli.main(["--help"], standalone_mode=False)
assert not (heavy | {"pandas", "numba", "pyarrow", "boto3"}) & set(sys.modules)
assert tfr_ops.run(sys.argv[1], "a").status == "unchanged"
assert not heavy & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, project.path], check=True, capture_output=True)


def test_show_says_what_blocks_each_partition(project):
    project.put("a/part.csv", "x\nbad\n1\n")
    project.put("b/part.csv", "y\n1\n")
    project.spec({"x": "int64"}, uri="{partition}/")
    project.cli("run", project.path)

    assert "  a  bad_records\n  b  columns (x), empty\n" in project.cli("show", project.dataset).stdout
