"""On the PYTHONPATH of every process that a test starts. Garbage collection would take a quarter of a short one."""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
