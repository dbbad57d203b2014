"""TFRecords that others wrote, as a source."""

import gzip
import re
import struct
import zlib

import numpy as np
import pytest
import yaml

from tests.loaders.samples import as_tfrecord
from tests.records.protos import SequenceExample, comparable, content
from tests.support import wire
from tfr_ops.catalog import WHOLE
from tfr_ops.readers.tfrecord.reader import TfRecordReader
from tfr_ops.spec import Source
from tfr_ops.storage import open_store

IN_ORDER = {"shards": {"shuffle": False}, "bad_records": {"max_fraction": 0.6}}


def numbered(count):
    return [wire.example({"x": wire.ints(number)}) for number in range(count)]


def run(project, data, features, **sections):
    project.put("a.tfrecord", data if isinstance(data, bytes) else wire.tfrecord(data))
    project.spec(features, **IN_ORDER | sections)
    return project.run()


def accept(project):
    assert project.cli("accept", project.dataset, "--reason", "The rest is lost.").exit_code == 0


def column(project, name="x"):
    return [row[name] for row in project.rows()]


def test_plain_gzip_and_zlib_are_detected_by_their_bytes(any_project):
    for name, pack in {"a.tfrecord": gzip.compress, "b.tfrecord": zlib.compress, "c.gz": bytes, "d.csv": bytes}.items():
        any_project.put(name, pack(wire.tfrecord(numbered(2))))
    for name, data in {
        "0-dataset_info.json": "{}",
        "a.index": "0 16\n",
        "empty": "",
        "empty.gz": gzip.compress(b""),
    }.items():
        any_project.put(name, data)
    any_project.spec({"x": "int64"}, **IN_ORDER)

    result = any_project.run()

    assert (column(any_project), result.findings) == ([0, 1] * 4, [])


@pytest.mark.parametrize("nothing", [wire.ints(), wire.floats(), wire.NO_KIND])
def test_an_empty_list_or_no_kind_is_empty_or_missing_by_the_declared_shape(project, nothing):
    shapes = {"one": [], "two": [2], "any": [None]}
    features = {name: {"type": "int64", "shape": shape, "optional": True} for name, shape in shapes.items()}
    full = {"one": wire.ints(0), "two": wire.ints(1, 2), "any": wire.ints(3)}

    run(project, [wire.example(record) for record in (dict.fromkeys(shapes, nothing), {}, full)], features)

    assert [list(row.values()) for row in project.rows()] == [[None, None, []], [None] * 3, [0, [1, 2], [3]]]


@pytest.mark.parametrize(("declared", "bad"), [("int64", 1), ("float32", 0), ("float64", 0)])
def test_a_feature_that_changes_its_kind_is_named_with_file_and_record(project, declared, bad):
    result = run(project, [wire.example({"x": stored}) for stored in (wire.ints(1), wire.floats(2))], {"x": declared})

    [reject] = project.quarantine(result)
    assert reject.describe().startswith(f'a.tfrecord, record {bad}, column "x": the feature\'s kind is')
    assert column(project) == [2 - bad]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_with_its_last_5_bytes_cut_is_named_with_the_offset(project, pack):
    result = run(project, pack(wire.tfrecord(numbered(3))[:-5]), {"x": "int64"})

    [finding], [reject] = [found for found in result.findings if found.check == "source"], project.quarantine(result)
    assert f"a.tfrecord, record 2 at byte {len(wire.tfrecord(numbered(2)))}" in finding.message
    accept(project)
    assert (reject.index, reject.reason, column(project)) == (2, "file cut short", [0, 1])


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zlib.compress])
def test_a_file_cut_to_a_quarter_is_blocked_whatever_the_budget(project, pack):
    data = pack(wire.tfrecord(numbered(1601)))

    result = run(project, data[: len(data) // 4], {"x": "int64"})

    [error] = [found for found in result.findings if found.severity == "error"]
    assert (result.status, error.acceptable) == ("blocked", True)
    assert re.match(r"a.tfrecord, record \d+ at byte \d+", error.message)


def test_a_bad_record_costs_only_itself(project):
    records = [*numbered(2), b"not a protobuf", wire.example({b"\xff": wire.ints(1)}), *numbered(4)]
    records.append(wire.example({"x": wire.ints(1, 2)}))

    result = run(project, wire.flipped(wire.tfrecord(records), 14), {"x": "int64"})

    reasons = {reject.index: reject.reason for reject in project.quarantine(result)}
    assert reasons == {0: "wrong checksum", 2: "not an Example", 3: "not an Example", 8: "a list"}
    assert column(project) == [1, 0, 1, 2, 3]


def test_an_unknown_number_of_lost_records_blocks_whatever_the_budget(project):
    data = wire.tfrecord(numbered(100))

    result = run(project, data[:300] + bytes(600) + data[900:], {"x": "int64"})

    assert result.status == "blocked"
    assert (
        "record 10 at byte 300: the length does not match its checksum, so the 600 bytes" in result.findings[0].message
    )


def test_each_type_is_read_from_the_ways_that_examples_hold_it(project):
    cases = {
        "flag": ("bool", wire.ints(1), True),
        "exact": ("float64", wire.strings(struct.pack("<d", 0.1)), 0.1),
        "widened": ("float64", wire.floats(0.5, packed=False), 0.5),
        "text": ("string", wire.strings("é".encode()), "é"),
        "blob": ("bytes", wire.strings(b"\xff"), b"\xff"),
        "label": ({"type": "class_label", "names": ["cat", "goat"]}, wire.ints(1), "goat"),
        "raw": (
            {"type": "tensor", "dtype": "int32", "shape": [2, 2]},
            wire.strings(np.int32([1, 2, 3, -4]).tobytes()),
            [1, 2, 3, -4],
        ),
        "moved": ({"type": "int64", "column": "image/height"}, wire.ints(-7), -7),
    }
    record = wire.example({name.replace("moved", "image/height"): case[1] for name, case in cases.items()})

    run(project, [record], {name: case[0] for name, case in cases.items()})

    assert project.rows() == [{name: case[2] for name, case in cases.items()}]


def test_a_misspelt_feature_is_an_error_with_the_nearest_name_and_a_rare_one_is_not(project):
    result = run(
        project, [wire.example({"label": wire.ints(1)})], {"lable": "int64", "x": {"type": "int64", "optional": True}}
    )

    assert result.status == "blocked"
    [finding] = [found for found in result.findings if found.feature]
    assert 'no column "lable". Did you mean "label"?' in finding.message


def test_feature_lists_become_features_of_variable_length(project):
    def record(*boxes):
        lists = {"x": [wire.ints(5), wire.ints(6)], "box": [wire.floats(*box) for box in boxes], "words": []}
        return wire.sequence_example({"x": wire.ints(1)}, lists)

    features = {
        "x": "int64",
        "steps": {"type": "int64", "shape": [None], "column": "feature_lists/x"},
        "box": {"type": "float32", "shape": [None, 2]},
        "words": {"type": "string", "shape": [None]},
    }
    result = run(project, [record((1, 2), (3, 4)), record((1,), (2, 3, 4))], features)

    assert project.rows() == [{"x": 1, "steps": [5, 6], "box": [1, 2, 3, 4], "words": []}]
    assert "its steps hold 1 to 3 values" in project.quarantine(result)[0].message


def test_joining_steps_of_different_sizes_is_not_silent(project):
    record = wire.sequence_example({}, {"x": [wire.ints(1), wire.ints(2, 3)]})

    result = run(project, [record], {"x": {"type": "int64", "shape": [None]}})

    assert column(project) == [[1, 2, 3]]
    assert "where each step ends is lost" in result.findings[0].message


def test_a_large_file_is_cut_into_units_with_the_same_shards_and_true_indexes(project):
    """Each payload holds a frame itself, on which a reader that guessed where records begin would go wrong."""
    inner = wire.strings(wire.tfrecord(numbered(2)))
    records = [wire.example({"x": wire.floats(1) if n == 170 else wire.ints(n), "inner": inner}) for n in range(200)]
    data, features = wire.tfrecord(records)[:-1], {"x": "int64", "inner": "bytes"}

    whole = run(project, data, features, shards={})
    cut = run(project, data, features, shards={}, source={"unit_size": 5000}, name="cut")

    store = open_store(project.raw)
    assert len(list(TfRecordReader(store, Source(uri="x", unit_size=5000), {}).plan(list(store.list())))) == 5
    shards = []
    for result in (whole, cut):
        project.dataset = result.dataset
        accept(project)
        shards.append([shard.sha256 for shard in project.catalog.manifest_of(project.catalog.version(), WHOLE).shards])
    assert shards[0] == shards[1]
    assert [reject.index for reject in project.quarantine(cut)] == [170, 199]
    assert f"record 199 at byte {len(wire.tfrecord(records[:199]))}" in cut.findings[0].message


def init(project, source):
    spec = yaml.safe_load(project.cli("init", source).stdout)
    project.spec(spec["features"], source=spec["source"], shards={"shuffle": False})
    return spec["features"]


def test_init_gives_feature_lists_a_variable_length_and_keeps_their_steps_apart(project):
    lists = {"once": [wire.ints(1)], "box": [wire.floats(1, 2), wire.floats(3, 4)]}
    project.put("a", wire.tfrecord([wire.sequence_example({}, lists)] * 3))

    assert {name: feature["shape"] for name, feature in init(project, project.raw).items()} == {
        "box": [None, 2],
        "once": [None],
    }


@pytest.mark.parametrize("pattern", ["taxi-0*", "taxi-sequence-*"])
def test_the_taxi_records_go_through_init_and_run_to_the_values_that_protobuf_reads(project, conformance_data, pattern):
    data = b"".join(
        gzip.decompress(path.read_bytes()) for path in sorted(conformance_data.glob(f"tfrecords/{pattern}"))
    )
    expected, at = [], 0
    while at < len(data):
        end = at + 12 + int.from_bytes(data[at : at + 8], "little")
        message, at = SequenceExample.FromString(data[at + 12 : end]), end + 4
        row = {name: content(entry)[1] for name, entry in message.features.entries.items()}
        row |= {
            k: [value for step in v.feature for value in content(step)[1]] for k, v in message.lists.entries.items()
        }
        expected.append({name: values for name, values in row.items() if values})
    init(project, conformance_data / "tfrecords" / pattern)

    result = project.run()

    def stored(value):
        return comparable(
            part.encode() if isinstance(part, str) else part for part in (value if isinstance(value, list) else [value])
        )

    assert (len(expected), result.findings) == (15_000, [])
    assert [
        {name: stored(value) for name, value in row.items() if value is not None} for row in project.rows()
    ] == expected


def test_labels_may_be_whole_floats_in_one_file_and_integers_in_another(project):
    for name, kind, labels in (("a", "int64", [0, 1]), ("b", "float32", [1.0, 0.0])):
        project.put(f"{name}.tfrecord", as_tfrecord({"label": kind}, {"label": labels}))
    project.spec({"label": {"type": "class_label", "names": ["cat", "goat"]}}, shards={"shuffle": False})

    assert project.run().findings == []
    assert [row["label"] for row in project.rows()] == ["cat", "goat", "goat", "cat"]


def test_int_or_float_reads_both_kinds_but_no_float_that_may_have_been_another_integer(project):
    values = [wire.ints(2**53 + 1, 2), wire.floats(3, 4), wire.floats(5, 5.5), wire.floats(2**25, 1), wire.ints(6, 7)]
    feature = {"type": "int64", "shape": [2], "format": "int_or_float"}

    result = run(project, [wire.example({"x": stored}) for stored in values], {"x": feature})

    assert [(reject.index, reject.reason) for reject in project.quarantine(result)] == [
        (2, "not an int64"),
        (3, "not an int64"),
    ]
    assert column(project) == [[2**53 + 1, 2], [3, 4], [6, 7]]


def test_a_label_with_names_is_read_from_any_kind_in_one_file(project):
    labels = [wire.strings(b"goat"), wire.ints(0), wire.strings(b"1"), wire.floats(0), wire.ints(1)]
    run(
        project,
        [wire.example({"x": stored}) for stored in labels],
        {"x": {"type": "class_label", "names": ["cat", "goat"]}},
    )
    assert column(project) == ["goat", "cat", "goat", "cat", "goat"]


def test_all_truncated_files_are_counted_and_listed(project):
    project.put("b.tfrecord", wire.tfrecord(numbered(9))[:-5])
    result = run(project, wire.tfrecord(numbered(9))[:-5], {"x": "int64"})

    assert [(found.severity, found.count) for found in result.findings if found.check == "source"] == [("error", 2)]
    listed = project.cli("show", project.dataset, "--quarantine").stdout.splitlines()
    assert [line.partition(":")[0] for line in listed] == ["a.tfrecord, record 8", "b.tfrecord, record 8"]


def test_raw_bytes_of_another_dtype_are_named_by_their_size(project):
    records = [wire.example({"x": wire.strings(bytes(size))}) for size in (32, 64)]
    [reject] = project.quarantine(run(project, records, {"x": {"type": "tensor", "dtype": "float32", "shape": [8]}}))
    assert reject.message.startswith("it has 64 bytes") and "fits float64" in reject.message


def test_a_record_whose_numbers_decode_past_the_limit_is_quarantined(project):
    zeros = wire.field(3, wire.field(1, bytes(2**25 + 1)))
    result = run(project, [*numbered(2), wire.example({"x": zeros})], {"x": {"type": "int64", "shape": [None]}})
    [reject] = project.quarantine(result)
    assert (column(project), reject.index) == ([[0], [1]], 2)
    assert "limit of 256 MiB" in reject.message
