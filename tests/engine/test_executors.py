"""The units run on any `concurrent.futures.Executor`."""

import multiprocessing
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from threading import Event, get_ident

import pytest

import tfr_ops
from tests.support.project import Project, shard_bytes
from tests.support.tables import FEATURES, table
from tfr_ops.engine.workers import run_units, share_units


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


def test_the_caller_checks_what_has_finished_while_the_executor_works():
    caller, checked, has_checked = get_ident(), [], Event()

    def work(number):
        assert number == 0 or get_ident() == caller or has_checked.wait(60)

    def check(number):
        checked.append((number, get_ident()))
        has_checked.set()

    with ThreadPoolExecutor(1) as threads:
        finished = len(list(share_units(threads, work, range(10), lambda: None, check)))

    assert (finished, {thread for _, thread in checked}) == (10, {caller})
    assert len(set(checked)) == len(checked)
