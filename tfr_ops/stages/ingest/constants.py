"""The constants that a job begins with: those fitted beforehand, the ids that have grown, and its parent's."""

from functools import cache
from typing import Any

from tfr_ops.catalog import Catalog, Contract, Manifest, Version
from tfr_ops.catalog.documents import FirstConstants
from tfr_ops.catalog.holds import key_of
from tfr_ops.catalog.ids import Subject, by_subject, find, growing_ids, grows, subjects, tables_by_subject
from tfr_ops.engine.context import Context
from tfr_ops.engine.job import Appended, Job
from tfr_ops.plan.constants import PARENT, Constants, FittedTable, conflict_among, longest
from tfr_ops.plan.parent import Parent
from tfr_ops.readers.columns import match_columns
from tfr_ops.readers.dataset import DatasetListing, PublishedShard
from tfr_ops.readers.source import PinnedInputs
from tfr_ops.spec import Features
from tfr_ops.storage import fetch_ahead
from tfr_ops.transforms.base import Fitted


def first_constants(context: Context, job: Job) -> FirstConstants:
    """For a job that inherits none: those that were fitted beforehand, or else the known ones."""
    stored = FirstConstants.find(context.store, FirstConstants.key(job.rebuild)) if job.rebuild else None
    first = stored or job.first_constants
    if first.path is None:
        base = int(key_of(job.rebuild)) if job.rebuild else context.dataset.latest_number()
        return known_constants(context, base, job.appended)
    if context.dataset.are_constants_marked(first.path):  # No commit may name them, so they get a new name.
        return first.model_copy(update={"path": context.dataset.put_constants(context.dataset.constants(first.path))})
    return first


def known_constants(context: Context, number: int, appended: Appended | None = None) -> FirstConstants:
    """Those that need no records, this version's ids that grow, and its constants of the steps before appended ones."""
    constants = {step.label: step.fit({}) for step in context.plan.fitted_steps.values() if not step.observes}
    if number and context.plan.growing:
        constants |= context.cached("grown ids", number, lambda: _grown_ids(context, number))
    fitted_on = appended.fitted_on if appended else None
    if appended and fitted_on:
        constants |= context.cached("kept constants", appended, lambda: _kept_constants(context, appended))
    return FirstConstants(path=context.dataset.put_constants(constants) if constants else None, fitted_on=fitted_on)


def _kept_constants(context: Context, appended: Appended) -> Constants:
    published = context.dataset.constants(context.dataset.version(appended.version).contract.constants)
    steps = (step for place, step in context.plan.fitted_steps.items() if place < appended.start)
    return {step.label: published[step.label] for step in steps if step.freezes}


def _grown_ids(context: Context, number: int) -> Constants:
    dataset = context.dataset
    contract = context.contract()
    published = dataset.version(number).contract
    given = tables_by_subject(dataset, published)

    @cache
    def given_earlier() -> dict[Subject, FittedTable]:
        """A rebuild in between may have done without the step."""
        return by_subject(growing_ids(dataset, (version.contract for version in dataset.history(end=number))))

    shared = {step.label for step in context.plan.vocabularies if step.options.shared}
    constants: Constants = {}
    for step in context.plan.fitted_steps.values():
        grown: list[FittedTable] = []
        frozen: list[FittedTable] = []
        for name in step.growing:
            known_as = subjects(contract, step.label, name)
            current = find(given, known_as)
            if ids := current or find(given_earlier(), known_as):
                step.require_continuable(name, ids.table)
                is_frozen = current is not None and not grows(published, current)
                (frozen if is_frozen else grown).append(FittedTable(step.label, name, ids.table))
        tables = {ids.feature: ids.table for ids in (*grown, *frozen)}
        if step.label in shared:
            tables = _shared(step, grown, frozen)
        if tables:
            constants[step.label] = tables
    return constants


def _shared(step: Fitted, grown: list[FittedTable], frozen: list[FittedTable]) -> dict[str, Any]:
    """One table for all the step's features. Ids that have not grown are kept if they can be, as no rebuild has to."""
    if conflict := conflict_among(grown):
        raise step.context.error(
            f'the ids of "{conflict[0]}" and "{conflict[1]}" have grown apart, and sharing them would change their '
            "numbers. Keep them apart, or to number them anew, rebuild once with `shared` and without `grow`"
        )
    kept = grown if conflict_among(grown + frozen) else grown + frozen
    return dict.fromkeys(step.growing, longest(kept).table) if kept else {}


def parent_of(inputs: PinnedInputs) -> Parent | None:
    """The version whose shards these are, if the source is a published dataset."""
    shard = next(iter(inputs.objects), None)
    if not isinstance(shard, PublishedShard):
        return None
    return _parent(Catalog(inputs.source.listing.store), shard.contract, inputs.source.features)


def _parent(source: Catalog, contract: Contract, declared: Features) -> Parent:
    return Parent.of(contract, source.constants(contract.constants), match_columns(declared, contract.features))


def is_of_other_parent(context: Context, path: str | None) -> bool:
    """Whether the dataset that is the source now gives its values another meaning than in these constants."""
    listing = context.source.listing
    recorded = Parent.among(context.dataset.constants(path))
    if not (recorded and isinstance(listing, DatasetListing)):
        return False
    source = Catalog(listing.store)
    return bool(_parent(source, source.version().contract, context.plan.declared).conflicts_with(recorded))


def changed_by_parent(context: Context, version: Version, partition: str, parent: Parent) -> list[str]:
    """The declared features that this parent gives another meaning than they have in the version."""
    recorded = Parent.among(context.dataset.constants(version.contract.constants))
    earlier = [recorded] if recorded else _unrecorded_parents(context, version, partition)
    return sorted({name for other in earlier for name in (parent.conflicts_with(other) if other else parent.columns)})


def _unrecorded_parents(context: Context, version: Version, partition: str) -> list[Parent | None]:
    """Formats 1 and 2 record none, but their builds name the parent's that they read. None where that is gone."""
    source = Catalog(context.source.listing.store)

    def contract_read_for(name: str) -> Contract | None:
        pinned = next(iter(context.dataset.inputs(context.dataset.manifest_of(version, name))))
        folder, _, rest = pinned["key"].partition("/")
        manifest = Manifest.find(source.store, Manifest.key(rest.partition("/")[0])) if folder == "builds" else None
        return manifest.contract if manifest else None

    others = [name for name in version.partitions if name != partition]
    contracts = fetch_ahead(contract_read_for, others)
    distinct = {(contract.recipe, contract.constants) if contract else None: contract for contract in contracts}
    return [_parent(source, contract, context.plan.declared) if contract else None for contract in distinct.values()]


def with_parent(context: Context, path: str | None, parent: Parent | None) -> str | None:
    """The path of these constants with this parent's. Ids that another run has recorded since the listing stay."""
    constants = context.fitted(path).constants
    recorded = Parent.among(constants)
    if parent and recorded and recorded.has_more_ids_than(parent):
        parent = recorded.with_blanks_of(parent)
    elif parent and recorded:
        parent = parent.with_blanks_of(recorded)
    if parent == recorded:
        return path
    constants = parent.added_to(constants) if parent else {key: constants[key] for key in constants if key != PARENT}
    return context.dataset.put_constants(constants) if constants else None
