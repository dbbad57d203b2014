"""A derived feature as tensors."""

from tfr_ops.errors import NotInGraph
from tfr_ops.expressions import sql_tree
from tfr_ops.expressions.expression import Expression
from tfr_ops.spec import Feature
from tfr_ops.tf_ops.casts import dtype_for, to_feature
from tfr_ops.tf_ops.columns import Column, Columns, checked
from tfr_ops.tf_ops.decimals import is_inexact
from tfr_ops.tf_ops.sql import Translator
from tfr_ops.tf_ops.values import Value, both, either, tf


def derived(name: str, expression: Expression, feature: Feature, columns: Columns, *, is_time: bool) -> Column:
    """The column that the expression gives. With `is_time` it gives timestamps, so no `format` applies to them."""
    if feature.shape or any(given.shape or given.type == "image" for given in expression.inputs.values()):
        if sql_tree.plain_feature(expression.tree, expression.inputs) != feature.changed(column=None):
            raise NotInGraph("SQL on lists or images")
        return columns[next(iter(expression.inputs))]
    value = _evaluated(expression, feature, {read: columns[read].elements for read in expression.inputs})
    if is_time and feature.type != "timestamp":
        raise NotInGraph("turning a timestamp into text")
    records = next(iter(columns.values())).null
    one_for_each_record = Column(records, records, tf.ones_like(records, tf.int64))
    return checked(name, one_for_each_record, value if is_time else to_feature(value, feature), feature)


def _evaluated(expression: Expression, feature: Feature, inputs: dict[str, Value]) -> Value:
    """As in a run, a result that is not finite fails, unless an input was not finite either."""
    result = Translator(expression, inputs).translate(expression.tree)
    value = result.to("DOUBLE") if result.value.data.dtype.is_floating else result.value
    if not dtype_for(feature).is_floating:
        value = value.with_data(value.data, unsure=is_inexact(value.data, result.kind))
    if not value.data.dtype.is_floating:
        return value
    floats = [given for given in inputs.values() if given.data.dtype.is_floating]
    was_not_finite = either(*(both(~tf.math.is_finite(given.data), ~given.null) for given in floats))
    return value.with_data(value.data, fails=both(~tf.math.is_finite(value.data), ~was_not_finite))
