"""Stage 1: list the source once, pin every object, and plan units of work by bytes."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from tfr_ops.alerts import check_alerts
from tfr_ops.catalog import WHOLE, Catalog, Version
from tfr_ops.catalog.holds import Lease, is_condemned, key_of, living_name, take_lease
from tfr_ops.errors import DataError, UsageError
from tfr_ops.readers import detect_format, reader_class, without_images
from tfr_ops.readers.base import Piece, Reader
from tfr_ops.readers.linked import with_links
from tfr_ops.spec import digest
from tfr_ops.stages.context import Context, Job
from tfr_ops.stages.conversion import SourceUnit, conversion_pass
from tfr_ops.storage import ObjectInfo

_REVISION = 3  # Raise it when a fix changes what a reader gives, so that stored conversions are not reused.
_PIECES_PER_UNIT = 1000


def ingest(
    context: Context,
    partition: str | None,
    *,
    rebuild: str | None = None,
    run_id: str | None = None,
    on_new_data: Callable[[int], None] = lambda size: None,
) -> Job:
    name = partition_name(context, partition)
    since = Catalog(context.store, rebuild).latest_number()
    objects = context.objects(name)
    inputs = _Inputs(context, name, objects)
    job = Job(partition=name, conversion=inputs.key, since=since)
    job = rebase(context, job.model_copy(update={"rebuild": rebuild, "run_id": run_id}))
    if job.unchanged:
        return job
    on_new_data(sum(it.size for it in inputs.pinned))
    for check in context.checks:
        check.prepare(context.spec, context.pipeline.features)
    check_alerts(context.spec)
    context.catalog(job).require_create_only_writes()
    lease = take_lease(context.store, Lease(conversion=job.conversion, base=0 if rebuild else job.base))
    job = job.model_copy(update={"lease": lease, "folder": f"conversions/{living_name(context.store, job.conversion)}"})
    pinned = "".join(json.dumps({"key": it.key, "size": it.size, "etag": it.etag}) + "\n" for it in inputs.pinned)
    context.store.create(f"{job.folder}/inputs.jsonl", pinned.encode())
    conversion_pass(context, job).plan(inputs.units)
    return job


def source_partitions(context: Context) -> list[str | None]:
    """Every partition that the source has."""
    if not context.spec.source.partitioned:
        return [None]
    if found := context.listing.partitions():
        return [*found]
    raise DataError(f"{context.spec.source.uri} holds no partition. Check the source's uri.")


def partition_name(context: Context, partition: str | None) -> str:
    source = context.spec.source
    if source.partitioned and not partition:
        raise UsageError(f"{source.uri} is partitioned. Name the partition to run.")
    if partition and not source.partitioned:
        raise UsageError(f"{source.uri} has no {{partition}} in it. Add one, or leave the partition out.")
    return context.listing.partition_name(partition) if partition else WHOLE


def conversion_key(context: Context, partition: str, objects: Sequence[ObjectInfo]) -> str:
    return _Inputs(context, partition, objects).key


def rebase(context: Context, job: Job) -> Job:
    """The same job on top of the latest version."""
    latest = Catalog(context.store, job.rebuild).latest()
    inherits = can_inherit(context, latest, job.partition)
    constants = latest.contract.constants if latest and inherits else None
    unchanged = latest is not None and inherits and _is_published(context, job, latest)
    base = latest.version if latest else 0
    return job.model_copy(update={"base": base, "inherits": inherits, "constants": constants, "unchanged": unchanged})


def _is_published(context: Context, job: Job, latest: Version) -> bool:
    """Whether the version has the job's build, or one that an earlier run found to equal it."""
    entry, constants = latest.partitions.get(job.partition), latest.contract.constants
    if entry is None or entry.checks != context.checks_key:
        return False
    if key_of(entry.build) != (key := context.build_key(job.conversion, constants)):
        last = context.catalog(job).last_run(job.partition)
        if not (last and (last.build, last.twin) == (entry.build, key)):
            return False
        if not latest.contract.serves(context.contract(constants)):
            return False
    return not is_condemned(context.store, entry.build)


def can_inherit(context: Context, version: Version | None, partition: str) -> bool:
    """Whether the spec still fits the version. If not, it may only replace all of that version's data."""
    if version is None:
        return False
    differences = version.contract.differences(context.contract())
    if version.partitions and (WHOLE in version.partitions) != (partition == WHOLE):
        differences.append(f"the source is {'no longer' if partition == WHOLE else 'now'} partitioned")
    if differences and (others := len(version.partitions.keys() - {partition})):
        raise UsageError(
            f"The spec no longer fits {context.spec.dataset}, which has {others:,} other "
            f"partition{'s' * (others > 1)}: {'; '.join(differences)}. "
            "Undo the change, or switch all partitions at once with `tfr-ops run --rebuild`."
        )
    return not differences


class _Inputs:
    """A partition's objects, and the images that they name. Without images, its key needs no object read."""

    def __init__(self, context: Context, partition: str, objects: Sequence[ObjectInfo]) -> None:
        self.context, self.objects = context, objects
        self.pinned = list(objects)
        has_images = any(feature.type == "image" for feature in context.declared.values())
        if objects and (has_images or context.spec.source.format == "coco"):
            listed = {(it.key, it.etag) for it in objects}
            self.pinned += [it for it in self.reader.pin(objects, partition) if (it.key, it.etag) not in listed]
        options = {key: value for key, value in context.spec.source.settings().items() if key != "uri"}
        features = {name: feature.settings() for name, feature in context.declared.items()}
        self.key = digest(_REVISION, partition, [(it.key, it.size, it.etag) for it in self.pinned], options, features)

    @cached_property
    def format(self) -> str:
        return self.context.spec.source.format or detect_format(self.context.listing.store, self.objects)

    @cached_property
    def reader(self) -> Reader:
        context = self.context
        return with_links(reader_class(self.format)(context.listing.store, context.spec.source, context.declared))

    def units(self) -> Iterator[SourceUnit]:
        if self.objects:
            pieces = self.reader.plan(self.objects if self.reader.loads_images else without_images(self.objects))
            groups = _grouped(pieces, self.context.spec.source.unit_size)
            yield from (SourceUnit(format=self.format, pieces=group) for group in groups)


def _grouped(pieces: Iterable[Piece], unit_size: int) -> Iterator[list[Piece]]:
    """Small objects share a unit. A piece of a cut object has its own."""
    group: list[Piece] = []
    size = 0
    for piece in pieces:
        length = piece.length if piece.length == piece.size else unit_size + 1
        if group and (size + length > unit_size or len(group) == _PIECES_PER_UNIT):
            yield group
            group, size = [], 0
        group.append(piece)
        size += length
    if group:
        yield group
