"""The events of a key before a time, against a plain search."""

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from tfr_ops.transforms.timelines import NO_KEY, KeyNumbers, Timelines

KEYS = st.none() | st.integers(-3, 3) | st.sampled_from([-(2**63), 2**63 - 1])
EVENTS = st.lists(st.tuples(KEYS, st.integers(-5, 5)), max_size=40)


def columns(events, kind):
    keys = pa.array([key for key, _ in events], pa.int64()).cast(kind)
    return keys, np.array([time for _, time in events], np.int64)


@given(EVENTS, EVENTS, st.none() | st.integers(1, 6), st.sampled_from([pa.int64(), pa.string()]))
def test_a_range_has_the_keys_earlier_events_by_time_and_then_as_given(events, queries, span, kind):
    keys, times = columns(events, kind)
    wanted, ends = columns(queries, kind)
    known = KeyNumbers(wanted)
    timelines = Timelines(known.of(keys), times)

    starts, stops = timelines.ranges(known.of(wanted), ends, span)

    for (key, end), start, stop in zip(queries, starts, stops, strict=True):
        of_key = [row for row, event in enumerate(events) if key is not None and event[0] == key]
        rows = [row for row in of_key if end - (span or 100) <= times[row] < end]
        assert timelines.order[start:stop].tolist() == sorted(rows, key=times.__getitem__)


def test_many_integer_keys_each_keep_their_own_number():
    keys = np.arange(-5000, 5000) << 32
    known = KeyNumbers(pa.array(keys))

    assert known.of(pa.array(keys[::-1])).tolist() == list(range(len(keys)))[::-1]
    assert set(known.of(pa.array(keys + 1))) == {NO_KEY}
