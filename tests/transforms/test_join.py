"""`join`: a dimension table, and labels that come late."""

import json

import pytest

import tfr_ops
from tests.support.gate import Gate
from tests.support.stepping import shrink_units
from tfr_ops.engine.context import Context
from tfr_ops.operations.run.performing import perform, run_tasks
from tfr_ops.operations.run.runner import Runner
from tfr_ops.operations.run.tasks import IngestTask, LateSidesTask
from tfr_ops.spec import load_spec

CLICKED = {"clicked": {"type": "bool", "optional": True, "default": False}}


def lines(header, rows):
    return header + "\n" + "".join(f"{row}\n" for row in rows)


def views(project, days, count=20, **sections):
    for day in days:
        project.put(f"views/2024-01-0{day}/a.csv", lines("id", range(100 * day, 100 * day + count)))
    join = {"source": f"{project.raw}/clicks/{{partition}}/", "by": ["id"], "window": [0, 2], "features": CLICKED}
    project.spec({"id": "int64"}, uri="views/{partition}/", transforms=[{"join": join}], **sections)


def click(project, day, *ids):
    project.put(f"clicks/2024-01-0{day}/a.csv", lines("id,clicked,other", (f"{own},true,x" for own in ids)))


def clicked(project):
    return sorted(row["id"] for row in project.rows() if row["clicked"])


def statuses(project):
    return [
        json.loads(line)["status"]
        for line in project.cli("run", project.path, "--json", "--workers", 1).stdout.splitlines()
    ]


def prices(project, main, side, **feature):
    project.put("main/a.csv", lines("item", main)), project.put("prices.csv", lines("sku,price", side))
    join = {
        "source": f"{project.raw}/prices.csv",
        "by": {"item": "sku"},
        "features": {"price": {"type": "int64"} | feature},
    }
    project.spec(
        {"item": {"type": "string", "optional": True}}, uri="main/", transforms=[{"join": join}, {"min_max": "price"}]
    )
    return project.run()


def test_a_late_label_rebuilds_exactly_the_partitions_whose_windows_hold_it(project):
    views(project, [1, 2, 3, 4])
    for day in (1, 2, 3, 4):
        click(project, day, 100 * day + 1)
    assert statuses(project) == ["published"] * 4

    click(project, 4, 401, 102, 202)

    assert statuses(project) == ["unchanged", "published", "unchanged", "unchanged"]
    assert clicked(project) == [101, 201, 202, 301, 401]
    assert tfr_ops.open_dataset(project.dataset).preprocess([{"id": 1}, {"id": 2, "clicked": True}])[
        "clicked"
    ].tolist() == [False, True]


def test_the_run_of_a_later_day_picks_up_the_labels_of_earlier_ones(project):
    views(project, [1, 2])
    project.run("2024-01-01")
    click(project, 2, 105, 205)

    with Runner(Context(load_spec(project.path)), 1) as runner:
        first = IngestTask(partition="2024-01-02")
        step = LateSidesTask(state=perform(runner, first).state)
        outcomes = [run_tasks(runner, first), perform(runner, step), perform(runner, step)]

    assert ([own.status for own in outcomes], clicked(project)) == (["published", "published", "unchanged"], [105, 205])


def test_a_window_moves_by_weeks_where_the_names_are_no_months(project):
    for week in (12, 13):
        project.put(f"views/2024-{week}/a.csv", f"id\n{week}\n")
        project.put(f"labels/2024-{week}/a.csv", f"id,score\n{week - 1},{week}\n")
    score = {"score": {"type": "int64", "optional": True}}
    join = {"source": f"{project.raw}/labels/{{partition}}/", "by": "id", "window": [0, 1], "features": score}
    project.spec({"id": "int64"}, uri="views/{partition}/", transforms=[{"join": join}])

    assert [project.run(f"2024-{week}").status for week in (12, 13)] == ["published"] * 2
    assert project.rows(partition="2024-12") == [{"id": 12, "score": 13}]


def test_labels_are_judged_once_their_window_has_closed(project):
    views(project, range(1, 8), 100, validation={"tensorflow": False, "tfdv": False})
    for day in range(1, 7):
        click(project, day, *range(100 * day, 100 * day + 60))
    results = [project.run(f"2024-01-0{day}") for day in range(1, 8)]

    assert [own.findings for own in results] == [[]] * 7
    assert "The window of a join is still open" in results[-1].notes[0]
    click(project, 9, 1)
    [finding] = project.run("2024-01-07").findings
    assert (finding.check, finding.message[:33]) == ("join", "100% of 100 records have no match")


def test_both_sides_may_be_larger_than_a_unit_and_one_key_most_of_the_records(project, monkeypatch):
    shrink_units(monkeypatch, 8_000)
    main = [f"k{at}" for at in range(0, 3000, 7)] + ["k1"] * 2000 + ["unknown"]

    result = prices(project, main, (f"k{at},{at}" for at in range(3000)), optional=True)

    assert (result.status, result.records.published) == ("published", len(main))
    found = {row["item"]: row["price"] for row in project.rows()}
    assert (found["unknown"], found["k0"], found["k2996"], round(found["k1"] * 2996)) == (None, 0, 1, 1)


def test_a_key_that_occurs_twice_on_the_side_is_an_error(project):
    result = prices(project, "ab", ["a,1", "b,2", "z,3", "z,4"])

    assert (Gate.found(result), result.acceptable) == ([("join", None, "error")], False)
    assert 'has item "z" more than once' in result.findings[0].message


@pytest.mark.parametrize("side", [["0,true", "1,false", "7,true"], ["cat,true", "dog,false", "emu,true"]])
def test_a_class_is_matched_by_its_name_or_its_number(project, side):
    project.put("main/a.csv", lines("id", [0, 1]))
    project.put("side/a.csv", lines("id,clicked", side))
    join = {"source": f"{project.raw}/side/", "by": ["id"], "features": {"clicked": "bool"}}
    project.spec({"id": {"type": "class_label", "names": ["cat", "dog"]}}, uri="main/", transforms=[{"join": join}])

    assert project.run().findings == []
    assert {row["id"]: row["clicked"] for row in project.rows()} == {"cat": True, "dog": False}


def test_the_limit_on_a_sides_bad_records_can_be_changed_for_the_same_build(project):
    project.put("main/a.csv", lines("id", range(10)))
    project.put("side/a.csv", lines("id,clicked", (f"{at},{'perhaps' if at < 3 else 'true'}" for at in range(10))))
    join = {"source": f"{project.raw}/side/", "by": ["id"], "features": CLICKED}

    def found(limit):
        project.spec({"id": "int64"}, uri="main/", transforms=[{"join": join}], bad_records={"max_fraction": limit})
        return [severity for check, _, severity in Gate.found(project.run()) if check == "side_records"]

    assert [found(limit) for limit in (0.01, 0.9, 0.02)] == [["error"], ["warning"], ["error"]]


def test_a_record_without_a_match_is_quarantined_and_a_bad_record_of_the_side_is_named(project):
    result = prices(project, "abc", ["a,1", "b,x", "c,2"])

    assert (result.records.read, result.records.quarantined) == (3, 1)
    assert 'the side has no item "b"' in project.quarantine(result)[0].message
    assert any('prices.csv, line 3, column "price"' in finding.message for finding in result.findings)


def test_a_side_without_data_is_an_error(project):
    prices(project, "a", ["a,1"])
    project.path.write_text(project.path.read_text().replace("prices.csv", "nowhere/"))

    with pytest.raises(tfr_ops.DataError, match="holds no data"):
        project.run()
