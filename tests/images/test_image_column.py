"""Tables with a column of image paths or image bytes."""

import base64
import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.images import encoded, quadrants, textured
from tfr_ops.engine.context import Context
from tfr_ops.engine.conversion import Workspace, conversion_pass
from tfr_ops.spec.load import load_spec
from tfr_ops.stages import ingest
from tfr_ops.storage import open_store

FEATURES = {"photo": {"type": "image", "column": "path"}, "id": "int64"}
ANY = {"max_fraction": 1}
FIRST, SECOND = encoded(quadrants()), encoded(quadrants(), "PNG")


def table(*paths):
    return "path,id\n" + "".join(f"{path},{number}\n" for number, path in enumerate(paths))


def photos(project, **chosen):
    return {row["id"]: row["photo"] for row in project.rows(**chosen)}


def test_a_folder_may_hold_both_the_table_and_its_images(any_project):
    any_project.put("a/1.jpg", FIRST)
    any_project.put("b/images/2.png", SECOND)
    any_project.put("b/table.csv", table("../a/1.jpg", r".\images\2.png", f"{any_project.raw}/a/1.jpg"))
    any_project.spec(FEATURES | {"path": "string"})

    result = any_project.run()

    assert (result.status, result.records.read, result.findings) == ("published", 3, [])
    assert photos(any_project) == {0: FIRST, 1: SECOND, 2: FIRST}
    assert "../a/1.jpg" in {row["path"] for row in any_project.rows()}


def test_images_beside_a_table_are_skipped_where_no_feature_needs_them(project):
    project.put("1.jpg", FIRST)
    project.put("table.csv", table("1.jpg"))
    project.spec({"path": "string", "id": "int64"})
    project.run()
    assert project.rows() == [{"path": "1.jpg", "id": 0}]


def test_a_replaced_or_late_image_is_a_new_version(any_project):
    any_project.put("table.csv", table("1.jpg", "2.jpg"))
    any_project.put("1.jpg", FIRST)
    any_project.spec(FEATURES, uri="table.csv", bad_records=ANY)
    [reject] = any_project.quarantine(any_project.run())
    assert (reject.file, reject.line, reject.reason) == ("table.csv", 3, "image not found")
    assert f"{any_project.raw}/2.jpg" in reject.message

    any_project.put("unrelated.jpg", FIRST)
    assert ingest.ingest(Context(load_spec(any_project.path)), None).unchanged

    any_project.put("2.jpg", SECOND)
    assert any_project.run().version == 2
    assert photos(any_project) == {0: FIRST, 1: SECOND}

    any_project.put("1.jpg", SECOND)
    assert any_project.run().version == 3
    assert photos(any_project) == {0: SECOND, 1: SECOND}


def test_an_image_that_changes_after_it_was_pinned_is_not_read(project):
    from tfr_ops.errors import StoreError
    from tfr_ops.stages import convert

    project.put("table.csv", table("1.jpg"))
    project.put("1.jpg", FIRST)
    context = Context(load_spec(project.spec(FEATURES, uri="table.csv")))
    job = ingest.ingest(context, None)
    project.put("1.jpg", SECOND)
    with pytest.raises(StoreError, match=r"1\.jpg changed"):
        convert.run_unit(context, job, job.folder, 0)


def test_no_path_leads_outside_the_source(any_project):
    open_store(any_project.root).write("raw-private/1.jpg", FIRST)
    outside = ["../raw-private/1.jpg", f"{any_project.raw}-private/1.jpg", f"{any_project.raw}/../raw-private/1.jpg"]
    any_project.put("table.csv", table(*outside, "https://photos.invalid/1.jpg", "x" * 3000, ".", ""))
    any_project.spec(FEATURES, bad_records=ANY)

    reasons = [reject.reason for reject in any_project.quarantine(any_project.run())]

    assert reasons == ["path outside the source"] * 3 + ["image not found"] * 3 + ["missing"]


def test_paths_start_at_source_images_which_may_name_the_partition(any_project):
    for day, photo in (("mon", FIRST), ("tue", SECOND)):
        any_project.put(f"{day}.csv", table("1.jpg"))
        open_store(any_project.root).write(f"pictures/{day}/1.jpg", photo)
    any_project.spec(FEATURES, uri="{partition}.csv", source={"images": f"{any_project.root}/pictures/{{partition}}"})
    any_project.run("mon")
    any_project.run("tue")
    assert (photos(any_project, partition="mon"), photos(any_project, partition="tue")) == ({0: FIRST}, {0: SECOND})


def test_units_are_sized_by_the_images_and_lines_keep_their_numbers(any_project):
    photo = encoded(textured(height=64, width=64))
    paths = [f"images/{number}.jpg" for number in range(90)]
    for number, path in enumerate(paths):
        any_project.put(path, photo[: 900 if number == 80 else None])
    rows = [f'{path},{number},"{"a note, of many lines" * 25}\nthe end"\n' for number, path in enumerate(paths)]
    any_project.put("table.csv", "path,id,note\n" + "".join(rows) + "one,cell,too,many\n")
    source = {"unit_size": 5 * len(photo), "ignore": ["note"]}
    any_project.spec(FEATURES, uri="table.csv", source=source, bad_records=ANY, shards={"shuffle": False})
    context = Context(load_spec(any_project.path))

    assert len(conversion_pass(context, ingest.ingest(context, None), Workspace.shared(context))) >= 18
    result = any_project.run()

    rejects = {reject.line: reject for reject in any_project.quarantine(result)}
    assert list(photos(any_project)) == [number for number in range(90) if number != 80]
    assert sorted(rejects) == [162, 182]
    assert '"images/80.jpg": the JPEG is damaged' in rejects[162].message


def test_the_whole_table_decides_the_date_order_though_each_row_is_a_unit(project):
    project.put("1.jpg", FIRST)
    project.put("table.csv", "path,day\n" + "1.jpg,03/04/2020\n" + "1.jpg,25/04/2020\n")
    project.spec({"path": "image", "day": "timestamp"}, source={"unit_size": len(FIRST)})
    assert project.run().findings == []
    assert sorted((row["day"].month, row["day"].day) for row in project.rows()) == [(4, 3), (4, 25)]


@pytest.mark.parametrize("wrapped", [False, True], ids=["binary", "struct"])
def test_a_column_of_bytes_is_checked_and_normalised(project, wrapped):
    cells = [FIRST, encoded(quadrants(), "BMP"), FIRST[:400], None]
    column = [cell and {"bytes": cell, "path": "ignored.jpg"} for cell in cells] if wrapped else cells
    pq.write_table(pa.table({"photo": column, "id": range(4)}), out := io.BytesIO())
    project.put("table.parquet", out.getvalue())
    project.spec({"photo": {"type": "image", "optional": True}, "id": "int64"}, bad_records=ANY)

    result = project.run()

    assert [(reject.index, reject.reason) for reject in project.quarantine(result)] == [(2, "damaged image")]
    found = photos(project)
    assert (found[0], found[1][:4], found[3]) == (FIRST, b"\x89PNG", None)


def test_a_text_table_holds_images_in_base64(project):
    first, second = (base64.b64encode(photo).decode() for photo in (FIRST, SECOND))
    project.put("table.csv", table(first, f'"data:image/png;base64,{second}"'))
    project.spec(FEATURES)
    project.run()
    assert photos(project) == {0: FIRST, 1: SECOND}


def test_declared_pixels_are_checked(project):
    project.put("1.jpg", FIRST)
    project.put("2.jpg", encoded(quadrants(64, 48)))
    project.put("table.csv", table("1.jpg", "2.jpg"))
    project.spec(FEATURES | {"photo": FEATURES["photo"] | {"pixels": [48, 64], "channels": 3}}, bad_records=ANY)
    assert [(reject.line, reject.reason) for reject in project.quarantine(project.run())] == [(3, "wrong size")]
