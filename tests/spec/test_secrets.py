"""The value of a variable is in no message."""

import pytest

import tfr_ops
from tests.support.project import LIGHT
from tests.support.webhook import webhook_server

SALT = "s3cr3t-Pepper-0123456789"


def everything(project, *outputs):
    store = project.catalog.store
    return b"".join([*(store.read(info.key) for info in store.list()), *map(str.encode, outputs)]).lower()


def assert_hidden(text):
    assert b"3cr3t" not in text
    assert b"pepper-0123" not in text


@pytest.mark.parametrize(
    "sections",
    [
        {"transforms": [{"derive": {"y": "CAST(CASE WHEN x = 1 THEN upper('${HASH_SALT}') ELSE '1' END AS INT)"}}]},
        {"transforms": [{"derive": {"y": "length('${HASH_SALT}') / (x - 1)"}}]},
        {"transforms": [{"derive": {"y": "nullif(x + length('${HASH_SALT}'), 25)"}}]},
        {"transforms": [{"filter": "CAST(CASE WHEN x = 1 THEN '${HASH_SALT}' ELSE '1' END AS INT) + hash(x) > 0"}]},
        {"splits": {"where": {"eval": "CAST(CASE WHEN x = 1 THEN '${HASH_SALT}' ELSE '1' END AS INT) > 5"}}},
        {"transforms": [{"derive": {"y": "if(x = 1, '${HASH_SALT}', '1')"}}, {"cast": {"y": "int64"}}]},
        {"transforms": [{"derive": {"y": "if(x = 1, upper('${HASH_SALT}'), '1')"}}, {"cast": {"y": "int64"}}]},
        {"transforms": [{"derive": {"y": {"expression": "if(x = 1, '${HASH_SALT}'[2:], '1')", "type": "int64"}}}]},
    ],
)
def test_a_record_that_fails_does_not_show_it(project, monkeypatch, sections):
    monkeypatch.setenv("HASH_SALT", SALT)
    project.put("a.csv", "x\n1\n2\n3\n")
    with webhook_server() as webhook:
        project.spec({"x": "int64"}, alerts=[webhook.url], **sections)
        result = project.cli("run", project.path)

    assert (result.exit_code, "1 quarantined" in result.output, len(webhook.received)) == (3, True, 1)
    assert_hidden(everything(project, result.output, str(webhook.received)))


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("x + '${WORD}'", SALT),
        ("${WORD}", SALT),
        ("concat(x, '${WORD}')", f"a'{SALT}"),
        ("y || '${WORD}'", SALT),
    ],
)
def test_an_expression_that_is_refused_does_not_show_it_whatever_its_name(project, monkeypatch, expression, value):
    monkeypatch.setenv("WORD", value)
    project.put("a.csv", "x\n1\n")
    project.spec({"x": "int64"}, transforms=[{"derive": {"z": expression}}])

    with pytest.raises(tfr_ops.UsageError, match=r"\$\{WORD\}") as refused:
        project.run()

    assert_hidden(str(refused.value).lower().encode())


def test_a_setting_that_is_refused_does_not_show_it(project, monkeypatch):
    monkeypatch.setenv("HASH_SALT", SALT)
    project.spec({"x": "int64"}, transforms=[{"sample": {"fraction": 0.5, "seed": "${HASH_SALT}"}}])

    with pytest.raises(tfr_ops.UsageError, match=r"not '\$\{HASH_SALT\}'"):
        project.run()


@pytest.mark.gx
def test_an_expectation_does_not_show_it(project, monkeypatch):
    monkeypatch.setenv("API_TOKEN", SALT)
    project.put("a.csv", "x\nabc\n")
    kwargs = {"column": "x", "regex": "^" + "z" * 40 + "${API_TOKEN}"}
    expectations = [{"type": "expect_column_values_to_match_regex", "kwargs": kwargs}]
    project.spec({"x": "string"}, validation=LIGHT | {"expectations": expectations})

    result = project.cli("run", project.path)

    assert result.exit_code == 3
    assert_hidden(everything(project, result.output))


def test_a_request_that_fails_does_not_show_it(project, monkeypatch):
    monkeypatch.setenv("HASH_SALT", SALT)
    project.put("a.csv", "x\n2\n")
    project.spec({"x": "int64"}, transforms=[{"derive": {"y": "CAST(if(x = 1, '${HASH_SALT}', '1') AS INT)"}}])
    project.run()

    with pytest.raises(tfr_ops.DataError, match="HASH_SALT") as failed:
        tfr_ops.open_dataset(project.dataset).preprocess([{"x": 1}])

    assert_hidden(str(failed.value).lower().encode())


def test_a_copy_of_a_dropped_column_that_fails_later_does_not_show_its_value(project):
    project.put("a.csv", f"x,email\n1,{SALT}\n")
    transforms = [{"derive": {"user": "email"}}, {"cast": {"user": "int64"}}, {"drop": "email"}]
    project.spec({"x": "int64", "email": "string"}, transforms=transforms)

    result = project.cli("run", project.path)

    assert "1 quarantined" in result.output
    assert_hidden(everything(project, result.output))
