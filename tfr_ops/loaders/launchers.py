"""What a loader can find out about the program around it: how many processes its job has, and who is calling."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import NamedTuple

_SIZE_VARIABLES = (
    "HOROVOD_SIZE",
    "OMPI_COMM_WORLD_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "JSM_NAMESPACE_SIZE",
    "FLUX_JOB_SIZE",
    "SLURM_STEP_NUM_TASKS",
)
"""A launcher that is run inside another comes before it."""
_RANK_VARIABLES = "PMIX_RANK", "PMI_RANK"
"""Some launchers give no size. Their first rank cannot tell, but the others can."""
_FIRST_SPECIAL_SLURM_STEP = 0xFFFFFFF0
"""A batch script and an interactive shell have step numbers from here up, if they have any."""
_TRAINING_TASKS = "chief", "master", "worker"


class LaunchedJob(NamedTuple):
    processes: int
    evidence: str
    """What says so, for messages."""


def launched_job() -> LaunchedJob | None:
    """Return the job that the innermost launcher's variables describe, or None if no launcher started this process."""
    world_size = _number("WORLD_SIZE")
    if torchrun_ranks():
        return LaunchedJob(world_size, f"WORLD_SIZE is {world_size}")
    if world_size > 1:
        return LaunchedJob(world_size, f"WORLD_SIZE is {world_size} and RANK is {os.environ.get('RANK') or 'not set'}")
    if tasks := _tensorflow_tasks():
        return LaunchedJob(tasks, "TF_CONFIG lists them")
    for name in _SIZE_VARIABLES:
        if size := _number(name):
            return LaunchedJob(size, f"{name} is {size}")
    for name in _RANK_VARIABLES:
        if rank := _number(name):
            return LaunchedJob(rank + 1, f"{name} is {rank}, so there may be more")
    # sbatch gives its script SLURM_NTASKS and a SLURM_PROCID of 0 too, but runs it only once.
    is_in_step = 0 <= _number("SLURM_STEP_ID", -1) < _FIRST_SPECIAL_SLURM_STEP
    tasks = _number("SLURM_NTASKS")
    if tasks and (is_in_step or _number("SLURM_PROCID") > 0):
        return LaunchedJob(tasks, f"SLURM_NTASKS is {tasks}")
    return None


def was_launched() -> bool:
    """Return whether a launcher started this very process. One that sets the variables itself may be far older."""
    try:
        entries = Path("/proc/self/environ").read_text(errors="replace").split("\0")
    except OSError:
        return True
    names = {entry.partition("=")[0] for entry in entries}
    return not names.isdisjoint(["WORLD_SIZE", "TF_CONFIG", "SLURM_NTASKS", *_SIZE_VARIABLES])


def torchrun_ranks() -> tuple[int, int] | None:
    """Return RANK and WORLD_SIZE, if both are set and fit each other."""
    rank = _number("RANK", -1)
    world_size = _number("WORLD_SIZE")
    return (rank, world_size) if 0 <= rank < world_size else None


def called_from(*modules: str) -> bool:
    """Return whether the code of one of these modules, or of a module inside it, is on the stack."""
    return any(frames_in(*modules))


def frames_in(*modules: str) -> Iterator[FrameType]:
    """Yield the stack's frames that run code of these modules, or of modules inside them. The innermost is first."""
    prefixes = tuple(f"{module}." for module in modules)
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if f"{frame.f_globals.get('__name__')}.".startswith(prefixes):
            yield frame
        frame = frame.f_back


def _number(variable: str, default: int = 0) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else default


def _tensorflow_tasks() -> int:
    """Return how many tasks of TF_CONFIG train together with this one, or 0 if it names no cluster."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG", ""))
        if config["task"]["type"] not in _TRAINING_TASKS:
            return 1
        return sum(len(config["cluster"].get(kind, ())) for kind in _TRAINING_TASKS)
    except (ValueError, LookupError, TypeError, AttributeError):
        return 0
