"""An optional column that transforms fill from elsewhere, or drop."""

import json

import pytest

from tests.support.reading import optional


def test_a_column_counts_as_lost_only_if_the_days_before_had_it(gate):
    transforms = [{"derive": {"old": "coalesce(old, new)"}}, {"drop": "new"}]
    gate.spec({"old": optional("int64"), "new": optional("int64")}, sections={"transforms": transforms}, tfdv=False)

    assert gate.found(gate.run("1", old=[1])) == []
    assert gate.found(gate.run("2", new=[1])) == [("absent_column", "old", "error")]
    gate.accept("2", "--new-normal")
    assert gate.found(gate.run("3", new=[1])) == []
    assert gate.found(gate.run("4", old=[1])) == [("absent_column", "new", "warning")]


@pytest.mark.parametrize(("every", "expected"), [(250, []), (10, [("absent_column", "error", "error")])])
def test_a_rare_json_key_may_be_absent_by_chance_and_a_common_one_may_not(project, every, expected):
    project.spec({"id": "int64", "error": optional("string")}, uri="{partition}/")
    project.put(
        "1/a.jsonl", "\n".join(json.dumps({"id": at} | ({} if at % every else {"error": "x"})) for at in range(500))
    )
    project.put("2/a.jsonl", "\n".join(json.dumps({"id": at}) for at in range(500)))
    project.run("1")

    assert [finding.topic for finding in project.run("2").findings] == expected
