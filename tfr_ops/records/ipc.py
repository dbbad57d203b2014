"""Arrow tables as bytes, for work files and for what lies beside the shards."""

import pyarrow as pa
from zlib_ng.zlib_ng import crc32  # The same as zlib's, and four times as fast.

from tfr_ops.errors import StoreError

_FIELD_BYTES = 8
_HEADER_BYTES = 2 * _FIELD_BYTES
"""The length and the checksum before each table."""


class DamagedWork(StoreError):
    """Such a file is not as it was written."""


def to_ipc(table: pa.Table, *, compress: bool = True) -> bytes:
    """The table as bytes, with a length and a checksum before it: Arrow itself would not notice a flipped bit."""
    return b"".join(ipc_pieces(table, compress=compress))


def ipc_pieces(table: pa.Table, *, compress: bool) -> tuple[bytes, pa.Buffer]:
    """The bytes of `to_ipc`, for a writer that need not copy them into one."""
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4" if compress else None, use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    body = sink.getvalue()
    length = body.size.to_bytes(_FIELD_BYTES, "little")
    checksum = crc32(body).to_bytes(_FIELD_BYTES, "little")
    return length + checksum, body


def from_ipc(data: bytes) -> pa.Table:
    """The tables of one or more `to_ipc`, end to end."""
    tables = []
    rest = memoryview(data)
    options = pa.ipc.IpcReadOptions(use_threads=False)
    while rest:
        length = int.from_bytes(rest[:_FIELD_BYTES], "little")
        checksum = int.from_bytes(rest[_FIELD_BYTES:_HEADER_BYTES], "little")
        end = _HEADER_BYTES + length
        body = rest[_HEADER_BYTES:end]
        if crc32(body) != checksum:
            raise DamagedWork("A work file does not match its checksum.")
        tables.append(pa.ipc.open_stream(pa.py_buffer(body), options=options).read_all())
        rest = rest[end:]
    return pa.concat_tables(tables)
