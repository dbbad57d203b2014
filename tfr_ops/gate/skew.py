"""Each split's distributions against those of train, or else of the largest split."""

from collections.abc import Iterator

from tfr_ops.findings import Finding, Severity
from tfr_ops.gate.comparison import distributions, over_limits
from tfr_ops.gate.inputs import BuildProfile, History, Policy
from tfr_ops.profiles.sketches import Categories
from tfr_ops.spec.splits import ranked_splits

_LIMIT_BY_KEY = 0.6
_MANY_CATEGORIES = 30


def check(profile: BuildProfile, history: History, policy: Policy) -> Iterator[Finding | str]:
    splits = profile.splits
    main = ranked_splits({name: own.records for name, own in splits.items()})[0]
    keys = policy.splits.by if policy.splits else ()  # These differ between splits on purpose.
    limits = {name: _limits(name, profile, policy) for name in profile.features if name not in keys}
    comparisons = [
        comparison
        for split, statistics in splits.items()
        if split != main
        for comparison in distributions(profile.features, limits, statistics, splits[main], main, f" in {split}")
    ]
    return over_limits("skew", comparisons)


def _limits(name: str, profile: BuildProfile, policy: Policy) -> dict[Severity, float]:
    """With `by`, records go to a split in groups. Chance then moves a feature far more, and an id altogether."""
    limits = policy.validation.limits("skew", name)
    if not (policy.splits and policy.splits.by and limits) or policy.validation.fixed_limits("skew", name):
        return limits
    own = profile.statistics.features.get(name)
    values = own and own.aspects.get("values")
    has_many = isinstance(values, Categories) and len(values.counts) > _MANY_CATEGORIES
    return {} if has_many else {"warning": _LIMIT_BY_KEY}
