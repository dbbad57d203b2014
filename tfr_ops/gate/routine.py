"""Warnings at a default limit become notes once history shows that they are routine. Limits that are set stay."""

from tfr_ops.findings import Finding
from tfr_ops.gate.inputs import BuildProfile, History, Policy
from tfr_ops.gate.judgement import Judgement
from tfr_ops.gate.learned.past import subject
from tfr_ops.gate.settings import Settings
from tfr_ops.gate.thresholds.learning import Routine

_BAD_RECORDS = "bad records"


def quiet(judgement: Judgement, profile: BuildProfile, history: History, policy: Policy) -> None:
    """Also adds to the build's row what later builds need to know for this."""
    metrics = judgement.metrics
    if metrics is None:
        return
    settings = Settings(profile, history, policy)
    bad_share = profile.counts.quarantined / max(profile.counts.read + profile.counts.added, 1)
    skewed = set()
    kept = []
    for finding in judgement.findings:
        is_routine = False
        if finding.check == "skew" and not settings.fixed_limits("skew", finding.feature):
            if finding.feature in judgement.identifiers:
                continue
            skew = subject("skew", finding.feature)
            skewed.add(skew)
            is_routine = _is_routine([skew in row.unusual for row in history.rows.values()])
        elif _is_default_bad_records_warning(finding, policy):
            is_routine = _are_bad_records_routine(bad_share, history)
        if is_routine:
            judgement.notes.append(f"{finding.message} That is routine for this dataset.")
        else:
            kept.append(finding)
    judgement.findings = kept
    stats = metrics.stats | {_BAD_RECORDS: round(bad_share, 8)}
    judgement.metrics = metrics.model_copy(update={"unusual": [*metrics.unusual, *sorted(skewed)], "stats": stats})
    judgement.drift = {name: score for name, score in judgement.drift.items() if name not in judgement.identifiers}


def _is_default_bad_records_warning(finding: Finding, policy: Policy) -> bool:
    is_set = "warn_fraction" in policy.bad_records.model_fields_set
    return (finding.check, finding.severity) == ("bad_records", "warning") and not is_set


def _are_bad_records_routine(share: float, history: History) -> bool:
    shares = sorted((row.stats.get(_BAD_RECORDS, 0) for row in history.rows.values()), reverse=True)
    if not _is_routine([earlier > 0 for earlier in shares]):
        return False
    return share <= Routine.BAD_RECORDS_FACTOR * shares[len(shares) // Routine.DEFAULT_LIMIT_ONE_IN]


def _is_routine(happened: list[bool]) -> bool:
    return sum(happened) >= max(Routine.MIN_PARTITIONS, len(happened) / Routine.DEFAULT_LIMIT_ONE_IN)
