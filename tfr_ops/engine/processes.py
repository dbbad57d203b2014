"""This machine's other cores, as an executor."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any

import pyarrow as pa

from tfr_ops.engine.context import Context
from tfr_ops.engine.tuning import tune_process
from tfr_ops.records.framing import frame

_PARENT_CHECK_SECONDS = 0.2


def cores() -> int:
    import loky

    return loky.cpu_count()  # Unlike os.cpu_count, this knows a container's limit.


class WorkerProcesses(Executor):
    """A thread hands each process one call at a time, so that any call which has not begun can be cancelled."""

    def __init__(self, context: Context, count: int) -> None:
        import loky

        # loky, unlike multiprocessing, needs no `if __name__ == "__main__"` in the caller's script.
        self._processes = loky.ProcessPoolExecutor(
            count,
            initializer=_start,
            initargs=(os.getpid(),),
            env={"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"},  # It would take a unit's kept buffers for a leak.
        )
        self._threads = ThreadPoolExecutor(count)
        for _ in range(count):
            self._processes.submit(_warm_up, context)

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        return self._threads.submit(lambda: self._processes.submit(function, *arguments, **keywords).result())

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        """Work that has begun is not waited for."""
        self._threads.shutdown(wait=False, cancel_futures=cancel_futures)
        self._processes.shutdown(wait, kill_workers=True)


def _start(parent: int) -> None:
    tune_process()
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _warm_up(context: Context) -> None:
    """The context is made as it arrives. Arrow imports pandas on first use, and Numba its own run time."""
    frame(pa.array([b""]))


def _end_with(parent: int) -> None:
    """A run that is killed must not leave workers behind."""
    while os.getppid() == parent:
        time.sleep(_PARENT_CHECK_SECONDS)
    os._exit(1)
