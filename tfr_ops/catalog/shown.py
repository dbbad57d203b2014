"""What a person who decides on a blocked build is shown."""

from collections.abc import Iterable

from tfr_ops.catalog.documents import Rejection
from tfr_ops.catalog.holds import build_of
from tfr_ops.findings import Finding
from tfr_ops.spec import digest


def shown_key(verdict: str, findings: Iterable[Finding]) -> str:
    """Equal for verdicts that say the same of the same build, so that a decision on one holds for the other.

    The verdict's own key would not do: each run judges a blocked build again, under a new one.
    """
    return digest(build_of(verdict), sorted(finding.model_dump_json() for finding in findings))


def question_key(verdict: str, findings: Iterable[Finding], rejection: Rejection | None) -> str:
    """What an answer holds for. Whoever overrules a rejection must have been told of it."""
    shown = shown_key(verdict, findings)
    return digest(shown, rejection.created.isoformat()) if rejection else shown
