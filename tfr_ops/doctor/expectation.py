"""Reads what a reader expects of each feature from a spec or a tf.io description, without importing TensorFlow."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from tfr_ops.errors import UsageError
from tfr_ops.plan.feature_lists import as_stored
from tfr_ops.readers import declared_features
from tfr_ops.readers.tfrecord.columns import NUMBER_KINDS, READ_FROM
from tfr_ops.records.writing import BYTES, FLOAT, INT64, KINDS
from tfr_ops.spec import Feature, Features, Spec, load_spec
from tfr_ops.spec.features import INT_OR_FLOAT, LIST_PREFIX, STEP_LENGTHS
from tfr_ops.spec.load import load_features

_KINDS = {"string": BYTES, "float32": FLOAT, "int64": INT64}
_CONTENTS: dict[str, Literal["text", "image"]] = {"string": "text", "image": "image"}


@dataclass(frozen=True)
class ExpectedFeature:
    name: str
    type: str
    """The type, as the reader wrote it."""
    kinds: tuple[int, ...]
    """The kinds of list that the reader accepts. It is empty if an Example cannot store that type."""
    shape: tuple[int | None, ...] = ()
    """The shape of a record's values or, for a feature list, of one step. A leading None allows any length."""
    required: bool = False
    in_list: bool | None = False
    """Whether it is a feature list of a SequenceExample. None if both are accepted."""
    content: Literal["text", "image"] | None = None
    dtype: str | None = None
    """The dtype of the values, if they are stored as raw bytes."""
    int_or_float: bool = False
    """Whether both integers and floats are accepted."""
    from_spec: bool = False
    in_context: bool = False
    """Whether it is parsed as part of the context of a SequenceExample."""

    @property
    def size(self) -> int:
        return math.prod(1 if size is None else size for size in self.shape)

    @property
    def variable(self) -> bool:
        return None in self.shape


def read_expectation(
    expect: Any, sequence_features: Mapping[str, Any] | None, files: Sequence[str]
) -> list[ExpectedFeature]:
    expectations = []
    if isinstance(expect, str | Path | Spec):
        for name, feature in _spec_features(expect, files).items():
            is_measured = name.endswith(STEP_LENGTHS) and not feature.feature_list  # A source does not store it.
            if not is_measured:
                expectations += _from_feature(name, feature)
    elif isinstance(expect, Mapping):
        for name, description in expect.items():
            expectations += _described(name, description, in_list=False)
    elif expect is not None:
        raise UsageError(f"`expect` must be a spec or a dict of features by name, not a {type(expect).__name__}.")
    expectations = [replace(expected, in_context=sequence_features is not None) for expected in expectations]
    for name, description in (sequence_features or {}).items():
        expectations += _described(name, description, in_list=True)
    return expectations


def _spec_features(given: str | Path | Spec, files: Sequence[str]) -> Features:
    if not isinstance(given, Spec) and (features := load_features(Path(given))):
        return features
    spec = load_spec(given)
    if all(file.startswith(f"{spec.dataset}/") for file in files):
        from tfr_ops.plan.compiler import compile_plan

        stored = as_stored(spec, compile_plan(spec, declared_features(spec)).features)
        return {name: feature.changed(column=None) for name, feature in stored.items()}
    return declared_features(spec)


def _validated(features: Any) -> Features:
    return load_spec({"name": "doctor", "source": ".", "destination": ".", "features": features}).features


def _from_feature(name: str, feature: Feature) -> list[ExpectedFeature]:
    """Return an expectation for each column of the feature. If it has several, none of them is required."""
    columns = feature.columns(name)
    return [_from_column(column, feature, required=not feature.optional and len(columns) == 1) for column in columns]


def _from_column(column: str, feature: Feature, *, required: bool) -> ExpectedFeature:
    int_or_float = feature.format == INT_OR_FLOAT
    in_list: bool | None = False
    if column.startswith(LIST_PREFIX) or feature.feature_list:
        in_list = True
    elif feature.variable:
        in_list = None
    return ExpectedFeature(
        name=column.removeprefix(LIST_PREFIX),
        type=feature.type,
        kinds=(KINDS[feature.kind], *(NUMBER_KINDS if int_or_float else READ_FROM.get(feature.type, ()))),
        shape=feature.shape,
        required=required,
        in_list=in_list,
        content=_CONTENTS.get(feature.type),
        dtype=feature.dtype,
        int_or_float=int_or_float,
        from_spec=True,
    )


def _described(name: str, description: Any, in_list: bool) -> Iterator[ExpectedFeature]:
    if isinstance(description, str | Mapping | Feature) and not in_list:
        settings = description.settings() if isinstance(description, Feature) else description
        yield from _from_feature(name, _validated({name: settings})[name])
        return
    form = type(description).__name__
    if form not in ("FixedLenFeature", "FixedLenSequenceFeature", "VarLenFeature", "RaggedFeature", "SparseFeature"):
        raise UsageError(f'"{name}" is described by a {form}. Give a tf.io.FixedLenFeature or the like, or a type.')
    dtype = str(getattr(description.dtype, "name", None) or getattr(description.dtype, "__name__", description.dtype))
    shape: tuple[int | None, ...] = (None,)
    required = False
    if form.startswith("FixedLen"):
        sizes = [description.shape] if isinstance(description.shape, int) else description.shape
        shape = tuple(None if size in (None, -1) else int(size) for size in sizes)
        if form == "FixedLenFeature":
            required = description.default_value is None
        else:
            shape = shape if in_list else (None, *shape)
            required = in_list and not description.allow_missing
    kinds = (_KINDS[dtype],) if dtype in _KINDS else ()
    value_key = getattr(description, "value_key", None) or name
    yield ExpectedFeature(value_key, f"tf.{dtype}", kinds, shape, required, in_list)
    index_keys = getattr(description, "index_key", [])
    if isinstance(index_keys, str):
        index_keys = [index_keys]
    partitions = [partition.key for partition in getattr(description, "partitions", ()) if hasattr(partition, "key")]
    for key in [*index_keys, *partitions]:
        yield ExpectedFeature(key, "tf.int64", (INT64,), (None,), in_list=in_list)
