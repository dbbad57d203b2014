"""Workers prepare later partitions while earlier ones wait for their turn, and the outcome is that of one core."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from tests.support.project import LIGHT, Project, published_bytes
from tests.support.tables import FEATURES, daily, table
from tfr_ops.engine import schedule
from tfr_ops.stages import transform, validate
from tfr_ops.stages.convert import unit
from tfr_ops.stages.validate import early

DAYS = {f"2024-01-0{day}": range(100 * day, 100 * day + 50) for day in range(1, 6)}
ON_CLUSTER = "--scheduler", "tcp://127.0.0.1:1"


@pytest.fixture(autouse=True)
def threads_as_the_cluster(monkeypatch):
    with ThreadPoolExecutor(4) as threads:
        monkeypatch.setattr("tfr_ops.cli.run._cluster", lambda address: nullcontext(address and threads))
        yield


@pytest.fixture
def alone(tmp_path):
    (tmp_path / "alone").mkdir()
    return Project(tmp_path / "alone", str(tmp_path / "alone"))


def watch(monkeypatch, module, name, before=lambda *_: None):
    """Counts the calls of a function, by whether the main thread has made them."""
    calls = Counter()
    original = getattr(module, name)

    def watched(*arguments, **options):
        calls["here" if threading.current_thread() is threading.main_thread() else "on workers"] += 1
        before(*arguments)
        return original(*arguments, **options)

    monkeypatch.setattr(module, name, watched)
    return calls


def leases(project):
    return list(project.catalog.store.list("leases/"))


@pytest.mark.parametrize("options", [(), ("--force",), ("--rebuild",)])
def test_small_partitions_are_built_side_by_side_and_only_once(project, monkeypatch, options):
    daily(project, DAYS)
    if options:
        project.cli("run", project.path, "--workers", 1)
    if "--rebuild" in options:
        daily(project, {}, features=FEATURES | {"id": "float32"})
    last_three = threading.Barrier(3, timeout=60)

    def meet(build, *_):
        if build.job.partition >= "2024-01-03":
            last_three.wait()

    builds = watch(monkeypatch, transform, "write_manifest", meet)
    late_audits = watch(monkeypatch, validate, "audit")

    assert project.cli("run", project.path, *ON_CLUSTER, *options).exit_code == 0

    assert builds == {"on workers": 5}
    assert late_audits.total() <= 2 and not leases(project)


def test_a_first_fit_reads_no_record_in_the_command_and_converts_each_partition_once(project, alone, monkeypatch):
    for each in (project, alone):
        daily(each, DAYS, transforms=[{"standardize": "size"}])
    alone.cli("run", alone.path, "--workers", 1)
    conversions = watch(monkeypatch, unit, "_Converter")
    summaries = watch(monkeypatch, transform, "next_summaries")

    project.cli("run", project.path, *ON_CLUSTER)

    assert conversions == summaries == {"on workers": 5}
    assert published_bytes(project) == published_bytes(alone)


@pytest.mark.parametrize(
    "first_step", [{"deduplicate": ["id"]}, {"deduplicate": {"by": ["id"], "across": "partitions"}}]
)
def test_large_partitions_are_observed_in_units_that_give_the_constants_of_small_ones(
    project, alone, monkeypatch, first_step
):
    days = {"a": range(400), "b": range(300, 700)}
    steps = [first_step, {"min_max": "size"}]
    daily(alone, days, transforms=steps)
    daily(project, days, transforms=steps, source={"unit_size": 2_000})
    alone.cli("run", alone.path, "--workers", 1)
    units_in_one_call = watch(monkeypatch, schedule, "run_scheduled_unit")

    assert project.cli("run", project.path, *ON_CLUSTER).exit_code == 0

    assert not units_in_one_call
    assert project.catalog.version().contract.constants == alone.catalog.version().contract.constants


@pytest.mark.parametrize(
    "step",
    [
        {"vocabulary": {"features": ["id"], "grow": True}},
        {"deduplicate": {"by": ["city"], "across": "partitions"}},
    ],
    ids=["growing ids", "looking back"],
)
def test_a_partition_that_depends_on_earlier_ones_is_converted_ahead_and_built_in_turn(
    project, alone, monkeypatch, step
):
    for each in (project, alone):
        daily(each, DAYS, transforms=[step])
        for day in DAYS:
            each.put(f"{day}/more.csv", f"id,size,city\n7,1,{day}\n")
    alone.cli("run", alone.path, "--workers", 1)
    conversions = watch(monkeypatch, unit, "_Converter")

    assert project.cli("run", project.path, *ON_CLUSTER).exit_code == 0

    assert conversions == {"on workers": 5}
    assert published_bytes(project) == published_bytes(alone)


def test_a_blocked_or_mistyped_partition_stops_no_other(project):
    daily(project, DAYS)
    project.put("2024-01-03/part.csv", table(range(10), bad=10))
    names = [word for day in [*list(DAYS)[:3], "../x", *list(DAYS)[3:]] for word in ("--partition", day)]

    result = project.cli("run", project.path, *ON_CLUSTER, *names)

    assert (result.exit_code, result.stdout.splitlines()[-1]) == (3, "4 published, 1 blocked, 1 failed")
    assert not leases(project)


def test_an_interrupt_gives_up_the_leases_of_the_partitions_ahead(project, monkeypatch):
    daily(project, DAYS)
    last_has_begun = threading.Event()

    def hold_back(build, *_):
        if build.job.partition == "2024-01-05":
            last_has_begun.set()
        assert build.job.partition == "2024-01-01" or last_has_begun.wait(60)

    def interrupt(context, job):
        if job.partition == "2024-01-02":
            raise KeyboardInterrupt

    watch(monkeypatch, transform, "write_manifest", hold_back)
    watch(monkeypatch, validate, "judge", interrupt)

    assert project.cli("run", project.path, *ON_CLUSTER).exit_code == 1

    assert len(leases(project)) == 1  # That of the partition whose turn it was, as after any interrupt.


def test_a_shard_that_is_replaced_after_its_early_audit_is_audited_again(project, monkeypatch):
    daily(project, DAYS)
    audit = early.audit

    def audit_and_damage(checks, build, held_out, shard):
        result = audit(checks, build, held_out, shard)
        if build.manifest.partition == "2024-01-03":
            build.catalog.store.write(shard.path, b"damaged")
        return result

    monkeypatch.setattr(early, "audit", audit_and_damage)

    project.cli("run", project.path, *ON_CLUSTER)

    assert sorted(project.catalog.version().partitions) == sorted(DAYS.keys() - {"2024-01-03"})


@pytest.mark.tfdv
def test_an_early_audit_under_an_older_schema_is_made_again(project, monkeypatch):
    validation = LIGHT | {"tfdv": True}
    daily(project, {"2024-01-01": range(50)}, validation=validation)
    project.run("2024-01-01")
    daily(project, DAYS, features=FEATURES | {"new": {"type": "string", "optional": True}}, validation=validation)
    for day in list(DAYS)[1:3]:
        project.put(f"{day}/part.csv", "id,size,city,new\n" + "".join(f"{n},1,city 1,a\n" for n in DAYS[day]))
    both = threading.Barrier(2, timeout=60)
    watch(monkeypatch, early, "audit", lambda *_: both.wait())
    late_audits = watch(monkeypatch, validate, "audit")

    project.cli("run", project.path, *ON_CLUSTER, "--partition", "2024-01-02", "--partition", "2024-01-03")

    assert late_audits == {"on workers": 1}


def test_the_processes_of_a_machine_with_many_cores_go_ahead_too(project, alone, monkeypatch):
    monkeypatch.setattr("tfr_ops.engine.workers._MIN_CORES_TO_GO_AHEAD", 2)
    monkeypatch.setattr("tfr_ops.engine.workers._MIN_PARTITIONS_TO_GO_AHEAD", 5)
    for each in (project, alone):
        daily(each, DAYS)
    alone.cli("run", alone.path, "--workers", 1)
    builds = watch(monkeypatch, transform, "write_manifest")

    project.cli("run", project.path, "--workers", 2)

    assert builds == {"here": 1}
    assert published_bytes(project) == published_bytes(alone)
