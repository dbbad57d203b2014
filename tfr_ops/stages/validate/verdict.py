"""A build's verdict: assess it against the dataset's history, and store the report."""

from datetime import UTC, datetime

from tfr_ops.catalog import Catalog, Manifest, Verdict
from tfr_ops.catalog.verification import objects_key
from tfr_ops.document import sha256
from tfr_ops.engine.context import Context
from tfr_ops.gate import BuildProfile, History
from tfr_ops.profiles.stored import METRICS_FILE, PROFILE_FILE, compressed
from tfr_ops.profiles.window import Window
from tfr_ops.report.page import report_files
from tfr_ops.stages.validate.assessment import Audits, assess
from tfr_ops.stages.validate.history import load_history
from tfr_ops.stages.validate.remedies import with_remedies
from tfr_ops.validators.base import CheckInput


def make_verdict(context: Context, build: CheckInput, window: Window, key: str, audits: Audits) -> Verdict:
    """Stores the verdict's other files."""
    checks = context.checks
    catalog = build.catalog
    manifest = build.manifest
    objects = objects_key(catalog.store, manifest.build)
    baseline: dict[str, str] = {}

    def history_for(profile: BuildProfile) -> History:
        compared = window if profile.splits else Window(partition=window.partition)
        history, verdicts = load_history(build, compared, profile.absent_columns)
        baseline.update(verdicts)
        return history

    assessment = assess(checks, build, audits, history_for)
    judgement = assessment.judgement
    attachments = assessment.attachments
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
        findings=with_remedies(context, build, assessment.findings),
        notes=judgement.notes,
        baseline=baseline,
        judged_by=build.version.tfdv_schema if build.version else None,
        next_schema=catalog.put("schemas", ".pbtxt", schema) if schema else None,
        spec=build.spec.provenance(),
    )
    files = attachments.files | report_files(
        build, verdict, assessment.profile, assessment.history, judgement, attachments
    )
    if assessment.stored.splits:
        files[PROFILE_FILE] = compressed(assessment.stored.statistics)
    if judgement.metrics:
        files[METRICS_FILE] = compressed(judgement.metrics)
    catalog.store.create_all({Catalog.verdict_key(key, name): data for name, data in files.items()})
    return verdict
