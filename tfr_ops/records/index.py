"""Writes and reads a shard's index in the format of DALI and PyPI's `tfrecord`: a line `offset size` for each frame."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.csv

from tfr_ops.records.arrays import from_numpy, offsets_of, to_numpy


def format_index(frame_sizes: np.ndarray) -> bytes:
    columns = {"offset": from_numpy(offsets_of(frame_sizes)[:-1]), "size": from_numpy(frame_sizes)}
    text = io.BytesIO()
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ", batch_size=2**15)
    pyarrow.csv.write_csv(pa.table(columns), text, options)
    return text.getvalue()


def parse_index(text: bytes) -> np.ndarray | None:
    """Return the frames' sizes, or None if this is not a valid index."""
    options = pyarrow.csv.ReadOptions(column_names=["offset", "size"], use_threads=False)
    try:
        table = pyarrow.csv.read_csv(pa.BufferReader(text), options, pyarrow.csv.ParseOptions(delimiter=" "))
    except pa.ArrowInvalid:
        return None
    offsets, sizes = map(to_numpy, table.columns)
    valid = sizes.dtype == np.int64 and (sizes > 0).all() and np.array_equal(offsets, offsets_of(sizes)[:-1])
    return sizes if valid else None
