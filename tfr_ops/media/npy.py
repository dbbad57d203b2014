"""NumPy's .npy files of numbers. Nothing is unpickled."""

import io
import math
import tokenize

import numpy as np
from numpy.lib import format as npy_format

from tfr_ops.limits import MAX_RECORD_SIZE
from tfr_ops.media.formats import BadMedia


def is_npy(data: bytes) -> bool:
    return data.startswith(npy_format.MAGIC_PREFIX)


def read_npy(data: bytes) -> np.ndarray:
    """Return the array, or raise BadMedia. A false header allocates nothing, as it is checked against the size."""
    if not is_npy(data):
        raise BadMedia("not a .npy file", "it is not a .npy file. Write one array to each file, with numpy.save.")
    file = io.BytesIO(data)
    try:
        if npy_format.read_magic(file) == (1, 0):
            shape, fortran, dtype = npy_format.read_array_header_1_0(file)
        else:
            shape, fortran, dtype = npy_format.read_array_header_2_0(file)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, tokenize.TokenError):
        raise BadMedia("damaged .npy file", "its header cannot be read. Write the file again.") from None
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        what = "Python objects, which are never unpickled" if dtype.hasobject else f"values of the type {dtype}"
        raise BadMedia("unsupported .npy file", f"it holds {what}. Save an array of numbers.")
    if math.prod(side or 1 for side in shape) > MAX_RECORD_SIZE:  # Beside a side of 0, the others could be any size.
        message = f"the shape in its header is beyond the limit of {MAX_RECORD_SIZE:,} values. Write smaller arrays."
        raise BadMedia("array too large", message)
    size = len(data) - file.tell()
    expected = math.prod(shape) * dtype.itemsize
    if size != expected or min(shape, default=0) < 0:
        message = f"it has {size:,} bytes of values, and its header states {expected:,}. Write the file again."
        raise BadMedia("damaged .npy file", message)
    try:
        values = np.frombuffer(data, dtype, offset=file.tell()).reshape(shape, order="F" if fortran else "C")
    except (ValueError, TypeError, OverflowError):
        raise BadMedia("damaged .npy file", "no array can have the shape in its header. Write it again.") from None
    return values.astype(dtype.newbyteorder("="), order="C", copy=False)
