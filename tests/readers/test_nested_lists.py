"""Lists within lists keep their boundaries, and come out the same from JSON, from parsed records and from Parquet."""

import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from tests.support.reading import optional, read
from tfr_ops.inference.infer import draft_spec

JSON = optional("string", format="json")


def as_json(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def as_parquet(records):
    pq.write_table(pa.Table.from_struct_array(pa.array(records)), file := io.BytesIO())
    return file.getvalue()


def avro_type(kind, name):
    if pa.types.is_list(kind):
        return ["null", {"type": "array", "items": avro_type(kind.value_type, name)}]
    if pa.types.is_struct(kind):
        fields = [
            {"name": field.name, "type": avro_type(field.type, f"{name}_{field.name}"), "default": None}
            for field in kind
        ]
        return ["null", {"type": "record", "name": name, "fields": fields}]
    return ["null", "long" if pa.types.is_integer(kind) else "string"]


def as_avro(records, schema=None):
    schema = schema or avro_type(pa.array(records).type, "row")[1]
    pytest.importorskip("fastavro").writer(file := io.BytesIO(), schema, records)
    return file.getvalue()


WRITERS = {"a.jsonl": as_json, "a.avro": as_avro, "a.parquet": as_parquet}


def values_of(rows, features):
    """JSON text is compared by its value, since it keeps the spacing of its source."""
    as_text = {name for name, feature in features.items() if isinstance(feature, dict) and "format" in feature}
    return [
        {name: json.loads(value) if name in as_text and value else value for name, value in row.items()} for row in rows
    ]


def inferred_and_read(folder, name, data):
    folder.mkdir()
    (folder / name).write_bytes(data)
    features = yaml.safe_load(draft_spec(str(folder), "x", str(folder.parent / "out")).text())["features"]
    return features, values_of(read(folder, {}, features).clean, features)


def conversations(seed):
    chance = random.Random(seed)

    def some(make, least=0):
        return [make() for _ in range(chance.randint(least, 3))]

    def part():
        return chance.choice([{"type": "text", "text": chance.choice(["hi", 'a "b"], é'])}, {"type": "image"}])

    def call():
        return {"function": {"name": "add", "arguments": some(lambda: chance.randint(1, 9))}}

    def message():
        calls = chance.choice([{}, {"calls": None}, {"calls": some(call)}])
        return {"role": chance.choice(["user", "assistant"]), "content": some(part), **calls}

    def record():
        grid = some(lambda: some(lambda: chance.choice([{"n": 1}, {"n": 2}, None])))
        return {"messages": some(message), "pairs": some(lambda: {"xy": [1, chance.randint(1, 9)]}), "grid": grid}

    return [record() for _ in range(12)]


@pytest.mark.parametrize("seed", range(8))
def test_each_format_gives_the_features_and_the_records_that_parquet_gives(tmp_path, seed):
    records = conversations(seed)

    results = {name: inferred_and_read(tmp_path / name[2:], name, write(records)) for name, write in WRITERS.items()}

    assert results["a.jsonl"] == results["a.avro"] == results["a.parquet"]
    features, rows = results["a.jsonl"]
    assert features["pairs.xy"] == {"type": "int64", "shape": [None, 2]}
    assert [row["messages.content.text"] for row in rows] == [
        [[part.get("text") for part in message["content"]] for message in record["messages"]] for record in records
    ]


@pytest.mark.parametrize("name", WRITERS)
def test_inner_lists_are_not_joined_to_fit_a_shape(tmp_path, name):
    records = [{"m": [{"parts": [{"text": "a"}, {"text": "b"}]}, {"parts": [{"text": "c"}]}]}]

    result = read(tmp_path, {name: WRITERS[name](records)}, {"m.parts.text": {"type": "string", "shape": [None]}})

    assert [reject.reason for reject in result.rejects] == ["not of the shape [null]"]


def test_content_may_be_text_in_one_message_and_parts_in_the_next(tmp_path):
    part = {"type": "record", "name": "part", "fields": [{"name": "text", "type": "string"}]}
    content = {"name": "content", "type": ["string", {"type": "array", "items": part}]}
    messages = {"type": "array", "items": {"type": "record", "name": "message", "fields": [content]}}
    schema = {"type": "record", "name": "row", "fields": [{"name": "m", "type": messages}]}
    contents = [["hi", [{"text": "a"}, {"text": "b"}]], ["only", "text"], [[{"text": "c"}], "bye"]]
    records = [{"m": [{"content": value} for value in values]} for values in contents]

    from_json = inferred_and_read(tmp_path / "json", "a.jsonl", as_json(records))

    assert from_json == inferred_and_read(tmp_path / "avro", "a.avro", as_avro(records, schema))
    assert [row["m.content"] for row in from_json[1]] == contents
    assert [row["m.content.text"] for row in from_json[1]] == [[None, ["a", "b"]], [None, None], [["c"], None]]


def test_plain_values_among_the_objects_of_a_list_are_kept(tmp_path):
    _, rows = inferred_and_read(tmp_path / "json", "a.jsonl", as_json([{"parts": ["a]", {"n": 1}]}] * 2))
    assert rows[0] == {"parts": ["a]", {"n": 1}], "parts.n": [None, 1]}


@pytest.mark.parametrize("name", ["a.jsonl", "a.avro"])
def test_a_key_that_no_message_has_is_null_in_each(tmp_path, name):
    data = WRITERS[name]([{"m": [{"role": "user"}, {"role": "assistant"}]}])
    features = {"m.calls.id": JSON}
    assert values_of(read(tmp_path, {name: data}, features).rows, features) == [{"m.calls.id": [None, None]}]
