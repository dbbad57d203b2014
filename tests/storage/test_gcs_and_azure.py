"""What is particular to gs:// and az://: on the emulators, or where they differ from the service, on a script."""

import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import tfr_ops
from tests.support import emulators
from tests.support.effort import LONG
from tests.support.project import Project, shard_bytes
from tests.support.proxy import FAULTS, proxy
from tests.support.scripted import scripted_server
from tests.support.tables import daily, table
from tfr_ops.catalog import Catalog
from tfr_ops.errors import StoreError, UsageError
from tfr_ops.storage import StoreAccess, azure, gcs, open_store

GS, AZ = pytest.param("gs", marks=pytest.mark.gcs), pytest.param("az", marks=pytest.mark.azure)
each_cloud = pytest.mark.parametrize("scheme", [GS, AZ])
STORED = {"ETag": '"1"', "Last-Modified": "Thu, 07 Feb 2013 00:00:00 GMT", "Content-Type": "application/json"}


@pytest.fixture
def server(monkeypatch):
    """`waits` has the seconds that the SDKs would have slept."""
    with scripted_server() as server:
        server.waits = waits = []
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", emulators.connection_string(server.url))
        clock = SimpleNamespace(sleep=waits.append, monotonic=lambda: sum(waits))
        for module in ("retry_unary", "retry_base"):
            monkeypatch.setattr(f"google.api_core.retry.{module}.time", clock)
        monkeypatch.setattr("azure.core.pipeline.transport.HttpTransport.sleep", lambda _, wait: waits.append(wait))
        yield server


def refusal(scheme, status, code, message="No"):
    if scheme == "gs":
        return status, json.dumps({"error": {"code": status, "message": message}}), {"Content-Type": "application/json"}
    body = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return status, body, {"x-ms-error-code": code, "Content-Type": "application/xml"}


@pytest.mark.gcs
@pytest.mark.azure
def test_a_partition_goes_from_one_cloud_to_the_other_with_the_bytes_that_a_disk_gets(
    gcs_bucket, azure_container, project, tmp_path
):
    daily(project, {"a": range(30)})
    expected = shard_bytes(project.run("a"))
    for source, destination in [(gcs_bucket, azure_container), (azure_container, gcs_bucket)]:
        open_store(source).write("raw/a/part.csv", table(range(30)).encode())
        across = Project(tmp_path, destination)
        daily(across, {}, source={"uri": f"{source}/raw/{{partition}}/"})

        assert shard_bytes(across.run("a")) == expected
        assert across.run("a").status == "unchanged"
        assert "Freed" in across.cli("gc", across.dataset, "--delete").output
        batches = tfr_ops.open_dataset(across.dataset, cache_dir=tmp_path / destination[:2]).to_numpy(batch_size=99)
        assert sorted(number for batch in batches for number in batch["id"]) == list(range(30))


@pytest.mark.skipif(not LONG, reason="the emulators are slow, so this is for `make test-long`")
@pytest.mark.gcs
@pytest.mark.azure
@pytest.mark.parametrize("scheme", ["gs", "az"])
def test_errors_resets_and_cut_bodies_change_no_result(server, request, scheme):
    root = request.getfixturevalue("gcs_bucket" if scheme == "gs" else "azure_container")
    with proxy(request.getfixturevalue("gcs_endpoint" if scheme == "gs" else "azure_endpoint"), share=0.2) as bad:
        options = {"endpoint_url": bad.endpoint}
        options = options if scheme == "gs" else {"connection_string": emulators.connection_string(bad.endpoint)}
        store, data = open_store(root, options=options), bytes(range(256)) * 9
        for key in map(str, range(100)):
            store.create(key, data)
            [info] = store.list()
            assert (store.read(key), store.read(key, 5, 999, etag=info.etag)) == (data, data[5:999])
            store.delete([key])
            assert store.stat(key) is None

    assert set(bad.counts) == {None, *FAULTS}


@each_cloud
def test_a_store_that_ignores_conditions_is_refused(server, scheme):
    server.reply = lambda _: (200 if scheme == "gs" else 201, '{"name": "x"}', STORED)
    with pytest.raises(UsageError, match="ignores conditional writes"):
        Catalog.open(f"{scheme}://bucket/data").commit(lambda _: pytest.fail("It got as far as the commit."))


@pytest.mark.gcs
def test_a_resumable_upload_has_the_condition_that_the_emulator_ignores(server):
    def reply(request):
        if request.method == "POST":
            return 200, "", {"Location": f"{server.url}/session"}
        return refusal("gs", 404 if request.method == "GET" else 412, "")

    server.reply = reply

    assert not open_store("gs://bucket").create("key", bytes(gcs.SINGLE_REQUEST_SIZE + 1))
    [begun] = [request.path for request in server.requests if request.method == "POST"]
    assert "uploadType=resumable" in begun and "ifGenerationMatch=0" in begun


@pytest.mark.azure
def test_racing_writers_of_a_large_blob_do_not_mix_their_blocks(azure_container, monkeypatch):
    monkeypatch.setattr(azure, "BLOCK_SIZE", 4)
    store = open_store(azure_container)
    with ThreadPoolExecutor(4) as pool:
        won = list(pool.map(lambda racer: store.create("key", bytes([racer]) * 12), range(4)))

    assert (sum(won), store.read("key")) == (1, bytes([won.index(True)]) * 12)


@pytest.mark.azure
def test_a_folder_or_an_archived_blob_is_known(azure_container, azure_endpoint):
    from azure.storage.blob import ContainerClient

    container = ContainerClient.from_connection_string(emulators.connection_string(azure_endpoint), azure_container[5:])
    store = open_store(azure_container)
    container.upload_blob("new", b"data")
    container.upload_blob("folder", b"", metadata={"hdi_isfolder": "true"})
    container.upload_blob("old", b"data").set_standard_blob_tier("Archive")

    assert store.stat("folder") is None
    assert {info.key: info.archived for info in store.list()} == {"new": False, "old": True}
    with pytest.raises(UsageError, match=r"old is archived.*set-tier"):
        store.read("old")


@pytest.mark.azure
def test_each_side_can_have_its_own_azure_account_and_a_wrong_key_is_not_shown(
    azure_container, azure_endpoint, monkeypatch
):
    for role, key in [("SOURCE", "d3Jvbmcga2V5"), ("DESTINATION", emulators.KEY)]:
        monkeypatch.setenv(f"TFR_OPS_{role}_AZURE_STORAGE_ACCOUNT", emulators.ACCOUNT)
        monkeypatch.setenv(f"TFR_OPS_{role}_AZURE_STORAGE_ACCOUNT_URL", f"{azure_endpoint}/{emulators.ACCOUNT}")
        monkeypatch.setenv(f"TFR_OPS_{role}_AZURE_STORAGE_KEY", key)

    open_store(azure_container, StoreAccess.from_environment("destination")).write("key", b"")
    with pytest.raises(UsageError, match="credentials") as raised:
        open_store(azure_container, StoreAccess.from_environment("source")).read("key")
    assert "d3Jvbmcga2V5" not in str(raised.value) + repr(StoreAccess.from_environment("source"))


@pytest.mark.gcs
@pytest.mark.azure
@pytest.mark.parametrize(
    ("scheme", "status", "code", "message", "expected"),
    [
        ("gs", 404, "", "The specified bucket does not exist.", 'The bucket "bucket" does not exist'),
        ("gs", 403, "", "a@b does not have storage.objects.get access", "denied.*storage.objects.get"),
        ("gs", 401, "", "Invalid Credentials", "credentials.*GOOGLE_APPLICATION_CREDENTIALS"),
        ("gs", 400, "", "Bucket is a requester pays bucket but no user project provided.", "billing_project"),
        ("az", 404, "ContainerNotFound", "No", 'The container "bucket" does not exist'),
        ("az", 403, "AuthorizationPermissionMismatch", "No", "denied.*Storage Blob Data"),
    ],
)
def test_a_refusal_names_its_cause(server, scheme, status, code, message, expected):
    server.reply, store = lambda _: refusal(scheme, status, code, message), open_store(f"{scheme}://bucket")
    for operation in (store.read, store.stat, lambda key: list(store.list(key)), lambda key: store.create(key, b"1")):
        with pytest.raises(UsageError, match=expected):
            operation("key")


@pytest.mark.gcs
@pytest.mark.azure
@pytest.mark.parametrize(("scheme", "status"), [("gs", 429), ("az", 503)])
def test_a_minute_of_throttling_is_outlasted(server, scheme, status):
    server.reply, store = lambda _: refusal(scheme, status, "ServerBusy"), open_store(f"{scheme}://bucket")
    for operation in (store.read, store.stat, lambda key: store.create(key, b"1")):
        server.waits.clear()
        with pytest.raises(StoreError, match="throttled"):
            operation("key")
        assert 60 < sum(server.waits) < 300


@pytest.mark.gcs
@pytest.mark.azure
@pytest.mark.parametrize("scheme", ["gs", "az"])
def test_a_wrong_endpoint_is_given_up_on_within_seconds_and_shows_no_secret(server, scheme):
    closed = "http://127.0.0.1:1"
    options = (
        {"endpoint_url": closed} if scheme == "gs" else {"account_url": f"{closed}/a", "sas_token": "sv=1&sig=hush"}
    )
    with pytest.raises(StoreError, match="the store failed") as raised:
        open_store(f"{scheme}://bucket", options=options).read("key")

    assert (len(server.waits), "hush" in str(raised.value)) == (3, False)


@pytest.mark.gcs
@pytest.mark.azure
@pytest.mark.parametrize(
    ("scheme", "body", "headers", "note"),
    [
        ("gs", '{"versioning": {"enabled": true}}', {}, "daysSinceNoncurrentTime"),
        ("gs", '{"softDeletePolicy": {"retentionDurationSeconds": "604800"}}', {}, "freed after 7 days"),
        ("az", "", {"x-ms-version-id": "2013-02-07T00:00:00Z"}, "daysAfterCreationGreaterThan"),
        (
            "az",
            "<StorageServiceProperties><DeleteRetentionPolicy><Enabled>true</Enabled><Days>3</Days>"
            "</DeleteRetentionPolicy></StorageServiceProperties>",
            {"Content-Type": "application/xml"},
            "freed after 3 days",
        ),
    ],
)
def test_a_bucket_that_keeps_what_is_deleted_says_so(server, scheme, body, headers, note):
    server.reply = lambda _: (200, body, STORED | headers)
    assert note in open_store(f"{scheme}://bucket").retention_note("key")


def test_storage_options_are_kept_out_of_the_spec_that_a_version_records(project):
    options = {"storage_options": {"sas_token": "hush"}}
    join = {"source": {"uri": "az://side/a.csv", **options}, "by": ["id"], "features": {"x": "int64"}}
    spec = tfr_ops.load_spec(daily(project, {}, source=options, transforms=[{"join": join}], **options))

    recorded = json.dumps(spec.provenance())
    assert "az://side/a.csv" in recorded and "hush" not in recorded
