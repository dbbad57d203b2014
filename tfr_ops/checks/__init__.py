"""The gate. A new check is a file with a Check, and a line in CHECKS."""

from tfr_ops.checks.accounting import Accounting
from tfr_ops.checks.base import Check
from tfr_ops.checks.expectations import Expectations
from tfr_ops.checks.ranges import Ranges
from tfr_ops.checks.read_back import ReadBack
from tfr_ops.checks.statistics import Statistics
from tfr_ops.checks.tfdv import Tfdv

CHECKS: list[type[Check]] = [
    Accounting,
    ReadBack,
    Statistics,
    Ranges,
    Expectations,
    Tfdv,  # Last, as the schema that it proposes depends on whether anything blocks.
]
"""They judge in this order, so one may use what an earlier one has put in the judgement."""
