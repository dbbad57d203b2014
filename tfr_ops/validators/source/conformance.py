"""The source's statistics against its schema."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from tfr_ops.findings import IN_SOURCE, Finding
from tfr_ops.gate import History
from tfr_ops.profiles.profile import Profile
from tfr_ops.profiles.sketches import Categories
from tfr_ops.validators.base import CheckInput
from tfr_ops.validators.named_files import RulesFor
from tfr_ops.validators.source.audit import Mistyped, SourceAudit
from tfr_ops.validators.source.naming import under_all_names
from tfr_ops.validators.tfdv.anomalies import Anomaly, anomalies_proto
from tfr_ops.validators.tfdv.conformance import Conformance
from tfr_ops.validators.tfdv.edits import edit_sentence
from tfr_ops.validators.tfdv.protos import protos, schema_type, to_text
from tfr_ops.validators.tfdv.schema import AppliedSchema, needs_baseline, team_schema
from tfr_ops.validators.tfdv.statistics_file import statistics_text
from tfr_ops.wording import listed

_RULES_FOR_STAND_INS = None, "domain", "string_domain"


class SourceConformance:
    def __init__(self, build: CheckInput, history: History, widened: Any) -> None:
        """`widened` is the schema that `accept` has stored, if any. It counts until the team's file is edited."""
        self._build = build
        self._audit = audit = SourceAudit.of(build.spec, build.catalog, build.manifest)
        written = team_schema(build.spec, RulesFor.SOURCE)
        self.widened = widened if widened is not None and widened.annotation.tag == written.annotation.tag else None
        proto = written if self.widened is None else deepcopy(self.widened)
        self._not_applied = [entry.name for entry in proto.feature if _drop_rules_on_values(entry, audit)]
        named = {entry.name for entry in proto.feature}
        for name in (name for name in audit.features if name not in named):
            proto.feature.add(name=name, type=schema_type(audit.features[name]))
        self._schema = AppliedSchema(proto, audit.features, hidden=audit.hidden)
        self._conformance = Conformance(
            self._schema, audit.profile, self._baseline(history), self._out_of_domain(), audit.tallies
        )
        self._kinds: dict[Finding, str] = {}

    def judge(self) -> Iterator[Finding | str]:
        for name, mistyped in self._audit.mistyped.items():
            self._kinds[self._type_finding(name, mistyped)] = "UNEXPECTED_DATA_TYPE"
        for kind, finding in self._conformance.judge(_advise):
            if finding.feature not in self._audit.mistyped:  # Those values count as missing.
                self._kinds[finding.model_copy(update={"message": _in_source(finding.message)})] = kind
        yield from self._kinds
        yield from self._conformance.notes()
        if self._not_applied:
            yield (
                f"The spec drops or hashes {listed(self._not_applied)}, so their values are not kept for the "
                "comparators of the source's schema, or for its rules on numbers in text. Those were not applied."
            )

    def files(self) -> dict[str, bytes]:
        applied = self._conformance.applied
        return {
            "source-statistics.pbtxt": statistics_text(self._conformance.plain_statistics, applied),
            "source-schema.pbtxt": to_text(applied),
            "source-anomalies.pbtxt": to_text(anomalies_proto(applied, [*self._kinds], self._kinds, few_records=False)),
        }

    def next_schema(self) -> Any:
        """The schema to keep if this build is accepted as the new normal. None if the team's file will do."""
        if not self._kinds:
            return self.widened
        return self._schema.widened(self._conformance.statistics, self._conformance.out_of_domain)

    def _out_of_domain(self) -> dict[str, Categories]:
        """Convert has counted by the team's file, and a widened domain has more values."""
        outside = {}
        for name, domain in self._schema.domains().items():
            counted = self._audit.out_of_domain[name]
            known = set(domain)
            counts = {value: count for value, count in counted.counts.items() if value not in known}
            outside[name] = Categories(counts=counts, other=counted.other)
        return outside

    def _baseline(self, history: History) -> Profile:
        """The source's statistics in the partitions of the baseline, if the schema compares with any."""
        version = self._build.version
        if not (version and needs_baseline(self._schema.proto)):
            return Profile()
        catalog = self._build.catalog
        names = (
            [name for name in version.partitions if name in history.baseline]
            if self._build.manifest.partition
            else [""]
        )
        paths = (catalog.manifest_of(version, name).source_audit for name in names if name in version.partitions)
        audits = [SourceAudit.load(catalog.store, path) for path in paths if path]
        return Profile.merge([Profile(), *(it.profile for it in audits if it.features == self._audit.features)])

    def _type_finding(self, name: str, mistyped: Mistyped) -> Finding:
        entry = self._conformance.entries[name]
        wanted = protos("schema").FeatureType.Name(entry.type)
        declared = under_all_names(self._build.manifest.contract.declared)[name]
        values = "1 value is" if mistyped.count == 1 else f"{mistyped.count:,} values are"
        message = f"{values} not of the schema's type, {wanted}: {mistyped.example}"
        if schema_type(declared) != wanted:
            message += " " + edit_sentence(f"give it `type: {schema_type(declared)}`")
        return Finding(check="type", feature=name, severity="error", message=_in_source(message))


def _advise(anomaly: Anomaly) -> str | None:
    if anomaly.kind != "SCHEMA_MISSING_COLUMN":
        return None
    edit = edit_sentence("give it `lifecycle_stage: DEPRECATED`", "If it is gone for good")
    return f"No feature of the spec reads it. Declare one, and `drop` it if it is not to be published. {edit}"


def _drop_rules_on_values(entry: Any, audit: SourceAudit) -> bool:
    """Take out the rules that stand-ins cannot answer, and return whether the entry had any."""
    if entry.name not in audit.hidden:
        return False
    before = deepcopy(entry)
    entry.ClearField("drift_comparator")
    entry.ClearField("unique_constraints")
    if audit.features[entry.name].type == "string" and entry.WhichOneof("domain_info") not in _RULES_FOR_STAND_INS:
        entry.ClearField("domain_info")
    return bool(entry != before)


def _in_source(message: str) -> str:
    return IN_SOURCE + message[0].lower() + message[1:]
