"""The acceptances that hold when a partition is built again, so that nobody is asked twice about the same fault."""

from collections.abc import Sequence

from tfr_ops.catalog import WHOLE, Acceptance, Catalog, Contract, Manifest, Verdict, Version
from tfr_ops.catalog.holds import key_of
from tfr_ops.engine.context import Context
from tfr_ops.engine.job import Job
from tfr_ops.findings import Finding, errors_among
from tfr_ops.operations.accept import accept
from tfr_ops.operations.run.runner import Runner
from tfr_ops.plan.recipes import recipe_for
from tfr_ops.profiles.stored import load_metrics
from tfr_ops.profiles.window import NEAREST
from tfr_ops.report.result import RunResult
from tfr_ops.spec import digest
from tfr_ops.stages.publish import end_job
from tfr_ops.timeline import oldest_first


def publish_or_accept_again(runner: Runner, job: Job, verdict: str | None) -> RunResult:
    """Publish the job if it has passed, or if an earlier acceptance still holds."""
    acceptance = verdict and _standing_acceptance(runner.context, job, verdict)
    if not (verdict and acceptance):
        return runner.publish(job, verdict)
    result = accept(runner.context.dataset, verdict, acceptance, job.run_id)
    end_job(runner.context, job)
    return result


def _standing_acceptance(context: Context, job: Job, key: str) -> Acceptance | None:
    """An earlier acceptance that holds for this verdict: the source is the same, and each error was accepted then.

    It was given in an earlier try of this rebuild, or to the published partition. A new normal holds even where the
    verdict has passed, since later partitions still have its level.
    """
    dataset = context.dataset
    verdict = dataset.verdict(key)
    manifest = dataset.manifest(verdict.build)
    is_retired = any(finding.check == "retired" for finding in verdict.findings)
    published = None if is_retired else dataset.latest()  # Its acceptance is older than the rollback.
    for version in (_draft_of_earlier_try(context, job, manifest), published):
        entry = version.partitions.get(job.partition) if version else None
        if entry is None or entry.accepted is None or (verdict.passed and entry.accepted.mode == "once"):
            continue
        is_same_source = _has_same_inputs(dataset, dataset.manifest(entry.build), manifest)
        if is_same_source and _has_only_accepted_errors(context, dataset.verdict(entry.verdict), verdict):
            return entry.accepted
    return None


def leading_to_new_normals(context: Context, partitions: Sequence[str | None]) -> list[str | None]:
    """The partitions that were accepted as a new normal, each after those that it is compared with."""
    latest = context.dataset.latest()
    ordered = oldest_first(partitions)
    chosen = []
    for place, name in enumerate(ordered):
        entry = latest.partitions.get(name or WHOLE) if latest else None
        if entry and entry.accepted and entry.accepted.mode == "new_normal":
            chosen += ordered[max(place - NEAREST, 0) : place + 1]
    return list(dict.fromkeys(chosen))


def _draft_of_earlier_try(context: Context, job: Job, manifest: Manifest) -> Version | None:
    """The draft that the partition last ran in, if that was to replace the same version under the same spec."""
    earlier_try = job.last_run.rebuild if job.last_run else None
    if not (earlier_try and job.rebuild) or key_of(earlier_try) != key_of(job.rebuild):
        return None
    draft = Catalog(context.store, earlier_try).latest()
    return draft if draft and _is_same_spec(context, draft.contract, manifest.contract) else None


def _is_same_spec(context: Context, earlier: Contract, current: Contract) -> bool:
    """Whether both contracts come from this spec. The earlier one may be of a format that has other recipes."""
    recipe = recipe_for(context.spec, context.plan, earlier)
    return not earlier.differences(current.model_copy(update={"recipe": recipe}))


def _has_only_accepted_errors(context: Context, accepted: Verdict, verdict: Verdict) -> bool:
    """An error was accepted if it reads as it did then, or is the same fault in the same values.

    Its figures may differ even so, since a draft has another history than the dataset had.
    """
    topics = {finding.topic for finding in accepted.findings}
    errors = errors_among(verdict.findings)
    return all(
        error in accepted.findings or (error.topic in topics and _has_same_values(context, accepted, verdict, error))
        for error in errors
    )


def _has_same_values(context: Context, first: Verdict, second: Verdict, finding: Finding) -> bool:
    """Whether both builds hold the same of what the finding is about: a feature, or else the records as a whole."""
    dataset = context.dataset
    before = dataset.manifest(first.build)
    now = dataset.manifest(second.build)
    has_same_recipe = recipe_for(context.spec, context.plan, before.contract) == before.contract.recipe
    if has_same_recipe and before.reaches == now.reaches:
        return True
    if finding.feature is None:
        return before.counts == now.counts
    checksum = _checksum(dataset, first, finding.feature)
    return checksum is not None and checksum == _checksum(dataset, second, finding.feature)


def _checksum(dataset: Catalog, verdict: Verdict, feature: str) -> int | None:
    metrics = load_metrics(dataset, verdict.key)
    return metrics.features[feature].checksum if metrics and feature in metrics.features else None


def _has_same_inputs(dataset: Catalog, first: Manifest, second: Manifest) -> bool:
    same_count = first.counts.read == second.counts.read
    is_erased_since = first.erasures != second.erasures  # The later build has then left some of the records out.
    same_records = is_erased_since or first.source_records in (None, second.source_records)
    return same_count and same_records and digest(dataset.inputs(first)) == digest(dataset.inputs(second))
