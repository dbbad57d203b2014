"""Spreads the records of several datasets evenly over the positions of an epoch.

The first dataset takes its positions by Bresenham's line algorithm, the second likewise from those that are left, and
so on. Any position can be computed directly, so ranks and resumed loops need no state for it.
"""

from collections.abc import Sequence

import numpy as np


def counts_before(quotas: Sequence[int], position: int) -> list[int]:
    """Return how many of the positions before this one each dataset has. `quotas` are their totals in the epoch."""
    counts = []
    total = sum(quotas)
    for quota in quotas:
        counts.append(position * quota // max(total, 1))
        position -= counts[-1]
        total -= quota
    return counts


def datasets_at(quotas: Sequence[int], span: range) -> np.ndarray:
    """Return the number of the dataset at each position."""
    datasets = np.full(len(span), len(quotas) - 1)
    free = np.arange(len(span))
    position = span.start
    total = sum(quotas)
    for number, quota in enumerate(quotas[:-1]):
        before, carry = divmod(position * quota, max(total, 1))  # In Python, since this product may pass 64 bits.
        running_counts = (carry + np.arange(len(free) + 1) * quota) // max(total, 1)
        taken = np.diff(running_counts) > 0
        datasets[free[taken]] = number
        free = free[~taken]
        position -= before
        total -= quota
    return datasets
