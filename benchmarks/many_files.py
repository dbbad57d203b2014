"""The memory of the two steps that see a whole partition: ingest with its listing, and the planner with its index."""

from benchmarks.harness import at_most, measure, write_spec

INGEST = """
import sys
from tfr_ops.spec import load_spec
from tfr_ops.stages.context import Context
from tfr_ops.stages.ingest import ingest

print(ingest(Context(load_spec(sys.argv[1])), None).size)
"""
PLAN = """
import sys
import numpy as np
from tfr_ops.stages.exchange import BLOCKS, UNIT_SIZE, SortedRun
from tfr_ops.stages.run_index import RunIndex

count, steps = int(sys.argv[1]), np.arange(BLOCKS + 1, dtype=np.uint64)
width = 2**64 // (count + 64) // BLOCKS  # Each run overlaps 64 others, as after the merges.
table = {"offsets": steps, "sizes": [UNIT_SIZE // BLOCKS] * BLOCKS}
runs = RunIndex(SortedRun(path=f"run-{at}", keys=(64 * steps + at * BLOCKS) * width, **table) for at in range(count))
print(sum(1 for _ in runs.cut([1] * (count // 4))))
"""


def compare(what, small, large):
    print(f"  once: {small}\n  ten times: {large}")
    at_most(f"ten times the {what}: peak memory", large.largest / small.largest, 1.3)


def ten_times_files(folder, scale):
    """Ingest opens few of them, so all are links to a few."""
    for ending, sections in {"csv": {"features": {"x": "int64"}}, "jpg": {}}.items():
        measured = []
        for count in (int(50_000 * scale), int(500_000 * scale)):
            source = folder / f"{ending}-{count}"
            for number in range(count):
                path = source / f"class-{number // 10_000}/{number:07d}.{ending}"
                if number % 10_000:
                    path.hardlink_to(path.with_stem(f"{number - number % 10_000:07d}"))
                else:
                    path.parent.mkdir(parents=True)
                    path.write_text("x\n1\n")
            measured.append(measure("-c", INGEST, write_spec(folder, source.name, source=source.name, **sections)))
            assert measured[-1].result == 4 * count
        compare(f"{ending} files, in ingest", *measured)


def ten_times_runs(folder, scale):
    """Made-up block tables, for 0.4 and 4 TB of records."""
    counts = int(12_000 * scale), int(120_000 * scale)
    measured = [measure("-c", PLAN, count) for count in counts]
    assert [own.result for own in measured] == [count // 4 for count in counts]
    compare("sorted runs, in the planner", *measured)
