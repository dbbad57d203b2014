"""The gate judges the images that are stored, and not those that a function was given."""

import pytest

from tests.support.photos import jpeg, photo

CODE = """
import io
import pyarrow as pa
from PIL import Image

def changed(data, change):
    change(Image.open(io.BytesIO(data))).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()

def with_images(table, images):
    return table.set_column(table.column_names.index("image"), "image", pa.array(images, table["image"].type))

def same(table):
    return table

def blank(table):
    return with_images(table, [changed(data, lambda it: it.point(lambda _: 0)) for data in table["image"].to_pylist()])

def corners(table):
    boxes = [(0, 0, 48, 36), (48, 36, 96, 72)]
    crops = [changed(data, lambda it: it.crop(box)) for data in table["image"].to_pylist() for box in boxes]
    return with_images(table.take([row for row in range(len(table)) for _ in boxes]), crops)

def twice(table):
    return table.take([row for row in range(len(table)) for _ in range(2)])
"""
RESIZE = {"resize": {"size": [32, 32]}}


def findings(project, *steps):
    (project.folder / "pictures.py").write_text(CODE)
    for number in range(30):
        project.put(f"{'ab'[number % 2]}/{number}.jpg", jpeg(photo(number).resize((96, 72))))
    project.spec(transforms=list(steps), validation={"tensorflow": False, "tfdv": False})
    return " ".join(finding.message for finding in project.run().findings)


@pytest.mark.parametrize("reads", [{}, {"reads": "image"}])
@pytest.mark.parametrize(("before", "after"), [([], []), ([], [RESIZE]), ([RESIZE], [{"deduplicate": "filename"}])])
def test_a_function_that_blanks_them_is_noticed(project, reads, before, after):
    assert "blank" in findings(project, *before, {"python": {"function": "pictures:blank", **reads}}, *after)


@pytest.mark.parametrize(("function", "are_copies"), [("corners", False), ("twice", True)])
def test_two_crops_of_one_image_are_no_copies(project, function, are_copies):
    message = findings(project, {"python": {"function": f"pictures:{function}", "expands": True}}, RESIZE)

    assert ("copies" in message) == are_copies


def test_images_that_a_function_leaves_alone_are_not_decoded_again(project, monkeypatch):
    monkeypatch.setattr("tfr_ops.media.stored.looks_of", lambda data: pytest.fail("It was measured again."))

    assert findings(project, {"python": "pictures:same"}, {"rename": {"image": "photo"}}) == ""
