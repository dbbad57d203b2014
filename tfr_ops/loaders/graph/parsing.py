"""Parses a batch of Examples with TensorFlow's ops, into the values and shapes that `columns` gives."""

import math
from typing import Any

import numpy as np

from tfr_ops.catalog.tracing import ORIGIN
from tfr_ops.errors import UsageError
from tfr_ops.extras import require
from tfr_ops.loaders.batches import BatchDecoder
from tfr_ops.loaders.columns import MASK, BatchColumn, SequenceColumn
from tfr_ops.loaders.graph.pixels import decode_images
from tfr_ops.loaders.images import ImageColumn
from tfr_ops.loaders.padding import has_objects
from tfr_ops.loaders.tf_padding import pad_lists
from tfr_ops.media.boxes import COCO_IMAGE
from tfr_ops.records.tf_spec import feature_spec
from tfr_ops.spec.features import record_key

tf = require("tensorflow")


class GraphParser:
    def __init__(self, decoder: BatchDecoder) -> None:
        self._decoder = decoder
        features = {column.name: column.feature for column in decoder.columns}
        self._lists = {name: feature for name, feature in features.items() if feature.feature_list}
        self._description = feature_spec(
            features | {name: features[name].changed(feature_list=False) for name in self._lists}
        )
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

    def parse(self, records: Any, numbers: Any = None) -> Any:
        parsed = self._parse_sequences(records) if self._lists else tf.io.parse_example(records, self._description)
        batch = {}
        optional = [column.feature for column in self._decoder.columns if _needs_presence(column)]
        keys = {in_lists: _keys(records, in_lists) for in_lists in {feature.feature_list for feature in optional}}
        for column in self._decoder.columns:
            present = None
            if _needs_presence(column):
                key = record_key(column.name, column.feature)
                present = tf.reduce_any(keys[column.feature.feature_list] == key, axis=1)
            values, mask = _column(column, parsed[column.name], present)
            if column.is_required_label and column.feature.optional:
                values = _required(column.name, values, present)
            batch[column.name] = _with_shape(values, records.shape[0], column.field.shape)
            if column.mask:
                batch[column.name + MASK] = _with_shape(mask, records.shape[0], column.mask.shape)
        if numbers is not None:
            batch[ORIGIN] = numbers
        return self._decoder.split_label(batch)

    def _parse_sequences(self, records: Any) -> dict[str, Any]:
        """Return what `parse_example` would, had each feature list been stored with its steps joined."""
        context = {name: described for name, described in self._description.items() if name not in self._lists}
        lists = {
            record_key(name, feature): tf.io.RaggedFeature(self._description[name].dtype, row_splits_dtype=tf.int64)
            for name, feature in self._lists.items()
        }
        parsed, steps, _ = tf.io.parse_sequence_example(records, context, lists)
        for name, feature in self._lists.items():
            values = steps[record_key(name, feature)].merge_dims(1, 2)
            parsed[name] = values if feature.variable else _fixed(values, self._description[name])
        return parsed


def _fixed(values: Any, described: Any) -> Any:
    """Return lists of one length as a dense tensor, with the default for those that are missing."""
    dense = tf.reshape(values.to_tensor(shape=[None, math.prod(described.shape)]), [-1, *described.shape])
    if described.default_value is None:
        return dense
    present = tf.reshape(values.row_lengths() > 0, [-1] + [1] * len(described.shape))
    return tf.where(present, dense, tf.constant(described.default_value, described.dtype))


def _needs_presence(column: BatchColumn) -> bool:
    has_default_steps = isinstance(column, SequenceColumn) and column.has_list_default
    return column.feature.optional and bool(column.mask or column.is_required_label or has_default_steps)


def _keys(records: Any, in_lists: bool) -> Any:
    """Return the names in each record, padded with "". parse_example cannot tell a missing list from an empty one."""

    def field(messages: Any, message_type: str, name: str) -> Any:
        _, [values] = tf.io.decode_proto(messages, f"tensorflow.{message_type}", [name], [tf.string])
        return values

    if in_lists:
        lists = field(records, "SequenceExample", "feature_lists")[:, 0]
        return field(field(lists, "FeatureLists", "feature_list"), "FeatureLists.FeatureListEntry", "key")[..., 0]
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
    checks = []
    if column.length:
        longest = tf.reduce_max(lengths)
        message = f"`{column.name}` is longer than pad_to, which is {column.length}. Raise pad_to to at least"
        checks = [tf.debugging.Assert(longest <= column.length, [message, longest])]
    with tf.control_dependencies(checks):
        lists = tf.RaggedTensor.from_row_lengths(_one_hot(column, steps), lengths, validate=False)
        return (lists, present) if column.field.ragged else pad_lists(column, lists)


def _constant(values: np.ndarray) -> Any:
    return tf.constant(values, tf.string if values.dtype == object else values.dtype)


def _one_hot(column: BatchColumn, values: Any) -> Any:
    return tf.one_hot(values, column.classes) if column.classes else values


def _with_shape(values: Any, rows: int | None, shape: tuple[int | None, ...]) -> Any:
    if isinstance(values, tf.RaggedTensor):
        splits = tf.ensure_shape(values.row_splits, [rows + 1 if rows else None])
        return tf.RaggedTensor.from_row_splits(tf.ensure_shape(values.values, shape), splits, validate=False)
    return values if values.shape == (rows, *shape) else tf.ensure_shape(values, (rows, *shape))
