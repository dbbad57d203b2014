"""Images of 16 bits are loaded by their upper 8, so values that do not reach those must not be published."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import tfr_ops
from tests.support.formats import loaded, published, put_all, run_inferred, tarred
from tests.support.images import encoded


def values(bits, seed=0, channels=()):
    return np.random.default_rng(seed).integers(0, 2**bits, (8, 8, *channels), np.uint16)


def grey(bits, seed=0, format="PNG"):
    return encoded(Image.fromarray(values(bits, seed)), format)


def colour(bits, seed=0):
    """Pillow writes no colour of 16 bits."""
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values(bits, seed, [3]))
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", 8, 8, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def assert_blocked(project, feature=None):
    result = project.run()
    [error] = [finding for finding in result.findings if finding.severity == "error"]
    assert (result.status, error.check, error.feature) == ("blocked", "bit_depth", feature)
    assert "0.png" in error.message or "0.tif" in error.message
    assert "Scale them to the full range" in error.message


@pytest.mark.parametrize(
    ("ending", "data"),
    [("png", grey(10)), ("png", grey(14)), ("png", grey(8)), ("tif", grey(12, format="TIFF")), ("png", colour(10))],
    ids=["10 bits", "14 bits", "8 bits", "12 bits in a TIFF", "10 bits in colour"],
)
def test_low_values_in_16_bits_block_the_build(project, ending, data):
    put_all(project, {f"cat/0.{ending}": data, f"dog/0.{ending}": data})
    project.spec(source={"format": "image_folder"}, transforms=[{"resize": {"size": [4, 4]}}])
    assert_blocked(project)


def test_each_feature_of_a_table_is_judged_alone_and_bytes_keep_the_values(project):
    put_all(project, {"0.png": grey(10), "photo.png": grey(16), "list.csv": "depth,photo\n0.png,photo.png\n"})
    project.spec({"depth": "image", "photo": "image"})
    assert_blocked(project, "depth")
    published(project, {"depth": {"type": "bytes", "file": True}, "photo": "image"})
    assert np.array_equal(Image.open(io.BytesIO(project.rows()[0]["depth"])), values(10))


def test_photos_of_16_bits_are_published_though_one_is_dark(project, tmp_path):
    photos = [grey(16, 0), grey(10, 1), colour(16, 2)]
    put_all(project, {f"cat/{at}.png": data for at, data in enumerate(photos)})
    result = published(project, source={"format": "image_folder"})
    assert ([row["image"] for row in project.rows()], result.findings) == (photos, [])
    [batch] = tfr_ops.open_dataset(project.dataset, cache_dir=tmp_path / "cache").to_numpy("train", 3)
    assert np.array_equal(batch["image"][2], values(16, 2, [3]) >> 8)


def test_a_hot_pixel_does_not_hide_low_values(project):
    pixels = values(10)
    pixels[0, 0] = 2**16 - 1
    project.put("cat/0.png", encoded(Image.fromarray(pixels), "PNG"))
    project.spec(source={"format": "image_folder"})
    assert_blocked(project)


@pytest.mark.parametrize(
    ("files", "name", "kind"),
    [
        ({"a.tar": tarred({"0.png": grey(16), "0.depth.png": grey(12)})}, "depth.png", "bytes"),
        ({"a.tar": tarred({"0.gt.png": grey(12), "0.cls": "1"})}, "gt.png", "mask"),
        ({"0.png": grey(12), "list.csv": "depth,n\n0.png,1\n"}, "depth", "bytes"),
    ],
)
def test_init_writes_a_type_that_keeps_low_values(project, files, name, kind):
    put_all(project, files)
    assert kind in str(run_inferred(project)["features"][name])
    assert np.array_equal(Image.open(io.BytesIO(project.rows()[0][name])), values(12))


def test_the_finding_names_the_member_and_a_mask_keeps_its_values(project):
    project.put("a.tar", tarred({"0.depth.png": grey(12)}))
    project.spec({"depth.png": "image"}, source={"format": "webdataset"})
    [error] = project.run().findings
    assert '"depth.png"' in error.message and "`mask`" in error.message
    published(project, {"depth.png": "mask"}, source={"format": "webdataset"})
    assert np.array_equal(loaded(project)["depth.png"], [values(12)])


def test_init_says_that_low_values_in_a_folder_will_block_the_run(project):
    put_all(project, {"cat/0.tif": grey(12, format="TIFF"), "dog/0.tif": grey(12, format="TIFF")})
    assert "That blocks a run" in " ".join(project.cli("init", f"{project.raw}/").output.split())
