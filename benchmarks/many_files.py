"""The memory of the two steps that see a whole partition: ingest with its listing, and the planner with its index."""

import io
import shutil
import tarfile
from functools import partial

from benchmarks.harness import at_most, in_turns, measure, write_spec

INGEST = """
import sys
from tfr_ops.spec import load_spec
from tfr_ops.engine.context import Context
from tfr_ops.engine.conversion import Workspace, conversion_pass
from tfr_ops.stages.ingest import ingest

context = Context(load_spec(sys.argv[1]))
units = conversion_pass(context, ingest(context, None), Workspace.shared(context)).units()
print(sum(piece.length for unit in units for piece in unit.pieces))
"""
PLAN = """
import sys
import numpy as np
from tfr_ops.engine.exchange import BLOCKS, UNIT_SIZE, SortedRun
from tfr_ops.engine.run_index import RunIndex

count, steps = int(sys.argv[1]), np.arange(BLOCKS + 1, dtype=np.uint64)
width = 2**64 // (count + 64) // BLOCKS  # Each run overlaps 64 others, as after the merges.
table = {"offsets": steps, "sizes": [UNIT_SIZE // BLOCKS] * BLOCKS}
runs = RunIndex(SortedRun(path=f"run-{at}", keys=(64 * steps + at * BLOCKS) * width, **table) for at in range(count))
print(sum(1 for _ in runs.cut([1] * (count // 4))))
"""


def compare(what, small, large):
    print(f"  once: {small}\n  ten times: {large}")
    at_most(f"ten times the {what}: time", large.seconds / small.seconds, 11)
    at_most(f"ten times the {what}: peak memory", large.largest / small.largest, 1.3)


def links(source, pattern, count, content="x\n1\n"):
    """Ingest opens few of the files, so all are links to a few. Returns their names."""
    names = [pattern.format(folder=number // 10_000, name=f"{number:07d}") for number in range(count)]
    for number, name in enumerate(names):
        if number % 10_000:
            (source / name).hardlink_to(source / names[number - number % 10_000])
        else:
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).write_text(content)
    return names


def csv_files(source, count):
    links(source, "{folder}/{name}.csv", count)
    return {"features": {"x": "int64"}}


def files_named_for_splits(source, count):
    for split in ("train", "test"):
        links(source, split + "/{folder}/{name}.csv", count // 2)
    return {"features": {"x": "int64"}}


def photos_in_folders(source, count):
    links(source, "class-{folder}/{name}.jpg", count)
    return {}


def photos_named_by_a_table(source, count):
    (source / "table.csv").write_text("\n".join(["image", *links(source, "{folder}/{name}.jpg", count)]))
    return {"features": {"image": "image"}}


def photos_with_label_files(source, count):
    links(source, "images/{folder}/{name}.jpg", count)
    links(source, "labels/{folder}/{name}.txt", count, "0 .5 .5 .5 .5\n")
    return {}


def photos_in_a_tar(source, count):
    source.mkdir()
    with tarfile.open(source / "photos.tar", "w") as tar:
        for number in range(count):
            member = tarfile.TarInfo(f"class-{number // 10_000}/{number:07d}.jpg")
            member.size = 4
            tar.addfile(member, io.BytesIO(b"x\n1\n"))
    return {}


def ingest_anew(spec):
    shutil.rmtree(spec.parent / "out", ignore_errors=True)
    return measure("-c", INGEST, spec)


def ten_times_files(folder, scale):
    kinds = csv_files, files_named_for_splits, photos_in_folders, photos_named_by_a_table, photos_with_label_files
    for write in (*kinds, photos_in_a_tar):
        counts = int(20_000 * scale), int(200_000 * scale)
        sources = {count: folder / f"{write.__name__}-{count}" for count in counts}
        specs = [
            write_spec(folder, path.name, source=path.name, **write(path, count)) for count, path in sources.items()
        ]
        measured = in_turns(*(partial(ingest_anew, spec) for spec in specs))
        assert all(run.result >= 4 * count for run, count in zip(measured, counts, strict=True))
        compare(f"{write.__name__.replace('_', ' ')}, in ingest", *measured)


def ten_times_runs(folder, scale):
    """Made-up block tables, for 0.4 and 4 TB of records."""
    counts = int(12_000 * scale), int(120_000 * scale)
    measured = in_turns(*(partial(measure, "-c", PLAN, count) for count in counts))
    assert [own.result for own in measured] == [count // 4 for count in counts]
    compare("sorted runs, in the planner", *measured)
