"""Label files, annotations, text files and the names in archives are decoded by the same rule as tables."""

import io
import json
import tarfile

import pytest

from tests.formats.test_detection import voc
from tests.inference.drafting import init
from tests.support.formats import LENIENT, picture, published, put_all, run_inferred, tarred, zipped
from tfr_ops.errors import DataError
from tfr_ops.readers.opening import open_listing

CLASS = "image/object/class/text"
BOX = "0 0.5 0.5 0.2 0.2\n"
COCO = {
    "images": [{"id": 1, "file_name": "a.png"}],
    "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 1, 5, 5]}],
    "categories": [{"id": 1, "name": "Möwe"}],
}
ANNOTATIONS = {
    "classes.txt": ("yolo", "classes.txt", "Möwe\n"),
    "data.yaml": ("yolo", "data.yaml", "names: [Möwe]\n"),
    "VOC": ("voc", "a.xml", voc(("Möwe", (1, 1, 5, 5)))),
    "VOC that declares UTF-8": ("voc", "a.xml", '<?xml version="1.0" encoding="utf-8"?>' + voc(("Möwe", (1, 1, 5, 5)))),
    "COCO": ("coco", "a.json", json.dumps(COCO, ensure_ascii=False)),
}


def annotate(project, case, encoding):
    format, name, text = ANNOTATIONS[case]
    put_all(project, {"a.png": picture(), name: text.encode(encoding)})
    if format == "yolo":
        project.put("a.txt", BOX)
    return format, name


def refusal(project):
    """The message of a run that is stopped or blocked."""
    result = project.cli("run", project.path, "--workers", 1)
    assert result.exit_code != 0
    return " ".join(result.output.split())


@pytest.mark.parametrize("case", ANNOTATIONS)
def test_annotations_in_a_legacy_encoding_need_its_name_which_init_writes(project, case):
    format, name = annotate(project, case, "cp1252")
    project.spec(source={"format": format}, **LENIENT)

    said = refusal(project)

    assert f"{name} is not UTF-8" in said
    assert "`encoding: windows-1252`" in said
    assert run_inferred(project)["source"]["encoding"] == "windows-1252"
    assert project.rows()[0][CLASS] == ["Möwe"]


@pytest.mark.parametrize("case", ANNOTATIONS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_annotations_with_a_byte_order_mark_are_read(project, case, encoding):
    format, _ = annotate(project, case, encoding)
    published(project, source={"format": format})
    assert project.rows()[0][CLASS] == ["Möwe"]


def test_xml_is_in_the_encoding_that_it_declares(project):
    text = '<?xml version="1.0" encoding="GBK"?>' + voc(("海鸥", (1, 1, 5, 5)))
    put_all(project, {"a.png": picture(), "a.xml": text.encode("gbk")})
    published(project)
    assert project.rows()[0][CLASS] == ["海鸥"]


def test_one_label_file_that_cannot_be_decoded_blocks_the_run(project):
    files = {"a.xml": voc(("gull", (1, 1, 5, 5))), "b.xml": voc(("Möwe", (1, 1, 5, 5))).encode("cp1252")}
    put_all(project, files | {"a.png": picture(), "b.png": picture(1)})
    project.spec(source={"format": "voc", "options": {"names": ["gull", "Möwe"]}}, **LENIENT)
    assert "b.xml is not UTF-8" in refusal(project)


@pytest.mark.parametrize(
    ("files", "feature"),
    [
        ({"a.csv": "text\n1.txt\n", "1.txt": "Möwe".encode("cp1252")}, {"file": True}),
        ({"a.tar": tarred({"1.png": picture(), "1.txt": "Möwe".encode("cp1252")})}, {"column": "txt"}),
        ({"a.tar": tarred({"1.png": picture(), "1.json": '{"a": "Möwe"}'.encode("cp1252")})}, {"column": "json.a"}),
    ],
    ids=["file: true", "a text member", "a JSON member"],
)
def test_a_text_file_in_a_legacy_encoding_needs_its_name(project, files, feature):
    put_all(project, files)
    features = {"text": {"type": "string", **feature}}
    project.spec(features, **LENIENT)

    assert "`encoding: windows-1252`" in refusal(project)

    published(project, features, source={"encoding": "windows-1252"})
    assert project.rows() == [{"text": "Möwe"}]


def archive_with(name, encoding, kind, data):
    """An archive with one member, whose name is stored in this encoding with nothing that says so."""
    stored = name.encode(encoding)
    if kind == "zip":
        stand_in = "x" * len(stored)
        return zipped({stand_in: data}).replace(stand_in.encode(), stored)
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w", format=tarfile.GNU_FORMAT, encoding=encoding) as tar:
        member = tarfile.TarInfo(name)
        member.size = len(data)
        tar.addfile(member, io.BytesIO(data))
    return out.getvalue()


def listed(project, encoding=None):
    return [info.key for info in open_listing(f"{project.raw}/", encoding=encoding).objects("")]


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_the_names_of_images_in_an_archive_are_not_guessed(project, kind):
    name = "東京の表/1.png"  # The second byte of 表 is a backslash.
    project.put(f"a.{kind}", archive_with(name, "cp932", kind, picture()))

    with pytest.raises(DataError, match=rf"a\.{kind} is not UTF-8: the name .* `encoding: cp932`"):
        listed(project)
    assert listed(project, "cp932") == [name]
    assert init(project)["source"]["encoding"] == "cp932"
    project.spec(source={"encoding": "cp932"})
    assert project.run().status == "published" and project.rows()[0]["label"] == "東京の表"


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_a_name_in_utf8_stays_whatever_the_files_content_is_in(project, kind):
    project.put(f"a.{kind}", archive_with("Möwe/1.png", "utf-8", kind, picture()))
    assert listed(project, "cp1252") == ["Möwe/1.png"]


def test_the_name_of_a_table_in_a_zip_needs_no_encoding(project):
    project.put("a.zip", archive_with("Süd.csv", "cp850", "zip", b"id\n1\n"))
    assert listed(project, "cp1252") == ["Süd.csv"]
