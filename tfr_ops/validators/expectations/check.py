"""The check that runs Great Expectations."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa

from tfr_ops.catalog import Shard
from tfr_ops.findings import Finding, Severity
from tfr_ops.gate import BuildProfile, History
from tfr_ops.spec import Features, Spec
from tfr_ops.validators.base import Attachments, Batch, Check, Observations, Observer
from tfr_ops.validators.expectations.engine import LOCK, ExpectationResult, columns_of, evaluate_rows, narrowed
from tfr_ops.validators.expectations.suite import CompiledExpectation, load_rules, written_expectations
from tfr_ops.validators.expectations.whole_columns import evaluate_whole
from tfr_ops.wording import percent

_CHUNK_SIZE = 16 * 2**20  # A call is slow, so batches are gathered first.
_MAX_FAILURE_LENGTH = 300
_MAX_ARGUMENT_LENGTH = 60


class Expectations(Check):
    _outcomes: Sequence[tuple[str, str]] = ()

    @classmethod
    def settings(cls, spec: Spec) -> Any:
        return [expectation.settings() for expectation in written_expectations(spec)]

    @classmethod
    def prepare(cls, spec: Spec, features: Features) -> None:
        with LOCK:
            load_rules(spec, features)

    @classmethod
    def imports(cls, spec: Spec) -> list[str]:
        return ["great_expectations"] if spec.validation.expectations else []

    @cached_property
    def rules(self) -> list[CompiledExpectation]:
        with LOCK:
            return load_rules(self.build.spec, self.build.features)

    def observer(self, shard: Shard) -> Observer | None:
        per_row = [rule for rule in self.rules if rule.scope == "rows"]
        return _RowObserver(per_row, self.build.features) if per_row else None

    def judge(self, observations: Observations, profile: BuildProfile, history: History) -> Iterator[Finding | str]:
        if not self.rules:
            return
        per_row = [ExpectationResult() for rule in self.rules if rule.scope == "rows"]
        for _, observation in observations:
            results = map(ExpectationResult.model_validate, observation or ())
            per_row = [total + result for total, result in zip(per_row, results, strict=True)]
        whole = evaluate_whole(self.build, [rule for rule in self.rules if rule.scope != "rows"])
        outcomes = []
        remarks = []
        for rule in self.rules:
            result = per_row.pop(0) if rule.scope == "rows" else whole.pop(0)
            word, remark = self._judge(rule, result)
            outcomes.append((_title(rule), word))
            if remark:
                remarks.append(remark)
        self._outcomes = outcomes
        yield from remarks

    def attachments(self, findings: Sequence[Finding]) -> Attachments:
        return Attachments(expectations=list(self._outcomes))

    def _judge(self, rule: CompiledExpectation, outcome: ExpectationResult) -> tuple[str, Finding | str | None]:
        """A word for the report, and the finding or the note."""
        title = _title(rule)
        mostly = rule.written.kwargs.get("mostly", 1)
        severity: Severity = "warning" if rule.written.severity == "warning" else "error"
        examples = ", ".join(outcome.values)
        if outcome.failure:
            severity = "error"
            message = f"{title} could not be evaluated: {outcome.failure[:_MAX_FAILURE_LENGTH].strip().rstrip('.')}."
        elif not outcome.considered and rule.written.kwargs.get("row_condition"):
            return "not applied", f"{title} applied to no record."
        elif not outcome.considered:
            message = f"{title} could not be evaluated: no record has a value."
        elif outcome.success or (outcome.success is None and _enough_pass(outcome, rule.expectation.mostly)):
            return "met", None
        elif outcome.success is None:
            share = percent(outcome.unexpected / outcome.considered)
            allowed = percent(round(1 - float(mostly), 9))
            message = f"{title}: {outcome.unexpected:,} of {outcome.considered:,} records ({share}) fail"
            if mostly != 1:
                message += f"; the limit is {allowed}"
            message += f". Examples: {examples}." if examples else "."
        else:
            message = f"{title} is not met: found {examples}." if examples else f"{title} is not met."
        if rule.written.severity == "info" and not outcome.failure:
            return "note", message
        feature = rule.subjects[0] if rule.subjects else None
        values = tuple(outcome.values)
        return severity, Finding(check=self.name, feature=feature, severity=severity, message=message, values=values)


def _enough_pass(outcome: ExpectationResult, mostly: float) -> bool:
    return (outcome.considered - outcome.unexpected) / outcome.considered >= mostly


def _title(rule: CompiledExpectation) -> str:
    """The expectation written as a call, with its features first."""
    arguments = [*rule.subjects]
    for key, value in rule.written.kwargs.items():
        names_the_subjects = value in rule.subjects or value == list(rule.subjects)
        if value is None or names_the_subjects or key == "mostly":
            continue
        text = json.dumps(value, ensure_ascii=False, default=str)
        if len(text) > _MAX_ARGUMENT_LENGTH:
            text = text[: _MAX_ARGUMENT_LENGTH - len("...")] + "..."
        arguments.append(f"{key}={text}")
    return f"{rule.written.type}({', '.join(arguments)})"


class _RowObserver(Observer):
    """Expectations on single records. Their counts add up over chunks and shards, and `mostly` is applied last."""

    def __init__(self, rules: list[CompiledExpectation], features: Features) -> None:
        self.rules = rules
        self.features = {name: features[name] for name in columns_of(rules)}
        self.outcomes = [ExpectationResult() for _ in rules]
        self.pending: list[pa.Table] = []
        self.size = 0

    def add(self, batch: Batch) -> None:
        self.pending.append(narrowed(batch.table, self.features))
        self.size += self.pending[-1].nbytes
        if self.size >= _CHUNK_SIZE:
            self._flush()

    def _flush(self) -> None:
        if self.pending:
            of_chunk = evaluate_rows(self.rules, pa.concat_tables(self.pending))
            self.outcomes = [total + outcome for total, outcome in zip(self.outcomes, of_chunk, strict=True)]
            self.pending = []
            self.size = 0

    def result(self) -> Any:
        self._flush()
        return [outcome.model_dump() for outcome in self.outcomes]
