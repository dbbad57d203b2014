"""Reads a shard as docs/format.md describes it, with no library."""

import gzip
import struct
from pathlib import Path


def read_examples(path, compression):
    """Each record's features, as lists of bytes, floats or integers."""
    data = Path(path).read_bytes()
    if compression == "gzip":
        data = gzip.decompress(data)
    while data:
        size = int.from_bytes(data[:8], "little")
        yield parse_example(data[12 : 12 + size])
        data = data[16 + size :]


def parse_example(example):
    [(_, features)] = fields(example)
    parsed = {}
    for _, entry in fields(features):
        (_, name), (_, feature) = fields(entry)
        [(kind, values)] = fields(feature)
        chunks = [chunk for _, chunk in fields(values)]
        parse = {1: list, 2: floats, 3: integers}[kind]
        parsed[name.decode()] = parse(chunks)
    return parsed


def floats(chunks):
    return [value for (value,) in struct.iter_unpack("<f", b"".join(chunks))]


def integers(chunks):
    data = b"".join(chunks)
    values = []
    while data:
        value, data = varint(data)
        values.append(value - 2**64 if value >= 2**63 else value)
    return values


def fields(message):
    """The number and the bytes of each field. In an Example all have a length."""
    found = []
    while message:
        tag, message = varint(message)
        size, message = varint(message)
        found.append((tag >> 3, message[:size]))
        message = message[size:]
    return found


def varint(data):
    """The number that the data starts with, and the rest."""
    value = 0
    for place, byte in enumerate(data):
        value |= (byte & 0x7F) << (7 * place)
        if byte < 0x80:
            return value, data[place + 1 :]
    raise ValueError("A number is cut short.")
