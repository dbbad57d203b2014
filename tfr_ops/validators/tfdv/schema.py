"""The schema comes from the team's file or the spec, learns from the first data, and widens on `accept`."""

import functools
import math
from collections.abc import Collection, Iterable
from copy import deepcopy
from typing import Any

from tfr_ops.gate.comparison import LARGEST_DOMAIN, MIN_RECORDS, is_closed
from tfr_ops.gate.judgement import LearnedLimits
from tfr_ops.profiles.profile import Profile
from tfr_ops.profiles.sketches import Categories
from tfr_ops.spec import Feature, Features, Spec, digest
from tfr_ops.spec.validation import FeatureChecks, Validation
from tfr_ops.validators.base import CheckInput
from tfr_ops.validators.named_files import RulesFor
from tfr_ops.validators.tfdv import engine
from tfr_ops.validators.tfdv.protos import protos, schema_type, serialised, value_type
from tfr_ops.validators.tfdv.stored_form import decoded_schema, flat_schema, read_as_decoded, stored_schema

_LEARNED = "tfr-ops: from the spec and the first published data"
_TOO_FEW = "tfr-ops: the first data had too few values, so the categories are the baseline's"
_FROM_FILE = "tfr-ops: from the schema file "
_MIN_DOMAIN_MASS = 0.5
"""The share of a feature's values that the stored schema expects in a learned domain."""
_ANY_DOMAIN_SIZE = 2**31 - 1
_INT64_MIN = -(2**63)
_INT64_MAX = 2**63 - 1


def written_schema(spec: Spec, records: RulesFor) -> Any:
    """The file that the spec names, or an empty schema."""
    schema = protos("schema").Schema()
    uri = records.of(spec).schema_file
    if uri is not None:
        from google.protobuf import text_format

        text = records.read(spec, "schema", uri)
        try:
            text_format.Parse(text, schema)
        except text_format.ParseError as error:
            message = f"{uri} is not a TFDV schema as `tfdv.write_schema_text` writes it: {str(error)[:200]}"
            raise records.error(spec, ("schema",), message) from None
        if not schema.feature:
            raise records.error(spec, ("schema",), f"{uri} describes no feature")
        tags = [tag for tag in schema.annotation.tag if not tag.startswith(_FROM_FILE)]
        schema.annotation.tag[:] = [*tags, _FROM_FILE + digest(text)]
    return schema


def team_schema(spec: Spec, records: RulesFor, *, is_for_decoded: bool = True) -> Any:
    """The same, as the checks apply it."""
    written = written_schema(spec, records)
    schema = decoded_schema(written) if is_for_decoded else flat_schema(written)
    for entry in filter(is_learned, schema.feature):  # The team has made a stored schema its own.
        entry.annotation.tag.remove(_LEARNED)
    return schema


@functools.lru_cache(maxsize=1)
def parse_stored(text: bytes) -> Any:
    """Parse a stored schema, once for all shards. Nobody may change the result."""
    from google.protobuf import text_format

    return decoded_schema(text_format.Parse(text, protos("schema").Schema(), allow_unknown_field=True))


def is_learned(entry: Any) -> bool:
    """Whether tfr-ops made this feature's entry, and not the team."""
    return _LEARNED in entry.annotation.tag


def follows_baseline(entry: Any) -> bool:
    """Whether the feature's categories are those of the baseline, since its first data was too little."""
    return is_learned(entry) and _TOO_FEW in entry.annotation.tag


def needs_baseline(schema: Any) -> bool:
    """Whether it has a rule that may compare with earlier statistics."""
    has_comparator = any(entry.HasField("drift_comparator") for entry in schema.feature)
    return has_comparator or schema.HasField("dataset_constraints")


def domain_of(schema: Any, entry: Any) -> Any:
    """The string domain of a feature, whether it is written inside the feature or by name. None if it has none."""
    if entry.HasField("string_domain"):
        return entry.string_domain
    named = schema.string_domain if entry.HasField("domain") else ()
    return next((domain for domain in named if domain.name == entry.domain), None)


class AppliedSchema:
    """A schema with the features that it judges. The values of those in `hidden` may not be shown."""

    has_dataset = True
    """False for files that are checked where they lie."""

    def __init__(
        self, proto: Any, features: Features, validation: Validation | None = None, hidden: Collection[str] = ()
    ) -> None:
        self.proto = proto
        self.features = features
        self.validation = validation or Validation()
        self.hidden = hidden
        for entry in proto.feature:
            if entry.name in features:
                read_as_decoded(entry, features[entry.name])

    def domains(self) -> dict[str, list[str]]:
        """The known values of each string feature whose other values have to be counted."""
        strings = {name for name, feature in self.features.items() if value_type(feature) == "STRING"}
        entries = [entry for entry in self.proto.feature if entry.name in strings]
        values: dict[str, list[str]] = {entry.name: [] for entry in entries if follows_baseline(entry)}
        for entry in entries:
            domain = domain_of(self.proto, entry)
            if domain is not None:
                values[entry.name] = list(domain.value)
        return values

    def numbered(self) -> list[str]:
        """The class_labels that the team's schema knows by their numbers."""
        integers = [entry.name for entry in self.proto.feature if entry.type == protos("schema").INT]
        return [name for name in integers if name in self.features and self.features[name].names is not None]

    def with_declared_ranges(self) -> Any:
        """The schema with the spec's ranges. They are not stored, so the spec has the last word after an `accept`."""
        schema = deepcopy(self.proto)
        for entry in schema.feature:
            if checks := self.validation.features.get(entry.name):
                _declare_range(entry, checks)
        return schema

    def widened(self, statistics: Any, out_of_domain: dict[str, Categories]) -> Any:
        """The schema that admits these statistics too. `out_of_domain` has the values outside each domain."""
        schema = deepcopy(self.proto)
        for entry in schema.feature:
            if entry.name in out_of_domain and not follows_baseline(entry):
                _widen_domain(schema, entry, out_of_domain[entry.name])
        updated = engine.update_schema(schema.SerializeToString(), serialised(statistics), _ANY_DOMAIN_SIZE)
        return protos("schema").Schema.FromString(updated)


class DatasetSchema(AppliedSchema):
    """The schema of the shards, as it stands before the build is looked at."""

    def __init__(self, build: CheckInput) -> None:
        proto = team_schema(build.spec, RulesFor.SHARDS, is_for_decoded=build.has_dataset)
        has_stored = build.version and build.version.tfdv_schema
        stored = parse_stored(build.catalog.store.read(has_stored) if has_stored else b"")
        if stored.annotation.tag == proto.annotation.tag:
            proto = deepcopy(stored)
        else:  # The spec names another file, or the file was edited.
            named = {entry.name for entry in proto.feature}
            proto.feature.extend(entry for entry in filter(is_learned, stored.feature) if entry.name not in named)
        self.of_source = _source_schema_in(stored)
        """The source's schema, if `accept` has widened it."""
        named = {entry.name for entry in proto.feature}
        self.unlearned = [name for name in build.features if name not in named] if build.has_dataset else []
        """The features of which the schema knows only what the spec says."""
        proto.feature.extend(_declared(name, build.features[name]) for name in self.unlearned)
        self.has_dataset = build.has_dataset
        super().__init__(proto, build.features, build.spec.validation)

    def next_text(self, schema: Any, profile: Profile, statistics: Any, of_source: Any) -> bytes:
        """What to store with this build. `schema` is this one or a widened one, and `of_source` may be None."""
        from google.protobuf import text_format

        schema = deepcopy(schema)
        if self.unlearned:
            inferred = protos("schema").Schema.FromString(engine.infer_schema(serialised(statistics), LARGEST_DOMAIN))
            domains = {entry.name: domain_of(inferred, entry) for entry in inferred.feature}
            for entry in schema.feature:
                if entry.name in self.unlearned:
                    self._learn(entry, profile, domains.get(entry.name))
        annotations = schema.annotation.extra_metadata
        if annotations and annotations[-1].Is(schema.DESCRIPTOR):
            del annotations[-1]
        if of_source is not None:
            annotations.add().Pack(of_source)
        # A schema is named by the hash of its text, and only this writer orders the fields alike in every release.
        return text_format.MessageToString(stored_schema(schema, self.features)).encode()

    def _learn(self, entry: Any, profile: Profile, domain: Any) -> None:
        """Take from the first data only what one partition is evidence for. A range or a presence is not that."""
        feature = self.features[entry.name]
        numbers = profile.features[entry.name].numbers()
        categories = profile.features[entry.name].categories()
        if numbers and value_type(feature) == "FLOAT":
            entry.float_domain.disallow_nan = not numbers.nan
            entry.float_domain.disallow_inf = not (numbers.minus_infinity or numbers.plus_infinity)
        if feature.type != "string":
            return
        if categories is None or categories.total < MIN_RECORDS:
            entry.annotation.tag.append(_TOO_FEW)
        elif domain is not None and is_closed(categories):
            entry.string_domain.value.extend(domain.value)
            entry.distribution_constraints.min_domain_mass = _MIN_DOMAIN_MASS


def _source_schema_in(stored: Any) -> Any:
    schema = protos("schema").Schema()
    annotations = stored.annotation.extra_metadata
    return schema if annotations and annotations[-1].Unpack(schema) else None


def with_limits(applied: Any, limits: LearnedLimits, schema: DatasetSchema, *, has_one_split: bool) -> Any:
    """The schema with the limits that the gate has learned, for stock TFDV to apply. The team's own rules stay.

    TFDV judges one split at a time, so a limit on the number of records is right only if there is no other.
    """
    result = deepcopy(applied)
    constraints = result.dataset_constraints
    if limits.records and has_one_split and not (constraints.min_examples_count or constraints.max_examples_count):
        constraints.min_examples_count, constraints.max_examples_count = limits.records
    for entry in filter(is_learned, result.feature):
        if limits.presence.get(entry.name, 0) > entry.presence.min_fraction:
            entry.presence.min_fraction = limits.presence[entry.name]
        is_string = entry.name in schema.features and schema.features[entry.name].type == "string"
        if is_string and not schema.validation.fixed_limits("domain", entry.name):
            remove_domain(entry)
            if entry.name in limits.domains:
                values, min_mass = limits.domains[entry.name]
                entry.string_domain.value[:] = values
                entry.distribution_constraints.min_domain_mass = min_mass
    return result


def _declared(name: str, feature: Feature) -> Any:
    """A feature's entry, with what the spec says of it."""
    entry = protos("schema").Feature(name=name, type=schema_type(feature), annotation={"tag": [_LEARNED]})
    if not feature.optional:
        entry.presence.min_fraction = 1
        entry.presence.min_count = 1
    if feature.optional and not feature.variable:
        entry.value_count.min = entry.value_count.max = feature.size
    elif not feature.variable:
        for size in feature.shape or [1]:
            entry.shape.dim.add(size=size)
    return entry


def _declare_range(entry: Any, checks: FeatureChecks) -> None:
    integer = entry.type == protos("schema").INT
    for name, bound, rounded in (("min", checks.min, math.ceil), ("max", checks.max, math.floor)):
        if bound is not None and integer:
            setattr(entry.int_domain, name, min(max(rounded(bound), _INT64_MIN), _INT64_MAX))
        elif bound is not None:
            setattr(entry.float_domain, name, bound)
    if checks.allow_nan is not None and not integer:
        entry.float_domain.disallow_nan = entry.float_domain.disallow_inf = not checks.allow_nan


def _widen_domain(schema: Any, entry: Any, out_of_domain: Categories) -> None:
    if out_of_domain.other or (is_learned(entry) and len(out_of_domain.counts) > LARGEST_DOMAIN):
        remove_domain(entry)
    else:
        extend_domain(domain_of(schema, entry), out_of_domain.counts)


def extend_domain(domain: Any, values: Iterable[str]) -> None:
    domain.value.extend(sorted(set(values) - set(domain.value)))


def remove_domain(entry: Any) -> None:
    entry.ClearField("domain_info")
    entry.ClearField("distribution_constraints")
