"""S3 Express and Cloudflare R2, whose documented refusals a proxy adds to the tests' own S3 server."""

import re
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.project import Project, shard_bytes
from tests.support.proxy import proxy
from tests.support.tables import FEATURES, daily, table
from tfr_ops.errors import StoreError
from tfr_ops.storage import open_store


@pytest.fixture
def server(bucket, s3_endpoint, monkeypatch):
    with proxy(s3_endpoint) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.endpoint)
        yield server


def refusal(status, code, message):
    return status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()


@pytest.fixture
def express(server):
    """`prefixes` has those that were listed."""

    def refuse(method, path):
        [prefix] = parse_qs(urlsplit(path).query).get("prefix", [""])
        if prefix and not prefix.endswith("/"):
            return refusal(400, "InvalidRequest", "The prefix does not end in a delimiter.")
        server.prefixes.append(prefix)
        return None

    def reverse(body):
        entry = rb"<Contents>.*?</Contents>"
        entries = re.findall(entry, body) if b"<ListBucketResult" in body else []
        return re.sub(entry, lambda _: entries.pop(), body) if entries else body

    server.prefixes, server.refuse, server.rewrite = [], refuse, reverse
    return server


def test_a_directory_bucket_is_listed_by_any_prefix_without_listing_other_folders(express, bucket):
    store = open_store(bucket)
    for key in ("day=1.csv", "day=1/a/b.csv", "day=10/a.csv", "day=2/a.csv", "other.csv"):
        store.write(key, b"")
    assert sorted(info.key for info in store.list("day=1")) == ["day=1.csv", "day=1/a/b.csv", "day=10/a.csv"]
    assert "day=2/" not in express.prefixes


def test_a_directory_bucket_gives_the_shards_of_a_folder(express, bucket, project, tmp_path):
    shards = []
    for place in (project, Project(tmp_path, bucket)):
        for number in range(3):
            place.put(f"day=a/part-{number}.csv", table(range(5 * number, 5 * number + 5)))
        place.spec(FEATURES, uri="day={partition}/part-*.csv")
        result = place.run("a")
        assert (result.status, place.run("a").status) == ("published", "unchanged")
        shards.append(shard_bytes(result))
    assert shards[0] == shards[1]


@pytest.fixture
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr("botocore.endpoint.time", SimpleNamespace(sleep=waits.append))
    return waits


def test_a_second_write_to_a_key_within_a_second_is_made_again_later(server, s3_project, waits):
    """Time passes only while the client waits."""
    written = {}

    def refuse(method, path):
        if method != "PUT":
            return None
        if sum(waits) - written.get(path, -1) < 1:
            return refusal(429, "TooManyRequests", "Reduce your concurrent request rate for the same object.")
        written[path] = sum(waits)
        return None

    server.refuse = refuse
    daily(s3_project, {"a": range(5), "b": range(5, 9)})
    assert [s3_project.run(name).status for name in "ab"] == ["published", "published"]
    assert waits


def test_a_store_that_always_answers_429_is_given_up(server, bucket, waits):
    server.refuse = lambda *_: refusal(429, "TooManyRequests", "No")
    with pytest.raises(StoreError, match="still throttled"):
        open_store(bucket).write("key", b"")
    assert len(waits) == 2
