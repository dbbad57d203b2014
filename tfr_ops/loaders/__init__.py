"""Loads a published version as batches for TensorFlow, PyTorch or NumPy.

All three read through one pipeline, which is why their values are equal. It divides records in these ways:

    block     a range of a shard's rows that is fetched, cached and opened as one
    piece     a block, or a part of one. An epoch is a sequence of pieces
    share     the range of an epoch that one rank reads
    window    the few blocks of a share whose records are shuffled together
    chunk     the few batches that one thread decodes together

`partitions` lists the shards, `shares` divides their records among ranks, `pieces`, `epoch` and `plan` order them,
`block_fetcher`, `cache` and `shard_file` fetch them, `one_pass` parses them, `batches` and `columns` shape them, and
`pipeline` drives these. `graph/` does the same with TensorFlow's ops alone. `ranks` and `same_version` refuse a job
whose processes would not read each record once.
`record_numbers` and `traced_shards` lead from a record back to the source.
"""

from tfr_ops.loaders.dataset import Dataset, open_dataset
from tfr_ops.loaders.mixture import mix

__all__ = ["Dataset", "mix", "open_dataset"]
