"""Stage 5: demand a passing verdict on exactly these shards, and commit a version."""

from tfr_ops.catalog import Acceptance, Catalog, LastRun, Manifest, Partition, Verdict, Version
from tfr_ops.catalog.holds import Outrun, release
from tfr_ops.errors import DataError
from tfr_ops.stages.announce import announce
from tfr_ops.stages.context import Context, Job
from tfr_ops.stages.ingest import can_inherit, conversion_key
from tfr_ops.stages.result import RunResult
from tfr_ops.stages.validate import objects_key


def publish(context: Context, job: Job, verdict_key: str | None) -> RunResult:
    """Whatever the verdict, this ends the job: it commits or not, alerts, and gives up the lease."""
    result = announce(context, job, _commit(context, job, verdict_key))
    if verdict_key is None and job.rebuild is None:
        _record_unchanged(context, job, result.verdict)
    if job.lease:
        release(context.store, job.lease)
    return result


def _commit(context: Context, job: Job, verdict_key: str | None) -> RunResult:
    catalog = context.catalog(job)
    if verdict_key is None:
        return RunResult.of_entry("unchanged", catalog, catalog.version(job.base), job.partition)
    verdict = catalog.verdict(verdict_key)
    if not verdict.passed:
        return RunResult.of_verdict("blocked", catalog, catalog.latest_number() or None, verdict)
    manifest = _checked_manifest(catalog, verdict)
    seen: list[Version] = []

    def change(latest: Version | None, number: int) -> Version | None:
        if latest and _holds_as_good(context, job, latest, manifest):
            seen.append(latest)
            return None
        base = latest if can_inherit(context, latest, job.partition) else None
        if base and (base.contract.constants, base.tfdv_schema) != (manifest.contract.constants, verdict.judged_by):
            raise Outrun(f"Another run changed the constants or the schema of {catalog.uri} meanwhile. Run again.")
        if latest and manifest.content in latest.retired.get(job.partition, ()):
            raise Outrun(f"This data was rolled back or dropped from {catalog.uri} meanwhile. Run again.")
        return Version(
            version=number,
            action="publish",
            partition=job.partition,
            contract=manifest.contract,
            tfdv_schema=verdict.next_schema or verdict.judged_by,
            partitions=(base.partitions if base else {})
            | {job.partition: entry_for(manifest, verdict, number, job.run_id)},
            retired=latest.retired if latest else {},
            made_by=context.made_by(job),
        )

    version = catalog.commit(change)
    return RunResult.of_entry("published" if version else "unchanged", catalog, version or seen[0], job.partition)


def _record_unchanged(context: Context, job: Job, published: str) -> None:
    """The source and the spec give what is published, so what was blocked in between awaits nobody."""
    catalog = context.catalog(job)
    last = catalog.last_run(job.partition)
    blocked = last is not None and not last.passed and last.verdict != published
    if last and blocked and last.rebuild:  # That still awaits someone.
        return
    if blocked or not job.unchanged:
        twin = context.build_key(job.conversion, job.constants)
        catalog.record_run(LastRun.of(catalog.verdict(published), run_id=job.run_id, twin=twin))


def _checked_manifest(catalog: Catalog, verdict: Verdict) -> Manifest:
    """The build's manifest, provided that the store still holds the very objects that the verdict is about."""
    manifest = catalog.manifest(verdict.build, verdict.manifest_sha256)
    if objects_key(catalog.store, verdict.build) != verdict.objects:
        folder = catalog.store.uri(f"builds/{verdict.build}")
        raise Outrun(f"The objects in {folder} changed after they were checked. Run again to check them anew.")
    if not manifest.counts.balanced:
        raise DataError(f"The records of build {verdict.build} do not add up ({manifest.counts}).")
    return manifest


def entry_for(
    manifest: Manifest, verdict: Verdict, version: int, run_id: str | None, accepted: Acceptance | None = None
) -> Partition:
    return Partition(
        build=manifest.build,
        manifest_sha256=verdict.manifest_sha256,
        content=manifest.content,
        stored=manifest.stored,
        counts=manifest.counts,
        splits=manifest.splits,
        size=sum(shard.size for shard in manifest.shards),
        verdict=verdict.key,
        checks=verdict.checks,
        checks_off=verdict.checks_off or None,
        version=version,
        run_id=run_id,
        accepted=accepted,
    )


def _holds_as_good(context: Context, job: Job, latest: Version, manifest: Manifest) -> bool:
    """Whether the version has this very data already, or data from inputs that have since replaced this job's."""
    entry = latest.partitions.get(job.partition)
    if entry is None:
        return False
    if context.holds(latest, manifest):
        return True
    # No clock can tell which of two runs saw the newer inputs, but the source can.
    committed_meanwhile = entry.version > job.since
    return committed_meanwhile and job.conversion != conversion_key(
        context, job.partition, context.objects(job.partition)
    )
