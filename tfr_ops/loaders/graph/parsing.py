"""Parses a batch of Examples with TensorFlow's ops, into the values and shapes that `columns` gives."""

from typing import Any

import numpy as np

from tfr_ops.errors import UsageError
from tfr_ops.extras import require
from tfr_ops.loaders.batches import BatchDecoder
from tfr_ops.loaders.columns import MASK, BatchColumn, SequenceColumn
from tfr_ops.loaders.graph.pixels import decode_images
from tfr_ops.loaders.images import ImageColumn
from tfr_ops.loaders.padding import has_objects
from tfr_ops.media.boxes import COCO_IMAGE
from tfr_ops.records.tf_spec import feature_spec

tf = require("tensorflow")


class GraphParser:
    def __init__(self, decoder: BatchDecoder) -> None:
        self._decoder = decoder
        self._description = feature_spec({column.name: column.feature for column in decoder.columns})
        if COCO_IMAGE in decoder.fields and decoder.fields[COCO_IMAGE].varies and has_objects(decoder.fields):
            raise UsageError("graph=True cannot keep boxes on images that it pads. Pass image_size=(height, width).")
        for column in decoder.columns:
            is_single_image = column.feature.type == "image" and not column.feature.shape
            if type(column) not in (BatchColumn, SequenceColumn) and not is_single_image:
                raise UsageError(
                    f'graph=True cannot decode "{column.name}", which is a mask, audio or a list of images. '
                    "Leave it out of `features`, or leave out graph=True."
                )
            described = self._description[column.name]
            if isinstance(described, tf.io.VarLenFeature):
                self._description[column.name] = tf.io.RaggedFeature(described.dtype, row_splits_dtype=tf.int64)

    def parse(self, records: Any) -> Any:
        parsed = tf.io.parse_example(records, self._description)
        batch = {}
        keys = _keys(records) if any(map(_needs_presence, self._decoder.columns)) else None
        for column in self._decoder.columns:
            present = tf.reduce_any(keys == column.name, axis=1) if _needs_presence(column) else None
            values, mask = _column(column, parsed[column.name], present)
            if column.is_required_label and column.feature.optional:
                values = _required(column.name, values, present)
            batch[column.name] = _with_shape(values, records.shape[0], column.field.shape)
            if column.mask:
                batch[column.name + MASK] = _with_shape(mask, records.shape[0], column.mask.shape)
        return self._decoder.split_label(batch)


def _needs_presence(column: BatchColumn) -> bool:
    has_default_steps = isinstance(column, SequenceColumn) and column.has_list_default
    return column.feature.optional and bool(column.mask or column.is_required_label or has_default_steps)


def _keys(records: Any) -> Any:
    """Return the names in each record, padded with "". parse_example cannot tell a missing list from an empty one."""

    def field(messages: Any, message_type: str, name: str) -> Any:
        _, [values] = tf.io.decode_proto(messages, f"tensorflow.{message_type}", [name], [tf.string])
        return values

    features = field(records, "Example", "features")[:, 0]
    entries = field(features, "Features", "feature")
    return field(entries, "Features.FeatureEntry", "key")[..., 0]


def _required(label: str, values: Any, present: Any) -> Any:
    message = (
        f"The label `{label}` is missing from a record, and a placeholder would corrupt training. "
        "Drop such records with `where`, or declare a `default`."
    )
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(present), [message])]):
        return tf.identity(values)


def _column(column: BatchColumn, stored: Any, present: Any) -> tuple[Any, Any]:
    """Return the values and their mask."""
    if isinstance(column, ImageColumn):
        pixels, area = decode_images(column, stored)
        return pixels, (present if column.size else area)
    if isinstance(column, SequenceColumn):
        return _sequence(column, stored, present)
    if column.feature.dtype:
        stored = tf.reshape(_typed(column, stored), [-1, *column.feature.shape])
        return stored, present
    return _one_hot(column, _typed(column, stored)), present


def _typed(column: BatchColumn, stored: Any) -> Any:
    """Convert stored values to the feature's dtype. Each string of a tensor becomes a vector."""
    if column.feature.dtype:
        # decode_raw lacks some of the dtypes, so this reads bytes and reinterprets them.
        raw = tf.reshape(tf.io.decode_raw(stored, tf.uint8), [-1, column.dtype.itemsize])
        if column.dtype == bool:
            return raw[:, 0] > 0
        return tf.bitcast(raw[:, 0] if column.dtype.itemsize == 1 else raw, column.dtype)
    if column.feature.type == "float64":
        return tf.reshape(tf.io.decode_raw(stored, tf.float64), tf.shape(stored))
    return stored != 0 if column.feature.type == "bool" else stored


def _sequence(column: SequenceColumn, stored: Any, present: Any) -> tuple[Any, Any]:
    if column.feature.dtype:  # feature_spec has filled in its default.
        counts = tf.cast(tf.strings.length(stored), tf.int64) // column.dtype.itemsize
        values = _typed(column, tf.strings.reduce_join(stored))
    else:
        counts = stored.row_lengths()
        values = _typed(column, stored.values)
        if column.has_list_default:
            default = tf.RaggedTensor.from_row_lengths(_constant(column.fill), [len(column.fill)])
            rows = tf.concat([default, tf.RaggedTensor.from_row_lengths(values, counts, validate=False)], axis=0)
            # Row 0 is the default, and the records follow it.
            rows = tf.gather(rows, tf.where(present, tf.range(tf.size(present)) + 1, 0))
            counts = rows.row_lengths()
            values = rows.values
    lengths = counts // column.feature.size
    steps = tf.reshape(values, [-1, *column.feature.shape[1:]])
    if column.field.ragged:
        return tf.RaggedTensor.from_row_lengths(_one_hot(column, steps), lengths, validate=False), present
    longest = tf.reduce_max(lengths)
    checks = []
    if column.length:
        message = f"`{column.name}` is longer than pad_to, which is {column.length}. Raise pad_to to at least"
        checks = [tf.debugging.Assert(longest <= column.length, [message, longest])]
    with tf.control_dependencies(checks):
        mask = tf.sequence_mask(lengths, column.length or longest)
    # Padding is one more step, which each unused place gathers. A one-hot padding step is all zeros.
    step_shape: Any = (1, *column.feature.shape[1:])
    padding = np.full(step_shape, -1 if column.classes else column.padding, column.dtype)
    places = tf.cumsum(lengths, exclusive=True)[:, None] + tf.range(tf.shape(mask, tf.int64)[1]) + 1
    padded = tf.gather(tf.concat([_constant(padding), steps], axis=0), tf.where(mask, places, np.int64(0)))
    return _one_hot(column, padded), mask


def _constant(values: np.ndarray) -> Any:
    return tf.constant(values, tf.string if values.dtype == object else values.dtype)


def _one_hot(column: BatchColumn, values: Any) -> Any:
    return tf.one_hot(values, column.classes) if column.classes else values


def _with_shape(values: Any, rows: int | None, shape: tuple[int | None, ...]) -> Any:
    if isinstance(values, tf.RaggedTensor):
        splits = tf.ensure_shape(values.row_splits, [rows + 1 if rows else None])
        return tf.RaggedTensor.from_row_splits(tf.ensure_shape(values.values, shape), splits, validate=False)
    return values if values.shape == (rows, *shape) else tf.ensure_shape(values, (rows, *shape))
