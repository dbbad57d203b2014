"""Data that was rolled back or dropped does not come back by itself."""

from collections.abc import Iterator

from tfr_ops.findings import Finding
from tfr_ops.gate.inputs import BuildProfile, History, Policy


def check(profile: BuildProfile, history: History, policy: Policy) -> Iterator[Finding]:
    if history.retired:
        message = "This data was rolled back or dropped. It returns only through `tfr-ops accept`."
        yield Finding(check="retired", severity="error", message=message)
