"""The command has a small partition parsed by TensorFlow in a child process."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from tfr_ops.errors import StoreError
from tfr_ops.records.codec import encode
from tfr_ops.spec import Feature
from tfr_ops.validators.checks import tensorflow as read_back
from tfr_ops.validators.child_process import ChildProcess
from tfr_ops.validators.tensorflow_parser import Parser, Records, Request

pytestmark = pytest.mark.tensorflow


def records_of(values, features):
    payloads = encode(pa.table(values), features).to_pylist()
    lengths = np.array([len(payload) for payload in payloads])
    return Records(b"".join(payloads), np.cumsum(lengths) - lengths, lengths, first=10)


def test_the_child_finds_the_same_faults_as_this_process():
    numbers, files = (
        {"größe": Feature(type="float32", optional=True, default=float("nan"))},
        {"x": Feature(type="bytes")},
    )
    cases = [
        (numbers, records_of({"größe": pa.array([1, None], pa.float32())}, numbers)),
        ({"größe": Feature(type="int64")}, records_of({"größe": pa.array([1], pa.float32())}, numbers)),
        ({"x": Feature(type="image")}, records_of({"x": [b"no JPEG"]}, files)),
    ]
    child = ChildProcess("TensorFlow")
    replies = [read_back._ask(child, Request.of(features, records), records) for features, records in cases]
    child.close()

    sound, wrong_type, broken = faults = [Parser(features).first_fault(records) for features, records in cases]
    assert replies == [{"fault": fault} for fault in faults]
    assert (sound, wrong_type[:16], broken[:22]) == (None, "records 10 to 10", 'record 10, feature "x"')


def test_a_child_that_dies_is_a_failure_that_a_retry_may_fix():
    with pytest.raises(StoreError, match="TensorFlow's process ended with exit code 7"):
        ChildProcess("TensorFlow").ask([sys.executable, "-c", "import os; input(); os._exit(7)"], "{}")


def test_a_run_of_a_small_partition_asks_the_child_and_never_imports_tensorflow(project):
    project.put("a.csv", "x\n1\n2\n")
    spec = project.spec({"x": "int64"}, validation={"tfdv": False})
    script = """if True:
        import sys, tfr_ops
        from tfr_ops.validators.checks.tensorflow import _child
        ask, replies = _child.ask, []
        _child.ask = lambda *request: replies.append(ask(*request)) or replies[-1]
        print(tfr_ops.run(sys.argv[1]).status, replies, "tensorflow" in sys.modules)
    """
    output = subprocess.check_output([sys.executable, "-c", script, spec], text=True)
    assert output.strip() == "published [{'fault': None}] False"


def test_the_child_ends_when_the_shards_turn_out_too_large_for_it(project, monkeypatch):
    monkeypatch.setattr(read_back, "_MAX_SIZE_FOR_CHILD", 10)
    child = read_back._child.start([sys.executable, "-c", "input()"])
    monkeypatch.setattr(read_back.ReadBack, "start_early", lambda spec: None)
    project.put("a.csv", "x\n1\n2\n")
    project.spec({"x": "int64"}, validation={"tfdv": False})

    assert project.run().status == "published"
    assert child.poll() is not None
