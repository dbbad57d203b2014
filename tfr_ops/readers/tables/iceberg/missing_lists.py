"""Mends a fault of PyIceberg's scan: it gives a null list or map of structs as an empty one."""

from typing import Any

import pyarrow as pa

from tfr_ops.records.arrays import from_numpy, to_numpy


def with_missing_lists(scanned: pa.Array, kind: Any, stored: pa.Array, stored_kind: Any) -> pa.Array:
    """The scanned values, null wherever the stored ones are. Each comes with its type in Iceberg."""
    if pa.types.is_struct(scanned.type):
        stored_fields = {field.field_id: field for field in stored_kind.fields}
        children = []
        for field in kind.fields:
            child = scanned.field(field.name)
            if in_file := stored_fields.get(field.field_id):
                child = with_missing_lists(child, field.field_type, stored.field(in_file.name), in_file.field_type)
            children.append(child)
        return pa.StructArray.from_arrays(children, [field.name for field in kind.fields], mask=stored.is_null())
    if not pa.types.is_nested(scanned.type) or not pa.types.is_nested(_items(scanned).type):
        return scanned
    offsets = to_numpy(scanned.offsets)
    from_zero = from_numpy(offsets - offsets[0])
    if pa.types.is_map(scanned.type):
        values = with_missing_lists(_items(scanned), kind.value_type, _items(stored), stored_kind.value_type)
        return pa.MapArray.from_arrays(from_zero, _entries(scanned).field(0), values, mask=stored.is_null())
    elements = with_missing_lists(_items(scanned), kind.element_type, _items(stored), stored_kind.element_type)
    return type(scanned).from_arrays(from_zero, elements, mask=stored.is_null())


def _items(values: pa.Array) -> pa.Array:
    """The elements of lists, or the values of maps."""
    return _entries(values).field(1) if pa.types.is_map(values.type) else values.flatten()


def _entries(maps: pa.MapArray) -> pa.StructArray:
    return maps.values[maps.offsets[0].as_py() : maps.offsets[-1].as_py()]
