"""Failing a task for good, with its message and no traceback."""

import logging
from typing import Any, NoReturn

from airflow.sdk.definitions.retry_policy import RetryDecision, RetryPolicy

log = logging.getLogger("airflow.task")


class TaskFailed(SystemExit):
    """A task's failure. It is an exit, since Airflow logs a traceback for every other exception."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.code = 1


class _NoRetry(RetryPolicy):
    def evaluate(self, exception: BaseException, *_: Any, **__: Any) -> RetryDecision:
        return RetryDecision.fail("Another try would end the same way.")


def fail_for_good(context: Any, message: str) -> NoReturn:
    log.error("%s", message)
    context["ti"].task.retry_policy = _NoRetry()
    raise TaskFailed(message) from None
