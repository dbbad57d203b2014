"""The process that holds TFDV's compiled engine. It may run on another Python, so it imports only the standard library.

It reads one request a line, `[function, argument, ...]`, and answers `{"result": ...}` or `{"error": "..."}`.
Serialised protos travel as Base64 text.
"""

import base64
import importlib.util
import json
import sys
from typing import Any


def load_engine(path: str) -> Any:
    """Load the engine by its path, since importing its package would import TensorFlow and Beam."""
    spec = importlib.util.spec_from_file_location("tensorflow_data_validation_extension", path)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.validation


def serve(path: str) -> None:
    engine = None
    for line in sys.stdin:
        function, *arguments = json.loads(line)
        try:
            engine = engine or load_engine(path)
            decoded = [base64.b64decode(value) if isinstance(value, str) else value for value in arguments]
            reply = {"result": base64.b64encode(getattr(engine, function)(*decoded)).decode()}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
