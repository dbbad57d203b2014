"""Which features are hidden at each step: those whose values the spec goes on to drop, hash or replace.

No message and no quarantined record shows a hidden value. readers/privacy.py does the same for a source's columns.
"""

from collections.abc import Sequence, Set

from tfr_ops.findings import Finding
from tfr_ops.readers.privacy import without_values
from tfr_ops.spec import Features
from tfr_ops.transforms.base import BadRecord, Transform
from tfr_ops.transforms.by_feature import ByFeature
from tfr_ops.transforms.cast import Cast
from tfr_ops.transforms.derive import Derive
from tfr_ops.transforms.fill_missing import FillMissing
from tfr_ops.transforms.hash import Hash
from tfr_ops.transforms.number_labels import NumberLabels
from tfr_ops.transforms.python import Python
from tfr_ops.transforms.rename import Rename
from tfr_ops.transforms.resize import Resize

_KEEP_THEIR_VALUES = ByFeature, Cast, FillMissing, NumberLabels, Rename, Resize
"""Reports speak of what these change as the source has it. Any other step hides the old values of what it sets."""
_ALREADY_HIDDEN = "expression failed", "not finite", "no match", "raised "
"""The reasons of faults whose messages heed `TransformContext.hidden` themselves."""


def mark_hidden(steps: Sequence[Transform], declared: Features) -> frozenset[str]:
    """Fill in each step's `context.hidden`, from the last step back. Returns the declared features that are hidden."""
    shown = set(steps[-1].features if steps else declared)
    for step in reversed(steps):
        hidden_outputs = step.features.keys() - shown
        shown = _shown_inputs(step, shown)
        step.context.hidden.update(hidden_outputs, step.context.features.keys() - shown)
    hidden = frozenset(declared.keys() - shown)
    _mark_what_is_made_from(hidden, steps)
    return hidden


def _mark_what_is_made_from(hidden: Set[str], steps: Sequence[Transform]) -> None:
    """A value that is made from a hidden one, or from a variable, may still hold it where a later step fails."""
    for step in steps:
        before = hidden
        if isinstance(step, Rename):
            hidden = {step.names.get(name, name) for name in hidden}
        elif isinstance(step, Derive):
            for name, formula in step.formulas.items():
                expression = formula.expression
                may_hold = expression.written != expression.text or not hidden.isdisjoint(expression.reads)
                is_text = formula.type in ("string", "bytes") or formula.copies_a_feature
                hidden = hidden | {name} if may_hold and is_text else hidden - {name}
        elif isinstance(step, Hash):
            hidden = hidden - _replaced(step)
        hidden &= step.features.keys()
        step.context.hidden.update(before, hidden)


def hidden_inputs(steps: Sequence[Transform]) -> frozenset[str]:
    """The features that are hidden at any step. A request also gives those that a join adds."""
    return frozenset(name for step in steps for name in step.context.hidden)


def hide_in_records(step: Transform, records: Sequence[BadRecord]) -> list[BadRecord]:
    """The records that the step has set aside, as they may be stored."""
    return [
        record._replace(message=without_values(record.reason, record.message))
        if _may_quote_hidden(step, record.feature) and not record.reason.startswith(_ALREADY_HIDDEN)
        else record
        for record in records
    ]


def hide_in_findings(step: Transform, findings: Sequence[Finding]) -> list[Finding]:
    """The step's findings, without their examples of hidden values."""
    return [
        finding.model_copy(update={"values": ()}) if _may_quote_hidden(step, finding.feature) else finding
        for finding in findings
    ]


def _shown_inputs(step: Transform, shown_outputs: set[str]) -> set[str]:
    new_names = step.names if isinstance(step, Rename) else {}
    kept = step.context.features.keys() - _replaced(step)
    return {name for name in kept if new_names.get(name, name) in shown_outputs}


def _replaced(step: Transform) -> set[str]:
    if isinstance(step, _KEEP_THEIR_VALUES):
        return set()
    if isinstance(step, Python):
        return set(step.options.features)
    return set(step.changes or ())


def _may_quote_hidden(step: Transform, feature: str | None) -> bool:
    hidden = step.context.hidden
    if feature in hidden:
        return True
    if feature is not None and step.is_by_feature:
        return False
    reads = step.formulas[feature].expression.reads if feature and isinstance(step, Derive) else step.reads
    return bool(hidden if reads is None else hidden & reads)
