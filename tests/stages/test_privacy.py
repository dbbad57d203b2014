"""Guarantee 8: no raw value of a column that the spec ignores, drops or hashes is stored with a report, or printed."""

import base64
import io
import json
import re
import tarfile
import traceback
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from tests.support.stepping import Paused
from tests.support.webhook import webhook_server
from tfr_ops.errors import UsageError
from tfr_ops.findings import Reject
from tfr_ops.plan.compiler import compile_plan
from tfr_ops.records.codec import encode
from tfr_ops.records.framing import frame
from tfr_ops.spec import Feature, load_spec

SECRET, PUBLIC = "zq9secret", "Bergen"
FEATURES = {"id": "int64", "city": "string", "email": "string"}
HASH = [{"hash": {"features": ["email"], "buckets": 100}}]
ANY_SHARE = {"max_fraction": 1}


def leaks(project, *said):
    """The files of the dataset, and the outputs of commands, that have the secret."""
    root = Path(project.dataset)
    files = {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()}
    texts = files | {text: text.encode() for text in said}
    return [name for name, data in texts.items() if SECRET.encode() in data.lower()]


def run(project, features=FEATURES, transforms=HASH, **sections):
    """The result and its quarantine, once it is sure that nothing holds the secret."""
    project.spec(features, transforms=transforms, **{"bad_records": ANY_SHARE, **sections})
    result = project.run()
    shown = project.cli("show", project.dataset, "--quarantine", "--json")
    assert leaks(project, result.model_dump_json(), shown.output) == []
    return result, project.quarantine(result)


def said(result):
    return " ".join([*(finding.message for finding in result.findings), *result.notes])


def records():
    """The second has a bad id."""
    private = {"email": f"{SECRET}@a.org", "phone": f"{SECRET}-1", "note": f"{SECRET}-2"}
    return [{"id": number, "city": PUBLIC, **private} for number in ("1", "two", "3")]


def as_csv(rows):
    return "".join(",".join(cells) + "\n" for cells in [rows[0], *(row.values() for row in rows)])


def as_jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def as_parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()


def as_avro(rows):
    import fastavro

    schema = {"type": "record", "name": "r", "fields": [{"name": name, "type": "string"} for name in rows[0]]}
    fastavro.writer(file := io.BytesIO(), schema, rows)
    return file.getvalue()


def as_tfrecord(rows):
    features = {name: Feature(type="string") for name in rows[0]}
    return b"".join(frame(encode(pa.Table.from_pylist(rows), features)).to_pylist())


def as_tar(rows, key="{}"):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
        for number, row in enumerate(rows):
            for ending, value in row.items():
                member = tarfile.TarInfo(f"{key.format(number)}.{ending}")
                member.size = len(value)
                tar.addfile(member, io.BytesIO(value.encode()))
    return file.getvalue()


FORMATS = [
    ("a.csv", as_csv),
    ("a.jsonl", as_jsonl),
    ("a.parquet", as_parquet),
    pytest.param("a.avro", as_avro, marks=pytest.mark.avro),
    ("a.tfrecord", as_tfrecord),
    ("a.tar", as_tar),
]


@pytest.mark.parametrize(
    ("transforms", "hidden"),
    [
        ([], set()),
        ([{"drop": ["email"]}], {"email"}),
        ([{"select": ["id"]}], {"city", "email"}),
        (HASH, {"email"}),
        ([{"rename": {"email": "city", "city": "email"}}, {"drop": ["email"]}], {"city"}),
        ([{"derive": {"email": "sha256(email || 'salt')"}}], {"email"}),
        ([{"derive": {"user": "md5(email)"}}, {"drop": ["email"]}], {"email"}),
        ([{"drop": ["email"]}, {"rename": {"city": "email"}}], {"email"}),
        ([{"cross": {"name": "email", "features": ["email", "city"], "buckets": 9}}], {"email"}),
        ([{"vocabulary": ["email"]}, *HASH], {"email"}),
        ([{"vocabulary": ["city"]}, {"standardize": ["id"]}, {"cast": {"email": "bytes"}}], set()),
        ([{"derive": {"user": "md5(email)"}}, {"filter": "id > 1"}], set()),
    ],
)
def test_a_feature_is_hidden_unless_its_values_are_published(transforms, hidden):
    spec = load_spec({"name": "a", "source": "a", "destination": "b", "features": FEATURES, "transforms": transforms})

    assert compile_plan(spec, spec.features).hidden == hidden


@pytest.mark.parametrize(("name", "write"), FORMATS)
def test_a_bad_record_shows_only_the_columns_that_are_published(project, name, write):
    project.put(name, write(records()))
    features = FEATURES | {"id": {"type": "class_label", "names": ["1", "3"]}}

    _, [reject] = run(project, features, source={"ignore": ["phone"]})

    assert json.loads(reject.record) == {"id": "two", "city": PUBLIC}
    assert (reject.file, reject.line or reject.index) in [(name, 1), (name, 2), (name, 3)]
    assert reject.message.startswith('"two" is not a known class.')


@pytest.mark.parametrize(("name", "write"), FORMATS)
def test_a_bad_cell_of_a_hidden_column_is_not_quoted(project, name, write):
    project.put(name, write([{"city": PUBLIC, "born": born} for born in ("2001-02-03", SECRET)]))

    _, [reject] = run(project, {"city": "string", "born": "timestamp"}, [{"drop": ["born"]}])

    assert (reject.feature, reject.reason) == ("born", "not a timestamp")
    assert reject.message.startswith("the value is not a timestamp. Write it like 2024-01-31T14:30:00")


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("a.csv", f"id,city,email\n1,a,b\n2,a,b,{SECRET}\n3,a,b\n", "wrong number of cells"),
        ("a.csv", f'id,city,email\n1,a,b\n2,a,"{SECRET}\n3,a,b\n', "unclosed quote"),
        ("a.csv", f"id,city,email\n1,é,é\n2,é,{SECRET}".encode() + b"\xff\n3,a,b\n", "wrong encoding"),
        ("a.jsonl", f'\n{{"id": 1, "city": "a", "email": "b"}}\n{{"phone": "{SECRET}", oops\n', "not JSON"),
    ],
)
def test_a_line_whose_cells_cannot_be_told_apart_is_named_and_not_shown(project, name, data, reason):
    project.put(name, data)

    _, [reject] = run(project)

    assert (reject.line, reject.reason, reject.record) == (3, reason, None)


ROWS = "".join(f"{number},a,b\n" for number in range(20))


@pytest.mark.parametrize(
    ("data", "source", "expected"),
    [
        (f"1,a,{SECRET}\n2,a,b\n", {}, "If it has no header"),
        ("1,a,email-7\n2,a,b\n", {}, 'no column "email". Its header names none'),
        (f"id,city,email\none,a,{SECRET}\n{ROWS}", {"skip_after_header": 1}, "line 2 is taken for no record"),
        (f'id,phone,email,city\n1,{SECRET},a,"b\n2,{SECRET[:3]},a,b"\n', {"quoting": "double"}, "a quote opens"),
        (f"email,city,id\nb,a,1.00\nb,a,2.00\nb,a,3.00\n{SECRET},a,4", {}, "may be truncated"),
        (f"id,city,email\n1,a,{SECRET} Müller\n".encode("cp1252"), {}, "`encoding: windows-1252`"),
        (f"id,city,email\n1,a,{SECRET}é\n", {"encoding": "windows-1252"}, 'reads "é" as "Ã©"'),
    ],
)
def test_findings_about_a_csv_quote_none_of_its_rows(project, data, source, expected):
    project.put("a.csv", data)

    result, _ = run(project, source=source)

    assert expected in said(result)


def test_a_rounded_id_that_is_hashed_is_not_quoted(project):
    project.put("a.csv", "card_id\n4.98765E+15\n")

    result, _ = run(project, {"card_id": "string"}, [{"hash": {"features": ["card_id"], "buckets": 9}}])

    assert "a spreadsheet has rounded" in said(result)
    assert "4.98765" not in said(result)


def test_the_keys_of_an_undeclared_map_are_not_named(project):
    project.put("a.jsonl", as_jsonl([{"id": 1, "user": {"city": "a", "friends": {SECRET: 1}}}]))
    features = {"id": "int64", "user.city": "string", "age": {"type": "int64", "optional": True}}

    result, _ = run(project, features, [])

    assert 'leaves out: "user.friends".' in said(result)


def test_a_sample_whose_key_is_hashed_is_named_by_its_place(project):
    project.put("a.tar", as_tar([{"city": "a"}, {"txt": "a"}], key=SECRET + "{}"))
    features = {"city": "string", "email": {"type": "string", "column": "__key__"}}

    _, [reject] = run(project, features, source={"format": "webdataset"})

    assert (reject.file, reject.index, reject.reason) == ("a.tar", 1, "missing member")


def test_the_plan_of_a_table_that_names_images_holds_no_ignored_column(project):
    Image.new("RGB", (4, 4)).save(file := io.BytesIO(), "PNG")
    project.put("1.png", file.getvalue())
    project.put("a.csv", f"photo,phone\n1.png,{SECRET}\n2.png,{SECRET}\n1.png,{SECRET},x\n")
    project.spec({"photo": "image"})
    Paused(project)
    plans = "".join(path.read_text() for path in Path(project.dataset).glob("conversions/*/plan/*"))
    tables = re.findall(r'"table": ?"([^"]+)"', plans)

    assert tables
    assert not any(SECRET.encode() in base64.b64decode(table) for table in tables)
    assert len(run(project, {"photo": "image"}, [])[1]) == 2


def write_function(project, body):
    (project.folder / "steps.py").write_text(f"def change(table):\n    {body}\n")


NUMBERS = "return table.append_column('n', [[int(text) for text in table['email'].to_pylist()]])"
PYTHON = {"function": "steps:change", "features": {"n": "int64"}}


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ({"derive": {"n": "CAST(email AS INT)"}}, "`CAST(email AS INT)` fails. Guard it"),
        ({"derive": {"n": {"expression": "email", "type": "int64"}}}, "the value is not an int64."),
        ({"filter": "CAST(email AS INT) > 0"}, "fails. Guard it"),
        ({"cast": {"email": "int64"}}, "the value is not an int64."),
        ({"python": PYTHON | {"on_error": "quarantine"}}, "raised ValueError at steps.py, line 2"),
    ],
)
def test_a_transform_that_fails_on_a_hidden_value_does_not_quote_it(project, step, expected):
    project.put("a.csv", f"id,city,email\n1,a,7\n2,a,{SECRET}\n")
    write_function(project, NUMBERS)

    _, [reject] = run(project, transforms=[step, {"drop": ["email"]}])

    assert (reject.line, expected in reject.message) == (3, True)


def test_a_transform_that_fails_on_a_published_value_quotes_it(project):
    project.put("a.csv", f"id,city,email\n1,7,a\n2,{PUBLIC},{SECRET}\n")

    _, [reject] = run(project, transforms=[{"derive": {"n": "CAST(city AS INT)", "email": "md5(email)"}}])

    assert PUBLIC in reject.message


@pytest.mark.parametrize(
    ("step", "body"),
    [
        ({"python": PYTHON}, NUMBERS),
        ({"python": PYTHON}, "return {'n': [1, table['email'][1].as_py()]}"),
        ({"derive": {"n": "timezone(email, TIMESTAMP '2024-01-01')"}}, "pass"),
    ],
)
def test_an_error_that_ends_the_run_quotes_no_hidden_value(project, step, body):
    project.put("a.csv", f"id,city,email\n1,a,{SECRET}\n2,a,{SECRET}\n")
    write_function(project, body)
    project.spec(FEATURES, transforms=[step, {"drop": ["email"]}])

    with pytest.raises(UsageError) as raised:
        project.run()

    assert leaks(project, "".join(traceback.format_exception(raised.value))) == []


@pytest.mark.parametrize(
    ("side", "expected"),
    [
        (f"a,1,1\n{SECRET},1,1\n{SECRET},2,2\n", "has email (not shown) more than once"),
        ("a,1,1\n", "the side has no email (not shown)."),
        (f"a,1,1\n{SECRET},bad,{SECRET}\n", '"bad" is not an int64'),
        (f"a,1,1\n{SECRET},1,{SECRET}\n", 'column "income": the value is not an int64'),
    ],
)
def test_a_join_shows_no_hidden_key_and_no_hidden_column_of_its_side(project, side, expected):
    project.put("a.csv", f"id,city,email\n1,a,a\n2,a,{SECRET}\n")
    (project.folder / "side.csv").write_text(f"email,score,income\n{side}")
    join = {"source": "side.csv", "by": ["email"], "features": {"score": "int64", "income": "int64"}}

    result, _ = run(project, transforms=[{"join": join}, {"drop": ["income"]}, *HASH])

    assert expected in said(result)


def test_values_outside_a_vocabulary_are_not_kept_if_their_ids_are_hashed(project):
    project.put("a.csv", f"id,city,email\n1,a,b\n2,a,b\n3,a,{SECRET}\n")

    run(project, transforms=[{"vocabulary": {"features": ["email"], "size": 1}}, *HASH])


def test_a_drop_that_is_added_later_does_not_take_up_the_old_quarantine(project):
    project.put("a.csv", as_csv(records()))
    fitted = [{"standardize": ["id"]}]  # So the conversion is stored apart from the transforms.
    project.spec(FEATURES, transforms=fitted, bad_records=ANY_SHARE)
    assert SECRET in project.quarantine(project.run())[0].record
    project.spec(FEATURES, transforms=[*fitted, {"drop": ["email"]}], bad_records=ANY_SHARE)

    assert project.cli("run", project.path, "--rebuild", "--workers", 1).exit_code == 0

    assert json.loads(project.quarantine(project.run())[0].record) == {"id": "two", "city": PUBLIC}
    project.cli("gc", project.dataset, "--keep", 1, "--grace-hours", 0, "--delete")
    assert leaks(project) == []


def test_an_alert_quotes_no_hidden_value(project):
    project.put("a.csv", f"id,city,email\n1,a,{SECRET}\n")

    with webhook_server() as webhook:
        run(project, FEATURES | {"email": "int64"}, bad_records={}, alerts=[webhook.url])

    assert "is not an int64" in str(webhook.received)
    assert SECRET not in str(webhook.received)


def test_skew_quotes_no_hidden_value_of_a_request(project):
    project.put("a.csv", "id,city,email\n1,a,7\n")
    run(project, FEATURES | {"email": "int64"})
    (logs := project.folder / "logs.jsonl").write_text(as_jsonl(records()))

    output = project.cli("skew", project.dataset, logs).output

    assert "the value is not an int64" in output
    assert SECRET not in output


def test_a_quarantined_record_of_an_older_build_still_opens():
    stored = '{"file": "a.csv", "line": 3, "reason": "footer", "message": "it is a footer.", "record": "END"}'

    assert Reject.model_validate_json(stored).record == "END"
