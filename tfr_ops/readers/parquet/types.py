"""Values that a Parquet file stores as something else: Spark's vectors, durations, pandas' periods and UUIDs."""

import json
import math
import uuid
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.features.base import filled, is_list, plain
from tfr_ops.records.arrays import from_numpy, is_valid, list_array, offsets_of

MAX_INFERRED_VECTOR = 10_000
"""A longer sparse vector is made dense only if the spec asks for that."""
_MAX_VECTOR = 2**25
_MICROSECONDS = {"s": 10**6, "ms": 1000, "us": 1}
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_PERIODS = {unit: (unit, 1, 0) for unit in ("M", "D", "h", "s", "ms", "us", "ns")}
"""For a pandas frequency: NumPy's unit, the units in a period, and where period 0 starts."""
_PERIODS |= {old: (unit, 1, 0) for old, unit in zip("HTSLUN", ("h", "m", "s", "ms", "us", "ns"), strict=True)}
_PERIODS |= {"min": ("m", 1, 0)}
_PERIODS |= {
    f"{name}-{month}": ("M", length, at - 11)
    for name, length in (("Y", 12), ("A", 12), ("Q", 3))
    for at, month in enumerate(_MONTHS)
}
_PERIODS |= {f"W-{day}": ("D", 7, at - 10) for at, day in enumerate(["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"])}


def extension(field: pa.Field) -> tuple[str, dict[str, Any]]:
    """The name and parameters of the field's extension type, whether or not a library has registered that."""
    kind = field.type
    metadata = field.metadata or {}
    if not isinstance(kind, pa.BaseExtensionType):
        name = metadata.get(b"ARROW:extension:name", b"")
        text = metadata.get(b"ARROW:extension:metadata")
        return name.decode(errors="replace"), json_object(text)
    if kind.extension_name == "arrow.fixed_shape_tensor":
        return kind.extension_name, {"shape": kind.shape, "permutation": kind.permutation}
    parameters = kind.__arrow_ext_serialize__() if isinstance(kind, pa.ExtensionType) else None
    return kind.extension_name, json_object(parameters)


def in_declared_order(field: pa.Field, values: pa.Array, declared: Sequence[int | None]) -> pa.Array:
    """Permuted tensors are transposed if they are declared in the shape that they were written in."""
    kind, parameters = extension(field)
    if kind != "arrow.fixed_shape_tensor" or not parameters.get("permutation"):
        return values
    stored = parameters["shape"]
    order = np.arange(math.prod(stored)).reshape(stored).transpose(parameters["permutation"])
    if order.shape == tuple(stored) or order.shape != tuple(declared[-order.ndim :]):
        return values
    present = is_valid(values)
    starts = np.arange(present.sum()) * order.size
    elements = values.flatten().take(from_numpy((starts[:, None] + order.ravel()).ravel()))
    return list_array(elements, offsets_of(present * order.size), present)


def json_object(text: bytes | None) -> dict[str, Any]:
    """The JSON object that the text holds, or an empty one. A file is read without any metadata that is damaged."""
    try:
        content = json.loads(text or "{}")
    except (ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def is_sequence(kind: pa.DataType) -> bool:
    """Whether it is any kind of list, also a view."""
    return is_list(kind) or pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind)


def is_vector(kind: pa.DataType) -> bool:
    """Spark's VectorUDT is known by its fields, since a tool that rewrites the file drops Spark's metadata."""
    if not pa.types.is_struct(kind) or [field.name for field in kind] != ["type", "size", "indices", "values"]:
        return False
    form, size, indices, values = (field.type for field in kind)
    numbers = is_list(values) and pa.types.is_floating(values.value_type)
    return numbers and is_list(indices) and all(map(pa.types.is_integer, (form, size, indices.value_type)))


def sparse_sizes(vectors: pa.Array) -> np.ndarray:
    """The length of each sparse vector, and 0 for a dense or missing one."""
    form, size, *_ = vectors.flatten()
    return np.where(filled(form) == 0, filled(size), 0).astype(np.int64)


def dense_vectors(name: str, vectors: pa.Array) -> pa.Array:
    form, _, indices, values = vectors.flatten()
    sparse = filled(form) == 0
    counts = filled(pc.list_value_length(values))
    sizes = np.where(sparse, sparse_sizes(vectors), counts)
    index_counts = filled(pc.list_value_length(indices))
    fault = pa.ArrowInvalid(f'column "{name}" has a sparse vector whose size, indices and values do not agree')
    if (index_counts != counts * sparse).any() or ((sizes < 0) | (sizes > _MAX_VECTOR)).any():
        raise fault
    rows = np.repeat(np.arange(len(vectors)), counts)
    offsets = offsets_of(sizes)
    places = np.arange(len(rows)) - offsets_of(counts)[rows]
    places[sparse[rows]] = filled(indices.flatten())
    if ((places < 0) | (places >= sizes[rows])).any():
        raise fault
    numbers = np.zeros(offsets[-1])
    valid = np.ones(offsets[-1], bool)
    given = plain(values.flatten())
    numbers[offsets[rows] + places] = filled(given)
    valid[offsets[rows] + places] = is_valid(given)
    return list_array(from_numpy(numbers, valid), offsets, is_valid(values))


def microseconds(durations: pa.Array) -> pa.Array:
    """Durations in one unit for all files, since pandas picks one for each by its values."""
    counts = durations.cast(pa.int64())
    if durations.type.unit != "ns":
        return pc.multiply_checked(counts, _MICROSECONDS[durations.type.unit])
    whole, rest = np.divmod(filled(counts), 1000)
    return from_numpy(whole + rest / 1000 if rest.any() else whole, is_valid(counts))


def period_starts(ordinals: pa.Array, frequency: object) -> pa.Array | None:
    """When each of pandas' periods begins. None for business days, which are not evenly spaced."""
    if not (period := _PERIODS.get(str(frequency).lstrip("0123456789"))):
        return None
    unit, length, first = period
    stored = unit if unit in ("ms", "us", "ns") else "s"
    starts = (filled(ordinals) * length + first).astype(f"datetime64[{unit}]").astype(f"datetime64[{stored}]")
    return from_numpy(starts.view(np.int64), is_valid(ordinals)).cast(pa.timestamp(stored))


def uuid_texts(values: pa.Array) -> pa.Array:
    return pa.array([value and str(uuid.UUID(bytes=value)) for value in values.to_pylist()], pa.string())


def range_index(schema: pa.Schema, rows: int) -> list[tuple[str, range]]:
    """pandas stores an index of evenly spaced integers in the metadata alone. One that has a name was a column."""
    match json_object((schema.metadata or {}).get(b"pandas")).get("index_columns"):
        case [{"kind": "range", "name": str(name), "start": int(start), "stop": int(stop), "step": int(step)}] if step:
            numbers = range(start, stop, step)
            # Another tool may have cut the file.
            is_whole = max(abs(start), abs(stop)) < 2**62 and len(numbers) == rows
            return [(name, numbers)] if is_whole and name not in schema.names else []
    return []
