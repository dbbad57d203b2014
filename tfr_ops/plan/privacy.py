"""Which features are hidden at each step: those whose values the spec goes on to drop, hash or replace.

No message and no quarantined record shows a hidden value. readers/privacy.py does the same for a source's columns.
"""

from collections.abc import Sequence, Set

from tfr_ops.features.hiding import without_values
from tfr_ops.findings import Finding
from tfr_ops.spec import Features
from tfr_ops.transforms.base import Transform
from tfr_ops.transforms.batches import BadRecord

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


def _shown_inputs(step: Transform, shown_outputs: set[str]) -> set[str]:
    continued = (step.lineage[name].continues for name in shown_outputs & step.lineage.keys())
    return (shown_outputs - step.lineage.keys()).union(filter(None, continued))


def _mark_what_is_made_from(hidden: Set[str], steps: Sequence[Transform]) -> None:
    """A value that is made from a hidden one, or from a variable, may still hold it where a later step fails."""
    for step in steps:
        step.context.hidden.update(hidden)
        hidden = step.hidden_outputs(hidden)
        step.context.hidden.update(hidden)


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


def _may_quote_hidden(step: Transform, feature: str | None) -> bool:
    hidden = step.context.hidden
    quotable = step.quotable_features(feature)
    return feature in hidden or bool(hidden if quotable is None else hidden & quotable)
