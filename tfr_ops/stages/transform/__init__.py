"""Stage 3: apply the transforms, and write shuffled, evenly sized shards for each split."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from tfr_ops.catalog.holds import current_generation, mark_for_deletion
from tfr_ops.catalog.trails import Trail, key_of_reaches
from tfr_ops.engine.builds import find_build, planned_key, record_build
from tfr_ops.engine.context import Context
from tfr_ops.engine.conversion import Workspace, private_workspace
from tfr_ops.engine.job import Job
from tfr_ops.engine.passes import PendingUnits
from tfr_ops.engine.schedule import Schedule, Walk, run_scheduled_unit, walk_here
from tfr_ops.engine.unit_result import Observed
from tfr_ops.errors import StoreError
from tfr_ops.records.ipc import DamagedWork
from tfr_ops.stages import convert
from tfr_ops.stages.transform.carried import CarriedOver
from tfr_ops.stages.transform.manifest import write_manifest
from tfr_ops.storage import NotFound

_WHOLE_STAGE = PendingUnits(folder="", units=[0], writes_shards=True)
"""The one unit of a small job."""


def next_pass(context: Context, job: Job) -> PendingUnits | None:
    if job.unchanged or find_build(context, job):
        return None
    if job.is_small:
        return _WHOLE_STAGE
    with _watching_work_files(context, job):
        return next(_build(context, job, Workspace.shared(context)), None)
    return None


def run_unit(context: Context, job: Job, folder: str, number: int) -> None:
    with _watching_work_files(context, job):
        if not job.is_small:
            run_scheduled_unit(context, Workspace.shared(context), folder, number)
        elif not find_build(context, job):
            with private_workspace(context, job) as workspace:
                walk_here(context, workspace, _build(context, job, workspace))


def next_summary_pass(context: Context, job: Job) -> PendingUnits | None:
    """A pass that `next_summaries` would have to run, if the job is worth spreading. `run_unit` runs its units."""
    if not _spreads_summaries(job):
        return None
    with _watching_work_files(context, job):
        return next(_summarising(context, job, Workspace.shared(context)).next_summaries(), None)
    return None


def next_summaries(context: Context, job: Job, folder: str) -> tuple[dict[int, Observed], dict[str, Trail]]:
    """What the job's records say about the first steps that its constants lack. Unfinished units run in this process.

    The trails of the steps up to those are kept in the folder.
    """
    shared = nullcontext(Workspace.shared(context))
    with shared if _spreads_summaries(job) else private_workspace(context, job) as workspace:
        schedule = _summarising(context, job, workspace)
        observed = walk_here(context, workspace, schedule.next_summaries())
        return observed, schedule.keep_trails(folder)


def _spreads_summaries(job: Job) -> bool:
    """Published shards have no parts on the store that other workers could read."""
    return not (job.is_small or job.appended)


def _summarising(context: Context, job: Job, workspace: Workspace) -> Schedule:
    """Its work files stay for as long as the parts do, since another run may be reading them."""
    folder = f"{job.folder}/summaries/{planned_key(context, job)}"
    return Schedule(context, job, workspace, convert.finish(context, job, workspace), folder)


def _build(context: Context, job: Job, workspace: Workspace) -> Walk[None]:
    schedule = Schedule(context, job, workspace, convert.finish(context, job, workspace))
    runs = yield from schedule.sorted_runs()
    carried = CarriedOver(schedule, job.appended) if job.appended else None
    past = carried.past if carried else key_of_reaches(schedule.reaches)
    key = context.build_key(job.conversion, schedule.constants, past)
    build = current_generation(context.store, key)
    yield from schedule.write_shards(build, runs)
    write_manifest(schedule, build, carried)
    record_build(context, job, key)
    # The manifest is there, and any run that misses a work file looks for it.
    workspace.scratch.delete_under(f"{schedule.folder}/")


@contextmanager
def _watching_work_files(context: Context, job: Job) -> Iterator[None]:
    """A run that finishes a build clears its work away, perhaps while another reads it. Any other loss is damage."""
    try:
        yield
    except (NotFound, DamagedWork) as error:
        if not find_build(context, job):
            mark_for_deletion(context.store, job.folder.split("/")[1])
            raise StoreError(f"{error} Run again from the first stage, to convert the source anew.") from None
