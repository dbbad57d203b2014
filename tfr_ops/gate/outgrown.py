"""Constants that one partition had to supply, and that no longer fit the data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tfr_ops.findings import Finding
from tfr_ops.gate.judgement import Judgement
from tfr_ops.gate.thresholds.records import Baseline
from tfr_ops.profiles.profile import Profile
from tfr_ops.wording import SHOWN


@dataclass(frozen=True)
class LoneFit:
    partition: str | None
    """None if it is not known."""
    records: int
    misfit_tests: Mapping[str, Callable[[np.ndarray, np.ndarray], str | None]]
    """For each fitted feature, what its stored values and their weights say against its constants."""


def check(judgement: Judgement, fit: LoneFit, build: Profile, baseline: Sequence[Profile]) -> None:
    """Add a warning when they stop fitting, and a note from then on. The profiles are of the values as stored."""
    if not judgement.passed:  # A faulty delivery says nothing about the constants.
        return
    misfits = _misfits(fit, [*baseline, build])
    if not misfits:
        return
    origin = f", which were fitted on {fit.partition} alone" if fit.partition else ""
    message = (
        f"The data has outgrown its constants{origin}: {'; '.join(misfits[:SHOWN])}. "
        "Fit them on all of it with `tfr-ops run SPEC --rebuild`, or on the newest partitions with --refit."
    )
    was_said = bool(_misfits(fit, baseline))
    advises_refit = any(finding.check == "vocabulary" for finding in judgement.findings)
    if was_said or advises_refit:
        judgement.notes.append(message)
    else:
        judgement.findings.append(Finding(check="constants", severity="warning", message=message))


def _misfits(fit: LoneFit, profiles: Sequence[Profile]) -> list[str]:
    if sum(profile.records for profile in profiles) < Baseline.REFIT_GROWTH * fit.records:
        return []
    pooled = Profile.merge(profiles)
    misfits = []
    for name, test in fit.misfit_tests.items():
        numbers = pooled.features[name].numbers() if name in pooled.features else None
        if numbers and numbers.count and (misfit := test(np.array(numbers.points), np.array(numbers.weights))):
            misfits.append(f"{name} {misfit}")
    return misfits
