"""The five stages on this machine."""

from tfr_ops.runner.local import Runner, run
from tfr_ops.stages.result import RunResult

__all__ = ["RunResult", "Runner", "run"]
