"""Running the units of a pass side by side.

Convert and transform use processes, of which this is one. Validate uses threads of this process, so that TensorFlow and
Great Expectations are imported once, and while the other processes are at work.
"""

import os
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import suppress
from itertools import chain, islice
from queue import SimpleQueue
from typing import Protocol

import pyarrow as pa

from tfr_ops.errors import StoreError, UsageError
from tfr_ops.extras import require
from tfr_ops.records.framing import frame
from tfr_ops.runner.steps import StageName
from tfr_ops.runner.tuning import tune_process
from tfr_ops.spec import Spec
from tfr_ops.stages import convert, early_audits, transform, validate
from tfr_ops.stages.context import Context
from tfr_ops.stages.job import Job
from tfr_ops.stages.passes import PendingUnits
from tfr_ops.storage import NotFound


class Stage(Protocol):
    def plan(self, context: Context, job: Job) -> PendingUnits | None: ...

    def run_unit(self, context: Context, job: Job, folder: str, number: int) -> None: ...


STAGES: dict[StageName, Stage] = {"convert": convert, "transform": transform, "validate": validate}

_SMALL = 16 * 2**20
_KILLED = (
    "A worker was killed, perhaps for lack of memory. Run again, with fewer --workers if it recurs; "
    "finished work is kept."
)

_context: Context  # In a worker process.


class Workers:
    def __init__(self, context: Context, count: int | None) -> None:
        if count is not None and count < 1:
            raise UsageError(f"The number of workers must be 1 or more, not {count}.")
        self.context, self._count = context, count
        self._processes: Executor | None = None
        self._will_validate = False

    @property
    def count(self) -> int:
        import loky

        return self._count or loky.cpu_count()  # Unlike os.cpu_count, this knows a container's limit.

    def get_ready(self, size: int) -> None:
        """Start the processes that a source of this size will need, so that they do their imports while we do ours.

        Only a process that goes on to the verdict calls this.
        """
        self._will_validate = True
        if size <= _SMALL:
            for check in self.context.checks.enabled:
                check.kind.start_early(self.context.spec)
        if self._processes is None and self.count > 1 and size > 2 * self.context.spec.source.unit_size:
            for _ in range(self.count - 1):
                self._pool().submit(_warm_up)

    def run(self, job: Job, stage: StageName, folder: str, units: list[int]) -> Iterator[None]:
        """Yields once for each finished unit."""
        run_unit = STAGES[stage].run_unit
        if len(units) == 1 or self.count == 1:
            yield from (run_unit(self.context, job, folder, unit) for unit in units)
        elif stage == "validate":
            self.import_checks()
            with ThreadPoolExecutor(self.count + 2) as threads:  # Two more, as some always wait for the GIL.
                yield from _finished([threads.submit(run_unit, self.context, job, folder, unit) for unit in units])
        else:
            yield from self._on_processes(job, stage, folder, units)

    def _on_processes(self, job: Job, stage: StageName, folder: str, units: list[int]) -> Iterator[None]:
        """A thread feeds each other process. This one reads back the shards that are finished, or else takes a unit."""
        pool, waiting, finished = self._pool(), iter(units), SimpleQueue[int | BaseException]()

        def feed(first: int) -> None:
            try:
                for unit in chain([first], waiting):
                    pool.submit(_run_unit, job, stage, folder, unit).result()
                    finished.put(unit)
            except BaseException as error:
                deque(waiting, maxlen=0)
                finished.put(StoreError(_KILLED) if isinstance(error, BrokenExecutor) else error)

        feeders = [threading.Thread(target=feed, args=(unit,), daemon=True) for unit in islice(waiting, self.count - 1)]
        try:
            for feeder in feeders:
                feeder.start()
            if self._will_validate:
                self.import_checks()
            for _ in units:
                if finished.empty() and (unit := next(waiting, None)) is not None:
                    STAGES[stage].run_unit(self.context, job, folder, unit)
                    finished.put(unit)
                if isinstance(done := finished.get(), BaseException):
                    raise done
                yield
                if self._will_validate and stage == "transform" and any(feeder.is_alive() for feeder in feeders):
                    with suppress(NotFound):  # Another run has finished the build, and cleared its work away.
                        early_audits.read_back(self.context, job, folder, done)
        finally:
            deque(waiting, maxlen=0)

    def _pool(self) -> Executor:
        import loky

        if self._processes is None:
            # loky, unlike multiprocessing, needs no `if __name__ == "__main__"` in the caller's script.
            self._processes = loky.ProcessPoolExecutor(
                self.count - 1,
                initializer=_start,
                initargs=(self.context.spec, os.getpid()),
                env={"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"},  # It would take a unit's kept buffers for a leak.
            )
        return self._processes

    def import_checks(self) -> None:
        for check in self.context.checks.enabled:
            for module in check.kind.imports(self.context.spec):
                with suppress(Exception):  # The check meets the same failure, and blocks with it.
                    require(module)

    def close(self) -> None:
        if self._processes is not None:
            self._processes.shutdown(kill_workers=True)  # type: ignore[call-arg]
            self._processes = None


def _finished(futures: list[Future[None]]) -> Iterator[None]:
    try:
        for future in as_completed(futures):
            yield future.result()
    finally:
        for future in futures:
            future.cancel()


def _start(spec: Spec, parent: int) -> None:
    global _context
    tune_process()
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    _context = Context(spec)


def _warm_up() -> None:
    frame(pa.array([b""]))  # Arrow imports pandas on first use, and Numba its own run time.


def _end_with(parent: int) -> None:
    """A run that is killed must not leave workers behind."""
    while os.getppid() == parent:
        threading.Event().wait(0.2)
    os._exit(1)


def _run_unit(job: Job, stage: StageName, folder: str, unit: int) -> None:
    STAGES[stage].run_unit(_context, job, folder, unit)
