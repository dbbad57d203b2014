"""From the audits of a build to its verdict: load what the gate needs, judge, and store the report."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime

from tfr_ops import gate
from tfr_ops.catalog import Catalog, Manifest, Verdict
from tfr_ops.catalog.verification import objects_key
from tfr_ops.document import sha256
from tfr_ops.findings import Finding, Reject
from tfr_ops.gate import BuildProfile, History, Judgement, Policy, outgrown
from tfr_ops.gate.inputs import JoinOutcome
from tfr_ops.profiles.measuring import ShardMeasures, combine
from tfr_ops.profiles.profile import Profile
from tfr_ops.profiles.stored import METRICS_FILE, PROFILE_FILE
from tfr_ops.profiles.window import Window
from tfr_ops.readers.columns import wanted
from tfr_ops.report.page import report_files
from tfr_ops.stages.validate.audit import GATE, Audit, blocking_on_failure
from tfr_ops.stages.validate.history import in_source_units, load_history
from tfr_ops.validators.base import Attachments, Check, CheckInput, Observations
from tfr_ops.validators.enabled import CheckSet
from tfr_ops.validators.membership import MEMBERSHIP, HeldOutSample
from tfr_ops.validators.pictures import PICTURES, images_of, merge_pictures
from tfr_ops.validators.profiler import MEASURES, STATISTICS, merge_by_split

_COMPARISONS = "presence", "drift", "skew", "volume"


def make_verdict(
    checks: CheckSet, build: CheckInput, window: Window, key: str, audits: Callable[[], Iterator[Audit]]
) -> Verdict:
    """Stores the verdict's other files. The audits grow with the build, so each reader streams them anew."""
    catalog = build.catalog
    manifest = build.manifest
    objects = objects_key(catalog.store, manifest.build)
    failures = list({failure.topic: failure for audit in audits() for failure in audit.failures}.values())
    failed = {failure.check for failure in failures}
    # With a corrupt shard or with none, whatever else was said about the data would mislead.
    readable = bool(manifest.shards) and "integrity" not in failed

    def observations(name: str) -> Observations:
        pairs = zip(manifest.shards, audits(), strict=True)
        return ((shard, audit.observations.get(name)) for shard, audit in pairs)

    profile = _profile(build)
    view = build.view
    if readable and failed.isdisjoint([STATISTICS, MEASURES, PICTURES]):
        with blocking_on_failure(STATISTICS, failures):
            profile = _with_statistics(build, profile, observations)
    # The gate and the report speak in the source's units. The checks see the values as they are stored.
    restored = replace(
        profile, features=view.features, splits={name: view.profile(stored) for name, stored in profile.splits.items()}
    )
    history = History()
    baseline = dict[str, str]()
    judgement = Judgement()
    with blocking_on_failure(GATE, failures):
        history, baseline = load_history(
            build, window if profile.splits else Window(partition=window.partition), profile.absent_columns
        )
        if profile.splits and MEMBERSHIP not in failed and (held_out := HeldOutSample.of(build)):
            history = replace(history, moved=held_out.moves(observations(MEMBERSHIP)))
        policy = Policy.of(build.spec, catalog.uri)
        judgement = gate.judge(restored, in_source_units(history, view), policy, with_bands=True)
    judgement.findings[:0] = failures
    judges = []
    for check in checks.enabled:
        if readable and check.name not in failed:
            with blocking_on_failure(check.name, judgement.findings):
                judge = check.on(build)
                judge.limits = judgement.limits
                judgement.add(judge.judge(observations(check.name), profile, history) or ())
                judges.append(judge)
    judgement.drop_explained()
    if profile.splits and (fit := _lone_fit(build)):
        outgrown.check(judgement, fit, profile.statistics, list(history.baseline.values()))
    attachments = _attachments(judges, judgement.findings)
    _mask_secrets(build.spec.origin.masked, judgement, attachments)

    schema = attachments.next_schema
    verdict = Verdict(
        key=key,
        created=datetime.now(UTC),
        partition=manifest.partition,
        build=manifest.build,
        manifest_sha256=sha256(catalog.store.read(Manifest.key(manifest.build))),
        objects=objects,
        checks=checks.key,
        checks_off=checks.turned_off,
        # A broken rule names a cause, and a comparison only a symptom.
        findings=sorted(judgement.findings, key=lambda found: (found.severity != "error", found.check in _COMPARISONS)),
        notes=judgement.notes,
        baseline=baseline,
        judged_by=build.version.tfdv_schema if build.version else None,
        next_schema=catalog.put("schemas", ".pbtxt", schema) if schema else None,
        spec=build.spec.provenance(),
    )
    files = attachments.files | report_files(
        build, verdict, restored, in_source_units(history, view), judgement, attachments
    )
    files |= {PROFILE_FILE: profile.statistics.to_bytes()} if profile.splits else {}
    files |= {METRICS_FILE: judgement.metrics.to_bytes()} if judgement.metrics else {}
    for name, data in files.items():
        catalog.store.create(Catalog.verdict_key(key, name), data)
    return verdict


def _mask_secrets(mask: Callable[[str], str], judgement: Judgement, attachments: Attachments) -> None:
    """An expectation, or a value that a transform has made, may hold that of a variable."""
    judgement.findings = [finding.masked(mask) for finding in judgement.findings]
    judgement.notes = [mask(note) for note in judgement.notes]
    attachments.expectations = [(mask(title), outcome) for title, outcome in attachments.expectations]


def _profile(build: CheckInput) -> BuildProfile:
    manifest = build.manifest
    return BuildProfile(
        partition=manifest.partition,
        features=build.features,
        counts=manifest.counts,
        source_findings=manifest.findings,
        quarantine=manifest.reasons,
        joins=[JoinOutcome(**join.model_dump(include=set(JoinOutcome._fields))) for join in manifest.joins or ()],
        classes={
            column: names
            for column, names in (manifest.classes or {}).items()
            if column in wanted(manifest.contract.declared)
        },
        is_sparse=bool(manifest.sparse),
        bad_record=_typical_bad_record(build),
    )


def _lone_fit(build: CheckInput) -> outgrown.LoneFit | None:
    """Where the version does not say what its constants came from, that was most likely one partition too."""
    tests = {name: unit.misfit for name, unit in build.units.items() if unit.misfit}
    if build.version is None or not tests:
        return None
    fitted_on = build.version.contract.fitted_on
    if fitted_on is None:
        return outgrown.LoneFit(None, build.manifest.counts.published, tests)
    return None if fitted_on.partition is None else outgrown.LoneFit(fitted_on.partition, fitted_on.records, tests)


def _with_statistics(
    build: CheckInput, profile: BuildProfile, observations: Callable[[str], Observations]
) -> BuildProfile:
    splits = merge_by_split(observations(STATISTICS))
    pictures = merge_pictures(build.features, observations(PICTURES)) if images_of(build.features) else {}
    shards = ((shard.split, ShardMeasures.model_validate(seen)) for shard, seen in observations(MEASURES))
    metrics, hashes = combine(build.view, Profile.merge(list(splits.values())), shards, pictures)
    return replace(profile, splits=splits, metrics=metrics, hashes=hashes, pictures=pictures)


def _typical_bad_record(build: CheckInput) -> Reject | None:
    for reason, _ in build.manifest.reasons.most_common(1):
        file = next(file for file in build.manifest.quarantine if reason in file.reasons)
        return next(reject for reject in file.read(build.catalog.store) if reject.kind == reason)
    return None


def _attachments(checks: list[Check], findings: list[Finding]) -> Attachments:
    merged = Attachments()
    so_far = tuple(findings)
    for check in checks:
        with blocking_on_failure(check.name, findings):
            attached = check.attachments(so_far)
            merged.files |= attached.files
            merged.expectations += attached.expectations
            merged.next_schema = attached.next_schema or merged.next_schema
    return merged
