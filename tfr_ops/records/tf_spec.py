"""Builds the tf.io feature description of a dataset. The gate parses with the same one that training uses."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tfr_ops.extras import require
from tfr_ops.spec import Feature


def feature_spec(features: Mapping[str, Feature]) -> dict[str, Any]:
    """Return the description for `tf.io.parse_example`. float64 values, tensors and images are parsed as bytes."""
    return {name: _describe(feature) for name, feature in features.items()}


def _describe(feature: Feature) -> Any:
    tf = require("tensorflow")
    dtype = {"int64": tf.int64, "float": tf.float32, "bytes": tf.string}[feature.kind]
    if feature.variable and feature.dtype is None:
        return tf.io.VarLenFeature(dtype)
    shape = [] if feature.dtype else list(feature.shape)
    return tf.io.FixedLenFeature(shape, dtype, _default(feature) if feature.optional else None)


def _default(feature: Feature) -> Any:
    shape = [] if feature.dtype else [size or -1 for size in feature.shape]
    return np.array(stored_values(feature, feature.fill_value()), object).reshape(shape).tolist()


def stored_values(feature: Feature, fill: Any) -> list[Any]:
    """Return the values that an Example stores for `fill`, which is a flat list or one value to repeat."""
    repeats = 0 if feature.variable else feature.size
    values = fill if isinstance(fill, list) else [fill] * repeats
    if feature.dtype is not None:
        return [np.array(values, np.dtype(feature.dtype).newbyteorder("<")).tobytes()]
    if feature.type == "float64":
        return [np.array(value, "<f8").tobytes() for value in values]
    return values
