"""What Parquet files say about their columns: Arrow's types, and the metadata of Hugging Face, Spark and pandas."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from tfr_ops.readers.drafting.hints import IMAGE_LIST, Hint, agreed
from tfr_ops.readers.drafting.sample import spread
from tfr_ops.readers.parquet.huggingface import HuggingFaceFeature, huggingface_features
from tfr_ops.readers.parquet.reader import ParquetReader
from tfr_ops.readers.parquet.types import extension, is_sequence, is_vector, json_object, period_starts
from tfr_ops.storage import ObjectInfo, fetch_ahead

_FILES_READ = 24
_SELF_EXPLANATORY = ("", "arrow.json", "arrow.uuid")
_MATRIX = ["type", "numRows", "numCols", "colPtrs", "rowIndices", "values", "isTransposed"]


def parquet_hints(reader: ParquetReader, objects: Sequence[ObjectInfo]) -> dict[str, Hint]:
    schemas = fetch_ahead(reader.schema, spread([info for info in objects if info.size], _FILES_READ))
    return agreed((_hints(schema) for schema in schemas if schema is not None), by_name=True)


def _hints(schema: pa.Schema) -> dict[str, Hint]:
    hints = dict(_writers_notes(schema))
    for field in schema:
        hints.update(_from_type(field.name, field, ()))
    for name, feature in huggingface_features(schema).items():
        if hint := _from_huggingface(feature):
            hints[name] = hint
    return hints


def _from_huggingface(feature: HuggingFaceFeature) -> Hint | None:
    if feature.kind == "ClassLabel":
        return Hint({"type": "class_label", "names": list(feature.names), "shape": feature.shape})
    if feature.kind == "Image":
        return Hint({}, IMAGE_LIST) if feature.shape else Hint({"type": "image"})
    if feature.kind.startswith("Array"):
        return Hint({"shape": feature.shape})
    if feature.kind in ("Audio", "Video", "Pdf"):
        return Hint({}, f"It is a Hugging Face {feature.kind}. Its files' bytes are kept as they are, not decoded.")
    return None


def _from_type(name: str, field: pa.Field, shape: tuple[int | None, ...]) -> Iterator[tuple[str, Hint]]:
    """`shape` has the lengths of the lists around the field."""
    kind = getattr(field.type, "storage_type", field.type)
    extension_name, parameters = extension(field)
    if extension_name == "arrow.fixed_shape_tensor" and isinstance(parameters.get("shape"), list):
        order = parameters.get("permutation") or []
        note = f"Its values are in the stored order. Transpose them by {order} to get the tensors that were written."
        is_permuted = order != sorted(order)
        yield name, Hint({"shape": (*shape, *parameters["shape"])}, note if is_permuted else "")
    elif extension_name == "arrow.bool8":
        yield name, Hint({"type": "bool", "shape": shape})
    elif (
        extension_name == "pandas.period" and period_starts(pa.nulls(0, pa.int64()), parameters.get("freq")) is not None
    ):
        yield name, Hint({}, f"It is a pandas Period ({parameters['freq']}), read as the time at which each begins.")
    elif extension_name not in _SELF_EXPLANATORY:
        yield (
            name,
            Hint({}, f"It has the Arrow extension type {extension_name}, and is read as what that stores: {kind}."),
        )
    elif pa.types.is_duration(kind):
        yield name, Hint({}, "It is a duration, read as a number of microseconds.")
    elif pa.types.is_fixed_size_binary(kind) and kind.byte_width == 12:
        yield name, Hint({}, "If it is an INTERVAL, its 12 bytes are months, days and milliseconds. Export a number.")
    elif is_vector(kind):
        fix = f"To read them with their zeros, declare {name}: {{type: float32, shape: [null]}} in place of those."
        note = f"These Spark vectors are long, so they stay indices and values. {fix}"
        yield f"{name}.indices", Hint({"shape": (*shape, None)}, note)
        yield f"{name}.values", Hint({"shape": (*shape, None)})
    elif pa.types.is_struct(kind) and [child.name for child in kind] == _MATRIX:
        yield name, Hint({}, "It is a Spark matrix, read as its fields. Its values go by column, unless isTransposed.")
    elif pa.types.is_struct(kind):
        for child in kind:
            yield from _from_type(f"{name}.{child.name}", child, shape)
    elif pa.types.is_map(kind):
        yield from _from_type(f"{name}.value", kind.item_field, (*shape, None))
    elif is_sequence(kind):
        yield from _from_type(name, kind.value_field, (*shape, getattr(kind, "list_size", None) or None))
    elif shape and shape[0]:
        yield name, Hint({"shape": shape})


def _writers_notes(schema: pa.Schema) -> Iterator[tuple[str, Hint]]:
    """Columns that are plain numbers to Arrow, and something else to the tool that wrote them."""
    metadata = schema.metadata or {}
    for column in _listed(metadata.get(b"org.apache.spark.sql.parquet.row.metadata"), "fields"):
        kind = str(column.get("type"))
        if kind.startswith("interval"):
            unit = "months" if "year" in kind or "month" in kind else "microseconds"
            yield str(column.get("name")), Hint({}, f"It is a Spark {kind}, read as a number of {unit}.")
    for column in _listed(metadata.get(b"pandas"), "columns"):
        kind = str(column.get("numpy_type"))
        if kind.startswith(("period", "timedelta")):
            yield str(column.get("field_name")), Hint({}, f"It was a {kind} in pandas, and is read as it is stored.")


def _listed(text: bytes | None, key: str) -> list[dict[str, Any]]:
    items = json_object(text).get(key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
