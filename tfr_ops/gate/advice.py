"""For alarms that keep coming, the setting that would quiet them."""

import json
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import get_args

from pydantic import BaseModel

from tfr_ops.findings import Finding
from tfr_ops.spec.validation import Check

_REPEATED = 2
"""An alarm gets advice once this many partitions have it."""
_LASTING = 3
"""This many blocks in a row are taken for a lasting change."""
_WITH_IGNORE = "drift", "presence", "domain", "skew", *get_args(Check)


class Advice(BaseModel):
    check: str
    feature: str | None
    partitions: list[str]
    setting: str | None
    """As YAML for the spec. None if only the source, or a rule of the team's own, can change it."""
    lasting_from: str | None = None
    """The first of several partitions in a row that it blocks. Accepting that as the new normal would end them."""


def advise(findings: Mapping[str, Sequence[Finding]]) -> list[Advice]:
    """The findings are those of each partition, in order. The most frequent alarm comes first."""
    topics: dict[tuple[str, str | None], dict[str, str]] = {}
    for partition, of_partition in findings.items():
        for finding in reversed(of_partition):
            topics.setdefault((finding.check, finding.feature), {})[partition] = finding.severity
    advice = []
    for (check, feature), severities in topics.items():
        blocked = {name for name in severities if severities[name] == "error"}
        lasting = _first_lasting(list(findings), blocked)
        if len(severities) >= _REPEATED:
            setting = _setting(check, feature)
            advice.append(
                Advice(check=check, feature=feature, partitions=[*severities], setting=setting, lasting_from=lasting)
            )
    return sorted(advice, key=lambda item: -len(item.partitions))


def _first_lasting(partitions: list[str], blocked: set[str]) -> str | None:
    """The partition that starts the first long run of blocked ones."""
    runs = (list(run) for is_blocked, run in groupby(partitions, lambda name: name in blocked) if is_blocked)
    return next((run[0] for run in runs if len(run) >= _LASTING), None)


def _setting(check: str, feature: str | None) -> str | None:
    name = json.dumps(feature)
    if check in _WITH_IGNORE and feature:
        return f"validation: {{{check}: {{ignore: [{name}]}}}}"
    if check in ("volume", "duplicates", "leakage", "splits"):
        return f"validation: {{{check}: false}}"
    if check == "nan":
        return f"validation: {{features: {{{name}: {{allow_nan: true}}}}}}"
    return "bad_records: {warn_fraction: SHARE, max_fraction: SHARE}" if check == "bad_records" else None
