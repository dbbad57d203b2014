"""A dataset of format 2 opens whole, and goes on by the rules that it began with. Never write that archive again."""

import json

import pytest
import yaml

import tfr_ops
from tests.support.archives import unpack_into
from tfr_ops.storage import fetch_ahead, open_store

PUBLISHED = [day for day in range(1, 23) if day != 7]


def name(day):
    return f"2024-01-{day:02d}"


def unpack(project):
    unpack_into(project.root, "format-2.tar.gz")
    project.dataset = f"{project.root}/datasets/views"
    return project


@pytest.fixture
def views(s3_project, _s3_client):
    """The spec names its sides in the bucket `raw`, so it gives the stored keys only with that bucket."""
    project = unpack(s3_project)
    if "raw" not in [bucket["Name"] for bucket in _s3_client.list_buckets()["Buckets"]]:
        _s3_client.create_bucket(Bucket="raw")
    stored, raw = open_store(project.raw), open_store("s3://raw")
    raw.delete([info.key for info in raw.list()])
    list(fetch_ahead(lambda info: raw.write(info.key, stored.read(info.key)), stored.list()))
    project.raw = "s3://raw"
    spec = project.catalog.version("paper").made_by["spec"]
    project.path.write_text(yaml.safe_dump(spec | {"destination": f"{project.root}/datasets"}, sort_keys=False))
    return project


def command(project, *arguments):
    result = project.cli(arguments[0], project.dataset, *arguments[1:], "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def statuses(project, *days):
    return [project.run(name(day)).status for day in days]


def keep_values(project):
    spec = yaml.safe_load(project.path.read_text())
    spec["transforms"][1]["join"]["changes"] = "keep"
    project.path.write_text(yaml.safe_dump(spec, sort_keys=False))


def held_out(project):
    return {row["id"] for row in project.rows("eval")}


def put_day(project, day, rows=40, price=0):
    lines = "".join(f"{100 * day + n},u{n % 5},i{n % (day + 1)},{day + n / 4 + price}\n" for n in range(rows))
    project.put(f"views/{name(day)}/part.csv", "id,user,item,price\n" + lines)


def test_it_opens_whole_and_its_open_windows_are_found(project):
    unpack(project)

    whole, dataset = (tfr_ops.open_dataset(project.dataset, open_windows=flag) for flag in (True, False))

    assert (whole.partitions, whole.splits) == ([*map(name, PUBLISHED)], {"eval": 231, "train": 525})
    assert sum(len(batch["id"]) for split in whole.splits for batch in whole.to_numpy(split)) == 756
    assert dataset.partitions == whole.partitions[:-2]
    assert sorted(whole.constants["item"]["vocabulary"]["values"]) == sorted(f"i{n}" for n in range(23))
    assert command(project, "show")["partitions"][name(4)]["accepted"]["who"] == "data-team"
    assert name(7) in tfr_ops.open_dataset(project.dataset, "paper").partitions
    assert all(command(project, "verify", "--version", number)["damage"] == [] for number in range(22, 26))


def test_runs_find_its_data_unchanged_and_it_grows_with_its_ids_and_splits(views):
    before, ids = held_out(views), tfr_ops.open_dataset(views.dataset).constants["item"]["vocabulary"]["values"]
    assert statuses(views, 1, 4, 7, 9, 22) == ["unchanged", "unchanged", "blocked", "blocked", "unchanged"]
    put_day(views, 23), put_day(views, 9)
    views.put(f"clicks/{name(23)}/part.csv", "id,clicked\n2101,true\n")

    assert statuses(views, 21, 23) == ["published"] * 2

    dataset = tfr_ops.open_dataset(views.dataset)
    assert (dataset.partitions[-1], dataset.constants["item"]["vocabulary"]["values"]) == (name(21), [*ids, "i23"])
    assert views.cli("run", views.path, "--refit", "--workers", 1).exit_code == 0
    assert {number for number in held_out(views) if number < 2300} == before
    assert views.catalog.version().contract.identity is None


def test_its_retired_data_stays_out_when_a_label_comes_late_and_corrected_data_does_not(views):
    command(
        views, "gc", "--keep", 1, "--grace-hours", 0, "--delete"
    )  # Nothing is left of the day that was rolled back.
    views.put(f"clicks/{name(9)}/late.csv", "id,clicked\n701,true\n901,true\n")
    assert statuses(views, 7, 9) == ["blocked"] * 2

    put_day(views, 7, rows=41), put_day(views, 9)
    assert statuses(views, 7, 9) == ["published"] * 2


def test_its_days_are_not_rewritten_when_the_side_changes(views):
    views.put("users.csv", "user,plan\n" + "".join(f"u{n},churned\n" for n in range(5)))
    assert "changes: keep" in views.run(name(1)).findings[0].message

    keep_values(views)

    assert statuses(views, 1, 2) == ["unchanged"] * 2
    assert {row["plan"] for row in views.rows()} == {"free"}


def test_a_day_that_has_run_once_more_keeps_its_values_through_a_correction(views):
    assert statuses(views, 1) == ["unchanged"]
    command(views, "gc", "--grace-hours", 0, "--delete")
    views.put("users.csv", "user,plan\n" + "".join(f"u{n},churned\n" for n in range(5)))
    keep_values(views), put_day(views, 1, rows=41)

    assert (statuses(views, 1), {row["plan"] for row in views.rows()}) == (["published"], {"free"})


def test_it_is_told_that_it_has_outgrown_the_constants_of_its_first_day(views):
    put_day(views, 23)

    assert any("outgrown" in note for note in views.run(name(23)).notes)
