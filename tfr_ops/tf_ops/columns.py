"""The features of a batch as tensors, as they pass from one transform to the next."""

from dataclasses import dataclass, replace
from typing import Any

from tfr_ops.errors import NotInGraph
from tfr_ops.media.resizing import Resizer
from tfr_ops.spec import Feature
from tfr_ops.tf_ops.casts import to_feature
from tfr_ops.tf_ops.values import Value, both, either, tf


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
        ends = tf.cumsum(self.lengths)
        places = tf.range(tf.size(self.data, tf.int64))
        owners = tf.raw_ops.UpperBound(sorted_inputs=tf.expand_dims(ends, 0), values=tf.expand_dims(places, 0))
        return Value(self.data, tf.gather(self.null, tf.squeeze(owners, 0)))

    def with_data(self, data: Any) -> "Column":
        return replace(self, data=data)

    def filled(self, value: Any, feature: Feature) -> "Column":
        """The column with this element, or this flat list of them, in each record that lacks a value."""
        if not isinstance(value, list):
            value = [] if feature.variable else [value] * feature.size
        values = tf.constant(value, self.data.dtype)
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
        failed = either(failed, both(null, ~column.elements.null))
        null = column.null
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


def cast(name: str, column: Column, old: Feature, new: Feature) -> Column:
    if old.shape != new.shape or (old.type in ("timestamp", "image") and new.type != old.type):
        raise NotInGraph(f"a cast of {name} to another shape, or from {old.type} to {new.type}")
    if new.type == "timestamp" and new.format and old.type == "string" and "%" in new.format:
        raise NotInGraph("parsing a time by a pattern")
    is_time = old.type == "timestamp"  # A format does not apply to what is a time already.
    return checked(name, column, column.elements if is_time else to_feature(column.elements, new), new)
