"""The check that runs Great Expectations."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa

from tfr_ops.catalog import Shard
from tfr_ops.findings import IN_SOURCE, Finding, Severity
from tfr_ops.gate import BuildProfile, History
from tfr_ops.records.codec import decode
from tfr_ops.records.framing import payloads
from tfr_ops.spec import Features, Spec
from tfr_ops.validators.base import Attachments, Batch, Check, Observations, Observer
from tfr_ops.validators.expectations.engine import LOCK, ExpectationResult, narrowed
from tfr_ops.validators.expectations.rows import RowTally
from tfr_ops.validators.expectations.suite import CompiledExpectation, load_rules, written_expectations
from tfr_ops.validators.expectations.types import ColumnNames
from tfr_ops.validators.expectations.whole_columns import AllRecords, evaluate_all
from tfr_ops.validators.misplaced import advice_to_move, move_to_source
from tfr_ops.validators.named_files import RulesFor
from tfr_ops.validators.source.audit import SourceAudit
from tfr_ops.validators.source.naming import under_all_names
from tfr_ops.wording import percent

_MAX_FAILURE_LENGTH = 300
_MAX_ARGUMENT_LENGTH = 60


class Expectations(Check):
    _outcomes: Sequence[tuple[str, str]] = ()

    @classmethod
    def settings(cls, spec: Spec) -> Any:
        on_shards, on_source = ([it.settings() for it in written_expectations(spec, rules)] for rules in RulesFor)
        return [*on_shards, {"source": on_source}] if on_source else on_shards

    @classmethod
    def prepare(cls, spec: Spec, features: Features) -> None:
        with LOCK:
            load_rules(spec, features, RulesFor.SHARDS)

    @classmethod
    def imports(cls, spec: Spec) -> list[str]:
        return ["great_expectations"] if any(rules.of(spec).expectations for rules in RulesFor) else []

    @cached_property
    def rules(self) -> list[CompiledExpectation]:
        with LOCK:
            return load_rules(
                self.build.spec, self.build.features, RulesFor.SHARDS, are_declared=self.build.has_dataset
            )

    def observer(self, shard: Shard) -> Observer | None:
        tally = RowTally(self.rules)
        return _RowObserver(tally, self.build.features) if tally.rules else None

    def judge(self, observations: Observations, profile: BuildProfile, history: History) -> Iterator[Finding | str]:
        judged = [*self._on_source(), *self._on_shards(observations)]
        self._outcomes = [(title, word) for title, word, _ in judged]
        yield from (remark for _, _, remark in judged if remark)

    def attachments(self, findings: Sequence[Finding]) -> Attachments:
        return Attachments(expectations=list(self._outcomes))

    def _on_source(self) -> Iterator[tuple[str, str, Finding | str | None]]:
        """Each rule's title, and what `_judge` says of it. Convert has evaluated them."""
        build = self.build
        if not build.spec.validation.source.expectations:
            return
        with LOCK:
            rules = load_rules(build.spec, under_all_names(build.manifest.contract.declared), RulesFor.SOURCE)
        results = SourceAudit.of(build.spec, build.catalog, build.manifest).expectations
        for rule, result in zip(rules, results, strict=True):
            title = IN_SOURCE + _title(rule)
            yield title, *_judge(rule, title, result)

    def _on_shards(self, observations: Observations) -> Iterator[tuple[str, str, Finding | str | None]]:
        if not self.rules:
            return
        tally = RowTally(self.rules)
        for _, observation in observations:
            tally.add_results(map(ExpectationResult.model_validate, observation or ()))
        names = tuple(self.build.features)
        header = ColumnNames(names) if self.build.has_dataset else ColumnNames((), unordered=names)
        records = AllRecords(self.build.features, self.build.manifest.counts.published, [header], self._read)
        for rule, result in zip(self.rules, evaluate_all(self.rules, tally, records), strict=True):
            yield _title(rule), *_judge(rule, _title(rule), result, self._advice(rule))

    def _read(self, columns: list[str]) -> Iterator[pa.Table]:
        features = {name: self.build.features[name] for name in columns}
        for shard in self.build.manifest.shards:
            for frames in self.build.frames(shard):
                yield narrowed(decode(payloads(frames), features), features)

    def _advice(self, rule: CompiledExpectation) -> str | None:
        contract = self.build.manifest.contract
        for name in rule.subjects:
            if advice := advice_to_move(contract, name, "expectations"):
                return advice
        if rule.wants_text and self.build.has_dataset:
            return f"The shards do not hold the values as they were written. {move_to_source('expectations')}"
        return None


def _judge(
    rule: CompiledExpectation, title: str, outcome: ExpectationResult, advice: str | None = None
) -> tuple[str, Finding | str | None]:
    """A word for the report, and the finding or the note."""
    mostly = rule.written.kwargs.get("mostly", 1)
    severity: Severity = "warning" if rule.written.severity == "warning" else "error"
    examples = ", ".join(outcome.values)
    if outcome.failure:
        severity = "error"
        message = f"{title} could not be evaluated: {outcome.failure[:_MAX_FAILURE_LENGTH].strip().rstrip('.')}"
        if not message.endswith("?"):
            message += "."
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
    if advice:
        message += f" {advice}"
    if rule.written.severity == "info" and not outcome.failure:
        return "note", message
    feature = rule.subjects[0] if rule.subjects else None
    values = tuple(outcome.values)
    return severity, Finding(check="expectation", feature=feature, severity=severity, message=message, values=values)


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
    def __init__(self, tally: RowTally, features: Features) -> None:
        self.tally = tally
        self.features = {name: features[name] for name in tally.columns}

    def add(self, batch: Batch) -> None:
        self.tally.add(narrowed(batch.table, self.features))

    def result(self) -> Any:
        return [result.model_dump() for result in self.tally.results()]
