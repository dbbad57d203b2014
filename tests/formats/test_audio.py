"""Audio, against soundfile."""

import io

import numpy as np
import pytest

import tfr_ops
from tests.support.formats import LENIENT, checks, loaded, published, put_all, reasons, run_inferred
from tests.support.project import LIGHT
from tfr_ops.media import BadMedia
from tfr_ops.media.audio import normalise_audio
from tfr_ops.media.wav import decode_wav, encode_wav

pytestmark = pytest.mark.audio
FORMATS = ["wav", "flac", "ogg", "mp3"]
CLIP = {"clip": {"type": "audio", "sample_rate": 16000}}


def tone(seconds=0.5, rate=16000, hertz=440):
    return 0.3 * np.sin(2 * np.pi * hertz * np.arange(int(seconds * rate)) / rate)


def sound(samples, format="wav", rate=16000, **options):
    import soundfile

    soundfile.write(out := io.BytesIO(), samples, rate, format=format, **options)
    return out.getvalue()


def test_each_format_reads_back_as_soundfile_reads_it(any_project):
    import soundfile

    files = {f"{at}.{format}": sound(tone(0.2 + at / 10), format) for at, format in enumerate(FORMATS)}
    put_all(any_project, files | {"table.csv": "clip\n" + "\n".join(files) + "\n"})
    assert run_inferred(any_project)["features"] == CLIP
    batch = loaded(any_project, masks=True)
    assert batch["clip"].dtype == np.float32
    assert not batch["clip"][~batch["clip_mask"]].any()
    for name, samples, real in zip(files, batch["clip"], batch["clip_mask"], strict=True):
        theirs = soundfile.read(io.BytesIO(files[name]), dtype="float32")[0]
        np.testing.assert_allclose(samples[real], theirs, rtol=0, atol=0 if name[0] in "01" else 2**-15)
    assert loaded(any_project, pad_to={"clip": 9000})["clip"].shape == (4, 9000)
    dataset = tfr_ops.open_dataset(any_project.dataset)
    assert np.array_equal(dataset.preprocess([{"clip": data} for data in files.values()])["clip"], batch["clip"])


@pytest.mark.parametrize(("format", "options"), [*((it, {}) for it in FORMATS), ("ogg", {"subtype": "OPUS"})])
def test_a_file_is_refused_wherever_it_is_cut_or_holed(format, options):
    data = sound(np.random.default_rng(0).uniform(-0.3, 0.3, 48000), format, **options)
    assert len(decode_wav(normalise_audio(data, 16000).data)) == 48000
    pages = [at for at in range(1, len(data)) if data.startswith(b"OggS", at)]
    for size in [*range(0, len(data), len(data) // 40), *pages, len(data) - 1]:
        with pytest.raises(BadMedia):
            normalise_audio(data[:size], 16000)
    with pytest.raises(BadMedia):
        normalise_audio(data[: len(data) // 2] + data[len(data) // 2 + 1000 :], 16000)


def test_an_mp3_may_have_tags_and_need_not_state_its_length():
    data = sound(tone(2, 44100), "mp3", 44100, bitrate_mode="CONSTANT", compression_level=0.5)
    tagged = b"ID3\4\0\0\0\0\0\x0a" + bytes(10) + data + b"TAG" + bytes(125)
    assert normalise_audio(tagged, 16000) == normalise_audio(data, 16000)
    bare = data.replace(b"Info", bytes(4)).replace(b"Xing", bytes(4))
    assert len(decode_wav(normalise_audio(bare, 16000).data)) >= 32000
    with pytest.raises(BadMedia, match="inside a frame"):
        normalise_audio(bare[:-100], 16000)
    with pytest.raises(BadMedia, match="misstates its length"):
        normalise_audio(data + data, 16000)


def test_another_rate_keeps_the_pitch_and_does_not_alias():
    stereo = np.stack([2 * tone(1, 44100), tone(1, 44100, 15000)], axis=1)
    samples = decode_wav(normalise_audio(sound(stereo, rate=44100), 16000).data)
    np.testing.assert_allclose(samples[200:-200], tone(1)[200:-200], atol=1e-3)


def test_class_folders_with_bad_clips(project, tmp_path):
    put_all(
        project, {f"{split}/{label}/1.wav": sound(tone(), rate=8000) for split in ("train", "test") for label in "ab"}
    )
    assert run_inferred(project)["features"]["audio"] == {"type": "audio", "sample_rate": 8000}
    assert loaded(project, "test")["label"].tolist() == [0, 1]
    project.cli("head", project.dataset, "-n", 1, "--save", tmp_path / "out")
    assert (tmp_path / "out/0-audio.wav").read_bytes() == project.rows("train")[0]["audio"]
    bad = [sound(tone())[:-10], b"<html>", sound(tone(0)), sound(tone() * 30000, subtype="FLOAT")]
    put_all(project, {f"train/a/bad{at}.wav": data for at, data in enumerate(bad)})
    result = published(project, **LENIENT)
    assert reasons(project, result) == ["audio out of range", "damaged audio", "empty audio", "not audio"]
    assert "audio_upsampled" in checks(result)


@pytest.mark.tfdv
def test_tensorflow_alone_decodes_what_is_stored(project):
    import tensorflow as tf

    put_all(project, {"a.flac": sound(tone(), "flac"), "a.csv": "clip\na.flac\n"})
    published(project, CLIP, validation=LIGHT | {"tensorflow": True, "tfdv": True})
    dataset = tfr_ops.open_dataset(project.dataset)
    [record] = tf.data.TFRecordDataset(dataset.files())
    samples, rate = tf.audio.decode_wav(tf.io.parse_single_example(record, dataset.feature_spec())["clip"])
    assert (int(rate), samples[:, 0].numpy().tolist()) == (16000, loaded(project)["clip"][0].tolist())


def test_the_gate_notices_changes_in_the_sound(project):
    faults = {
        "are silent": lambda samples: 0 * samples,
        "are clipped": lambda samples: 30 * samples,
        "the loudness": lambda samples: samples / 10,
        "the duration": lambda samples: samples[: len(samples) // 4],
    }
    random = np.random.default_rng(0)
    project.spec(
        {"audio": {"type": "audio", "sample_rate": 1000}},
        uri="{partition}/",
        validation={"tensorflow": False, "tfdv": False},
    )

    def messages(day, change=np.array):
        for at in range(40):
            samples = random.normal(0, random.uniform(0.05, 0.1), random.integers(800, 1200))
            project.put(f"{day}/{at}.wav", encode_wav(change(samples), 1000))
        return " ".join(finding.message for finding in project.run(day).findings)

    assert [messages(f"2024-01-0{day}") for day in range(1, 6)] == [""] * 5
    for wording, change in faults.items():
        assert wording in messages("2024-01-06", change)


def test_init_proposes_a_rate_that_a_feature_may_have(project):
    put_all(project, {"slow.wav": encode_wav(tone(2, rate=500, hertz=50), 500), "table.csv": "clip\nslow.wav\n"})

    assert run_inferred(project)["features"] == {"clip": {"type": "audio", "sample_rate": 1000}}


def without_length(flac):
    """As an encoder writes it to a pipe: the 36 bits of its length are 0, and so is its checksum."""
    return flac[:21] + bytes([flac[21] & 0xF0]) + bytes(20) + flac[42:]


@pytest.mark.parametrize(
    "write",
    [
        lambda samples: without_length(sound(samples, "flac")),
        lambda samples: sound(samples, "rf64"),
        lambda samples: sound(samples, "wav", endian="BIG"),
    ],
)
def test_a_flac_of_unstated_length_and_the_other_kinds_of_wav_are_read_whole_or_refused_if_cut(write):
    samples = np.random.default_rng(0).integers(-9000, 9000, 100_000).astype(np.int16)
    data = write(samples)

    np.testing.assert_array_equal(decode_wav(normalise_audio(data, None).data) * 2**15, samples)
    with pytest.raises(BadMedia, match="damaged or cut short"):
        normalise_audio(data[:-1001], None)


@pytest.mark.parametrize("gains", [(1, -1), (-0.5, 1), (1, 1, -1, -1), (1, 0.5), (1, 0)])
def test_a_channel_of_the_wrong_polarity_does_not_cancel_the_others(gains):
    stored = decode_wav(normalise_audio(sound(np.outer(tone(), gains)), None).data)

    np.testing.assert_allclose(stored, tone() * np.abs(gains).mean(), atol=1e-4)


def test_an_hour_of_silence_is_refused_before_it_is_decoded():
    hour = sound(np.zeros(3600 * 8000, np.int16), "flac", rate=8000)

    with pytest.raises(BadMedia, match="over 500 times its size"):
        normalise_audio(hour, 16000)
