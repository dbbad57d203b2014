"""Objects that are stored compressed, with a Content-Encoding that says so."""

import gzip
import io
import json
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.formats import LENIENT, as_bytes, picture, published, put_all, reasons, run_inferred, tarred, zipped
from tests.support.project import Project, shard_bytes
from tfr_ops.errors import DataError
from tfr_ops.storage import open_store

CLOUDS = [
    "bucket",
    pytest.param("gcs_bucket", marks=pytest.mark.gcs),
    pytest.param("azure_container", marks=pytest.mark.azure),
]
TEXT_FILES = {
    "text": {"type": "string", "file": True, "column": "path"},
    "raw": {"type": "bytes", "file": True, "column": "path"},
}


@pytest.fixture(params=CLOUDS)
def cloud(request, tmp_path):
    return Project(tmp_path, request.getfixturevalue(request.param))


def put_encoded(project, key, stored, encoding="gzip"):
    scheme, _, bucket = project.root.partition("://")
    name = f"raw/{key}"
    if scheme == "s3":
        import boto3

        boto3.session.Session().client("s3").put_object(Bucket=bucket, Key=name, Body=stored, ContentEncoding=encoding)
    elif scheme == "gs":
        from google.auth.credentials import AnonymousCredentials
        from google.cloud.storage import Client

        blob = Client("testing", AnonymousCredentials()).bucket(bucket).blob(name)
        blob.content_encoding = encoding
        blob.upload_from_string(stored)
    else:
        from azure.storage.blob import ContainerClient, ContentSettings

        container = ContainerClient.from_connection_string(os.environ["AZURE_STORAGE_CONNECTION_STRING"], bucket)
        container.upload_blob(name, stored, content_settings=ContentSettings(content_encoding=encoding))


def parquet(rows):
    pq.write_table(pa.table({"n": np.arange(rows)}), out := io.BytesIO(), compression="none")
    return out.getvalue()


def coco():
    """Its list of images is longer than what is read of a file's start to recognise it."""
    images = [{"id": at, "file_name": f"{at}.png", "width": 32, "height": 24, "note": "x" * 200_000} for at in range(2)]
    boxes = [{"id": 1, "image_id": 0, "category_id": 1, "bbox": [1, 2, 3, 4]}]
    content = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "cat"}]}
    return {"annotations.json": json.dumps(content), "0.png": picture(0), "1.png": picture(1)}


SOURCES = {
    "class folders": lambda: {"cat/0.png": picture(0), "dog/1.png": picture(1)},
    "csv": lambda: {"a.csv": "n,word\n" + "".join(f"{at},word {at}\n" for at in range(5000))},
    "parquet": lambda: {"large.parquet": parquet(200_000), "small.parquet": parquet(3)},
    "zip": lambda: {"a.zip": zipped({"cat/0.png": picture(0), "dog/1.png": picture(1)})},
    "shard": lambda: {"a.tar": tarred({"0.png": picture(), "0.cls": "1"})},
    "loose samples": lambda: {"0.png": picture(), "0.cls": "1", "0.json": '{"n": 2}'},
    "coco": coco,
    "yolo": lambda: {
        "data.yaml": "train: images/train\nnames: [cat, dog]\n",
        "images/train/0.png": picture(),
        "labels/train/0.txt": "1 0.5 0.5 0.25 0.25\n",
    },
}


@pytest.mark.parametrize("kind", SOURCES)
def test_an_encoded_source_gives_the_shards_of_the_plain_one(cloud, tmp_path, kind):
    files = SOURCES[kind]()
    (folder := tmp_path / "plain").mkdir()
    plain = Project(folder, str(folder))
    put_all(plain, files)
    for key, data in files.items():
        put_encoded(cloud, key, gzip.compress(as_bytes(data), 1))
    assert run_inferred(cloud)["source"]["format"] == run_inferred(plain)["source"]["format"]
    assert shard_bytes(cloud.run()) == shard_bytes(plain.run())
    assert cloud.rows() == plain.rows()


def test_named_files_are_decoded_and_one_that_cannot_be_is_quarantined(cloud):
    stored = {
        "gzip": (gzip.compress(b"text"), "gzip"),
        "brotli": (pa.compress(b"text", "brotli", asbytes=True), "br"),
        "mislabelled": (b"text", "gzip"),
        "cut": (gzip.compress(b"text")[:-5], "gzip"),
        "bomb": (gzip.compress(bytes(2**20)) * 1000, "gzip"),
    }
    for name, (data, encoding) in stored.items():
        put_encoded(cloud, f"{name}.txt", data, encoding)
    cloud.put("list.csv", "path\n" + "".join(f"{name}.txt\n" for name in stored))
    result = published(cloud, TEXT_FILES, **LENIENT)
    assert cloud.rows() == [{"text": "text", "raw": b"text"}] * (len(stored) - 2)
    assert reasons(cloud, result) == ["undecodable file"] * 2
    assert "over 500 times its size" in cloud.quarantine(result)[1].message


def test_a_file_that_is_named_gz_is_given_as_the_stores_own_sdk_gives_it(cloud):
    packed = gzip.compress(b"n\n1\n")
    put_encoded(cloud, "a.csv.gz", packed)
    assert open_store(cloud.raw).read("a.csv.gz") == packed  # As a shard of a dataset is read.
    assert open_store(cloud.raw, is_source=True).read("a.csv.gz") == (
        packed if cloud.root.startswith("s3:") else b"n\n1\n"
    )
    published(cloud, {"n": "int64"})
    assert cloud.rows() == [{"n": 1}]


def test_an_encoded_file_that_the_listing_missed_is_refused_with_its_cause(s3_project):
    s3_project.put("a.parquet", parquet(3))
    put_encoded(s3_project, "b.parquet", gzip.compress(parquet(600_000), 1))
    s3_project.spec({"n": "int64"})
    with pytest.raises(DataError, match=r"b\.parquet has Content-Encoding: gzip.*uncompressed"):
        s3_project.run()
