"""A command that is given a dataset's URI reads no spec, and must still encrypt as the spec says."""

import time

import boto3
import pytest

from tests.support.s3_server import KMS_KEY

WITH_KEY = {"storage_options": {"sse_kms_key_id": KMS_KEY}}


def run(project, day, text="id\n1\n2\n", **sections):
    project.put(f"{day}/a.csv", text)
    project.spec({"id": "int64"}, uri="{partition}/", validation={"tensorflow": False, "tfdv": False}, **sections)
    return project.run(day)


def kms_keys(project):
    """For each of the dataset's objects, the name of its KMS key, or None."""
    client = boto3.session.Session().client("s3")
    store = project.catalog.store
    keys = {}
    for info in store.list():
        head = client.head_object(Bucket=store.bucket, Key=store.prefix + info.key)
        keys[info.key] = head.get("SSEKMSKeyId", "").rpartition(":")[2] or None
    return keys


def keys_of_what_it_writes(project, command, *options):
    before = kms_keys(project)
    result = project.cli(command, project.dataset, *options)
    assert result.exit_code == 0, result.output
    return {kms_key for key, kms_key in kms_keys(project).items() if key not in before}


def test_each_command_that_writes_uses_the_kms_key_of_the_spec(s3_project):
    project = s3_project
    assert run(project, "1", "id\n1\nbad\n", **WITH_KEY).status == "blocked"
    assert keys_of_what_it_writes(project, "reject", "--reason", "No.") == {KMS_KEY}
    assert keys_of_what_it_writes(project, "accept", "--partition", "1", "--reason", "Yes.") == {KMS_KEY}
    run(project, "2", "id\n3\n4\n", **WITH_KEY)

    assert keys_of_what_it_writes(project, "tag", "good") == {KMS_KEY}
    assert keys_of_what_it_writes(project, "drop", "--partition", "2") == {KMS_KEY}
    assert keys_of_what_it_writes(project, "rollback") == {KMS_KEY}
    assert project.cli("gc", project.dataset, "--keep", "1", "--grace-hours", "0", "--delete").exit_code == 0
    assert set(kms_keys(project).values()) == {KMS_KEY}


@pytest.mark.parametrize(("first", "latest", "expected"), [({}, WITH_KEY, KMS_KEY), (WITH_KEY, {}, None)])
def test_the_key_is_that_of_the_latest_run(s3_project, first, latest, expected):
    run(s3_project, "2", **first)
    time.sleep(1)  # A listing may give times in whole seconds.
    run(s3_project, "1", "id\n3\n4\n", **latest)

    assert keys_of_what_it_writes(s3_project, "tag", "good") == {expected}


def test_a_variable_outranks_the_key_of_the_latest_run(s3_project, monkeypatch):
    run(s3_project, "1", **WITH_KEY)
    monkeypatch.setenv("TFR_OPS_DESTINATION_AWS_SERVER_SIDE_ENCRYPTION", "AES256")

    assert keys_of_what_it_writes(s3_project, "tag", "good") == {None}
