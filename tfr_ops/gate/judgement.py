"""What the rules and the checks return."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, get_args

from tfr_ops.findings import Finding, errors_among
from tfr_ops.gate.evidence import Evidence, LearnedLimits
from tfr_ops.profiles.metrics import Metrics, UsedBands
from tfr_ops.spec.validation import Measure

_MEASURES = get_args(Measure)
"""The checks that may have a fixed limit beside the learned rule."""


class DriftScore(NamedTuple):
    feature: str
    score: float


Remark = Finding | str | DriftScore
"""A string is a note: it says what could not be judged, and neither blocks nor alerts."""


@dataclass
class Judgement:
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    drift: dict[str, float] = field(default_factory=dict)
    """For each feature that had enough records, the score of the aspect that moved most."""
    metrics: Metrics | None = None
    """The build's row for the history."""
    evidence: dict[Finding, Evidence] = field(default_factory=dict)
    """What lies behind each learned finding, for the report to draw."""
    limits: LearnedLimits = field(default_factory=LearnedLimits)
    bands: UsedBands | None = None
    """The bands that the build was judged by, if they were asked for."""
    identifiers: set[str] = field(default_factory=set)
    """Features that behave as ids, counters or dates do."""

    @property
    def passed(self) -> bool:
        return not errors_among(self.findings)

    def drop_explained(self) -> None:
        """Where a feature breaks a stated rule, that names the cause, and a learned finding would only repeat it."""
        stated = [finding for finding in self.findings if finding not in self.evidence]
        topics = {finding.topic for finding in stated if finding.severity == "error" or finding.check in _MEASURES}
        blocked = {finding.feature for finding in errors_among(stated) if finding.feature}
        blocked_checks = {(finding.check, finding.feature) for finding in errors_among(stated)}

        def is_repeated(learned: Finding) -> bool:
            is_outweighed = learned.feature in blocked or (learned.check, learned.feature) in blocked_checks
            return learned.topic in topics or (learned.severity == "warning" and is_outweighed)

        self.findings = [finding for finding in self.findings if finding in stated or not is_repeated(finding)]

    def add(self, remarks: Iterable[Remark]) -> None:
        for remark in remarks:
            if isinstance(remark, Finding):
                self.findings.append(remark)
            elif isinstance(remark, str):
                self.notes.append(remark)
            elif isinstance(remark, DriftScore):
                self.drift[remark.feature] = max(remark.score, self.drift.get(remark.feature, 0.0))
            else:
                raise TypeError(f"a check must yield a Finding or a note, not {remark!r}")
