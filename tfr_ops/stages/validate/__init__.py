"""Stage 4: read the stored shards back, one unit each, and then store one verdict."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import count

from tfr_ops.catalog import Catalog, LastRun, Shard, Verdict
from tfr_ops.catalog.holds import is_file_marked, is_marked_for_deletion, mark_for_deletion
from tfr_ops.catalog.standing import Standings
from tfr_ops.catalog.trails import Reaches
from tfr_ops.catalog.verification import objects_key
from tfr_ops.engine.builds import find_build
from tfr_ops.engine.context import Context
from tfr_ops.engine.job import Job
from tfr_ops.engine.passes import Pass, PendingUnits
from tfr_ops.profiles.window import Window, choose_window
from tfr_ops.spec import digest
from tfr_ops.stages.ingest import confirm_inputs
from tfr_ops.stages.validate.assessment import Audits
from tfr_ops.stages.validate.audit import Audit, audit
from tfr_ops.stages.validate.check_input import check_input
from tfr_ops.stages.validate.early import EarlyAudit, basis_of
from tfr_ops.stages.validate.verdict import make_verdict
from tfr_ops.storage import NotFound
from tfr_ops.validators.base import CheckInput
from tfr_ops.validators.membership import HeldOutSample

_TINY_BUILD_BYTES = 2**19


@dataclass(frozen=True)
class _Attempt:
    """One judging of a build."""

    build: CheckInput
    window: Window
    key: str
    """The key of its verdict."""

    @property
    def folder(self) -> str:
        return f"verdicts/{self.key}"


def next_pass(context: Context, job: Job) -> PendingUnits | None:
    attempt = _open_attempt(context, job)
    return _pending_audits(context, attempt) if attempt else None


def run_unit(context: Context, job: Job, folder: str, number: int) -> None:
    with _unless_judged(context, folder):
        _audits(context, folder).run(number, partial(_audit, context, job, folder))


def _audit(context: Context, job: Job, folder: str, shard: Shard) -> Audit:
    build = _build(context, job, folder)
    held_out = context.cached("held out", (job, folder), lambda: HeldOutSample.of(build))
    return audit(context.checks, build, held_out, shard)


def bytes_per_unit(context: Context, job: Job, folder: str) -> int:
    """How much a unit reads back, on average."""
    shards = _build(context, job, folder).manifest.shards
    return sum(shard.size for shard in shards) // len(shards)


def store_early_audits(context: Context, job: Job, early: Sequence[EarlyAudit]) -> None:
    """Those that still hold become the results of their units."""
    attempt = _open_attempt(context, job)
    if attempt is None or _is_judged(context, attempt.folder):
        return
    basis = basis_of(context, attempt.build)
    audits = _audits(context, attempt.folder)
    for shard in early:
        if shard.basis == basis:
            audits.store_result(shard.number, shard.audit)


def _build(context: Context, job: Job, folder: str) -> CheckInput:
    return context.cached("build", (job, folder), lambda: check_input(context, job))


def judge(context: Context, job: Job) -> str | None:
    """Returns the verdict's key, or None if the version already holds this data, judged by these checks."""
    # Another run's verdict on the same build may end an attempt, and then the next one has to be audited.
    while (attempt := _open_attempt(context, job)) and (pending := _pending_audits(context, attempt)):
        for number in pending.units:
            run_unit(context, job, pending.folder, number)
    return _conclude(context, job, attempt, _audits(context, attempt.folder).results) if attempt else None


def is_tiny(context: Context, job: Job) -> bool:
    """Whether its build is read back sooner than a pass could be stored for that."""
    build = find_build(context, job) if job.is_small and not job.unchanged else None
    return build is not None and sum(shard.size for shard in build.shards) <= _TINY_BUILD_BYTES


def judge_in_one_go(context: Context, job: Job) -> str | None:
    """As `judge`, with no units: the audits stay in this process."""
    attempt = _open_attempt(context, job)
    if attempt is None:
        return None

    @cache
    def audits() -> list[Audit]:
        audited = (_audit(context, job, attempt.folder, shard) for shard in attempt.build.manifest.shards)
        return [Audit.from_bytes(each.to_bytes(), attempt.folder) for each in audited]  # The checks expect JSON.

    return _conclude(context, job, attempt, lambda: iter(audits()))


def _conclude(context: Context, job: Job, attempt: _Attempt, audits: Audits) -> str:
    """Store the attempt's verdict, unless another run has, and return its key."""
    path = Catalog.verdict_key(attempt.key)
    verdict = Verdict.find(context.store, path)
    if verdict is None:
        with _unless_judged(context, attempt.folder):
            verdict = make_verdict(context, attempt.build, attempt.window, attempt.key, audits)
            verdict = verdict.create_or_load(context.store, path)
    verdict = verdict or Verdict.load(context.store, path)
    context.store.delete_under(f"{_audits(context, attempt.folder).folder}/")
    _record_run(context, job, verdict, attempt.build.manifest.reaches)
    if any(finding.check == "integrity" for finding in verdict.findings):
        mark_for_deletion(context.store, verdict.build)  # So the next run writes it again.
    return verdict.key


def _record_run(context: Context, job: Job, verdict: Verdict, reaches: Reaches | None) -> None:
    """A slow run must not take the place of a newer one, or `accept` would publish its older inputs."""
    if job.dry_run or not (current := confirm_inputs(context, job, verdict.build)):
        return
    catalog = context.catalog(job.rebuild)
    if not job.names_nothing:
        catalog.record_run(
            LastRun.of(verdict, rebuild=job.rebuild, run_id=job.run_id, since=current.since, reaches=reaches)
        )
    elif job.last_run and Standings(catalog).of(job.partition).fate == "blocked":
        catalog.forget_run(job.partition)  # What was blocked has left the source.


def _open_attempt(context: Context, job: Job) -> _Attempt | None:
    """The attempt that is under way, or the next one. None if the version holds the same data already."""
    if job.unchanged:
        return None
    build = check_input(context, job)
    version = build.version
    manifest = build.manifest
    held = version and version.holds(job.partition, manifest.stored, context.checks.key, manifest.contract)
    if version and held and build.catalog.can_keep(version.partitions[job.partition], manifest.build):
        return None
    window = context.cached("window", job, lambda: choose_window(build.catalog, version, job.partition))
    # What the verdict depends on, of the dataset's past.
    past = (version.tfdv_schema, version.retired.get(job.partition)) if version else None
    replaced = [build.replaced.build] if build.replaced else []
    objects = objects_key(context.store, manifest.build)
    inputs = digest(objects, context.checks.key, past, build.is_retired, window, replaced)
    # A blocked build is judged again on every run, and no verdict is ever overwritten: each attempt has a folder.
    for number in count(1):
        key = f"{manifest.build}.{inputs[:12]}-{number}"  # By the first part, gc knows whose it is.
        earlier = build.catalog.find_verdict(key)
        is_usable = earlier is None or _can_publish(context, earlier)
        if is_usable and not is_marked_for_deletion(context.store, key):
            break
    return _Attempt(build, window, key)


def _can_publish(context: Context, verdict: Verdict) -> bool:
    brings_schema = verdict.next_schema != verdict.judged_by
    return verdict.passed and not (brings_schema and is_file_marked(context.store, verdict.next_schema))


def _pending_audits(context: Context, attempt: _Attempt) -> PendingUnits | None:
    if _is_judged(context, attempt.folder):
        return None
    audits = _audits(context, attempt.folder)
    audits.plan(lambda: attempt.build.manifest.shards)
    pending = audits.pending()
    return PendingUnits(folder=attempt.folder, units=pending.units) if pending else None


def _is_judged(context: Context, folder: str) -> bool:
    return context.store.stat(f"{folder}/verdict.json") is not None


@contextmanager
def _unless_judged(context: Context, folder: str) -> Iterator[None]:
    """Audits are removed once their verdict is stored, which another run may do at any moment."""
    try:
        yield
    except NotFound:
        if not _is_judged(context, folder):
            raise


def _audits(context: Context, folder: str) -> Pass[Shard, Audit]:
    return Pass(context.store, f"{folder}/audit", Shard, Audit)
