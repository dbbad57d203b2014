"""Lists and dicts that go to disk behave like any others, and a run gives the same shards whether or not they do."""

import functools
import io
import zipfile
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.photos import jpeg, photo
from tests.support.project import Project, shard_bytes
from tests.support.stepping import shrink_units
from tests.support.tables import FEATURES, table
from tfr_ops import spill
from tfr_ops.spec import digest
from tfr_ops.spill import Spilled, SpilledDict, spilled_sort


@given(st.lists(st.tuples(st.integers(0, 9), st.integers()), max_size=60), st.integers(1, 7), st.slices(60))
def test_a_spilled_list_reads_and_sorts_like_a_list(items, page_size, part):
    with patch.multiple(spill, PAGES_IN_MEMORY=2, _SORTED_AT_ONCE=5):
        spilled = Spilled(items[:20], page_size)
        spilled.extend(items[20:])
        in_order = spilled_sort(spilled, key=lambda item: item[0])

    assert (len(spilled), list(spilled), spilled[part]) == (len(items), items, items[part])
    assert list(in_order) == sorted(items, key=lambda item: item[0])


@given(st.lists(st.tuples(st.text("ab\udc80\0", max_size=2), st.integers()), max_size=40), st.integers(0, 4))
def test_a_spilled_dict_reads_like_a_dict(items, held):
    with patch.multiple(spill, KEYS_IN_MEMORY=held, _ROWS_AT_ONCE=3):
        spilled, expected = SpilledDict(items[:20]), dict(items)
        for key, value in items[20:]:
            spilled[key] = value

        assert (len(spilled), bool(spilled), list(spilled.items())) == (len(expected), bool(items), [*expected.items()])
        assert [spilled.get(key) for key in ("a", "\udc80", "c")] == [expected.get(key) for key in ("a", "\udc80", "c")]


@pytest.mark.parametrize("count", [0, 1, 1024, 2500])
def test_a_key_is_the_same_for_a_list_and_for_an_iterator(count):
    files = [(f"é{at}", at, {"b": 1, "a": None}) for at in range(count)]
    assert digest(4, iter(files), "x") == digest(4, files, "x")


def joined_table(project):
    for number in range(12):
        project.put(f"rows/{number}.csv", table(range(100 * number, 100 * number + 100), bad=number == 5))
    project.put("rows/3.csv.part", "id\n")
    project.put("stock/a.csv", "id,stock\n" + "".join(f"{at},{at % 7}\n" for at in range(1200)))
    join = {"source": f"{project.raw}/stock/", "by": ["id"], "features": {"stock": "int64"}}
    project.spec(
        FEATURES, uri="rows/", source={"unit_size": 2000}, transforms=[{"join": join}], shards={"target_size": 9000}
    )


def photos(project):
    for number in range(9):
        project.put(f"{['cat', 'dog'][number % 2]}/{number}.jpg", jpeg(photo(number)))
    project.spec()


def zipped_photos(project):
    for label in ("cat", "dog"):
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            for number in range(3):
                archive.writestr(zipfile.ZipInfo(f"{number}.jpg"), jpeg(photo(number + ord(label[0]))))
        project.put(f"{label}.zip", file.getvalue())
    project.spec()


def tables_of_photos(project):
    for number in range(70):
        project.put(f"photos/{number}.jpg", jpeg(photo(number)))
    for split, numbers in (("train", range(67)), ("test", range(67, 70))):
        project.put(f"tables/{split}.csv", "image\n" + "".join(f"{number}.jpg\n" for number in numbers))
    project.spec({"image": "image"}, uri="tables/", source={"images": f"{project.raw}/photos/"})


def yolo(project):
    for number in range(4):
        project.put(f"images/{number}.jpg", jpeg(photo(number)))
        project.put(f"labels/{number}.txt", f"0 0.5 0.5 0.{number + 1} 0.2\n")
    project.put("train.txt", "images/0.jpg\nimages/1.jpg\nimages/2.jpg\n")
    project.put("val.txt", "images/3.jpg\n")
    project.spec(source={"options": {"names": ["cat"]}, "format": "yolo"})


@pytest.mark.parametrize("write", [joined_table, photos, zipped_photos, tables_of_photos, yolo])
def test_a_run_gives_the_same_shards_when_all_its_lists_are_on_disk(write, tmp_path, monkeypatch):
    shrink_units(monkeypatch, 9000, fan_in=3)
    held, spilled = (Project(tmp_path, str(tmp_path / name)) for name in ("held", "spilled"))
    write(held)
    expected = held.run()
    write(spilled)
    monkeypatch.setattr(spill, "PAGES_IN_MEMORY", 0)
    monkeypatch.setattr(spill, "KEYS_IN_MEMORY", 0)
    monkeypatch.setattr(spill, "_SORTED_AT_ONCE", 4)
    monkeypatch.setattr("tfr_ops.engine.run_index._POINTS_AT_ONCE", 1)
    monkeypatch.setattr(Spilled, "__init__", functools.partialmethod(Spilled.__init__, page_size=1))

    result = spilled.run()

    assert (result.status, result.records) == ("published", expected.records)
    assert shard_bytes(result) == shard_bytes(expected)
