"""Makes sure that the processes of a job divide an epoch exactly once."""

import sys

from tfr_ops.errors import UsageError
from tfr_ops.loaders.launchers import LaunchedJob, called_from, launched_job
from tfr_ops.loaders.options import LoaderOptions
from tfr_ops.loaders.process_groups import process_group, tensorflow_group


def current_job() -> LaunchedJob | None:
    """Return the job of this process, or None if it is alone."""
    group = process_group()
    job = LaunchedJob(group.size, f"they are connected by {group.name}") if group else launched_job()
    return job if job and job.processes > 1 else None


def require_rank(options: LoaderOptions, loader: str) -> None:
    """Refuse to guess whether one of several processes wants its share, or all records as an evaluation may."""
    asks_for_all_records = options.names_share and options.world_size == 1
    if "rank" in options.model_fields_set or asks_for_all_records:
        return
    if job := current_job():
        if options.names_share:
            raise UsageError("With `world_size` alone, every process would be rank 0. Give `rank` too.")
        raise UsageError(
            f"This is one of {job.processes} processes ({job.evidence}), and each would read every record. "
            f"Give {loader} this process's `rank` and `world_size` to read its share, "
            "or rank=0, world_size=1 to read all records here."
        )


def framework_divides() -> bool:
    """Return whether each process gets only its part of a tf.data.Dataset that has all records."""
    is_own_input_pipeline = called_from("tensorflow.python.distribute.input_lib")  # distribute_datasets_from_function
    return keras_divides() or (tensorflow_group() is not None and not is_own_input_pipeline)


def keras_divides() -> bool:
    """Return whether Keras gives each process a part of the batches of whatever `fit` is given."""
    keras = sys.modules.get("keras.src.distribution.distribution_lib")
    distribution = keras.distribution() if keras else None
    is_multi_process = getattr(distribution, "_is_multi_process", False)
    return is_multi_process and getattr(distribution, "auto_shard_dataset", True)


def refuse_second_division() -> None:
    """Raise an error if Keras would divide the share of one rank again."""
    if keras_divides():
        raise UsageError(
            "This loader reads one rank's share, and keras.distribution would divide that again, so half or more of "
            "the records would never be seen. Set `auto_shard_dataset = False` on the distribution, or leave out "
            "`rank` and `world_size` and pass the global batch_size."
        )
