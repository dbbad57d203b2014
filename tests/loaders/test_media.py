"""Masks, audio and boxes through `source`, `transform` and `graph=True`."""

import io
import warnings
import wave
from unittest.mock import patch

import numpy as np
import pytest

from tests.loaders.samples import assert_same, encoded, noise, publish
from tfr_ops import UsageError

SIZES = (4, 6), (8, 3)


def clip(samples):
    with wave.open(data := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(np.arange(samples, dtype="<i2").tobytes())
    return data.getvalue()


@pytest.fixture
def media(project):
    features = {
        "image/encoded": "image",
        "image/object/bbox/xmax": {"type": "float32", "shape": [None]},
        "segments": {"type": "mask", "of": "image/encoded"},
        "clip": {"type": "audio", "sample_rate": 16000},
    }
    columns = {
        "image/encoded": [encoded(noise(*size)) for size in SIZES],
        "image/object/bbox/xmax": [[1.0], [0.5, 1.0]],
        "segments": [encoded(noise(*size)[..., 0]) for size in SIZES],
        "clip": [clip(5), clip(9)],
    }
    return publish(project, features, columns)


@pytest.mark.audio
def test_a_source_and_a_transform_give_them_as_a_batch_does(media):
    for record, batch in zip(media.source().__getitems__([0, 1]), media.to_numpy(batch_size=1), strict=True):
        for name, values in batch.items():
            assert_same(record[name], values[0], name)
    [found], [expected] = media.to_numpy(image_size=5, transform=lambda record, _: record), media.to_numpy(image_size=5)
    for name, values in expected.items():
        assert_same(found[name], values, name)
    with pytest.raises(UsageError, match="would move their boxes"):
        list(media.to_numpy(transform=lambda record, _: record))


@pytest.mark.audio
@pytest.mark.tensorflow
def test_the_graph_refuses_what_it_would_decode_differently(media):
    for features in (["segments"], ["clip"], ["image/encoded", "image/object/bbox/xmax"]):
        with pytest.raises(UsageError, match="graph=True cannot"):
            media.to_tf(features=features, graph=True)


@pytest.mark.audio
def test_decoding_threads_leave_the_warning_filters_of_the_training_job_alone(media):
    list(media.to_numpy(batch_size=1))  # The first use imports the decoders.

    # On leaving, it puts back the filters that it found, whatever another thread has set meanwhile.
    with patch.object(warnings, "catch_warnings", wraps=warnings.catch_warnings) as catching:
        batches = list(media.to_numpy(batch_size=1))

    assert (len(batches), catching.call_count) == (2, 0)
