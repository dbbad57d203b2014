"""Filling in the report's template."""

from tfr_ops.catalog import Verdict
from tfr_ops.findings import errors_among
from tfr_ops.gate import BuildProfile, History, Judgement
from tfr_ops.profiles.stored import SUMMARY_FILE, Summary
from tfr_ops.report.cards import feature_cards
from tfr_ops.report.classes import class_names
from tfr_ops.report.samples import offending_images, sample_images
from tfr_ops.report.templates import read_asset, template
from tfr_ops.report.trends import trends
from tfr_ops.validators.base import Attachments, CheckInput
from tfr_ops.wording import accept_command


def report_files(
    build: CheckInput,
    verdict: Verdict,
    profile: BuildProfile,
    history: History,
    judgement: Judgement,
    attachments: Attachments,
) -> dict[str, bytes]:
    """The report and the summary, by their file names."""
    page = report_page(build, verdict, profile, history, judgement, attachments)
    drift = dict(sorted(judgement.drift.items()))
    summary = Summary(records=build.manifest.counts.published, drift=drift, bands=judgement.bands)
    return {"report.html": page, SUMMARY_FILE: summary.to_bytes()}


def report_page(
    build: CheckInput,
    verdict: Verdict,
    profile: BuildProfile,
    history: History,
    judgement: Judgement,
    attachments: Attachments,
) -> bytes:
    manifest = build.manifest
    catalog = build.catalog
    examples = catalog.quarantine_examples(manifest)
    names = class_names(manifest)
    samples = sample_images(build, names) if profile.splits else []
    page = template("report.html").render(
        style=_style(has_findings=bool(verdict.findings), has_samples=bool(samples)),
        has_dataset=build.has_dataset,
        name=build.spec.name,
        dataset=catalog.uri,
        verdict=verdict,
        manifest=manifest,
        errors=errors_among(verdict.findings),
        accept=accept_command(catalog.uri, manifest.partition, verdict.key),
        cards=feature_cards(profile, history, verdict.findings, judgement.drift, names),
        history=history,
        trends={finding: trends(evidence.plots) for finding, evidence in judgement.evidence.items()},
        offenders={
            finding: offending_images(build, profile, evidence) for finding, evidence in judgement.evidence.items()
        },
        expectations=attachments.expectations,
        samples=samples,
        quarantine=[(reason, count, examples[reason]) for reason, count in manifest.reasons.most_common()],
        files=sorted(name for name in attachments.files if name.endswith(".pbtxt")),
        folder=catalog.store.uri(f"verdicts/{verdict.key}"),
    )
    return page.encode(errors="backslashreplace")


def _style(*, has_findings: bool, has_samples: bool) -> str:
    is_needed = {"report.css": True, "findings.css": has_findings, "thumbnail.css": has_samples}
    return "".join(read_asset(name) for name in is_needed if is_needed[name])
