"""Features with `file: true`, and lists of images."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import tfr_ops
from tests.support.formats import (
    LENIENT,
    checks,
    loaded,
    npy,
    picture,
    pixels,
    published,
    put_all,
    reasons,
    run_inferred,
)

TENSOR = {"type": "tensor", "dtype": "float32", "shape": [2, 3], "file": True}
VALUES = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_bytes_text_and_arrays_are_read_and_pinned(any_project):
    put_all(any_project, {"1.bin": b"\0\xff", "1.txt": " café\n", "1.npy": npy(np.asfortranarray(VALUES, ">f4"))})
    any_project.put("table.jsonl", '{"blob": "1.bin", "text": "1.txt", "array": "1.npy"}\n')
    features = {"blob": {"type": "bytes", "file": True}, "text": {"type": "string", "file": True}, "array": TENSOR}
    published(any_project, features)
    batch = loaded(any_project)
    assert (batch["blob"][0], batch["text"][0].decode(), batch["array"].tolist()) == (
        b"\0\xff",
        " café\n",
        [VALUES.tolist()],
    )
    request = {"blob": b"\0\xff", "text": " café\n".encode(), "array": VALUES}
    served = tfr_ops.open_dataset(any_project.dataset).preprocess(request)
    assert all(np.array_equal(served[name], batch[name]) for name in features)
    assert any_project.run().status == "unchanged"
    any_project.put("1.txt", "new")
    assert (any_project.run().status, any_project.rows()[0]["text"]) == ("published", "new")


def test_bad_arrays_are_quarantined_and_nothing_is_unpickled(project, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "unpickled"), "w")

    files = {"good": npy(VALUES), "pickle": npy(np.array([Trap()])), "cut": npy(VALUES)[:-1], "text": b"1 2"}
    files |= {"turned": npy(VALUES.T), "fraction": npy(VALUES + 0.5)}
    put_all(project, {f"{name}.npy": data for name, data in files.items()})
    project.put("a.csv", "x\n" + "".join(f"{name}.npy\n" for name in [*files, "absent", "../outside"]))
    result = published(project, {"x": TENSOR | {"dtype": "int32"}}, **LENIENT)
    assert (result.records.published, result.records.quarantined) == (1, 7)
    expected = {
        "unsupported .npy file",
        "damaged .npy file",
        "wrong shape",
        "file not found",
        "path outside the source",
    }
    assert expected < set(reasons(project, result))
    assert not (tmp_path / "unpickled").exists()


def test_paths_that_are_stored_as_bytes_get_a_warning(project):
    project.put("a.csv", "x\na.wav\n")
    assert checks(published(project, {"x": "bytes"})) == {"paths"}


def test_init_finds_arrays_of_varying_length(project):
    put_all(project, {"a.npy": npy(VALUES), "b.npy": npy(VALUES[:1]), "a.csv": "x\na.npy\nb.npy\n"})
    assert run_inferred(project)["features"] == {"x": TENSOR | {"shape": [None, 3]}}


@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet"])
def test_a_list_of_images_is_a_clip(project, format, tmp_path):
    clips = [[0, 1, 2], [3]]
    put_all(project, {f"{at}.png": picture(at) for at in range(4)})
    paths = [[f"{at}.png" for at in clip] for clip in clips]
    if format == "parquet":
        pq.write_table(pa.table({"clip": [list(map(picture, clip)) for clip in clips]}), f"{project.raw}/a.parquet")
    elif format == "csv":
        project.put("a.csv", "clip\n" + "".join(f'"{own}"\n' for own in paths))
    else:
        project.put("a.jsonl", "".join(json.dumps({"clip": own}) + "\n" for own in paths))
    assert run_inferred(project, f"a.{format}")["features"] == {"clip": {"type": "image", "shape": [None]}}
    batch = loaded(project, masks=True)
    assert batch["clip_mask"].tolist() == [[True] * 3, [True, False, False]]
    assert np.array_equal(batch["clip"][batch["clip_mask"]], [pixels(picture(at)) for at in range(4)])
    project.cli("head", project.dataset, "--save", tmp_path / "out")
    assert Image.open(tmp_path / "out/0-clip.gif").n_frames == 3


def test_frames_are_resized_and_must_have_one_size(project):
    put_all(project, {"a.png": picture(), "b.png": picture(1, 8, 8)})
    lists = ["a.png", "a.png"], [], ["a.png", "b.png"], ["a.png", "c.png"], ["a.png", None]
    project.put("a.jsonl", "".join(json.dumps({"clip": own}) + "\n" for own in lists))
    result = published(
        project, {"clip": {"type": "image", "shape": [None]}}, transforms=[{"resize": {"size": [4, 6]}}], **LENIENT
    )
    assert reasons(project, result) == ["frames of several sizes", "image not found", "missing"]
    assert loaded(project, pad_to=5)["clip"].shape == (2, 5, 4, 6, 3)


@pytest.mark.parametrize(("step", "options"), [("vocabulary", {}), ("hash", {"buckets": 2})])
def test_arrays_from_files_can_be_turned_into_ids(project, step, options):
    put_all(project, {"1.npy": npy(np.arange(3)), "table.csv": "x\n1.npy\n"})
    features = {"x": {"type": "int64", "shape": [3], "file": True}}
    project.spec(features, transforms=[{step: {"features": ["x"]} | options}])

    assert project.run().status == "published"
