"""Switching all partitions to a changed spec in one commit.

Each partition is an ordinary job that publishes to a draft: a log of versions that no reader sees. So a rebuild has
its own constants, schema and baseline, and goes on where it stopped. The last task commits the draft's state.
"""

from collections.abc import Sequence
from typing import Any

from tfr_ops.catalog import WHOLE, Acceptance, Catalog, Commit, Contract, Manifest, Verdict, Version
from tfr_ops.catalog.commit import Proposal, RetiredData, commit_builds
from tfr_ops.catalog.history import author
from tfr_ops.catalog.holds import draft_name, has_open_claim, is_file_marked, is_marked_for_deletion, key_of
from tfr_ops.catalog.needs import judged_against_removed_data, quotes_other_values
from tfr_ops.engine.context import Context
from tfr_ops.engine.job import FirstConstants, Job
from tfr_ops.errors import DataError
from tfr_ops.plan.recipes import recipe_for
from tfr_ops.readers.dataset import DatasetListing
from tfr_ops.spec import digest
from tfr_ops.stages.ingest.inputs import pin_inputs
from tfr_ops.wording import listed


def draft_key(context: Context, *, refit: bool = False, added: Sequence[str] = ()) -> str:
    """The key of the rebuild's draft. It starts with the number of the version that the rebuild replaces.

    A draft keeps its constants. So where it fits any, the key covers the inputs that they may come from.
    """
    contract = context.contract()
    parts: list[Any] = [] if context.spec.source.partitioned else [WHOLE]
    if context.plan.has_constants_to_freeze:
        parts.append(context.spec.newest_to_fit_on(refit=refit))
        parts.append([pin_inputs(context, name or WHOLE).key for name in partitions_to_rebuild(context, added)])
    if context.plan.growing:
        parts.append(context.plan.growing)
    if isinstance(listing := context.source.listing, DatasetListing):
        parent = Catalog(listing.store).version().contract
        parts.append([parent.recipe, parent.constants])
    recipe = digest(contract.recipe, contract.model_dump(include={"declared"}), *parts)
    return f"{context.dataset.latest_number()}-{recipe}"


def is_spoilt(context: Context, draft: str) -> bool:
    """Whether `gc` has marked the draft, or constants or a schema that it names. It could then never be committed."""
    store = context.store
    latest = context.catalog(draft).latest()
    first = FirstConstants.find(store, FirstConstants.key(draft))
    if is_marked_for_deletion(store, draft_name(draft)):
        return True
    if latest:
        return is_file_marked(store, latest.contract.constants) or is_file_marked(store, latest.tfdv_schema)
    return first is not None and is_file_marked(store, first.path)


def partitions_to_rebuild(context: Context, added: Sequence[str] = ()) -> list[str | None]:
    """The partitions that are published, or else those of the source, and then the `added` ones."""
    latest = context.dataset.latest()
    if latest and latest.partitions and WHOLE not in latest.partitions and context.spec.source.partitioned:
        names: list[str | None] = list(latest.partitions)
    else:
        names = context.source.partitions()
    return list(dict.fromkeys([*names, *map(context.source.partition_name, added)]))


def standing_acceptance(context: Context, job: Job, key: str, *, refit: bool) -> Acceptance | None:
    """An earlier acceptance that holds for this verdict: the same source is blocked for the same reasons as then.

    It was given in an earlier try of this rebuild or, for a refit, to the published partition.
    """
    dataset = context.dataset
    verdict = dataset.verdict(key)
    if verdict.passed:
        return None
    manifest = dataset.manifest(verdict.build)
    draft = _draft_of_earlier_try(context, job, manifest)
    published = dataset.latest() if refit else None
    for version in (draft, published):
        entry = version.partitions.get(job.partition) if version else None
        if entry is None or entry.accepted is None:
            continue
        has_new_errors = bool(_errors(verdict) - _errors(dataset.verdict(entry.verdict)))
        if not has_new_errors and _has_same_inputs(dataset, dataset.manifest(entry.build), manifest):
            return entry.accepted
    return None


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


def _errors(verdict: Verdict) -> set[tuple[str, str | None, str]]:
    return {finding.topic for finding in verdict.findings if finding.severity == "error"}


def _has_same_inputs(dataset: Catalog, first: Manifest, second: Manifest) -> bool:
    same_count = first.counts.read == second.counts.read
    same_records = first.source_records in (None, second.source_records)
    return same_count and same_records and digest(dataset.inputs(first)) == digest(dataset.inputs(second))


def finished_partitions(context: Context, key: str, added: Sequence[str]) -> set[str]:
    """The partitions that the rebuild commits. The draft may hold more, from an earlier try.

    Raises a DataError unless each has passed or was accepted. An `added` one that is blocked is left out instead.
    """
    draft = context.catalog(key)
    names = {partition or WHOLE for partition in partitions_to_rebuild(context)}
    waiting = [run for run in draft.blocked_runs() if run.rebuild == key]
    if blocked := [run for run in waiting if run.partition in names]:
        raise DataError(
            f"The rebuild is blocked by {listed(run.partition or 'the data' for run in blocked)}, so nothing is "
            f"committed. The first report is {draft.report_uri(blocked[0].verdict)}. Fix, accept or drop what is "
            "blocked, and run the rebuild again; finished work is kept."
        )
    latest = draft.latest()
    if missing := sorted(names.difference(latest.partitions if latest else ())):
        raise DataError(
            f"The rebuild is not committed, since it lacks {listed(name or 'the data' for name in missing)}. "
            "Run it again; finished work is kept."
        )
    added_names = {context.source.partition_name(partition) for partition in added}
    return names | (added_names - {run.partition for run in waiting})


def _holds_stale_values(dataset: Catalog, latest: Version, draft: Version) -> bool:
    """Whether values that have left the source would stay in the dataset unless it gets a new version."""
    return (
        bool(judged_against_removed_data(dataset, latest))
        or quotes_other_values(dataset, latest, draft)
        or has_open_claim(dataset.store, dataset.version_key(latest.version + 1))
    )


def commit_rebuild(context: Context, key: str, added: Sequence[str], run_id: str | None = None) -> Commit:
    """Make the state of the draft with this key the dataset's next version."""
    latest = context.dataset.latest()
    if latest and latest.made_by.get("rebuild") == key:  # By an earlier try, and `gc` may have removed the draft since.
        return Commit(latest, is_new=False)
    draft = context.catalog(key).version()
    since = int(key_of(key))
    is_current = since == (latest.version if latest else 0)  # If not, the commit finds the conflict.
    names = finished_partitions(context, key, added) if is_current else set(draft.partitions)
    proposal = Proposal(
        action="rebuild",
        entries={name: entry for name, entry in draft.partitions.items() if name in names},
        contract=draft.contract,
        since=since,
        made_by=draft.made_by | author(run_id) | {"rebuild": key},
        run_id=run_id,
        next_schema=draft.tfdv_schema,
        renews_reports=latest is not None and _holds_stale_values(context.dataset, latest, draft),
    )
    try:
        return commit_builds(context.dataset, proposal)
    except RetiredData as retired:
        raise DataError(f"The rebuild is not committed. {retired} Then run the rebuild again.") from None
