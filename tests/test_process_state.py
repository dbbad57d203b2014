"""The library leaves the process of its caller as it found it, and still keeps other libraries' noise out of it."""

import io
import json
import logging
import os
import subprocess
import sys
import threading
import warnings
import zlib

import pytest
from PIL import Image

from tests.support.webhook import webhook_server
from tfr_ops.alerts.delivery import send_alert
from tfr_ops.media import decode_image, normalise
from tfr_ops.media.formats import reading
from tfr_ops.spec import load_spec
from tfr_ops.storage import open_store

RUN_AND_LOAD = """
import gc, json, logging, os, random, signal, sys, warnings
import numpy, pandas, pyarrow
from PIL import Image, ImageFile

def state():
    return {
        "filters": repr(warnings.filters),
        "environment": dict(os.environ),
        "pillow": [Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES],
        "logging": [logging.root.level, len(logging.root.handlers)],
        "gc": [gc.isenabled(), gc.get_threshold()],
        "signals": repr([signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]),
        "threads": [pyarrow.cpu_count(), pyarrow.io_thread_count(), sys.getswitchinterval()],
        "random": [hash(random.getstate()[1]), numpy.random.get_state()[1].tolist(), numpy.geterr()],
    }

before = state()
import tfr_ops
from tfr_ops.extras import require
require("pip")
result = tfr_ops.run(sys.argv[1])
list(tfr_ops.open_dataset(sys.argv[2]).to_numpy("train", batch_size=1))
after = state()
print(json.dumps([name for name in before if before[name] != after[name]]))
"""


def noisy_png():
    """Pillow warns of it, since it claims to be an animation of no frames."""
    Image.new("RGB", (8, 8), "red").save(file := io.BytesIO(), "PNG")
    chunk, header_end = b"acTL" + bytes(8), 33
    framed = (8).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
    return file.getvalue()[:header_end] + framed + file.getvalue()[header_end:]


def test_a_run_and_a_loader_change_nothing_in_the_process_and_print_no_warning(project):
    project.put("cat/a.png", noisy_png())
    project.spec()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("TF_", "GX_"))}

    done = subprocess.run(
        [sys.executable, "-c", RUN_AND_LOAD, project.path, project.dataset], env=environment, capture_output=True
    )

    assert done.stderr == b""
    assert json.loads(done.stdout) == []


def test_pillow_warns_the_caller_of_its_own_images_even_while_another_thread_decodes():
    has_begun, may_end = threading.Event(), threading.Event()

    def decode_slowly():
        with reading("png"):
            has_begun.set()
            may_end.wait()

    thread = threading.Thread(target=decode_slowly)
    with warnings.catch_warnings(record=True, action="always") as caught:
        thread.start()
        has_begun.wait()
        try:
            Image.open(io.BytesIO(noisy_png()))
        finally:
            may_end.set()
            thread.join()

    assert [os.path.basename(warning.filename) for warning in caught] == ["PngImagePlugin.py"]


def test_a_caller_that_makes_errors_of_warnings_gets_the_same_images():
    decode_image(noisy_png())
    with warnings.catch_warnings(action="error"):
        assert normalise(noisy_png()).width == decode_image(noisy_png()).shape[1] == 8


def test_an_alert_leaves_apprises_log_on_and_writes_nothing_to_it(caplog):
    caplog.set_level(logging.DEBUG, "apprise")
    with webhook_server() as webhook:
        spec = {"name": "a", "source": "a/", "destination": "b", "alerts": [webhook.url]}
        assert send_alert(load_spec(spec), "title", "body") == []

    logging.getLogger("apprise").info("The caller's.")

    assert [record.message for record in caplog.records if record.name == "apprise"] == ["The caller's."]


@pytest.mark.gx
def test_expectations_leave_the_callers_data_context_and_log_level(project):
    import great_expectations as gx
    from great_expectations.data_context.data_context.context_factory import project_manager

    context = gx.get_context(mode="ephemeral")
    project.put("a.csv", "x\n1\n")
    rule = {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "x"}}
    project.spec({"x": "int64"}, validation={"tensorflow": False, "tfdv": False, "expectations": [rule]})

    assert project.run().status == "published"

    assert project_manager.get_current_project() is context
    assert logging.getLogger("great_expectations").level == logging.NOTSET


@pytest.mark.gcs
def test_a_google_store_sets_no_variable(gcs_bucket):
    open_store(gcs_bucket).write("key", b"data")

    assert [name for name in os.environ if "GCS_PYTHON_CLIENT" in name] == []


@pytest.mark.azure
def test_an_azure_store_leaves_the_sdks_log_level_and_logs_no_headers(azure_container, caplog):
    caplog.set_level(logging.INFO)

    open_store(azure_container).write("key", b"data")

    assert logging.getLogger("azure.core.pipeline.policies.http_logging_policy").level == logging.NOTSET
    assert "Request headers" not in caplog.text
