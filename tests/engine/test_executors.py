"""The units run on any `concurrent.futures.Executor`."""

import multiprocessing
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from threading import Event, get_ident

import pytest

import tfr_ops
from tests.support.project import LIGHT, Project, shard_bytes
from tests.support.tables import FEATURES, daily, table
from tfr_ops.engine.admission import software
from tfr_ops.engine.context import Context
from tfr_ops.engine.kept import Kept
from tfr_ops.engine.workers import run_units, share_units
from tfr_ops.stages import validate


def run_in(folder, **how):
    folder.mkdir(exist_ok=True)
    project = Project(folder, str(folder))
    project.put("main/a.csv", table(range(3_000), bad=1))
    project.put("side.csv", "id,plan\n" + "".join(f"{number},p{number % 7}\n" for number in range(0, 3_000, 2)))
    join = {"source": "raw/side.csv", "by": "id", "features": {"plan": {"type": "string", "optional": True}}}
    steps = [{"filter": "id % 5 > 0"}, {"join": join}, {"vocabulary": "plan"}, {"deduplicate": ["id"]}]
    splits = {"fractions": {"train": 0.8, "eval": 0.2}}
    source = {"unit_size": 6_000}
    project.spec(FEATURES, uri="main/", source=source, transforms=steps, splits=splits, shards={"target_size": 40_000})
    result = tfr_ops.run(project.path, **how)
    return result.status, result.records, shard_bytes(result)


def test_threads_give_the_shards_that_one_worker_does(tmp_path, monkeypatch):
    monkeypatch.setattr("tfr_ops.engine.exchange.UNIT_SIZE", 20_000)
    expected = run_in(tmp_path / "alone", workers=1)

    with ThreadPoolExecutor(4) as threads:
        assert run_in(tmp_path / "threads", executor=threads) == expected
    assert expected[0] == "published" and len(expected[2]) > 3


def test_so_do_processes_that_have_served_another_run(tmp_path):
    expected = run_in(tmp_path / "alone", workers=1)

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as processes:
        assert [run_in(tmp_path / name, executor=processes) for name in "ab"] == [expected] * 2


def test_workers_and_an_executor_exclude_each_other(tmp_path):
    with ThreadPoolExecutor(1) as threads, pytest.raises(tfr_ops.UsageError, match="`workers` or `executor`"):
        run_in(tmp_path, workers=2, executor=threads)


def test_the_caller_takes_back_the_units_that_wait_and_none_runs_twice():
    caller, ran, last_is_done = get_ident(), [], Event()

    def work(number):
        ran.append(number)
        if number == 9:
            last_is_done.set()
        assert get_ident() == caller or last_is_done.wait(60)

    with ThreadPoolExecutor(1) as threads:
        finished = len(list(share_units(threads, work, range(10), lambda: None)))

    assert (finished, sorted(ran)) == (10, list(range(10)))


def test_after_an_error_the_units_that_wait_do_not_run():
    ran, has_failed = [], Event()

    def work(number):
        ran.append(number)
        assert number and has_failed.wait(60)

    with ThreadPoolExecutor(1) as threads:
        with pytest.raises(AssertionError):
            list(run_units(threads, work, range(10)))
        has_failed.set()

    assert ran in ([0], [0, 1])


def test_a_unit_that_the_executor_cancels_ends_the_run(tmp_path):
    class Cancelling(Executor):
        def submit(self, *_):
            (future := Future()).cancel()
            future.set_running_or_notify_cancel()
            return future

    with pytest.raises(tfr_ops.StoreError, match="has cancelled a unit"):
        run_in(tmp_path, executor=Cancelling())


def test_a_worker_with_another_library_runs_no_unit(project, monkeypatch):
    monkeypatch.setattr("tfr_ops.engine.remote.software", lambda: software() | {"pyarrow": "1.0", "unused": "1"})
    daily(project, {"a": range(10)})

    with (
        ThreadPoolExecutor(1) as threads,
        pytest.raises(tfr_ops.UsageError, match=r"pyarrow is .*, and 1.0 where [^;]*$"),
    ):
        tfr_ops.run(project.path, "a", executor=threads)

    assert list(project.catalog.store.list("builds/")) == []


def test_a_worker_without_tfr_ops_is_told_apart_from_a_bug(project):
    class BarePython(Executor):
        def submit(self, function, payload):
            script = "import pickle, sys\ntry: pickle.load(sys.stdin.buffer)\n"
            script += "except Exception as error: pickle.dump(error, sys.stdout.buffer)"
            reply = subprocess.run([sys.executable, "-I", "-S", "-c", script], input=payload, capture_output=True)
            (future := Future()).set_exception(pickle.loads(reply.stdout))
            return future

    daily(project, {"a": range(10)})

    with pytest.raises(tfr_ops.UsageError, match="A worker has no tfr-ops"):
        tfr_ops.run(project.path, "a", executor=BarePython())


def test_a_worker_without_the_library_of_a_check_blocks_no_data(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    monkeypatch.setattr("tfr_ops.validators.checks.tensorflow.ReadBack.imports", lambda spec: ["tensorflow"])
    daily(project, {"a": range(10)}, validation=LIGHT | {"tensorflow": True})

    with ThreadPoolExecutor(1) as threads, pytest.raises(tfr_ops.UsageError, match=r"On the worker.*\[checks\]"):
        tfr_ops.run(project.path, "a", executor=threads)

    assert project.blocked() == []


def test_a_worker_with_another_file_that_a_step_depends_on_runs_no_unit(project):
    class WithOtherModel(ThreadPoolExecutor):
        def submit(self, *arguments):
            (project.folder / "model.bin").write_text("other")
            return super().submit(*arguments)

    (project.folder / "model.bin").write_text("ours")
    (project.folder / "steps.py").write_text("def step(table):\n    return table\n")
    daily(project, {"a": range(10)}, transforms=[{"python": {"function": "steps:step", "depends_on": "model.bin"}}])

    with WithOtherModel(1) as threads, pytest.raises(tfr_ops.UsageError, match="`depends_on` differs"):
        tfr_ops.run(project.path, "a", executor=threads)


def test_the_addresses_of_alerts_do_not_travel(project, monkeypatch):
    monkeypatch.setenv("HOOK", "hook-token")
    daily(project, {}, alerts=["json://127.0.0.1:1/${HOOK}", "json://127.0.0.1:1/plain-token"])

    assert b"-token" not in pickle.dumps(Context(tfr_ops.load_spec(project.path)))


def test_a_worker_keeps_a_value_for_each_recent_run_until_it_is_idle(monkeypatch):
    kept = Kept()
    first = [kept.get(run, object) for run in range(4)]
    assert kept.get(0, object) is first[0]

    kept.get(4, object)

    assert kept.get(0, object) is first[0] and kept.get(1, object) is not first[1]
    monkeypatch.setattr("tfr_ops.engine.kept._IDLE_SECONDS", 0)
    is_freed = Event()
    weakref.finalize(kept.get(5, set), is_freed.set)
    assert is_freed.wait(60)


@pytest.mark.parametrize(("bytes_per_import", "is_all_here"), [(10**9, True), (1, False)])
def test_audits_go_to_other_processes_once_those_repay_their_imports(
    tmp_path, monkeypatch, bytes_per_import, is_all_here
):
    monkeypatch.setattr("tfr_ops.engine.workers._BYTES_PER_IMPORT", bytes_per_import)
    audited_here = []
    audit = validate.audit

    def watched(checks, build, held_out, shard):
        audited_here.append(shard)
        return audit(checks, build, held_out, shard)

    monkeypatch.setattr(validate, "audit", watched)

    status, _, shards = run_in(tmp_path, workers=2)

    assert (status, len(audited_here) == len(shards)) == ("published", is_all_here)
