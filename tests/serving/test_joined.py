"""A joined feature is an input of a request, wherever the join stands among the steps."""

import pytest

import tfr_ops

CODE = """
def same(table):
    return table
"""
REQUEST = {"id": 1, "x": 3, "plan": "gold"}


def published(project, before, after=(), **features):
    (project.folder / "joined_steps.py").write_text(CODE)
    project.put("main/a.csv", "id,x,plan\n1,3,old\n2,5,old\n"), project.put("side.csv", "id,plan\n1,gold\n2,free\n")
    plan = {"plan": {"type": "string", "optional": True}}
    join = {"join": {"source": f"{project.raw}/side.csv", "by": "id", "features": plan}}
    transforms = [*before, join, *after]
    project.spec({"id": "int64", "x": "int64"} | features, uri="main/", source={"ignore": "*"}, transforms=transforms)
    project.run()
    return tfr_ops.open_dataset(project.dataset)


@pytest.mark.parametrize("before", [{"standardize": "x"}, {"derive": {"x": "x - 4"}}, {"python": "joined_steps:same"}])
@pytest.mark.parametrize("after", [[], [{"python": "joined_steps:same"}], [{"vocabulary": "plan"}]])
def test_it_passes_the_steps_before_its_join(project, before, after):
    dataset = published(project, [before], after)
    [stored] = dataset.to_numpy(where="id = 1")

    served = dataset.preprocess([REQUEST], code=project.folder)

    assert {name: values.tolist() for name, values in served.items()} == {
        name: it.tolist() for name, it in stored.items()
    }


@pytest.mark.tensorflow
def test_it_passes_them_in_the_layer_too(project):
    import tensorflow as tf

    layer = published(project, [{"standardize": "x"}]).preprocessing_layer(["x", "plan"])

    served = layer({"x": tf.constant([3], tf.int64), "plan": tf.constant(["gold"])})

    assert (served["x"].numpy().tolist(), served["plan"].numpy().tolist()) == ([-1], [b"gold"])


def test_a_name_that_stands_for_two_inputs_is_refused_only_where_both_are_needed(project):
    dataset = published(project, [{"rename": {"plan": "old_plan"}}], plan="string")

    assert dataset.preprocess([REQUEST], ["plan"])["plan"].tolist() == [b"gold"]
    assert dataset.preprocess([{"plan": "old"}], ["old_plan"])["old_plan"].tolist() == [b"old"]
    with pytest.raises(tfr_ops.UsageError, match='two inputs named "plan"'):
        dataset.preprocess([REQUEST])
