"""JSON Lines, and JSON arrays."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.reading import optional, read
from tfr_ops.readers.jsonl import reader as jsonl
from tfr_ops.readers.text import reader

RECORDS = [
    {"id": 2**53 + 1, "user": {"name": "Zoë 😀"}, "tags": ["a", "b\n"], "boxes": [{"x": 0.5}, {"x": 2}], "ok": False},
    {"id": 0, "user": None, "tags": [], "boxes": []},
]
FEATURES = {
    "id": "int64",
    "name": optional("string", column="user.name"),
    "tags": {"type": "string", "shape": [None]},
    "boxes.x": {"type": "float32", "shape": [None]},
    "ok": optional("bool"),
}
ROWS = [
    {"id": 2**53 + 1, "name": "Zoë 😀", "tags": ["a", "b\n"], "boxes.x": [0.5, 2], "ok": False},
    {"id": 0, "name": None, "tags": [], "boxes.x": [], "ok": None},
]
CLEAN = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
VARIANTS = {
    "clean": CLEAN,
    "escapes": "\n".join(map(json.dumps, RECORDS)),
    "CRLF and blank lines": CLEAN.replace("\n", "\r\n \r\n"),
    "no line breaks": CLEAN.replace("\n", ""),
    "an array": json.dumps(RECORDS),
    "an indented array": json.dumps(RECORDS, indent=2),
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "a byte order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "keys in another case": CLEAN.replace('"id"', '"ID"', 1).replace('"user"', '"User"'),
    "numbers as text": CLEAN.replace(str(2**53 + 1), f'"{2**53 + 1}"').replace('"id": 0', '"id": 0.0'),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_each_variant_gives_the_records_of_the_clean_file(tmp_path, name):
    assert read(tmp_path, VARIANTS[name], FEATURES).clean == ROWS


def test_an_empty_array_is_an_empty_list_whatever_else_the_chunk_holds(tmp_path):
    assert read(tmp_path, json.dumps(RECORDS[1]), FEATURES).rows == ROWS[1:]


def test_objects_in_an_array_that_lack_a_key_do_not_shift_the_others(tmp_path):
    result = read(
        tmp_path, '{"p": [{"x": 1}, {"y": 2}]}\n{"p": [{"y": 2}]}', {"p.x": {"type": "int64", "shape": [None]}}
    )
    assert result.faults == [(1, "a list with a missing element"), (2, "a list with a missing element")]


def test_a_bad_line_affects_no_other_line(tmp_path):
    bad = ['{"id": 1', '{"id": 1,}', "{'id': 1}", '{"id": nul}', "// note", '{"id": "\\q"}', "[1]", "7", '{"id": 1.5}']
    bad += ['{"id": {}}', '{"id": 1, "a": ' + "[" * 100_000 + "}", '{"id": "\\ud800"}', "{}"]
    result = read(tmp_path, "".join(f'{{"id": {at}}}\n{line}\n' for at, line in enumerate(bad)), {"id": "int64"})

    assert [row["id"] for row in result.rows] == list(range(len(bad)))
    reasons = ["not JSON"] * 6 + ["not an object"] * 2 + ["not an int64"] * 2 + ["too deep", "not Unicode", "missing"]
    assert result.faults == [(2 * at + 2, reason) for at, reason in enumerate(reasons)]


@pytest.mark.parametrize(
    ("text", "message"), [('[{"id": 1},\n{"id" 2},\n{"id": 3}]', "from line 2 on"), ('[{"id": 1},\n', "truncated")]
)
def test_an_array_that_cannot_be_read_to_its_end_is_an_error(tmp_path, text, message):
    result = read(tmp_path, text, {"id": "int64"})

    assert (result.rows, len(result.rejects)) == ([{"id": 1}], 1)
    assert [(finding.severity, message in finding.message) for finding in result.findings] == [("error", True)]


def test_a_key_is_absent_only_if_no_record_has_it(tmp_path):
    files = {"a.json": '{"id": 1}\n' * 120_000, "b.json": '{"id": 2, "rare": 1, "colour": {"r": 1}}'}
    result = read(tmp_path, files, {"id": "int64", "rare": optional("int64"), "color.r": optional("int64")})

    assert len(result.rows) == 120_001
    assert [(finding.check, finding.feature) for finding in result.findings] == [
        ("absent_column", "color.r"),
        ("undeclared_column", None),
    ]
    assert '"colour.r"' in result.findings[0].message


@pytest.mark.parametrize("layout", [b"%b\n", b"[%b]"], ids=["lines", "array"])
def test_values_that_json_does_not_allow_are_read_as_written(tmp_path, layout):
    record = (
        b'{"x": NaN, "zip": 007, "text": "a\tb", "cafe": "\\ud800", "a,.5]": 1, "p": [{"x": -Infinity}, {"x": .5}]}'
    )
    features = dict.fromkeys(["x", "zip", "text", "a,.5]", "p.x"], "string")

    result = read(tmp_path, layout % record, features, format="jsonl")

    assert result.rows == [{"x": "NaN", "zip": "007", "text": "a\tb", "a,.5]": "1", "p.x": "[-Infinity,.5]"}]


def test_an_error_names_its_byte(tmp_path):
    result = read(tmp_path, '{"id": 1}\n{"id": NaN, oops}\n{"id": 1\n', {"id": "int64"})
    assert [reject.message for reject in result.rejects] == [
        "it is not valid JSON at byte 13 of the record.",
        "it ends before its object is closed.",
    ]


@pytest.mark.parametrize("name", ["clean", "CRLF and blank lines", "no line breaks", "an indented array"])
def test_a_block_may_end_anywhere(tmp_path, monkeypatch, name):
    stream = reader.TextReader._stream

    def byte_by_byte(self, file, blocks, *rest):
        return stream(self, file, (bytes([byte]) for block in blocks for byte in block), *rest)

    monkeypatch.setattr(reader.TextReader, "_stream", byte_by_byte)
    monkeypatch.setattr(jsonl, "_RECORDS_PER_CHUNK", 1)  # Or so small a file would not be streamed.
    assert read(tmp_path, VARIANTS[name], FEATURES).clean == ROWS


def test_an_undeclared_key_is_reported_however_late_it_occurs(tmp_path):
    [finding] = read(tmp_path, '{"id": 1}\n' * 200 + '{"id": 1, "late": 1}\n', {"id": "int64"}).findings
    assert '"late"' in finding.message


def test_a_file_that_is_cut_into_pieces_gives_the_same_records_and_lines(project):
    lines = [json.dumps({"id": at, "text": "x" * (at % 7)}) for at in range(3000)]
    project.put("a.jsonl", "\n".join([*lines[:2500], "{", *lines[2500:]]))
    project.spec({"id": "int64", "text": "string"}, source={"unit_size": "10kB"}, shards={"shuffle": False})

    result = project.run()

    assert [row["id"] for row in project.rows()] == list(range(3000))
    assert [reject.line for reject in project.quarantine(result)] == [2501]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.text(), st.lists(VALUES, max_size=2)), min_size=1, max_size=3), st.booleans(), st.booleans()
)
def test_what_pythons_json_module_writes_comes_back(tmp_path_factory, pairs, escaped, indented):
    records = [{"any": value, "text": text} for text, value in pairs]
    text = "\n".join(json.dumps(record, ensure_ascii=escaped, indent=1 if indented else None) for record in records)
    features = {"text": "string", "any": {"type": "string", "format": "json"}}
    rows = read(tmp_path_factory.mktemp("json"), text, features).clean
    assert [row | {"any": json.loads(row["any"])} for row in rows] == records


@pytest.mark.parametrize(
    ("text", "name", "values"),
    [
        ('{"t": null, "T": 301}', "t", [None]),
        ('{"t": 1, "T": 301}\n{"T": 302}', "t", [1, None]),
        ('{"a-b": 301, "a_b": null}', "a_b", [None]),
        ('{"u": null, "U": {"t": 301}}', "u.t", [None]),
        ('{"u": {"t": null, "T": 301}}', "u.t", [None]),
    ],
)
def test_two_spellings_in_one_record_are_two_keys(tmp_path, text, name, values):
    result = read(tmp_path, text, {name: optional("int64")})
    assert [row[name] for row in result.rows] == values
    assert "undeclared_column" in [finding.check for finding in result.findings]


@pytest.mark.parametrize("files", [1, 2])
def test_a_key_that_only_a_later_unit_has_is_not_absent(project, files):
    early, late = '{"id": 1}\n' * 100, '{"id": 2, "rare": 1}\n'
    features = {"id": "int64", "rare": optional("int64")}
    project.spec(features, uri="{partition}/", source={"unit_size": 500})
    project.put("1/a.jsonl", late)
    for name, text in enumerate([early + late] if files == 1 else [early, late]):
        project.put(f"2/{name}.jsonl", text)
    project.put("3/a.jsonl", early)

    results = [project.run(day) for day in "123"]

    assert [[found.check for found in result.findings] for result in results] == [[], [], ["absent_column"]]
    assert not any("has no column" in note for note in results[1].notes)
