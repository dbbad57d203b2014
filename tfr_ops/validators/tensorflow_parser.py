"""Records through TensorFlow's parser and decoders: in the calling process or, run as a module, in one of its own.

That process reads a request as a line and its records, and answers `{"fault": ...}` or `{"error": "..."}`.
It imports little else.
"""

import json
import os
import signal
import sys
from collections.abc import Collection
from contextlib import suppress
from typing import IO, Any, NamedTuple, Self

import numpy as np

from tfr_ops.document import Document
from tfr_ops.errors import TfrOpsError
from tfr_ops.extras import import_for_checks_only, require
from tfr_ops.records.tf_spec import feature_spec, sequence_feature_spec
from tfr_ops.spec import Feature, Features
from tfr_ops.spec.features import record_key

_INT64_BYTES = 8


class Records(NamedTuple):
    data: bytes
    starts: np.ndarray
    lengths: np.ndarray
    first: int
    """The index of the first one in its shard."""


class Request(Document):
    """The records' `data`, `starts` and `lengths` follow it, the last two as int64."""

    features: dict[str, Feature]
    loose: list[str]
    size: int
    count: int
    first: int

    @classmethod
    def of(cls, features: Features, records: Records, loose: Collection[str] = ()) -> Self:
        count = len(records.starts)
        return cls(features=features, loose=list(loose), size=len(records.data), count=count, first=records.first)

    def read_records(self, stream: IO[bytes]) -> Records:
        data = stream.read(self.size)
        starts, lengths = np.frombuffer(stream.read(2 * self.count * _INT64_BYTES), np.int64).reshape(2, -1)
        return Records(data, starts, lengths, self.first)


class Parser:
    def __init__(self, features: Features, loose: Collection[str] = ()) -> None:
        """The features in `loose` may have any number of values in a record, or in a step."""
        self.tf = require("tensorflow")
        self.features = features
        self.description = {name: self._prepared(config) for name, config in feature_spec(features).items()}
        self.lists = sequence_feature_spec(features)
        for name in loose:
            described = self.lists if features[name].feature_list else self.description
            key = record_key(name, features[name])
            described[key] = self.tf.io.VarLenFeature(described[key].dtype)
        decoders = {"image": self.tf.io.decode_jpeg, "mask": self.tf.io.decode_png, "audio": self.tf.audio.decode_wav}
        self.decoders = {name: decoders[feature.type] for name, feature in features.items() if feature.is_media}

    def _prepared(self, config: Any) -> Any:
        """With its default as a tensor, which TensorFlow would otherwise make for each batch."""
        if getattr(config, "default_value", None) is None:
            return config
        with self.tf.device("CPU"):
            return config._replace(default_value=self.tf.constant(config.default_value, config.dtype))

    def first_fault(self, records: Records) -> str | None:
        tf = self.tf
        place = f"records {records.first} to {records.first + len(records.starts) - 1}"
        try:
            with tf.device("CPU"):
                # Cut by TensorFlow, since a Python object for each record would hold the GIL.
                serialised = tf.strings.substr(self._tensor_of(records.data), records.starts, records.lengths)
                parsed = self._parse(serialised)
                for name, decode in self.decoders.items():
                    dense = parsed[name] if hasattr(parsed[name], "numpy") else tf.sparse.to_dense(parsed[name])
                    for row, files in enumerate(dense.numpy()):
                        place = f'record {records.first + row}, feature "{name}"'
                        for file in filter(None, [files] if isinstance(files, bytes) else files.flat):
                            decode(self._tensor_of(file))
        except tf.errors.InvalidArgumentError as error:
            return f"{place}: {error.message.rpartition('}} ')[2]}"
        return None

    def _tensor_of(self, data: bytes) -> Any:
        """Given as bytes, they would be hashed for TensorFlow's cache of scalars, which takes five times as long."""
        return self.tf.constant(np.array(data, object))

    def _parse(self, serialised: Any) -> dict[str, Any]:
        if not self.lists:
            return self.tf.io.parse_example(serialised, self.description)
        context, lists, _ = self.tf.io.parse_sequence_example(serialised, self.description, self.lists)
        in_lists = {name: feature for name, feature in self.features.items() if feature.feature_list}
        return context | {name: lists[record_key(name, feature)] for name, feature in in_lists.items()}


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C then prints no traceback of this process.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What TensorFlow prints must not be taken for a reply.
    import_for_checks_only()
    with suppress(Exception):  # Each request meets the same failure, and reports it.
        require("tensorflow").constant(0)  # This starts its run time.
    for line in sys.stdin.buffer:
        request = Request.model_validate_json(line)
        records = request.read_records(sys.stdin.buffer)
        try:
            reply = {"fault": Parser(request.features, request.loose).first_fault(records)}
        except Exception as error:
            reply = {"error": str(error) if isinstance(error, TfrOpsError) else f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve()
    os._exit(0)  # Taking TensorFlow apart costs a second.
