"""Warnings at a default limit become notes once history shows that they are routine. Limits that are set stay."""

from tfr_ops.findings import Finding
from tfr_ops.gate.inputs import BuildProfile, History, Policy
from tfr_ops.gate.judgement import Judgement
from tfr_ops.gate.learned.past import subject

_MIN_PARTITIONS = 3


def quiet(judgement: Judgement, profile: BuildProfile, history: History, policy: Policy) -> None:
    if judgement.metrics is None:
        return
    share, skewed, kept = profile.counts.quarantined / max(profile.counts.read + profile.counts.added, 1), set(), []
    for finding in judgement.findings:
        is_routine = False
        if finding.check == "skew" and not policy.validation.fixed_limits("skew", finding.feature):
            if finding.feature in judgement.identifiers:
                continue
            skewed.add(subject("skew", finding.feature))
            is_routine = _is_routine([subject("skew", finding.feature) in row.unusual for row in history.rows.values()])
        elif _is_default_bad_records_warning(finding, policy):
            shares = sorted(row.stats.get("bad records", 0) for row in history.rows.values())
            is_routine = _is_routine([usual > 0 for usual in shares]) and share <= 3 * shares[-1 - len(shares) // 10]
        if is_routine:
            judgement.notes.append(f"{finding.message} That is routine for this dataset.")
        else:
            kept.append(finding)
    judgement.findings, metrics = kept, judgement.metrics
    update = {"unusual": [*metrics.unusual, *sorted(skewed)], "stats": metrics.stats | {"bad records": round(share, 8)}}
    judgement.metrics = metrics.model_copy(update=update)
    judgement.drift = {name: score for name, score in judgement.drift.items() if name not in judgement.identifiers}


def _is_default_bad_records_warning(finding: Finding, policy: Policy) -> bool:
    is_set = "warn_fraction" in policy.bad_records.model_fields_set
    return (finding.check, finding.severity) == ("bad_records", "warning") and not is_set


def _is_routine(happened: list[bool]) -> bool:
    return sum(happened) >= max(_MIN_PARTITIONS, len(happened) / 10)
