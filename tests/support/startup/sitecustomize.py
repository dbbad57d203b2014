"""On the PYTHONPATH of each process that a test starts. Idle threads and garbage collection take a third of those."""

import atexit
import gc
import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"
gc.set_threshold(100_000)
atexit.register(gc.freeze)
