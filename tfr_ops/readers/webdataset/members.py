"""Decodes a member by its ending, as the webdataset library does by default. Nothing is unpickled."""

import io
import json
import re
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from tfr_ops.extras import require
from tfr_ops.limits import CHUNK_SIZE, MAX_DEPTH, MAX_TEXT_RECORD_SIZE, check_depth, check_expansion, check_size
from tfr_ops.readers.parsed_size import checked_json_size
from tfr_ops.readers.webdataset.binary_size import check_binary_size
from tfr_ops.records.compression import StreamError, decompress

INTEGERS = ("cls", "cls2", "index", "inx", "id")
NESTED = {"json": "JSON", "jsn": "JSON", "mp": "MessagePack", "msg": "MessagePack", "cbor": "CBOR"}
"""The endings of nested values, with the name of the format of each."""
ARRAYS = ("npz", "ten", "tb")
"""The endings of several arrays in one member."""

GZIP_MAGIC = b"\x1f\x8b"
_TENBIN_CHUNK = struct.Struct("<8sq")
_TENBIN_HEADER = struct.Struct("<8s8sq")
_TENBIN_ALIGNMENT = 64
_TENBIN_TYPE = re.compile(rb"[fiu][1248]")


class BadMember(Exception):
    """The message is written to follow "has a .json that"."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def kind_of(ending: str) -> str:
    """The part of an ending that says what the member holds: json for meta.json.gz."""
    return ending.removesuffix(".gz").rpartition(".")[2]


def has_fields(ending: str) -> bool:
    return kind_of(ending) in NESTED or kind_of(ending) in ARRAYS


def gunzipped(data: bytes) -> Iterator[bytes]:
    try:
        yield from decompress([data], "gzip", "")
    except StreamError as error:
        raise BadMember("damaged member", f"cannot be unpacked: {error.fault}. Write it again.") from None


def npz_entries(data: bytes) -> Iterator[tuple[str, Iterator[bytes]]]:
    """The name of each array, and its .npy file in blocks."""

    def blocks(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
        try:
            with archive.open(entry) as file:
                while block := file.read(CHUNK_SIZE):
                    yield block
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
            raise _not_npz(error) from None

    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise _not_npz(error) from None
    for entry in archive.infolist():
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile bounds no other's output.
            raise _not_npz("it is compressed with another method than deflate")
        yield entry.filename.removesuffix(".npy"), blocks(archive, entry)


def _not_npz(cause: object) -> BadMember:
    return BadMember("damaged member", f"is not as numpy.savez writes it ({cause}). Write it again.")


def tenbin_arrays(data: bytes) -> dict[str, bytes]:
    """The arrays of WebDataset's own format, as .npy files by their numbers. Each is a header and a body."""
    arrays = dict[str, bytes]()
    try:
        chunks = list(_tenbin_chunks(data))
        for header, body in zip(chunks[::2], chunks[1::2], strict=True):
            padded_type, _, rank = _TENBIN_HEADER.unpack_from(header)
            dtype = padded_type.rstrip(b"\0")
            if not _TENBIN_TYPE.fullmatch(dtype):
                raise ValueError("an array has an unknown type")
            shape = np.frombuffer(header, "<i8", rank, _TENBIN_HEADER.size)
            file = io.BytesIO()
            np.save(file, np.frombuffer(body, f"<{dtype.decode()}").reshape(shape))
            arrays[str(len(arrays))] = file.getvalue()
    except (ValueError, TypeError, OverflowError, struct.error) as error:
        raise BadMember("damaged member", f"is not in WebDataset's tenbin format ({error}). Write it again.") from None
    return arrays


def _tenbin_chunks(data: bytes) -> Iterator[bytes]:
    at = 0
    while at < len(data):
        magic, size = _TENBIN_CHUNK.unpack_from(data, at)
        at += _TENBIN_CHUNK.size
        if magic != b"~TenBin~" or not 0 <= size <= len(data) - at:
            raise ValueError("a chunk is damaged or cut short")
        yield data[at : at + size]
        padding = -size % _TENBIN_ALIGNMENT
        at += size + padding


def parse_json(text: str) -> Any:
    """Raises BadMember or PastLimit."""
    check_size(len(text), MAX_TEXT_RECORD_SIZE)
    checked_json_size(text.encode(errors="replace"))
    try:
        value = json.loads(text)
    except RecursionError:
        check_depth(MAX_DEPTH + 1)
    except ValueError as error:
        raise BadMember("invalid JSON", f"is not JSON ({error}).") from None
    if text.count("[") + text.count("{") > MAX_DEPTH:
        _check_nesting(value, len(text))
    return value


def parse_binary(format: str, data: bytes) -> Any:
    """A value in MessagePack or CBOR. Raises BadMember or PastLimit."""
    check_size(len(data), MAX_TEXT_RECORD_SIZE)
    check_binary_size(format, data)
    parse = require("cbor2").loads if format == "CBOR" else require("msgpack").unpackb
    try:
        value = parse(data)
    except Exception as error:  # Their errors have no common base.
        raise BadMember(f"invalid {format}", f"is not {format} ({error}).") from None
    _check_nesting(value, len(data))
    return value


def _check_nesting(value: Any, stored: int) -> None:
    """Walks it level by level. CBOR can share a value between places, so that few bytes stand for very many."""
    level = [value]
    depth = 0
    count = 0
    while containers := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        count += sum(map(len, containers))
        check_depth(depth)
        check_expansion(count * struct.calcsize("P"), stored)
        level = list(chain.from_iterable(map(_values_of, containers)))


def _values_of(container: dict[Any, Any] | list[Any]) -> Iterable[Any]:
    if isinstance(container, list):
        return container
    if not all(isinstance(key, str | int) for key in container):
        raise BadMember("unsupported key", "has a key that is neither text nor an integer. Write its keys as text.")
    return container.values()
