"""`python: module:function`."""

import sys
import textwrap
from importlib.util import find_spec

import pytest

from tests.support.images import encoded, quadrants
from tfr_ops.engine.context import Context
from tfr_ops.errors import StoreError, UsageError
from tfr_ops.media import decode_image
from tfr_ops.operations.run.performing import run_tasks
from tfr_ops.operations.run.runner import Runner
from tfr_ops.operations.run.tasks import IngestTask
from tfr_ops.spec.load import load_spec

FEATURES = {"n": "int64", "city": "string"}
RECORDS = {"n": [1, 0, 2], "city": ["Oslo", "Lima", "Bern"]}


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Return a function that writes a module in the spec's folder."""
    monkeypatch.chdir(tmp_path)

    def write(text, path="clean.py"):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text("import pyarrow as pa, pyarrow.compute as pc\n" + textwrap.dedent(text))

    return write


def test_a_function_adds_features_and_filters_while_records_keep_their_splits(project, passes, module):
    module("""
        def halve(table):
            odd = table.filter(pc.equal(pc.bit_wise_and(table["n"], 1), 1)).sort_by([("n", "descending")])
            return odd.append_column("half", pc.divide(odd["n"], 2.0))
    """)
    project.put("a.csv", "n,city\n" + "".join(f"{n},Oslo\n" for n in range(300)))
    transforms = [{"min_max": "n"}, {"derive": {"n": "round(n * 299)::int"}}]
    transforms += [{"python": {"function": "clean:halve", "features": {"half": "float32"}}}, {"standardize": "half"}]
    splits = {"where": {"eval": "n BETWEEN 100 AND 109"}}
    project.spec(FEATURES, source=passes, transforms=transforms, splits=splits, shards={"shuffle": False})

    result = project.run()

    assert (result.records.published, result.records.filtered) == (150, 150)
    assert [row["n"] for row in project.rows("eval")] == [101, 103, 105, 107, 109]
    assert sum(row["half"] for row in project.rows("train")) == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(
    "output",
    [
        'table.set_column(1, "city", pc.utf8_upper(table["city"]))',
        'table.set_column(1, "city", pc.utf8_upper(table["city"])).to_batches()[0]',
        '{"n": table["n"].to_numpy(), "city": [city.upper() for city in table["city"].to_pylist()]}',
        pytest.param(
            "table.to_pandas().assign(city=lambda frame: frame.city.str.upper())",
            marks=pytest.mark.skipif(not find_spec("pandas"), reason="the core install has no pandas"),
        ),
    ],
)
def test_a_function_may_return_a_table_a_batch_a_dict_or_a_data_frame(steps, module, output):
    module(f"def shout(table): return {output}")
    shout = steps(FEATURES, {"python": "clean:shout"})

    assert shout(**RECORDS) == {"n": [1, 0, 2], "city": ["OSLO", "LIMA", "BERN"]}
    assert shout(n=[], city=[]) == {"n": [], "city": []}


def test_long_ids_that_pandas_has_rounded_are_refused_with_a_fix_that_works(steps, module):
    pytest.importorskip("pandas", "1.5")
    module("""
        import pandas as pd
        def rounded(table): return table.to_pandas()
        def exact(table): return table.to_pandas(types_mapper=pd.ArrowDtype)
    """)
    features, ids = {"n": {"type": "int64", "optional": True}}, [2**53 + 1, None]

    with pytest.raises(UsageError, match="rounded its longest numbers"):
        steps(features, {"python": "clean:rounded"})(n=ids)
    assert steps(features, {"python": "clean:rounded"})(n=[7, None]) == {"n": [7, None]}
    assert steps(features, {"python": "clean:exact"})(n=ids) == {"n": ids}


def test_the_code_and_what_it_imports_from_beside_the_spec_are_in_the_key(project, module):
    module("from . import numbers\ndef add(table): return numbers.add(table)", "steps/clean.py")
    project.put("a.csv", "n,city\n1,Oslo\n")
    project.spec(FEATURES, transforms=[{"python": "steps.clean:add"}])
    module(
        "def add(table):\n import amount\n return table.set_column(0, 'n', pc.add(table['n'], amount.N))",
        "steps/numbers.py",
    )
    found = []
    for amount in (1, 1, 2):
        module(f"N = {amount}", "amount.py")
        found.append((project.run().status, project.rows()[0]["n"]))

    assert found == [("published", 2), ("unchanged", 2), ("published", 3)]
    assert not {"steps", "steps.clean", "amount"} & set(sys.modules)


def test_code_that_is_edited_during_a_run_is_not_run_under_the_old_key(project, module):
    module("def tidy(table): return table")
    project.put("a.csv", "n,city\n1,Oslo\n2,Lima\n")
    project.spec(FEATURES, transforms=[{"python": "clean:tidy"}, {"min_max": "n"}])

    with Runner(Context(load_spec(project.path)), workers=1) as runner:
        module("def tidy(table): return table[:1]")
        with pytest.raises(StoreError, match="changed during the run"):
            run_tasks(runner, IngestTask())

    assert project.run().records.published == 1


def test_checking_a_spec_runs_none_of_the_code(steps, module):
    module("import no_such_library\ndef add(table): ...")
    add = steps(FEATURES, {"python": {"function": "clean:add", "features": {"new": "bool"}}})

    assert list(add.features) == ["n", "city", "new"]
    with pytest.raises(UsageError, match=r"importing clean raised ModuleNotFoundError at clean.py, line 2"):
        add(**RECORDS)


INVERT = """
    def invert(table):
        print("working")
        return table.set_column(0, "n", pa.array([4 // n for n in table["n"].to_pylist()]))
"""


def test_an_exception_ends_the_run_with_its_line_and_no_traceback(project, module):
    module(INVERT)
    project.put("a.csv", "n,city\n0,Oslo\n")
    project.spec(FEATURES, transforms=[{"python": "clean:invert"}])

    result = project.cli("run", project.path, "--workers", 1, "--json")

    assert (result.exit_code, result.stdout) == (2, "")
    assert "clean:invert raised ZeroDivisionError at clean.py, line 5" in " ".join(result.stderr.split())
    assert project.catalog.latest() is None


def test_on_request_the_records_that_raise_are_quarantined(steps, module):
    module(INVERT)
    invert = steps(FEATURES, {"python": {"function": "clean:invert", "on_error": "quarantine"}})

    assert invert(**RECORDS) == {"n": [4, 2], "city": ["Oslo", "Bern"]}
    assert ([(bad.order, bad.reason) for bad in invert.bad], invert.filtered) == ([(1, "raised ZeroDivisionError")], 0)


def test_a_returned_value_that_does_not_fit_its_feature_is_quarantined(steps, module):
    module("def spoil(table): return table.set_column(0, 'n', pa.array([1.0, None, 2.5]))")
    spoil = steps(FEATURES, {"python": "clean:spoil"})

    assert spoil(**RECORDS) == {"n": [1], "city": ["Oslo"]}
    assert [(bad.order, bad.feature) for bad in spoil.bad] == [(1, "n"), (2, "n")]


@pytest.mark.parametrize(
    ("output", "message_part"),
    [
        ("None", "returned NoneType"),
        ("__import__('sys').exit(0)", "raised SystemExit"),
        ("pa.concat_tables([table, table])", "declare `expands: true`"),
        ("table.take([0, 0])", "repeated a record"),
        ("table.select(['n', 'city'])[:1]", 'without returning the column "__row"'),
        ("table.drop(['city'])", 'returned no column "city"'),
        ("table.append_column('new', table['n'])", "features: {new: TYPE}"),
        ("table.append_column('n', table['n'])", "two columns with the same name"),
        ("{'n': [1], 'city': []}", "do not form an Arrow table"),
    ],
)
def test_an_invalid_output_is_a_clear_error(steps, module, output, message_part):
    module(f"def wrong(table): return {output}")

    with pytest.raises(UsageError, match=r"transforms\[0\].python: clean:wrong") as raised:
        steps(FEATURES, {"python": "clean:wrong"})(**RECORDS)

    assert message_part in str(raised.value)


@pytest.mark.parametrize(
    ("function", "message_part"),
    [
        ("clean.py:tidy", "write it as module:function"),
        ("claen:tidy", "there is no claen.py"),
        ("clean:tidey", 'Did you mean "tidy"?'),
        ("broken:tidy", "broken.py, line 2 is not valid Python"),
    ],
)
def test_a_missing_function_is_a_spec_error(steps, module, function, message_part):
    module("def tidy(table): return table")
    module("def tidy(", "broken.py")

    with pytest.raises(UsageError) as raised:
        steps(FEATURES, {"python": function})

    assert message_part in str(raised.value)


def test_images_that_a_function_returns_are_checked_and_turned_upright(steps, module):
    module("def same(table): return table")
    sideways = encoded(quadrants(48, 64), orientation=6)
    made = steps({"x": "bytes"}, {"python": {"function": "clean:same", "features": {"x": "image"}}})

    [stored] = made(x=[sideways[:-200], sideways])["x"]

    assert decode_image(stored).shape == (64, 48, 3)
    assert [(bad.order, bad.reason) for bad in made.bad] == [(0, "damaged image")]
