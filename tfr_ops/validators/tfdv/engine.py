"""All that tfr-ops asks of TFDV, on serialised protos: a Schema, a DatasetFeatureStatistics and Anomalies.

These are the calls behind TFDV's public functions of the same names. They are private, so `environment` pins the
releases, and tests/validators/test_stock_tfdv.py compares them with the public functions.
"""

import base64
import json
from pathlib import Path

from tfr_ops.errors import TfrOpsError
from tfr_ops.validators.child_process import ChildProcess
from tfr_ops.validators.tfdv.environment import require_tfdv

_child = ChildProcess("TFDV")


class EngineError(TfrOpsError):
    """TFDV refused a request, or could not be loaded."""


def infer_schema(statistics: bytes, max_string_domain_size: int) -> bytes:
    infer_feature_shape = True
    return _call("InferSchema", statistics, max_string_domain_size, infer_feature_shape)


def update_schema(schema: bytes, statistics: bytes, max_string_domain_size: int) -> bytes:
    return _call("UpdateSchema", schema, statistics, max_string_domain_size)


def validate_statistics(
    statistics: bytes, schema: bytes, previous_statistics: bytes = b"", serving: bytes = b"", environment: bytes = b""
) -> bytes:
    previous_version = features_needed = config = b""
    enable_diff_regions = False
    options = serving, previous_version, features_needed, config, enable_diff_regions
    return _call("ValidateFeatureStatistics", statistics, schema, environment, previous_statistics, *options)


def _call(function: str, *arguments: bytes | int) -> bytes:
    installation = require_tfdv()
    script = Path(__file__).with_name("engine_process.py")
    command = [str(installation.python), "-I", "-S", str(script), str(installation.engine)]
    encoded = [base64.b64encode(value).decode() if isinstance(value, bytes) else value for value in arguments]
    reply = _child.ask(command, json.dumps([function, *encoded]))
    if "error" in reply:
        raise EngineError(f"TFDV {installation.version} failed: {reply['error']}")
    return base64.b64decode(reply["result"])
