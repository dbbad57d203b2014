"""The check that runs TFDV: the schema, with its types, shapes, presence, domains, ranges and comparators."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from tfr_ops.catalog import Shard
from tfr_ops.document import Document
from tfr_ops.findings import IN_SOURCE, Finding, errors_among
from tfr_ops.gate import BuildProfile, History
from tfr_ops.profiles.profile import Profile
from tfr_ops.profiles.sketches import Categories
from tfr_ops.spec import Features, Spec
from tfr_ops.validators.base import Attachments, Batch, Check, Observations, Observer
from tfr_ops.validators.misplaced import advice_to_move
from tfr_ops.validators.named_files import RulesFor
from tfr_ops.validators.source.conformance import SourceConformance
from tfr_ops.validators.tfdv.anomalies import Anomaly, anomalies_proto
from tfr_ops.validators.tfdv.conformance import Conformance
from tfr_ops.validators.tfdv.domains import OutOfDomain
from tfr_ops.validators.tfdv.protos import protos, to_text, with_empty_lists, without_lists_of_no_kind
from tfr_ops.validators.tfdv.schema import DatasetSchema, with_limits, written_schema
from tfr_ops.validators.tfdv.statistics_file import statistics_text
from tfr_ops.validators.tfdv.stored_form import (
    SEQUENCE,
    is_packed,
    misplaced_features,
    stored_schema,
    stored_statistics,
)
from tfr_ops.validators.tfdv.tallies import Tallies
from tfr_ops.wording import listed


class Tfdv(Check):
    _judged: tuple[BuildProfile, History, Conformance, dict[Finding, str]] | None = None
    """What `judge` leaves for `attachments`. The dict has the kind of anomaly behind each finding."""
    _source: SourceConformance | None = None

    @classmethod
    def settings(cls, spec: Spec) -> Any:
        others = "tensorflow", "expectations", "checks", "source"
        settings = {key: value for key, value in spec.validation.settings().items() if key not in others}
        for key, records in (("schema", RulesFor.SHARDS), ("source", RulesFor.SOURCE)):
            if uri := records.of(spec).schema_file:
                settings[key] = records.read(spec, "schema", uri)
        return settings

    @classmethod
    def turned_off(cls, spec: Spec) -> bool:
        return not spec.validation.tfdv

    @classmethod
    def prepare(cls, spec: Spec, features: Features) -> None:
        if spec.validation.schema_file and find_spec("tensorflow_metadata"):  # Without it, the check blocks later.
            written_schema(spec, RulesFor.SHARDS)

    @cached_property
    def schema(self) -> DatasetSchema:
        return DatasetSchema(self.build)

    def observer(self, shard: Shard) -> Observer:
        return _SchemaObserver(self.schema)

    def judge(self, observations: Observations, profile: BuildProfile, history: History) -> Iterator[Finding | str]:
        if not profile.splits:  # The statistics have failed, which blocks with its own reason.
            return
        if self.build.spec.validation.source.schema_file:
            self._source = SourceConformance(self.build, history, self.schema.of_source)
            yield from self._source.judge()
        out_of_domain = OutOfDomain(self.schema.domains())
        tallies = Tallies()
        for _, observation in observations:
            seen = _SchemaCounts.model_validate(observation)
            out_of_domain.add_counts(seen.out_of_domain)
            tallies += seen.tallies
        statistics = with_empty_lists(profile.statistics, self.build.empty_lists)
        statistics = without_lists_of_no_kind(statistics, self.build.lists_of_no_kind)
        conformance = Conformance(
            self.schema, statistics, history.statistics, out_of_domain.counts, tallies, self.build.steps
        )
        kinds = {finding: kind for kind, finding in conformance.judge(self._advise)}
        self._judged = profile, history, conformance, kinds
        yield from kinds
        yield from self._misplaced()
        yield from conformance.notes()
        yield from self._first_nans(profile.statistics)
        yield from self._packed_numbers()

    def attachments(self, findings: Sequence[Finding]) -> Attachments:
        if self._judged is None or not self.build.has_dataset:
            return Attachments()
        profile, history, conformance, kinds = self._judged
        features = self.build.features
        has_one_split = len(profile.splits) == 1
        files = self._source.files() if self._source else {}
        limited = with_limits(conformance.applied, self.limits, self.schema, has_one_split=has_one_split)
        limited = stored_schema(limited, features)
        files["schema.pbtxt"] = to_text(limited)
        files["statistics.pbtxt"] = statistics_text(stored_statistics(profile.statistics, features), limited)
        for split, of_split in () if has_one_split else profile.splits.items():
            files[f"statistics-{split}.pbtxt"] = statistics_text(stored_statistics(of_split, features), limited)
        on_shards = [finding for finding in findings if not finding.message.startswith(IN_SOURCE)]
        few_records = profile.statistics.records < history.usual_records
        applied = stored_schema(conformance.applied, features)
        files["anomalies.pbtxt"] = to_text(anomalies_proto(applied, on_shards, kinds, few_records))
        # A build that passes changes nothing that was learned. Only one that someone has to accept can.
        schema = self.schema.proto
        if errors_among(findings):
            schema = self.schema.widened(conformance.statistics, conformance.out_of_domain)
        of_source = self._source.next_schema() if self._source else None
        return Attachments(files, self.schema.next_text(schema, profile.statistics, conformance.statistics, of_source))

    def _advise(self, anomaly: Anomaly) -> str | None:
        return advice_to_move(self.build.manifest.contract, anomaly.feature, "schema")

    def _misplaced(self) -> Iterator[Finding]:
        features = self.build.features
        for name in misplaced_features(written_schema(self.build.spec, RulesFor.SHARDS), features):
            if features[name].feature_list:
                message = f"It is a feature list, and the schema has it outside {SEQUENCE}."
            else:
                message = f"It is no feature list, and the schema has it under {SEQUENCE}."
            message += " A parser that follows the schema will not find it."
            yield Finding(check="type", feature=name, severity="error", message=message)

    def _packed_numbers(self) -> Iterator[str]:
        features = self.build.features
        packed = {name for name, feature in features.items() if is_packed(feature)}
        entries = written_schema(self.build.spec, RulesFor.SHARDS).feature if packed else ()
        if names := [entry.name for entry in entries if entry.name in packed and entry.type != protos("schema").BYTES]:
            yield (
                f"validation.schema has {listed(names)} as numbers. A float64 or a tensor is stored as bytes, which a "
                "parser that follows that file cannot read. For such a parser, declare float32 or int64."
            )

    def _first_nans(self, statistics: Profile) -> Iterator[Finding]:
        """Warn of NaNs in a feature's first data, since the schema is about to learn that they are allowed."""
        for name in self.schema.unlearned:
            numbers = statistics.features[name].numbers()
            checks = self.build.spec.validation.features.get(name)
            if numbers and numbers.not_finite and (checks is None or checks.allow_nan is None):
                message = (
                    f"{numbers.not_finite:,} of {numbers.total:,} values are NaN or infinite. As this is its first "
                    f"data, the schema will allow that. Set validation.features.{name}.allow_nan to decide."
                )
                yield Finding(check="nan", feature=name, severity="warning", message=message)


class _SchemaCounts(Document):
    out_of_domain: dict[str, Categories]
    tallies: Tallies


class _SchemaObserver(Observer):
    def __init__(self, schema: DatasetSchema) -> None:
        self.schema = schema
        self.out_of_domain = OutOfDomain(schema.domains())
        self.tallies = Tallies()

    def add(self, batch: Batch) -> None:
        self.out_of_domain.add(batch.table)
        self.tallies += Tallies.of(batch.table, self.schema.proto)

    def result(self) -> Any:
        return _SchemaCounts(out_of_domain=self.out_of_domain.counts, tallies=self.tallies).model_dump()
