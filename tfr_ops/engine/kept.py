"""What a worker keeps from one unit of a run to the next."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from cachetools import LRUCache

T = TypeVar("T")

_MAX_RUNS = 4
_IDLE_SECONDS = 300


class Kept(Generic[T]):
    """One value for each of the latest runs, which a worker's threads share.

    A cluster's worker outlives its runs, and is not told of their end. So it lets go of their secrets, models and
    cached values once it has been idle for a while.
    """

    def __init__(self) -> None:
        self._values: LRUCache[Hashable, T] = LRUCache(_MAX_RUNS)
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            if key not in self._values:
                self._values[key] = make()
            self._restart_timer()
            return self._values[key]

    def _restart_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = threading.Timer(_IDLE_SECONDS, self._clear)
        self._timer.daemon = True
        self._timer.start()

    def _clear(self) -> None:
        with self._lock:
            self._values.clear()
