"""A chunk in a form that can be sliced, and kept in a plan."""

import base64
import dataclasses
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from tfr_ops.readers.base import Chunk
from tfr_ops.readers.notation import Notation
from tfr_ops.records.arrays import from_numpy, to_numpy, whole

_NUMPY = ("positions", "lines")
_ARROW = ("files", "splits")


class FrozenChunk(NamedTuple):
    table: pa.Table
    by_row: pa.Table
    """Whatever else the chunk has for each record."""
    rest: dict[str, Any]

    @classmethod
    def of(cls, chunk: Chunk) -> Self:
        rest = dict(vars(chunk))
        table = rest.pop("table")
        notation = rest.pop("notation")
        numbers = {name: rest.pop(name) for name in _NUMPY} | (notation._asdict() if notation else {})
        by_row = {
            name: from_numpy(np.broadcast_to(values, len(chunk.positions)))
            for name, values in numbers.items()
            if values is not None
        }
        by_row |= {name: rest.pop(name) for name in _ARROW if not isinstance(rest[name], str | None)}
        return cls(table, pa.table(by_row), rest)

    def chunk(self) -> Chunk:
        given = {name: whole(self.by_row[name]) for name in self.by_row.column_names}
        given |= {name: np.array(to_numpy(values)) for name, values in given.items() if name not in _ARROW}
        notation = Notation(*map(given.pop, Notation._fields)) if Notation._fields[0] in given else None
        return Chunk(self.table, notation=notation, **given, **self.rest)

    def to_json(self) -> dict[str, Any]:
        rest = {name: _adapter(name).dump_python(value, mode="json") for name, value in self.rest.items()}
        return {"table": _to_text(self.table), "by_row": _to_text(self.by_row), "rest": rest}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        rest = {name: _adapter(name).validate_python(value) for name, value in content["rest"].items()}
        return cls(_from_text(content["table"]), _from_text(content["by_row"]), rest)


@cache
def _adapter(name: str) -> TypeAdapter[Any]:
    types: dict[str, Any] = {field.name: field.type for field in dataclasses.fields(Chunk)}
    types |= dict.fromkeys(_ARROW, str | None)
    return TypeAdapter(types[name])


def _to_text(table: pa.Table) -> str:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return base64.b64encode(sink.getvalue()).decode()


def _from_text(text: str) -> pa.Table:
    return pa.ipc.open_stream(base64.b64decode(text)).read_all()
