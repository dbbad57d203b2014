"""Switching all partitions to a changed spec in one commit.

Each partition is an ordinary job that publishes to a draft: a log of versions that no reader sees. So a rebuild has
its own constants, schema and baseline, and goes on where it stopped. The last task commits the draft's state.
"""

from collections.abc import Sequence
from typing import Any

from tfr_ops.catalog import WHOLE, Catalog, Commit, Version
from tfr_ops.catalog.commit import Proposal, RetiredData, commit_builds
from tfr_ops.catalog.documents import FirstConstants
from tfr_ops.catalog.history import author
from tfr_ops.catalog.holds import draft_name, has_open_claim, is_file_marked, is_marked_for_deletion, key_of
from tfr_ops.catalog.needs import judged_against_removed_data, quotes_other_values
from tfr_ops.catalog.overtaken import end_of_draft
from tfr_ops.catalog.standing import Standing, Standings
from tfr_ops.engine.context import Context
from tfr_ops.errors import DataError
from tfr_ops.readers.dataset import DatasetListing
from tfr_ops.spec import digest
from tfr_ops.stages.ingest.constants import is_of_other_parent
from tfr_ops.stages.ingest.inputs import pin_inputs
from tfr_ops.timeline import natural_key
from tfr_ops.wording import listed


def draft_key(context: Context, *, refit: bool = False, added: Sequence[str] = ()) -> str:
    """The key of the rebuild's draft. It starts with the number of the version that the rebuild replaces.

    A draft keeps its constants. So where it fits any, the key covers the inputs that they may come from.
    """
    base = context.dataset.latest_number()
    return key_on_version(context, base, partitions_to_rebuild(context, added), refit=refit)


def key_on_version(context: Context, base: int, partitions: Sequence[str | None], *, refit: bool) -> str:
    """The key of the draft that would replace the version `base` by these partitions."""
    contract = context.contract()
    parts: list[Any] = [] if context.spec.source.partitioned else [WHOLE]
    if context.plan.has_constants_to_freeze:
        parts.append(context.spec.newest_to_fit_on(refit=refit))
        parts.append([pin_inputs(context, name or WHOLE).key for name in partitions])
    if context.plan.growing:
        parts.append(context.plan.growing)
    if isinstance(listing := context.source.listing, DatasetListing):
        parts.append(Catalog(listing.store).version().contract.recipe)
    return f"{base}-{digest(contract.recipe, contract.model_dump(include={'declared'}), *parts)}"


def is_spoilt(context: Context, draft: str) -> bool:
    """Whether the draft could never be committed.

    Either `gc` has marked it, or constants or a schema that it names, or the dataset that is the source has been
    given constants under which its values mean something else.
    """
    store = context.store
    dataset = context.dataset
    latest = context.catalog(draft).latest()
    first = FirstConstants.find(store, FirstConstants.key(draft))
    if is_marked_for_deletion(store, draft_name(draft)):
        return True
    if latest and is_file_marked(store, latest.tfdv_schema):
        return True
    constants = latest.contract.constants if latest else (first or FirstConstants()).path
    return dataset.are_constants_marked(constants) or is_of_other_parent(context, constants)


def partitions_to_rebuild(context: Context, added: Sequence[str] = ()) -> list[str | None]:
    """The partitions that are published, or else those of the source, and then the `added` ones."""
    latest = context.dataset.latest()
    if latest and latest.partitions and WHOLE not in latest.partitions and context.spec.source.partitioned:
        names: list[str | None] = list(latest.partitions)
    else:
        names = context.source.partitions()
    return list(dict.fromkeys([*names, *map(context.source.partition_name, added)]))


def _blocked_in(context: Context, key: str) -> list[Standing]:
    standings = Standings(context.catalog(key)).of_runs()
    blocked = [standing for standing in standings if standing.can_be_decided and standing.rebuild == key]
    return sorted(blocked, key=lambda standing: natural_key(standing.partition))


def blocking_partitions(context: Context, key: str) -> list[Standing]:
    """The partitions that are blocked in this draft, and without which it cannot be committed."""
    required = {partition or WHOLE for partition in partitions_to_rebuild(context)}
    return [standing for standing in _blocked_in(context, key) if standing.partition in required]


def describe_block(context: Context, blocking: Sequence[Standing]) -> str:
    first = blocking[0].verdict or ""
    report = context.pages.report(first) if context.pages else context.dataset.report_uri(first)
    return (
        f"The rebuild is blocked by {listed(standing.partition or 'the data' for standing in blocking)}, so nothing "
        "is committed. Fix, accept or drop what is blocked, and run the rebuild again; finished work is kept. "
        f"The first report is {report}"
    )


def finished_partitions(context: Context, key: str, added: Sequence[str]) -> set[str]:
    """The partitions that the rebuild commits. The draft may hold more, from an earlier try.

    Raises a DataError unless each has passed or was accepted. An `added` one that is blocked is left out instead.
    """
    draft = context.catalog(key)
    names = {partition or WHOLE for partition in partitions_to_rebuild(context)}
    waiting = _blocked_in(context, key)
    if blocking := [standing for standing in waiting if standing.partition in names]:
        raise DataError(describe_block(context, blocking))
    latest = draft.latest()
    if missing := sorted(names.difference(latest.partitions if latest else ())):
        raise DataError(
            f"The rebuild is not committed, since it lacks {listed(name or 'the data' for name in missing)}. "
            "Run it again; finished work is kept."
        )
    added_names = {context.source.partition_name(partition) for partition in added}
    return names | (added_names - {standing.partition for standing in waiting})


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
        commit = commit_builds(context.dataset, proposal)
    except RetiredData as retired:
        raise DataError(f"The rebuild is not committed. {retired} Then run the rebuild again.") from None
    if not commit.is_new:  # No version shows that this rebuild is over.
        context.store.write(end_of_draft(key), b"")
    return commit
