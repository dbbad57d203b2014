"""Settings for a process that does nothing but run stages. A program that calls the library keeps its own."""

import atexit
import ctypes
import gc
import os
import platform
import sys

from tfr_ops.extras import import_for_checks_only, import_numba_without_scipy

# The numbers of mallopt's parameters, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_M_ARENA_MAX = -8


def tune_process() -> None:
    """Call it before the slow imports, which it speeds up too."""
    atexit.register(gc.freeze)  # Or the exit spends a second on collecting TensorFlow.
    import_for_checks_only()
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # Its idle threads would spin for a quarter of a second.
    gc.set_threshold(100_000)  # At the default of 700, a fifth of a wide table's run is spent on collecting.
    sys.setswitchinterval(0.0005)  # A thread that comes out of a short kernel would wait 5 ms for the GIL.
    if platform.libc_ver()[0] == "glibc":
        # Each unit needs the same large buffers as the last. Handing them back to the kernel in between, and faulting
        # them in again, would take a fifth of the time.
        for setting in ((_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1), (_M_TRIM_THRESHOLD, 512 * 2**20)):
            ctypes.CDLL(None).mallopt(*setting)
        import pyarrow as pa

        pa.set_memory_pool(pa.system_memory_pool())
    import_numba_without_scipy()
