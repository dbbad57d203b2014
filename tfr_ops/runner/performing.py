"""Runs the step that an Airflow task asks for, with its progress and its result in the log."""

import logging
import time

from tfr_ops.document import Document
from tfr_ops.runner.jobs import Runner
from tfr_ops.runner.request import StepRequest
from tfr_ops.stages.context import Context
from tfr_ops.stages.result import RunResult, describe

log = logging.getLogger("tfr_ops")


def perform(request: StepRequest) -> Document:
    spec = request.spec()
    with Runner(Context(spec), spec.airflow.workers) as runner:
        runner.on_progress, runner.on_result = _ProgressLog(), _log_result
        return request.step.run(runner)


class _ProgressLog:
    def __init__(self) -> None:
        self.logged_at = time.monotonic()

    def __call__(self, partition: str, stage: str, done: int, total: int) -> None:
        if stage not in ("ingest", "publish") and (done in (0, total) or time.monotonic() - self.logged_at > 5):
            log.info("%s: %d of %d units", f"{partition} {stage}".strip(), done, total)
            self.logged_at = time.monotonic()


def _log_result(result: RunResult) -> None:
    log.info("%s: %s\n%s", result.partition or result.dataset, result.status, describe(result))
    for note in result.notes:
        log.info("Note: %s", note)
    for finding in result.findings:
        if finding.check == "alerts":
            log.warning("%s", finding.message)
