"""`tfr_ops.check`."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast

from tfr_ops.alerts.delivery import check_alerts, send_alert
from tfr_ops.catalog import Catalog, Shard, Verdict
from tfr_ops.doctor.files import has_files
from tfr_ops.doctor.profile import ObservedFeatures
from tfr_ops.doctor.report import FaultReport
from tfr_ops.engine.processes import cores
from tfr_ops.errors import DataError, UsageError
from tfr_ops.findings import Finding, errors_among
from tfr_ops.gate import History
from tfr_ops.gate.baseline import NO_BASELINE
from tfr_ops.operations.check.drift import with_drift
from tfr_ops.operations.check.features import by_name, changes_of_features, features_of, is_alike
from tfr_ops.operations.check.files import FilesInput, ForeignFiles
from tfr_ops.operations.check.result import CheckResult, check_alert
from tfr_ops.records.writing import BYTES, FLOAT, INT64
from tfr_ops.report.page import report_page
from tfr_ops.scratch import scratch_folder
from tfr_ops.spec import Spec
from tfr_ops.spec.origin import Origin
from tfr_ops.stages.validate.assessment import Assessment, Audits, assess, profile_audits
from tfr_ops.stages.validate.audit import Audit, audit
from tfr_ops.storage import open_folder_of, open_store
from tfr_ops.validators.enabled import CheckSet
from tfr_ops.validators.expectations.suite import load_rules
from tfr_ops.validators.named_files import RulesFor
from tfr_ops.validators.tfdv.protos import protos
from tfr_ops.validators.tfdv.schema import team_schema
from tfr_ops.wording import listed

Location = str | os.PathLike[str]
Locations = Location | Iterable[Location]

_BASELINE = "baseline"
_CHECKED = "these files"
"""Their names in the history, where the baseline has to sort first."""
# A baseline may cover any span of time, and there is neither a partition's date nor a split to go by.
_NOT_OF_FILES = dict.fromkeys(["volume", "timestamps", "leakage"], False)
_NO_CHECKS = {"tensorflow": False, "tfdv": False}
_MAX_FAULTS = 50


def check(
    files: Locations,
    *,
    schema: Location | None = None,
    expectations: Location | Sequence[Mapping[str, Any]] | None = None,
    baseline: Locations | None = None,
    allow_missing_baseline: bool = False,
    report: Location | None = None,
    alerts: str | Sequence[str] = (),
    link: str | None = None,
) -> CheckResult:
    """Check TFRecord files from any writer where they lie. Bad data is a result with the status "blocked".

    Args:
        files: One or more files, folders, globs or datasets, on disk or in a bucket.
        schema: A TFDV schema, as text.
        expectations: A Great Expectations suite as JSON, or a list of expectations as in a spec.
        baseline: Files like `files`, against which drift is judged.
        allow_missing_baseline: Whether a place of the baseline that has no files gives a warning, and not a UsageError.
        report: Where to write the HTML report, on disk or in a bucket.
        alerts: Apprise URLs, which are sent any findings.
        link: An address for those alerts, such as that of the job which checks.
    """
    locations = _as_list(files, "files")
    baselines = _as_list(baseline or (), "baseline")
    rules = {"schema": _fspath(schema), "tfdv": schema is not None, "expectations": _fspath(expectations)}
    spec = _spec(listed(locations), rules, alerts)
    check_alerts(spec)
    kinds = _kinds_in_schema(spec) if schema is not None else {}
    checked = ForeignFiles(locations)
    missing = [place for place in baselines if allow_missing_baseline and not has_files(place)]
    baselines = [place for place in baselines if place not in missing]
    earlier = ForeignFiles(baselines) if baselines else None
    checks = CheckSet(spec)
    for enabled in checks.enabled:
        enabled.kind.start_early(spec)
    load_rules(spec, {}, RulesFor.SHARDS, are_declared=False)  # A misspelt one is refused before any file is read.
    for side in filter(None, [checked, earlier]):
        side.survey()

    with scratch_folder() as folder:
        catalog = Catalog(open_store(str(folder)))
        history = _history_of(earlier, checked, catalog, kinds) if earlier else History()
        features = features_of(checked.observed, earlier.observed if earlier else ObservedFeatures(), kinds)
        build, audits = _audit(checks, FilesInput.of(spec, catalog, checked, features))
        assessment = assess(checks, build, audits, lambda _: history)
        findings = _all_findings(assessment, checked, earlier)
        notes = [note for note in assessment.judgement.notes if earlier or note != NO_BASELINE]
        if missing:
            findings.append(_missing_baseline(missing, has_others=bool(earlier)))
        elif not earlier:
            notes.append("No baseline was given, so drift was not judged.")
        result = CheckResult(
            status="blocked" if errors_among(findings) else "passed",
            locations=locations,
            files=list(checked.files),
            records=build.manifest.counts.published,
            findings=findings,
            notes=notes,
        )
        if report is not None:
            page = _page(build, assessment, result, baselines)
            result = result.model_copy(update={"report": _write(os.fspath(report), page)})
    return _announced(spec, result, link)


class _Arguments(Origin):
    """An error names the argument, where that of a spec would name a line and a key."""

    def error(self, keys: Sequence[str | int], message: str) -> UsageError:
        return super().error([key for key in keys if key != "validation"], message)


def _spec(name: str, validation: Mapping[str, Any], alerts: str | Sequence[str] = ()) -> Spec:
    origin = _Arguments("check", Path.cwd())
    settings = {"name": "check", "source": ".", "destination": ".", "alerts": alerts}
    spec = origin.parse(Spec, settings | {"validation": {**_NOT_OF_FILES, **validation}})
    spec._origin = origin
    return spec.model_copy(update={"name": name})


def _as_list(locations: Locations, argument: str) -> list[str]:
    is_many = isinstance(locations, Iterable) and not isinstance(locations, str)
    given = [_fspath(location) for location in (cast(Iterable[Any], locations) if is_many else [locations])]
    if not all(isinstance(location, str) for location in given):
        raise UsageError(f"check, {argument}: {locations!r:.100} is neither a path or a URI, nor a list of those.")
    return given


def _fspath(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _kinds_in_schema(spec: Spec) -> dict[str, int]:
    entries = team_schema(spec, RulesFor.SHARDS, is_for_decoded=False).feature
    kinds = {protos("schema").INT: INT64, protos("schema").FLOAT: FLOAT}
    return {entry.name: kinds.get(entry.type, BYTES) for entry in entries}


def _audit(checks: CheckSet, build: FilesInput) -> tuple[FilesInput, Audits]:
    """Read each file back. Returns the build without the records that turned out to be invalid, and its audits."""

    def audit_file(shard: Shard) -> Audit:
        return audit(checks, build, None, shard)

    with ThreadPoolExecutor(cores()) as threads:
        paths = (shard.path for shard in build.manifest.shards)
        audits = dict(zip(paths, threads.map(audit_file, build.manifest.shards), strict=True))
    valid = build.recounted()
    return valid, lambda: (audits[shard.path] for shard in valid.manifest.shards)


def _history_of(baseline: ForeignFiles, checked: ForeignFiles, catalog: Catalog, kinds: Mapping[str, int]) -> History:
    """The baseline as the one partition of a history. The files may well share records with it."""
    ours = by_name(checked.observed)
    theirs = by_name(baseline.observed)
    features = features_of(baseline.observed, checked.observed, kinds)
    shared = {
        name: feature for name, feature in features.items() if name in ours and is_alike(ours[name], theirs[name])
    }
    if not baseline.observed.records:
        raise DataError(f"The baseline holds no valid record. {baseline.faults[0]}")
    if not shared:
        return History()
    spec = _spec(_BASELINE, _NO_CHECKS)
    build, audits = _audit(CheckSet(spec), FilesInput.of(spec, catalog, baseline, shared))
    if failures := [failure for seen in audits() for failure in seen.failures]:
        raise DataError(f"The baseline cannot be read. {failures[0].message}")
    profile = profile_audits(build, audits)
    assert profile.metrics is not None
    figures = {name: it.model_copy(update={"checksum": None}) for name, it in profile.metrics.features.items()}
    metrics = profile.metrics.model_copy(update={"features": figures, "hashes": None, "pictures": {}})
    return History(baseline={_BASELINE: profile.statistics}, rows={_BASELINE: metrics}, name=_CHECKED)


def _all_findings(assessment: Assessment, checked: ForeignFiles, baseline: ForeignFiles | None) -> list[Finding]:
    """Damage comes first, since the other findings are about the records that are left."""
    findings = list(_fault_findings(checked.faults))
    is_damaged = bool(errors_among(findings))
    findings += [finding for finding in with_drift(assessment) if not (is_damaged and finding.check == "empty")]
    if baseline and checked.observed.records:
        topics = {finding.topic for finding in findings}
        findings += [it for it in changes_of_features(checked.observed, baseline.observed) if it.topic not in topics]
        if errors := [fault for fault in baseline.faults if fault.severity == "error"]:
            message = f"Its faulty records were left out. {errors[0]}"
            findings.append(Finding(check="baseline", severity="warning", message=message))
    return sorted(findings, key=lambda finding: finding.severity)


def _fault_findings(faults: Sequence[FaultReport]) -> Iterator[Finding]:
    for fault in faults[:_MAX_FAULTS]:
        message = str(fault).replace("--repair", "`tfr-ops doctor --repair`")
        yield Finding(check=fault.check, feature=fault.feature, severity=fault.severity, message=message)
    if more := faults[_MAX_FAULTS:]:
        message = f"The files have {len(more):,} more faults, which `tfr-ops doctor --json` lists."
        yield Finding(check="faults", severity=more[0].severity, message=message)


def _missing_baseline(places: Sequence[str], *, has_others: bool) -> Finding:
    outcome = "drift was judged against the rest of the baseline" if has_others else "drift was not judged"
    message = (
        f"There is no file at {listed(places)}, so {outcome}. Unless the feed is new or had a gap, check the path."
    )
    return Finding(check="baseline", severity="warning", message=message)


def _page(build: FilesInput, assessment: Assessment, result: CheckResult, baseline: list[str]) -> bytes:
    unused = dict.fromkeys(["key", "partition", "build", "manifest_sha256", "objects", "checks"], "")
    found = {"findings": result.findings, "notes": result.notes, "baseline": dict.fromkeys(baseline, "")}
    verdict = Verdict.model_validate({"created": datetime.now(UTC), "checks_off": [], "spec": {}, **unused, **found})
    return report_page(
        build, verdict, assessment.profile, assessment.history, assessment.judgement, assessment.attachments
    )


def _write(location: str, page: bytes) -> str:
    store, name = open_folder_of(location if "://" in location else os.path.abspath(location))
    store.write(name, page)
    store.tidy()
    return store.uri(name)


def _announced(spec: Spec, result: CheckResult, link: str | None) -> CheckResult:
    """Alert on the findings. A failed delivery joins them as a warning."""
    if not result.findings:
        return result
    failures = send_alert(spec, *check_alert(result, link), failure=result.status == "blocked")
    undelivered = [Finding(check="alerts", severity="warning", message=failure) for failure in failures]
    return result.model_copy(update={"findings": result.findings + undelivered})
