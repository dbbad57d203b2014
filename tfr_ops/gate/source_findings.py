"""What the readers and the transforms found on the way from the source."""

from collections.abc import Iterator, Sequence

from tfr_ops.findings import FULL_VALUES, LOW_VALUES, SKIPPED, UNKNOWN_VALUES, Finding
from tfr_ops.gate.inputs import BuildProfile, History, Policy


def check(profile: BuildProfile, history: History, policy: Policy) -> Iterator[Finding | str]:
    for finding in profile.source_findings:
        if finding.check == SKIPPED:
            yield finding.message
        elif finding.check in (UNKNOWN_VALUES, FULL_VALUES):
            continue
        elif finding.check == LOW_VALUES:
            yield _judge_low_values(finding, profile.source_findings)
        elif (finding.check, finding.severity) != ("absent_column", "warning"):  # Those have a rule of their own.
            yield finding


def _judge_low_values(low: Finding, findings: Sequence[Finding]) -> Finding | str:
    """A few such images are dark photos. Where most are so, a sensor's values were saved without scaling."""
    full = sum(other.count or 0 for other in findings if (other.check, other.feature) == (FULL_VALUES, low.feature))
    if (low.count or 0) <= full:
        return low.message
    message = (
        f"{low.message} An image is loaded, resized and served by the upper 8 of its bits, so values of 10 bits would "
        "become 0 to 3. Scale them to the full range, which for 10 bits is times 64 and for 12 bits times 16. To keep "
        "the numbers, save them as .npy files for a `tensor`, or declare the feature as `bytes`."
    )
    return low.model_copy(update={"severity": "error", "message": message})
