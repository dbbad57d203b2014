"""A process that a task starts goes on working after the connection's keys have changed."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from unittest.mock import patch

import pytest

from tests.support.s3_server import CREDENTIALS, HAS_MINIO
from tfr_ops import UsageError, load_spec
from tfr_ops.storage import S3Access, StoreAccess, open_store, renewal

VALID = S3Access(
    aws_access_key_id=CREDENTIALS["AWS_ACCESS_KEY_ID"], aws_secret_access_key=CREDENTIALS["AWS_SECRET_ACCESS_KEY"]
)
JOB = """
import sys
from tfr_ops.storage import StoreAccess, open_store, renewal

renewal.REREAD_SECONDS = 0
store = open_store(sys.argv[1], StoreAccess.from_environment("destination"))
for _ in sys.stdin:
    try:
        print(store.read("key").decode(), flush=True)
    except ValueError:
        print("refused", flush=True)
"""
needs_minio = pytest.mark.skipif(not HAS_MINIO, reason="moto accepts any keys")


def read_across_a_rotation(spec, bucket, endpoint):
    """In Airflow's process: start a job on a connection whose keys are refused, and then correct the connection."""
    from tfr_ops.airflow import connections

    def set_secret(secret):
        connection = {"conn_type": "aws", "login": VALID.aws_access_key_id, "password": secret}
        os.environ["AIRFLOW_CONN_ROTATING"] = json.dumps(connection | {"extra": {"endpoint_url": endpoint}})

    def ask(job):
        print(file=job.stdin, flush=True)
        return job.stdout.readline().strip()

    renewed, write = threading.Event(), renewal.KeyFile.write

    def write_and_signal(file, keys):
        write(file, keys)
        if keys == VALID.keys:
            renewed.set()

    with patch.object(renewal, "RENEW_SECONDS", 0.05), patch.object(renewal.KeyFile, "write", write_and_signal):
        set_secret("revoked")
        variables = connections.dataset_environment(spec)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", JOB, bucket], env=os.environ | variables, **pipes) as job:
            answers = [ask(job)]
            set_secret(VALID.aws_secret_access_key)
            assert renewed.wait(120)
            answers.append(ask(job))
        connections._key_files.pop((os.getpid(), "rotating")).close()
    return answers, Path(variables["TFR_OPS_DESTINATION_AWS_KEY_FILE"]).exists()


@needs_minio
@pytest.mark.airflow
def test_a_running_job_gets_the_connections_new_keys(airflow, s3_project, bucket, s3_endpoint):
    open_store(bucket).write("key", b"read")
    settings = {"aws_conn_id": "rotating", "schedule": "@daily", "start_date": "2013-01-01"}
    spec = load_spec(s3_project.spec({"x": "int64"}, uri="{partition}/", airflow=settings))

    assert airflow.call(read_across_a_rotation, spec, bucket, s3_endpoint) == (["refused", "read"], False)


def test_a_renewal_that_is_under_way_leaves_no_keys_after_close(monkeypatch):
    file, create, remove = renewal.KeyFile(VALID.keys, lambda: VALID.keys), tempfile.NamedTemporaryFile, os.rmdir
    renewing = threading.Thread(target=file.write, args=(VALID.keys,))
    begun, emptied = threading.Event(), threading.Event()

    def create_once_emptied(*args, **options):
        begun.set()
        emptied.wait(0.2)  # In vain, if `close` waits for the renewal.
        return create(*args, **options)

    def remove_after_renewal(*args, **options):
        emptied.set()
        renewing.join()
        remove(*args, **options)

    monkeypatch.setattr(tempfile, "NamedTemporaryFile", create_once_emptied)
    monkeypatch.setattr(os, "rmdir", remove_after_renewal)
    renewing.start()
    begun.wait()
    file.close()

    assert not file.path.parent.exists()


@needs_minio
def test_the_file_is_private_and_without_it_the_latest_keys_stay(bucket, monkeypatch):
    monkeypatch.setattr(renewal, "REREAD_SECONDS", 0)
    open_store(bucket).write("key", b"read")
    stale = {"aws_access_key_id": VALID.aws_access_key_id, "aws_secret_access_key": "stale"}
    file = renewal.KeyFile(VALID.keys, lambda: VALID.keys)
    store = open_store(bucket, StoreAccess(S3Access(**stale, key_file=str(file.path))))

    assert (store.read("key"), file.path.stat().st_mode & 0o077) == (b"read", 0)
    file.close()
    assert store.read("key") == b"read"
    with pytest.raises(UsageError, match="refused the credentials"):  # As on another machine.
        open_store(bucket, StoreAccess(S3Access(**stale, key_file=f"{file.path}.missing"))).read("key")
