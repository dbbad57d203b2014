"""Held-out records that move to another split when their partition is replaced."""

from collections.abc import Iterator

from tfr_ops.findings import Finding
from tfr_ops.gate.inputs import BuildProfile, History, Policy
from tfr_ops.gate.thresholds.records import SplitLimits
from tfr_ops.wording import percent

MEMBERSHIP_CHANGED = "Split membership changed"


def check(profile: BuildProfile, history: History, policy: Policy) -> Iterator[Finding]:
    if not policy.validation.splits:
        return
    for split, now_in, moved, compared in history.moved:
        if moved >= SplitLimits.MIN_MOVED_RECORDS and moved > SplitLimits.MIN_MOVED_SHARE * compared:
            message = (
                f"{MEMBERSHIP_CHANGED}: {moved:,} of {compared:,} sampled {split} records "
                f"({percent(moved / compared)}) are now in {' or '.join(now_in)}. "
                f"Scores on {split} are not comparable with those of earlier versions."
            )
            if policy.splits and policy.splits.fractions and not policy.splits.by:
                message += " To keep records in place whatever else changes, name their key with `by` in splits."
            yield Finding(check="splits", severity="warning", message=message)
