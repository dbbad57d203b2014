"""Whether a version holds a job's build already, so that there is nothing to do."""

from contextlib import suppress

from tfr_ops.catalog import Partition, Version
from tfr_ops.catalog.holds import key_of
from tfr_ops.catalog.trails import key_of_reaches
from tfr_ops.engine.context import Context
from tfr_ops.engine.job import Job
from tfr_ops.engine.reaches import Surroundings
from tfr_ops.errors import DataError
from tfr_ops.plan.keys import build_key
from tfr_ops.storage import NotFound


def is_published(context: Context, job: Job, latest: Version) -> bool:
    entry = latest.partitions.get(job.partition)
    if entry is None or entry.checks != context.checks.key:
        return False
    if not latest.contract.plan.reads_requests_like(context.contract().plan):
        return False
    conversions = dict.fromkeys(filter(None, [job.conversion, job.published_as]))
    past = key_of_reaches(entry.reaches and Surroundings.of(context, job, latest).renewed(job.partition, entry.reaches))
    has_build = any(_stands_for(context, job, latest, entry, conversion, past) for conversion in conversions)
    return has_build and not context.dataset.is_marked(entry.build)


def _stands_for(
    context: Context, job: Job, latest: Version, entry: Partition, conversion: str, past: str | None
) -> bool:
    """Whether the entry is the build of this conversion and past, or one that holds the same data."""
    constants = latest.contract.constants
    key = context.build_key(conversion, constants, past)
    if key_of(entry.build) == key:
        return True
    is_twin = job.last_run is not None and job.last_run.build == entry.build and job.last_run.twin == key
    if is_twin and latest.contract.reads_like(context.contract(constants)):
        return True
    return (
        _was_built_with_fewer_ids(context, job, entry, conversion, past)
        and context.stored_features(constants) == latest.contract.features
    )


def _was_built_with_fewer_ids(context: Context, job: Job, entry: Partition, conversion: str, past: str | None) -> bool:
    """Ids that were given since change none of its numbers, so it stays as it is.

    Only records that it set aside for a class that had no number then are a reason to build it again.
    """
    with suppress(DataError, NotFound):
        manifest = context.catalog(job.rebuild).manifest(entry.build)
        then = manifest.contract
        growing = then.plan.growing if then.plan.key else {}  # In formats 1 and 2, that is part of the recipe.
        key = build_key(conversion, then.recipe, growing, then.constants, context.spec.shards, past)
        return key == key_of(entry.build) and not manifest.has_unknown_classes
    return False
