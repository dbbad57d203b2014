"""What a Delta table says about its files: their columns, their partition values and their deleted rows."""

import base64
import datetime
import json
import string
import struct
import uuid
import zlib
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfr_ops
from tests.support.formats import published, run_inferred, upload
from tests.support.project import Project, shard_bytes

pytestmark = pytest.mark.delta

DELTA = {"format": "delta"}
BASE85_TO_Z85 = str.maketrans(
    string.digits + string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~",
    string.digits + string.ascii_letters + ".-:+=^!/*?&<>()[]{}@%$#",
)


def field(name, kind, physical=None, number=None):
    mapping = {"delta.columnMapping.physicalName": physical, "delta.columnMapping.id": number}
    return {"name": name, "type": kind, "nullable": True, "metadata": mapping if physical else {}}


def struct_of(*fields):
    return {"type": "struct", "fields": list(fields)}


def array_of(kind):
    return {"type": "array", "elementType": kind, "containsNull": True}


def write_table(folder, rows, fields, mapping="none", partition=None, vector=None):
    """A table of one file, as Databricks would write it. deltalake itself writes no deletion vector."""
    (folder / "_delta_log").mkdir(parents=True, exist_ok=True)
    pq.write_table(rows, folder / "part.parquet", row_group_size=4)
    names = {it["metadata"].get("delta.columnMapping.physicalName", it["name"]): it["name"] for it in fields}
    features = ["columnMapping", "typeWidening", *(["deletionVectors"] if vector else [])]
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features}
    metadata = {
        "id": "table",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps(struct_of(*fields)),
        "partitionColumns": [names[name] for name in partition or {}],
        "configuration": {"delta.columnMapping.mode": mapping},
    }
    add = {
        "path": "part.parquet",
        "size": (folder / "part.parquet").stat().st_size,
        "partitionValues": partition or {},
        "modificationTime": 0,
        "dataChange": True,
        "deletionVector": vector,
    }
    actions = [{"protocol": protocol}, {"metaData": metadata}, {"add": add}]
    (folder / f"_delta_log/{0:020}.json").write_text("\n".join(map(json.dumps, actions)))


def z85(data):
    return base64.b85encode(data, pad=True).decode().translate(BASE85_TO_Z85)


def deletion_vector(folder, positions, storage):
    """Its descriptor. Unless it is inline, it is the second of a file in a subfolder."""
    roaring = struct.pack(f"<IIHHI{len(positions)}H", 12346, 1, 0, len(positions) - 1, 16, *positions)
    data = struct.pack("<IQI", 1681511377, 1, 0) + roaring
    vector = {"storageType": storage, "sizeInBytes": len(data), "cardinality": len(positions)}
    if storage == "i":
        return vector | {"pathOrInlineDv": z85(data)}
    name = uuid.UUID(int=7**45)
    path = folder / f"ab/deletion_vector_{name}.bin"
    path.parent.mkdir(parents=True, exist_ok=True)
    framed = struct.pack(">I", len(data)) + data + struct.pack(">I", zlib.crc32(data))
    path.write_bytes(b"\x01" + bytes(len(framed)) + framed)
    address = f"ab{z85(name.bytes)}" if storage == "u" else path.as_uri()
    return vector | {"pathOrInlineDv": address, "offset": 1 + len(framed)}


def write_ten_ids(folder, deleted, storage="u"):
    vector = deletion_vector(folder, deleted, storage) if deleted else None
    write_table(folder, pa.table({"id": range(10)}), [field("id", "long")], vector=vector)


def ids(project):
    return [row["id"] for row in project.rows()]


@pytest.mark.parametrize("storage", ["u", "i", "p"])
def test_the_rows_of_a_deletion_vector_are_left_out_however_the_file_is_cut(project, tmp_path, storage):
    write_ten_ids(tmp_path / "table", [0, 4, 5, 6, 7, 8], storage)
    published(project, {"id": "int64"}, source=DELTA | {"uri": str(tmp_path / "table"), "unit_size": 100})
    assert ids(project) == [1, 2, 3, 9]


def test_deletion_vectors_are_read_through_the_sources_store(tmp_path, every_root):
    project = Project(tmp_path, every_root)
    write_ten_ids(tmp_path / "table", [1, 2, 3, 4, 5, 6])
    upload(project, tmp_path / "table")
    run_inferred(project)
    assert ids(project) == [0, 7, 8, 9]


def test_a_new_deletion_vector_is_published_and_the_other_rows_keep_their_order(project, tmp_path):
    write_ten_ids(tmp_path / "table", [])
    project.spec({"id": "int64"}, source=DELTA | {"uri": str(tmp_path / "table")})
    project.run()
    shuffled = ids(project)
    write_ten_ids(tmp_path / "table", [0, 3])
    assert [project.run().status, project.run().status] == ["published", "unchanged"]
    assert ids(project) == [number for number in shuffled if number not in (0, 3)]


def test_a_deletion_vector_that_is_damaged_or_gone_stops_the_build(project, tmp_path):
    write_ten_ids(tmp_path / "table", [1])
    [file] = (tmp_path / "table/ab").iterdir()
    damaged = file.read_bytes()[:-6] + b"\x02" + file.read_bytes()[-5:]
    file.unlink()
    project.spec({"id": "int64"}, source=DELTA | {"uri": str(tmp_path / "table")})
    with pytest.raises(tfr_ops.DataError, match=f"{file.name} does not exist"):
        project.run()
    file.write_bytes(damaged)
    result = project.run()
    assert result.status == "blocked"
    assert any("part.parquet cannot be read as its Delta table says" in it.message for it in result.findings)


@pytest.mark.parametrize("mapping", ["name", "id"])
def test_mapped_columns_have_the_tables_names_at_every_depth(project, tmp_path, mapping):
    def stored(kind, number):
        name = f"col-{number}" if mapping == "name" else f"other-{number}"
        return pa.field(name, kind, metadata={"PARQUET:field_id": str(number)})

    def column(name, kind, number):
        return field(name, kind, f"col-{number}", number)

    item = pa.struct([stored(pa.string(), 3), stored(pa.string(), 4)])
    schema = pa.schema([stored(pa.int64(), 1), stored(pa.list_(item), 2), stored(pa.int64(), 5)])
    rows = pa.table([[1, 2], [[("a", "dropped")], [("b", "dropped"), ("c", "dropped")]], [8, 9]], schema=schema)
    items = array_of(struct_of(column("sku", "string", 3)))
    fields = [column("id", "long", 1), column("items", items, 2), column("day", "long", 6)]
    write_table(tmp_path / "table", rows, fields, mapping, partition={"col-6": "12"})
    upload(project, tmp_path / "table")
    run_inferred(project)
    assert project.rows() == [{"id": 1, "items.sku": ["a"], "day": 12}, {"id": 2, "items.sku": ["b", "c"], "day": 12}]


def test_a_file_may_spell_a_name_in_another_case(project, tmp_path):
    rows = pa.table({"userid": [1, 2], "PLACE": [{"zipcode": 7}, {"zipcode": 8}]})
    write_table(
        tmp_path / "table", rows, [field("userId", "long"), field("place", struct_of(field("zipCode", "long")))]
    )
    upload(project, tmp_path / "table")
    run_inferred(project)
    assert project.rows() == [{"userId": 1, "place.zipCode": 7}, {"userId": 2, "place.zipCode": 8}]


def test_an_older_file_has_the_widened_type(project, tmp_path):
    rows = pa.table({"price": pa.array([3, 4], pa.int32())})
    write_table(tmp_path / "table", rows, [field("price", "decimal(12,2)")])
    published(project, {"price": "string"}, source=DELTA | {"uri": str(tmp_path / "table")})
    assert project.rows() == [{"price": "3.00"}, {"price": "4.00"}]


def test_a_field_that_was_added_to_a_struct_is_null_in_a_file_that_deltalake_has_rewritten(project):
    import deltalake

    deltalake.write_deltalake(project.raw, pa.table({"id": range(3000), "place": [{"town": "Ulm" * 9}] * 3000}))
    deltalake.DeltaTable(project.raw).delete("id = 1")
    newer = pa.table({"id": [-1], "place": [{"town": "Bonn", "zip": 53111}]})
    deltalake.write_deltalake(project.raw, newer, mode="append", schema_mode="merge")
    features = {"id": "int64", "place.town": "string", "place.zip": {"type": "int64", "optional": True}}
    assert not published(project, features, source=DELTA).findings
    rows = sorted(tuple(row.values()) for row in project.rows())
    assert (len(rows), rows[:2]) == (3000, [(-1, "Bonn", 53111), (0, "Ulm" * 9, None)])


def test_partition_values_are_read_as_the_same_columns_in_parquet_are(tmp_path):
    import deltalake

    moment = datetime.datetime(2024, 1, 31, 12, 30, 5, 7)
    rows = pa.table(
        {
            "id": [1],
            "shop": [12],
            "is_test": [False],
            "day": [moment.date()],
            "at": [moment.replace(tzinfo=datetime.UTC)],
            "local": [moment],
            "price": [Decimal("1.50")],
            "share": [0.1],
            "code": ["007"],
        }
    )
    table = Project(tmp_path, str(tmp_path / "table"))
    deltalake.write_deltalake(table.raw, rows, partition_by=rows.column_names[1:])
    file = Project(tmp_path, str(tmp_path / "file"))
    file.put("a.parquet", b"")
    pq.write_table(rows, f"{file.raw}/a.parquet")
    assert run_inferred(table)["features"] == run_inferred(file)["features"]
    assert table.rows() == file.rows()
    assert (table.rows()[0]["shop"], table.rows()[0]["is_test"]) == (12, False)


def test_a_plain_file_gives_the_shards_that_it_gives_as_parquet(tmp_path):
    write_ten_ids(tmp_path / "table", [])
    shards = []
    for name, source in (("delta", DELTA), ("parquet", {})):
        project = Project(tmp_path, str(tmp_path / name))
        project.spec({"id": "int64"}, source=source | {"uri": f"{tmp_path}/table/{'' if source else '*.parquet'}"})
        shards.append(shard_bytes(project.run()))
    assert shards[0] == shards[1]


@pytest.mark.parametrize("entry", ["commit", "checkpoint"])
def test_a_log_that_decodes_past_a_limit_is_refused(project, tmp_path, entry):
    folder = tmp_path / "table"
    write_table(folder, pa.table({"id": [1]}), [field("id", "long")])
    if entry == "commit":
        (folder / f"_delta_log/{1:020}.json").write_text('{"commitInfo": {"a": [' + "{}," * 2**22 + "{}]}}")
    else:
        paths = pa.DictionaryArray.from_arrays([0] * 1000, ["x" * 100_000])
        actions = pa.table({"add": pa.StructArray.from_arrays([paths], ["path"])})
        pq.write_table(actions, folder / f"_delta_log/{0:020}.checkpoint.parquet", store_schema=False)
    upload(project, folder)
    project.spec({"id": "int64"}, source=DELTA)
    with pytest.raises(tfr_ops.errors.DataError, match=r"_delta_log/.* limit"):
        project.run()
