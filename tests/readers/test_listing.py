"""Which files a source means, and which partitions."""

import io
import json
import shlex
import socket

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.inference.drafting import init_and_run
from tests.support import wire
from tests.support.project import Project
from tests.support.proxy import proxy
from tfr_ops import UsageError, diagnose
from tfr_ops.readers.listing.files import Listing

CSV, ID = "id\n1\n", {"id": "int64"}
RECORDS = wire.tfrecord([wire.example({"id": wire.ints(1)})])
LOGS = {
    "Delta": f"_delta_log/{1:020}.json",
    "Hudi": ".hoodie/hoodie.properties",
    "Iceberg": "metadata/00002-5c1f0b0e-7b0a-4d55-9a3c-0d9a3a6f2b11.metadata.json",
}


def parquet():
    out = io.BytesIO()
    pq.write_table(pa.table({"id": [1]}), out)
    return out.getvalue()


def listed(project, names, uri=""):
    for name in names:
        project.put(name, "")
    return sorted(info.key for info in Listing(f"{project.raw}/{uri}").objects(""))


def test_unfinished_copies_and_backups_are_skipped(project):
    endings = ".part ._COPYING_ .8Fa3bC1d .1a2b3c4d .tmp .crdownload .partial .9d1c0a7e.partial ~ .bak .orig _.gstmp"
    names = [f"{file}{ending}" for file in ("a.csv", "new.csv") for ending in endings.split()]
    names += ["a.part", ".a.csv.Xy12Ab", "Unconfirmed 1.crdownload", "#a.csv#", "beam-temp-a-0f3c/1.csv"]
    assert listed(project, ["a.csv", *names]) == ["a.csv"]


def test_honest_names_are_read(project):
    names = "a.csv a.csv.gz a.csv.20240131 data.csv.1 part-0000.snappy.parquet data.tfrecord-00000-of-00004 0.part"
    names += " export export.20240131 dump.1a2b3c4d sensor.temp tmp.csv a.part.csv a.csv.part1 backup/a.csv a.tmp.csv"
    assert listed(project, names.split()) == sorted(names.split())


@pytest.mark.parametrize("uri", ["a.csv.bak", "*.bak"])
def test_a_backup_that_the_uri_names_is_read(project, uri):
    assert listed(project, ["a.csv", "a.csv.bak"], uri) == ["a.csv.bak"]


def test_a_skipped_copy_is_named_in_a_note_and_makes_no_version(project):
    for name in ("a.csv", "a.csv.part", ".a.csv.Xy12Ab"):
        project.put(name, CSV)
    project.spec(ID)

    result = project.run()

    assert (result.records.read, result.findings) == (1, [])
    assert any('".a.csv.Xy12Ab", "a.csv.part": 2.' in note for note in result.notes)
    project.put("b.csv.tmp", CSV)
    assert project.run().status == "unchanged"


def test_an_unfinished_copy_is_no_partition(project):
    listed(project, ["a.csv", "b.csv.part"])
    assert Listing(f"{project.raw}/{{partition}}").partitions() == ["a.csv"]


MANIFEST = json.dumps({"entries": [{"url": "s3://b/venue_000"}]}, indent=2)
TENSORFLOW = "FeatureStats.pb a.pb saved_model.pb schema.pbtxt features.json dataset_info.json label.labels.txt"
TENSORFLOW += " image.image.json part.index variables/variables.data-00000-of-00001"


@pytest.mark.parametrize(
    ("name", "data", "companions"),
    [
        ("0000_part_00", CSV, {"manifest": MANIFEST}),
        ("venue_000", CSV, {"venue_manifest": MANIFEST}),
        ("z/part-00000-of-00001", RECORDS, dict.fromkeys(TENSORFLOW.split(), b"\x08\x01")),
        ("z.parquet", parquet(), {"dataset_infos.json": "{}", "state.json": "{}"}),
    ],
    ids=["redshift", "redshift with a prefix", "tensorflow", "hugging face"],
)
def test_what_an_export_writes_about_its_data_is_skipped_with_a_note(project, name, data, companions):
    for key, content in {name: data, **companions}.items():
        project.put(key, content)
    project.spec(ID)

    result = project.run()

    assert (project.rows(), result.findings) == ([{"id": 1}], [])
    assert any(all(f'"{key}"' in note for key in companions) for note in result.notes)
    assert init_and_run(project)["features"] == ID
    assert data is not RECORDS or diagnose(project.raw).ok


@pytest.mark.parametrize(
    ("names", "data"),
    [
        (["cargo_2024", "cargo_manifest"], CSV),
        (["city.jsonl", "state.json", "features.json"], '{"id": 1}'),
        (["a.tfrecord", "b.pb"], RECORDS),
        (["dataset_info.json"], '{"id": 1}'),
    ],
    ids=["csv", "json", "tfrecord", "alone"],
)
def test_data_that_is_named_like_metadata_is_read(project, names, data):
    for name in names:
        project.put(name, data)
    project.spec(ID)
    assert project.run().records.published == len(names)


@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize("uri", ["", "t/", "t/data/", "t/data/day=1", "t/data/day={partition}/"])
def test_a_table_with_a_log_is_refused_wherever_the_uri_points(project, kind, uri):
    project.put("t/data/day=1/a.parquet", parquet())
    project.put(f"t/{LOGS[kind]}", "{}")

    results = [project.cli("run", project.spec(ID, uri=uri))]
    if uri != "t/" or kind == "Hudi":  # Given the table's own folder, `init` reads its log.
        results.append(project.cli("init", f"{project.raw}/{uri}"))
    for result in results:
        assert result.exit_code == 2
        assert f"{project.raw}/t is a" in result.stderr and f"{kind} table" in result.stderr


def test_the_way_out_of_a_refused_table_works_and_leaves_a_note(any_project):
    any_project.put("t/data/a.parquet", parquet())
    any_project.put(f"t/{LOGS['Iceberg']}", "{}")
    any_project.spec(ID, uri="t/data/")
    with pytest.raises(UsageError, match=r"Iceberg table.* \*\*/\*\.parquet"):
        any_project.run()

    any_project.spec(ID, uri="t/data/**/*.parquet")
    assert any("Iceberg table" in note for note in any_project.run().notes)


def test_plain_files_near_a_table_are_not_refused(project):
    for key in ("t/data/a.parquet", "t/export/a.parquet", "u/data/a.parquet"):
        project.put(key, parquet())
    for key in (f"t/{LOGS['Iceberg']}", "u/metadata/orders.metadata.json"):
        project.put(key, "{}")

    for uri in ("t/export/", "u/data/", "t/data/a.parquet"):
        listing = Listing(f"{project.raw}/{uri}")
        assert listing.check_surroundings(listing.objects("")) == []


def test_a_run_with_nothing_to_do_does_not_look_above_its_source(s3_project, s3_endpoint, monkeypatch):
    requests = []
    for number, folder in enumerate(("", "deep/er/and/deep/er/")):
        s3_project.put(f"{number}/{folder}a.parquet", parquet())
        s3_project.spec(ID, uri=f"{number}/{folder}", name=f"data{number}")
        s3_project.run()
        with proxy(s3_endpoint) as server, monkeypatch.context() as patch:
            patch.setenv("AWS_ENDPOINT_URL", server.endpoint)
            assert s3_project.run().status == "unchanged"
            requests.append(server.counts.total())
    assert requests[0] == requests[1]


def test_partitions_may_have_any_ordinary_name_and_an_odd_one_stops_no_other(project):
    names = ["Côte d'Ivoire", "eu", "eu (1)", "us; $(x) <b> 5%"]
    for name in [*names, "a*", "b\x1b[2J"]:
        project.put(f"{name}/a.csv", CSV)

    result = project.cli("run", project.spec(ID, uri="{partition}/"), "--workers", 1)

    assert (result.exit_code, sorted(project.catalog.version().partitions)) == (2, names)
    assert "'a*' cannot name a partition" in result.stderr and "\x1b" not in result.output
    assert "4 published" in result.stdout and "2 failed" in result.stdout

    project.put(f"{names[-1]}/a.csv", "id\n2\nx\n")
    blocked = project.cli("run", project.path, "--partition", names[-1], "--workers", 1)
    assert shlex.split(blocked.stdout.rpartition("accept   ")[2])[4] == names[-1]
    with open(blocked.stdout.rpartition("report   ")[2].splitlines()[0]) as report:
        assert "<b> 5%" not in report.read()


@pytest.fixture
def aws_like(tmp_path, monkeypatch):
    """A project on moto's mock, since MinIO refuses keys that S3 takes."""
    import boto3
    from moto import mock_aws

    with socket.socket() as reserved, mock_aws():
        reserved.bind(("127.0.0.1", 0))
        for name in ("MOTO_S3_CUSTOM_ENDPOINTS", "AWS_ENDPOINT_URL"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{reserved.getsockname()[1]}")
        client = boto3.session.Session().client("s3")
        client.create_bucket(Bucket="raw")
        project = Project(tmp_path, str(tmp_path))
        project.put = lambda key, data: client.put_object(Bucket="raw", Key=key, Body=data)
        yield project


def test_keys_with_doubled_and_leading_slashes_are_read(aws_like):
    for key in ("h//a.csv", "h/b.csv", "/top/c.csv"):
        aws_like.put(key, CSV)

    for uri, records in {"h/": 2, "h//a.csv": 1, "/top/": 1, "": 3, "h//": 2}.items():
        aws_like.spec(ID, source={"uri": f"s3://raw/{uri}"})
        assert aws_like.run().records.published == records, uri

    result = aws_like.cli("run", aws_like.spec(ID, source={"uri": "s3://raw/{partition}/"}, name="parts"))
    assert (result.exit_code, "'/top' cannot name" in result.stderr, "h: published" in result.stdout) == (2, True, True)
