"""Finding the build that a job came to."""

from tfr_ops.catalog import Catalog, Manifest
from tfr_ops.catalog.holds import current_generation
from tfr_ops.document import Document
from tfr_ops.stages.context import Context
from tfr_ops.stages.job import Job


class _BuildPointer(Document):
    """With constants to fit, the key of a job's build is not known beforehand."""

    key: str


def planned_key(context: Context, job: Job) -> str:
    """The key of the job's build, unless it fits constants."""
    return context.recipe.build_key(job.conversion, job.constants)


def find_build(context: Context, job: Job) -> Manifest | None:
    """The job's build, if it is finished."""
    key = planned_key(context, job)
    if context.recipe.pipeline.has_fitted_steps:
        built = _BuildPointer.find(context.store, f"{job.folder}/built/{key}.json")
        key = built.key if built else key  # Where no record reached a fit, there are no constants.
    return Manifest.find(context.store, Catalog.manifest_key(current_generation(context.store, key)))


def record_build(context: Context, job: Job, key: str) -> None:
    if key != (planned := planned_key(context, job)):
        _BuildPointer(key=key).create_or_load(context.store, f"{job.folder}/built/{planned}.json")
