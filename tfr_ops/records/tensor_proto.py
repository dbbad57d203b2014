"""Parses the output of `tf.io.serialize_tensor`: TensorProto {dtype = 1, shape = 2, content = 4}."""

import re
from functools import lru_cache
from typing import NamedTuple

FIRST_BYTE = 0x08
LONGEST_HEADER = 144

_DTYPES = {
    1: "float32", 2: "float64", 3: "int32", 4: "uint8", 5: "int16", 6: "int8", 7: "string", 8: "complex64",
    9: "int64", 10: "bool", 14: "bfloat16", 17: "uint16", 18: "complex128", 19: "float16", 22: "uint32", 23: "uint64",
}  # fmt: skip
_VARINT = rb"[\x80-\xff]{0,9}[\0-\x7f]"
_DIMENSION = rb"\x12\0|\x12[\x02-\x06]\x08" + _VARINT
_HEADER = re.compile(rb"\x08(.)\x12([\0-\x7f])((?:%b)*)(?:\x22(%b))?" % (_DIMENSION, _VARINT), re.S)


class TensorHeader(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    start: int
    """The offset at which the raw values begin."""
    end: int
    """The offset at which they end, which is the total size. String tensors have no raw values."""


def read_tensor_header(value: bytes) -> TensorHeader | None:
    match = _HEADER.match(value)
    return _parse(match[0]) if match else None


@lru_cache(maxsize=1024)
def _parse(header: bytes) -> TensorHeader | None:
    [(code, length, dimensions, size)] = _HEADER.findall(header)
    if code[0] not in _DTYPES or length[0] != len(dimensions):
        return None
    shape = tuple(_number(dimension[3:]) for dimension in re.findall(_DIMENSION, dimensions))
    return TensorHeader(_DTYPES[code[0]], shape, len(header), len(header) + _number(size))


def _number(varint: bytes) -> int:
    return sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(varint))
