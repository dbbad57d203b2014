"""A `python` step that names what it reads, or that adds records, beside features that it has nothing to do with."""

import pytest

import tfr_ops
from tfr_ops import UsageError

CODE = """
import pyarrow as pa, pyarrow.compute as pc

def length(table):
    assert table.column_names == ["text", "__row"]
    return {"length": pc.utf8_length(table["text"])}

def longest_first(table):
    table = table.append_column("length", pc.utf8_length(table["text"]))
    return table.filter(pc.greater(table["length"], 1)).sort_by([("length", "descending")])

def words(table):
    split = pc.utf8_split_whitespace(table["text"])
    return table.take(pc.list_parent_indices(split)).append_column("word", pc.list_flatten(split))

def words_in_place(table):
    table = words(table)
    return table.drop_columns("text").rename_columns({"word": "text"})

def count(table):
    return table.append_column("length", pa.repeat(len(table), len(table)))

def price_too(table):
    return {"length": pc.utf8_length(table["text"]), "price": pc.utf8_length(table["text"])}
"""
FEATURES = {"id": "int64", "text": "string", "price": "float32"}
LENGTH = {"reads": "text", "features": {"length": "int64"}}
WORDS = {"expands": True, "features": {"word": "string"}}
REQUEST = {"id": 1, "text": "b c", "price": 3}


def published(project, function, options, after=({"standardize": "price"},)):
    (project.folder / "reading.py").write_text(CODE)
    project.put("a.csv", "id,text,price\n0,a,1\n1,b c,3\n2,d e f,5\n")
    steps = [{"python": {"function": f"reading:{function}", **options}}, *after]
    project.spec(FEATURES, transforms=steps, shards={"shuffle": False})
    assert project.run().status == "published"
    return tfr_ops.open_dataset(project.dataset)


def stored_price(project):
    return next(row["price"] for row in project.rows() if row["id"] == 1)


@pytest.mark.parametrize(("function", "ids"), [("length", [0, 1, 2]), ("longest_first", [1, 2])])
def test_the_other_features_stay_with_their_records(project, function, ids):
    published(project, function, LENGTH, after=())

    rows = [{"id": 0, "text": "a", "price": 1}, REQUEST, {"id": 2, "text": "d e f", "price": 5}]
    assert project.rows() == [rows[number] | {"length": len(rows[number]["text"])} for number in ids]


def test_it_may_not_return_a_feature_that_it_was_not_given(project):
    with pytest.raises(UsageError, match=r'returned the new column "price". Declare it'):
        published(project, "price_too", LENGTH)


def test_a_misspelt_feature_is_refused_before_any_work(project):
    with pytest.raises(UsageError, match=r'there is no feature "txt" at this point. Did you mean "text"'):
        published(project, "length", LENGTH | {"reads": ["txt"]})


def test_a_request_for_its_output_needs_only_what_it_reads(project):
    dataset = published(project, "length", LENGTH)

    assert dataset.preprocess({"text": "b c"}, features=["length"], code=project.folder)["length"].tolist() == [3]
    with pytest.raises(tfr_ops.DataError, match='lack "text"'):
        dataset.preprocess({"price": 3}, features=["length"], code=project.folder)


STEPS = [("length", LENGTH), ("words", WORDS | {"reads": "text"}), ("count", LENGTH | {"group_by": "id"})]


@pytest.mark.parametrize(("function", "options"), STEPS)
def test_the_other_features_are_served_with_no_code(project, function, options):
    dataset = published(project, function, options)

    assert dataset.preprocess({"price": 3}, features=["price"])["price"].tolist() == [stored_price(project)]


@pytest.mark.tensorflow
@pytest.mark.parametrize(("function", "options"), STEPS)
def test_the_layer_takes_the_other_features_and_refuses_the_functions(project, function, options):
    dataset = published(project, function, options)

    assert dataset.preprocessing_layer(["price"])({"price": [3.0]})["price"].numpy().tolist() == [stored_price(project)]
    with pytest.raises(UsageError, match=r"transforms\.0\.python"):
        dataset.preprocessing_layer()


def test_without_reads_a_feature_is_served_if_all_copies_agree_on_it(project):
    dataset = published(project, "words", WORDS)

    served = dataset.preprocess([REQUEST, REQUEST | {"id": 7}], features=["id", "price"], code=project.folder)

    assert (served["id"].tolist(), served["price"].tolist()) == ([1, 7], [stored_price(project)] * 2)
    with pytest.raises(UsageError, match="adds some, so it cannot be applied to a request"):
        dataset.preprocess(REQUEST, features=["word"], code=project.folder)


def test_a_feature_that_differs_between_the_copies_is_refused(project):
    dataset = published(project, "words_in_place", {"expands": True})

    with pytest.raises(UsageError, match='different values of "text"'):
        dataset.preprocess(REQUEST, features=["text"], code=project.folder)
