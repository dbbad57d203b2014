"""Properties that must hold for any bytes. Each check raises if its property does not hold."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
from google.protobuf.message import DecodeError

from tests.records.protos import SequenceExample, comparable, content
from tests.support import wire
from tfr_ops.errors import DataError
from tfr_ops.readers.tfrecord.columns import Columns
from tfr_ops.records.arrays import spans_of
from tfr_ops.records.codec import decode
from tfr_ops.records.compression import decompress, detect_compression
from tfr_ops.records.framing import frame, payloads, read_frames
from tfr_ops.records.parsing import ABSENT, MALFORMED, MIXED, Examples
from tfr_ops.records.salvage import FileDamage, Frames, salvage
from tfr_ops.records.survey import LIST_NAMES, Survey
from tfr_ops.spec import Feature


def check_examples(records, features, counts):
    array = pa.array(records, pa.large_binary())
    for record, ours in zip(records, _our_readings(array), strict=True):
        theirs = _protobufs_reading(record)
        counts["rejected" if ours is None else "read"] += 1
        if ours != theirs:
            assert _is_ambiguous(record), f"{record!r}: we read {ours} and protobuf {theirs}"
            counts["ambiguous"] += 1
    for row in range(0, len(records), 20):
        with suppress(DataError):
            decode(spans_of(array[row : row + 2]), features).validate(full=True)
        _check_singles(Examples(spans_of(array[row : row + 1])))
    indexes = np.arange(len(records))
    chunks = list(Columns(features).chunks("f", Frames(frame(array), indexes, indexes)))
    for chunk in chunks:
        chunk.table.validate(full=True)
    assert sum(len(chunk.positions) + len(chunk.rejects) for chunk in chunks) == len(records)


def _check_singles(examples):
    for name in examples.names:
        for kind in LIST_NAMES:
            if (short := examples.singles(name, kind)) is not None:
                assert comparable(short.to_pylist()) == comparable(examples.column(name, kind).values.to_pylist())


def some_features(random):
    kinds = [{"type": kind} for kind in ("int64", "bool", "float32", "float64", "string", "bytes", "timestamp")]
    kinds += [{"type": "class_label", "names": ("a", "b")}, {"type": "tensor", "dtype": "float16", "shape": (None,)}]
    shape = random.choice([(), (2,), (None,), (None, 2)])
    return {name: Feature(**{"shape": shape, **random.choice(kinds)}) for name in random.sample(["a", "ab", "é"], 2)}


def _our_readings(array):
    for batch in Survey().batches(spans_of(array)):
        readings = [None if row in batch.faults else {} for row in range(len(batch.context.malformed))]
        for examples in (batch.context, batch.lists):
            for name in examples.names:
                kinds = examples.shape(name).kinds.tolist()
                columns = {kind: examples.column(name, kind) for kind in LIST_NAMES.keys() & kinds}
                values = {kind: comparable(column.values.to_pylist()) for kind, column in columns.items()}
                steps = np.array(examples.steps(name)).T.tolist() if examples is batch.lists else None
                for row, kind in enumerate(kinds):
                    if kind in (MALFORMED, MIXED):
                        readings[row] = None
                    elif kind != ABSENT and readings[row] is not None:
                        held = values[kind][slice(*columns[kind].offsets[row : row + 2])] if kind else []
                        readings[row][name, bool(steps)] = (LIST_NAMES.get(kind), held, *(steps[row] if steps else ()))
        yield from readings


def _protobufs_reading(record):
    try:
        message = SequenceExample.FromString(record)
    except DecodeError:
        return None
    reading = {(name, False): content(feature) for name, feature in message.features.entries.items()}
    for name, feature_list in message.lists.entries.items():
        steps = [content(feature) for feature in feature_list.feature]
        kinds, widths = {kind for kind, _ in steps if kind} or {None}, [len(values) for _, values in steps] or [0]
        if len(kinds) > 1:
            return None
        values = [value for _, values in steps for value in values]
        reading[name, True] = (kinds.pop(), values, len(steps), min(widths), max(widths))
    return reading


class _Ambiguous(Exception):
    pass


def _is_ambiguous(record):
    """Return whether the record has an encoding that no writer produces, and on which parsers disagree.

    protobuf's parsers and TensorFlow's differ on a group, a padded tag or length, a map entry with more than a key and
    a value, and a broken value that is replaced.
    """
    try:
        for number in (1, 2):
            keys = []
            for entry in _messages(b"".join(_messages(record, number)), 1):
                tags = [tag for tag, _ in _fields(entry)]
                if len(set(tags)) < len(tags) or set(tags) - {0x0A, 0x12}:
                    raise _Ambiguous
                keys.append(b"".join(_messages(entry, 1)))
                for value in _messages(entry, 2):
                    for feature in _messages(value, 1) if number == 2 else [value]:
                        [list(_fields(values)) for kind in (1, 2, 3) for values in _messages(feature, kind)]
            if len(set(keys)) < len(keys) and _protobufs_reading(record) is None:
                raise _Ambiguous
    except _Ambiguous:
        return True
    return False


def _messages(data, number):
    return [value for tag, value in _fields(data) if tag == number << 3 | 2]


def _fields(data):
    def varint(at, most):
        size = next((count for count, byte in enumerate(data[at:], 1) if byte < 0x80), len(data))
        if most < size <= 10:
            raise _Ambiguous
        return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(data[at : at + size])), at + size

    at = 0
    while at < len(data):
        tag, at = varint(at, 4)
        if tag & 7 == 3:
            raise _Ambiguous
        size, at = (
            varint(at, 4) if tag & 7 == 2 else ({0: varint(at, 10)[1] - at, 1: 8, 5: 4}.get(tag & 7, len(data)), at)
        )
        yield tag, data[at : at + size]
        at += size


def check_file(data, plain, block_size, counts):
    blocks = [data[at : at + block_size] for at in range(0, len(data), block_size)]
    compression, strict, whole = detect_compression(data), [], False
    with suppress(DataError):
        for frames in read_frames(decompress(blocks, compression, "f"), "f"):
            strict += payloads(frames).gather().to_pylist()
        whole = True
    items = list(salvage(blocks, compression))
    valid = [item for item in items if not isinstance(item, FileDamage)]
    saved = [record for item in valid for record in payloads(item.frames).gather().to_pylist()]
    counts["whole files" if whole else "damaged files"] += 1
    assert saved[: len(strict)] == strict and whole == (len(valid) == len(items)), data
    if plain is not None and (compression == "none") == (plain == data):
        assert (strict, whole) == _plain_reading(plain), data
        offsets = [offset for item in valid for offset in item.offsets.tolist()]
        assert all(plain.startswith(wire.tfrecord([record]), at) for record, at in zip(saved, offsets, strict=True)), (
            data
        )


def _plain_reading(data):
    records = []
    while data:
        record = data[12 : 12 + int.from_bytes(data[:8], "little")]
        if not data.startswith(wire.tfrecord([record])):
            break
        records.append(record)
        data = data[len(record) + 16 :]
    return records, not data
