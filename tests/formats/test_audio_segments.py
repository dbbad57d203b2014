"""Records that name a part of a recording."""

import json

import numpy as np
import pytest

import tfr_ops
from tests.formats.test_audio import CLIP, sound
from tests.support.formats import LENIENT, checks, published, put_all, reasons, run_inferred, tarred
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
    manifest(
        project, {"offset": 71.5, "duration": 3.02}, {"offset": 2.5, "duration": 2}, {"offset": 1e308, "duration": 1}
    )

    result = published(project, CLIP | {"offset": "float64", "duration": "float32"}, **LENIENT)

    assert_clips(project, (0, 3))
    assert reasons(project, result) == ["span outside the audio"] * 2


@pytest.mark.parametrize(
    ("times", "declared", "segment"),
    [
        ({"offset": 1, "duration": 1}, False, {"start": "offset", "duration": "duration"}),
        ({"segment_start": 1, "segment_end": 2}, True, {"start": "segment_start", "end": "segment_end"}),
        ({"start": "00:00:01.000", "end": "00:02"}, True, {"start": "start", "end": "end"}),
        ({"start": 1, "end": 2}, True, {"start": "start", "end": "end"}),
        ({"Start_ms": 1000, "End_ms": 2000}, True, {"start": "Start_ms", "end": "End_ms", "unit": "milliseconds"}),
    ],
)
def test_times_that_are_in_doubt_block_until_the_spec_decides(project, times, declared, segment):
    manifest(project, times)
    features = {name: "string" if isinstance(time, str) else "float32" for name, time in times.items()}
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


@pytest.mark.parametrize(
    ("times", "span"),
    [
        ({"offset": "1.0", "duration": "0.5"}, (1, 1.5)),
        ({"offset": 2, "duration": None}, (2, 3)),
        ({"offset": 2, "duration": 1.3}, (2, 3)),
    ],
)
def test_times_as_text_without_an_end_or_a_little_past_it_are_obeyed(project, times, span):
    manifest(project, times)

    run_inferred(project)

    assert_clips(project, span)


@pytest.mark.parametrize("times", [{"offset": 2}, {"start": 2, "end": 3.5}])
def test_a_lone_offset_and_an_end_past_the_file_are_in_doubt(project, times):
    manifest(project, times)
    project.spec(CLIP | dict.fromkeys(times, "float32"))

    assert "segment" in checks(project.run())


def test_a_webdataset_sample_has_its_times_in_its_json(project):
    project.put("a.tar", tarred({"1.flac": sound(RECORDING, "flac"), "1.json": '{"offset": 1, "duration": 1}'}))

    published(
        project, {"clip": CLIP["clip"] | {"column": "flac"}, "json.offset": "float32", "json.duration": "float32"}
    )

    assert_clips(project, (1, 2))


def test_a_segment_must_name_features(project):
    manifest(project, {"start": 1, "end": 2})
    project.spec(
        {"clip": CLIP["clip"] | {"segment": {"start": "start", "end": "ends"}}, "start": "float32", "end": "float32"}
    )

    with pytest.raises(tfr_ops.UsageError, match=r'"ends", which is no feature. Did you mean "end"'):
        project.run()
