"""The build against the schema: presence, type, shape, range, domain and NaN."""

import math
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from functools import cached_property
from typing import Any

from tfr_ops.findings import HIDDEN, Finding, Severity, quoted
from tfr_ops.gate.comparison import MIN_RECORDS, is_closed
from tfr_ops.profiles.profile import Profile
from tfr_ops.profiles.sketches import Categories, Numbers
from tfr_ops.validators.base import Steps
from tfr_ops.validators.tfdv.anomalies import Anomaly, find_anomalies
from tfr_ops.validators.tfdv.categorical import as_categories, categorical_features, is_about_categories
from tfr_ops.validators.tfdv.edits import schema_edit
from tfr_ops.validators.tfdv.protos import add_ranks, statistics_proto, value_type
from tfr_ops.validators.tfdv.schema import (
    AppliedSchema,
    extend_domain,
    follows_baseline,
    is_learned,
    needs_baseline,
    remove_domain,
)
from tfr_ops.validators.tfdv.steps import add_steps, counts_steps, steps_of
from tfr_ops.validators.tfdv.tallies import Tallies, groups_of
from tfr_ops.wording import SHOWN, listed, number, percent, span

_REST = "(all other values outside the domain)"
_FLOAT32_MAX = 3.4e38
_MAX_DESCRIPTION_LENGTH = 300
_CHECKS = {
    "presence": ("PRESENT", "MISSING_COLUMN"),
    "shape": ("NUMBER_VALUES", "SHAPE", "NO_VALUES", "NESTEDNESS", "LENGTH_MISMATCH"),
    "range": ("_SMALL_", "_BIG_"),
    "volume": ("NUM_EXAMPLES",),
    "drift": ("COMPARATOR",),
    "type": ("DATA_TYPE", "INVALID_FOR_TYPE", "STRING_NOT", "INT_TYPE_NOT_INT", "BOOL_TYPE"),
}
"""The check that a finding is filed under, by a part of the name of TFDV's anomaly."""


class Conformance:
    def __init__(
        self,
        schema: AppliedSchema,
        profile: Profile,
        baseline: Profile,
        out_of_domain: dict[str, Categories],
        tallies: Tallies,
        steps: Mapping[str, Steps] | None = None,
    ) -> None:
        """`out_of_domain` has the values outside each string domain, counted over all records.

        `steps` is for feature lists whose features do not say how they are cut.
        """
        self.schema = schema
        self.profile = profile
        self.baseline = baseline
        self.out_of_domain = out_of_domain
        self.tallies = tallies
        self.steps = steps or steps_of(profile, schema.features)
        self.applied = schema.with_declared_ranges()
        self.entries = {entry.name: entry for entry in self.applied.feature}

    @cached_property
    def plain_statistics(self) -> Any:
        statistics = statistics_proto(self.profile, self.schema.features, self.schema.numbered())
        add_steps(statistics, self.entries, self.schema.features, self.steps)
        distinct = self.tallies.distinct()
        for entry in statistics.datasets[0].features:
            if entry.HasField("string_stats") and entry.path.step[0] in distinct:
                entry.string_stats.unique = distinct[entry.path.step[0]]
        return statistics

    @cached_property
    def statistics(self) -> Any:
        """The statistics, adjusted so that the engine sees every value outside a domain and no false infinity."""
        statistics = deepcopy(self.plain_statistics)
        for entry in statistics.datasets[0].features:
            if (out_of_domain := self.out_of_domain.get(entry.path.step[0])) is not None:
                # TFDV sees only the rank histogram, which a rare value is not in.
                histogram = entry.string_stats.rank_histogram
                counts = {bucket.label: bucket.sample_count for bucket in histogram.buckets} | out_of_domain.counts
                if out_of_domain.other:
                    counts[_REST] = out_of_domain.other
                histogram.Clear()
                add_ranks(histogram, counts)
            numbers = self.profile.features[entry.path.step[0]].numbers()
            if numbers and numbers.count:  # TFDV compares in float32, where a large float64 would be infinite.
                for end in ("min", "max"):
                    value = getattr(entry.num_stats, end)
                    if math.isfinite(value) and abs(value) > _FLOAT32_MAX:
                        setattr(entry.num_stats, end, math.copysign(_FLOAT32_MAX, value))
        return statistics

    def judge(self, advise: Callable[[Anomaly], str | None]) -> Iterator[tuple[str, Finding]]:
        """Yield each finding, with the kind of anomaly behind it. `advise` may know better than to edit the schema."""
        anomalies = self._of_the_engine()
        reported = {(anomaly.feature, anomaly.kind) for anomaly in anomalies}
        anomalies += [exact for exact in self._out_of_range() if (exact.feature, exact.kind) not in reported]
        anomalies += self._unequal_lengths()
        for anomaly in anomalies:
            check, message, values = self._explain(anomaly)
            entry = self.entries.get(anomaly.feature)
            is_of_the_team = entry is None or not is_learned(entry)
            if is_of_the_team and (remedy := advise(anomaly) or schema_edit(anomaly, entry, self.profile, self.schema)):
                message += f" {remedy}"
            finding = Finding(
                check=check, feature=anomaly.feature, severity=anomaly.severity, message=message, values=values
            )
            yield anomaly.kind, finding

    def notes(self) -> Iterator[str]:
        compared = [entry.name for entry in self.applied.feature if entry.HasField("drift_comparator")]
        features = self.schema.features
        if names := [name for name in compared if name in features and value_type(features[name]) == "BYTES"]:
            yield f"The values of {listed(names)} are not all text, so the schema's drift comparators were not applied."

    def _of_the_engine(self) -> list[Anomaly]:
        previous = None
        if self.baseline.records and needs_baseline(self.applied):
            previous = statistics_proto(self.baseline, self.schema.features, self.schema.numbered())
        anomalies = find_anomalies(self.statistics, self._schema_for, previous)
        if not categorical_features(self.applied):
            return anomalies
        # Asked apart, since the engine checks a range or a bool only on the statistics of numbers.
        statistics = as_categories(self.statistics, self.profile, self.applied, self.tallies.distinct())
        previous = previous and as_categories(previous, self.baseline, self.applied, {})
        of_categories = find_anomalies(statistics, self._schema_for, previous)
        return [
            *(anomaly for anomaly in anomalies if not is_about_categories(anomaly.kind)),
            *(anomaly for anomaly in of_categories if is_about_categories(anomaly.kind)),
        ]

    def _unequal_lengths(self) -> Iterator[Anomaly]:
        sparse = {entry.name for entry in self.applied.sparse_feature}
        for name, members in groups_of(self.applied).items():
            if count := self.tallies.unequal.get(name):
                kind = "SPARSE_FEATURE_LENGTH_MISMATCH" if name in sparse else "WEIGHTED_FEATURE_LENGTH_MISMATCH"
                records = f"{count:,} of {self.profile.records:,} records"
                yield Anomaly(name, kind, "error", f"In {records}, {listed(members)} differ in their number of values")

    def _out_of_range(self) -> Iterator[Anomaly]:
        """Compare the ranges exactly. TFDV rounds float64 to float32 and int64 to float64, and so misses a little."""
        for name, checks in self.schema.validation.features.items():
            feature = self.schema.features[name]
            numbers = self.profile.features[name].numbers()
            element = feature.element
            if numbers and numbers.count and element in ("int64", "uint64", "float64"):
                kind = "FLOAT_TYPE_{}_FLOAT" if element == "float64" else "INT_TYPE_{}_INT"
                if checks.min is not None and numbers.min < checks.min:
                    yield Anomaly(name, kind.format("SMALL"), "error", "")
                if checks.max is not None and numbers.max > checks.max:
                    yield Anomaly(name, kind.format("BIG"), "error", "")

    def _schema_for(self, severity: Severity) -> Any:
        """The schema whose anomalies have this severity.

        A domain in the team's file is a rule. A learned one is left to the gate, unless the spec sets a limit.
        """
        schema = deepcopy(self.applied)
        for entry in schema.feature:
            if is_learned(entry) and entry.name in self.out_of_domain:
                limit = self.schema.validation.fixed_limits("domain", entry.name).get(severity)
                seen = self._in_baseline(entry.name)
                too_few_for_a_share = bool(limit) and self.profile.features[entry.name].present < MIN_RECORDS
                is_open_ended = follows_baseline(entry) and not is_closed(seen)
                if limit is None or too_few_for_a_share or is_open_ended:
                    remove_domain(entry)
                else:
                    extend_domain(entry.string_domain, seen.counts)
                    entry.distribution_constraints.min_domain_mass = 1 - limit
        return schema

    def _in_baseline(self, name: str) -> Categories:
        usual = self.baseline.features.get(name)
        categories = usual.categories() if usual else None
        return categories or Categories(counts={})

    def _explain(self, anomaly: Anomaly) -> tuple[str, str, tuple[str, ...]]:
        """The check, the message and the values of the finding for an anomaly."""
        name = anomaly.feature or ""
        kind = anomaly.kind
        profile = self.profile.features.get(name)
        numbers = profile.numbers() if profile else None
        categories = profile.categories() if profile else None
        if kind == "ENUM_TYPE_UNEXPECTED_STRING_VALUES" and categories and name in self.out_of_domain:
            return "domain", *self._explain_domain(name, categories.total)
        if kind in ("FLOAT_TYPE_HAS_NAN", "FLOAT_TYPE_HAS_INF") and numbers:
            if kind == "FLOAT_TYPE_HAS_NAN":
                fault = f"{_values_are(numbers.nan, numbers.total)} NaN"
            else:
                fault = f"{_values_are(numbers.not_finite - numbers.nan, numbers.total)} infinite"
            message = f"{fault}, which the schema does not allow."
            if is_learned(self.entries[name]):
                message += f" If that is meant, set validation.features.{name}.allow_nan."
            return "nan", message, ()
        if kind.startswith(("INT_TYPE", "FLOAT_TYPE")) and ("_SMALL_" in kind or "_BIG_" in kind) and numbers:
            return "range", *self._explain_range(name, numbers, low="_SMALL_" in kind)
        if kind == "FEATURE_TYPE_LOW_FRACTION_PRESENT" and profile:
            wanted = self.entries[name].presence.min_fraction
            records = self.profile.records
            missing = f"It is missing from {records - profile.present:,} of {records:,} records"
            return "presence", f"{missing}, and the schema requires it in {percent(wanted)}.", ()
        if kind == "SCHEMA_MISSING_COLUMN":
            return "presence", "The schema requires this feature, and the records do not have it.", ()
        if kind == "SCHEMA_NEW_COLUMN":
            return "schema", "The records have this feature, and the schema does not.", ()
        if "NUMBER_VALUES" in kind and name in self.steps and counts_steps(self.entries[name]):
            return "shape", self._explain_steps(name), ()
        if kind == "DOMAIN_INVALID_FOR_TYPE" and anomaly.description.startswith("Data is marked as BYTES"):
            return "type", "The schema has a domain of text for it, and its values are bytes that are not all text.", ()
        description = anomaly.description[:_MAX_DESCRIPTION_LENGTH].strip().rstrip(".")
        return _check_of(kind), f"{description}.", ()

    def _explain_steps(self, name: str) -> str:
        counts, sizes = (span(*ends) for ends in self.steps[name])
        allowed_counts, allowed_sizes = (
            span(level.min, level.max if level.HasField("max") else None)
            for level in self.entries[name].value_counts.value_count
        )
        return (
            f"It has {counts} steps of {sizes} values, "
            f"and the schema allows {allowed_counts} steps of {allowed_sizes} values."
        )

    def _explain_domain(self, name: str, total: int) -> tuple[str, tuple[str, ...]]:
        out_of_domain = self.out_of_domain[name]
        learned = is_learned(self.entries[name])
        known = self._in_baseline(name).counts if learned else {}
        counts = {value: count for value, count in out_of_domain.counts.items() if value not in known}
        new = Categories(counts=counts, other=out_of_domain.other)
        where = "in neither the schema nor the baseline" if learned else "outside the schema's domain"
        shown = tuple(f"{quoted(value)} ({count:,})" for value, count in list(new.counts.items())[:SHOWN])
        message = f"{_values_are(new.total, total)} {where}"
        if shown:
            message += f": {', '.join(shown)}"
        message += ", ..." if len(counts) > len(shown) else "."
        return message, shown

    def _explain_range(self, name: str, numbers: Numbers, low: bool) -> tuple[str, tuple[str, ...]]:
        entry = self.entries[name]
        domain = entry.int_domain if entry.HasField("int_domain") else entry.float_domain
        if name in self.schema.hidden:
            beyond_what = (
                f"below the minimum, {number(domain.min)}" if low else f"above the maximum, {number(domain.max)}"
            )
            return f"It has values {HIDDEN} {beyond_what}.", ()
        checks = self.schema.validation.features.get(name)
        if low:
            template = "Its lowest value is {}, and the minimum is {}."
            bound = domain.min
            declared = checks.min if checks else None
            extreme = -math.inf if numbers.minus_infinity else numbers.min
            beyond = [value for value in [extreme, *numbers.points] if value < bound]
        else:
            template = "Its highest value is {}, and the maximum is {}."
            bound = domain.max
            declared = checks.max if checks else None
            extreme = math.inf if numbers.plus_infinity else numbers.max
            beyond = [value for value in [extreme, *reversed(numbers.points)] if value > bound]
        message = template.format(number(extreme), number(bound))
        if number(extreme) == number(bound):  # Only further digits tell them apart.
            exact_bound = bound if declared is None else declared
            message = template.format(f"{extreme:,}", f"{exact_bound:,}")
        distinct = tuple(dict.fromkeys(map(number, beyond)))
        return message, distinct[:SHOWN]


def _check_of(kind: str) -> str:
    for check, parts in _CHECKS.items():
        if any(part in kind for part in parts):
            return check
    return "schema"


def _values_are(count: int, total: int) -> str:
    verb = "is" if count == 1 else "are"
    return f"{count:,} of {total:,} values ({percent(count / total)}) {verb}"
