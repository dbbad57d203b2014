"""The gate. A new check is a file with a Check, and a line in CHECKS."""

CHECKS = [
    "tfr_ops.checks.accounting:Accounting",
    "tfr_ops.checks.read_back:ReadBack",
    "tfr_ops.checks.statistics:Statistics",
    "tfr_ops.checks.ranges:Ranges",
    "tfr_ops.checks.expectations:Expectations",
    "tfr_ops.checks.tfdv:Tfdv",  # Last, as the schema that it proposes depends on whether anything blocks.
]
"""They judge in this order, so one may use what an earlier one has put in the judgement."""
