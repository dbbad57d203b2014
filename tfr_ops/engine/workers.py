"""Handing the units of a pass to a `concurrent.futures.Executor`: the caller's, or else this machine's cores."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ThreadPoolExecutor,
    as_completed,
    wait,
)
from contextlib import contextmanager, suppress

from tfr_ops.engine.context import Context
from tfr_ops.engine.processes import WorkerProcesses, cores
from tfr_ops.errors import StoreError, UsageError
from tfr_ops.extras import require

Work = Callable[[int], None]
"""Runs the unit with this number. It can be pickled."""

_SPARE_THREADS = 2  # Some always wait for the GIL.
_KILLED = (
    "A worker was killed, perhaps for lack of memory. Run again, with fewer --workers if it recurs; "
    "finished work is kept."
)


class Workers:
    """Without an executor, this process is one of `count`, and starts the others once there is work for them."""

    def __init__(self, context: Context, count: int | None = None, executor: Executor | None = None) -> None:
        if count is not None and count < 1:
            raise UsageError(f"The number of workers must be 1 or more, not {count}.")
        if count is not None and executor is not None:
            raise UsageError("Give `workers` or `executor`. An executor has its own number of workers.")
        self.context = context
        self._count = count
        self._executor = executor
        self._processes: WorkerProcesses | None = None
        self._will_validate = False
        self._has_started_checks = False

    @property
    def count(self) -> int:
        return self._count or cores()

    def get_ready(self, is_small: bool) -> None:
        """Start the processes that a job will need, so that they do their imports while this one does its own.

        Only a process that goes on to the verdict calls this.
        """
        self._will_validate = True
        if self._executor:
            return
        if is_small:
            self._has_started_checks = True
            for check in self.context.checks.enabled:
                check.kind.start_early(self.context.spec)
        elif self.count > 1:
            self._other_processes()

    def run(self, work: Work, units: Sequence[int], *, needs_checks: bool, check: Work | None = None) -> Iterator[None]:
        """Yields once for each finished unit.

        Units whose checks need TensorFlow or Great Expectations run on threads, so that those are imported only once.
        This process may then begin on them early, by calling `check` for units that have finished.
        """
        if self._executor:
            yield from run_units(self._executor, work, units)
        elif len(units) == 1 or self.count == 1:
            yield from map(work, units)
        elif needs_checks and not self._can_check_in_processes():
            self._import_checks()
            with ThreadPoolExecutor(self.count + _SPARE_THREADS) as threads:
                yield from run_units(threads, work, units)
        else:
            is_checked_here = self._will_validate and not self._can_check_in_processes()
            prepare = self._import_checks if self._will_validate else lambda: None
            yield from share_units(self._other_processes(), work, units, prepare, check if is_checked_here else None)

    def close(self) -> None:
        if self._processes is not None:
            self._processes.shutdown()
            self._processes = None

    def _other_processes(self) -> WorkerProcesses:
        if self._processes is None:
            self._processes = WorkerProcesses(self.context, self.count - 1)
        return self._processes

    def _import_checks(self) -> None:
        for module in self._slow_imports():
            with suppress(Exception):  # The check meets the same failure, and blocks with it.
                require(module)

    def _can_check_in_processes(self) -> bool:
        """Whether there are processes already, and they would have nothing slow to import or to start."""
        return self._processes is not None and not self._has_started_checks and not self._slow_imports()

    def _slow_imports(self) -> list[str]:
        return [module for check in self.context.checks.enabled for module in check.kind.imports(self.context.spec)]


def run_units(executor: Executor, work: Work, units: Sequence[int]) -> Iterator[None]:
    """Yields once for each finished unit, and raises the first error."""
    with _submitted(executor, work, units) as futures:
        for future in as_completed(futures):
            yield future.result()


def share_units(
    executor: Executor, work: Work, units: Sequence[int], prepare: Callable[[], None], check: Work | None = None
) -> Iterator[None]:
    """The same, but this thread works too. It calls `prepare` while the executor begins. Then, for as long as the
    executor has units, it calls `check` for one that has finished, or else takes back one that waits."""
    with _submitted(executor, work, units) as futures:
        prepare()
        waiting = deque(futures)
        running: set[Future[None]] = set()
        unchecked = deque[int]()
        while waiting or running:
            while waiting and (waiting[0].running() or waiting[0].done()):
                running.add(waiting.popleft())
            has_work_here = bool(waiting or (check and unchecked))
            finished, running = wait(running, 0 if has_work_here else None, FIRST_COMPLETED)
            for future in finished:
                yield future.result()
                unchecked.append(futures[future])
            if check and unchecked and (waiting or running):
                check(unchecked.popleft())
            elif waiting and waiting[0].cancel():
                number = futures[waiting.popleft()]
                work(number)
                yield
                unchecked.append(number)


@contextmanager
def _submitted(executor: Executor, work: Work, units: Sequence[int]) -> Iterator[dict[Future[None], int]]:
    """The units that have not begun when the block ends never will."""
    futures: dict[Future[None], int] = {}
    try:
        for number in units:
            futures[executor.submit(work, number)] = number
        yield futures
    except BrokenExecutor:
        raise StoreError(_KILLED) from None
    except CancelledError:
        raise StoreError("The executor has cancelled a unit. Run again; finished work is kept.") from None
    finally:
        for future in futures:
            future.cancel()
