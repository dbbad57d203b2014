"""Detects tensors in a column of bytes."""

from collections import Counter
from collections.abc import Mapping
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.features.base import filled
from tfr_ops.features.cast import cast_column
from tfr_ops.readers.drafting.guess import Guess
from tfr_ops.readers.drafting.sample import spread
from tfr_ops.records.tensor_proto import read_tensor_header
from tfr_ops.spec import Feature
from tfr_ops.spec.features import TensorDtype

_VALUES_SAMPLED = 5000
_MIN_RAW_SIZE = 32  # Shorter values of one size are ids or hashes.
_PIXELS = {1: ("uint8", 1), 3: ("uint8", 3), 4: ("uint8", 4), 12: ("float32", 3)}
"""For the bytes of one pixel, its dtype and channels."""


def find_tensor(values: pa.Array, guess: Guess, columns: Mapping[str, pa.Array]) -> Guess:
    """The guess, changed to a tensor if the values fit. `columns` may hold the height and width of raw pixels."""
    cells = cast_column(values, Feature(type="bytes", optional=True))[0].drop_null()
    headers = [read_tensor_header(cells[at].as_py()) for at in spread(range(len(cells)), _VALUES_SAMPLED)]
    kinds = Counter(
        (header.dtype, header.shape[1:]) for header in headers if header and header.dtype in get_args(TensorDtype)
    )
    if len(kinds) == 1 and kinds.total() == len(headers):
        [(dtype, inner)] = kinds
        lengths = {header.shape[0] if header.shape else 1 for header in headers if header}
        length = lengths.pop() if len(lengths) == 1 else None
        shape = [length or None, *inner]
        if 0 not in inner:
            return Guess(guess.settings | {"type": "tensor", "dtype": dtype, "shape": shape}, "Serialised tensors.")
    if kinds:
        return Guess(guess.settings, "Serialised tensors, which differ in dtype or in more than their first dimension.")
    sizes = np.unique(filled(pc.binary_length(cells))).tolist()
    if len(sizes) != 1 or sizes[0] < _MIN_RAW_SIZE:
        return guess
    height = _constant(columns, "height", "rows")
    width = _constant(columns, "width", "cols")
    if height > 0 and width > 0 and (layout := _PIXELS.get(sizes[0] / (height * width))):
        dtype, channels = layout
        settings = {"type": "tensor", "dtype": dtype, "shape": [height, width, channels]}
        return Guess(guess.settings | settings, "A guess: its size fits raw pixels of the records' height and width.")
    fix = "If they are raw values, write {type: tensor, dtype: ..., shape: [...]}."
    return Guess(guess.settings, f"Every value has {sizes[0]:,} bytes. {fix}")


def _constant(columns: Mapping[str, pa.Array], *endings: str) -> int:
    """The value of a constant column whose name has one of these endings, or 0."""
    for name, values in columns.items():
        if name.lower().endswith(endings):
            numbers = pc.unique(cast_column(values, Feature(type="int64", optional=True))[0].drop_null())
            if len(numbers) == 1:
                return int(numbers[0].as_py())
    return 0
