"""What an Airflow connection gives to the stores, and what happens while it cannot be read."""

import json
import os
import ssl
import uuid
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import pytest

from tests.support import emulators
from tests.support.certificates import write_certificates
from tests.support.scripted import scripted_server
from tfr_ops import StoreError, UsageError, load_spec
from tfr_ops.storage import StoreAccess, open_store

pytestmark = pytest.mark.airflow

LAKE = {"conn_type": "aws", "login": "own", "password": "own-secret", "extra": {"endpoint_url": "http://127.0.0.1:2"}}


def spec(destination, source="raw/", **airflow):
    return {
        "name": "data",
        "source": source,
        "destination": destination,
        "features": {"x": "int64"},
        "airflow": airflow,
    }


def variables(content, **connections):
    """In Airflow's process: those that a task gives to its step."""
    from tfr_ops.airflow.connections import dataset_environment, source_environment

    with patch.dict(os.environ, {f"AIRFLOW_CONN_{name.upper()}": json.dumps(it) for name, it in connections.items()}):
        return source_environment(load_spec(content)) | dataset_environment(content)


@pytest.fixture
def store_of(airflow, monkeypatch):
    def store(uri, key, connection):
        for name, value in airflow.call(variables, spec(uri, **{key: "own"}), own=connection).items():
            monkeypatch.setenv(name, value)
        return open_store(uri, StoreAccess.from_environment("destination"))

    return store


def endpoints_through(answers, conn_id):
    """In Airflow's process: one lookup for each answer of a worker's secrets backend."""
    from airflow.sdk import Connection

    from tfr_ops.airflow.connections import access

    class Vault:
        def get_connection(self, conn_id):
            if isinstance(answer := answers.pop(0), Exception):
                raise answer
            return answer and Connection.from_json(json.dumps(answer), conn_id)

    with patch("airflow.sdk.execution_time.supervisor.ensure_secrets_backend_loaded", lambda: [Vault()]):
        found = access("destination", "s3://bucket", conn_id).s3
    return found.endpoint_url, found.aws_access_key_id


@pytest.mark.parametrize("conn_id", ["aws_default", "lake"])
def test_an_outage_of_the_workers_secrets_backend_is_retried_and_is_no_missing_connection(airflow, conn_id):
    with pytest.raises(StoreError, match="secrets backend Vault failed with TimeoutError") as raised:
        airflow.call(endpoints_through, [TimeoutError("token=hush")], conn_id)
    assert "hush" not in str(raised.value)

    # The hook's own lookup would meet the outage, and take the machine's credentials.
    assert airflow.call(endpoints_through, [LAKE, TimeoutError()], conn_id) == ("http://127.0.0.1:2", "own")


@pytest.mark.parametrize("conn_id", ["aws_default", "lake"])
def test_a_connection_that_is_named_and_not_found_is_an_error(airflow, conn_id):
    with pytest.raises(UsageError, match=f'no connection "{conn_id}"'):
        airflow.call(endpoints_through, [None], conn_id)


def test_a_spec_that_names_no_connection_asks_no_backend(airflow):
    assert airflow.call(endpoints_through, [TimeoutError()], None) == (None, None)


def run_with_connection_on_the_server(path, state):
    """In Airflow's process: a run whose tasks ask the API server for aws_default, and go no further than `validate`."""
    from airflow.models import Connection, Variable
    from airflow.secrets.metastore import MetastoreBackend
    from airflow.utils.session import create_session

    from tests.airflow import inside
    from tfr_ops.operations.run.tasks import RunState, Started

    steps = []

    def answer(self, conn_id, **_):
        if state == "backend down" or (state == "backend fails later" and len(steps) > 1):
            raise TimeoutError
        return Connection.from_json(json.dumps(LAKE), conn_id)

    def look_up(spec, step):
        from tfr_ops.airflow.connections import dataset_access

        steps.append(step.kind)
        endpoint = dataset_access(spec).s3.endpoint_url
        if step.kind == "ingest":
            return Started(
                state=RunState(job={"partition": "", "conversion": "", "since": 0, "is_small": True}), shares=[]
            )
        raise UsageError(f"It would write to {endpoint}.")

    def no_reply(self, conn_id):
        from airflow.sdk.exceptions import ErrorType
        from airflow.sdk.execution_time.comms import ErrorResponse

        return ErrorResponse(error=ErrorType.API_SERVER_ERROR)

    fault = patch("airflow.sdk.api.client.ConnectionOperations.get", no_reply)
    with (
        fault if state == "server down" else patch.object(MetastoreBackend, "get_connection", answer),
        patch("tfr_ops.airflow.tasks.run_task", look_up),
    ):
        run = inside.run(path, None, processes=True)
    with create_session() as session:
        assert session.query(Variable).count() == 0
    return steps, run.notified[0]


@pytest.mark.parametrize(
    ("state", "steps", "message"),
    [
        ("backend down", ["ingest"], 'Airflow has no connection "aws_default"'),
        ("server down", ["ingest", "ingest"], "cannot be read"),
        ("up", ["ingest", "validate"], "It would write to http://127.0.0.1:2"),
        ("backend fails later", ["ingest", "validate", "validate"], "its secrets backend may be down"),
    ],
)
def test_an_outage_behind_the_api_server_sends_nothing_elsewhere(airflow, project, name, state, steps, message):
    settings = {"aws_conn_id": "aws_default", "retries": 1, "retry_delay": "0s"}
    path = str(project.spec({"x": "int64"}, name=name, destination=f"s3://{uuid.uuid4().hex}", airflow=settings))

    tried, alert = airflow.call(run_with_connection_on_the_server, path, state)

    assert (tried, message in alert) == (steps, True), alert


def test_the_connections_ca_bundle_is_trusted(store_of, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*write_certificates(tmp_path))
    with scripted_server(context) as server:
        server.reply, extra = lambda _: (200, "data"), {"endpoint_url": server.url}
        with pytest.raises(UsageError, match=r"is not trusted.*`verify`"):
            store_of("s3://bucket", "aws_conn_id", LAKE | {"extra": extra}).read("key")

        extra["verify"] = str(tmp_path / "ca.pem")
        assert store_of("s3://bucket", "aws_conn_id", LAKE | {"extra": extra}).read("key") == b"data"


def test_the_connections_proxy_and_addressing_style_are_used(store_of):
    with scripted_server() as proxy:
        proxy.reply = lambda _: (200, "data")
        config = {"proxies": {"http": proxy.url}, "s3": {"addressing_style": "virtual"}}
        extra = {"endpoint_url": "http://localhost:2", "config_kwargs": config}

        assert store_of("s3://bucket", "aws_conn_id", LAKE | {"extra": extra}).read("key") == b"data"
        assert [request.path for request in proxy.requests] == ["http://bucket.localhost:2/key"]


@pytest.mark.gcs
def test_a_google_connections_key_signs_the_requests(store_of, monkeypatch):
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    private = rsa.generate_private_key(65537, 2048).private_bytes(*form).decode()
    with scripted_server() as server:
        server.reply = lambda it: (
            200,
            '{"access_token": "granted", "expires_in": 3600}' if it.method == "POST" else "data",
        )
        key = {"type": "service_account", "client_email": "a@b", "private_key": private, "token_uri": server.url}
        extra = {"keyfile_dict": json.dumps(key | {"project_id": "p"}), "endpoint_url": server.url}
        connection = {"conn_type": "google_cloud_platform", "extra": extra | {"quota_project_id": "payer"}}

        assert store_of("gs://bucket", "gcp_conn_id", connection).read("key") == b"data"
        assert server.requests[-1].headers["Authorization"] == "Bearer granted"
        assert "userProject=payer" in server.requests[-1].path


@pytest.mark.azure
@pytest.mark.parametrize("form", ["connection string", "key", "SAS token"])
def test_an_azure_connection_opens_the_container(store_of, azure_container, azure_endpoint, monkeypatch, form):
    from azure.storage.blob import generate_container_sas

    open_store(azure_container).write("key", b"data")
    for name in ("AZURE_STORAGE_CONNECTION_STRING", "TFR_OPS_DESTINATION_AZURE_STORAGE_CONNECTION_STRING"):
        monkeypatch.delenv(name, raising=False)
    account = {"host": f"{azure_endpoint}/{emulators.ACCOUNT}", "login": emulators.ACCOUNT}
    expiry = datetime.now(UTC) + timedelta(1)
    token = generate_container_sas(emulators.ACCOUNT, azure_container[5:], emulators.KEY, permission="r", expiry=expiry)
    fields = {
        "connection string": {"extra": {"connection_string": emulators.connection_string(azure_endpoint)}},
        "key": account | {"password": emulators.KEY},
        "SAS token": account | {"extra": {"sas_token": token}},
    }

    assert store_of(azure_container, "azure_conn_id", {"conn_type": "wasb", **fields[form]}).read("key") == b"data"


def test_each_cloud_that_a_spec_names_gets_its_own_connection(airflow):
    join = {"source": "s3://side/a.csv", "by": ["x"], "features": {"y": "int64"}}
    content = spec("az://data", "gs://raw/", aws_conn_id="a", gcp_conn_id="g", azure_conn_id="z")
    connections = {
        "a": {"conn_type": "aws", "extra": {"endpoint_url": "http://127.0.0.1:2"}},
        "g": {"conn_type": "google_cloud_platform", "extra": {"key_path": "/key.json"}},
        "z": {"conn_type": "wasb", "host": "lake", "login": "app", "password": "secret", "extra": {"tenant_id": "t"}},
    }

    assert airflow.call(variables, content | {"transforms": [{"join": join}]}, **connections) == {
        "TFR_OPS_SOURCE_AWS_ENDPOINT_URL": "http://127.0.0.1:2",
        "TFR_OPS_SOURCE_GOOGLE_APPLICATION_CREDENTIALS": "/key.json",
        "TFR_OPS_DESTINATION_AZURE_STORAGE_ACCOUNT_URL": "https://lake.blob.core.windows.net",
        "TFR_OPS_DESTINATION_AZURE_TENANT_ID": "t",
        "TFR_OPS_DESTINATION_AZURE_CLIENT_ID": "app",
        "TFR_OPS_DESTINATION_AZURE_CLIENT_SECRET": "secret",
    }
    with pytest.raises(UsageError, match="has the type aws, and gs:// needs google_cloud_platform"):
        airflow.call(variables, spec("out", "gs://raw/", source_conn_id="a"), **connections)
