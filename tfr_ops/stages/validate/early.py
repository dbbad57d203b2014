"""Audits that are made before a build's turn, while earlier partitions are still to be committed.

Those commits change the key of its verdict, and so the folder of its audits. They seldom change what an audit is made
from, so it waits in memory, with a digest of that.
"""

from typing import NamedTuple

from tfr_ops.catalog.verification import objects_key
from tfr_ops.engine.context import Context
from tfr_ops.engine.job import Job
from tfr_ops.spec import digest
from tfr_ops.stages.validate.audit import audit
from tfr_ops.stages.validate.check_input import check_input
from tfr_ops.validators import CHECKS
from tfr_ops.validators.base import CheckInput
from tfr_ops.validators.membership import HeldOutSample


class EarlyAudit(NamedTuple):
    number: int
    """That of its shard in the build."""
    basis: str
    audit: bytes


def audit_early(context: Context, job: Job, number: int) -> EarlyAudit:
    build = check_input(context, job)
    basis = basis_of(context, build)  # Before the shard is read, so that any later change of it shows.
    shard = build.manifest.shards[number]
    result = audit(context.checks, build, HeldOutSample.of(build), shard)
    return EarlyAudit(number, basis, result.to_bytes())


def basis_of(context: Context, build: CheckInput) -> str:
    """A digest of all that an audit depends on. A plug-in's observer may look at anything in the version."""
    version = build.version
    has_plugins = any(check.name not in CHECKS.built_in for check in context.checks.enabled)
    return digest(
        objects_key(context.store, build.manifest.build),
        context.checks.key,
        version.tfdv_schema if version else None,
        version.version if version and has_plugins else None,
        build.replaced.build if build.replaced else None,
    )
