"""A partition whose labels are still due does not reach training."""

import json

import pytest

import tfr_ops
from tests.support.project import Project

CLICKED = {"clicked": {"type": "bool", "optional": True, "default": False}}


def day(number):
    return f"2024-01-{number:02d}"


def views(project, *days):
    for number in days:
        project.put(f"views/{day(number)}/a.csv", "id\n" + "".join(f"{100 * number + n}\n" for n in range(10)))
    join = {"source": f"{project.raw}/clicks/{{partition}}/", "by": ["id"], "window": [0, 2], "features": CLICKED}
    project.spec({"id": "int64"}, uri="views/{partition}/", transforms=[{"join": join}])


def clicks(project, *days):
    for number in days:
        project.put(f"clicks/{day(number)}/a.csv", f"id,clicked\n{100 * number},true\n")
    assert project.cli("run", project.path, "--workers", 1).exit_code == 0


def command(project, name, *options):
    return json.loads(project.cli(name, project.dataset, *options, "--json").stdout)


def loaded(dataset):
    return sorted({number // 100 for batch in dataset.to_numpy() for number in batch["id"].tolist()})


@pytest.mark.parametrize("days", [4, 19])
def test_loaders_and_counts_leave_them_out_unless_they_are_asked_for(project, days):
    views(project, *range(1, days + 1)), clicks(project, *range(1, days + 1))
    closed, records = list(range(1, days - 1)), 10 * (days - 2)

    dataset = tfr_ops.open_dataset(project.dataset)

    assert (loaded(dataset), dataset.partitions) == (closed, [*map(day, closed)])
    assert (dataset.num_records(), len(dataset.source()), len(dataset.to_arrow().read_all())) == (records,) * 3
    assert loaded(tfr_ops.open_dataset(project.dataset, last=1)) == [days - 2]
    assert loaded(tfr_ops.open_dataset(project.dataset, last=1, open_windows=True)) == [days]
    assert loaded(tfr_ops.open_dataset(project.dataset, open_windows=True)) == [*closed, days - 1, days]
    assert loaded(tfr_ops.open_dataset(project.dataset, partitions=[day(days)])) == [days]
    assert [command(project, name)["splits"] for name in ("show", "status")] == [{"train": records}] * 2
    assert command(project, "versions")[-1]["records"] == len(command(project, "head", "-n", 500)) == records
    assert f"Training does not see {day(days - 1)}, {day(days)} yet" in project.cli("show", project.dataset).stdout


def test_an_export_and_a_derived_dataset_leave_them_out(project, tmp_path):
    views(project, 1, 2, 3, 4), clicks(project, 1, 2, 3, 4)
    derived = Project(tmp_path, str(tmp_path / "derived"))
    derived.spec({"id": "int64"}, source={"uri": project.dataset, "format": "dataset", "ignore": "*"})

    def exported(folder, *flags):
        return sum(shard["records"] for shard in command(project, "export", tmp_path / folder, *flags)["shards"])

    assert (exported("a"), exported("b", "--open-windows"), exported("c", "--partition", day(4))) == (20, 40, 10)
    assert derived.run().records.published == 20


def test_a_dataset_of_open_windows_alone_says_so(project, tmp_path):
    views(project, 1), clicks(project, 1)

    with pytest.raises(tfr_ops.UsageError, match="open_windows=True"):
        tfr_ops.open_dataset(project.dataset).to_numpy()
    assert "--open-windows" in project.cli("export", project.dataset, tmp_path / "out").stderr


def test_a_window_closes_after_a_long_gap_in_the_side_and_opens_again_with_a_rollback(project):
    views(project, 1), clicks(project, 1, 20)
    assert tfr_ops.open_dataset(project.dataset).partitions == []  # A stray day far ahead proves nothing.

    views(project, 20), clicks(project)
    assert loaded(tfr_ops.open_dataset(project.dataset)) == [1]

    project.cli("rollback", project.dataset, "--to", 1)
    assert tfr_ops.open_dataset(project.dataset).partitions == []
