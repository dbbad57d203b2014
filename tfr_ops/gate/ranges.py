"""The spec's `min`, `max` and `allow_nan`, where TFDV is off. Otherwise TFDV judges them with the schema."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tfr_ops.findings import Finding, MovedMetric
from tfr_ops.gate.inputs import BuildProfile, History, Policy
from tfr_ops.gate.learned.followed import NOT_FINITE
from tfr_ops.profiles.sketches import Numbers


def check(profile: BuildProfile, history: History, policy: Policy) -> Iterator[Finding]:
    if policy.validation.tfdv:
        return
    for name, rules in policy.ranges.items():
        if numbers := profile.statistics.features[name].numbers():
            feature = profile.features[name]
            for kind, message in _violations(rules, numbers, feature.element == "float32"):
                metrics = (MovedMetric(name, NOT_FINITE.stat),) if kind == "nan" else ()
                yield Finding(check=kind, feature=name, severity="error", message=message, metrics=metrics)


def _violations(rules: dict[str, Any], numbers: Numbers, is_float32: bool) -> Iterator[tuple[str, str]]:
    for key, sign, side, infinite, finite in (
        ("min", -1, "lowest", numbers.minus_infinity, numbers.min),
        ("max", 1, "highest", numbers.plus_infinity, numbers.max),
    ):
        if key in rules and (numbers.count or infinite):
            extreme = sign * np.inf if infinite else finite
            bound = rules[key]
            if sign * extreme > sign * (float(np.float32(bound)) if is_float32 else bound):
                shown = float(str(np.float32(extreme))) if is_float32 else extreme
                yield "range", f"Its {side} value is {shown:,}, and the {key}imum is {bound:,}."
    if rules.get("allow_nan") is False and numbers.not_finite:
        yield "nan", f"{numbers.not_finite:,} of {numbers.total:,} values are NaN or infinite, and allow_nan is false."
