"""Stage 2: read each unit, cast it to the declared features, set bad records aside, and encode the others."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from tfr_ops.catalog.holds import is_leased
from tfr_ops.engine.builds import find_build
from tfr_ops.engine.context import Context
from tfr_ops.engine.conversion import Conversion, Converted, SourceUnit, Workspace, conversion_pass, fused_steps
from tfr_ops.engine.job import Job
from tfr_ops.engine.passes import Pass, PendingUnits
from tfr_ops.engine.units import TRANSFORMS_CHANGED
from tfr_ops.errors import StoreError
from tfr_ops.stages.convert.unit import convert_unit


def next_pass(context: Context, job: Job) -> PendingUnits | None:
    """A small job that stores no parts leaves its units to the one unit of the transform stage."""
    if job.unchanged or (job.is_small and fused_steps(context, job) is not None) or find_build(context, job):
        return None
    if job.appended and job.keeps_parts:  # It is only summarised, in a process that reads the shards itself.
        return None
    return conversion_pass(context, job, Workspace.shared(context)).pending()


def run_unit(context: Context, job: Job, folder: str, number: int) -> None:
    units = conversion_pass(context, job, Workspace.shared(context))
    if folder not in (job.folder, units.output_folder):
        raise StoreError(TRANSFORMS_CHANGED)
    units.run(number, partial(convert_unit, context, job, units, number))


def finish(context: Context, job: Job, workspace: Workspace) -> Conversion:
    """The whole conversion. Any unit that has not run does so now, in this process."""
    units = conversion_pass(context, job, workspace)

    def results() -> Iterator[Converted]:
        if pending := units.pending():
            for number in pending.units:
                units.run(number, partial(convert_unit, context, job, units, number))
        return _aligned(context, job, units)

    # They are stored in pages, as a pass's units are, so that each later reader needs few requests.
    aligned = Pass(units.output_store, f"{units.output_folder}/aligned", Converted, Converted)
    aligned.plan(results)
    return Conversion(aligned.units())


def remove_hidden_values(context: Context, job: Job) -> None:
    """Delete the job's parts if they hold values that the spec drops or hashes. Call it once the lease is given up."""
    has_hidden = context.source.hidden or any(side.source.hidden for side in context.sides.values())
    if not (job.folder and has_hidden):
        return
    store = context.store
    with suppress(StoreError):  # Then they wait for `gc`, as they do while another run has them.
        if not is_leased(store, job.conversion, job.run_id):
            # The results go first, so that no run takes a unit for finished whose parts are gone.
            for prefix in ("aligned/", "done/", "part-", "summaries/", "work/", "fused/", "plan.json", "plan/"):
                store.delete_under(f"{job.folder}/{prefix}")


def _aligned(context: Context, job: Job, units: Pass[SourceUnit, Converted]) -> Iterator[Converted]:
    """A piece of a cut file must begin where the one before it ended. Where its reader guessed wrong, as inside a
    quoted cell with line breaks, it is converted again from the right place."""
    ended = lines = 0
    for number, (unit, result) in enumerate(zip(units.units(), units.results(), strict=True)):
        if unit.shard:
            yield result
            continue
        piece = unit.pieces[0]
        if piece.exact:
            lines = 0
        elif result.extent and result.extent.began != ended:
            corrected = piece.starting_at(ended)
            result = convert_unit(context, job, units, number, unit.model_copy(update={"pieces": [corrected]}))
        yield result.model_copy(update={"lines_before": lines})
        if result.extent:
            ended = result.extent.ended
            lines += result.extent.lines
