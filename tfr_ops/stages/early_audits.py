"""Reading shards back while the others of their build are still being written.

The verdict's key is not known until the last shard is there, so these audits wait in memory for the validate stage.
It audits a shard again wherever the finished build or the store would give another result.
"""

from typing import NamedTuple

from tfr_ops.catalog import Contract, Manifest, Shard
from tfr_ops.findings import Counts
from tfr_ops.stages.audit import Audit, audit
from tfr_ops.stages.check_input import check_input
from tfr_ops.stages.context import Context
from tfr_ops.stages.job import Job
from tfr_ops.stages.passes import Pass
from tfr_ops.stages.transform_units import TransformUnit
from tfr_ops.stages.unit_result import UnitResult
from tfr_ops.storage import ObjectInfo
from tfr_ops.validators import CHECKS
from tfr_ops.validators.base import CheckInput
from tfr_ops.validators.membership import HeldOutSample
from tfr_ops.validators.pictures import MAX_IMAGES, images_of

_MAX_HELD = 64 * 2**20


class _EarlyAudit(NamedTuple):
    contract: Contract
    objects: list[ObjectInfo | None]
    """The shard and its index, before they were read."""
    audit: bytes


def read_back(context: Context, job: Job, folder: str, number: int) -> None:
    """Audit the shards that this finished unit of the transform stage has written, if any."""
    if any(check.name not in CHECKS.built_in for check in context.checks.enabled):
        return  # A plug-in's observer may need the whole manifest.
    held, units = _held(context, job), Pass(context.store, folder, TransformUnit, UnitResult)
    if (unit := units.unit(number)).action != "write" or sum(len(early.audit) for early in held.values()) > _MAX_HELD:
        return
    shards = units.result(number).shards
    build = check_input(context, job, _manifest_of(context, job, unit, shards))
    held_out = context.cached("early held out", (job, folder), lambda: HeldOutSample.of(build))
    for shard in shards:
        objects = _objects(context, shard)
        if not (found := audit(context.checks, build, held_out, shard, sampled=False)).failures:
            held[shard.path] = _EarlyAudit(build.manifest.contract, objects, found.model_dump_json().encode())


def take(context: Context, job: Job, build: CheckInput, shard: Shard) -> Audit | None:
    """The shard's early audit, if that still holds. Each serves once."""
    early, manifest = _held(context, job).pop(shard.path, None), build.manifest
    if early is None or shard == build.sampled_shard:
        return None
    if images_of(build.features) and manifest.counts.published > MAX_IMAGES:
        return None
    contract = context.recipe.contract(manifest.contract.constants)
    is_current = (early.contract, early.objects) == (contract, _objects(context, shard))
    return Audit.model_validate_json(early.audit) if is_current else None


def _held(context: Context, job: Job) -> dict[str, _EarlyAudit]:
    return context.cached("early audits", job, dict)


def _objects(context: Context, shard: Shard) -> list[ObjectInfo | None]:
    return [context.store.stat(key) for key in (shard.path, shard.index)]


def _manifest_of(context: Context, job: Job, unit: TransformUnit, shards: list[Shard]) -> Manifest:
    """As if these shards were the whole build."""
    return Manifest(
        build=unit.build,
        conversion=job.conversion,
        partition=job.partition,
        contract=context.recipe.contract(unit.constants),
        counts=Counts(published=sum(shard.records for shard in shards)),
        shards=shards,
        quarantine=[],
        findings=[],
        inputs="",
        libraries={},
    )
