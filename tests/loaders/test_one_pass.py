"""The fast decoder agrees with the general decoder."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.loaders.samples import EVERY_TYPE, assert_same
from tfr_ops import DataError
from tfr_ops.loaders.one_pass import OnePass
from tfr_ops.records.arrays import spans_of
from tfr_ops.records.codec import arrow_schema, decode, encode
from tfr_ops.spec import Feature

ELEMENTS = {
    "int64": st.integers(-(2**63), 2**63 - 1),
    "float32": st.floats(width=32, allow_nan=False),
    "float64": st.floats(allow_nan=False),
    "bytes": st.binary(max_size=3) | st.just(b"long" * 50),
}
FEATURES = {
    f"{kind}{suffix}": Feature(type=kind, shape=shape, optional=True)
    for kind in ELEMENTS
    for suffix, shape in (("", ()), ("s", (3,)), ("é" * 70, (None,)))
}
FEATURES |= {f"{kind} steps": Feature(type=kind, shape=(None,), optional=True, feature_list=True) for kind in ELEMENTS}
FEATURES["raw"] = Feature(type="tensor", dtype="int64", shape=(None,), optional=True)
FEATURES["raws"] = Feature(type="tensor", dtype="float32", shape=(3,))


def values(feature):
    element = ELEMENTS[feature.dtype or feature.type]
    shortest = 0 if feature.variable else feature.size
    value = st.lists(element, min_size=shortest, max_size=3) if feature.shape else element
    return st.none() | value if feature.optional else value


ROWS = st.fixed_dictionaries({name: values(feature) for name, feature in FEATURES.items()})


def encoded(rows):
    return encode(pa.Table.from_pylist(rows, arrow_schema(FEATURES)), FEATURES)


def as_lists(decoded, feature):
    if feature.variable:
        rows = [part.tolist() for part in np.split(decoded.values, np.cumsum(decoded.counts)[:-1])]
    else:
        rows = decoded.values.reshape(-1, *feature.shape).tolist()
    return [row if present else None for row, present in zip(rows, decoded.present, strict=True)]


@settings(max_examples=50)
@given(st.lists(ROWS, min_size=1, max_size=4), st.sets(st.sampled_from(sorted(FEATURES))))
def test_one_pass_reads_everything_that_the_encoder_writes(rows, wanted):
    found = OnePass(FEATURES, wanted).decode(spans_of(encoded(rows)))

    assert {name: as_lists(decoded, FEATURES[name]) for name, decoded in found.items()} == {
        name: [row[name] for row in rows] for name in wanted
    }


def test_altered_bytes_are_rejected_or_read_as_the_general_decoder_reads_them():
    row = {"int64": -5, "int64s": [1, 300, 2], "float32": 1.5, "float64s": [1, 2, 3], "bytes": b"ab", "raws": [1, 2, 3]}
    row |= {name: [b"a", b""] if "bytes" in name else [1, 300] for name in FEATURES if FEATURES[name].variable}
    record = encoded([row])[0].as_py()
    reader = OnePass(FEATURES, FEATURES)
    outcomes = set()
    for at in range(len(record)):
        for altered in [record[:at], *(record[:at] + bytes([byte]) + record[at + 1 :] for byte in (0, 0x12, 0xFF))]:
            spans = spans_of(pa.array([altered], pa.large_binary()))
            found = reader.decode(spans)
            outcomes.add(len(found))
            if found:
                general = decode(spans, {name: FEATURES[name] for name in found}).to_pydict()
                np.testing.assert_equal({name: as_lists(found[name], FEATURES[name]) for name in found}, general)

    assert outcomes >= {0, len(FEATURES) - 1, len(FEATURES)}


@pytest.mark.parametrize(
    ("read_as", "fault"),
    [
        (Feature(type="string", shape=(None,)), "is not of type string"),
        (Feature(type="bytes", shape=(None, 2)), "does not have the shape"),
        (Feature(type="float64", shape=(None,)), "is not of type float64"),
        (Feature(type="int64", shape=(None,)), "is not an int64_list"),
        (Feature(type="tensor", dtype="int16", shape=(None,)), "is not raw int16 values"),
        (Feature(type="tensor", dtype="uint8", shape=(2,)), "does not have the shape"),
    ],
)
def test_a_list_that_does_not_fit_its_feature_is_left_for_the_general_decoder_to_explain(read_as, fault):
    written = {"items": Feature(type="bytes", shape=(None,))}
    spans = spans_of(encode(pa.table({"items": [[b"\xff"]]}), written))

    assert OnePass({"items": read_as}, ["items"]).decode(spans) == {}
    with pytest.raises(DataError, match=fault):
        decode(spans, {"items": read_as})


def test_batches_are_the_same_when_one_pass_falls_back(every_type, monkeypatch):
    monkeypatch.setattr(OnePass, "decode", lambda self, records: {})

    [batch] = every_type.to_numpy()

    for name, (_, _, expected) in EVERY_TYPE.items():
        assert_same(batch[name], expected, name)
