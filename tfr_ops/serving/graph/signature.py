"""The tensors that the layer takes, and their names in an exported model."""

import keyword
import re
from collections.abc import Iterable
from typing import Any

from tfr_ops.plan.route import Route
from tfr_ops.tf_ops.casts import dtype_for
from tfr_ops.tf_ops.values import tf

_LENGTHS = "_lengths"
_VALID_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_./-]*")


def signature_of(route: Route, *, padded: bool) -> dict[str, Any]:
    """The spec of each input tensor. A list of variable length is ragged, or `padded` with its lengths beside it."""
    specs = {}
    for name, feature in route.inputs.items():
        dtype = tf.string if feature.type == "timestamp" else dtype_for(feature)
        shape = [None, *feature.shape]
        if feature.variable and not padded:
            specs[name] = tf.RaggedTensorSpec(shape, dtype, ragged_rank=1)
        else:
            specs[name] = tf.TensorSpec(shape, dtype)
        if feature.variable and padded:
            specs[lengths_key(route, name)] = tf.TensorSpec([None], tf.int64)
        if mask := route.mask_of(name):
            specs[mask] = tf.TensorSpec([None], tf.bool)
    for key, name in _tensor_names(specs).items():
        if isinstance(specs[key], tf.TensorSpec):  # A ragged one can have no name.
            specs[key] = tf.TensorSpec.from_spec(specs[key], name)
    return specs


def lengths_key(route: Route, name: str) -> str:
    key = name + _LENGTHS
    while route.is_taken(key):
        key += "_"
    return key


def _tensor_names(keys: Iterable[str]) -> dict[str, str]:
    """Each key itself, unless TensorFlow cannot export that name, as with `Unit Price` or `class`."""
    keys = list(keys)
    names = {key: key for key in keys if _VALID_NAME.fullmatch(key) and not keyword.iskeyword(key)}
    for key in keys:
        if key not in names:
            name = re.sub(r"[^A-Za-z0-9]", "_", key).lstrip("_") or "input"
            while keyword.iskeyword(name) or name in names.values():
                name += "_"
            names[key] = name
    return names
