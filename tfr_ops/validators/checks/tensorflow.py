"""Every stored record through TensorFlow's own parser, and every image, mask and clip through its decoder.

Importing TensorFlow takes longer than converting a small partition, so a child process does that meanwhile, and parses
its records. Those of a large one are parsed in this process, which spares copying them.
"""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.util import find_spec
from typing import Any

from tfr_ops.catalog import Shard
from tfr_ops.errors import TfrOpsError
from tfr_ops.extras import require
from tfr_ops.findings import Finding
from tfr_ops.gate import BuildProfile, History
from tfr_ops.records.arrays import joined, value_offsets
from tfr_ops.records.framing import payloads
from tfr_ops.spec import Spec
from tfr_ops.validators import tensorflow_parser
from tfr_ops.validators.base import Batch, Check, Observations, Observer
from tfr_ops.validators.child_process import ChildProcess
from tfr_ops.validators.tensorflow_parser import Parser, Records, Request

_MAX_SIZE_FOR_CHILD = 96 * 2**20
_COMMAND = [sys.executable, "-P", "-m", tensorflow_parser.__name__]
_child = ChildProcess("TensorFlow")


class ReadBack(Check):
    @classmethod
    def turned_off(cls, spec: Spec) -> bool:
        return not spec.validation.tensorflow

    @classmethod
    def start_early(cls, spec: Spec) -> None:
        if "tensorflow" not in sys.modules and find_spec("tensorflow"):
            _child.start(_COMMAND)

    @classmethod
    def imports(cls, spec: Spec) -> list[str]:
        return [] if _child.is_running else ["tensorflow"]

    def observer(self, shard: Shard) -> Observer:
        if _child.is_running and self._build_size() <= _MAX_SIZE_FOR_CHILD:
            return _FirstFaultInChild(self._ask_child)
        _child.dismiss()  # A small source may give large shards, and two TensorFlows would take 600 MB more than one.
        require("tensorflow", "checks" if self.build.spec.validation.tfdv else None)
        return _FirstFault(Parser(self.build.features, self._loose()).first_fault)

    def _loose(self) -> list[str]:
        """The features whose shape was only found in some files, and may not fit every record.

        In a context, a default does not cover a feature of no kind.
        """
        features = self.build.features
        are_sequences = any(feature.feature_list for feature in features.values())
        return [] if self.build.has_dataset else list(features if are_sequences else self.build.empty_lists)

    def _build_size(self) -> int:
        return sum(shard.size for shard in self.build.manifest.shards)

    def _ask_child(self, records: Records) -> str | None:
        request = Request.of(self.build.features, records, self._loose())
        reply = _ask(_child, request, records)
        if "error" in reply:
            raise TfrOpsError(reply["error"])
        return reply["fault"]

    def judge(self, observations: Observations, profile: BuildProfile, history: History) -> Iterator[Finding]:
        for shard, fault in observations:
            if fault:
                message = f"TensorFlow cannot read {self.build.uri(shard)}: {fault}"
                yield Finding(check=self.name, severity="error", message=message, acceptable=False)


def _ask(child: ChildProcess, request: Request, records: Records) -> dict[str, Any]:
    line = request.model_dump_json(exclude_none=True)
    return child.ask(_COMMAND, line, records.data, records.starts, records.lengths)


class _FirstFault(Observer):
    def __init__(self, parse: Callable[[Records], str | None]) -> None:
        self.parse = parse
        self.fault: str | None = None

    def add(self, batch: Batch) -> None:
        if not self.fault:
            _, starts, ends = payloads(batch.frames)
            offset = value_offsets(batch.frames)[0]
            data = joined(batch.frames).tobytes()
            self.fault = self.parse(Records(data, starts - offset, ends - starts, batch.first))

    def result(self) -> str | None:
        return self.fault


class _FirstFaultInChild(_FirstFault):
    """The other observers go on while the child parses a batch, or is still importing."""

    _pending: Future[None] | None = None

    def add(self, batch: Batch) -> None:
        self.result()  # Waits for the batch before.
        thread = ThreadPoolExecutor(1)
        self._pending = thread.submit(super().add, batch)
        thread.shutdown(wait=False)

    def result(self) -> str | None:
        if self._pending:
            self._pending.result()
        return self.fault
