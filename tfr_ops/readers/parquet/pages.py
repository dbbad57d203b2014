"""Measures the rows of a Parquet column by its pages, without decoding a value.

Arrow decodes a row whole, and neither it nor the file's metadata says how many values the longest has.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tfr_ops.compiled import kernel
from tfr_ops.limits import MAX_RECORD_SIZE, check_depth, check_expansion

_CODECS = {"SNAPPY": "snappy", "GZIP": "gzip", "BROTLI": "brotli", "ZSTD": "zstd", "LZ4": "lz4_raw"}
_BUFFER_SIZE = 2**20
_MAX_VARINT_BITS = 35
_LENGTH_SIZE = 4

# The types of Thrift's compact protocol that a page's header has.
_BOOLEANS = 1, 2
_INTEGERS = 4, 5, 6
_BINARY = 8
_STRUCT = 12

# The numbers of the fields of a PageHeader, and then of the headers of both versions within it.
_DECODED_SIZE = 2
_STORED_SIZE = 3
_VERSION_1 = 5
_VERSION_2 = 8
_VALUES = 1
_LEVELS_SIZE = 6

Header = dict[int, Any]


def most_values_in_a_row(source: pa.NativeFile, chunk: pq.ColumnChunkMetaData, leaf: pq.ColumnSchema) -> int:
    """Of the rows before any page that cannot be made out. Raises PastLimit for a page that is too large to open."""
    current = 0
    most = 1
    width = leaf.max_repetition_level.bit_length()
    with suppress(pa.ArrowException, OSError, ValueError, LookupError, TypeError):  # Reading the file will say why.
        for header, page in _pages(source, chunk):
            if header[_DECODED_SIZE] > MAX_RECORD_SIZE:
                check_expansion(header[_DECODED_SIZE], len(page))
            if width and _value_count(header):
                levels = np.frombuffer(_repetition_levels(header, page, chunk.compression), np.uint8)
                current, longest = _walk_levels(levels, width, _value_count(header), current)
                most = max(most, longest)
    return most


def _pages(source: pa.NativeFile, chunk: pq.ColumnChunkMetaData) -> Iterator[tuple[Header, bytes]]:
    start = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
    stream = pa.BufferedInputStream(source.get_stream(start, chunk.total_compressed_size), _BUFFER_SIZE)
    values = 0
    while values < chunk.num_values:
        header = _struct(stream, 1)
        values += _value_count(header)
        yield header, _bytes(stream, header[_STORED_SIZE], chunk.total_compressed_size)


def _value_count(header: Header) -> int:
    """It is 0 for the page of a dictionary."""
    data_header = header.get(_VERSION_1) or header.get(_VERSION_2)
    return data_header[_VALUES] if data_header else 0


def _repetition_levels(header: Header, page: bytes, compression: str) -> memoryview:
    if _VERSION_2 in header:
        return memoryview(page)[: header[_VERSION_2][_LEVELS_SIZE]]
    if compression == "UNCOMPRESSED":
        data = memoryview(page)
    else:
        data = memoryview(pa.decompress(page, header[_DECODED_SIZE], _CODECS[compression]))
    size = int.from_bytes(data[:_LENGTH_SIZE], "little")
    return data[_LENGTH_SIZE : _LENGTH_SIZE + size]


def _struct(stream: pa.NativeFile, depth: int) -> Header:
    """Its integers and structs, by the numbers of their fields."""
    check_depth(depth)
    fields: Header = {}
    number = 0
    while tag := stream.read(1)[0]:
        step, kind = divmod(tag, 16)
        number = number + step if step else _signed(stream)
        if kind in _INTEGERS:
            fields[number] = _signed(stream)
        elif kind == _STRUCT:
            fields[number] = _struct(stream, depth + 1)
        elif kind == _BINARY:
            _bytes(stream, _varint(stream), MAX_RECORD_SIZE)
        elif kind not in _BOOLEANS:
            raise ValueError("A page's header has a field of an unknown type.")
    return fields


def _bytes(stream: pa.NativeFile, size: int, most: int) -> bytes:
    if not 0 <= size <= most:
        raise ValueError("A page's header gives an impossible size.")
    return stream.read(size)


def _signed(stream: pa.NativeFile) -> int:
    half, is_negative = divmod(_varint(stream), 2)
    return -half - 1 if is_negative else half


def _varint(stream: pa.NativeFile) -> int:
    value = 0
    for shift in range(0, _MAX_VARINT_BITS, 7):
        byte = stream.read(1)[0]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
    raise ValueError("A number in a page's header does not end.")


@kernel
def _walk_levels(levels: np.ndarray, width: int, left: int, current: int) -> tuple[int, int]:
    """How many values the page's last row has so far, and the most that any has. A level of 0 starts a row.

    The `left` levels are runs of one level, or groups of 8 that are packed in `width` bits each. `current` is how many
    values the row has that the page before has left open.
    """
    most = current
    at = 0
    while left > 0 and at < len(levels):
        head = shift = 0
        goes_on = True
        while goes_on and at < len(levels) and shift < _MAX_VARINT_BITS:
            head |= (levels[at] & 0x7F) << shift
            goes_on = levels[at] >= 0x80
            shift += 7
            at += 1
        is_packed = head & 1
        if is_packed:
            run = min(8 * (head >> 1), left, 8 * (len(levels) - at) // width)
            for first_bit in range(0, run * width, width):
                level_bits = 0
                for bit in range(first_bit, first_bit + width):
                    level_bits |= levels[at + bit // 8] >> (bit % 8) & 1
                current = current + 1 if level_bits else 1
                most = max(most, current)
            at += (head >> 1) * width
        else:
            run = min(head >> 1, left)
            if run and at < len(levels):
                current = current + run if levels[at] else 1
                most = max(most, current)
            at += 1
        left -= run
    return current, most
