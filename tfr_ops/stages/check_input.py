"""What the checks are told about a job's build."""

from tfr_ops.catalog import Manifest, Partition
from tfr_ops.catalog.holds import CommitConflict, key_of
from tfr_ops.catalog.retired import Retired
from tfr_ops.spec.splits import training_split
from tfr_ops.stages.builds import find_build
from tfr_ops.stages.context import Context
from tfr_ops.stages.job import Job
from tfr_ops.transforms.source_units import declared_names, source_units
from tfr_ops.validators.base import CheckInput


def check_input(context: Context, job: Job, manifest: Manifest | None = None) -> CheckInput:
    """By default the manifest is that of the job's finished build."""
    if (manifest := manifest or find_build(context, job)) is None:
        raise CommitConflict(f"The build of {context.spec.dataset} is no longer there. Run again from the first stage.")
    pipeline, catalog = context.recipe.fitted(manifest.contract.constants), context.catalog(job.rebuild)
    base, replaced = context.base(job), _replaced(context, job)
    latest = base or (catalog.version(job.base) if job.base else None)  # A changed spec may replace all its data.
    is_finished = bool(manifest.inputs)  # An early audit sees only some shards.
    is_retired = bool(is_finished and latest and Retired(catalog).includes(latest, manifest))
    units, names = source_units(pipeline), declared_names(pipeline)
    return CheckInput(context.spec, catalog, manifest, base, replaced, units, names, is_retired)


def _replaced(context: Context, job: Job) -> Partition | None:
    """The dataset's entry that this build would replace, if that has held-out records."""
    number = int(key_of(job.rebuild)) if job.rebuild else job.base
    entry = context.dataset.version(number).partitions.get(job.partition) if number else None
    return entry if entry and entry.splits.keys() - {training_split(entry.splits)} else None
