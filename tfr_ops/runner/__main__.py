"""Runs one step for an Airflow task, and never imports Airflow.

It reads a StepRequest from standard input, and writes the reply, or an error's message, to the file that it is given.
"""

import logging
import os
import sys
import threading
from pathlib import Path

from tfr_ops.errors import TfrOpsError
from tfr_ops.runner.tuning import tune_process


def main(reply: Path) -> int:
    tune_process()
    from tfr_ops.runner.performing import log, perform
    from tfr_ops.runner.request import StepRequest

    request = StepRequest.model_validate_json(sys.stdin.buffer.readline())
    threading.Thread(target=_end_with_task, daemon=True).start()
    log.addHandler(logging.StreamHandler(sys.stdout))
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        answer, code = perform(request).model_dump_json().encode(), 0
    except TfrOpsError as error:
        answer, code = str(error).encode(errors="backslashreplace"), error.exit_code
    reply.write_bytes(answer)
    return code


def _end_with_task() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    exit_code = main(Path(sys.argv[1]))
    sys.stdout.flush()
    os._exit(exit_code)  # Taking TensorFlow apart costs a second, and everything is stored by now.
