"""Reading shards back while other processes still write the rest of their build.

Audits run in one process, whose threads wait for each other, so that process starts on them as soon as it can. The
verdict's key is not known until the last shard is there, so they wait in memory. A shard is audited again wherever the
finished build or the store would give another result.
"""

from contextlib import suppress
from typing import NamedTuple

from tfr_ops.catalog import Manifest, Shard
from tfr_ops.engine.context import Context
from tfr_ops.engine.conversion import Workspace
from tfr_ops.engine.job import Job
from tfr_ops.engine.passes import Pass
from tfr_ops.engine.unit_result import UnitResult
from tfr_ops.engine.units import TransformUnit
from tfr_ops.findings import Counts
from tfr_ops.spec import Features
from tfr_ops.stages.validate.audit import Audit, audit
from tfr_ops.stages.validate.check_input import check_input
from tfr_ops.storage import NotFound, ObjectInfo
from tfr_ops.validators import CHECKS
from tfr_ops.validators.base import CheckInput
from tfr_ops.validators.membership import HeldOutSample
from tfr_ops.validators.pictures import MAX_IMAGES, images_of

_MAX_HELD = 64 * 2**20


class _Basis(NamedTuple):
    """What an audit depends on, besides the job."""

    features: Features
    constants: str | None
    objects: list[ObjectInfo | None]
    """The shard and its index, before they were read."""


class _EarlyAudit(NamedTuple):
    basis: _Basis
    audit: bytes


def read_back(context: Context, job: Job, folder: str, number: int) -> None:
    """Audit the shards that this finished unit of the transform stage has written, if any."""
    has_plugins = any(check.name not in CHECKS.built_in for check in context.checks.enabled)
    held = _held(context, job)
    if has_plugins or sum(len(early.audit) for early in held.values()) > _MAX_HELD:
        return  # A plug-in's observer may need the whole manifest.
    units = Pass(Workspace.shared(context).scratch, folder, TransformUnit, UnitResult)
    with suppress(NotFound):  # Another run has finished the build, and cleared its work away.
        unit = units.unit(number)
        if unit.action != "write":
            return
        shards = units.result(number).shards
        build = check_input(context, job, _manifest_of(context, job, unit, shards))
        held_out = context.cached("early held out", (job, folder), lambda: HeldOutSample.of(build))
        for shard in shards:
            basis = _basis(context, build, shard)
            result = audit(context.checks, build, held_out, shard, sampled=False)
            if not result.failures:
                held[shard.path] = _EarlyAudit(basis, result.model_dump_json().encode())


def take(context: Context, job: Job, build: CheckInput, shard: Shard) -> Audit | None:
    """The shard's early audit, if that still holds. Each serves once."""
    early = _held(context, job).pop(shard.path, None)
    if early is None or shard == build.sampled_shard:
        return None
    are_images_sampled = bool(images_of(build.features)) and build.manifest.counts.published > MAX_IMAGES
    if are_images_sampled or early.basis != _basis(context, build, shard):
        return None
    return Audit.model_validate_json(early.audit)


def _held(context: Context, job: Job) -> dict[str, _EarlyAudit]:
    return context.cached("early audits", job, dict)


def _basis(context: Context, build: CheckInput, shard: Shard) -> _Basis:
    objects = [context.store.stat(key) for key in (shard.path, shard.index)]
    return _Basis(build.features, build.manifest.contract.constants, objects)


def _manifest_of(context: Context, job: Job, unit: TransformUnit, shards: list[Shard]) -> Manifest:
    """As if these shards were the whole build."""
    return Manifest(
        build=unit.build,
        conversion=job.conversion,
        partition=job.partition,
        contract=context.contract(unit.constants),
        counts=Counts(published=sum(shard.records for shard in shards)),
        shards=shards,
        quarantine=[],
        findings=[],
        inputs="",
        libraries={},
    )
