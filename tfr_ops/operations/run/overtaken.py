"""Going on with a rebuild that other runs have overtaken.

A draft can only replace the version that it began on. So the draft on the latest version starts with all that the
earlier one has finished, and with the ids that the dataset has given since.
"""

import time
from collections.abc import Iterator, Sequence

from tfr_ops.catalog import Version
from tfr_ops.catalog.documents import FirstConstants
from tfr_ops.catalog.holds import CommitConflict, key_of
from tfr_ops.catalog.ids import with_given_ids
from tfr_ops.catalog.overtaken import can_be_taken_over
from tfr_ops.catalog.version import Change
from tfr_ops.engine.context import Context
from tfr_ops.operations.run.drafts import key_on_version
from tfr_ops.plan.constants import Constants
from tfr_ops.stages.ingest.constants import known_constants

_MAX_IDLE_SECONDS = 3 * 86400
"""A rebuild that comes later than this is taken for a new one, whose constants are fitted on today's partitions."""


def overtaken_drafts(context: Context, *, refit: bool, added: Sequence[str]) -> Iterator[str]:
    """The keys that this rebuild had on the earlier versions on which some draft began, the latest first."""
    latest = context.dataset.latest()
    if latest is None or not context.spec.source.partitioned:
        return
    active_since = time.time() - _MAX_IDLE_SECONDS if context.plan.has_constants_to_freeze else 0
    active = (info for info in context.store.list("rebuilds/") if info.modified >= active_since)
    bases = {int(key_of(info.key.split("/")[1])) for info in active}
    for base in sorted(bases - {latest.version}, reverse=True):
        published = [name for name, entry in latest.partitions.items() if entry.version <= base]
        partitions = list(dict.fromkeys([*published, *map(context.source.partition_name, added)]))
        yield key_on_version(context, base, partitions, refit=refit)


def take_over(context: Context, earlier: str, draft: str) -> bool:
    """Begin the draft with the finished work of the earlier one. Returns whether it has any that can be used."""
    base = int(key_of(draft))
    catalog = context.catalog(earlier)
    if not (catalog.latest_number() and can_be_taken_over(context.dataset, earlier, base)):
        return False
    found = _newest_that_agrees(context, earlier, context.dataset.constants(known_constants(context, base).path))
    if found is None:
        return False
    version, constants = found
    path = context.dataset.put_constants(constants) if constants else None
    change = Change(
        action="publish",
        partition=catalog.version(1).partition,
        contract=version.contract.with_ids_of(context.contract(path)),
        tfdv_schema=version.tfdv_schema,
        partitions={name: entry.model_copy(update={"version": 1}) for name, entry in version.partitions.items()},
        retired={},
        made_by=version.made_by,
        files={path, version.tfdv_schema},
    )
    try:
        context.catalog(draft).commit(lambda latest: None if latest else change)
    except CommitConflict:  # `gc` has removed some of the work.
        return False
    first = FirstConstants(path=path, fitted_on=version.contract.fitted_on)
    first.create_or_load(context.store, FirstConstants.key(draft))
    return True


def _newest_that_agrees(context: Context, earlier: str, given: Constants) -> tuple[Version, Constants] | None:
    """The draft's last version from before it gave an id that the dataset has given to another value.

    With it come its constants, which have the dataset's ids too.
    """
    catalog = context.catalog(earlier)
    tried = set()
    for number in range(catalog.latest_number(), 0, -1):
        version = catalog.version(number)
        path = version.contract.constants
        if path not in tried and (constants := with_given_ids(catalog.constants(path), given)) is not None:
            return version, constants
        tried.add(path)
    return None
