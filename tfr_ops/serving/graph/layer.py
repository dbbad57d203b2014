"""The Keras layer: from a dict of raw tensors to what the loaders give."""

from collections.abc import Iterable, Mapping
from typing import Any

from tfr_ops.errors import NotInGraph, UsageError
from tfr_ops.plan.route import MASK, Route
from tfr_ops.serving.graph import images
from tfr_ops.serving.graph.signature import lengths_key, signature_of
from tfr_ops.serving.spelling import Spelling
from tfr_ops.serving.spelt_tensors import from_request
from tfr_ops.serving.version import ServedVersion
from tfr_ops.spec import Feature
from tfr_ops.tf_ops.casts import dtype_for
from tfr_ops.tf_ops.columns import Column, checked
from tfr_ops.tf_ops.values import either, look_up, tf


@tf.keras.utils.register_keras_serializable(package="tfr_ops")
class PreprocessingLayer(tf.keras.layers.Layer):  # type: ignore[name-defined]
    """A Keras layer that turns a dict of raw tensors into the features that the loaders give.

    It has no weights and no assets. Its config holds the version's transforms and their constants.

    Args:
        version: The version whose transforms it applies.
        features: The names of the features to make. By default, all that the version has.
        name: The layer's name in Keras.
    """

    def __init__(self, version: ServedVersion, features: Iterable[str] | None = None, name: str | None = None) -> None:
        super().__init__(trainable=False, autocast=False, name=name)
        route = version.route(features, runs_code=False)
        if route.python_steps:
            raise UsageError(
                f"{route.python_steps[0]} cannot be made of TensorFlow ops, and may change any feature that it reads. "
                "Serve with `preprocess`, write the step with `derive`, or name its inputs under `reads` and leave "
                "those and its outputs out of `features`."
            )
        spellings = version.spellings(route)
        function = tf.function(
            lambda inputs: _transform(route, spellings, inputs), autograph=False, reduce_retracing=True
        )
        # Behind functions, so that Keras neither copies nor tracks them.
        self._transform = lambda inputs: function(dict(inputs))
        self._signature = lambda padded: signature_of(route, padded=padded)
        self._config = lambda: {"version": version.to_bytes().decode(), "features": list(route.outputs)}
        self.built = True
        function.get_concrete_function(self.input_signature)  # So that it refuses now what it cannot do.

    @property
    def input_signature(self) -> dict[str, Any]:
        """The tensors that it takes, with a list of variable length as a ragged one."""
        return self._signature(padded=False)

    @property
    def serving_signature(self) -> dict[str, Any]:
        """The same with each such list padded, beside NAME_lengths. Keras's export and TF Serving need this form."""
        return self._signature(padded=True)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name} | self._config()

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "PreprocessingLayer":
        version = ServedVersion.from_bytes(config["version"].encode(), "The saved preprocessing layer")
        return cls(version, config["features"], config["name"])

    def __call__(self, inputs: Mapping[str, Any], **keras_arguments: Any) -> Any:
        # Keras would take a list of values for a nest of separate inputs.
        given = {name: _as_tensor(values) for name, values in inputs.items()}
        return super().__call__(given, **keras_arguments)

    @tf.autograph.experimental.do_not_convert
    def call(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        return self._transform(inputs)


def _as_tensor(values: Any) -> Any:
    if tf.is_tensor(values) or isinstance(values, tf.keras.KerasTensor):
        return values
    if isinstance(values, list | tuple):
        elements = tf.nest.flatten(values)
        dtype = None
        if any(isinstance(element, float) for element in elements):
            dtype = tf.float64
        elif all(type(element) is int for element in elements):
            dtype = tf.int64
        return tf.ragged.constant(values, dtype)
    return tf.convert_to_tensor(values)


def _transform(route: Route, spellings: Mapping[str, Spelling], inputs: Mapping[str, Any]) -> dict[str, Any]:
    if not inputs:
        raise UsageError("The layer needs at least one input, to know the number of records.")
    first = next(iter(inputs.values()))
    count = first.nrows() if isinstance(first, tf.RaggedTensor) else tf.shape(first, tf.int64)[0]
    columns = {name: _read(route, name, inputs, count, spellings[name]) for name in route.inputs}
    if not columns:  # A constant still has to learn the number of records from some column.
        flags = tf.zeros([count], tf.bool)
        columns = {"": Column(flags, flags, flags)}
    for stop in route.stops:
        passing = {name: column for name, column in columns.items() if name in stop.passing}
        try:
            columns = stop.step.in_graph(columns, stop.needed) | passing
        except NotInGraph as error:
            raise UsageError(
                f"{stop.step.label} cannot be made of TensorFlow ops, as it has {error}. Leave the features that "
                "need it out of `features`, or serve with `preprocess`."
            ) from None
    return {name: _batch(columns[name], feature) for name, feature in route.outputs.items()}


def _read(route: Route, name: str, inputs: Mapping[str, Any], count: Any, spelling: Spelling) -> Column:
    feature = route.inputs[name]
    if feature.file or (feature.is_media and (feature.type != "image" or feature.shape)):
        raise UsageError(
            f'"{name}" is audio, a mask, a list of images or read from a file, which TensorFlow ops cannot convert as '
            "a run does. Leave it out of `features`, or serve with `preprocess`."
        )
    # The signature has the features' own names, so a column that is another feature's name comes last.
    keys = sorted(route.keys_of(name), key=lambda key: key != name and key in route.declared)
    key = next((key for key in keys if key in inputs), None)
    lengths = tf.fill([count], tf.constant(0 if feature.variable else feature.size, tf.int64))
    if key is None:
        if not feature.optional:
            raise UsageError(f'The inputs lack "{name}", which the layer\'s features need.')
        return Column(tf.zeros([tf.reduce_sum(lengths)], dtype_for(feature)), tf.ones([count], tf.bool), lengths)
    given = inputs[key]
    if feature.variable:
        given = _unpadded(name, given, inputs.get(lengths_key(route, key)))
        data = tf.reshape(given.flat_values, [-1])
        lengths = tf.cast(given.row_lengths(), tf.int64) * feature.size
    else:
        data = tf.reshape(given.flat_values if isinstance(given, tf.RaggedTensor) else given, [count * feature.size])
    mask = "" if route.is_taken(key + MASK) else key + MASK
    null = ~tf.cast(tf.reshape(inputs[mask], [-1]), tf.bool) if mask in inputs else tf.zeros([count], tf.bool)
    column = Column(data, null, lengths)
    if feature.type == "image":
        return Column(data, either(null, data == ""), lengths) if feature.optional else column
    try:
        value = from_request(column.elements, feature, spelling)
    except NotInGraph:
        raise UsageError(f'"{name}" is of type {feature.type}, and cannot be given as {data.dtype.name}.') from None
    return checked(name, column, value, feature)


def _unpadded(name: str, lists: Any, lengths: Any | None) -> Any:
    """The lists as a ragged tensor. Without `lengths`, nothing is taken for padding."""
    if lengths is None:
        return lists if isinstance(lists, tf.RaggedTensor) else tf.RaggedTensor.from_tensor(lists)
    padded = lists.to_tensor() if isinstance(lists, tf.RaggedTensor) else lists
    lengths = tf.cast(tf.reshape(lengths, [-1]), tf.int64)
    fit = tf.reduce_all((lengths >= 0) & (lengths <= tf.shape(padded, tf.int64)[1]))
    with tf.control_dependencies([tf.debugging.Assert(fit, [f"The lengths of {name} do not fit its lists."])]):
        return tf.RaggedTensor.from_tensor(padded, lengths)


def _batch(column: Column, feature: Feature) -> Any:
    if feature.type == "image":
        return images.pixels(column.data, column.null, column.resizers, feature)
    if feature.is_numbered:
        column = Column(look_up(column.data, list(feature.names or ())), column.null, column.lengths)

    def fill(declared: Feature) -> Any:
        value = declared.fill_value()
        as_bool = column.data.dtype == tf.bool
        return tf.nest.map_structure(bool, value) if as_bool else value

    column = column.filled(fill(feature), feature) if feature.optional else column
    if not feature.variable:
        return tf.reshape(column.data, [-1, *feature.shape])
    padding = fill(feature.changed(default=None) if isinstance(feature.default, list) else feature)
    rows = tf.reshape(column.data, [-1, *feature.shape[1:]])
    lists = tf.RaggedTensor.from_row_lengths(rows, column.lengths // feature.size)
    return lists.to_tensor(tf.constant(padding, rows.dtype))
