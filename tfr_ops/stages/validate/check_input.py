"""What the checks are told about a job's build."""

from tfr_ops.catalog import Partition, Version
from tfr_ops.catalog.holds import CommitConflict
from tfr_ops.catalog.retired import Retired
from tfr_ops.engine.builds import find_build
from tfr_ops.engine.context import Context
from tfr_ops.engine.job import Job
from tfr_ops.spec.splits import training_split
from tfr_ops.validators.base import CheckInput


def check_input(context: Context, job: Job) -> CheckInput:
    manifest = find_build(context, job)
    if manifest is None:
        raise CommitConflict(f"The build of {context.spec.dataset} is no longer there. Run again from the first stage.")
    base = context.base(job)
    # It is not `base` in a rebuild, or where a changed spec replaces all its data.
    published = base if base and not job.rebuild else _published(context, job.dataset_base)
    is_retired = bool(published and Retired(context.dataset).includes(published, manifest))
    units = context.fitted(manifest.contract.constants).source_units
    replaced = _replaced(published, job.partition)
    catalog = context.catalog(job.rebuild)
    return CheckInput(context.spec, catalog, manifest, base, replaced, units, is_retired, context.plan.thinned)


def _published(context: Context, number: int | None) -> Version | None:
    return context.dataset.version(number) if number else None


def _replaced(published: Version | None, partition: str) -> Partition | None:
    """The dataset's entry that this build would replace, if that has held-out records."""
    entry = published.partitions.get(partition) if published else None
    return entry if entry and entry.splits.keys() - {training_split(entry.splits)} else None
