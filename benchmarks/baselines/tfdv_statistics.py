"""TFDV's own statistics, for `benchmarks.rival_gates`, which calls this function in stock TFDV's environment."""

import pyarrow as pa
from tensorflow_data_validation.statistics.stats_impl import generate_statistics_in_memory
from tfx_bsl.arrow.table_util import CanonicalizeRecordBatch


def of_stream(stream):
    """The statistics of the batch in an Arrow stream."""
    batch = pa.ipc.open_stream(stream).read_next_batch()
    return generate_statistics_in_memory(CanonicalizeRecordBatch(batch))
