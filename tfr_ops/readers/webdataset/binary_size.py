"""What MessagePack or CBOR will take once it is parsed. Neither library can bound that, and one byte may be a value.

Both are a row of items whose first byte says how to get to the next, so a table for each is enough to count them.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from tfr_ops.compiled import kernel
from tfr_ops.limits import MAX_RECORD_SIZE, check_size
from tfr_ops.readers.parsed_size import CONTAINER_SIZE, VALUE_SIZE


class _Item(NamedTuple):
    """What follows an item's first byte."""

    fixed: int = 0
    """The bytes that it always has."""
    length_width: int = 0
    """The bytes of a length, which as many further bytes follow."""
    memory: int = VALUE_SIZE


def check_binary_size(format: str, data: bytes) -> None:
    """Raises PastLimit."""
    if len(data) * CONTAINER_SIZE > MAX_RECORD_SIZE:
        check_size(_memory(np.frombuffer(data, np.uint8), _items(format)))


@cache
def _items(format: str) -> np.ndarray:
    describe = _cbor_item if format == "CBOR" else _message_pack_item
    return np.array([describe(first) for first in range(256)], np.int64)


def _cbor_item(first: int) -> _Item:
    """The upper three bits are the type. The others are a number up to 23, or say how wide the number is."""
    major_type, number = divmod(first, 32)
    width = {24: 1, 25: 2, 26: 4, 27: 8}.get(number, 0)
    is_string = major_type in (2, 3)
    is_list_map_or_tag = major_type in (4, 5, 6)
    if is_string:
        return _Item(fixed=number) if number < 24 else _Item(length_width=width)
    return _Item(fixed=width, memory=CONTAINER_SIZE if is_list_map_or_tag else VALUE_SIZE)


def _message_pack_item(first: int) -> _Item:
    containers = dict.fromkeys(range(0x80, 0xA0), 0) | {0xDC: 2, 0xDD: 4, 0xDE: 2, 0xDF: 4}
    short_strings = {0xA0 + length: length for length in range(32)}
    numbers = {0xCA: 4, 0xCB: 8, 0xCC: 1, 0xCD: 2, 0xCE: 4, 0xCF: 8, 0xD0: 1, 0xD1: 2, 0xD2: 4, 0xD3: 8}
    short_extensions = {0xD4: 2, 0xD5: 3, 0xD6: 5, 0xD7: 9, 0xD8: 17}
    strings = {0xC4: 1, 0xC5: 2, 0xC6: 4, 0xD9: 1, 0xDA: 2, 0xDB: 4}
    extensions = {0xC7: 1, 0xC8: 2, 0xC9: 4}
    if first in containers:
        return _Item(fixed=containers[first], memory=CONTAINER_SIZE)
    if first in extensions:
        return _Item(fixed=1, length_width=extensions[first])
    return _Item((short_strings | numbers | short_extensions).get(first, 0), strings.get(first, 0))


@kernel
def _memory(data: np.ndarray, items: np.ndarray) -> int:
    total = 0
    at = 0
    while at < len(data):
        fixed, length_width, memory = items[data[at]]
        length = 0
        for byte in data[at + 1 : at + 1 + length_width]:
            length = min(length << 8 | byte, len(data))
        at += 1 + length_width + length + fixed
        total += memory
    return total
