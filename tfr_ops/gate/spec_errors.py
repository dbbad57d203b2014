"""Mistakes in the spec's limits, found before any work is done."""

from typing import get_args

from tfr_ops.errors import suggest
from tfr_ops.gate.inputs import RANGE_KEYS, Policy
from tfr_ops.spec import Feature, Features, Spec
from tfr_ops.spec.validation import Check


def check_policy(spec: Spec, features: Features) -> None:
    """Raise a UsageError if a limit names an unknown feature, or does not suit the feature's type."""
    validation = spec.validation
    named: list[tuple[tuple[str | int, ...], str]] = [(("features", name), name) for name in validation.features]
    for measure, limits in validation.by_measure().items():
        # It is harmless to ignore a feature that a transform has dropped.
        named += [
            ((measure, "ignore", place), name) for place, name in enumerate(limits.ignore) if name not in spec.features
        ]
    for check in get_args(Check):
        ignored = enumerate(getattr(validation, check).ignore)
        named += [((check, "ignore", place), name) for place, name in ignored if name not in spec.features]
    named += [(("slices", place), name) for place, name in enumerate(validation.slices)]
    for keys, name in named:
        if name not in features:
            raise spec.origin.error(("validation", *keys), f'there is no feature "{name}". {suggest(name, features)}')
    for place, name in enumerate(validation.slices):
        if features[name].shape or features[name].type not in ("string", "class_label", "int64", "bool"):
            message = f'"{name}" cannot be sliced by. That needs a single string, class_label, int64 or bool'
            raise spec.origin.error(("validation", "slices", place), message)
    for name, rules in Policy.of(spec).ranges.items():
        for key in rules:
            if key not in _range_keys(features[name]):
                message = f'"{name}" is of type {features[name].type}, which has no `{key}`. Use an expectation'
                raise spec.origin.error(("validation", "features", name, key), message)


def _range_keys(feature: Feature) -> tuple[str, ...]:
    if feature.element.startswith("float"):
        return RANGE_KEYS
    return ("min", "max") if feature.element.startswith(("int", "uint", "bool")) else ()
