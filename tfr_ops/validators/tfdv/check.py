"""The check that runs TFDV: the schema, with its types, shapes, presence, domains, ranges and comparators."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tfr_ops.catalog import Shard
from tfr_ops.findings import Finding
from tfr_ops.gate import BuildProfile, History
from tfr_ops.profiles.profile import Profile
from tfr_ops.profiles.sketches import Categories
from tfr_ops.records.arrays import whole
from tfr_ops.spec import Features, Spec
from tfr_ops.validators.base import Attachments, Batch, Check, Observations, Observer
from tfr_ops.validators.named_files import read_named_file
from tfr_ops.validators.tfdv.anomalies import anomalies_proto
from tfr_ops.validators.tfdv.conformance import Conformance
from tfr_ops.validators.tfdv.protos import statistics_proto, to_text
from tfr_ops.validators.tfdv.schema import DatasetSchema, team_schema, with_limits


class Tfdv(Check):
    _judged: tuple[BuildProfile, History, Conformance, dict[Finding, str]] | None = None
    """What `judge` leaves for `attachments`. The dict has the kind of anomaly behind each finding."""

    @classmethod
    def settings(cls, spec: Spec) -> Any:
        others = "tensorflow", "expectations", "checks"
        settings = {key: value for key, value in spec.validation.settings().items() if key not in others}
        if uri := spec.validation.schema_file:
            settings["schema"] = read_named_file(spec, "schema", uri)
        return settings

    @classmethod
    def turned_off(cls, spec: Spec) -> bool:
        return not spec.validation.tfdv

    @classmethod
    def prepare(cls, spec: Spec, features: Features) -> None:
        if spec.validation.schema_file and find_spec("tensorflow_metadata"):  # Without it, the check blocks later.
            team_schema(spec)

    @cached_property
    def schema(self) -> DatasetSchema:
        return DatasetSchema(self.build)

    def observer(self, shard: Shard) -> Observer:
        return OutOfDomainCounter(self.schema.domains())

    def judge(self, observations: Observations, profile: BuildProfile, history: History) -> Iterator[Finding]:
        if not profile.splits:  # The statistics have failed, which blocks with its own reason.
            return
        out_of_domain = {name: Categories(counts={}) for name in self.schema.domains()}
        for _, observation in observations:
            for name, in_shard in observation.items():
                out_of_domain[name] = Categories.merge([out_of_domain[name], Categories.model_validate(in_shard)])
        conformance = Conformance(self.schema, profile.statistics, history.statistics, out_of_domain)
        kinds = {finding: kind for kind, finding in conformance.judge()}
        self._judged = profile, history, conformance, kinds
        yield from kinds
        yield from self._first_nans(profile.statistics)

    def attachments(self, findings: Sequence[Finding]) -> Attachments:
        if self._judged is None:
            return Attachments()
        profile, history, conformance, kinds = self._judged
        files = {"statistics.pbtxt": to_text(conformance.plain_statistics)}
        if len(profile.splits) > 1:
            for split, of_split in profile.splits.items():
                statistics = statistics_proto(of_split, self.build.features, self.schema.numbered())
                files[f"statistics-{split}.pbtxt"] = to_text(statistics)
        files["schema.pbtxt"] = to_text(with_limits(conformance.applied, self.limits, self.schema))
        few_records = profile.statistics.records < history.usual_records
        files["anomalies.pbtxt"] = to_text(anomalies_proto(conformance.applied, findings, kinds, few_records))
        # A build that passes changes nothing that was learned. Only one that someone has to accept can.
        widen = any(finding.severity == "error" for finding in findings)
        schema = self.schema.next_text(profile.statistics, conformance.statistics, conformance.out_of_domain, widen)
        return Attachments(files, schema)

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


class OutOfDomainCounter(Observer):
    """Counts the values outside each domain. The statistics keep only the commonest values, and would miss one."""

    def __init__(self, domains: dict[str, list[str]]) -> None:
        self.domains = {name: pa.array(values, pa.string()) for name, values in domains.items()}
        self.outside = {name: Categories(counts={}) for name in domains}

    def add(self, batch: Batch) -> None:
        for name, domain in self.domains.items():
            column = whole(batch.table[name])
            values = (column.flatten() if batch.features[name].shape else column).drop_null()
            outside = values.filter(pc.invert(pc.is_in(values, value_set=domain)))
            self.outside[name] = Categories.merge([self.outside[name], Categories.of(outside)])

    def result(self) -> Any:
        return {name: counts.model_dump() for name, counts in self.outside.items()}
