"""What AWS answers and MinIO does not. The codes and messages are those that AWS documents."""

import json
import re
from types import SimpleNamespace

import pytest

from tests.support.scripted import scripted_server
from tests.support.tables import FEATURES, daily
from tfr_ops.errors import DataError, StoreError, UsageError
from tfr_ops.storage import StoreAccess, open_store, s3

HEAD = {"ETag": '"1"', "Last-Modified": "Thu, 07 Feb 2013 00:00:00 GMT"}
NO_DECRYPT = "User: arn:aws:iam::1:user/a is not authorized to perform: kms:Decrypt on resource: arn:aws:kms:key/k"


def error(status, code, message="No", more=""):
    return status, f"<Error><Code>{code}</Code><Message>{message}</Message>{more}</Error>"


@pytest.fixture
def server(monkeypatch):
    with scripted_server() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        monkeypatch.setattr("botocore.endpoint.time", SimpleNamespace(sleep=lambda _: None))
        monkeypatch.setattr(s3, "BACKOFF_SECONDS", 0)
        yield server


@pytest.mark.parametrize(
    ("reply", "kind", "cause"),
    [
        (
            error(403, "InvalidObjectState", "Not valid for the storage class", "<StorageClass>GLACIER</StorageClass>"),
            UsageError,
            "is archived in GLACIER.*restore-object",
        ),
        (error(403, "AccessDenied", NO_DECRYPT), UsageError, "KMS key.*arn:aws:kms:key/k.*kms:GenerateDataKey"),
        (error(400, "KMS.DisabledException", "arn:k is disabled"), UsageError, "KMS key.*arn:k is disabled"),
        (error(403, "RequestTimeTooSkewed", "The difference is too large"), StoreError, "clock.*is too large.*NTP"),
        (error(403, "AccessDenied", "an explicit deny in an SCP"), UsageError, "in an SCP.*policy.*requester_pays"),
        (error(503, "SlowDown", "Reduce your request rate"), StoreError, "throttled.*fewer workers"),
    ],
)
def test_each_refusal_has_its_own_cause_and_keeps_the_stores_message(server, reply, kind, cause):
    server.reply, store = lambda _: reply, open_store("s3://bucket")
    # The reply to HEAD has no body. For a status that may pass, it is retried and not looked into.
    for operation in (store.read, store.stat)[: 1 + (reply[0] < 500)]:
        with pytest.raises(kind, match=cause) as raised:
            operation("key")
        assert ("Check the credentials" in str(raised.value)) == ("SCP" in cause)
        assert "ENDPOINT" not in str(raised.value)


def test_archived_objects_are_refused_before_any_is_read_and_restored_ones_are_not(server, project):
    classes = {"a.csv": "STANDARD", "b.csv": "GLACIER", "c.csv": "DEEP_ARCHIVE", "d.csv": "GLACIER_IR"}
    restore = {"b.csv": 'ongoing-request="true"'}

    def reply(request):
        if request.method == "HEAD":
            name = request.path.rpartition("/")[2]
            if name not in classes:
                return 404, ""
            return 200, "x", HEAD | {"x-amz-storage-class": classes[name], "x-amz-restore": restore.get(name, "")}
        if "list-type" not in request.path:
            return 200, "id,size,city\n1,1,Oslo\n"
        common = "<Size>22</Size><ETag>1</ETag><LastModified>2013-02-07T00:00:00Z</LastModified>"
        listed = (
            f"<Contents><Key>{key}</Key><StorageClass>{it}</StorageClass>{common}</Contents>"
            for key, it in classes.items()
        )
        return 200, f"<ListBucketResult>{''.join(listed)}</ListBucketResult>"

    server.reply = reply
    project.spec(FEATURES, source={"uri": "s3://raw/*.csv"})

    with pytest.raises(DataError, match=r"s3://raw/b\.csv is archived.*restore-object.* 2 archived objects"):
        project.run()
    assert not [it.path for it in server.requests if it.method == "GET" and "list-type" not in it.path]

    restore |= dict.fromkeys(["b.csv", "c.csv"], 'ongoing-request="false", expiry-date="Fri, 21 Dec 2035 00:00:00 GMT"')
    assert not any(open_store("s3://raw").stat(key).archived for key in classes)


def multipart(server, completions):
    """Each upload can be completed once at most. `completions` has the replies to that."""
    completed = []

    def reply(request):
        if request.path.endswith("?uploads"):
            return 200, f"<Result><UploadId>u{len(completed)}</UploadId></Result>"
        if request.method == "POST":
            upload = request.path.rpartition("=")[2]
            if upload in completed:
                return error(404, "NoSuchUpload")
            completed.append(upload)
            return completions[len(completed) - 1]
        return (404, "") if request.method == "HEAD" else (200, "", HEAD)

    server.reply = reply
    return completed


def test_a_conflict_on_completing_an_upload_starts_a_new_upload(server, monkeypatch):
    monkeypatch.setattr(s3, "PART_SIZE", 4)
    completed = multipart(server, [error(409, "ConditionalRequestConflict"), (200, "<Result/>")])

    assert open_store("s3://bucket").create("key", b"12345678")

    assert completed == ["u0", "u1"]
    assert sorted(it.body for it in server.requests if it.method == "PUT" and "u1" in it.path) == [b"1234", b"5678"]
    assert [it.path for it in server.requests if it.method == "DELETE"] == ["/bucket/key?uploadId=u0"]


def test_every_new_object_has_the_encryption_headers(server, monkeypatch):
    monkeypatch.setattr(s3, "PART_SIZE", 4)
    multipart(server, [(200, "<Result/>")])
    store = open_store("s3://bucket", options={"sse_kms_key_id": "alias/data"})

    store.write("a", b"1")
    assert store.create("b", b"1") and store.create("c", b"12345678")

    names = "x-amz-server-side-encryption", "x-amz-server-side-encryption-aws-kms-key-id"
    sent = {it.path: [it.headers[name] for name in names] for it in server.requests if it.headers[names[0]]}
    assert sent == {path: ["aws:kms", "alias/data"] for path in ("/bucket/a", "/bucket/b", "/bucket/c?uploads")}


def test_a_write_that_is_denied_names_the_encryption_setting(server):
    server.reply = lambda _: error(403, "AccessDenied", "an explicit deny in a resource-based policy")
    with pytest.raises(UsageError, match=r"explicit deny.*sse_kms_key_id"):
        open_store("s3://bucket").create("key", b"")


def test_a_requester_pays_source_is_told_so_in_every_request(server, monkeypatch):
    server.reply = lambda it: (200, "<R/>", HEAD) if it.headers["x-amz-request-payer"] else error(403, "AccessDenied")
    monkeypatch.setenv("TFR_OPS_SOURCE_AWS_REQUESTER_PAYS", "true")

    for store in (
        open_store("s3://bucket", StoreAccess.from_environment("source")),
        open_store("s3://bucket", options={"requester_pays": True}),
    ):
        assert (store.read("key"), store.stat("key").size, list(store.list())) == (b"<R/>", 4, [])
    with pytest.raises(UsageError, match="set the storage option requester_pays"):
        open_store("s3://bucket", StoreAccess.from_environment("destination")).stat("key")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"requester_pay": True}, 'Did you mean "requester_pays"'),
        ({"requester_pays": "maybe"}, "must be true or false"),
        ({"server_side_encryption": "kms"}, "Choose from: AES256, aws:kms"),
        ({"config_kwargs": {"proxy": "x"}}, "config_kwargs for S3 are invalid"),
        ({"verify": "/no/bundle.pem"}, "CA bundle /no/bundle.pem does not exist"),
    ],
)
def test_a_wrong_setting_is_named(options, message):
    with pytest.raises(UsageError, match=message):
        open_store("s3://bucket", options=options).read("key")


def test_keys_that_are_throttled_within_a_delete_are_deleted_again(server):
    replies = iter(["<Error><Key>b</Key><Code>SlowDown</Code><Message>No</Message></Error>", ""])
    server.reply = lambda _: (200, f"<DeleteResult>{next(replies)}</DeleteResult>")

    open_store("s3://bucket").delete(["a", "b"])

    assert [re.findall(rb"<Key>(.)", it.body) for it in server.requests] == [[b"a", b"b"], [b"b"]]


def test_gc_on_a_versioned_bucket_says_that_nothing_is_freed_and_gives_the_rule(s3_project, bucket):
    import boto3

    client, name = boto3.session.Session().client("s3"), bucket.removeprefix("s3://")
    daily(s3_project, {"a": range(5)})
    s3_project.run("a")
    assert "would free" in s3_project.cli("gc", s3_project.dataset).output
    client.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})

    output = s3_project.cli("gc", s3_project.dataset, "--delete").output

    assert "is versioned" in output and "Freed" not in output
    rule = json.loads(output[output.index("{") :])
    assert rule["Filter"] == {"Prefix": "datasets/data/"}
    client.put_bucket_lifecycle_configuration(Bucket=name, LifecycleConfiguration={"Rules": [rule]})


@pytest.mark.parametrize("version", [{"x-amz-version-id": "null"}, {}])
def test_versioning_is_detected_without_the_right_to_ask_for_it(server, version):
    server.reply = lambda it: (200, "", HEAD | version) if it.method == "HEAD" else error(403, "AccessDenied")
    assert bool(open_store("s3://bucket").retention_note("key")) == bool(version)
