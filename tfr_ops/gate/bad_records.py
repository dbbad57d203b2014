"""The share of records in quarantine."""

import shlex
from collections.abc import Iterator

from tfr_ops.findings import Finding
from tfr_ops.gate.inputs import BuildProfile, History, Policy

_REASONS_SHOWN = 5


def check(profile: BuildProfile, history: History, policy: Policy) -> Iterator[Finding | str]:
    bad = profile.counts.quarantined
    read = profile.counts.read + profile.counts.added
    limits = policy.bad_records
    if not bad or _explained_by_absent_columns(profile):
        return
    over = bad / read > limits.max_fraction
    if over:
        advice = ", or raise bad_records.max_fraction." if bad < read else "."
    else:
        advice = "." if limits.warn_fraction else ". If a few are routine, set bad_records.warn_fraction."
    partition = ["--partition", profile.partition] if profile.partition else []
    command = shlex.join(["tfr-ops", "show", policy.dataset, *partition, "--quarantine"])
    example = f"{profile.bad_record.describe()} " if profile.bad_record else ""
    message = (
        f"{example}{bad:,} of {read:,} records ({100 * bad / read:.3g}%) are bad and "
        f"{100 * limits.max_fraction:g}% is allowed. See them with `{command}`{advice}"
    )
    if over or bad / read > limits.warn_fraction:
        reasons = tuple(f"{reason} ({count:,})" for reason, count in profile.quarantine.most_common(_REASONS_SHOWN))
        yield Finding(check="bad_records", severity="error" if over else "warning", message=message, values=reasons)
    else:
        yield message


def check_sides(profile: BuildProfile, history: History, policy: Policy) -> Iterator[Finding | str]:
    """A side's bad record leaves its key without a match, which would look like any other."""
    for join in profile.joins:
        if bad := join.bad_side_records:
            counted = f"{bad:,} of {join.side_records:,} records in the side of {join.step}"
            message = f"{counted} are bad, and are not joined. {join.bad_side_record}"
            is_over = bad / join.side_records > policy.bad_records.max_fraction
            yield Finding(check="side_records", severity="error" if is_over else "warning", message=message)


def _explained_by_absent_columns(profile: BuildProfile) -> bool:
    reported = any(finding.check == "columns" for finding in profile.source_findings)
    return reported and all("absent column" in reason for reason in profile.quarantine)
