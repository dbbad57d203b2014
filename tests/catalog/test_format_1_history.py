"""A dataset of format 1 with every kind of object opens whole, and goes on. Never write that archive again."""

import json

import pytest
import yaml

import tfr_ops
from tests.support.archives import unpack_into
from tests.support.tables import ids
from tfr_ops.catalog import pages

PUBLISHED = ["day1", "day2", "day3", "day6"]


def unpack(project):
    unpack_into(project.root, "format-1-full.tar.gz")
    project.dataset = f"{project.root}/datasets/orders"
    places = {"source": f"{project.raw}/orders/{{partition}}/", "destination": f"{project.root}/datasets"}
    project.path.write_text(yaml.safe_dump(project.catalog.version().made_by["spec"] | places, sort_keys=False))
    return project


def expected_ids(days):
    return [1000 * int(day[3:]) + number for day in days for number in range(150) if number % 10]


def command(project, name, *options):
    result = project.cli(name, project.dataset, *options, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_every_version_tag_and_verdict_opens(project, tmp_path):
    unpack(project)

    actions = [version["action"] for version in command(project, "versions")]
    assert actions == ["publish", "publish", "accept", "publish", "rollback", "publish", "drop", "accept"]
    assert all(command(project, "verify", "--version", number)["damage"] == [] for number in range(2, 10))
    dataset = tfr_ops.open_dataset(project.dataset)
    loaded = [number for split in dataset.splits for batch in dataset.to_numpy(split) for number in batch["id"]]
    assert (sorted(loaded), dataset.class_names("size")) == (expected_ids(PUBLISHED), ["L", "M", "S"])
    assert tfr_ops.open_dataset(project.dataset, "paper").partitions == ["day1", "day2"]
    assert command(project, "show")["blocked"] == ["day3", "day6", "day7"]  # The first two in the rebuild.
    assert command(project, "show", "--partition", "day2")["run"]["quarantine"][0]["records"] == 2
    assert command(project, "diff", 3, 9)["partitions"]["added"] == ["day3", "day6"]
    with pytest.raises(tfr_ops.UsageError, match="removed by gc"):
        project.catalog.version(1)


def test_a_waiting_build_is_accepted_and_it_rolls_back_and_is_collected_as_it_becomes_format_2(project, monkeypatch):
    monkeypatch.setattr(pages, "MAX_RECENT", 3)
    unpack(project)

    command(project, "accept", "--partition", "day7", "--reason", "Checked.")
    assert ids(project) == expected_ids([*PUBLISHED, "day7"])
    assert json.loads(project.catalog.store.read("versions/00000010.json"))["format_version"] == 2
    command(project, "rollback", "--to", 7)
    command(project, "gc", "--keep", 1, "--grace-hours", 0, "--delete")

    assert ids(project) == expected_ids(["day1", "day2", "day3", "day5"])
    assert list(project.catalog.version().retired) == ["day4", "day6", "day7"]
    assert all(command(project, "verify", "--version", version)["damage"] == [] for version in ("paper", 11))


@pytest.mark.tensorflow
@pytest.mark.tfdv
@pytest.mark.gx
def test_runs_find_the_stored_work_keys_verdicts_and_baseline(s3_project):
    project = unpack(s3_project)

    results = {f"day{day}": project.run(f"day{day}") for day in range(1, 9)}

    statuses = [result.status for result in results.values()]
    assert statuses == ["unchanged"] * 3 + ["blocked"] * 2 + ["unchanged", "blocked", "published"]
    assert [results[day].findings[0].check for day in ("day4", "day5", "day7")] == ["retired", "retired", "bad_records"]
    assert project.catalog.verdict(results["day8"].verdict).baseline.keys() == {"day6"}
    assert ids(project) == expected_ids([*PUBLISHED, "day8"])


@pytest.mark.tensorflow
@pytest.mark.tfdv
@pytest.mark.gx
def test_a_rebuild_that_was_blocked_goes_on_from_its_draft(s3_project):
    project = unpack(s3_project)
    spec = yaml.safe_load(project.path.read_text())
    spec |= {"transforms": spec["transforms"][1:], "shards": {"compression": "zlib"}}
    project.path.write_text(yaml.safe_dump(spec, sort_keys=False))

    command(project, "accept", "--partition", "day3", "--reason", "Checked.")
    command(project, "accept", "--partition", "day6", "--reason", "Checked.", "--new-normal")

    assert project.cli("run", project.path, "--rebuild").exit_code == 0
    assert (len(ids(project)), project.catalog.latest_number()) == (600, 10)
