"""Each built-in transform on tensors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from tfr_ops.media.resizing import Resizer
from tfr_ops.serving.graph.casts import dtype_for, to_feature
from tfr_ops.serving.graph.decimals import is_inexact
from tfr_ops.serving.graph.sql import Translator
from tfr_ops.serving.graph.values import NotInGraph, Value, both, combined, divide, either, look_up, tf
from tfr_ops.serving.route import Stop, needed_formulas
from tfr_ops.spec import Feature
from tfr_ops.transforms import sql_tree
from tfr_ops.transforms.bucketize import Bucketize, boundaries_for
from tfr_ops.transforms.cast import Cast
from tfr_ops.transforms.cross import SEPARATOR, Cross
from tfr_ops.transforms.derive import Derive, Formula
from tfr_ops.transforms.fill_missing import FillMissing
from tfr_ops.transforms.hash import Hash
from tfr_ops.transforms.number_labels import NumberLabels
from tfr_ops.transforms.rename import Rename
from tfr_ops.transforms.resize import Resize
from tfr_ops.transforms.scaling import Scaling
from tfr_ops.transforms.vocabulary import Vocabulary


@dataclass(frozen=True)
class Column:
    """One feature of a batch. All of its elements lie in one vector, whatever its shape."""

    data: Any
    null: Any
    """One flag for each record."""
    lengths: Any
    """The number of each record's elements."""
    resizers: tuple[Resizer, ...] = ()
    """What is still to be done to an image."""

    @property
    def elements(self) -> Value:
        # As `tf.repeat(null, lengths)`, which takes ten times as many ops, and so is slow to export and to load.
        ends, places = tf.cumsum(self.lengths), tf.range(tf.size(self.data, tf.int64))
        owners = tf.raw_ops.UpperBound(sorted_inputs=tf.expand_dims(ends, 0), values=tf.expand_dims(places, 0))
        return Value(self.data, tf.gather(self.null, tf.squeeze(owners, 0)))

    def filled(self, value: Any, feature: Feature) -> "Column":
        """With this element, or this flat list of them, in each record that lacks a value."""
        values = tf.constant(
            value if isinstance(value, list) else [value] * (0 if feature.variable else feature.size), self.data.dtype
        )
        lengths = tf.where(self.null, tf.size(values, tf.int64), self.lengths)
        starts = tf.where(self.null, tf.size(self.data, tf.int64), tf.cumsum(self.lengths, exclusive=True))
        places = tf.ragged.range(starts, starts + lengths).flat_values
        return Column(tf.gather(tf.concat([self.data, values], 0), places), tf.zeros_like(self.null), lengths)


Columns = dict[str, Column]


def checked(name: str, column: Column, value: Value, feature: Feature) -> Column:
    """The column with these elements. What would have been quarantined fails the request."""
    data, null, failed = (
        tf.broadcast_to(part, tf.shape(column.data)) for part in (value.data, value.null, value.failed)
    )
    if feature.shape:
        failed, null = either(failed, both(null, ~column.elements.null)), column.null
    doubts = []
    if value.unsure is not False:
        message = (
            f"TensorFlow ops cannot compute a value of {name} as a run does. Serve this request with `preprocess`."
        )
        doubts.append(_refuse(tf.broadcast_to(value.unsure, tf.shape(column.data)), message))
    with tf.control_dependencies(doubts):
        is_invalid = _refuse(failed, f"A value of {name} is invalid.")
    with tf.control_dependencies([is_invalid]):
        lacks = [] if feature.optional else [_refuse(null, f'"{name}" is missing, and it is not optional.')]
        with tf.control_dependencies(lacks):
            return replace(column, data=tf.identity(data), null=tf.identity(null))


def _refuse(flags: Any, message: str) -> Any:
    return tf.debugging.Assert(~tf.reduce_any(flags), [message, "At:", tf.where(flags)[:, 0]])


def apply(stop: Stop, columns: Columns) -> Columns:
    step = stop.step
    if isinstance(step, Rename):
        return {
            step.names.get(name, name): own
            for name, own in columns.items()
            if name in step.names or name not in step.names.values()
        }
    if isinstance(step, Derive):
        for name in needed_formulas(step, stop.outputs):
            columns = columns | {name: _derived(name, step.formulas[name], columns)}
        return columns
    if isinstance(step, Cross):
        values = [columns[name].elements for name in step.options.features]
        joined = reduce(lambda a, b: a + SEPARATOR + b, (_text(own.data) for own in values))
        crossed = combined(tf.strings.to_hash_bucket_fast(joined, step.options.buckets), values)
        return columns | {
            step.options.name: replace(columns[step.options.features[0]], data=crossed.data, null=crossed.null)
        }
    change = next((function for kind, function in _BY_FEATURE.items() if isinstance(step, kind)), None)
    if change is None:
        raise NotInGraph("a step that runs Python")
    return columns | {name: change(step, name, columns[name]) for name in stop.outputs & (step.changes or set())}


def _derived(name: str, formula: Formula, columns: Columns) -> Column:
    expression, feature = formula.expression, formula.feature
    if any(own.shape or own.type == "image" for own in expression.inputs.values()) or feature.shape:
        if sql_tree.plain_feature(expression.tree, expression.inputs) != feature.changed(column=None):
            raise NotInGraph("SQL on lists or images")
        return columns[next(iter(expression.inputs))]
    inputs = {own: columns[own].elements for own in expression.inputs}
    result = Translator(expression, inputs).translate(expression.tree)
    value = result.to("DOUBLE") if result.value.data.dtype.is_floating else result.value
    if not dtype_for(feature).is_floating:
        value = value.with_data(value.data, unsure=is_inexact(value.data, result.kind))
    if value.data.dtype.is_floating:
        given = [both(~tf.math.is_finite(own.data), ~own.null) for own in inputs.values() if own.data.dtype.is_floating]
        value = value.with_data(value.data, fails=both(~tf.math.is_finite(value.data), ~either(*given)))
    if formula.type == "timestamp" and feature.type != "timestamp":
        raise NotInGraph("turning a timestamp into text")
    records = next(iter(columns.values())).null
    template = Column(records, records, tf.ones_like(records, tf.int64))
    is_time = formula.type == "timestamp"  # A format does not apply to what is a time already.
    return checked(name, template, value if is_time else to_feature(value, feature), feature)


def _text(data: Any) -> Any:
    return data if data.dtype == tf.string else tf.strings.as_string(data)


def _cast(step: Cast, name: str, column: Column) -> Column:
    old, new = step.context.features[name], step.features[name]
    if old.shape != new.shape or (old.type in ("timestamp", "image") and new.type != old.type):
        raise NotInGraph(f"a cast of {name} to another shape, or from {old.type} to {new.type}")
    if new.type == "timestamp" and new.format and old.type == "string" and "%" in new.format:
        raise NotInGraph("parsing a time by a pattern")
    is_time = old.type == "timestamp"  # A format does not apply to what is a time already.
    return checked(name, column, column.elements if is_time else to_feature(column.elements, new), new)


def _fill(step: FillMissing, name: str, column: Column) -> Column:
    return column.filled(step.values[name], step.features[name])


def _scale(step: Scaling, name: str, column: Column) -> Column:
    offset, spread = map(float, step.offset_and_spread(step.constants[name]))
    scaled = divide(tf.cast(column.data, tf.float64) - offset, spread or 1.0)
    return replace(column, data=tf.cast(scaled, dtype_for(step.features[name])))


def _vocabulary(step: Vocabulary, name: str, column: Column) -> Column:
    places, buckets = look_up(column.data, step.constants[name]["values"]), step.options.oov_buckets
    unknown = tf.strings.to_hash_bucket_fast(_text(column.data), buckets)
    return replace(column, data=step.options.oov_id + tf.where(places < 0, unknown, places + buckets))


def _hash(step: Hash, name: str, column: Column) -> Column:
    return replace(column, data=tf.strings.to_hash_bucket_fast(_text(column.data), step.options.buckets))


def _bucketize(step: Bucketize, name: str, column: Column) -> Column:
    boundaries = boundaries_for(step.constants[name]["boundaries"], column.data.dtype == tf.float32)
    values = tf.cast(column.data, tf.float64)
    buckets = tf.searchsorted(tf.constant(np.append(boundaries, np.inf)), values, side="right", out_type=tf.int64)
    last = tf.constant(len(boundaries), tf.int64)
    return replace(column, data=tf.where(tf.math.is_nan(values), last, tf.minimum(buckets, last)))


def _number_labels(step: NumberLabels, name: str, column: Column) -> Column:
    unknown = look_up(column.data, list(step.features[name].names or ())) < 0
    return checked(name, column, column.elements.with_data(column.data, fails=unknown), step.features[name])


def _resize(step: Resize, name: str, column: Column) -> Column:
    if step.features[name].type != "image":
        raise NotInGraph(f"moving {name} along with its image")
    return replace(column, resizers=(*column.resizers, step.resizer))


_BY_FEATURE: dict[type, Callable[[Any, str, Column], Column]] = {
    Cast: _cast,
    FillMissing: _fill,
    Scaling: _scale,
    Vocabulary: _vocabulary,
    Hash: _hash,
    Bucketize: _bucketize,
    NumberLabels: _number_labels,
    Resize: _resize,
}
