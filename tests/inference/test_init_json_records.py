"""JSON whose records are wrapped, transposed or typed gives the records that its writer meant."""

import json
from datetime import datetime

import pandas as pd
import pytest

from tests.inference.drafting import init, init_and_run
from tests.support.reading import optional, read
from tfr_ops.readers.jsonl.records import RecordRewriter
from tfr_ops.spec import Source

ROWS = [{"id": 2**53 + 1 + at, "text": f'a "{at}"], é', "x": at + 0.5} for at in range(3)]
FEATURES = {"id": "int64", "text": "string", "x": "float32"}
FRAME = pd.DataFrame(ROWS)
ARRAYS = [list(row.values()) for row in ROWS]


def lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


WRAPPED = {
    "data": json.dumps({"data": ROWS}),
    "SQuAD": json.dumps({"version": "v2.0", "data": ROWS}, indent=2),
    "an API": json.dumps({"meta": {"results": [{"a": 1}]}, "results": ROWS, "next": None}),
    "a search": json.dumps({"took": 3, "hits": {"total": 3, "hits": ROWS}}),
    "a key of its own": json.dumps({"employees": ROWS}).encode("utf-8-sig"),
    "pages": lines([{"items": ROWS[:2], "next": 2}, {"items": ROWS[2:], "next": None}]),
    "pages in an array": json.dumps([{"items": ROWS[:2], "next": 2}, {"items": ROWS[2:], "next": None}]),
    "a name beside the data": json.dumps({"name": "x", "data": ROWS}),
    "lists": json.dumps(FRAME.to_dict("list")),
    "split": FRAME.to_json(orient="split"),
    "split, sorted": json.dumps(FRAME.to_dict("split"), sort_keys=True, indent=1),
    "split without an index": FRAME.to_json(orient="split", index=False),
    "columns": FRAME.to_json(),
    "index": FRAME.to_json(orient="index", indent=2),
    "table": FRAME.to_json(orient="table", index=False),
    "names and then rows": json.dumps([list(FEATURES), *ARRAYS]),
    "a sheet": json.dumps({"values": [list(FEATURES), *ARRAYS]}),
}


@pytest.mark.parametrize("name", WRAPPED)
def test_init_finds_the_records(project, name):
    project.put("a.json", WRAPPED[name])
    init_and_run(project)
    assert project.rows() == ROWS


@pytest.mark.parametrize("name", WRAPPED)
def test_a_spec_without_the_setting_is_told_what_to_write(tmp_path, name):
    result = read(tmp_path, {"a.json": WRAPPED[name]}, {"id": optional("int64")})

    assert result.rows == []
    assert [(found.severity, "as a record, write `" in found.message) for found in result.findings] == [("error", True)]


@pytest.mark.parametrize("text", [FRAME.to_json(orient="values"), lines(ARRAYS)])
def test_arrays_of_one_length_are_rows(project, text):
    project.put("a.json", text)
    init_and_run(project)
    assert [list(row.values()) for row in project.rows()] == ARRAYS


@pytest.mark.parametrize("orient", ["split", "columns", "index"])
def test_an_index_that_says_something_is_a_column(project, orient):
    project.put("a.json", FRAME.set_index("text").assign(ok=True).to_json(orient=orient))
    init_and_run(project)
    assert [(row["_key"], row["id"]) for row in project.rows()] == [(row["text"], row["id"]) for row in ROWS]


@pytest.mark.parametrize("orient", ["split", "columns", "index", "table", "list"])
def test_a_table_that_is_longer_than_a_files_head_is_found(project, orient):
    frame = pd.DataFrame({"text": [f"{at} {'x' * 2000}" for at in range(400)], "n": range(400)})
    project.put("a.json", json.dumps(frame.to_dict("list")) if orient == "list" else frame.to_json(orient=orient))
    init_and_run(project)
    assert [(row["text"], row["n"]) for row in project.rows()] == list(frame.itertuples(index=False))


CHATS = [[{"role": "user", "content": f"q{at}"}, {"role": "assistant", "content": f"a{at}"}] for at in range(10)]


@pytest.mark.parametrize("text", [lines(CHATS), json.dumps(CHATS, indent=1)], ids=["lines", "array"])
def test_an_array_of_turns_is_one_record(project, tmp_path, text):
    project.put("a.json", text)
    init_and_run(project)

    assert [row["items.content"] for row in project.rows()] == [[f"q{at}", f"a{at}"] for at in range(10)]
    assert read(tmp_path / "unset", {"a.json": text}, {"role": "string", "content": "string"}).rows == []


def test_a_file_for_each_conversation_is_a_record_for_each(project):
    for at, chat in enumerate(CHATS):
        project.put(f"{at}.json", json.dumps(chat, indent=1))
    init_and_run(project)
    assert [row["items.role"] for row in project.rows()] == [["user", "assistant"]] * 10


def test_arrays_that_are_batches_are_read_once_the_spec_says_so(tmp_path):
    assert read(tmp_path, lines([ROWS[:2], ROWS[2:]]), FEATURES, orient="records").clean == ROWS


def test_a_bad_line_among_arrays_costs_no_other(tmp_path):
    text = '[{"n": 1}]\n\n[{"n": 2}\n[]\r\n[{"n": 3}]'
    result = read(tmp_path, text, {"items.n": {"type": "int64", "shape": [None]}}, orient="documents")
    assert ([row["items.n"] for row in result.rows], result.faults) == ([[1], [], [3]], [(3, "not JSON")])


@pytest.mark.parametrize(
    "record", [{"order": 1, "items": ROWS}, {"messages": CHATS[0]}, {"boxes": ROWS}, {"a": [1, 2], "b": [3, 4]}]
)
def test_files_that_are_each_one_record_stay_so(project, record):
    project.put("1.json", json.dumps(record))
    project.put("2.json", json.dumps(record))
    init_and_run(project)
    assert len(project.rows()) == 2


def test_init_says_so_where_a_file_may_be_one_record_or_many(project):
    project.put("a.json", json.dumps({"order": 1, "lines": ROWS}))
    assert "records" not in init(project)["source"]
    assert "write `records: lines`" in project.notes


def test_a_wrapper_can_be_confirmed_as_one_record(tmp_path):
    features = {"data.x": {"type": "float32", "shape": [None]}}
    assert read(tmp_path, WRAPPED["data"], features, orient="documents").rows == [{"data.x": [0.5, 1.5, 2.5]}]


def test_a_bad_record_in_a_wrapper_is_named_by_its_line(tmp_path):
    text = '{"skip": [\n1],\n"data": [\n{"id":\n1},\n\n{"id": "x"}, 7]}'
    result = read(tmp_path, text, {"id": "int64"}, records="data")
    assert (result.rows, sorted(result.faults)) == ([{"id": 1}], [(7, "not an int64"), (7, "not an object")])


@pytest.mark.parametrize(
    ("text", "options", "said"),
    [
        ('{"rows": []}', {"records": "data"}, 'has no key "data"'),
        ('{"data": [{"id": 1}]', {"records": "data"}, "is truncated"),
        ('{"data": [{"id": 1} {"id": 2}]}', {"records": "data"}, "not valid JSON"),
        ('{"id": [1, 2], "x": [1]}', {"orient": "columns"}, "differ in their lengths"),
        ('{"id": {"0": 1, "1": 2}, "x": {"1": 1, "0": 2}}', {"orient": "columns"}, "or their keys"),
        ('{"columns": ["id"], "data": [[1, 2]]}', {"orient": "split"}, "one value for each"),
        ("[" * 100, {"records": "data"}, "limit of 64 levels"),
    ],
)
def test_a_file_that_does_not_fit_the_setting_is_an_error(tmp_path, text, options, said):
    [finding] = read(tmp_path, text, {"id": "int64"}, format="jsonl", **options).findings
    assert (finding.severity, said in finding.message) == ("error", True)


def test_a_wrapper_may_be_cut_into_blocks_anywhere():
    def rewritten(blocks):
        return b"".join(RecordRewriter(blocks, Source(uri="x", records="data"), line_by_line=False).blocks())

    text = json.dumps({"n": 123, "a\\": 'b\\"', "data": ROWS}, indent=1).encode()
    assert rewritten(bytes([byte]) for byte in text) == rewritten([text])


OID = "5ca4bbc7a2dd94ee5816238c"
MONGO = [
    {
        "_id": {"$oid": OID},
        "n": {"$numberLong": str(2**53 + 1)},
        "x": {"$numberDouble": "0.5"},
        "price": {"$numberDecimal": "9.25"},
        "at": {"$date": {"$numberLong": "-1000"}},
        "list": [{"$numberInt": "1"}, 2],
        "text": '{"$oid": "text"}',
    },
    {
        "_id": {"$oid": OID},
        "n": 5,
        "x": 2,
        "price": 1,
        "at": {"$date": "2024-01-31T00:00:00Z"},
        "list": [],
        "text": "b",
    },
]


def test_mongos_typed_values_are_read_as_what_they_stand_for(project):
    project.put("a.json", lines(MONGO))
    init_and_run(project)
    assert [list(row.values()) for row in project.rows()] == [
        [OID, 2**53 + 1, 0.5, 9.25, datetime(1969, 12, 31, 23, 59, 59), [1, 2], '{"$oid": "text"}'],
        [OID, 5, 2, 1, datetime(2024, 1, 31), [], "b"],
    ]


ITEM = {
    "id": {"N": "1"},
    "zip": {"S": "007"},
    "ok": {"BOOL": True},
    "gone": {"NULL": True},
    "size": {"M": {"S": {"N": "2"}}},
    "tags": {"SS": ["a"]},
    "ns": {"NS": ["1", "2"]},
    "parts": {"L": [{"M": {"n": {"N": "3"}}}]},
}


@pytest.mark.parametrize("text", [lines([{"Item": ITEM}] * 2), json.dumps({"Items": [ITEM] * 2, "Count": 2})])
def test_dynamodbs_items_are_read_as_what_they_stand_for(project, text):
    project.put("a.json", text)
    init_and_run(project)
    row = {"id": 1, "zip": "007", "ok": True, "gone": None, "size.S": 2, "tags": ["a"], "ns": [1, 2], "parts.n": [3]}
    assert project.rows() == [row] * 2


def test_a_spec_that_names_the_types_reads_them_as_written(tmp_path):
    features = {"_id.$oid": "string", "n": "int64", "at": {"type": "string", "format": "json"}}
    assert read(tmp_path / "a", lines(MONGO[:1]), features).rows == [
        {"_id.$oid": OID, "n": 2**53 + 1, "at": json.dumps(MONGO[0]["at"])}
    ]
    assert read(tmp_path / "b", lines([{"Item": ITEM}]), {"Item.id.N": "int64"}).rows == [{"Item.id.N": 1}]


def test_keys_that_are_only_spelt_like_types_stay_keys(tmp_path):
    text = lines([{"stock": {"S": "few", "M": "many"}, "counts": {"N": 5}}])
    assert read(tmp_path, text, {"stock.S": "string", "counts.N": "int64"}).rows == [{"stock.S": "few", "counts.N": 5}]
