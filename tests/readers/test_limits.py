"""Sources that decode to far more than they hold."""

import gzip
import io
import json

import numpy as np
import pytest
from PIL import Image

from tests.formats.test_audio import CLIP, sound, tone
from tests.support.formats import LENIENT, published, put_all, reasons, tarred, zipped
from tests.support.images import encoded
from tests.support.project import shard_bytes
from tfr_ops import limits
from tfr_ops.media import BadMedia
from tfr_ops.media.npy import read_npy
from tfr_ops.readers.python_rows import columns_of
from tfr_ops.stages.convert import unit


def blocked_by_the_ratio(project):
    project.spec({"text": "string"})
    result = project.run()
    assert (result.status, result.records.published) == ("blocked", 0)
    return any("grows to over 500 times" in finding.message for finding in result.findings)


@pytest.mark.parametrize("pack", [dict, lambda files: {"all.zip": zipped(files)}])
def test_many_small_bombs_count_as_one(project, pack):
    bomb = gzip.compress(b"text\n" + (b"a" * 99_999 + b"\n") * 80)
    put_all(project, pack({f"{number}.csv.gz": bomb for number in range(40)}))

    assert blocked_by_the_ratio(project)


@pytest.mark.parametrize("name", ["all.zip", "all.tar.gz"])
def test_the_ratio_of_a_compressed_member_counts_from_its_archive(project, name):
    inner = gzip.compress(b"text\n" + (b"a" * 999 + b"\n") * 8000, compresslevel=1)
    files = {f"{number}.csv.gz": inner for number in range(40)}
    project.put(name, zipped(files) if name.endswith("zip") else tarred(files, "w:gz"))

    assert 8_000_000 / len(inner) < limits.MAX_RATIO
    assert blocked_by_the_ratio(project)


def test_one_small_file_may_have_any_ratio(project):
    project.put("a.csv.gz", gzip.compress(b"text\n" + (b"a" * 999 + b"\n") * 8000))

    assert published(project, {"text": "string"}).records.published == 8000


@pytest.mark.parametrize("shape", [(0, 2**40), (0, 2**70), (2**40,), (1,) * 100, (-1, -1), (True,)])
def test_an_npy_header_with_an_impossible_shape_is_a_bad_file(shape):
    header = {"descr": "|u1", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)

    with pytest.raises(BadMedia):
        read_npy(file.getvalue() + bytes(1 if 0 not in shape else 0))


@pytest.mark.audio
def test_decoded_files_are_handed_on_in_parts_that_give_the_same_shards(project, monkeypatch):
    clips = {f"{number}.flac": sound(tone(hertz=200 + number), "flac") for number in range(9)} | {"4.flac": b"no"}
    numbers = [number if number != 7 else "x" for number in range(9)]
    put_all(
        project,
        clips | {"a.csv": "clip,n\n" + "".join(f"{clip},{n}\n" for clip, n in zip(clips, numbers, strict=True))},
    )
    features = CLIP | {"n": "int64"}
    whole = published(project, features, **LENIENT)
    parts = []
    add_part = unit._Converter._add_part
    monkeypatch.setattr(
        unit._Converter, "_add_part", lambda *given: parts.append(len(given[2].table)) or add_part(*given)
    )
    monkeypatch.setattr(limits, "CHUNK_SIZE", 30_000)

    in_parts = published(project, features, name="parts", **LENIENT)

    assert (parts, shard_bytes(in_parts), in_parts.records) == ([2, 2, 2, 1], shard_bytes(whole), whole.records)
    assert reasons(project, whole) == ["not an int64", "not audio"]


@pytest.mark.audio
def test_many_silent_clips_count_as_one(project, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RATIO_FROM", 2**20)
    silence = sound(np.zeros(15 * 16000, np.int16), "flac")
    put_all(project, {f"a/{number}.flac": silence for number in range(4)})

    assert reasons(project, published(project, source={"format": "audio_folder"}, **LENIENT)) == ["audio too long"] * 3


@pytest.mark.parametrize(
    ("limit", "size"), [("readers.file_columns.MAX_RECORD_SIZE", 5000), ("limits.MAX_RATIO_FROM", 2**22)]
)
def test_a_list_of_images_is_bounded_as_a_whole(project, monkeypatch, limit, size):
    monkeypatch.setattr(f"tfr_ops.{limit}", size)
    project.put("1.png", encoded(Image.new("L", (1000, 1000)), "PNG"))
    project.put("a.jsonl", "\n".join(json.dumps({"frames": ["1.png"] * count}) for count in (2, 20)))

    result = published(project, {"frames": {"type": "image", "shape": [None]}}, uri="a.jsonl", **LENIENT)

    assert (result.records.published, reasons(project, result)) == (1, ["record too large"])


def test_maps_within_maps_give_the_wanted_column_and_not_one_for_each_key():
    records = [{"a": {f"b{at % 100}": {f"c{key}": {f"d{at}": at} for key in range(30)}}} for at in range(3000)]

    columns = columns_of(records, {"a.b99.c29.d2999"})

    assert columns["a.b99.c29.d2999"].to_pylist() == [None] * 2999 + [2999]
    assert len(columns) < 10_000
