"""Behaviour that is specific to `to_tf`."""

import subprocess
import sys
from typing import get_args

import numpy as np
import pytest

from tests.loaders.samples import EVERY_TYPE, assert_same, ids, optional, publish, publish_ids
from tfr_ops.spec.features import TensorDtype

pytestmark = pytest.mark.tensorflow


def test_model_fit_gets_static_shapes_and_a_known_length_with_no_parsing_code(every_type):
    import keras

    data = every_type.to_tf("train", batch_size=2, label="delay", pad_to=3)
    specs, _ = data.element_spec
    numbers = ["exact", "flag", "box", "grid", "tokens", "photo"]
    inputs = {name: keras.Input(specs[name].shape[1:], name=name) for name in numbers}
    model = keras.Model(
        inputs, keras.layers.Dense(1)(keras.ops.hstack([*map(keras.layers.Flatten(), inputs.values())]))
    )
    model.compile("sgd", "mae")

    with pytest.warns(UserWarning):  # Keras warns about the features that the model does not use.
        model.fit(data, epochs=2, verbose=0)

    assert all(spec.shape[1:].is_fully_defined() for spec in specs.values())
    assert (data.cardinality(), model.optimizer.iterations.numpy()) == (2, 4)


def test_drop_remainder_fixes_the_batch_dimension_too(every_type):
    data = every_type.to_tf(batch_size=2, drop_remainder=True, ragged=True, features=["box", "object/corners"])

    assert [spec.shape.as_list() for spec in data.element_spec.values()] == [[2, 2, 2], [2, None, 2]]
    assert len(list(data)) == 1


def test_the_feature_spec_parses_the_shards_with_the_same_defaults(every_type):
    import tensorflow as tf

    records = tf.data.TFRecordDataset(every_type.files("train")).batch(3).get_single_element()
    parsed = tf.io.parse_example(records, every_type.feature_spec())

    for name in ("id", "delay", "city", "pet", "box"):
        assert parsed[name].numpy().tolist() == EVERY_TYPE[name][2].tolist()
    assert tf.io.decode_raw(parsed["exact"], tf.float64)[:, 0].numpy().tolist() == EVERY_TYPE["exact"][2].tolist()


def test_a_resumed_dataset_cannot_be_repeated_as_a_full_epoch(shared_ids):
    import tensorflow as tf

    data = shared_ids(20).to_tf(batch_size=4, epoch=2, first_batch=3)

    assert (len(data), ids(data)) == (2, list(range(12, 20)))
    with pytest.raises(tf.errors.OpError, match=r"Continue with to_tf\(\.\.\., epoch=3\)"):
        list(data)


DISTRIBUTE = """
import sys
from typing import get_args
import tensorflow as tf
import tfr_ops

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
strategy, dataset = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]), tfr_ops.open_dataset(sys.argv[1])
for data in (
    strategy.experimental_distribute_dataset(dataset.to_tf(batch_size=16, shuffle=True)),
    strategy.distribute_datasets_from_function(
        lambda ctx: dataset.to_tf(batch_size=8, rank=ctx.input_pipeline_id, world_size=ctx.num_input_pipelines)
    ),
):
    replicas = [strategy.experimental_local_results(batch["id"]) for batch in data]
    assert [len(part) for part in replicas[0]] == [8, 8]
    assert sorted(int(number) for parts in replicas for part in parts for number in part) == list(range(203))

unfinished = iter(dataset.to_tf(batch_size=2).repeat())
next(unfinished)
"""


def test_tf_distribute_gives_each_record_once_and_an_unfinished_loop_lets_python_exit(project):
    publish_ids(project, 203, shards=7)

    done = subprocess.run(
        [sys.executable, "-c", DISTRIBUTE, project.dataset], capture_output=True, text=True, timeout=600
    )

    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr


@pytest.mark.parametrize("graph", [False, True])
def test_lists_of_every_dtype_are_padded_as_to_numpy_pads_them(project, graph):
    features = {dtype: optional("tensor", dtype=dtype, shape=[None, 2]) for dtype in get_args(TensorDtype)}
    columns = {dtype: [np.ones(4, dtype).tolist(), np.ones(2, dtype).tolist(), None, None] for dtype in features}
    dataset = publish(project, features | {"id": "int64"}, columns | {"id": range(4)})
    options = {"batch_size": 2, "masks": True, "drop_remainder": True}

    loader = dataset.to_tf(graph=graph, **options)

    assert loader.element_spec["uint16"].shape == (2, None, 2)
    assert loader.element_spec["uint16_mask"].shape == (2, None)
    for batch, expected in zip(loader, dataset.to_numpy(**options), strict=True):
        assert batch.keys() == expected.keys()
        for name, values in expected.items():
            assert_same(batch[name], values, name)
