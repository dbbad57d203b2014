"""What the checks are told about a job's build."""

from tfr_ops.catalog import Manifest, Partition
from tfr_ops.catalog.holds import CommitConflict, key_of
from tfr_ops.catalog.retired import Retired
from tfr_ops.engine.builds import find_build
from tfr_ops.engine.context import Context
from tfr_ops.engine.job import Job
from tfr_ops.spec.splits import training_split
from tfr_ops.validators.base import CheckInput


def check_input(context: Context, job: Job, manifest: Manifest | None = None) -> CheckInput:
    """`manifest` stands in for that of a build which is not finished."""
    manifest = manifest or find_build(context, job)
    if manifest is None:
        raise CommitConflict(f"The build of {context.spec.dataset} is no longer there. Run again from the first stage.")
    catalog = context.catalog(job.rebuild)
    base = context.base(job)
    latest = base or (catalog.version(job.base) if job.base else None)  # A changed spec may replace all its data.
    is_retired = bool(latest and Retired(catalog).includes(latest, manifest))
    units = context.fitted(manifest.contract.constants).source_units
    return CheckInput(context.spec, catalog, manifest, base, _replaced(context, job), units, is_retired)


def _replaced(context: Context, job: Job) -> Partition | None:
    """The dataset's entry that this build would replace, if that has held-out records."""
    number = int(key_of(job.rebuild)) if job.rebuild else job.base
    entry = context.dataset.version(number).partitions.get(job.partition) if number else None
    return entry if entry and entry.splits.keys() - {training_split(entry.splits)} else None
