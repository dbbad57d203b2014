"""A source that could give wrong records is read right or refused. A warning beside wrong records is not enough."""

import io
import json
from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from tests.readers.test_parquet import parquet
from tests.support.formats import LENIENT, picture, published, put_all, tarred, zipped
from tests.support.reading import optional, read
from tfr_ops import UsageError

ID = {"id": "int64"}


def errors(result):
    return [finding.check for finding in result.findings if finding.severity == "error"]


@pytest.mark.parametrize(
    ("data", "blocked"),
    [
        ("1,a\n2,b\nid,name\nx3,c\n", True),
        ("1,a,x\nid,name,city\n2,b,y\n", True),
        ("al,a\nbo,b\nid,name\nzed,c\n", True),
        ("al,a\nid,name\nzed,c\n", True),
        ("al,a\nid,name\nyu,\nzed,c\n", True),
        ("al\nid\nzed\n", True),
        ("Customers,March\n\nid,name\nzed,c\n", False),
        ("Customers,March\nid,name\n1,c\n", False),
        ("Customers,\nid,name\nzed,c\n", False),
        ("Exported,2024\nid,name\n1,a\n", False),
        ("Year,2024\n\nid,population\nPeru,34\n", False),
        ("Orders\nid\n1\n", False),
    ],
)
def test_rows_above_the_header_block_if_they_look_like_the_records(tmp_path, data, blocked):
    assert errors(read(tmp_path, data, {"id": "string"}, ignore=["*"])) == (["header"] if blocked else [])


def test_header_confirms_that_a_row_of_words_is_a_title(tmp_path):
    features = {"name": "string", "city": "string"}
    data = "Customers,March\nname,city\nAl,Oslo\n"

    [finding] = read(tmp_path, data, features).findings

    assert "`header: 2`" in finding.message
    assert read(tmp_path, data, features, header=2).clean == [{"name": "Al", "city": "Oslo"}]


@pytest.mark.parametrize("files", [["data.csv", "test.csv"], ["train.csv", "test.csv", "all.csv"]])
def test_records_that_may_be_held_out_do_not_go_into_train_until_the_spec_says(project, files):
    put_all(project, dict.fromkeys(files, "id\n1\n"))
    project.spec(ID)

    assert errors(project.run()) == ["source_splits"]
    published(project, ID, source={"splits": True})
    assert len(project.rows("test")) == 1


@pytest.mark.delta
def test_a_glob_does_not_read_the_deleted_rows_of_a_delta_table(project):
    import deltalake

    for ids in ([1, 2], [3]):
        deltalake.write_deltalake(project.raw, pa.table({"id": ids}), mode="append")
    assert published(project, ID, uri="**/*.parquet").records.published == 3
    deltalake.DeltaTable(project.raw).delete("id = 1")

    with pytest.raises(UsageError, match=r"rows were updated, deleted or compacted.*format: delta"):
        project.run()
    deltalake.DeltaTable(project.raw).vacuum(retention_hours=0, dry_run=False, enforce_retention_duration=False)
    assert project.run().records.published == 2


def test_init_does_not_confirm_a_split_that_is_in_doubt(project):
    put_all(project, {f"{name}.csv": "id\n1\n" for name in ("train", "test", "sample_submission")})

    project.path.write_text(project.cli("init", project.raw, "--destination", project.folder / "out").stdout)
    project.path.write_text(project.path.read_text() + "validation: {tensorflow: false, tfdv: false}\n")

    assert errors(project.run()) == ["source_splits"]


SNAPSHOTS = json.dumps({"snapshots": [{"summary": {"operation": "overwrite", "deleted-data-files": "1"}}]})


@pytest.mark.parametrize(
    ("log", "files"),
    [
        ({"metadata/v2.metadata.json": SNAPSHOTS}, ["data/a.parquet"]),
        ({".hoodie/hoodie.properties": ""}, ["ab-0_0-1-2_20240101.parquet", "ab-0_0-7-8_20240102.parquet"]),
        ({".hoodie/20240102.replacecommit": ""}, ["ab-0_0-1-2_20240101.parquet"]),
    ],
)
def test_a_glob_does_not_read_the_old_rows_of_iceberg_or_hudi(project, log, files):
    put_all(project, log | dict.fromkeys(files, parquet({"id": [1]})))
    project.spec(ID, uri="**/*.parquet")

    with pytest.raises(UsageError, match="rows were updated, deleted or compacted"):
        project.run()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["dog", "cat", "fish"], ["cat", "dog"]),
        (["cat", "dog", "fish"], ["cat", "dog"]),
        (["Cat", "Dog", "Bird"], ["Cat", "Dog", "Bird"]),
        (["chat", "chien", "oiseau"], ["chat", "chien", "oiseau"]),
    ],
)
def test_labels_go_by_name_if_the_spec_shares_any_with_the_file(tmp_path, names, expected):
    described = {"info": {"features": {"label": {"_type": "ClassLabel", "names": ["cat", "dog", "bird"]}}}}
    table = pa.table({"label": [0, 1, 2]}, metadata={"huggingface": json.dumps(described)})

    result = read(tmp_path, parquet(table), {"label": {"type": "class_label", "names": names}})

    assert [row["label"] for row in result.rows] == expected
    assert [reject.reason for reject in result.rejects] == ["not a known class"] * (3 - len(expected))


def test_a_permuted_tensor_fills_the_shape_that_it_was_written_in(tmp_path):
    written = np.arange(48).reshape(2, 2, 3, 4).transpose(0, 2, 3, 1)
    stored = pa.array([range(24), range(24, 48)], pa.list_(pa.int64(), 24))
    kind = pa.fixed_shape_tensor(pa.int64(), [2, 3, 4], permutation=[1, 2, 0])
    data = parquet({"x": pa.ExtensionArray.from_storage(kind, stored)})

    rows = read(tmp_path, data, {"x": {"type": "int64", "shape": [3, 4, 2]}}).clean

    assert [row["x"] for row in rows] == written.reshape(2, -1).tolist()


@pytest.mark.avro
def test_one_avro_date_out_of_range_costs_only_its_record_and_only_if_it_is_read(tmp_path):
    import fastavro

    day = {"type": "int", "logicalType": "date"}
    span = {"type": "record", "name": "span", "fields": [{"name": "day", "type": ["null", day]}]}
    fields = [{"name": "id", "type": "int"}, {"name": "start", "type": span}, {"name": "end", "type": "span"}]
    days = [1, 2**31 - 1, 3]
    records = [{"id": at, "start": {"day": 0}, "end": {"day": number}} for at, number in enumerate(days)]
    fastavro.writer(file := io.BytesIO(), {"type": "record", "name": "r", "fields": fields}, records)

    result = read(tmp_path, file.getvalue(), ID | {"end.day": optional("timestamp")}, ignore=["*"])

    assert [row["end.day"].date() for row in result.rows] == [date(1970, 1, 2), date(1970, 1, 4)]
    assert ([(reject.index, reject.feature) for reject in result.rejects], result.findings) == ([(1, "end.day")], [])
    assert len(read(tmp_path, file.getvalue(), ID, ignore=["*"]).clean) == 3
    with pytest.raises((ValueError, OverflowError)):  # fastavro is as it was for the rest of the process.
        list(fastavro.reader(io.BytesIO(file.getvalue())))


@pytest.mark.parametrize(("name", "pack"), [("bird.zip", zipped), ("bird.tar", tarred)])
def test_an_archive_of_other_images_beside_loose_ones_blocks(project, name, pack):
    loose = {"cat/1.png": picture(1), "dog/1.png": picture(2)}
    put_all(project, loose | {name: pack(loose)})
    published(project, source={"format": "image_folder"})
    put_all(project, {"cat/2.png": picture(4), name: pack({"bird/1.png": picture(3, height=9)})})

    assert errors(project.run()) == ["archive_unread"]


def test_a_path_among_embedded_images_is_tracked_or_refused(project):
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    project.put("a.parquet", parquet({"photo": pa.array([{"bytes": picture(1)}], kind)}))
    project.put("b.parquet", parquet({"photo": pa.array([{"path": "2.png"}], kind), "more": [1]}))
    project.put("2.png", picture(2))

    [reject] = project.quarantine(published(project, {"photo": "image"}, uri="*.parquet", **LENIENT))

    assert "set source.images" in reject.message
    published(project, {"photo": "image"}, uri="*.parquet", source={"images": project.raw})
    project.put("2.png", picture(3))
    assert (project.run().status, project.rows()[1]) == ("published", {"photo": picture(3)})


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("0 .5 .5 .3 .3 .6 .4 .4 .6", ["labels_unclear"]),
        ("0 .5 .5 .2 .2 .9 1", ["labels_unclear"]),
        ("0 .3 .3 .7 .3 .7 .7 .3 .7", []),
        ("0 .4 .4 .6 .4 .6 .6 .4 .6", []),
        ("0 .5 .5 .2 .2", []),
    ],
)
def test_yolos_boxes_with_further_numbers_are_not_published_as_polygons(project, line, expected):
    put_all(project, {"images/a.png": picture(), "labels/a.txt": f"{line}\n" * 12})
    project.spec(source={"format": "yolo"})

    assert errors(project.run()) == expected


def test_yolo_without_any_label_file_blocks(project):
    put_all(project, {"images/a.png": picture(), "labels/a.txt": "0 .5 .5 .2 .2\n"})
    project.spec(uri="images/", source={"format": "yolo"})

    assert errors(project.run()) == ["labels_none"]
