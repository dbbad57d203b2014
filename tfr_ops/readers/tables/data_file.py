"""A data file as its table has it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tfr_ops.features.base import is_list
from tfr_ops.storage import Store


class TableFile(ABC):
    """Turns batches of a Parquet file into the table's rows.

    The libraries read a file whole or out of order, and do not say where a row lay. So the Parquet reader decodes it in
    bounded batches, and the library is given those columns of each that are not stored as the table has them.

    Args:
        store: The table's folder.
        layout: What the table says about the file.
        schema: The schema that the file is stored with.
    """

    def __init__(self, store: Store, layout: dict[str, Any], schema: pa.Schema) -> None:
        self._store = store
        self._layout = layout
        self.names: list[str] = []
        """The table's columns."""
        self.stored: dict[str, str] = {}
        """For each column that the file holds, its name in the file."""
        self.plain: set[str] = set()
        """The columns that are stored with the table's types and nested names."""

    @abstractmethod
    def deleted(self, rows: int) -> np.ndarray:
        """The positions of the deleted rows, in order. `rows` is how many the file has."""

    @abstractmethod
    def converted(self, batch: pa.Table, names: Sequence[str]) -> pa.Table:
        """These columns of the table, for each row of the batch. None of them is plain."""

    def columns(self, batch: pa.Table, names: Sequence[str]) -> pa.Table:
        """These columns of the table, for each row of the batch."""
        others = [name for name in names if name not in self.plain]
        converted = self.converted(batch, others) if others else None
        fields = []
        columns = []
        for name in names:
            if converted is None or name in self.plain:
                fields.append(batch.field(self.stored[name]).with_name(name))
                columns.append(batch[self.stored[name]])
            else:
                fields.append(converted.field(name))
                columns.append(converted[name])
        return pa.table(columns, schema=pa.schema(fields))

    def stored_names(self, names: Sequence[str]) -> list[str]:
        """The file's columns that these of the table are read from."""
        return [self.stored[name] for name in names if name in self.stored]


def as_parquet(table: pa.Table) -> pa.Buffer:
    """A file for a library to read at once, so no time is spent on its size."""
    file = pa.BufferOutputStream()
    pq.write_table(in_common_types(table), file, compression="none", use_dictionary=False, write_statistics=False)
    return file.getvalue()


def in_common_types(table: pa.Table) -> pa.Table:
    """The same values in types that Arrow can sort and write.

    It does neither with deltalake's views of strings, and does not write a required field of a null struct.
    """
    return table.cast(pa.schema(map(_in_common_type, table.schema)))


def _in_common_type(field: pa.Field) -> pa.Field:
    kind = field.type
    if pa.types.is_struct(kind):
        kind = pa.struct(map(_in_common_type, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(_in_common_type(kind.key_field).with_nullable(False), _in_common_type(kind.item_field))
    elif is_list(kind):
        kind = pa.list_(_in_common_type(kind.value_field))
    elif pa.types.is_string_view(kind):
        kind = pa.string()
    elif pa.types.is_binary_view(kind):
        kind = pa.binary()
    return field.with_type(kind).with_nullable(True)
