"""Records that name a part of a recording."""

import json

import numpy as np
import pytest

import tfr_ops
from tests.formats.test_audio import CLIP, sound
from tests.support.formats import LENIENT, published, put_all, reasons, run_inferred
from tfr_ops.media.wav import decode_wav

pytestmark = pytest.mark.audio
RATE = 16_000
RECORDING = np.random.default_rng(0).integers(-9000, 9000, 3 * RATE).astype(np.int16)


def manifest(project, *records, samples=RECORDING):
    lines = "".join(json.dumps({"clip": "talk.flac"} | record) + "\n" for record in records)
    put_all(project, {"talk.flac": sound(samples, "flac"), "manifest.jsonl": lines})


def assert_clips(project, *spans):
    for row, (start, stop) in zip(project.rows(), spans, strict=True):
        np.testing.assert_array_equal(decode_wav(row["clip"]) * 2**15, RECORDING[int(start * RATE) : int(stop * RATE)])


def test_offset_and_duration_give_that_part_in_training_and_in_serving(project):
    records = [{"offset": 0.5, "duration": 1}, {"duration": 0.25}, {"offset": 2, "duration": None}]
    manifest(project, *records)

    run_inferred(project)

    assert_clips(project, (0.5, 1.5), (0, 0.25), (2, 3))
    dataset = tfr_ops.open_dataset(project.dataset)
    served = dataset.preprocess([records[0] | {"clip": sound(RECORDING, "flac")}], features=["clip"])
    np.testing.assert_array_equal(served["clip"][0], decode_wav(project.rows()[0]["clip"]))


def test_a_file_that_was_cut_already_is_kept_and_a_span_outside_it_is_a_bad_record(project):
    manifest(project, {"offset": 71.5, "duration": 3.02}, {"offset": 2.5, "duration": 1})

    result = published(project, CLIP | {"offset": "float32", "duration": "float32"}, **LENIENT)

    assert_clips(project, (0, 3))
    assert reasons(project, result) == ["span outside the audio"]


@pytest.mark.parametrize(
    ("times", "declared", "segment"),
    [
        ({"offset": 1, "duration": 1}, False, {"start": "offset", "duration": "duration"}),
        ({"start": 1, "end": 2}, True, {"start": "start", "end": "end"}),
        ({"Start_ms": 1000, "End_ms": 2000}, True, {"start": "Start_ms", "end": "End_ms", "unit": "milliseconds"}),
    ],
)
def test_times_that_are_in_doubt_block_until_the_spec_decides(project, times, declared, segment):
    manifest(project, times)
    features = dict.fromkeys(times, "float32")
    project.spec(CLIP | (features if declared else {}))
    result = project.run()
    [error] = [finding for finding in result.findings if finding.check == "segment"]
    assert (result.status, f"start: {segment['start']}" in error.message) == ("blocked", True)

    published(project, {"clip": CLIP["clip"] | {"segment": segment}} | features)
    assert_clips(project, (1, 2))
    published(project, {"clip": CLIP["clip"] | {"segment": False}} | features)
    assert_clips(project, (0, 3))


@pytest.mark.parametrize("times", [{"start": 30, "end": 33}, {"start": 30, "end": 40}, {"start": 0, "end": 3000}])
def test_times_in_the_recording_that_a_clip_was_cut_from_are_only_features(project, times):
    manifest(project, times)

    published(project, CLIP | dict.fromkeys(times, "float32"))

    assert_clips(project, (0, 3))


def test_a_segment_must_name_features(project):
    manifest(project, {"start": 1, "end": 2})
    project.spec(
        {"clip": CLIP["clip"] | {"segment": {"start": "start", "end": "ends"}}, "start": "float32", "end": "float32"}
    )

    with pytest.raises(tfr_ops.UsageError, match=r'"ends", which is no feature. Did you mean "end"'):
        project.run()
