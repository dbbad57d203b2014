"""Pads lists with TensorFlow's ops, as `columns` does with NumPy."""

from typing import Any

import numpy as np

from tfr_ops.extras import require
from tfr_ops.loaders.columns import SequenceColumn

tf = require("tensorflow")


def pad_lists(column: SequenceColumn, lists: Any) -> tuple[Any, Any]:
    """Return a ragged tensor of the column's steps as a dense one, and its mask if the column has one."""
    padding = np.zeros((), np.float32) if column.classes else column.padding  # A one-hot step of padding is all zeros.
    padded = lists.to_tensor(tf.constant(padding, lists.dtype), shape=(None, *column.field.shape))
    mask = tf.sequence_mask(lists.row_lengths(), column.length) if column.mask else None
    return padded, mask
