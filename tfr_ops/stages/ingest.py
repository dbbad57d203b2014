"""Stage 1: list the source once, pin every object, and plan units of work by bytes."""

import json
import os
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from tfr_ops.alerts import check_alerts
from tfr_ops.catalog import Partition, Version
from tfr_ops.catalog.commit import incompatibilities
from tfr_ops.catalog.holds import Lease, current_generation, is_marked_for_deletion, key_of, take_lease
from tfr_ops.errors import DataError, UsageError
from tfr_ops.readers.base import Piece
from tfr_ops.stages.context import Context
from tfr_ops.stages.conversion import SourceUnit, conversion_pass
from tfr_ops.stages.fusion import is_costly
from tfr_ops.stages.inputs import pin_inputs
from tfr_ops.stages.job import FirstConstants, Job
from tfr_ops.stages.rebuild import first_constants
from tfr_ops.stages.source import PinnedInputs
from tfr_ops.storage import NotFound

_MAX_PIECES_PER_UNIT = 1000
_FEW_UNITS = 3
_SMALL = 8 * 2**20


def ingest(
    context: Context,
    partition: str | None,
    *,
    rebuild: str | None = None,
    run_id: str | None = None,
    force: bool = False,
    constants: FirstConstants | None = None,
    on_new_data: Callable[[int], None] = lambda size: None,
) -> Job:
    name, catalog = context.source.partition_name(partition), context.catalog(rebuild)
    since, last_run = catalog.latest_number(), catalog.last_run(name)
    inputs = pin_inputs(context, name, force=force)
    job = Job(
        partition=name,
        conversion=inputs.key,
        since=since,
        unforced=inputs.unforced,
        whole_sides=inputs.whole_sides,
        own_inputs=inputs.own_key if inputs.whole_sides else None,
        earlier=inputs.earlier,
        published_as=inputs.published_as,
        last_run=last_run,
        first_constants=constants or FirstConstants(),
        rebuild=rebuild,
        run_id=run_id,
    )
    job = rebase(context, job)
    if job.unchanged:
        return job
    sources = inputs.sources
    for _, own in sources:
        own.require_restored()
    notes = inputs.main.notes()
    on_new_data(sum(info.size for info in inputs.main.pinned))
    context.checks.prepare(context.recipe.pipeline.features, have_run=_checks_have_run(context, job))
    check_alerts(context.spec)
    catalog.require_create_only_writes()
    base = int(key_of(rebuild)) if rebuild else job.base
    holder = Lease(conversion=job.conversion, base=base, run_id=run_id, host=socket.gethostname(), process=os.getpid())
    lease = take_lease(context.store, holder)
    folder = f"conversions/{current_generation(context.store, job.conversion)}"
    job = job.model_copy(update={"lease": lease, "folder": folder, "notes": notes, "incomplete": inputs.incomplete})
    pinned = (json.dumps(info) + "\n" for info in inputs.objects())
    context.store.create_from_blocks(f"{job.folder}/inputs.jsonl", map(str.encode, pinned))
    units = conversion_pass(context, job)
    units.plan(lambda: (unit for side, own in sources for unit in _units(own, side)))
    size = sum(info.size for _, own in sources for info in own.pinned)
    has_parts = any(context.store.list(f"{folder}/done/"))
    is_small = not context.sides and len(units) <= _FEW_UNITS and size <= 2 * min(context.spec.source.unit_size, _SMALL)
    return job.model_copy(update={"size": size, "keeps_parts": has_parts or is_costly(context), "is_small": is_small})


def rebase(context: Context, job: Job) -> Job:
    """The same job on top of the latest version."""
    latest = context.catalog(job.rebuild).latest()
    update: dict[str, object]
    if latest is None or not _can_inherit(context, latest, job.partition):
        first = first_constants(context, job)
        update = {"inherits": False, "constants": first.path, "fitted_on": first.fitted_on, "unchanged": False}
    else:
        unchanged = _is_published(context, job, latest)
        update = {"inherits": True, "constants": latest.contract.constants, "unchanged": unchanged}
        update["fitted_on"] = latest.contract.fitted_on
    return job.model_copy(update=update | {"base": latest.version if latest else 0})


def confirm_inputs(context: Context, job: Job, build: str) -> Job | None:
    """The job as of the latest version, or None if a newer run of its partition has seen newer inputs.

    No clock can show which of two runs is the newer, but the source can: it no longer gives the older one's inputs.
    """
    catalog = context.catalog(job.rebuild)
    latest, last = catalog.latest(), catalog.last_run(job.partition)
    entry = latest.partitions.get(job.partition) if latest else None
    judged_meanwhile = last is not None and last != job.last_run and last.build != build
    if entry is None and not judged_meanwhile:
        return job
    current = pin_inputs(context, job.partition)
    if current.key == job.conversion:
        return job.model_copy(update={"since": latest.version if latest else 0})
    if judged_meanwhile or (entry is not None and entry.version > job.since):
        return None
    # A run that finds its data published leaves no trace, as when a bad export was replaced by the one before it.
    newer = job.model_copy(update={"conversion": current.key, "published_as": current.published_as})
    return None if latest and _is_published(context, newer, latest) else job


def _checks_have_run(context: Context, job: Job) -> bool:
    """Whether the checks of this spec have judged a neighbouring partition with the same features."""
    base = context.base(job)
    if base is None or base.contract.features != context.recipe.fitted(job.constants).features:
        return False
    return any(entry.checks == context.checks.key for entry in base.partitions.around(job.partition, 1).values())


def _can_inherit(context: Context, version: Version, partition: str) -> bool:
    """Whether the spec still fits the version. If not, it may only replace all of that version's data."""
    differences = incompatibilities(version, context.recipe.contract(), partition)
    if differences and (others := len(version.partitions) - (partition in version.partitions)):
        raise UsageError(
            f"The spec no longer fits {context.spec.dataset}, which has {others:,} other "
            f"partition{'s' * (others > 1)}: {'; '.join(differences)}. "
            "Undo the change, or switch all partitions at once with `tfr-ops run --rebuild`."
        )
    return not differences


def _is_published(context: Context, job: Job, latest: Version) -> bool:
    conversions = dict.fromkeys(filter(None, [job.conversion, job.published_as]))
    return any(_has_build(context, job.model_copy(update={"conversion": key}), latest) for key in conversions)


def _has_build(context: Context, job: Job, latest: Version) -> bool:
    """Whether the version has the job's build, or one that the last run found to hold the same data."""
    entry, constants = latest.partitions.get(job.partition), latest.contract.constants
    if entry is None or entry.checks != context.checks.key:
        return False
    key = context.recipe.build_key(job.conversion, constants)
    is_twin = job.last_run is not None and (job.last_run.build, job.last_run.twin) == (entry.build, key)
    same = key_of(entry.build) == key or (is_twin and latest.contract.reads_like(context.recipe.contract(constants)))
    if not same and (context.recipe.pipeline.grows or latest.contract.grows):
        same = (
            _was_built_with_fewer_ids(context, job, entry)
            and context.recipe.contract(constants).features == latest.contract.features
        )
    return same and not is_marked_for_deletion(context.store, entry.build)


def _was_built_with_fewer_ids(context: Context, job: Job, entry: Partition) -> bool:
    """Ids that were given since change none of its numbers, so it stays as it is.

    Only records that it set aside for a class that had no number then are a reason to build it again.
    """
    with suppress(DataError, NotFound):
        manifest = context.catalog(job.rebuild).manifest(entry.build)
        key = context.recipe.build_key(job.conversion, manifest.contract.constants, manifest.contract.recipe)
        return key == key_of(entry.build) and not any(reason.endswith("unknown class") for reason in manifest.reasons)
    return False


def _units(inputs: PinnedInputs, side: str | None) -> Iterator[SourceUnit]:
    if inputs.objects:
        named = inputs.splits.by_file
        for group in _grouped(inputs.reader.plan(inputs.data), inputs.source.options.unit_size):
            splits = {file: named[file] for piece in group for file in piece.files if file in named}
            yield SourceUnit(format=inputs.format, pieces=group, splits=splits, side=side)


def _grouped(pieces: Iterable[Piece], unit_size: int) -> Iterator[list[Piece]]:
    """Small objects share a unit. A piece of a cut object has its own."""
    group: list[Piece] = []
    size = 0
    for piece in pieces:
        length = piece.length if piece.length == piece.size else unit_size + 1
        if group and (size + length > unit_size or len(group) == _MAX_PIECES_PER_UNIT):
            yield group
            group, size = [], 0
        group.append(piece)
        size += length
    if group:
        yield group
