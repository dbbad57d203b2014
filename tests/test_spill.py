"""Lists that go to disk behave like lists, and a run gives the same shards whether or not they do."""

import functools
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
from tfr_ops.spill import Spilled, spilled_sort


@given(st.lists(st.tuples(st.integers(0, 9), st.integers()), max_size=60), st.integers(1, 7), st.slices(60))
def test_a_spilled_list_reads_and_sorts_like_a_list(items, page_size, part):
    with patch.multiple(spill, PAGES_IN_MEMORY=2, _SORTED_AT_ONCE=5):
        spilled = Spilled(items, page_size)
        in_order = spilled_sort(spilled, key=lambda item: item[0])

    assert (len(spilled), list(spilled), spilled[part]) == (len(items), items, items[part])
    assert list(in_order) == sorted(items, key=lambda item: item[0])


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


@pytest.mark.parametrize("write", [joined_table, photos])
def test_a_run_gives_the_same_shards_when_all_its_lists_are_on_disk(write, tmp_path, monkeypatch):
    shrink_units(monkeypatch, 9000, fan_in=3)
    held, spilled = (Project(tmp_path, str(tmp_path / name)) for name in ("held", "spilled"))
    write(held)
    expected = held.run()
    write(spilled)
    monkeypatch.setattr(spill, "PAGES_IN_MEMORY", 0)
    monkeypatch.setattr(spill, "_SORTED_AT_ONCE", 4)
    monkeypatch.setattr("tfr_ops.stages.run_index._POINTS_AT_ONCE", 1)
    monkeypatch.setattr(Spilled, "__init__", functools.partialmethod(Spilled.__init__, page_size=1))

    result = spilled.run()

    assert (result.status, result.records) == ("published", expected.records)
    assert shard_bytes(result) == shard_bytes(expected)
