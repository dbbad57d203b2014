"""WebDataset shards and loose files, against the webdataset library."""

import gzip
import io
import os
import subprocess
import sys
import tarfile

import numpy as np
import pytest

import tfr_ops
from tests.support.formats import (
    LENIENT,
    as_bytes,
    checks,
    loaded,
    npy,
    picture,
    pixels,
    published,
    put_all,
    reasons,
    run_inferred,
    tarred,
    upload,
)

FEATURES = {"png": "image", "label": {"type": "int64", "column": "cls"}}
SAMPLES = {f"{at}.{ending}": data for at in range(4) for ending, data in (("png", picture(at)), ("cls", str(at)))}


@pytest.mark.webdataset
def test_shards_read_back_as_the_library_reads_them(any_project, tmp_path):
    import webdataset

    (folder := tmp_path / "shards").mkdir()
    for shard, name in enumerate(["a-0.tar", "a-1.tar.gz"]):
        with webdataset.TarWriter(str(folder / name)) as writer:
            for at in range(3 * shard, 3 * shard + 3):
                sample = {"png": pixels(picture(at)), "seg.png": np.full((24, 32), at, np.uint8), "cls": at}
                sample |= {"txt": f"café {at}", "json": {"size": {"x": at / 2}, "tags": ["a"] * at}}
                writer.write({"__key__": f"v1.0/{at}", "npy": np.float32([at, 0.1]), **sample})
    upload(any_project, folder)
    features = run_inferred(any_project)["features"]
    assert (features["seg.png"]["type"], features["npy"]["dtype"]) == ("mask", "float32")
    paths = sorted(map(str, folder.iterdir()))
    theirs, ours = list(webdataset.WebDataset(paths, shardshuffle=False).decode("rgb8")), loaded(any_project)
    for name in ("png", "cls", "npy"):
        assert np.array_equal(ours[name], [sample[name] for sample in theirs])
    assert np.array_equal(ours["seg.png"], [sample["seg.png"][..., 0] for sample in theirs])
    texts = [(row["key"], row["txt"], row["json.size.x"], row["json.tags"]) for row in any_project.rows()]
    assert texts == [(it["__key__"], it["txt"], it["json"]["size"]["x"], it["json"]["tags"]) for it in theirs]


def test_loose_files_that_share_a_stem(any_project):
    for at, ending in enumerate(["png", "jpg", "png"]):
        put_all(
            any_project, {f"{at}.{ending}": picture(at), f"{at}.txt": f"photo {at}", f"{at}.json": f'{{"n": {at}}}'}
        )
    assert run_inferred(any_project)["source"]["format"] == "webdataset"
    expected = [{"key": str(at), "image": picture(at), "txt": f"photo {at}", "json.n": at} for at in range(3)]
    assert any_project.rows() == expected


def test_the_names_of_shards_give_splits(project):
    put_all(project, {"train-0.tar": tarred(SAMPLES), "val-0.tar": tarred(SAMPLES)})
    published(project, FEATURES, uri="*.tar")
    assert (len(project.rows("train")), len(project.rows("val"))) == (4, 4)


def test_bad_samples_are_quarantined_one_by_one(project):
    more = [("4.png", picture()), ("5.png", picture()), ("5.cls", "1"), ("5.cls", "2"), ("6.png", "x"), ("6.cls", "1")]
    project.put(
        "a.tar", tarred([*SAMPLES.items(), *more, ("6.extra", ""), ("7.png", picture()), ("7.cls", "1"), ("7.b", "")])
    )
    result = published(project, FEATURES, **LENIENT)
    assert reasons(project, result) == ["missing member", "not an image", "repeated member"]
    assert (result.records.read, result.records.published) == (8, 5)
    assert project.quarantine(result)[0].describe().startswith('a.tar, record 4: the sample "4" has no .cls, only .png')
    assert "undeclared_column" in checks(result)


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_cut_shard_blocks_and_the_counts_add_up(project, mode):
    data = tarred(SAMPLES, mode)
    for size in (200, 4096, 4096 + 512, 7000):  # The second is between two samples of the plain tar.
        project.put("a.tar", data[:size])
        project.spec(FEATURES, source={"format": "webdataset"}, **LENIENT)
        result = project.run()
        assert (result.status, result.records.balanced, result.records.quarantined) == ("blocked", True, 1)
        assert any("a.tar is cut short" in finding.message for finding in result.findings)


def test_a_path_in_a_sample_is_not_followed(project):
    put_all(project, {"a.tar": tarred({"1.json": '{"path": "b.png"}'}), "b.png": picture()})
    project.spec({"photo": {"type": "image", "column": "json.path"}}, uri="a.tar", source={"format": "webdataset"})
    assert reasons(project, project.run()) == ["path in a sample"]


def test_concatenated_tars_are_read_to_the_end(project):
    project.put("a.tar", tarred(SAMPLES) + tarred({"9.png": picture(), "9.cls": "9"}))
    published(project, FEATURES)
    assert [row["label"] for row in project.rows()] == [0, 1, 2, 3, 9]


@pytest.mark.skipif(not os.environ.get("TFR_OPS_LONG"), reason="writes 7 GB; set TFR_OPS_LONG")
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_flat_from_200_megabytes_to_2_gigabytes(project):
    script = (
        "import sys, tfr_ops; assert tfr_ops.run(sys.argv[1], workers=1).status == 'published';"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"  # getrusage would count our own peak.
    )
    random, peaks = np.random.default_rng(0), []
    project.put("a.tar", b"")
    for samples in (2_000, 20_000):
        with tarfile.open(f"{project.raw}/a.tar", "w") as tar:
            for at in range(samples):
                for ending, data in (("bin", random.bytes(100_000)), ("cls", b"1")):
                    member = tarfile.TarInfo(f"{at}.{ending}")
                    member.size = len(data)
                    tar.addfile(member, io.BytesIO(data))
        path = project.spec({"bin": "bytes", "cls": "int64"}, name=f"data{samples}")
        peaks.append(int(subprocess.check_output([sys.executable, "-c", script, path])))
    print(f"Peak memory in kB: {peaks}")
    assert peaks[1] < 1.25 * peaks[0]


def by_the_library(folder):
    import webdataset

    return list(webdataset.WebDataset(sorted(map(str, folder.iterdir())), shardshuffle=False).decode())


@pytest.mark.webdataset
def test_every_member_is_decoded_as_the_library_decodes_it(project, tmp_path):
    from webdataset import tenbin

    files = {"README.md": "About"}
    for at in range(3):
        arrays = [np.float32([at, 0.5]), np.int16([[at], [7]])]
        np.savez_compressed(npz := io.BytesIO(), x=arrays[0], y=arrays[1])
        members = {"txt.gz": f"café {at}", "json.gz": f'{{"n": {at}}}', "npy.gz": npy(arrays[0]), "cls.gz": str(at)}
        members = {ending: gzip.compress(as_bytes(data)) for ending, data in members.items()}
        members |= {"md": f"# {at}", "jsn": f'{{"n": [{at}]}}', "transcript": "12", "cls2": f"+{at}\n", "id": f"00{at}"}
        members |= {"npz": npz.getvalue(), "ten": bytes(tenbin.encode_buffer(arrays))}
        files |= {f"{at}.{ending}": data for ending, data in members.items()}
    (folder := tmp_path / "shards").mkdir()
    (folder / "a.tar").write_bytes(tarred(files))
    upload(project, folder)
    run_inferred(project)
    theirs = by_the_library(folder)[1:]
    for row, sample in zip(project.rows(), theirs, strict=True):
        plain = ("txt.gz", "cls.gz", "transcript", "cls2", "id")
        assert [row[name] for name in plain] == [sample[name] for name in plain]
        assert (row["md"], row["json.gz.n"]) == (sample["md"].decode(), sample["json.gz"]["n"])
        assert row["jsn.n"] == sample["jsn"]["n"]
    [batch] = tfr_ops.open_dataset(project.dataset, cache_dir=tmp_path / "cache").to_numpy("train", 10)
    assert np.array_equal(batch["npy.gz"], [sample["npy.gz"] for sample in theirs])
    assert np.array_equal(batch["npz.y"], [sample["npz"]["y"] for sample in theirs])
    assert np.array_equal(batch["ten.1"], [sample["ten"][1] for sample in theirs])


@pytest.mark.msgpack
def test_members_in_messagepack_and_cbor_have_fields(project):
    import cbor2
    import msgpack

    values = [{"n": at, "tags": ["a", "b"]} for at in range(2)]
    files = {f"{at}.mp": msgpack.packb(value) for at, value in enumerate(values)}
    files |= {f"{at}.cbor": cbor2.dumps(value) for at, value in enumerate(values)}
    project.put("a.tar", tarred(sorted(files.items())))
    run_inferred(project)
    assert [(row["mp.n"], row["cbor.n"], row["mp.tags"]) for row in project.rows()] == [
        (at, at, ["a", "b"]) for at in range(2)
    ]


def test_a_pickle_stays_bytes_and_a_damaged_or_too_deep_member_is_quarantined(project):
    pickled = b"cmissing_module\nname\n."
    texts = [gzip.compress(b"[1]"), gzip.compress(b"[1]")[:-4], gzip.compress(b"[" * 100_000)]
    files = [it for at, text in enumerate(texts) for it in ((f"{at}.pyd", pickled), (f"{at}.json.gz", text))]
    project.put("a.tar", tarred(files))
    result = published(project, {"pyd": "bytes", "json.gz": {"type": "int64", "shape": [None]}}, **LENIENT)
    assert project.rows() == [{"pyd": pickled, "json.gz": [1]}]
    assert reasons(project, result) == ["damaged member", "member past a limit"]


def test_loose_members_are_gunzipped_and_may_be_markdown(project):
    project.put("README.md", "About")
    for key in ("train/0", "val/1"):
        put_all(project, {f"{key}.png": picture(), f"{key}.md": "# a", f"{key}.txt.gz": gzip.compress(b"text")})
    run_inferred(project)
    assert project.rows("val") == [{"key": "val/1", "png": picture(), "md": "# a", "txt.gz": "text"}]


def test_markdown_that_no_feature_reads_is_named_and_makes_no_sample(project):
    project.put("a.tar", tarred({"card.md": "About", **SAMPLES, "3.md": "# 3"}))
    result = published(project, FEATURES)
    assert (result.records.published, result.records.quarantined) == (4, 0)
    assert any('"card.md", "3.md"' in note for note in project.catalog.verdict(result.verdict).notes)


@pytest.mark.parametrize("in_a_tar", [True, False])
def test_members_that_together_grow_past_the_limit_block(project, in_a_tar):
    packed = gzip.compress(bytes(2**24))
    files = {f"{at}.bin.gz": packed for at in range(100)}
    put_all(project, {"a.tar": tarred(files)} if in_a_tar else files)
    project.spec({"bin.gz": "bytes"}, source={"format": "webdataset"}, **LENIENT)
    result = project.run()
    assert result.status == "blocked"
    assert any("over 500 times its size" in finding.message for finding in result.findings)


OPTIONAL = {"png": {"type": "image", "optional": True}, "cls": {"type": "int64", "optional": True}}
IMAGES = [(f"{at}.png", picture()) for at in range(100)]
LABELS = [(f"{at}.cls", "1") for at in range(100)]
PAIRED = [member for pair in zip(IMAGES, LABELS, strict=True) for member in pair]


@pytest.mark.parametrize(
    "shards",
    [
        pytest.param([IMAGES[:8] + LABELS[:8]], id="in one shard"),
        pytest.param([PAIRED[1:] + PAIRED[:1]], id="one sample of many"),
        pytest.param([IMAGES, LABELS[::-1]], id="a shard of images and one of labels"),
        pytest.param([PAIRED[:101], PAIRED[101:]], id="at the end of a shard"),
    ],
)
def test_a_sample_in_two_halves_blocks(project, shards):
    put_all(project, {f"{number}.tar": tarred(members) for number, members in enumerate(shards)})
    project.spec(OPTIONAL, source={"format": "webdataset", "unit_size": "64KiB"})
    result = project.run()
    [error] = [finding.message for finding in result.findings if finding.severity == "error"]
    assert result.status == "blocked"
    assert error.startswith("0.tar has the sample")
    assert "tar --sort=name" in error


def test_init_names_the_halves_of_a_sample(project):
    project.put("a.tar", tarred(IMAGES[:8] + LABELS[:8]))
    assert "tar --sort=name" in project.cli("init", project.raw).output


def test_shards_that_use_the_same_keys_or_hold_other_members_are_not_halves(project):
    others = [(f"other{name}", data) for name, data in LABELS[:3]]
    put_all(project, {"0.tar": tarred(PAIRED[:7]), "1.tar": tarred(PAIRED[:8]), "2.tar": tarred(others)})
    assert published(project, OPTIONAL, source={"format": "webdataset"}).records.published == 11


@pytest.mark.parametrize(
    ("texts", "format"),
    [(["One, two.\nThree.", "Four."], "webdataset"), (["a\tb\n1\t2\n", "a\tb\n3\t4\n"], "csv")],
)
def test_init_tells_a_shard_of_gzipped_texts_from_the_parts_of_a_table(project, texts, format):
    project.put("a.tar", tarred({f"{at}.txt.gz": gzip.compress(text.encode()) for at, text in enumerate(texts)}))
    assert run_inferred(project)["source"]["format"] == format
    assert len(project.rows()) == 2


MANY = 2**23 + 1


@pytest.mark.parametrize(
    ("ending", "start", "item", "end"),
    [("json", b"[", b"1,", b"1]"), ("mp", b"\xdd" + MANY.to_bytes(4), b"\xe0", b""), ("cbor", b"\x9f", b"7", b"\xff")],
)
def test_a_member_of_too_many_numbers_is_quarantined_before_it_is_parsed(project, ending, start, item, end):
    project.put("a.tar", tarred({f"0.{ending}": start + item * MANY + end}))
    project.spec({ending: {"type": "int64", "shape": [None]}}, source={"format": "webdataset"})
    [reject] = project.quarantine(project.run())
    assert "limit of 256 MiB" in reject.message


@pytest.mark.webdataset
def test_the_bytes_of_a_string_are_not_counted_as_values(project):
    import cbor2
    import msgpack

    value = {"n": 300, "name": "a", "blob": b"\x90" * MANY}
    project.put("a.tar", tarred({"0.mp": msgpack.packb(value), "0.cbor": cbor2.dumps(value)}))
    published(project, {"mp.n": "int64", "cbor.n": "int64"}, source={"format": "webdataset"})
    assert project.rows() == [{"mp.n": 300, "cbor.n": 300}]


def put_shards(project, shards):
    for name, folders in shards.items():
        project.put(
            name, tarred({f"{folder}/{member}": data for folder in folders for member, data in SAMPLES.items()})
        )


@pytest.mark.parametrize("shards", [{"a.tar": ["train", "test"]}, {"a.tar": ["x/train/cat"], "b.tar": ["x/test/cat"]}])
def test_the_splits_of_keys_are_kept_or_block_the_build(project, shards):
    put_shards(project, shards)
    project.spec(FEATURES, source={"format": "webdataset"})
    result = project.run()
    assert (result.status, checks(result)) == ("blocked", {"source_splits"})
    run_inferred(project)
    for split in ("train", "test"):
        assert [split in row["key"] for row in project.rows(split)] == [True] * 4


@pytest.mark.parametrize(
    ("shards", "splits"),
    [
        pytest.param({"a.tar": ["train", "test"]}, False, id="merged"),
        pytest.param({"a.tar": ["bus", "test tube"], "b.tar": ["train"]}, None, id="classes"),
        pytest.param({"a.tar": ["test"]}, None, id="a lone word"),
        pytest.param({"train-0.tar": ["test"], "val-0.tar": ["train"]}, True, id="named shards"),
    ],
)
def test_keys_that_give_no_splits(project, shards, splits):
    put_shards(project, shards)
    published(project, FEATURES, source={"format": "webdataset", "splits": splits})
    assert len(project.rows("train")) == 4 * sum(len(folders) for name, folders in shards.items() if "val" not in name)
